"""What `transcribe` and `align` share: finding the recordings, and printing or writing a result for each."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from allograph.annotation.transcript import Unplaced, Word
from allograph.core.console import progress, say
from allograph.core.errors import UserError
from allograph.core.wording import counted
from allograph.corpus.reading.files import files_ending
from allograph.corpus.rows import storable
from allograph.inference.drafts import WRITERS, Draft
from allograph.models.devices.device_choice import add_device_argument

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
        choices=["text", "jsonl", *WRITERS],
        default=default_format,
        help="text and jsonl are printed; the others are one file for each recording (default: %(default)s)",
    )
    parser.add_argument("--output", type=Path, metavar="DIR", help="where files go (default: beside each recording)")
    parser.add_argument("--overwrite", action="store_true", help="replace existing files, and any corrections in them")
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
        self._finished = 0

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
            say(f"Skipped {counted(self._finished, 'file')} that had been done before. --overwrite does them again.")
        if failures:
            say(f"{failures} of {len(inputs)} could not be {done}.")
        return 1 if failures else 0

    def is_finished(self, item: Input, target: Path) -> bool:
        """Whether a run over a folder has been here before. For a file that was named, that is an error."""
        if target in self._written:
            raise UserError(f"{item.label}: another recording was written to {target}. Rename one of the two.")
        if target.is_dir() or any(place.is_file() for place in target.parents):
            raise UserError(f"{target} cannot be written: a file or folder is in its way. Use --output DIR.")
        if not target.exists() or self._arguments.overwrite:
            return False
        if not item.in_folder:
            raise UserError(f"{target} exists and may hold corrections. Use --output DIR, or --overwrite.")
        self._finished += 1
        return True

    def wrote(self, target: Path, remark: str = "") -> None:
        self._written.add(target)
        say(f"Wrote {target}{remark}")

    def deliver(self, item: Input, make: Callable[[], Draft], as_text: Callable[[Draft], str]) -> Draft | None:
        """Print or write the recording's result. None if it was finished before."""
        form, output = self._arguments.format, self._arguments.output
        if form not in WRITERS:
            draft = make()
            print(as_text(draft) if form == "text" else _json_line(item, draft), flush=True)
            return draft
        suffix, write = WRITERS[form]
        target = (output / item.inner if output else item.path).with_suffix(suffix)
        if self.is_finished(item, target):
            return None
        draft = make()
        write(target, draft)
        self.wrote(target)
        return draft


def _json_line(item: Input, draft: Draft) -> str:
    segments = [
        {"start": _rounded(start), "end": _rounded(end), "text": text, "confidence": _rounded(confidence)}
        | {"words": [_json_word(word) for word in words]}
        for start, end, text, confidence, words, *_ in draft.segments
    ]
    text = " ".join(word.word for word in draft.words)
    return json.dumps({"path": storable(item.name), "text": text, "segments": segments}, ensure_ascii=False)


def _json_word(word: Word | Unplaced) -> dict[str, object]:
    fields = {"word": word.word, "start": word.start, "end": word.end, "confidence": _rounded(word.confidence)}
    units = [unit._replace(confidence=round(unit.confidence, 3))._asdict() for unit in word.units]
    return {**fields, "units": units} if units else dict(fields)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 3)
