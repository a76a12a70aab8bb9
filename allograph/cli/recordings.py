"""What `transcribe` and `align` share: finding the recordings, and printing or writing a result for each."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from allograph.annotation import files
from allograph.annotation.drafts import Drafted, refuse_others
from allograph.annotation.provenance import Finder, beside
from allograph.annotation.tiers import matching, with_examples
from allograph.annotation.transcript import Segment, Sentence, Unplaced, Word
from allograph.core.console import counted, progress, say
from allograph.core.errors import UserError
from allograph.corpus.files import files_ending
from allograph.corpus.rows import storable
from allograph.models.devices.device_choice import add_device_argument

SUFFIXES = {"srt": ".srt", "vtt": ".vtt", "elan": ".eaf", "textgrid": ".TextGrid"}
"""Of each --format that is written to a file."""

_ONE_LINE = str.maketrans({"\t": "\\t", "\n": "\\n", "\r": "\\r"})


class Input(NamedTuple):
    name: str
    """As the user would name it."""
    inner: Path
    """Its place under an output folder."""
    in_folder: bool

    @property
    def path(self) -> Path:
        return Path(self.name)

    @property
    def label(self) -> str:
        return storable(self.name).translate(_ONE_LINE)


def add_common_arguments(parser: argparse.ArgumentParser, default_format: str) -> None:
    parser.add_argument("model", type=Path, help="a trained model's folder, such as data/model")
    parser.add_argument("audio", nargs="+", help="audio files, or folders to search for them")
    parser.add_argument(
        "--format",
        choices=["text", "jsonl", *SUFFIXES],
        default=default_format,
        help="text and jsonl are printed; the others are one file for each recording (default: %(default)s)",
    )
    parser.add_argument("--output", type=Path, metavar="DIR", help="where files go (default: beside each recording)")
    parser.add_argument("--overwrite", action="store_true", help="draft again what no person has touched in a draft")
    parser.add_argument("--units", action="store_true", help="add tiers of each word's confidence and letters")
    parser.add_argument("--lang", help="the language, for a model that was trained on several (default: its own)")
    add_device_argument(parser)


def check_output(arguments: argparse.Namespace, writes_files: bool) -> None:
    if not arguments.output:
        return
    if not writes_files:
        raise UserError(f"--format {arguments.format} is printed. Redirect it with `> FILE`, and leave out --output.")
    for place in (arguments.output, *arguments.output.parents):
        if place.exists() and not place.is_dir():
            raise UserError(f"--output needs a folder, but {place} is a file. Name a folder, which may be new.")


def find_inputs(names: Sequence[str], endings: Sequence[str]) -> list[Input]:
    def each() -> Iterator[Input]:
        for name in names:
            folder = Path(name)
            if folder.is_dir() and (found := files_ending(folder, *endings)):
                yield from (Input(str(path), path.relative_to(folder), True) for path in found)
            else:
                yield Input(name, Path(folder.name), False)

    return list({found.name: found for found in each()}.values())


class FileLoop:
    """Goes through the inputs. One that fails is reported, and the rest go on."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._written: set[Path] = set()
        self._finished = self._others = 0
        self._finder = cache(Finder.in_folder)

    def run(
        self, inputs: Sequence[Input], work: Callable[[Input], None], done: str, wanted: str = "audio files"
    ) -> int:
        """Returns the exit status."""
        failures = 0
        for item in progress(inputs, done.capitalize(), unit="file"):
            try:
                if item.path.is_dir():
                    raise UserError(f"{item.label} holds no {wanted}. Check the path.")
                work(item)
            except UserError as error:
                print(f"Error: {error}", file=sys.stderr)
                failures += 1
        if self._finished:
            drafts = counted(self._finished, "file")
            say(f"Skipped {drafts} drafted before. --overwrite drafts again what no person has touched in them.")
        if self._others:
            say(f"Left alone {counted(self._others, 'file')} that allograph did not make.")
        if failures:
            say(f"{failures} of {len(inputs)} could not be {done}.")
        return 1 if failures else 0

    def target(self, item: Input) -> Path | None:
        """The file to write for a recording. None if a run over a folder has been here before."""
        output = self._arguments.output
        target = (output / item.inner if output else item.path).with_suffix(SUFFIXES[self._arguments.format])
        return None if self.is_finished(item, target) else target

    def is_finished(self, item: Input, target: Path) -> bool:
        """Whether a run over a folder is to leave the file alone. For a file that was named, that is an error."""
        if target in self._written:
            raise UserError(f"{item.label}: another recording was written to {target}. Rename one of the two.")
        if target.is_dir() or any(place.is_file() for place in target.parents):
            raise UserError(f"{target} cannot be written: a file or folder is in its way. Use --output DIR.")
        if not target.exists():
            return False
        try:
            # Provenance is sign enough for skipping a file, and spares reading it.
            if self._arguments.overwrite or not beside(target).is_file():
                refuse_others(files.read(target, finder=self._finder(target.parent)))
        except UserError:
            if self._arguments.overwrite or not item.in_folder:
                raise
            self._others += 1
            return True
        if self._arguments.overwrite:
            return False
        if not item.in_folder:
            raise UserError(f"{target} is drafted already. Use --output DIR, or --overwrite, which keeps corrections.")
        self._finished += 1
        return True

    def wrote(self, target: Path, drafted: Drafted, remark: str = "") -> None:
        self._written.add(target)
        if drafted.kept and not remark:
            remark = f": kept {counted(drafted.kept, 'annotation')} of yours, and drafted {drafted.redrafted:,} again"
        say(f"Wrote {target}{remark}")


def check_tiers(path: Path, patterns: Sequence[str]) -> None:
    """Refuse a --tier that the file lacks."""
    if patterns and not matching(tiers := files.read(path).own_tiers, patterns):
        raise UserError(f'{path} has no tier "{patterns[0]}". Name one with --tier, from: {with_examples(tiers)}.')


def json_line(item: Input, parts: Sequence[Segment | Sentence], with_speakers: bool = False) -> str:
    segments = [
        {"start": _rounded(start), "end": _rounded(end), "text": text, "confidence": _rounded(confidence)}
        | {"words": [_json_word(word) for word in words]}
        | ({"speaker": rest[0]} if with_speakers else {})
        for start, end, text, confidence, words, *rest in parts
    ]
    text = " ".join(word.word for part in parts for word in part.words)
    return json.dumps({"path": storable(item.name), "text": text, "segments": segments}, ensure_ascii=False)


def _json_word(word: Word | Unplaced) -> dict[str, object]:
    fields = {"word": word.word, "start": word.start, "end": word.end, "confidence": _rounded(word.confidence)}
    units = [unit._replace(confidence=round(unit.confidence, 3))._asdict() for unit in word.units]
    return {**fields, "units": units} if units else dict(fields)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 3)
