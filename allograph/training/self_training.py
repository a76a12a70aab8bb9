"""Self-training: a further phase on a teacher's transcripts of the unlabelled audio, kept if valid says so."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from allograph.core import cache
from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import digest, locate
from allograph.corpus.clips import Clip, with_role
from allograph.decoding.output import Output
from allograph.inference.baseline import Baseline
from allograph.inference.confidence import Evidence, utterance_confidence, weighed_words
from allograph.inference.engine import Engine, Utterance, over_clips
from allograph.models.config import ModelConfig, read_config
from allograph.models.folder import model_digest
from allograph.models.log import SelfTraining, TrainingLog
from allograph.models.recipe import Recipe
from allograph.models.saved import SavedModel, open_model
from allograph.training.finishing import Finished, finish
from allograph.training.phases import Training, trained_weights
from allograph.training.sampler import Example, epoch_hours, usable

# Of the clips in which the teacher hears words, this share is kept, the most confident first.
SHARE_KEPT = 0.8
# People's transcripts are repeated until they are this share of an epoch, but no more often than MOST_REPEATS.
TRANSCRIBED_SHARE = 1 / 3
MOST_REPEATS = 8.0


class PseudoLabel(NamedTuple):
    clip: Clip
    text: str
    confidence: float


class Teacher(NamedTuple):
    name: str
    key: str
    """Names all that decides what it writes."""
    saved: SavedModel


def teacher_folder(setting: str | None, student: ModelConfig, unlabelled: bool) -> Path | None:
    """Refuses, before any training, a teacher that could not serve."""
    if setting is None:
        return None
    if not unlabelled:
        raise UserError(
            "train.teacher is set, but the corpus has no source with `role: unlabelled`. Add one to its card."
        )
    folder = locate(setting)
    student.spelling().from_script(read_config(folder).script)
    return folder


def teach_student(
    training: Training,
    before: Finished,
    log: TrainingLog,
    transcribed: Sequence[Example],
    recipe: Recipe,
    teacher_folder: Path | None,
    untrained: Baseline | None,
) -> Finished:
    """The student starts from `before`, which is also its teacher unless a folder is named."""
    saved, teacher = before.saved, _teacher(training, before, teacher_folder)
    labelled = pseudo_labels(teacher, saved.config, training)
    record = log.self_training = SelfTraining(teacher.name, len(labelled), valid_cer_before=before.cer)
    del teacher

    pseudo, _ = usable(confident(labelled), saved.model, recipe.settings)
    record.used = len(pseudo)
    if not pseudo or before.cer is None:
        lack = "the teacher heard no words in it" if not pseudo else "there is no validation text to judge a student by"
        warn(f"The unlabelled audio is not used, since {lack}.")
        return before

    say(f"Learning from {len(pseudo):,} of the {len(labelled):,} unlabelled clips too")
    weights = dict(trained_weights(saved.model))
    outcome = training.fit(saved.model, mixed(transcribed, pseudo), recipe.for_student(), fresh=False)
    after = finish(training, saved, saved.search, untrained)
    record.valid_cer_after = after.cer
    record.kept = after.cer is not None and after.cer < before.cer
    verdict = "so the student is kept" if record.kept else "so the student is not kept"
    say(f"Valid CER was {before.cer:.3f} without the unlabelled audio and is {after.cer:.3f} with it, {verdict}.")
    log.steps = training.steps
    if not record.kept:
        saved.model.load_state_dict(weights, strict=False)
        return before
    log.validation, log.best_step = outcome.scores, outcome.best_step
    for example in pseudo:
        saved.trained_on.add(example.clip)
    return after


def pseudo_labels(teacher: Teacher, student: ModelConfig, training: Training) -> list[PseudoLabel]:
    """For the unlabelled clips, in the student's script. Each is cached as it is made."""
    saved, engine = teacher.saved, Engine.of(teacher.saved, cache=True)
    clips = with_role(training.clips, Role.UNLABELLED)
    for lang in {clip.lang for clip in clips}:
        saved.check_language(lang)

    def weigh(_: Sequence[Utterance], outputs: Sequence[Output]) -> list[list[Evidence]]:
        return weighed_words(saved, outputs, saved.decoder(outputs))

    def transcribe(group: list[Clip]) -> Iterator[tuple[str, float]]:
        for parts in engine.map_clips(weigh, group):
            words = [word for part in parts for word in part]
            yield " ".join(word.word for word in words), utterance_confidence(words, saved.config.calibration)

    memo = cache.Memo("transcripts", teacher.key, cache.code_digest(__name__))
    found = over_clips(transcribe, clips, "Transcribing the unlabelled audio", training.processes, memo)
    convert = student.spelling().from_script(saved.config.script) or (lambda text, _: text)
    return [
        PseudoLabel(clip, convert(text, clip.lang), confidence)
        for clip, (text, confidence) in zip(clips, found, strict=True)
    ]


def confident(labels: Sequence[PseudoLabel]) -> list[Example]:
    spoken = sorted((label for label in labels if label.text), key=lambda label: -label.confidence)
    return [Example(clip, text, clip.weight) for clip, text, _ in spoken[: math.ceil(SHARE_KEPT * len(spoken))]]


def mixed(transcribed: Sequence[Example], pseudo: Sequence[Example]) -> list[Example]:
    wanted = epoch_hours(pseudo) * TRANSCRIBED_SHARE / (1 - TRANSCRIBED_SHARE)
    factor = min(max(wanted / epoch_hours(transcribed), 1.0), MOST_REPEATS)
    return [*(example._replace(repeats=example.repeats * factor) for example in transcribed), *pseudo]


def _teacher(training: Training, itself: Finished, folder: Path | None) -> Teacher:
    if folder:
        saved = open_model(folder, training.processes.inference_device)
        return Teacher(folder.resolve().name, model_digest(folder), saved)
    # Training again gives the same weights only on the same hardware, so they are named by their values.
    sums = [float(weight.double().abs().sum()) for _, weight in trained_weights(itself.saved.model)]
    return Teacher("itself", digest(training.key, sums, itself.saved.config), itself.transcriber)
