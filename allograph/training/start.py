"""What training starts from: a published model, or an earlier one of allograph's."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.core.plugin import TRAINING_HOOKS, SavedPlugin, plugin_key
from allograph.core.storage import digest, locate
from allograph.models.config import CONFIG, ModelConfig, Parent, read_config
from allograph.models.devices.hardware import memory_of, resolve_precision
from allograph.models.devices.processes import Processes
from allograph.models.families import tuned_class
from allograph.models.folder import is_probe, model_digest
from allograph.models.interface import SpeechModel
from allograph.models.kernels import use_fast_kernels
from allograph.models.pretrained.coverage import has_ctc_head, has_whisper_tokenizer, knows_well, whisper_can_write
from allograph.models.pretrained.finding import Pretrained, find_pretrained
from allograph.models.probe.model import Probe
from allograph.models.recipe import Recipe, Task, resolve_recipe
from allograph.models.trained_on import TrainedOn
from allograph.settings.params import Params
from allograph.settings.train import TrainSettings
from allograph.text.vocabulary import Vocabulary
from allograph.training.stepper import is_sharded


@dataclass(frozen=True)
class Start:
    model: SpeechModel
    recipe: Recipe
    pretrained: Pretrained
    config: ModelConfig
    trained_on: TrainedOn
    """What its ancestors learnt from."""

    @property
    def key(self) -> str:
        parent = self.config.parent
        return digest(self.pretrained.key, parent and parent.digest, self.config.units, plugin_key(*TRAINING_HOOKS))


def starting_point(
    params: Params, vocabulary: Vocabulary, hours: float, unlabelled: bool, demo: bool, processes: Processes
) -> Start:
    settings, device = params.train, processes.device
    precision = resolve_precision(settings.precision, device)
    inference_precision = processes.inference_precision(precision)
    task = Task(
        hours=hours,
        on_cpu=device.type == "cpu",
        device_bytes=memory_of(device),
        sharded=is_sharded(),
        fixed_shapes=processes.fixed_shapes,
        unlabelled=unlabelled,
        demo=demo,
    )
    name = settings.start_from or params.published_model(demo)
    folder = locate(name)
    earlier = read_config(folder) if settings.start_from or (folder / CONFIG).is_file() else None
    if earlier and settings.start_from:
        _refuse_contradictions(params, earlier, folder)
    if earlier and (settings.start_from or settings.epochs == 0):
        _refuse_another_head(earlier, folder)
    torch.manual_seed(params.seed)

    model: SpeechModel
    if earlier and settings.start_from and is_probe(folder):
        model = probe = Probe.open(folder, processes.inference_device)
        pretrained = probe.parts.pretrained
        task = replace(_with_decoder(task, pretrained, params.lang), continuing=True)
        recipe = _continue_probe(probe, settings, precision, task)
        probe.follow(recipe, vocabulary)
        if task.decoder_writes_language:
            # A decoder that the parent tuned has learnt another language.
            probe.update_decoder({})
        probe.precision = inference_precision
        use_fast_kernels(probe, precision, device)
    else:
        with processes.state.local_main_process_first():
            pretrained = find_pretrained(name, settings, lang=params.lang)
        task = _with_decoder(task, pretrained, params.lang)
        if earlier and settings.start_from:
            task, settings = replace(task, continuing=True), _continuing_settings(settings, earlier, pretrained)
        elif earlier and settings.epochs != 0:
            say(f"To keep all that {params.model} has learnt, name it in train.start_from in place of model.")
        recipe = resolve_recipe(settings, pretrained, precision, task)
        model = build_model(pretrained, params.lang, replace(recipe, precision=inference_precision), vocabulary, device)
    if isinstance(model, Probe):
        model.keeps_decoder = model.parts.has_decoder and task.decoder_writes_language

    config = _configure(params, pretrained, recipe, vocabulary)
    if earlier:
        config = _inherit(config, earlier, folder, continuing=bool(settings.start_from))
    return Start(model, recipe, pretrained, config, TrainedOn.load(folder if earlier else pretrained.weights))


def build_model(
    pretrained: Pretrained, lang: str, recipe: Recipe, vocabulary: Vocabulary, device: torch.device
) -> SpeechModel:
    """Return the model as training on `device` starts it, but still on the host."""
    if recipe.method == "probe":
        model = Probe.for_training(pretrained, lang, recipe, vocabulary)
    elif recipe.method == "none" and recipe.settings.vocabulary == "new":
        model = tuned_class(pretrained).as_published(pretrained, lang, recipe.settings)
    else:
        tuned = tuned_class(pretrained).for_training(pretrained, lang, recipe, vocabulary)
        tuned.choose_trained_parts(recipe)
        model = tuned
    model.precision = recipe.precision
    use_fast_kernels(model, recipe.precision, device)
    return model


def _refuse_contradictions(params: Params, parent: ModelConfig, folder: Path) -> None:
    """Runs are listed and compared by their settings, so those must name what is really trained."""
    start_from, method = params.train.start_from, params.train.method
    afresh = "or train afresh with -S train.start_from=null"
    name, _, revision = params.model.partition("@")
    place = locate(params.model)
    # A folder is recorded by its name alone, and may have been moved since.
    same = name in ("auto", parent.model) or (place.is_dir() and place.resolve().name == Path(parent.model).name)
    if re.fullmatch("[0-9a-f]{7,40}", revision):
        same = same and parent.revision.startswith(revision)
    if not (same or place.resolve() == folder.resolve()):
        raise UserError(
            f"model is {params.model}, but train.start_from names {start_from}, which was trained from "
            f"{parent.model} (revision {parent.revision[:12]}). Go on from it with -S model={parent.model}, {afresh}."
        )
    if method != "auto" and (method == "probe") != (parent.method == "probe"):
        raise UserError(
            f"train.method is {method}, but train.start_from names {start_from}, whose method is {parent.method}. "
            f"Go on from it with -S train.method=auto, {afresh}."
        )


def _refuse_another_head(earlier: ModelConfig, folder: Path) -> None:
    plugin = earlier.plugin if earlier.has_plugin_head else None
    if plugin_key("head") != (plugin and plugin.keys["head"]):
        had = f"the head of {plugin.name}, with the settings {plugin.settings}" if plugin else "the usual head"
        raise UserError(f"{folder} has {had}, and this run has another. Use the same, or train from a published model.")


def _with_decoder(task: Task, pretrained: Pretrained, lang: str) -> Task:
    has_decoder = bool(pretrained.read_config().get("decoder_layers"))
    writes = has_decoder and whisper_can_write(pretrained, lang, [])
    return replace(
        task,
        has_decoder=has_decoder and has_whisper_tokenizer(pretrained),
        decoder_writes_language=writes,
        decoder_knows_language=writes and knows_well(lang),
    )


def _continuing_settings(settings: TrainSettings, parent: ModelConfig, pretrained: Pretrained) -> TrainSettings:
    changes: dict[str, object] = {
        "whisper_language": settings.whisper_language or parent.settings.get("whisper_language")
    }
    if settings.method == "auto":
        changes["method"] = "lora" if parent.method == "lora" else "full"
    if has_ctc_head(pretrained.read_config()):
        changes["vocabulary"] = "extend"
    return settings.model_copy(update=changes)


def _continue_probe(probe: Probe, settings: TrainSettings, precision: str, task: Task) -> Recipe:
    """The parent's layers stay as they are. One that has none tuned may have its top ones tuned from now on."""
    frozen = probe.parts.frozen
    fixed: dict[str, object] = {"layers": probe.layers}
    if probe.top or frozen.format_1:
        fixed["tuned_layers"] = probe.layers - frozen.layers
    for name, value in fixed.items():
        if getattr(settings, name) not in ("auto", value):
            raise UserError(f"{settings.start_from} has train.{name} {value}, which cannot change. Set it to auto.")
    own = settings.model_copy(update={**fixed, "method": "probe", "vocabulary": "new", "int8": False})
    recipe = resolve_recipe(own, probe.parts.pretrained, precision, task)
    if recipe.tuned_layers and not probe.top:
        probe.unfreeze(recipe.tuned_layers)
    return replace(recipe, int8=frozen.int8)


