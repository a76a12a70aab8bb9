"""Transcribe the unlabelled audio, and choose which of those transcripts a student learns from."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from allograph.audio.prepared import PreparedAudio
from allograph.core import cache
from allograph.core.console import progress
from allograph.core.errors import UserError
from allograph.core.places import locate
from allograph.core.roles import Role
from allograph.core.storage import digest, read_json, write_json
from allograph.inference.calibration import utterance_confidence
from allograph.inference.evidence import weighed_words
from allograph.inference.inference import CLIPS_AT_ONCE
from allograph.models.config import ModelConfig, Spelling, read_config
from allograph.models.devices.hardware import map_on_cores
from allograph.models.devices.processes import Processes
from allograph.models.feature_cache import FeatureCache
from allograph.models.saved import SavedModel
from allograph.text.references import Reference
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
    teacher: Teacher,
    student: ModelConfig,
    audio: PreparedAudio,
    references: Mapping[str, Reference],
    processes: Processes,
) -> dict[int, Guess]:
    """By place in `audio`, in the student's script. Each is kept in the cache as it is made, so a kill loses few."""
    saved, folder = teacher.saved, cache.entry("transcripts", digest(teacher.key, cache.code_digest(__name__)))
    langs = {index: references[audio.ids[index]].lang or student.lang for index in audio.with_role(Role.UNLABELLED)}
    for lang in set(langs.values()):
        saved.check_language(lang)

    def path(index: int) -> Path:
        return folder / f"{digest(audio.digests[index], langs[index])}.json"

    found = {}
    mine = processes.share(list(langs))
    for index in mine:
        with contextlib.suppress(UserError):
            found[index] = Guess(**read_json(path(index)))
    missing, size = [index for index in mine if index not in found], CLIPS_AT_ONCE["cpu"]
    features = FeatureCache(saved.model, audio)
    batches = [missing[at : at + size] for at in range(0, len(missing), size)]
    for batch in progress(batches, "Transcribing the unlabelled audio", unit="batch"):
        inputs = list(map_on_cores(features.inputs, batch, saved.model.device))
        outputs = saved.model.outputs(inputs, [langs[index] for index in batch])
        texts = saved.decoder(outputs)
        for index, text, words in zip(batch, texts, weighed_words(saved, outputs, texts), strict=True):
            found[index] = Guess(text, utterance_confidence(words, saved.config.calibration))
            write_json(path(index), found[index]._asdict())

    convert = Spelling(student).from_script(saved.config.script) or (lambda text, _: text)
    everyone = sorted(processes.gather(list(found.items())))
    return {index: guess._replace(text=convert(guess.text, langs[index])) for index, guess in everyone}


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
