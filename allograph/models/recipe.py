"""Turn the `auto` training settings into values, by method and model."""

import math
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from allograph.core.errors import UserError
from allograph.models.families import family_of, width_of
from allograph.models.pretrained.coverage import has_ctc_head
from allograph.models.pretrained.finding import Pretrained
from allograph.settings.train import TrainSettings

# Below this width, rounding to int8 saves no time, and there is too little in a layer to be worth tuning.
NARROWEST_REAL = 256
WIDEST_CHEAP = 768
MOST_WARMUP = 500
# Of the usual epochs, for a model that starts from an earlier one.
CONTINUING_SHARE = 0.4
STUDENT_SHARE = 0.5

# The rates for `full` were chosen on models of these widths. Wider ones get less, by the square of the ratio.
TUNED_WIDTH = {"ctc": 768, "seq2seq": 512}

SHARED_DEFAULTS: dict[str, Any] = {
    "attention_dropout": 0.0,
    "hidden_dropout": 0.0,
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
    "tuned_lr": 1.5e-4,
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

    on_cpu: bool = True
    same_layers_each_step: bool = False
    decoder_knows_language: bool = False
    unlabelled: bool = False
    continuing: bool = False


@dataclass(frozen=True)
class Recipe:
    """The settings as given, and a value for each one that may be `auto`."""

    settings: TrainSettings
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
    activation_dropout: float
    final_dropout: float
    layerdrop: float
    mask_time: float
    mask_feature: float
    speeds: list[float]
    tuned_layers: int
    tuned_epochs: int
    tuned_lr: float
    stretch: float
    consistency: float
    int8: bool
    warmup_steps: int = MOST_WARMUP

    def total_steps(self, steps_per_epoch: int) -> int:
        return self.settings.steps or self.epochs * steps_per_epoch

    def shortened_for(self, steps_per_epoch: int) -> "Recipe":
        """A short run must not be all warm-up, nor end before anything but the output layer has been trained."""
        total = self.total_steps(steps_per_epoch)
        most = {"warmup_steps": total // 10, "head_steps": total // 4}
        auto: dict[str, Any] = {
            name: min(getattr(self, name), most[name]) for name in most if getattr(self.settings, name) == "auto"
        }
        return replace(self, **auto)

    def for_tuning(self) -> "Recipe":
        """For a probe's second phase, in which its head has less left to learn."""
        return replace(self, epochs=self.tuned_epochs, lr=self.lr / 3)

    def for_student(self) -> "Recipe":
        """For a phase on transcribed and unlabelled audio together, whose epochs are longer."""
        epochs, tuned_epochs = (math.ceil(count * STUDENT_SHARE) for count in (self.epochs, self.tuned_epochs))
        return replace(self, epochs=epochs, tuned_epochs=tuned_epochs, head_steps=0)

    def resolved(self) -> dict[str, Any]:
        values = asdict(self)
        del values["settings"]
        return self.settings.model_dump() | values


def resolve_recipe(settings: TrainSettings, pretrained: Pretrained, precision: str, task: Task | None = None) -> Recipe:
    task = task or Task()
    config = pretrained.read_config()
    family = family_of(config, pretrained.name)
    depth = config[family.depth_key]
    method = "none" if settings.epochs == 0 else settings.method
    values = SHARED_DEFAULTS | DEFAULTS[settings.method, family.objective] | {"layers": depth}
    if method == "probe":
        values["layers"] = max(1, depth // 2) if has_ctc_head(config) else family.probe_layer(depth)
        if width_of(config) >= NARROWEST_REAL:
            values["int8"] = task.on_cpu and settings.precision == "auto" and precision == "fp32"
            if task.unlabelled or not task.decoder_knows_language:
                kept = values["layers"] if settings.layers == "auto" else settings.layers
                values["tuned_layers"] = min(kept // 2, 3 if width_of(config) <= WIDEST_CHEAP else 2)
    elif method != "none" and has_ctc_head(config) and settings.vocabulary == "new":
        # The top of a trained recogniser is specialised in its old language's spelling, and hinders a new one.
        values["layers"] = max(1, round(depth * 2 / 3))
        if settings.freeze_front_end and settings.layers == "auto":
            values["freeze_layers"] = depth // 6
    if method == "full":
        values["lr"] = float(f"{values['lr'] * min(1, TUNED_WIDTH[family.objective] / width_of(config)) ** 2:.2g}")
    if task.continuing:
        values |= {name: math.ceil(values[name] * CONTINUING_SHARE) for name in ("epochs", "tuned_epochs")}
        values["head_steps"] = 0
    names = {field.name for field in fields(Recipe)}
    values |= {name: value for name, value in settings.model_dump().items() if name in names and value != "auto"}
    values |= {"method": method, "precision": precision}
    # A skipped adapter layer would leave twice the frames that CTC is told of.
    if task.same_layers_each_step or config.get("add_adapter"):
        values["layerdrop"] = 0.0
    recipe = Recipe(settings, **values)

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
    if recipe.int8 and not (task.on_cpu and precision == "fp32"):
        raise UserError("train.int8 needs a CPU and fp32. Use -S train.precision=fp32, or -S train.int8=auto.")
    for name in _PROBE_ONLY if method in ("full", "lora") else ():
        if getattr(recipe, name):
            raise UserError(f"train.{name} is for train.method: probe. Use -S train.{name}=auto.")
    if settings.vocabulary == "extend" and not has_ctc_head(config):
        raise UserError(
            f"train.vocabulary: extend needs a trained CTC output layer, and {pretrained.name} has none. "
            "Use -S train.vocabulary=new, or a model such as facebook/wav2vec2-base-960h."
        )
    if recipe.head_steps and (method == "probe" or family.objective != "ctc"):
        raise UserError("train.head_steps is for CTC models with method full or lora. Use -S train.head_steps=auto.")
    return recipe
