"""The editor's routes. Each is a method of `Api`, whose signature says what the request must hold."""

import itertools
import json
import mimetypes
import threading
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, StringConstraints, TypeAdapter, ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from allograph.annotation import files
from allograph.audio.suffixes import AUDIO_SUFFIXES
from allograph.core.errors import UserError
from allograph.core.storage import digest, replacing
from allograph.editor.folder import Folder
from allograph.editor.guard import STATIC, Guard, Refusal
from allograph.editor.lines import Change, Replacement, Seconds, Text
from allograph.editor.recording import Recording
from allograph.editor.tasks import Answer, Learning, Progress, Tasks
from allograph.inference.search import Search
from allograph.inference.speakers import Voices

UPLOAD_LIMIT = 4_000_000_000
REQUEST_LIMIT = 32_000_000
MOST_HITS = 50

# Browsers run a script only if its type is right, and Windows may have another on record.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_OBJECT = TypeAdapter(dict[str, Any])
Endpoint = Callable[..., Answer | Response]
Name = Annotated[Text, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Example(BaseModel):
    name: str
    start: Seconds
    end: Seconds


class Turn(BaseModel):
    start: Seconds
    end: Seconds
    speaker: str | None


class _Searcher:
    """Searches one at a time, and holds the index in memory between them."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._search: Search | None = None
        self._progress: Progress = lambda _: None
        self._starts: dict[Path | None, float] = {}

    def __call__(self, words: str, like: Example | None, progress: Progress) -> Answer:
        folder, model = self._folder, self._folder.history.model
        if not (like or model):
            raise Refusal("needsModel")
        with self._lock:
            paths, self._progress, self._starts = folder.readable(), progress, {}
            if self._search is None or self._search.model != model:
                self._search = Search(model, paths, folder.own("search"), on_progress=self._report)
            search = self._search
            search.paths = paths
            if like:
                hits = search.like(folder.audio(like.name), like.start, like.end, MOST_HITS)
            else:
                hits = search.words(words, MOST_HITS)
            unread = [folder.explained(UserError(cause)) for cause in search.failed.values()]
        return {"hits": [hit._asdict() | {"path": folder.name_of(hit.path)} for hit in hits], "unread": unread}

    def _report(self, seconds: float, path: Path) -> None:
        if self._search and not self._starts:
            lengths = itertools.accumulate(map(self._folder.seconds, self._search.paths), initial=0.0)
            self._starts = dict(zip([*self._search.paths, None], lengths, strict=True))
        # Only the speech of new recordings is counted in `seconds`, so the recording at hand may say more.
        self._progress(min(max(seconds, self._starts[path]) / (self._starts[None] or 1), 1))


class Api:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._tasks = folder, Tasks()
        self._searcher = _Searcher(folder)
        self.rounds = Learning(folder.root)

    def folder(self) -> Answer:
        folder = self._folder
        names = folder.names()
        suggested = [
            {"name": folder.name_of(path), "start": start, "end": end} for path, start, end in folder.history.next
        ]
        return {
            "id": folder.id,
            "name": folder.root.name,
            "recordings": names,
            "last": folder.memory.last,
            "places": folder.memory.places,
            "next": [stretch for stretch in suggested if stretch["name"] in names],
            "upload_limit": UPLOAD_LIMIT,
            "suffixes": AUDIO_SUFFIXES,
        }

    def summaries(self, names: list[str]) -> Answer:
        return {"summaries": list(map(self._folder.summary, names))}

    def vocabulary(self) -> Answer:
        return self._folder.vocabulary()

    def place(self, name: str, at: Seconds) -> Answer:
        self._folder.audio(name)
        self._folder.remember(last=name, places=self._folder.memory.places | {name: at})
        return {}

    def tiers(self, tiers: list[str]) -> Answer:
        self._folder.remember(tiers=sorted({*self._folder.memory.tiers, *tiers}))
        return {}

    def open(self, name: str) -> Answer:
        def prepare(progress: Progress) -> Answer:
            self._folder.prepare(name, progress)
            return {}

        return self._tasks.answer(("open", name), prepare) or self._folder.recording(name).shown() | {
            "seconds": self._folder.sound(name).seconds
        }

    def lines(self, name: str, known: str | None = None) -> Answer:
        """Nothing, if the page has the `known` version."""
        recording = self._folder.recording(name)
        return {} if recording.version == known else recording.shown()

    def changes(self, name: str, count: int, changes: list[Change], settles: str | None = None) -> Answer:
        return self._folder.recording(name).apply(changes, count, settles)

    def peaks(self, name: str) -> Response:
        return Response(self._folder.sound(name).peaks.read_bytes(), media_type="application/octet-stream")

    def sound(self, name: str, start: Seconds, end: Seconds) -> Response:
        return Response(self._folder.sound(name).stretch(start, end), media_type="audio/wav")

    def export(self, name: str, format: Literal["srt", "vtt", "TextGrid", "txt"]) -> Response:
        content = files.exported(
            self._folder.recording(name).document(), f".{format}", self._folder.sound(name).seconds
        )
        return Response(content, media_type="application/octet-stream")

    def matches(self, name: str | None, find: Text, replacement: Text, whole: bool, exact_case: bool) -> Answer:
        """In one recording, or else in all."""
        finder = Replacement(find, replacement, whole, exact_case)
        matches: list[Answer] = []

        def collect(name: str, recording: Recording) -> None:
            found = ((line, finder.pieces(line.text)) for line in recording.lines())
            matches.extend({"name": name, "line": line, "pieces": pieces} for line, pieces in found if pieces)

        unread = self._folder.each(name, collect) if find else []
        return {"matches": matches, "unread": unread}

    def rename(self, name: str | None, old: str, new: Name) -> Answer:
        return {"unread": self._folder.each(name, lambda _, recording: recording.rename_speaker(old, new))}

    def voices(self, name: str, named: list[Turn], open: list[Turn]) -> Answer:
        """The speaker of each open line, or None for a voice that is not among the named."""
        path = self._folder.audio(name)

        def label(_: Progress) -> Answer:
            voices = Voices.in_spans([(path, turn.start, turn.end, turn.speaker) for turn in named if turn.speaker])
            return {"speakers": voices.name_spans([(path, turn.start, turn.end) for turn in open])}

        return self._tasks.answer(digest(name, named, open), label)

    def search(self, words: str = "", like: Example | None = None) -> Answer:
        """For typed words, or else for a spoken example."""
        return self._tasks.answer(digest(words, like), lambda progress: self._searcher(words, like, progress))

    def learning(self) -> Answer:
        # A round's history is written before it ends, so it is read second.
        state = {"running": self.rounds.running and dict(self.rounds.running), "outcome": self.rounds.outcome}
        history = self._folder.history
        # Scores under another spelling are not of the same thing.
        alike = [each for each in history.rounds if each.spelling == history.rounds[-1].spelling]
        return state | {"lang": history.lang, "rounds": [{"minutes": each.minutes, "wer": each.wer} for each in alike]}

    def learn(self, lang: Name) -> Response:
        # Reading a file also puts back what a stale save took out of it.
        unread = self._folder.each(None, lambda _, recording: recording.document())
        if question := next((cause for cause in unread if "tiers" in cause), None):
            return _json(question, 400)
        self.rounds.start(lang, self._folder.tiers)
        return _json({})

    def cancel(self) -> Answer:
        self.rounds.cancel()
        return {}

    async def upload(self, request: Request) -> Response:
        name = request.query_params.get("name", "")
        too_large = Refusal("tooLarge", 413, name=name, gigabytes=UPLOAD_LIMIT / 1e9)
        with replacing(self._folder.check_new(name)) as temporary:
            with temporary.open("wb") as file:
                async for chunk in _limited(request, UPLOAD_LIMIT, too_large):
                    await run_in_threadpool(file.write, chunk)
            self._folder.check_new(name)
        return _json({})


def application(folder: Folder, api: Api, port: int, secret: str) -> Starlette:
    def explain(_: Request, error: Exception) -> Response:
        return _json(folder.explained(error), error.status if isinstance(error, Refusal) else 400)

    for suffix, kind in _TYPES.items():
        mimetypes.add_type(kind, suffix)
    reads: list[Endpoint] = [api.folder, api.vocabulary, api.peaks, api.sound, api.export, api.learning]
    posts: list[Endpoint] = [
        api.summaries,
        api.place,
        api.tiers,
        api.open,
        api.lines,
        api.changes,
        api.matches,
        api.rename,
    ]
    posts += [api.voices, api.search, api.learn, api.cancel]
    routes = [
        Route("/", lambda _: FileResponse(STATIC / "index.html")),
        Mount("/static", StaticFiles(directory=STATIC)),
        Route("/api/upload", api.upload, methods=["PUT"]),
        *(_route(method, "GET") for method in reads),
        *(_route(method, "POST") for method in posts),
    ]
    handlers = dict.fromkeys((UserError, OSError, ValidationError, ClientDisconnect), explain)
    return Starlette(
        routes=routes, middleware=[Middleware(Guard, port, secret, folder.id)], exception_handlers=handlers
    )


def _route(method: Endpoint, verb: str) -> Route:
    checked = validate_call(method)

    async def endpoint(request: Request) -> Response:
        if verb == "GET":
            arguments = {name: value for name, value in request.query_params.items() if name != "secret"}
        else:
            too_large = UserError(f"The request is over the limit of {REQUEST_LIMIT // 10**6} MB.")
            body = b"".join([chunk async for chunk in _limited(request, REQUEST_LIMIT, too_large)])
            arguments = _OBJECT.validate_json(body)
        answer = await run_in_threadpool(lambda: checked(**arguments))
        return answer if isinstance(answer, Response) else _json(answer)

    return Route(f"/api/{method.__name__}", endpoint, methods=[verb])


async def _limited(request: Request, limit: int, too_large: UserError) -> AsyncIterator[bytes]:
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    async for chunk in request.stream():
        if (limit := limit - len(chunk)) < 0:
            raise too_large
        yield chunk


def _json(content: Answer, status: int = 200) -> Response:
    """Escaped to ASCII, which a file name that is not UTF-8 survives."""
    return Response(json.dumps(content, default=vars, separators=(",", ":")), status, media_type="application/json")
