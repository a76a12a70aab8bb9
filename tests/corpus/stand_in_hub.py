"""The few routes of the Hugging Face Hub that reading a data set needs, served on loopback."""

import hashlib
import json
import math
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT = "c0ffee" * 6 + "1234"


class StandInHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        self.token = None
        self.private = self.gated = False
        self.unavailable = None
        """A pattern for the addresses that answer 503."""
        self.bytes_sent = 0
        self.breaks_after = math.inf
        self.breaks_left = math.inf


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        route = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/([\w-]+)(?:/([^/]+))?(?:/(.*))?)?", url.path)
        name, action, revision, path = route.groups("") if route else ("",) * 4
        files, path = self.server.repositories.get(name), unquote(path)
        if files is None:
            return self._refuse(404, "RepoNotFound")
        if self.server.token and self.headers.get("Authorization") != f"Bearer {self.server.token}":
            return self._refuse(401, "GatedRepo")
        if self.server.unavailable and re.search(self.server.unavailable, unquote(self.path)):
            return self._send(503, b"{}", {})
        if unquote(revision) not in ("", "main", "refs/convert/parquet", COMMIT):
            return self._refuse(404, "RevisionNotFound")
        folders = {file[: slash.start()] for file in files for slash in re.finditer("/", file)}
        entries = [{"type": "directory", "path": folder, "oid": COMMIT} for folder in sorted(folders)]
        entries += [{"type": "file", "path": file, "size": len(data), "oid": COMMIT} for file, data in files.items()]
        if action == "resolve":
            return self._file(files[path]) if path in files else self._refuse(404, "EntryNotFound")
        if action == "tree" and path and path not in folders:
            return self._refuse(404, "EntryNotFound")
        if action == "tree":
            prefix, deep = f"{path}/" if path else "", "recursive=true" in url.query.lower()
            below = [entry for entry in entries if entry["path"].startswith(prefix)]
            answer = [entry for entry in below if deep or "/" not in entry["path"].removeprefix(prefix)]
        elif action == "paths-info":
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            answer = [entry for entry in entries if entry["path"] in asked]
        else:
            siblings = [{"rfilename": file} for file in files]
            answer = {"id": name, "sha": COMMIT, "private": self.server.private, "siblings": siblings}
            answer["gated"] = self.server.gated
        return self._send(200, json.dumps(answer).encode(), {})

    do_HEAD = do_POST = do_GET

    def _refuse(self, status, code):
        self._send(status, b"{}", {"X-Error-Code": code, "X-Repo-Commit": COMMIT})

    def _file(self, data):
        headers = {"X-Repo-Commit": COMMIT, "ETag": f'"{hashlib.sha1(data).hexdigest()}"'}
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        part = data[int(span[1]) : int(span[2]) + 1] if span else data
        hub = self.server
        hub.bytes_sent += len(part) * (self.command == "GET")
        breaks = hub.bytes_sent > hub.breaks_after and hub.breaks_left > 0
        hub.breaks_left -= breaks
        self._send(206 if span else 200, part, headers, breaks)

    def _send(self, status, body, headers, breaks=False):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if breaks else body)
