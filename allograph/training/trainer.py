"""From a starting model and a corpus to a trained model with its decoder, its curves and a summary."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from allograph.audio.augmentation import Augmenter
from allograph.audio.prepared import PreparedAudio
from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.core.places import locate
from allograph.core.roles import Role
from allograph.corpus.clips import Clip, with_role
from allograph.corpus.reading.files import AUDIO_SUFFIXES, files_ending
from allograph.decoding.lm_building import build_search
from allograph.decoding.lm_text import extra_text
from allograph.inference.baseline import Baseline
from allograph.inference.segmentation import segmentation_for
from allograph.models.decoders import plain_decoder
from allograph.models.devices.processes import Processes
from allograph.models.families import family_of
from allograph.models.log import TrainingLog
from allograph.models.probe.model import Probe
from allograph.models.saved import SavedModel
from allograph.models.trained_on import TrainedOn
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.params import Params
from allograph.text.references import Reference
from allograph.text.vocabulary import Vocabulary
from allograph.training.choice import announce
from allograph.training.finishing import finish
from allograph.training.fitting import Fitting, write_curve
from allograph.training.learning import failure_to_learn
from allograph.training.mixing import training_targets
from allograph.training.pseudo_labels import teacher_folder
from allograph.training.start import Start, starting_point
from allograph.training.student import teach_student
from allograph.training.supervised import Fitted, fit
from allograph.training.trackers import tracker_options
from allograph.training.validation import validation_texts

# To tell whether the speech detector hears this corpus at all.
CLIPS_TO_LISTEN_TO = 20


@dataclass(frozen=True)
class Trained:
    model: SavedModel
    log: TrainingLog
    curve: list[dict[str, Any]]

    def write_curve(self, path: Path) -> None:
        write_curve(path, self.curve)


@contextmanager
def train(
    params: Params,
    audio: PreparedAudio,
    references: Mapping[str, Reference],
    vocabulary: Vocabulary,
    processes: Processes,
    clips: Sequence[Clip],
) -> Iterator[Trained]:
    """Save the result inside the block: checkpoints are kept until it ends well."""
    settings, by_id = params.train, {clip.id: clip for clip in clips}
    tracker_options(settings.trackers)
    augment = _augmenter(settings.noise)
    extra = extra_text(params, references.values())
    torch.set_float32_matmul_precision(settings.matmul_precision)
    unlabelled = audio.with_role(Role.UNLABELLED)
    targets = training_targets(audio, references, by_id, params.lang)
    hours = sum(audio.samples[index] * target.repeats for index, target in targets.items()) / 16000 / 3600
    start = starting_point(params, vocabulary, hours, bool(unlabelled), processes)
    model, config, recipe = start.model, start.config, start.recipe
    saved = SavedModel(config, model, plain_decoder(model, config, EvaluateSettings()), start.trained_on)
    if teacher := teacher_folder(settings.teacher, config, audio):
        saved.trained_on.update(TrainedOn.load(teacher))
    log = TrainingLog("/".join(Path(params.corpus).parts[-2:]), params.seed)
    _flag_leaks(log, saved, audio, by_id)
    sample = list(targets)[:: len(targets) // CLIPS_TO_LISTEN_TO + 1]
    saved = saved.configured(segmentation=segmentation_for(map(audio.waveform, sample)))
    if recipe.method == "none":
        _keep_as_it_is(log, start, params.lang, references)
        yield Trained(saved, log, [])
        return

    where = f"{processes.count} x {processes.device.type}" if processes.count > 1 else processes.device.type
    precision = "int8 and fp32" if recipe.int8 else recipe.precision
    name = settings.start_from or config.model
    say(f"Training {name} ({recipe.method}, {recipe.layers} layers) on {where} in {precision}")
    saved = saved.configured(langs=tuple(dict.fromkeys([params.lang, *(target.lang for target in targets.values())])))
    search = None
    if model.alphabet:
        search = build_search(model.alphabet, vocabulary.segment, references.values(), params.lang, extra)
    elif extra:
        raise UserError("train.lm_text is for models with a CTC output layer. Use train.method: probe, or unset it.")
    # A probe that holds Whisper's decoder has the untrained model among its own decoders.
    has_rival = not (config.parent or (isinstance(model, Probe) and model.keeps_decoder))

    with ExitStack() as checkpoints:
        ordered = [by_id[id] for id in audio.ids]
        fitting = Fitting(
            audio,
            references,
            augment,
            processes,
            checkpoints,
            params.lang,
            params.seed,
            start.key,
            ordered,
            config.normalize_audio,
        )
        fitted = fit(fitting, model, targets, recipe, fresh=config.parent is None)
        saved = saved.configured(
            settings=recipe.scheduled_for(len(fitting.plan(fitted.examples, recipe))).resolved(),
            no_repeat_ngram=model.loop_guard(references[audio.ids[index]].native for index in targets),
        )
        training = with_role(clips, Role.TRAIN)
        rival = Baseline(start.pretrained, saved.config, training, EvaluateSettings(), processes) if has_rival else None
        _record_outcome(log, fitted, fitting)
        for example in fitted.examples:
            saved.trained_on.add(audio.digests[example.index], by_id.get(audio.ids[example.index]))
        fitting.share_weights(model)
        finished = finish(fitting, saved, search, rival)
        if unlabelled:
            finished = teach_student(fitting, finished, log, targets, recipe, by_id, teacher, rival)
        if choice := finished.saved.config.decoder:
            announce(choice)
        yield Trained(finished.saved, log, fitting.curve)


def _augmenter(noise: str | None) -> Augmenter:
    if noise in (None, "synthetic"):
        return Augmenter()
    folder = locate(noise or "")
    if not (folder.is_dir() and (files := files_ending(folder, *AUDIO_SUFFIXES))):
        raise UserError(f"train.noise is {noise}, which is no folder of audio files. Name one, or use `synthetic`.")
    return Augmenter(files)


def _keep_as_it_is(log: TrainingLog, start: Start, lang: str, references: Mapping[str, Reference]) -> None:
    pretrained, config = start.pretrained, start.config
    say(f"train.epochs is 0, so {config.model} is kept as it is.")
    if config.network_script is None:
        texts = [reference.native for reference in references.values()]
        if not family_of(pretrained.read_config(), pretrained.name).can_write(pretrained, lang, texts):
            log.warn("Untrained, this model lacks the language or many of its letters.")


def _flag_leaks(log: TrainingLog, saved: SavedModel, audio: PreparedAudio, clips: Mapping[str, Clip]) -> None:
    for role, name in ((Role.SELECT, "valid"), (Role.TEST, "test")):
        indexes = audio.with_role(role)
        if seen := sum(saved.trained_on.covers(audio.digests[at], clips.get(audio.ids[at])) for at in indexes):
            log.warn(
                f"An earlier model that this one learns from was trained on {seen} of the {len(indexes)} {name} clips, "
                "so their scores flatter it. `allograph freeze` keeps the splits as they are when a corpus grows.",
            )


def _record_outcome(log: TrainingLog, fitted: Fitted, fitting: Fitting) -> None:
    done = fitted.progress
    texts = list(validation_texts(fitting.audio, fitting.references, fitting.lang).values())
    labels = (example.labels for example in fitted.examples)
    log.clips, log.left_out = len(fitted.examples), fitted.left_out
    log.steps, log.best_step = fitting.steps, done.best_step
    log.validation = done.best_scores
    losses = [point["train_loss"] for point in done.curve]
    if failure := failure_to_learn(losses, labels, texts, done.best_hypotheses):
        log.learned, log.undertrained = False, failure.undertrained
        log.warn(failure.warning)
    if not texts:
        log.warn("There is no validation text, so the last model is kept.")
