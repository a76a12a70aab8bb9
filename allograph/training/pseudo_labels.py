"""Transcribe the unlabelled audio, and choose which of those transcripts a student learns from."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from allograph.audio.prepared import PreparedAudio
from allograph.core import cache
from allograph.core.errors import UserError
from allograph.core.places import locate
from allograph.core.roles import Role
from allograph.corpus.clips import Clip
from allograph.decoding.output import Output
from allograph.inference.confidence import Evidence, utterance_confidence, weighed_words
from allograph.inference.engine import Engine, Utterance, over_clips
from allograph.models.config import ModelConfig, Spelling, read_config
from allograph.models.devices.processes import Processes
from allograph.models.saved import SavedModel
from allograph.training.examples import Target

# Of the clips in which the teacher hears words, this share is kept, the most confident first.
SHARE_KEPT = 0.8
# People's transcripts are repeated until they are this share of an epoch, but no more often than MOST_REPEATS.
TRANSCRIBED_SHARE = 1 / 3
MOST_REPEATS = 8.0


class Guess(NamedTuple):
    text: str
    confidence: float


@dataclass(frozen=True)
class Teacher:
    name: str
    key: str
    """Names all that decides what it writes."""
    saved: SavedModel


def teacher_folder(setting: str | None, student: ModelConfig, audio: PreparedAudio) -> Path | None:
    """Refuses, before any training, a teacher that could not serve."""
    if setting is None:
        return None
    if not audio.with_role(Role.UNLABELLED):
        raise UserError(
            "train.teacher is set, but the corpus has no source with `role: unlabelled`. Add one to its card."
        )
    folder = locate(setting)
    teacher = read_config(folder)
    Spelling(student).from_script(teacher.script)
    if teacher.normalize_audio != student.normalize_audio:
        wanted = str(teacher.normalize_audio).lower()
        raise UserError(f"train.teacher was trained with preprocess.normalize: {wanted}. Use the same for this run.")
    return folder


def guess_transcripts(
    teacher: Teacher, student: ModelConfig, clips: Sequence[Clip], processes: Processes
) -> dict[int, Guess]:
    """For the unlabelled clips, by place, in the student's script. Each is cached as it is made."""
    saved, engine = teacher.saved, Engine.of(teacher.saved, cache=True)
    unlabelled = {place: clip for place, clip in enumerate(clips) if clip.role == Role.UNLABELLED}
    for lang in {clip.lang for clip in unlabelled.values()}:
        saved.check_language(lang)

    def weigh(_: Sequence[Utterance], outputs: Sequence[Output]) -> list[list[Evidence]]:
        return weighed_words(saved, outputs, saved.decoder(outputs))

    def guess(group: list[Clip]) -> Iterator[tuple[str, float]]:
        for parts in engine.map_clips(weigh, group):
            words = [word for part in parts for word in part]
            yield " ".join(word.word for word in words), utterance_confidence(words, saved.config.calibration)

    memo = cache.Memo("transcripts", teacher.key, cache.code_digest(__name__))
    found = over_clips(guess, list(unlabelled.values()), "Transcribing the unlabelled audio", processes, memo)
    convert = Spelling(student).from_script(saved.config.script) or (lambda text, _: text)
    return {
        place: Guess(convert(text, clip.lang), confidence)
        for (place, clip), (text, confidence) in zip(unlabelled.items(), found, strict=True)
    }


def confident(guesses: Mapping[int, Guess]) -> list[int]:
    spoken = sorted((index for index in guesses if guesses[index].text), key=lambda index: -guesses[index].confidence)
    return sorted(spoken[: math.ceil(SHARE_KEPT * len(spoken))])


def student_targets(
    transcribed: Mapping[int, Target], guessed: Mapping[int, Target], audio: PreparedAudio
) -> dict[int, Target]:
    def samples(targets: Mapping[int, Target]) -> float:
        return sum(audio.samples[index] * target.repeats for index, target in targets.items())

    wanted = samples(guessed) * TRANSCRIBED_SHARE / (1 - TRANSCRIBED_SHARE)
    factor = min(max(wanted / samples(transcribed), 1.0), MOST_REPEATS)
    repeated = {index: target._replace(repeats=target.repeats * factor) for index, target in transcribed.items()}
    return {**repeated, **guessed}
