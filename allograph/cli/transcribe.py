"""`allograph transcribe`: recordings to text, subtitles, or drafts for ELAN and Praat."""

import argparse
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from allograph.annotation.files import TIERED
from allograph.annotation.style import Habits
from allograph.annotation.tiers import UNKNOWN_SPEAKER
from allograph.annotation.transcript import DOUBTFUL, Transcript, Word
from allograph.audio.suffixes import AUDIO_SUFFIXES, is_audio
from allograph.cli.recordings import (
    SUFFIXES,
    FileLoop,
    Input,
    add_common_arguments,
    check_output,
    check_tiers,
    find_inputs,
    json_line,
)
from allograph.core.console import counted, say, warn
from allograph.core.errors import UserError
from allograph.corpus.files import files_ending
from allograph.inference.drafting import Drafter, load_transcriber
from allograph.inference.speakers import Voices
from allograph.models.config import read_config
from allograph.text.scripts import inverse
from allograph.text.spelling import UNCONVERTED

if TYPE_CHECKING:
    from allograph.inference.transcriber import Transcriber

COPY = ".filled"
_RANKED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_common_arguments(parser, "text")
    parser.add_argument("--native", action="store_true", help="print the native script: jamo as hangul")
    parser.add_argument(
        "--cut",
        choices=["speech", "loudness"],
        help="find utterances with the speech detector, or take any sound for speech (default: the model's own way)",
    )
    parser.add_argument(
        "--like",
        type=Path,
        metavar="PATH",
        help="your own ELAN or Praat files, whose tiers and punctuation drafts take (default: those beside the audio)",
    )
    parser.add_argument(
        "--speakers",
        type=Path,
        metavar="CORPUS",
        help="name who speaks, from a corpus with a few named clips of each; drafts get a tier for each speaker",
    )
    group = parser.add_argument_group("filling your own ELAN and TextGrid files, which may be named in place of audio")
    group.add_argument("--fill", action="store_true", help=f"fill empty annotations, in a copy NAME{COPY}.eaf")
    group.add_argument("--in-place", action="store_true", help="fill the files themselves")
    group.add_argument("--tier", action="append", default=[], metavar="NAME", help="a tier to fill, such as 'tx@*'")


def run(arguments: argparse.Namespace) -> int:
    job = _Job(arguments)
    writes = arguments.format in SUFFIXES or job.fills
    check_output(arguments, writes)
    if arguments.in_place and arguments.output:
        raise UserError("--in-place changes the files where they are. Leave out either it or --output.")
    if job.fills and arguments.format not in ("text", "elan", "textgrid"):
        raise UserError(f"A filled file keeps its own format. Leave out --format {arguments.format}.")
    inputs = find_inputs(arguments.audio, TIERED if job.fills else AUDIO_SUFFIXES)
    inputs = [item for item in inputs if not (job.fills and item.in_folder and item.path.stem.endswith(COPY))]
    job.drafter.transcriber.saved.check_language(arguments.lang)
    if writes:
        job.drafter.habits = Habits.of_files(_own_files(arguments.like, inputs), arguments.tier)
    if job.fills:
        status = job.loop.run(inputs, job.fill, "filled", ".eaf or .TextGrid files")
    else:
        status = job.loop.run(inputs, job.draft if writes else job.print, "transcribed")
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
        named = any(name.lower().endswith(TIERED) for name in arguments.audio)
        self.fills = bool(named or arguments.fill or arguments.in_place or arguments.tier)
        self.drafter = Drafter(arguments.model, arguments.lang, arguments.tier, Habits(), arguments.units, self._open)
        self.words: dict[str, Sequence[Word]] = {}

    def _open(self) -> "Transcriber":
        from allograph.models.devices.hardware import keep_freed_memory

        keep_freed_memory()
        corpus, lang = self.arguments.speakers, self.arguments.lang or read_config(self.arguments.model).lang
        voices = Voices.in_corpus(corpus, lang) if corpus else None
        segmentation = self.arguments.cut or ("speech" if self.fills else None)
        return load_transcriber(self.arguments.model, segmentation=segmentation, voices=voices)

    def print(self, item: Input) -> None:
        transcript = self.drafter.transcript(item.path).rewritten(self.rewrite)
        self._note(item, transcript.words, bool(transcript.segments))
        if self.arguments.format == "jsonl":
            print(json_line(item, transcript.segments, bool(self.arguments.speakers)), flush=True)
        elif self.arguments.speakers:
            for speaker, turn in itertools.groupby(transcript.segments, lambda segment: segment.speaker):
                name, text = " ".join((speaker or UNKNOWN_SPEAKER).split()), Transcript(0, list(turn)).text
                print(f"{item.label}\t{name}\t{text}", flush=True)
        else:
            print(f"{item.label}\t{transcript.text}", flush=True)

    def draft(self, item: Input) -> None:
        if target := self.loop.target(item):
            drafted = self.drafter.draft(target, item.path, "all", extends=False)
            self._note(item, drafted.words, bool(drafted.document.segments))
            self.loop.wrote(target, drafted)

    def fill(self, item: Input) -> None:
        source = target = _annotation_file(item)
        check_tiers(source, self.arguments.tier)
        if not self.arguments.in_place:
            if self.arguments.output:
                target = (self.arguments.output / item.inner).with_name(source.name)
            if target.resolve() == source.resolve():
                target = source.with_stem(source.stem + COPY)
            if self.loop.is_finished(item, target):
                return
        filled = self.drafter.fill(source, target, "all" if self.arguments.overwrite else "none")
        if filled.contested:
            intervals = counted(filled.contested, "interval")
            say(f"{source}: {intervals} stayed empty, being alike on two tiers. Choose with --tier.")
        if filled.added or filled.redrafted:
            self.words[item.label] = filled.words
            self.loop.wrote(target, filled, f", with {counted(filled.added + filled.redrafted, 'annotation')} filled")
        else:
            say(f"{source} has no empty annotation with speech in it.")

    def _note(self, item: Input, words: Sequence[Word], has_segments: bool) -> None:
        if words:
            self.words[item.label] = words
        elif not has_segments and self.drafter.transcriber.segmentation == "speech":
            warn(f"No speech was found in {item.label}. If it is sung or whispered, try --cut loudness.")


def _own_files(like: Path | None, inputs: Sequence[Input]) -> list[Path]:
    if like is None:
        folders = dict.fromkeys(item.path.parent for item in inputs if item.path.is_file())
        return [path for folder in folders for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() in TIERED]
    if not (found := files_ending(like, *TIERED)):
        raise UserError(f"--like {like} holds no .eaf or .TextGrid file. Check the path.")
    return found


def _annotation_file(item: Input) -> Path:
    """The file itself, or the one beside a recording."""
    path = item.path
    for candidate in (path.with_suffix(".eaf"), path.with_suffix(".TextGrid")) if is_audio(path.name) else (path,):
        if candidate.is_file() and candidate.suffix.lower() in TIERED:
            return candidate
    raise UserError(f"{item.label} is not an .eaf or .TextGrid file, and has none beside it to fill. Check the path.")


def _rewriter(lang: str, script: str) -> Callable[[str], str]:
    if back := inverse(lang, script):
        return back
    if script not in UNCONVERTED:
        raise UserError(f"This model writes {script}, which cannot be converted back. Leave out --native.")
    return str