def _configure(params: Params, pretrained: Pretrained, recipe: Recipe, vocabulary: Vocabulary) -> ModelConfig:
    return ModelConfig(
        lang=params.lang,
        script=params.script,
        method=recipe.method,
        model=pretrained.name,
        revision=pretrained.revision,
        licence=pretrained.licence(),
        settings=recipe.resolved(),
        langs=(params.lang,),
        normalize_audio=params.preprocess.normalize,
        text=params.text,
        units=tuple(vocabulary.units),
        clusters=vocabulary.clusters,
        network_script=None if recipe.method == "none" else params.script,
        plugin=SavedPlugin.of_run(params.script),
    )


def _inherit(config: ModelConfig, earlier: ModelConfig, folder: Path, continuing: bool) -> ModelConfig:
    if continuing:
        parent = Parent(folder.resolve().name, model_digest(folder))
        config = replace(config, parent=parent, model=earlier.model, revision=earlier.revision, licence=earlier.licence)
    if config.method == "none":
        config = replace(config, network_script=earlier.network_script)
        # A script that cannot be converted is refused now, and not after the model has been saved.
        config.spelling().from_script(earlier.network_script)
    if earlier.text is not None and earlier.normalize_audio != config.normalize_audio:
        wanted = str(earlier.normalize_audio).lower()
        warn(f"{folder} was trained with preprocess.normalize: {wanted}, and may do worse without that setting.")
    return config
