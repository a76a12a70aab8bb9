"""Write blocks as one HTML page of bounded size, which needs no server and no network."""

import base64
import hashlib
import io
import json
import unicodedata
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
import soundfile

from allograph.audio.files import SAMPLE_RATE
from allograph.reporting.blocks import Block, ClipBrowser, spans
from allograph.scoring.diff import Piece, columns

LONGEST_AUDIO_SECONDS = 120
# About 40 minutes of speech, and some 20,000 sentences.
AUDIO_BYTES = 10_000_000
TEXT_BYTES = 10_000_000


def to_html(blocks: Sequence[Block], lang: str, waveform: Callable[[str], np.ndarray]) -> str:
    """The whole page. `waveform` gives a clip's samples by its id."""
    audio = EmbeddedAudio(waveform)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "audio": audio,
        "base64": _base64,
        "kind": lambda block: type(block).__name__,
        "listing": lambda browser: listing(browser, audio),
        "runs": _directed_runs,
        "spans": spans,
    }
    script = _read("browser.js")
    return environment.from_string(_read("page.html")).render(
        blocks=blocks,
        lang=lang.replace("_", "-"),
        style=_read("page.css"),
        script=script,
        # The page's policy lets this one script run, so a transcript could not add another.
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def is_our_page(path: Path) -> bool:
    with path.open("rb") as file:
        return b'<meta name="generator" content="allograph">' in file.read(500)


def _read(name: str) -> str:
    return files("allograph.reporting").joinpath("static", name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _directed_runs(pieces: Sequence[Piece]) -> list[tuple[str, list[list[Piece]]]]:
    """Columns in runs of one writing direction. A browser sees only boxes, and would reverse English within Arabic."""
    runs: list[tuple[str, list[list[Piece]]]] = []
    for column in columns(pieces):
        text = "".join(piece.reference for piece in column) + "".join(piece.hypothesis for piece in column)
        direction = _direction(text) or (runs[-1][0] if runs else _direction("".join(map("".join, pieces))) or "ltr")
        if not runs or runs[-1][0] != direction:
            runs.append((direction, []))
        runs[-1][1].append(column)
    return runs


def _direction(text: str) -> str | None:
    strong = {"L": "ltr", "R": "rtl", "AL": "rtl"}
    return next(filter(None, (strong.get(unicodedata.bidirectional(point)) for point in text)), None)


class EmbeddedAudio:
    """Gives a clip's audio as base64, or None once the page has no room left."""

    def __init__(self, waveform: Callable[[str], np.ndarray]) -> None:
        self._waveform = waveform
        self._room = AUDIO_BYTES

    def __call__(self, clip: str) -> str | None:
        if self._room <= 0:
            return None
        encoded = base64.b64encode(_mp3(self._waveform(clip))).decode()
        self._room -= len(encoded)
        return encoded


class EmbeddedClips(NamedTuple):
    json: str
    """Fit to stand inside a script element."""
    clips: int
    with_audio: int


def listing(browser: ClipBrowser, audio: EmbeddedAudio) -> EmbeddedClips:
    entries: list[str] = []
    room, with_audio = TEXT_BYTES, 0
    for clip in browser.worst_first():
        room -= len(_json(clip).encode())
        if room < 0 and entries:
            break
        sound = audio(clip["id"])
        entries.append(_json({**clip, "audio": sound}))
        with_audio += sound is not None
    return EmbeddedClips("[" + ",\n".join(entries) + "]", len(entries), with_audio)


def _json(value: object) -> str:
    # Only `<` can end a script element, or open a comment in one.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _mp3(samples: np.ndarray) -> bytes:
    """Every browser plays MP3, and unlike Ogg it has no random serial number."""
    samples = samples[: LONGEST_AUDIO_SECONDS * SAMPLE_RATE]
    # The encoder overshoots a little.
    samples = samples / max(1.0, float(np.abs(samples).max(initial=0)) / 0.95)
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, SAMPLE_RATE, format="MP3", compression_level=0.7)
    return buffer.getvalue()
