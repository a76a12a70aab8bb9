"""`allograph update`: learn from the corrections in a folder of recordings, and draft the rest again."""

import argparse
import dataclasses
import json
import os
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from allograph.annotation.tiers import AmbiguousTiers
from allograph.core.console import counted, say, warn
from allograph.core.errors import UserError
from allograph.rounds.evidence import Change
from allograph.rounds.folder import Folder
from allograph.rounds.history import History
from allograph.rounds.update import PATH_SETTINGS, Outcome, update, working_in
from allograph.study.layering import assignment

_FOR_ONE_ROUND = "train.start_from"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="recordings, and any transcripts beside them")
    parser.add_argument("--lang", metavar="CODE", help="such as qu, or und for none; it is remembered")
    parser.add_argument(
        "--tier", action="append", default=[], metavar="NAME", help="a tier that holds the speech; it is remembered"
    )
    parser.add_argument(
        "-S", dest="settings", action="append", default=[], metavar="KEY=VALUE", help="a setting; it is remembered"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--progress", action="store_true", help="report progress as lines of JSON, on standard error")


def run(arguments: argparse.Namespace) -> int:
    root = Path(os.path.normpath(arguments.folder.absolute()))
    if not root.is_dir():
        raise UserError(f"{arguments.folder} is not a folder. Name the folder that holds your recordings.")
    settings = dict(map(_setting, arguments.settings))
    lang = arguments.lang or settings.pop("lang", None) or History.of(root).lang
    if not lang:
        raise UserError("Name the language this first time, such as --lang qu. For one with no code, use --lang und.")
    handlers = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with working_in(root):
            history = History.of(root)
            once = {key: settings.pop(key) for key in settings.keys() & {_FOR_ONE_ROUND}}
            history.lang, history.tiers = str(lang), arguments.tier or history.tiers
            history.settings |= settings
            folder = _read(history)
            outcome = update(history, folder, once, _as_json if arguments.progress else _Steps())
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    for reason, count in Counter(row.reason for row in folder.left_out).items():
        first = next(row for row in folder.left_out if row.reason == reason)
        warn(f"Left out {counted(count, 'line')} ({reason}). The first is in {first.place}: {first.detail}")
    for warning in outcome.warnings:
        warn(warning)
    for message in folder.failed.values():
        say(f"Error: {message}")
    print(json.dumps(_result(history, folder, outcome)) if arguments.json else "\n".join(summary(history, outcome)))
    return 1 if folder.failed else 0


def _setting(text: str) -> tuple[str, object]:
    key, value = assignment(text.removeprefix("+"))
    if key == "corpus":
        raise UserError("-S corpus: the corpus is the folder itself. Put other transcripts and their audio in it.")
    # The pipeline runs in another folder.
    if key in PATH_SETTINGS and isinstance(value, str) and Path(value).expanduser().exists():
        value = str(Path(value).expanduser().absolute())
    return key, text.partition("=")[2] if key == "lang" else value


def _read(history: History) -> Folder:
    while True:
        try:
            folder = Folder.read(history.folder, str(history.lang), history.tiers)
        except AmbiguousTiers as question:
            history.tiers += _ask(question)
            continue
        if not (folder.lines or folder.targets or folder.failed or folder.warnings):
            raise UserError(f"{history.folder} holds no recordings. Put them there, or name another folder.")
        return folder


def _ask(question: AmbiguousTiers) -> list[str]:
    names = list(question.choices)
    choices = "".join(f"\n  {number}. {name}: {question.choices[name]}" for number, name in enumerate(names, 1))
    asked = f"Which tiers of {question.file.name} hold the words as they were spoken, and not a translation?{choices}"
    while sys.stdin and sys.stdin.isatty():
        say(f"{asked}\nType their numbers, such as 1 or 1 3:")
        if not (line := sys.stdin.readline()):
            break
        numbers = line.replace(",", " ").split()
        if numbers and all(number.isdecimal() and 1 <= int(number) <= len(names) for number in numbers):
            return [names[int(number) - 1] for number in numbers]
    raise UserError(f"{asked}\nRun this again with --tier NAME for each of them. It is remembered.")


def _stop(*_: object) -> None:
    """Training saves its place when it is asked to end, and the next run goes on from there."""
    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.Error):
            child.terminate()
    psutil.wait_procs(children, timeout=20)
    raise KeyboardInterrupt


