"""Turn the `auto` training settings into values, by the model, the hours of speech and the device."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

from allograph.core.errors import UserError
from allograph.models.families import family_of, width_of
from allograph.models.pretrained.coverage import has_ctc_head
from allograph.models.pretrained.finding import Pretrained
from allograph.settings.train import TrainSettings

# Below this width, rounding to int8 saves no time, and there is too little in a layer to be worth tuning.
NARROWEST_REAL = 256
WIDEST_CHEAP = 512
MOST_WARMUP = 500
# Of the usual epochs, for a model that starts from an earlier one.
CONTINUING_SHARE = 0.4
STUDENT_SHARE = 0.5
# A tuned decoder's share of the tuned layers' epochs, its rate, and how many of their batches make one of its own.
DECODER_SHARE, DECODER_LR, DECODER_BATCHES = 0.5, 1e-3, 2
# Each perturbed copy costs a pass of the encoder and room in the cache.
COPIES, MOST_HOURS_COPIED = 2, 1.0

# From this many hours on, an accelerator tunes the whole model.
HOURS_FOR_FINE_TUNING = 10
# The defaults below suit up to this many hours. Beyond it batches grow, and on a CPU there are fewer epochs.
FEW_HOURS = 0.5
# Beyond this many, the rate falls, and an accelerator too makes fewer epochs.
MANY_HOURS = 10
EPOCHS_ON_ACCELERATOR = {"ctc": 30, "seq2seq": 5}
LEAST_BATCH_SECONDS_ON_ACCELERATOR = 64.0
# A long run is validated this many times, and ends after PATIENCE of them with no new best.
LONG_RUN_STEPS, VALIDATIONS, PATIENCE = 5000, 40, 8
LEAST_STEPS_BETWEEN_VALIDATIONS = 500
# A CPU gains nothing from a larger pass, whose activations no longer fit in its caches.
PASS_SECONDS_ON_CPU = 60.0
# A weight in fp32, its gradient, AdamW's two moments and autocast's copy.
BYTES_PER_TRAINED_WEIGHT, BYTES_PER_FROZEN_WEIGHT = 18, 6
# What backpropagation keeps of a second of speech, for each channel of each layer: some 100 bytes at 50 frames.
ACTIVATION_BYTES = 5000

# The rates for `full` were chosen on models of these widths. Wider ones get less, by the square of the ratio.
TUNED_WIDTH = {"ctc": 768, "seq2seq": 512}

SHARED_DEFAULTS: dict[str, Any] = {
    "attention_dropout": 0.0,
    "hidden_dropout": 0.0,
    "feat_proj_dropout": 0.0,
    "activation_dropout": 0.0,
    "final_dropout": 0.0,
    "layerdrop": 0.0,
    "mask_time": 0.0,
    "mask_feature": 0.0,
    "speeds": [1.0],
    "head_steps": 0,
    "freeze_layers": 0,
    "tuned_layers": 0,
    "tuned_epochs": 6,
    "tuned_lr": 3e-4,
    "tuned_copies": 0,
    "stretch": 0.0,
    "consistency": 0.0,
    "int8": False,
}
_PROBE = {
    "epochs": 20,
    "lr": 3e-3,
    "batch_seconds": 12.0,
    "hidden_dropout": 0.2,
    "mask_time": 0.25,
    "mask_feature": 0.4,
    "stretch": 0.15,
    "consistency": 0.2,
}
_PROBE_ONLY = ("tuned_layers", "int8", "stretch", "consistency")
_CTC = {"epochs": 8, "batch_seconds": 10.0, "mask_time": 0.05, "head_steps": 30, "final_dropout": 0.1}
_SEQ2SEQ = {"epochs": 3, "batch_seconds": 24.0}
DEFAULTS: dict[tuple[str, str], dict[str, Any]] = {
    ("probe", "ctc"): _PROBE,
    ("probe", "seq2seq"): _PROBE,
    ("full", "ctc"): {**_CTC, "lr": 3e-4},
    ("lora", "ctc"): {**_CTC, "lr": 1e-3},
    ("full", "seq2seq"): {**_SEQ2SEQ, "lr": 3e-5},
    ("lora", "seq2seq"): {**_SEQ2SEQ, "lr": 5e-4},
}


@dataclass(frozen=True)
class Task:
    """What the defaults depend on, besides the settings and the model."""

    hours: float = 0.0
    """Of transcribed speech in an epoch."""
    on_cpu: bool = True
    device_bytes: float = math.inf
    """The memory of one accelerator."""
    sharded: bool = False
    fixed_shapes: bool = False
    has_decoder: bool = False
    decoder_writes_language: bool = False
    decoder_knows_language: bool = False
    """Whether it also writes it well."""
    unlabelled: bool = False
    continuing: bool = False
    demo: bool = False
    """Whether the speech is the demo's, which is there to be quick."""


