"""`allograph align`: when each sentence, word and unit of a known text is spoken."""

import argparse
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from allograph.annotation.drafts import write_alignment
from allograph.annotation.files import TIERED
from allograph.annotation.transcript import DOUBTFUL, Sentence, Unplaced, Word
from allograph.audio.files import stream_audio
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
from allograph.corpus.files import AUDIO_SUFFIXES
from allograph.corpus.layouts.loose_files import read_transcript
from allograph.inference.drafting import realign
from allograph.models.config import read_config

_EXAMPLES, _EXAMPLE_LENGTH = 3, 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_common_arguments(parser, "jsonl")
    parser.add_argument("--text", type=Path, metavar="FILE", help="the text (default: a .txt of the recording's name)")
    parser.add_argument(
        "--tier",
        action="append",
        default=[],
        metavar="NAME",
        help="of an ELAN or Praat file that is named in place of audio, a tier whose words are to be timed",
    )


def run(arguments: argparse.Namespace) -> int:
    read_config(arguments.model)
    if any(name.lower().endswith(TIERED) for name in arguments.audio) and (arguments.text or arguments.output):
        raise UserError("An ELAN or Praat file has its own text, and is timed in place. Leave out --text and --output.")
    check_output(arguments, arguments.format in SUFFIXES)
    inputs = find_inputs(arguments.audio, AUDIO_SUFFIXES)
    if arguments.text and len(inputs) > 1:
        raise UserError("--text is the text of one recording. For several, put a .txt of the same name beside each.")
    # These load torch, which takes seconds.
    from allograph.inference.alignment import align
    from allograph.models.devices.hardware import best_device
    from allograph.models.saved import open_model

    saved, loop = open_model(arguments.model, best_device()), FileLoop(arguments)
    saved.check_language(arguments.lang)

    def of_clip(samples: np.ndarray, text: str) -> list[Sentence]:
        return align(saved, [samples], text, arguments.lang).sentences()

    def work(item: Input) -> None:
        if item.name.lower().endswith(TIERED):
            check_tiers(item.path, arguments.tier)
            timed = realign(item.path, of_clip, arguments.tier, arguments.units)
            _report(item, timed, 0)
            say(f"Timed the words of {counted(len(timed), 'annotation')} in {item.label}")
            return
        target = loop.target(item) if arguments.format in SUFFIXES else None
        if arguments.format in SUFFIXES and target is None:
            return
        alignment = align(saved, stream_audio(item.path), _text(item, arguments.text), arguments.lang)
        sentences = alignment.sentences()
        _report(item, sentences, alignment.extra_stretches)
        if target:
            loop.wrote(target, write_alignment(target, item.path, alignment.seconds, sentences, arguments.units))
        else:
            print(_table(item, sentences) if arguments.format == "text" else json_line(item, sentences), flush=True)

    return loop.run(inputs, work, "aligned")


def _text(item: Input, named: Path | None) -> str:
    path = item.path
    beside = [path.with_suffix(".txt"), path.with_name(f"{path.name}.txt"), *map(path.with_suffix, (".TXT", ".lab"))]
    candidates = [named] if named else beside
    if not path.is_file():
        raise UserError(f"{item.label} does not exist, or is not a file. Check the path.")
    file = next((candidate for candidate in candidates if candidate.is_file()), None)
    if file is None:
        raise UserError(f"{item.label} has no text: {candidates[0]} does not exist. Save it there, or use --text FILE.")
    text = read_transcript(file)
    if not text.split():
        raise UserError(f"{file} is empty. Type the recording's text in it, or draft one with `allograph transcribe`.")
    return text


def _table(item: Input, sentences: Sequence[Sentence]) -> str:
    rows = ([*("" if time is None else f"{time:.3f}" for time in part[:2]), part.text] for part in sentences)
    return "\n".join("\t".join([item.label, *row]) for row in rows)


def _report(item: Input, sentences: Sequence[Sentence], extra_stretches: int) -> None:
    words = [word for sentence in sentences for word in sentence.words]
    missing = [list(run) for absent, run in itertools.groupby(words, lambda word: isinstance(word, Unplaced)) if absent]
    if count := sum(map(len, missing)):
        longest = sorted(missing, key=len, reverse=True)[:_EXAMPLES]
        examples = ", ".join(f'"{" ".join(word.word for word in run)[:_EXAMPLE_LENGTH]}"' for run in longest)
        advice = " Is this the recording's own text, and the model's language?" if 2 * count > len(words) else ""
        warn(f"{item.label}: {count} of {counted(len(words), 'word')} could not be placed, such as {examples}.{advice}")
    if doubtful := [word for word in words if isinstance(word, Word) and word.confidence < DOUBTFUL]:
        warn(
            f"{item.label}: the audio fits {counted(len(doubtful), 'placed word')} poorly (confidence under "
            f"{DOUBTFUL}), the first at {doubtful[0].start:.1f} s. Check the times there."
        )
    if extra_stretches:
        say(f"{item.label}: in {counted(extra_stretches, 'place')} there seems to be speech that the text lacks.")