def _as_json(step: str, done: float, seconds_left: float | None) -> None:
    print(json.dumps({"step": step, "done": done, "seconds_left": seconds_left}), file=sys.stderr, flush=True)


class _Steps:
    """Shows progress on one line of a terminal, and in a log only as each step begins."""

    def __init__(self) -> None:
        self._step = ""

    def __call__(self, step: str, done: float, seconds_left: float | None) -> None:
        if sys.stderr.isatty():
            left = f" {done:.0%} of this part, about {clock(seconds_left)} left" if seconds_left else ""
            print(f"{step}...{left}".ljust(60), end="\r", file=sys.stderr, flush=True)
        elif step != self._step:
            say(f"{step}...")
        self._step = step


def summary(history: History, outcome: Outcome) -> Iterator[str]:
    """What was learnt, how it helped, what was drafted, and what to do next."""
    learnt, current = outcome.learnt, history.current
    if learnt:
        yield (
            f"Round {learnt.number} learnt from {learnt.minutes:.1f} minutes of your transcripts, with "
            f"{counted(outcome.new_lines, 'new or changed line')}. "
            f"It trained on {learnt.clips:,} lines, and held the rest out."
        )
        yield " ".join(_evidence(history, outcome))
    elif current and current.number:
        yield f"There is nothing new to learn from. The model of round {current.number} drafts."
    else:
        yield "Too little is transcribed to learn from yet, so the published model drafts."
    yield (
        f"Drafted {counted(outcome.added, 'new annotation')} and {outcome.redrafted:,} again, and kept "
        f"{outcome.kept:,} of yours as they were."
    )
    places = [
        f"{path.relative_to(history.folder)} from {clock(start)} to {clock(end)}" for path, start, end in history.next
    ]
    more = f", and {counted(len(places) - 3, 'more recording')}" if places[3:] else ""
    yield f"Correct next: {'; '.join(places[:3])}{more}." if places else "No draft is left to correct."


def _evidence(history: History, outcome: Outcome) -> Iterator[str]:
    def went(change: Change) -> str:
        doubt = "" if change.is_clear else ", which is too little speech to rule out chance"
        speech = f"{change.minutes:.1f} unheard minutes"
        letters = f"letters from {change.cer_before:.1%} to {change.cer_after:.1%}"
        return f"from {change.before:.0%} to {change.after:.0%} ({letters}) on {speech}{doubt}"

    learnt = outcome.learnt
    assert learnt
    if outcome.change:
        yield f"Words wrong went {went(outcome.change)}."
    elif learnt.wer is not None:
        lines = counted(outcome.tested_lines, "line")
        yield f"It gets {learnt.wer:.0%} of words wrong in {lines} that it has not heard."
    if history.best != learnt.number:
        yield f"It did worse than the model of round {history.best} on the lines kept for choosing, so that one stays."
    if outcome.earlier_change:
        first, second, change = outcome.earlier_change
        yield f"From round {first.number} to {second.number} they went {went(change)}."
    if outcome.change:
        yield "A text corrected from a draft flatters the model that drafted it."


def _result(history: History, folder: Folder, outcome: Outcome) -> dict[str, object]:
    return {
        "model": str(history.model),
        "round": outcome.learnt and outcome.learnt.number,
        "replaced": bool(outcome.learnt and outcome.learnt is history.current),
        "trained_clips": outcome.learnt.clips if outcome.learnt else 0,
        "wer": history.current and history.current.wer,
        "change": outcome.change and dataclasses.asdict(outcome.change),
        "kept": outcome.kept,
        "redrafted": outcome.redrafted,
        "added": outcome.added,
        "next": [{"path": str(path), "start": start, "end": end} for path, start, end in history.next],
        "failed": {str(path): message for path, message in folder.failed.items()},
        "repository": str(history.repository),
        "summary": list(summary(history, outcome)),
    }


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