@dataclass(frozen=True)
class Recipe:
    """The settings as given, and a value for each one that may be `auto`."""

    settings: TrainSettings
    task: Task
    pass_seconds: float
    """The most audio that the device takes at once. A larger batch goes in several passes, for the same update."""
    method: str
    """As in the settings, or `none` when there is no training."""
    precision: str
    epochs: int
    lr: float
    batch_seconds: float
    layers: int
    freeze_layers: int
    head_steps: int
    attention_dropout: float
    hidden_dropout: float
    feat_proj_dropout: float
    activation_dropout: float
    final_dropout: float
    layerdrop: float
    mask_time: float
    mask_feature: float
    speeds: list[float]
    tuned_layers: int
    tuned_epochs: int
    tuned_lr: float
    tuned_copies: int
    stretch: float
    consistency: float
    int8: bool
    warmup_steps: int = MOST_WARMUP
    eval_steps: int | None = None
    patience: int | None = None
    copies: int = 0
    """Of each clip, perturbed, in this phase."""
    student: bool = False
    """Whether this is a phase on a teacher's transcripts."""

    @property
    def fine_tunes(self) -> bool:
        """Whether every step runs the whole network, and not only what lies above cached features."""
        return self.method in ("full", "lora")

    @property
    def tunes_decoder(self) -> bool:
        """Whether a probe teaches Whisper's decoder the language. Where it knows a little, the joint search wins."""
        task = self.task
        is_new = task.has_decoder and not task.decoder_writes_language
        return bool(self.tuned_layers) and is_new and not (task.fixed_shapes or task.sharded)

    def total_steps(self, steps_per_epoch: int) -> int:
        return self.settings.steps or self.epochs * steps_per_epoch

    def scheduled_for(self, steps_per_epoch: int) -> "Recipe":
        """With the values that follow from the run's length."""
        total = self.total_steps(steps_per_epoch)
        auto: dict[str, Any] = {
            # A short run must not be all warm-up, nor end before anything but the output layer has been trained.
            "warmup_steps": min(self.warmup_steps, total // 10),
            "head_steps": min(self.head_steps, total // 4),
            "eval_steps": min(steps_per_epoch, max(LEAST_STEPS_BETWEEN_VALIDATIONS, total // VALIDATIONS)),
            "patience": PATIENCE if total > LONG_RUN_STEPS else None,
        }
        return replace(self, **{name: value for name, value in auto.items() if getattr(self.settings, name) == "auto"})

    def for_tuning(self) -> "Recipe":
        """For a probe's second phase, in which its head has less left to learn."""
        return replace(self, epochs=self.tuned_epochs, lr=self.lr / 3, copies=self.tuned_copies)

    def for_decoder(self) -> "Recipe":
        epochs = math.ceil(self.tuned_epochs * DECODER_SHARE)
        return replace(self, epochs=epochs, lr=DECODER_LR, batch_seconds=DECODER_BATCHES * self.batch_seconds)

    def for_student(self) -> "Recipe":
        """For a phase on transcribed and unlabelled audio together, whose epochs are longer."""
        epochs, tuned_epochs = (math.ceil(count * STUDENT_SHARE) for count in (self.epochs, self.tuned_epochs))
        return replace(self, epochs=epochs, tuned_epochs=tuned_epochs, tuned_copies=0, head_steps=0, student=True)

    def resolved(self) -> dict[str, Any]:
        """The `train` section, with a value in place of each `auto`."""
        return {name: getattr(self, name, value) for name, value in self.settings.model_dump().items()}


def epochs_for(usual: int, hours: float, suits: float = FEW_HOURS) -> int:
    """Fewer epochs as the hours grow past those that `usual` suits, so that ten times the speech gets half as many."""
    return math.ceil(usual * max(1.0, hours / suits) ** -0.3)


def fits_whole(weights: float, device_bytes: float) -> bool:
    """Whether training every weight leaves the device enough room for the activations."""
    return weights * BYTES_PER_TRAINED_WEIGHT < 0.6 * device_bytes


def resolve_recipe(settings: TrainSettings, pretrained: Pretrained, precision: str, task: Task | None = None) -> Recipe:
    task = task or Task()
    config = pretrained.read_config()
    family = family_of(config, pretrained.name)
    depth = config[family.depth_key]
    chosen = _method(settings, config, family.objective, task)
    method = "none" if settings.epochs == 0 else chosen
    values = SHARED_DEFAULTS | DEFAULTS[chosen, family.objective] | {"layers": depth}
    if method == "probe":
        known = task.decoder_knows_language
        values["layers"] = max(1, depth // 2) if has_ctc_head(config) else family.probe_layer(depth, known)
        if width_of(config) >= NARROWEST_REAL:
            values["int8"] = task.on_cpu and settings.precision == "auto" and precision == "fp32"
            kept = values["layers"] if settings.layers == "auto" else settings.layers
            values |= _tuning(kept, width_of(config), task)
    elif method != "none" and has_ctc_head(config) and settings.vocabulary == "new":
        # The top of a trained recogniser is specialised in its old language's spelling, and hinders a new one.
        values["layers"] = max(1, round(depth * 2 / 3))
        if settings.freeze_front_end and settings.layers == "auto":
            values["freeze_layers"] = depth // 6
    if method == "full":
        values["lr"] *= min(1, TUNED_WIDTH[family.objective] / width_of(config)) ** 2
    values |= _scaled(values, chosen, family.objective, task)
    if task.continuing:
        values |= {name: math.ceil(values[name] * CONTINUING_SHARE) for name in ("epochs", "tuned_epochs")}
        values["head_steps"] = 0
    names = {field.name for field in fields(Recipe)}
    values |= {name: value for name, value in settings.model_dump().items() if name in names and value != "auto"}
    values |= {"method": method, "precision": precision}
    # A skipped adapter layer would leave twice the frames that CTC is told of.
    if task.fixed_shapes or task.sharded or config.get("add_adapter"):
        values["layerdrop"] = 0.0
    recipe = Recipe(settings, task, _pass_seconds(settings, config, chosen, task), **values)
    _check(recipe, pretrained)
    return recipe


def _tuning(layers: int, width: int, task: Task) -> dict[str, Any]:
    """A probe's second phase. In a language that a large Whisper knows, its decoder does most of the work."""
    is_cheap = width <= WIDEST_CHEAP
    pays = task.unlabelled or (not task.demo and (is_cheap or not task.decoder_knows_language))
    return {
        "tuned_layers": min(layers // 2, 3 if is_cheap else 2) if pays else 0,
        "tuned_lr": SHARED_DEFAULTS["tuned_lr"] / (1 if width <= TUNED_WIDTH["ctc"] else 2),
        "tuned_copies": COPIES if task.hours <= MOST_HOURS_COPIED else 0,
    }


def _method(settings: TrainSettings, config: dict[str, Any], objective: str, task: Task) -> str:
    if settings.method != "auto":
        return settings.method
    # Of Whisper's methods, only a probe has the CTC output that a language model needs.
    needs_probe = bool(settings.lm_text) and objective != "ctc"
    needs_probe |= any(getattr(settings, name) not in ("auto", 0) for name in _PROBE_ONLY)
    if settings.vocabulary == "new" and (needs_probe or task.on_cpu or task.hours < HOURS_FOR_FINE_TUNING):
        return "probe"
    return "full" if task.sharded or fits_whole(_weights(config), task.device_bytes) else "lora"


def _scaled(values: dict[str, Any], method: str, objective: str, task: Task) -> dict[str, Any]:
    """The batch, epochs and rate for these hours on this kind of device. How many devices there are changes nothing."""
    batch = values["batch_seconds"] * math.sqrt(max(1.0, task.hours / FEW_HOURS))
    epochs = epochs_for(values["epochs"], task.hours)
    if not task.on_cpu and method != "probe":
        batch = max(batch, LEAST_BATCH_SECONDS_ON_ACCELERATOR)
        epochs = epochs_for(EPOCHS_ON_ACCELERATOR[objective], task.hours, MANY_HOURS)
    lr = values["lr"] * max(1.0, task.hours / MANY_HOURS) ** -0.25
    return {
        "batch_seconds": float(round(batch)),
        "epochs": epochs,
        "tuned_epochs": epochs_for(values["tuned_epochs"], task.hours),
        "lr": float(f"{lr:.2g}"),
    }


def _layer_costs(config: dict[str, Any]) -> float:
    """Its layers, counted as plain transformer layers. A conformer's is two, and a decoder's four thirds."""
    encoder = config.get("encoder_layers") or config["num_hidden_layers"]
    return encoder * (2 if "conv_depthwise_kernel_size" in config else 1) + config.get("decoder_layers", 0) * 4 / 3


def _weights(config: dict[str, Any]) -> float:
    width = width_of(config)
    return 12 * width**2 * _layer_costs(config) + width * (config.get("vocab_size") or 0)


def _pass_seconds(settings: TrainSettings, config: dict[str, Any], method: str, task: Task) -> float:
    if task.on_cpu:
        return PASS_SECONDS_ON_CPU
    per_weight = BYTES_PER_TRAINED_WEIGHT if method == "full" and not task.sharded else BYTES_PER_FROZEN_WEIGHT
    free = 0.8 * task.device_bytes - per_weight * _weights(config)
    layers = _layer_costs(config) / (4 if method == "probe" or settings.gradient_checkpointing else 1)
    return max(1.0, free / (ACTIVATION_BYTES * width_of(config) * layers))


def _check(recipe: Recipe, pretrained: Pretrained) -> None:
    settings, method, config = recipe.settings, recipe.method, pretrained.read_config()
    family = family_of(config, pretrained.name)
    depth = config[family.depth_key]
    if recipe.layers > depth:
        raise UserError(
            f"train.layers is {recipe.layers}, but {pretrained.name} has {depth}. Use 1 to {depth}, or auto."
        )
    if recipe.freeze_layers > recipe.layers:
        raise UserError(f"train.freeze_layers is {recipe.freeze_layers}, but {recipe.layers} are kept. Lower it.")
    if recipe.tuned_layers >= recipe.layers:
        raise UserError(
            f"train.tuned_layers is {recipe.tuned_layers}, but {recipe.layers} are kept. Use fewer than that."
        )
    if recipe.int8 and not (recipe.task.on_cpu and recipe.precision == "fp32"):
        raise UserError("train.int8 needs a CPU and fp32. Use -S train.precision=fp32, or -S train.int8=auto.")
    for name in _PROBE_ONLY if recipe.fine_tunes else ():
        if getattr(recipe, name):
            raise UserError(f"train.{name} is for train.method: probe. Use -S train.{name}=auto.")
    if settings.vocabulary == "extend" and not has_ctc_head(config):
        raise UserError(
            f"train.vocabulary: extend needs a trained CTC output layer, and {pretrained.name} has none. "
            "Use -S train.vocabulary=new, or a model such as facebook/wav2vec2-base-960h."
        )
    if recipe.head_steps and (method == "probe" or family.objective != "ctc"):
        raise UserError("train.head_steps is for CTC models with method full or lora. Use -S train.head_steps=auto.")
