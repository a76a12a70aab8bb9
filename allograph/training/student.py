"""Self-training: a further phase on a teacher's transcripts of the unlabelled audio, kept if valid says so."""

from collections.abc import Mapping
from pathlib import Path

from allograph.core.console import say, warn
from allograph.core.storage import digest
from allograph.corpus.clips import Clip
from allograph.inference.baseline import Baseline
from allograph.models.log import SelfTraining, TrainingLog
from allograph.models.probe.model import Probe
from allograph.models.recipe import Recipe
from allograph.models.saved import open_model
from allograph.training.examples import Target, prepare_examples
from allograph.training.finishing import Finished, finish
from allograph.training.fitting import Fitting, trained_weights
from allograph.training.pseudo_labels import Teacher, confident, guess_transcripts, student_targets
from allograph.training.start import model_digest
from allograph.training.supervised import fit_again

# A student that hears all that its teacher heard has nothing to learn from it.
STUDENT_MASKING = 0.15


def teach_student(
    fitting: Fitting,
    before: Finished,
    log: TrainingLog,
    transcribed: Mapping[int, Target],
    recipe: Recipe,
    clips: Mapping[str, Clip],
    teacher_folder: Path | None,
    untrained: Baseline | None,
) -> Finished:
    """The student starts from `before`, which is also its teacher unless a folder is named."""
    audio, saved = fitting.audio, before.saved
    teacher = _teacher(fitting, before, teacher_folder)
    guesses = guess_transcripts(teacher, saved.config, fitting.clips, fitting.processes)
    outcome = log.self_training = SelfTraining(teacher.name, len(guesses), valid_cer_before=before.cer)
    del teacher

    guessed = {}
    for index in confident(guesses):
        id = audio.ids[index]
        weight = clips[id].weight if id in clips else 1.0
        guessed[index] = Target(guesses[index].text, fitting.references[id].lang or fitting.lang, weight)
    targets = student_targets(transcribed, guessed, audio)
    examples, _ = prepare_examples(fitting.features(saved.model), targets, recipe, fitting.processes)
    used = [example.index for example in examples if example.index in guessed]
    outcome.used = len(used)
    if not used or before.cer is None:
        lack = "the teacher heard no words in it" if not used else "there is no validation text to judge a student by"
        warn(f"The unlabelled audio is not used, since {lack}.")
        return before

    say(f"Learning from {len(used):,} of the {len(guesses):,} unlabelled clips too")
    weights = dict(trained_weights(saved.model))
    if isinstance(saved.model, Probe):
        saved.model.top_masking = STUDENT_MASKING
    done = fit_again(fitting, saved.model, examples, recipe.for_student())
    fitting.share_weights(saved.model)
    after = finish(fitting, saved, saved.search, untrained)
    outcome.valid_cer_after = after.cer
    outcome.kept = after.cer is not None and after.cer < before.cer
    verdict = "so the student is kept" if outcome.kept else "so the student is not kept"
    say(f"Valid CER was {before.cer:.3f} without the unlabelled audio and is {after.cer:.3f} with it, {verdict}.")
    log.steps = fitting.steps
    if not outcome.kept:
        saved.model.load_state_dict(weights, strict=False)
        return before
    log.validation, log.best_step = done.best_scores, done.best_step
    for index in used:
        saved.trained_on.add(audio.digests[index], clips.get(audio.ids[index]))
    return after


def _teacher(fitting: Fitting, itself: Finished, folder: Path | None) -> Teacher:
    if folder:
        return Teacher(
            folder.resolve().name, model_digest(folder), open_model(folder, fitting.processes.inference_device)
        )
    # Training again gives the same weights only on the same hardware, so they are named by their values.
    saved = itself.saved
    sums = [float(weight.double().abs().sum()) for _, weight in trained_weights(saved.model)]
    return Teacher("itself", digest(fitting.key, sums, saved.config), itself.transcriber)
