"""The train stage: train the network, then fit its decoder, and then perhaps let a student learn from both."""

import csv
import gc
import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from allograph.audio.augmentation import Augmenter
from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import file_digest, locate, write_text
from allograph.corpus.clips import Clip, with_role
from allograph.corpus.files import AUDIO_SUFFIXES, files_ending
from allograph.corpus.summary import CorpusSummary
from allograph.decoding.lm_building import build_search
from allograph.decoding.lm_text import extra_text
from allograph.inference.baseline import Baseline, published_choice
from allograph.inference.segmentation import segmentation_for
from allograph.models.decoders import plain_decoder
from allograph.models.devices.processes import Processes
from allograph.models.families import family_of
from allograph.models.log import TrainingLog
from allograph.models.probe.model import Probe
from allograph.models.recipe import Recipe
from allograph.models.saved import SavedModel
from allograph.models.trained_on import TrainedOn
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.params import Params
from allograph.text.vocabulary import Vocabulary
from allograph.training.finishing import announce, finish
from allograph.training.long_clips import with_long_clips_cut
from allograph.training.phases import TEXTS_TO_CALIBRATE, Outcome, Training
from allograph.training.sampler import Example, epoch_hours, spread, usable, weighted_examples
from allograph.training.self_training import teach_student, teacher_folder
from allograph.training.start import Start, starting_point
from allograph.training.trackers import tracker_options
from allograph.training.validation import failure_to_learn, validation_clips

# To tell whether the speech detector hears this corpus at all.
CLIPS_TO_LISTEN_TO = 20
CURVE_COLUMNS = ["step", "epoch", "train_loss", "valid_loss", "valid_cer", "valid_wer", "lr"]


@dataclass(frozen=True)
class Trained:
    model: SavedModel
    log: TrainingLog
    curve: list[dict[str, Any]]

    def write_curve(self, path: Path) -> None:
        table = io.StringIO()
        writer = csv.DictWriter(table, CURVE_COLUMNS, lineterminator="\n")
        writer.writeheader()
        for row in self.curve:
            writer.writerow({name: value if name == "step" else f"{value:.5g}" for name, value in row.items()})
        write_text(path, table.getvalue())


@contextmanager
def train(
    params: Params, clips: Sequence[Clip], vocabulary: Vocabulary, processes: Processes, corpus: CorpusSummary
) -> Iterator[Trained]:
    """Save the result inside the block: checkpoints are kept until it ends well."""
    # What can be refused is refused before the work.
    settings = params.train
    tracker_options(settings.trackers)
    augment, extra = _augmenter(settings.noise, params.seed), extra_text(params, clips)
    torch.set_float32_matmul_precision(settings.matmul_precision)
    transcribed, unlabelled = with_role(clips, Role.TRAIN), bool(with_role(clips, Role.UNLABELLED))
    examples = weighted_examples(transcribed, params.lang)
    start = starting_point(params, vocabulary, epoch_hours(examples), unlabelled, corpus["synthetic"], processes)
    model, config = start.model, start.config
    saved = SavedModel(config, model, plain_decoder(model, config, EvaluateSettings()), start.trained_on)
    if teacher := teacher_folder(settings.teacher, config, unlabelled):
        saved.trained_on.update(TrainedOn.load(teacher))
    log = TrainingLog("/".join(Path(params.corpus).parts[-2:]), params.seed)
    heard = (example.clip.waveform() for example in spread(examples, CLIPS_TO_LISTEN_TO))
    saved = saved.configured(segmentation=segmentation_for(heard))
    if start.recipe.method == "none":
        yield Trained(_kept_as_it_is(log, start, saved, clips), log, [])
        return
    if extra and not model.alphabet:
        raise UserError("train.lm_text is for models with a CTC output layer. Use train.method: probe, or unset it.")
    valid = with_role(saved.trained_on.unseen([clip for clip in clips if clip.role.held_out]), Role.VALID)

    with ExitStack() as kept:
        normalize, lm_text = config.normalize_audio, file_digest(extra.path) if extra else ""
        public = corpus.get("public", False)
        training = Training(
            clips, valid, params.lang, params.seed, normalize, augment, processes, kept, start.key, public, lm_text
        )
        saved, examples = train_network(training, start, saved, examples, log)
        if isinstance(model, Probe) and start.recipe.tunes_decoder:
            _tune_decoder(training, model, examples, start.recipe)

        search = build_search(model.alphabet, vocabulary.segment, clips, params.lang, extra) if model.alphabet else None
        # A model that keeps the published decoder has the untrained model among its own decoders.
        rival = None
        if not (config.parent or model.keeps_decoder):
            rival = Baseline(start.pretrained, saved.config, transcribed, EvaluateSettings(), processes)
        finished = finish(training, saved, search, rival)
        if unlabelled:
            finished = teach_student(training, finished, log, examples, start.recipe, teacher, rival)
        if choice := finished.saved.config.decoder:
            announce(choice)
        yield Trained(finished.saved, log, training.curve)


