"""Speak sentences with espeak, in a process of their own.

espeak carries its oscillators' phases from one call to the next, so only a fresh process gives the same samples
every time.
"""

import ctypes
import json
import os
import subprocess
import sys
import wave
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from allograph.core.errors import UserError
from allograph.text.espeak import library

_SAMPLE_RATE = 22_050
_RATE, _PITCH = 1, 3
_UTF8 = 1
_PADDING = bytes(2 * _SAMPLE_RATE // 10)
_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)


@dataclass(frozen=True)
class Utterance:
    file: str
    text: str
    voice: str
    words_per_minute: int
    pitch: int


def synthesise(utterances: Sequence[Utterance], folder: Path, seconds: float) -> int:
    """Write WAV files, in order, until they last `seconds` in all. Returns how many."""
    job = {"utterances": [asdict(utterance) for utterance in utterances], "folder": str(folder), "seconds": seconds}
    search_path = os.pathsep.join(filter(None, [str(Path(__file__).parents[3]), os.environ.get("PYTHONPATH")]))
    result = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=json.dumps(job),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=os.environ | {"PYTHONPATH": search_path},
        check=False,
    )
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
        raise UserError(f"espeak could not speak the demo ({cause}). Use another lang, or a corpus of your own.")
    return sum((folder / utterance.file).exists() for utterance in utterances)


def _speak(utterances: Sequence[Utterance], folder: Path, seconds: float) -> None:
    espeak = library()
    espeak.espeak_ng_SetRandSeed(ctypes.c_long(1))
    chunks: list[bytes] = []

    def collect(samples: int | None, count: int, _events: int | None) -> int:
        if samples:
            chunks.append(ctypes.string_at(samples, 2 * count))
        return 0

    callback = _Callback(collect)
    espeak.espeak_SetSynthCallback(callback)
    for utterance in utterances:
        if espeak.espeak_SetVoiceByName(utterance.voice.encode()):
            sys.exit(f"it has no voice {utterance.voice}")
        espeak.espeak_SetParameter(_RATE, utterance.words_per_minute, 0)
        espeak.espeak_SetParameter(_PITCH, utterance.pitch, 0)
        chunks.clear()
        text = utterance.text.encode()
        espeak.espeak_Synth(text, ctypes.c_size_t(len(text) + 1), 0, 1, 0, _UTF8, None, None)
        samples = b"".join([_PADDING, *chunks, _PADDING])
        with wave.open(str(folder / utterance.file), "wb") as file:
            file.setparams((1, 2, _SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes(samples)
        seconds -= len(samples) / 2 / _SAMPLE_RATE
        if seconds <= 0:
            return


if __name__ == "__main__":
    given = json.load(sys.stdin)
    _speak([Utterance(**fields) for fields in given["utterances"]], Path(given["folder"]), given["seconds"])
