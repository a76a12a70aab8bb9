"""`allograph find`: every place where a word is said, from its spelling or from a spoken example."""

import argparse
import io
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import regex
import soundfile

from allograph.annotation import elan, files
from allograph.annotation.tiers import Tier
from allograph.annotation.transcript import Segment
from allograph.audio.files import SAMPLE_RATE, stream_audio
from allograph.audio.suffixes import AUDIO_SUFFIXES
from allograph.cli.recordings import Input, find_inputs
from allograph.core.console import SECONDS_BETWEEN_LOG_LINES, counted, say
from allograph.core.errors import UserError
from allograph.core.storage import write_bytes
from allograph.corpus.rows import storable
from allograph.corpus.tables.cells import seconds_in
from allograph.inference.search import Hit, Search
from allograph.inference.segmentation import excerpts
from allograph.models.devices.device_choice import add_device_argument

_SOUND_AROUND = 0.25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL (WORDS | --like FILE START END) PATH... [options]"
    parser.add_argument("model", type=Path, help="a trained model's folder; with --like, also a Hub id")
    parser.add_argument(
        "operands",
        nargs="+",
        metavar="WORDS PATH",
        help="a word, a part of one or a phrase in quotes; then recordings, or folders to search for them",
    )
    parser.add_argument(
        "--like", nargs=3, metavar=("FILE", "START", "END"), help="search by this spoken example, in place of WORDS"
    )
    parser.add_argument("--top", type=int, default=20, metavar="N", help="the most hits to give (default: %(default)s)")
    parser.add_argument(
        "--format",
        choices=["text", "jsonl", "csv", "elan"],
        default="text",
        help="elan writes a file with a tier of hits for each recording; the others are printed (default: %(default)s)",
    )
    parser.add_argument("--sounds", action="store_true", help="also save the sound of each hit as a WAV file")
    parser.add_argument(
        "--output", type=Path, default=Path("hits"), metavar="DIR", help="where files go (default: hits)"
    )
    parser.add_argument("--lang", help="the language, for a model that was trained on several (default: its own)")
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    query, names = ("", arguments.operands) if arguments.like else (arguments.operands[0], arguments.operands[1:])
    if not names:
        raise UserError("Name the recordings after the words, as in `allograph find data/model wasi recordings/`.")
    if arguments.top < 1:
        raise UserError(f"--top is {arguments.top}. Ask for at least one hit.")
    writes = arguments.sounds or arguments.format == "elan"
    if writes and any(place.is_file() for place in (arguments.output, *arguments.output.parents)):
        raise UserError(f"--output needs a folder, but a file is in the way of {arguments.output}. Name another.")
    inputs = {item.path: item for item in find_inputs(names, AUDIO_SUFFIXES) if not _is_own(item, arguments.output)}
    if empty := next((item for item in inputs.values() if item.path.is_dir()), None):
        raise UserError(f"{empty.label} holds no audio files. Check the path.")

    search = Search(arguments.model, list(inputs), lang=arguments.lang, on_progress=_Progress())
    if arguments.like:
        example, start, end = Path(arguments.like[0]), *map(_seconds, arguments.like[1:])
        query, hits = f"like {example.stem} {start:g}", search.like(example, start, end, arguments.top)
    else:
        hits = search.words(query, arguments.top)
    for cause in search.failed.values():
        print(f"Error: {cause}", file=sys.stderr)
    if not hits:
        say(f"Nothing like it was found in {counted(len(inputs) - len(search.failed), 'recording')}.")
    if arguments.format != "elan":
        sys.stdout.write(_listing(hits, inputs, arguments.format))
    if writes and hits:
        folder = _new_folder(arguments.output, query)
        for path in dict.fromkeys(hit.path for hit in hits):
            own = sorted((hit for hit in hits if hit.path == path), key=lambda hit: hit.start)
            if arguments.format == "elan":
                _write_tier(folder, inputs[path], own, query)
            if arguments.sounds:
                _write_sounds(folder, path, own, hits)
        say(f"Wrote {counted(len(hits), 'hit')} to {folder}")
    return 1 if search.failed else 0


class _Progress:
    def __init__(self) -> None:
        self._shown = -float("inf")

    def __call__(self, seconds: float, path: Path) -> None:
        if time.monotonic() - self._shown >= SECONDS_BETWEEN_LOG_LINES:
            self._shown = time.monotonic()
            say(f"Indexing, once only: {seconds / 60:,.0f} minutes of speech so far, now in {storable(path.name)}")


def _is_own(item: Input, output: Path) -> bool:
    """Whether a search of a folder has come upon the sounds that an earlier one saved."""
    return item.in_folder and item.path.resolve().parent.parent == output.resolve() and item.path.name[:3].isdigit()


def _seconds(text: str) -> float:
    try:
        seconds = seconds_in(text)
    except ValueError as error:
        raise UserError(f"--like: {error}") from None
    if seconds is None:
        raise UserError("--like takes a file, a start and an end, as in `--like story.wav 1:02.5 1:03.2`.")
    return seconds


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def _listing(hits: Sequence[Hit], inputs: dict[Path, Input], form: str) -> str:
    if form == "text":
        lines = (
            f"{inputs[hit.path].label}\t{_clock(hit.start)}\t{hit.score:.2f}\t{' '.join(hit.context.split())}\n"
            for hit in hits
        )
        return "".join(lines)
    rows = [(storable(inputs[hit.path].name), hit.start, hit.end, round(hit.score, 4), hit.context) for hit in hits]
    if form == "jsonl":
        return "".join(json.dumps(dict(zip(Hit._fields, row, strict=True)), ensure_ascii=False) + "\n" for row in rows)
    from allograph.reporting.blocks import Table
    from allograph.reporting.writers import to_csv

    return to_csv(Table(Hit._fields, rows))


def _new_folder(output: Path, query: str) -> Path:
    """A person may have sorted through the last search's files, so no search writes over another's."""
    name = regex.sub(r"[^\p{L}\p{M}\p{N}]+", "-", query).strip("-")[:40]
    folder, number = output / name, 1
    while folder.exists():
        folder = output / f"{name}-{(number := number + 1)}"
    write_bytes(folder / ".gitignore", b"*\n")
    return folder


def _write_tier(folder: Path, item: Input, hits: Sequence[Hit], query: str) -> None:
    target = folder / item.inner.with_suffix(".eaf")
    while target.exists():
        target = target.with_stem(f"{target.stem}_")
    document = elan.blank(target, item.path)
    # Annotations of one tier may not overlap.
    ends = [*(hit.start for hit in hits[1:]), float("inf")]
    segments = [
        Segment(hit.start, min(hit.end, end), f"{hit.score:.2f} {hit.context}".strip())
        for hit, end in zip(hits, ends, strict=True)
        if end > hit.start
    ]
    # With this author and no provenance, the hits are never taken for a person's transcript.
    document.author, document.tiers = files.AUTHOR, [Tier(f"find: {query}", segments, is_changed=True)]
    write_bytes(target, elan.write(document))


def _write_sounds(folder: Path, path: Path, hits: Sequence[Hit], ranking: Sequence[Hit]) -> None:
    spans = [(hit.start - _SOUND_AROUND, hit.end + _SOUND_AROUND) for hit in hits]
    for hit, samples in zip(hits, excerpts(stream_audio(path), spans), strict=True):
        soundfile.write(content := io.BytesIO(), samples.clip(-1, 1), SAMPLE_RATE, format="WAV")
        name = f"{ranking.index(hit) + 1:03} {path.stem[:50]} {_clock(hit.start).replace(':', '-')}.wav"
        write_bytes(folder / name, content.getvalue())