def train_network(
    training: Training, start: Start, saved: SavedModel, offered: Sequence[Example], log: TrainingLog
) -> tuple[SavedModel, list[Example]]:
    """The model with its trained weights, and the examples that it learnt from. No decoder has a part in this."""
    model, recipe, processes = start.model, start.recipe, training.processes
    if recipe.fine_tunes:
        offered = with_long_clips_cut(training, start, offered)
    examples, log.left_out = usable(offered, model, recipe.settings)
    if not examples:
        reasons = "; ".join(f"{count} with {reason}" for reason, count in log.left_out.items()) or "the split is empty"
        raise UserError(
            f"No training clip can be used ({reasons}). Cut the recordings into shorter clips, check that "
            "transcripts match their audio (`allograph check`), or relax the limits named."
        )
    for reason, count in log.left_out.items():
        warn(f"Left out of training: {count} of {len(offered)} clips ({reason}).")
    texts: dict[str, list[str]] = {training.lang: []}
    for example in examples:
        texts.setdefault(example.clip.lang, []).append(example.text)
    model.use_texts(texts)

    where = f"{processes.count} x {processes.device.type}" if processes.count > 1 else processes.device.type
    precision = "int8 and fp32" if recipe.int8 else recipe.precision
    name = recipe.settings.start_from or saved.config.model
    say(f"Training {name} ({recipe.method}, {recipe.layers} layers) on {where} in {precision}")
    outcome = training.fit(model, examples, recipe, fresh=saved.config.parent is None)

    learnt_from = {example.clip for example in examples}
    for clip in learnt_from:
        saved.trained_on.add(clip)
    log.clips, log.steps = len(learnt_from), training.steps
    log.best_step, log.validation = outcome.best_step, outcome.scores
    _judge(log, outcome, training, [model.labels(example.text) for example in spread(examples, TEXTS_TO_CALIBRATE)])
    written = {text for clip in learnt_from for text in (clip.native, clip.reference)}
    saved = saved.configured(
        langs=tuple(texts),
        settings=recipe.scheduled_for(len(training.sampler(examples, recipe))).resolved(),
        no_repeat_ngram=model.repetition_ban(sorted(written)),
    )
    return saved, examples


def _tune_decoder(training: Training, probe: Probe, examples: Sequence[Example], recipe: Recipe) -> None:
    """It is judged once it is done, by the texts that it picks. Its losses have no place among CTC's curves."""
    # This loads PEFT and transformers, which take seconds.
    from allograph.models.whisper.decoder_tuning import DecoderTuning

    torch.manual_seed(training.seed)
    decoder = DecoderTuning(probe, training.lang)
    if fitting := [one for one in examples if not decoder.refusal(one.samples, decoder.labels(one.text))]:
        say("Tuning Whisper's decoder")
        replace(training, valid=[], curve=[]).fit(decoder, fitting, recipe.for_decoder(), fresh=False)
        probe.update_decoder(decoder.updates())
    # Cycles would keep its weights in memory beside the copy that decodes.
    del decoder
    gc.collect()


def _judge(log: TrainingLog, outcome: Outcome, training: Training, labels: Sequence[Sequence[int]]) -> None:
    references = [clip.reference for clip in validation_clips(training.valid, training.lang)]
    if failure := failure_to_learn(outcome.losses, labels, references, outcome.hypotheses):
        log.learned, log.undertrained = False, failure.undertrained
        log.warn(failure.warning)
    if not references:
        log.warn("There is no validation text, so the last model is kept.")


def _augmenter(noise: str | None, seed: int) -> Augmenter:
    if noise in (None, "synthetic"):
        return Augmenter(seed=seed)
    folder = locate(noise or "")
    if not (folder.is_dir() and (files := files_ending(folder, *AUDIO_SUFFIXES))):
        raise UserError(f"train.noise is {noise}, which is no folder of audio files. Name one, or use `synthetic`.")
    return Augmenter(files, seed)


def _kept_as_it_is(log: TrainingLog, start: Start, saved: SavedModel, clips: Sequence[Clip]) -> SavedModel:
    """A published model decodes as the untrained baseline does."""
    pretrained, config = start.pretrained, start.config
    say(f"train.epochs is 0, so {config.model} is kept as it is.")
    if config.network_script is not None:
        return saved
    family = family_of(pretrained.read_config(), pretrained.name)
    if not family.can_write(pretrained, config.lang, [clip.native for clip in clips]):
        log.warn("Untrained, this model lacks the language or many of its letters.")
    if saved.model.alphabet:
        return saved
    texts = [clip.native for clip in with_role(clips, Role.TRAIN) if clip.lang == config.lang]
    return saved.configured(
        decoder=published_choice("attention", texts), no_repeat_ngram=saved.model.repetition_ban(texts)
    )
