"""`allograph push` through the real huggingface_hub, against a stand-in for the Hub on loopback."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from allograph.cli import main


@pytest.fixture
def hub():
    state = {"repositories": {"me/open": False}, "files": {}}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.removeprefix("/api/models/").partition("?")[0]
            about = {"id": name, "private": state["repositories"].get(name)}
            about["siblings"] = [{"rfilename": path} for path in state["files"]]
            self.answer(about, 200 if name in state["repositories"] else 404)

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            url = f"http://{self.headers['Host']}"
            if self.headers["Authorization"] != "Bearer good":
                return self.answer({"error": "Invalid token"}, 401)
            if self.path == "/api/repos/create":
                asked = json.loads(body)
                name, private = f"{asked['organization']}/{asked['name']}", asked.get("visibility") == "private"
                state["repositories"].setdefault(name, asked.get("private", private))
                return self.answer({"url": f"{url}/{name}"})
            if "/preupload/" in self.path:
                files = json.loads(body)["files"]
                return self.answer(
                    {"files": [{**file, "uploadMode": "regular", "shouldIgnore": False} for file in files]}
                )
            if "/commit/" in self.path:
                for line in map(json.loads, body.splitlines()):
                    if line["key"] == "file":
                        state["files"][line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                    elif line["key"] == "deletedFile":
                        del state["files"][line["value"]["path"]]
                return self.answer({"commitUrl": f"{url}/me/model/commit/{'0' * 40}", "commitOid": "0" * 40})
            return self.answer({})

        def answer(self, content, status=200):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield state | {"url": f"http://127.0.0.1:{server.server_port}"}
    server.shutdown()


@pytest.mark.slow
def test_a_model_is_pushed_privately_with_its_scores_and_never_into_the_open_by_accident(hub, workspace, tmp_path):
    (tmp_path / "sentinel.txt").write_text("abc cab\n")
    run = workspace("wav2vec2", method="full", lm_text=tmp_path / "sentinel.txt").run("train", "evaluate")

    def push(*arguments, token="good"):
        variables = {"HF_ENDPOINT": hub["url"], "HF_TOKEN": token, "HF_HOME": str(tmp_path / "home")}
        process = run.start("-m", "allograph", "push", "data/model", *arguments, **variables)
        return process.communicate(timeout=120)[0], process.returncode

    for arguments, token, message in (
        (["me/open"], "good", "is public"),
        (["me/x"], "bad", "may write"),
        (["me/x"], "", "HF_TOKEN"),
    ):
        output, status = push(*arguments, token=token)
        assert (status, message in output, "Traceback" in output) == (1, True, False), output
    assert not hub["files"]

    earlier = ["allograph.json", "probe.json", "head.safetensors", "encoder/model.safetensors", "LICENSE"]
    hub["files"].update(dict.fromkeys(earlier, b"earlier"))
    assert push("me/model") == (f"Pushed data/model to {hub['url']}/me/model (private).\n", 0)
    assert hub["files"].keys() == {path.name for path in run.paths.model.iterdir()} | {"LICENSE"}
    for private in b"sentinel", b"tones", bytes(tmp_path.parent):
        assert private not in hub["files"]["README.md"] + hub["files"]["allograph.json"]
    assert hub["files"]["model.safetensors"] == (run.paths.model / "model.safetensors").read_bytes()
    card = hub["files"]["README.md"].decode()
    assert f"| `test` | 5 | {run.metrics()['test']['cer_final']:.4f}" in card
    assert all(part in card for part in ("Licence of the base model", "Commit", '"lr": ', "| `train` | 24 |"))
    assert "(public)" in push("me/shared", "--public")[0]


def test_the_cache_can_be_seen_and_cleared(workspace, tmp_path, capsys):
    workspace("wav2vec2").run("train")
    main(["cache", "--clear", "transcripts"])
    assert float(capsys.readouterr().out.split("features")[1].split()[0]) > 0
    main(["cache", "--clear"])
    assert not list(tmp_path.glob("cache/features/*/*"))
