"""One round: learn from what a person has written, keep the better model, and draft what nobody has touched."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from allograph.annotation.document import Document
from allograph.annotation.drafts import Drafted, kept_count
from allograph.annotation.style import Habits
from allograph.core.console import warn
from allograph.core.errors import UserError
from allograph.core.stages import STAGES, Paths
from allograph.core.storage import digest, parse_yaml, write_bytes, write_jsonl
from allograph.corpus.clips import open_clips
from allograph.corpus.layouts.media import microphones
from allograph.inference.drafting import Drafter, load_transcriber
from allograph.inference.speakers import Voices
from allograph.models.folder import copy_model
from allograph.models.log import read_training
from allograph.project.repository import commit_run
from allograph.rounds import pipeline
from allograph.rounds.evidence import Change, Scored, is_worse
from allograph.rounds.folder import Folder, next_to_correct
from allograph.rounds.history import HOME, History, Round
from allograph.rounds.pipeline import Progress
from allograph.settings.params import Params

if TYPE_CHECKING:
    from allograph.inference.transcriber import Transcriber

FEWEST_SECONDS, FEWEST_LINES = 45, 10
MINUTES_TO_START_WITH = 5
MOST_MODELS_SCORED = 3
PATH_SETTINGS = {key for stage in STAGES.values() for key in stage.path_settings} | {"plugin.path"}
# The rounds compare their own models, and a recording that cannot be read must not stop the others.
_SETTINGS = {"evaluate.untrained": False, "data.max_unreadable": 1.0}


@dataclass
class Outcome:
    learnt: Round | None = None
    new_lines: int = 0
    tested_lines: int = 0
    change: Change | None = None
    """From the model that drafted until now to the new one."""
    earlier_change: tuple[Round, Round, Change] | None = None
    """From one earlier model to the next, on all that has been transcribed since."""
    kept: int = 0
    redrafted: int = 0
    added: int = 0
    warnings: list[str] = field(default_factory=list)


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Be the only round in this folder, with its own cache."""
    home = folder / HOME
    # It holds the user's words, and their folder may lie in a repository of theirs.
    write_bytes(home / ".gitignore", b"*\n")
    before = os.environ.get("ALLOGRAPH_CACHE")
    try:
        with FileLock(home / "update.lock", blocking=False):
            os.environ["ALLOGRAPH_CACHE"] = str(Path(before or home / "cache").expanduser().absolute())
            yield
    except Timeout:
        raise UserError(f"Another `allograph update` is at work in {folder}. Wait for it to end.") from None
    finally:
        os.environ.pop("ALLOGRAPH_CACHE", None)
        os.environ.update({"ALLOGRAPH_CACHE": before} if before else {})


def update(history: History, folder: Folder, once: Mapping[str, object], progress: Progress) -> Outcome:
    """`once` are settings for this round alone. The history is saved after each step that is worth keeping."""
    settings = _SETTINGS | history.settings | {"lang": history.lang}
    params = Params.model_validate(parse_yaml(pipeline.params_with({**settings, **once}).decode(), "-S"))
    history.save()
    outcome, last = Outcome(warnings=list(folder.warnings)), history.rounds[-1] if history.rounds else None
    spelling = digest(params.lang, params.script, params.text.model_dump())
    network = digest(spelling, params.model, params.vocab.model_dump(), params.preprocess.model_dump())
    network = digest(network, *(history.settings.get(f"train.{key}") for key in ("method", "layers")))

    if 60 * folder.minutes >= FEWEST_SECONDS and len(folder.lines) >= FEWEST_LINES:
        folder.divide(history.repository / each.manifest for each in history.rounds)
        choices = _settings_digest(settings)
        number = last.number + 1 if last else 1
        this = Round(number, digest(_lines_digest(folder), choices), spelling, network, settings=choices)
        if once or last is None or _has_news(folder, this, last):
            _learn(history, folder, this, settings, once, outcome, progress)
    elif last is None or (last.number == 0 and last.network != network):
        _take_published(history, folder, params, Round(0, "", spelling, network))
    _draft(history, folder, outcome, progress)
    history.save()
    return outcome


def _has_news(folder: Folder, this: Round, last: Round) -> bool:
    """Lines that are missing only because a file cannot be read today are no reason to train."""
    if folder.is_incomplete and this.settings == last.settings:
        return any(line.is_new for line in folder.lines)
    return this.inputs != last.inputs


def _settings_digest(settings: Mapping[str, object]) -> str:
    """It also changes when a file that the settings name is edited."""
    named = [Path(str(settings[key])) for key in sorted(PATH_SETTINGS & settings.keys())]
    return digest(settings, [(path.stat().st_size, path.stat().st_mtime_ns) for path in named if path.is_file()])


def _lines_digest(folder: Folder) -> str:
    sizes = [audio.stat().st_size for audio in sorted({line.audio for line in folder.lines})]
    return digest([line.record(folder.root) for line in folder.lines], sizes)


