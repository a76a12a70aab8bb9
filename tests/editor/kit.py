"""A small folder as a linguist would have it, and an editor that serves it."""

import socket
import threading
import time
from contextlib import contextmanager

import httpx
import numpy as np
import pympi
import soundfile
import uvicorn

from allograph.annotation import files
from allograph.annotation.transcript import Segment, State, Word
from allograph.editor.folder import Folder
from allograph.editor.server import Api, application

SECRET = "open-sesame"
DRAFTS = ["kaypi mana alli", "ima ninki mashi", "ari mana yachani", "shuk ishkay kimsa"]
PATIENCE = 60


def save_sound(path, seconds=14, rate=16000):
    """A tone that rises, so that a stretch of it tells where it is from."""
    path.parent.mkdir(parents=True, exist_ok=True)
    time = np.arange(round(seconds * rate)) / rate
    soundfile.write(path, 0.8 * np.sin(2 * np.pi * (200 + 25 * time) * time), rate)
    return path


def drafted(text, start, end):
    parts = text.split()
    step = (end - start) / len(parts)
    edges = [round(start + number * step, 3) for number in range(len(parts) + 1)]
    words = [Word(word, edges[number], edges[number + 1], 0.9) for number, word in enumerate(parts)]
    return Segment.of(start, end, words)._replace(drafted_by="first")


def draft(audio, texts=DRAFTS, doubts=("ninki", "kimsa")):
    """Write drafts as a model does, one every three seconds, in the place of those that nobody has touched."""
    path = audio.with_suffix(".eaf")

    def edit(document):
        old = [segment for segment in document.segments if segment.state == State.DRAFT]
        taken = {segment.start for segment in document.segments if segment.state != State.DRAFT}
        new = [drafted(text, 1 + 3 * n, 3.4 + 3 * n) for n, text in enumerate(texts) if 1 + 3 * n not in taken]
        document.provenance.record_drafts(old, document.replace(old, new), are_cut=True)
        marked = [Segment(w.start, w.end, w.word) for segment in new for w in segment.words if w.word in doubts]
        document.put_doubts(document.transcripts()[0], marked)

    files.change(path, edit, new=lambda: files.blank(path, audio))
    return path


def stored(path):
    """Each line's text and state, as the rest of allograph reads them."""
    return [(segment.text, segment.state.value) for segment in files.read(path).segments]


def save_from_elan(path, old, new, opened=None):
    """Change an annotation's text and save the whole file, which is as it was when it was `opened`."""
    content = opened or path.read_text(encoding="utf-8")
    assert f">{old}<" in content
    path.write_text(content.replace(f">{old}<", f">{new}<"), encoding="utf-8")


def save_tiers(path, tiers, audio=None, origin=None):
    """A person's own file. `tiers` has (start, end, text) by tier, or texts alone for one that depends on the first."""
    eaf = pympi.Eaf()
    eaf.add_linked_file((audio or path.with_suffix(".wav")).as_uri(), mimetype="audio/x-wav", time_origin=origin)
    eaf.remove_tier("default")
    eaf.add_linguistic_type("free", "Symbolic_Association", timealignable=False)
    first = next(iter(tiers))
    for name, items in tiers.items():
        if isinstance(items[0], str):
            eaf.add_tier(name, "free", first)
            for (start, *_), text in zip(tiers[first], items, strict=True):
                eaf.add_ref_annotation(name, first, round(start * 1000) + 1, text)
        else:
            eaf.add_tier(name)
            for start, end, text in items:
                eaf.add_annotation(name, round(start * 1000), round(end * 1000), text)
    eaf.to_file(path)
    return path


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


class Client(httpx.Client):
    """Makes the requests that the page makes."""

    def __init__(self, port):
        self.address = f"http://127.0.0.1:{port}"
        self.link, self.port, self.count = f"{self.address}/?secret={SECRET}", port, 0
        headers = {"Origin": self.address, "Cookie": f"allograph-{port}={SECRET}"}
        super().__init__(base_url=self.address, headers=headers, timeout=PATIENCE, trust_env=False, verify=False)

    def ask(self, route, **body):
        def answer():
            response = self.post(f"/api/{route}", json=body)
            assert response.status_code == 200, response.text
            return None if "working" in response.json() else [response.json()]

        return until(answer)[0]

    def lines(self, name="story.wav"):
        return self.ask("open", name=name)["lines"]

    def change(self, line, id="tab/1", name="story.wav", **fields):
        self.count += 1
        change = {"id": id, "before": line, "after": line | fields}
        return self.ask("changes", name=name, count=self.count, changes=[change])


@contextmanager
def serving(root, port=0):
    folder = Folder(root)
    with socket.create_server(("127.0.0.1", port)) as listener:
        port, api = listener.getsockname()[1], Api(folder)
        server = uvicorn.Server(uvicorn.Config(application(folder, api, port, SECRET), log_config=None, lifespan="off"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with Client(port) as client:
                yield client
        finally:
            api.rounds.cancel()
            server.should_exit = server.force_exit = True
            thread.join()
