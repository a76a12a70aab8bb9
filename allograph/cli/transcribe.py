"""`allograph transcribe`: recordings to text, subtitles, or drafts for ELAN and Praat."""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from allograph.annotation.transcript import DOUBTFUL, Transcript, Word
from allograph.cli.recordings import FileLoop, Input, add_common_arguments, check_output, find_inputs
from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.core.wording import counted
from allograph.corpus.reading.files import AUDIO_SUFFIXES, is_audio
from allograph.inference import filling
from allograph.inference.drafts import WRITERS, Draft
from allograph.models.config import UNCONVERTED, read_config
from allograph.text.scripts import inverse

if TYPE_CHECKING:
    from allograph.inference.transcriber import Transcriber

COPY = ".filled"
_RANKED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_common_arguments(parser, "text")
    parser.add_argument("--native", action="store_true", help="convert back to the native script: jamo to hangul")
    parser.add_argument(
        "--cut",
        choices=["speech", "loudness"],
        help="find utterances with the speech detector, or take any sound for speech (default: the model's own way)",
    )
    group = parser.add_argument_group("filling your own ELAN and TextGrid files, which may be named in place of audio")
    group.add_argument("--fill", action="store_true", help=f"fill their empty annotations, in a copy NAME{COPY}.eaf")
    group.add_argument("--in-place", action="store_true", help="fill the files themselves")
    group.add_argument("--tier", action="append", default=[], metavar="NAME", help="a tier to fill, such as 'tx@*'")


def run(arguments: argparse.Namespace) -> int:
    job = _Job(arguments)
    check_output(arguments, arguments.format in WRITERS or job.fills)
    if arguments.in_place and arguments.output:
        raise UserError("--in-place changes the files where they are. Leave out either it or --output.")
    if job.fills and arguments.format not in ("text", "elan", "textgrid"):
        raise UserError(f"A filled file keeps its own format. Leave out --format {arguments.format}.")
    inputs = find_inputs(arguments.audio, filling.SUFFIXES if job.fills else AUDIO_SUFFIXES)
    inputs = [item for item in inputs if not (job.fills and item.in_folder and item.path.stem.endswith(COPY))]
    job.transcriber.saved.check_language(arguments.lang)
    if job.fills:
        status = job.loop.run(inputs, job.fill, "filled", ".eaf or .TextGrid files")
    else:
        status = job.loop.run(inputs, job.draft, "transcribed")
    if job.words and (len(job.words) > 1 or any(item.in_folder for item in inputs)):
        say(ranking(job.words))
    return status


def ranking(words: dict[str, Sequence[Word]]) -> str:
    """A correction teaches only where the model was wrong, and takes time by the minute of speech."""
    rows = []
    for name, own in words.items():
        minutes = sum(word.end - word.start for word in own) / 60
        wrong = sum(1 - word.confidence for word in own)
        # Opening a file takes time too, so that one doubtful word does not come first.
        rows.append((wrong / (minutes + 0.05), wrong, sum(word.confidence < DOUBTFUL for word in own), len(own), name))
    rows.sort(key=lambda row: -row[0])
    lines = ["Correct these first. They have the most errors to learn from for each minute of speech:"]
    for place, (_, wrong, doubtful, count, name) in enumerate(rows[:_RANKED], 1):
        lines.append(f"{place:4}. {name}: about {wrong:,.0f} of {counted(count, 'word')} wrong, {doubtful:,} doubtful")
    return "\n".join([*lines, f"      and {len(rows) - _RANKED:,} more"] if len(rows) > _RANKED else lines)


class _Job:
    def __init__(self, arguments: argparse.Namespace) -> None:
        config = read_config(arguments.model)
        self.arguments, self.loop = arguments, FileLoop(arguments)
        self.rewrite = _rewriter(arguments.lang or config.lang, config.script) if arguments.native else str
        named = any(name.lower().endswith(filling.SUFFIXES) for name in arguments.audio)
        self.fills = bool(named or arguments.fill or arguments.in_place or arguments.tier)
        self.words: dict[str, Sequence[Word]] = {}

    @cached_property
    def transcriber(self) -> "Transcriber":
        # These load torch, which takes seconds.
        from allograph.inference.transcriber import Transcriber
        from allograph.models.devices.hardware import best_device
        from allograph.models.saved import open_model

        saved = open_model(self.arguments.model, best_device())
        return Transcriber(saved, self.arguments.cut or ("speech" if self.fills else None))

    def draft(self, item: Input) -> None:
        def make() -> Draft:
            transcript = self.transcriber.file(item.path, self.arguments.lang).rewritten(self.rewrite)
            if transcript.words:
                self.words[item.label] = transcript.words
            elif not transcript.segments and self.transcriber.segmentation == "speech":
                warn(f"No speech was found in {item.label}. If it is sung or whispered, try --cut loudness.")
            return Draft(item.path, transcript.seconds, transcript.segments)

        self.loop.deliver(item, make, lambda draft: f"{item.label}\t{' '.join(word.word for word in draft.words)}")

    def fill(self, item: Input) -> None:
        source, output = _annotation_file(item), self.arguments.output
        target = (
            source if self.arguments.in_place else (output / item.inner).with_name(source.name) if output else source
        )
        if not self.arguments.in_place:
            if target.resolve() == source.resolve():
                target = source.with_stem(source.stem + COPY)
            if self.loop.is_finished(item, target):
                return
        filled = filling.fill(source, target, self._transcribe, self.arguments.tier)
        if filled.annotations:
            self.words[item.label] = filled.words
            self.loop.wrote(target, f", with {counted(filled.annotations, 'annotation')} filled")
        else:
            say(f"{source} has no empty annotation with speech in it.")

    def _transcribe(self, clips: Iterable[np.ndarray]) -> Iterator[Transcript]:
        transcripts = self.transcriber.streams(([clip] for clip in clips), self.arguments.lang)
        return (found.rewritten(self.rewrite) for found in transcripts)


def _annotation_file(item: Input) -> Path:
    """The file itself, or the one beside a recording."""
    path = item.path
    for candidate in (path.with_suffix(".eaf"), path.with_suffix(".TextGrid")) if is_audio(path.name) else (path,):
        if candidate.is_file() and candidate.suffix.lower() in filling.SUFFIXES:
            return candidate
    raise UserError(f"{item.label} is not an .eaf or .TextGrid file, and has none beside it to fill. Check the path.")


def _rewriter(lang: str, script: str) -> Callable[[str], str]:
    if back := inverse(lang, script):
        return back
    if script not in UNCONVERTED:
        raise UserError(f"This model writes {script}, which cannot be converted back. Leave out --native.")
    return str