def _learn(
    history: History,
    folder: Folder,
    this: Round,
    settings: Mapping[str, object],
    once: Mapping[str, object],
    outcome: Outcome,
    progress: Progress,
) -> None:
    repository, current, paths = history.repository, history.current, Paths.under(history.repository)
    pipeline.prepare(repository)
    manifest = repository / this.manifest
    write_jsonl(manifest, (line.record(manifest.parent) for line in folder.lines))
    run: dict[str, object] = {**settings, "corpus": this.manifest.as_posix()}
    if current and current.number and current.network == this.network:
        run["train.start_from"] = current.model.as_posix()
    outcome.warnings += pipeline.run(repository, {**run, **once}, progress)

    # What is here already is left from a round that was stopped before its end.
    shutil.rmtree(repository / this.model, ignore_errors=True)
    copy_model(paths.model, repository / this.model)
    progress("Scoring", 0, None)
    clips = open_clips(paths, str(history.lang))
    earlier = [each for each in history.rounds[-MOST_MODELS_SCORED:] if each is not current]
    rivals = [each for each in [*earlier, current] if each and each.spelling == this.spelling]
    scored = {each.number: Scored.of(repository / each.model, clips) for each in [*rivals, this]}
    for each in [*rivals, this]:
        each.wer = scored[each.number].wer
    history.best, outcome.tested_lines = this.number, len(scored[this.number].tested)
    if current and current.number in scored:
        old, new = scored[current.number], scored[this.number]
        drafters = {(line.row.start, line.row.text): line.row.drafted_by for line in folder.lines}
        outcome.change = Change.of(old, new)
        if is_worse(new, old, lambda clip: drafters.get((clip.start, clip.text))):
            history.best = current.number
        older = [each for each in rivals if each.number < current.number]
        if older and (change := Change.of(scored[older[-1].number], old)):
            outcome.earlier_change = older[-1], current, change

    this.minutes, this.clips = round(folder.minutes, 2), read_training(paths.train, "", "")[1].clips
    outcome.learnt, outcome.new_lines = this, sum(line.is_new for line in folder.lines)
    commit_run(repository, f"Round {this.number}")
    history.rounds.append(this)
    history.save()


def _take_published(history: History, folder: Folder, params: Params, this: Round) -> None:
    # This loads torch, which takes seconds.
    from allograph.evaluation.any_model import save_published

    pipeline.prepare(history.repository)
    if not save_published(params, history.repository / this.model):
        model = params.published_model()
        have = f"{60 * folder.minutes:.0f} seconds in {len(folder.lines)} lines are" if folder.lines else "Nothing is"
        raise UserError(
            f'{have} transcribed in {folder.root}, and {model} cannot write "{params.lang}" untrained. '
            f"Transcribe about {MINUTES_TO_START_WITH} minutes first, in ELAN, Praat or `allograph edit`, then run "
            f"this again. The least that it can learn from is {FEWEST_SECONDS} seconds in {FEWEST_LINES} lines."
        )
    history.rounds, history.best = [this], this.number
    history.save()


def _draft(history: History, folder: Folder, outcome: Outcome, progress: Progress) -> None:
    model = history.model
    assert model
    loose = (line.row.text for line in folder.lines if not line.row.is_segment)
    habits = Habits.of(folder.documents, loose)
    drafter = Drafter(model, history.lang, history.tiers, habits, open_transcriber=lambda: _transcriber(model, folder))
    known = {document.path: document for document in folder.documents}
    finished, history.finished = set(history.finished), []
    documents: list[tuple[Path, Document]] = []
    for done, (path, audio) in enumerate(folder.targets):
        progress("Drafting", done / len(folder.targets), None)
        document = known.get(path)
        try:
            # A file that gains no draft gets no provenance either, and would be listened to in every run.
            state = digest(drafter.name, history.tiers, document and document.version, audio.stat().st_size)
            if document and state in finished:
                drafted = Drafted(kept_count(document), 0, 0, document)
            else:
                drafted = drafter.draft(path, audio, known=document)
        except (UserError, PermissionError, FileNotFoundError) as error:
            folder.failed[path] = str(error)
            continue
        if drafted.document is document:
            history.finished.append(state)
        outcome.kept += drafted.kept
        outcome.redrafted += drafted.redrafted
        outcome.added += drafted.added
        documents.append((audio if audio.is_relative_to(folder.root) else path, drafted.document))
    history.next = list(next_to_correct(documents))


def _transcriber(model: Path, folder: Folder) -> "Transcriber":
    """It names the speakers, where a person has named more than one."""
    named = []
    for document in (document for document in folder.documents if document.path not in folder.failed):
        with suppress(UserError):
            sources = microphones(document)
            for segment in document.segments:
                if segment.speaker and segment.text.strip() and not segment.guessed:
                    audio, origin, _ = sources[segment.tier]
                    named.append((audio, segment.start + origin, segment.end + origin, segment.speaker))
    voices = None
    if len({speaker for *_, speaker in named}) > 1:
        try:
            voices = Voices.in_spans(named)
        except UserError as error:
            warn(f"The drafts name no speakers. {error}")
    return load_transcriber(model, voices=voices)
