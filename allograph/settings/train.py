"""Settings of the train stage. `auto` values are resolved in `allograph.models.recipe`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from allograph.settings.section import Section

Auto = Literal["auto"]
Count = Annotated[int, Field(ge=0)]
PositiveCount = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Speeds = Annotated[list[Annotated[float, Field(ge=0.5, le=2)]], Field(min_length=1)]


class TrainSettings(Section):
    method: Literal["auto", "probe", "full", "lora"] = "auto"
    """What is trained; see [methods](training.md#methods-and-models)."""
    start_from: str | None = None
    """The folder of an earlier allograph model to continue from, itself trained from `model`. See `allograph keep`."""
    epochs: Count | Auto = "auto"
    """Passes over the training split. `0` scores the model as it is."""
    steps: PositiveCount | None = None
    """Train for this many updates, in place of `epochs`, in each phase."""
    lr: Positive | Auto = "auto"
    """The peak learning rate, which the warm-up reaches."""
    schedule: Literal["linear", "cosine", "three-stage", "constant"] = "linear"
    """How the rate falls after the warm-up. `three-stage` holds it for 40% of the run, then decays to a twentieth."""
    warmup_steps: Count | Auto = "auto"
    """Updates of warm-up. `auto` is a tenth of the run, and at most 500."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """`auto` is bf16 where the hardware has it, fp16 on older GPUs and fp32 elsewhere. fp16 needs a GPU."""
    matmul_precision: Literal["highest", "high", "medium"] = "highest"
    """How exactly fp32 matrices are multiplied. `high` allows TF32 on NVIDIA GPUs."""
    batch_seconds: Positive | Auto = "auto"
    """Seconds of audio in a batch, padding included. Several devices share one batch."""
    batch_size: PositiveCount | None = None
    """Clips in a batch, in place of `batch_seconds`."""
    accumulation: PositiveCount = 1
    """Batches in one update."""
    optimizer: Literal["adamw", "adafactor"] = "adamw"
    """The optimiser. Adafactor keeps far less state."""
    optimizer_state: Literal["fp32", "bf16"] = "fp32"
    """`bf16` halves the memory of AdamW's moments."""
    beta2: Share = 0.98
    """The decay of AdamW's second moment."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    """The weight decay, of all but biases and norms."""
    clip_norm: Positive | None = 1.0
    """The largest gradient norm. `null` does not clip."""
    gradient_checkpointing: bool = False
    """Save memory by recomputing activations (`full`, `lora`)."""
    layers: PositiveCount | Auto = "auto"
    """Keep only the encoder's first N layers. A probe reads the last one kept."""
    tuned_layers: Count | Auto = "auto"
    """After the head, also train the last N layers kept, on the cached output of those below (`probe`).
    `0` also leaves [Whisper's decoder](training.md#decoding) as it is."""
    tuned_epochs: PositiveCount | Auto = "auto"
    """Passes over the training split in that second phase."""
    tuned_lr: Positive | Auto = "auto"
    """The peak learning rate of those layers. The head goes on at a third of `lr`."""
    tuned_copies: Count | Auto = "auto"
    """That phase also hears this many copies of each clip, each at another speed and through another microphone."""
    int8: bool | Auto = "auto"
    """Run the frozen layers in 8-bit integers, on a CPU (`probe`)."""
    freeze_front_end: bool = True
    """Do not train the convolutions that read the audio (`full`)."""
    freeze_layers: Count | Auto = "auto"
    """Do not train the encoder's first N layers, nor anything below them (`full`, `lora`)."""
    head_steps: Count | Auto = "auto"
    """First updates, of the output layer alone (CTC `full`, `lora`). `auto` is at most a quarter of the run."""
    vocabulary: Literal["new", "extend"] = "new"
    """`extend` keeps a CTC checkpoint's ids and output rows, and adds the units it lacks (`full`, `lora`)."""
    attention_dropout: Share | Auto = "auto"
    """Dropout on attention weights (`full`, `lora`)."""
    hidden_dropout: Share | Auto = "auto"
    """Dropout on each block's output."""
    feat_proj_dropout: Share | Auto = "auto"
    """Dropout on the front end's projected features in a CTC model (`full`, `lora`)."""
    activation_dropout: Share | Auto = "auto"
    """Dropout inside feed-forward blocks (`full`, `lora`)."""
    final_dropout: Share | Auto = "auto"
    """Dropout before a CTC output layer (`full`, `lora`)."""
    layerdrop: Share | Auto = "auto"
    """The chance of skipping an encoder layer (`full`, `lora`). Always 0 with fixed shapes, FSDP or an adapter."""
    mask_time: Share | Auto = "auto"
    """The share of frames hidden in training."""
    mask_feature: Share | Auto = "auto"
    """The share of feature channels hidden in training."""
    speeds: Speeds | Auto = "auto"
    """Speed perturbation, such as `[0.9, 1.0, 1.1]`: each epoch hears each clip at one of these speeds."""
    stretch: Share | Auto = "auto"
    """Make each clip's cached features up to this share longer or shorter, which takes no encoder pass (`probe`)."""
    consistency: Annotated[float, Field(ge=0)] | Auto = "auto"
    """The weight of the KL divergence between two differently masked views of each clip (`probe`)."""
    noise: str | None = None
    """Also train on a noisy, reverberant copy of each clip: `synthetic`, or a folder of recordings of noise."""
    augment_draws: int = Field(3, ge=1)
    """How many of a [plugin's](plugins.md) augmentations of each clip a probe encodes, and takes in turn."""
    teacher: str | None = None
    """The folder of an allograph model that transcribes the unlabelled audio. `null` is the model being trained."""
    lm_text: str | None = None
    """More text for the saved model's language model: a sentence or word a line, a LIFT lexicon, or an ARPA file."""
    min_label_length: PositiveCount = 1
    """Leave out of training the clips with fewer labels (units, or Whisper's tokens)."""
    max_label_length: PositiveCount | None = None
    """Leave out of training the clips with more labels."""
    eval_steps: PositiveCount | Auto | None = "auto"
    """Validate every N updates. `null` validates after each epoch."""
    save_steps: PositiveCount | None = None
    """Save a checkpoint every N updates, besides every five minutes."""
    best_by: Literal["cer", "wer", "loss"] = "cer"
    """The validation score that picks the model to keep."""
    patience: PositiveCount | Auto | None = "auto"
    """Stop after this many validations in a row with no new best. `null` never stops early."""
    average: PositiveCount = 1
    """Keep the mean of the weights at this many of the best validations."""
    lora_rank: PositiveCount = 16
    """The rank of LoRA's updates to the linear layers."""
    lora_alpha: Positive = 32.0
    """LoRA's updates are scaled by `lora_alpha / lora_rank`."""
    whisper_language: str | None = None
    """The language token to give Whisper, such as a relative of a language it lacks. `null` is `lang`, or else `en`."""
    whisper_padding: Literal["sampled", "full"] = "sampled"
    """How much of Whisper's padding to 30 s is computed in training and its validation."""
    tokenizer_from: str | None = None
    """Take the tokenizer from this checkpoint instead of `model` (Whisper, or `vocabulary: extend`)."""
    config_from: str | None = None
    """Take the configuration from this checkpoint."""
    feature_extractor_from: str | None = None
    """Take the feature extractor from this checkpoint."""
    trackers: list[Literal["tensorboard", "wandb"]] = Field(default_factory=list)
    """A list of trackers to log to, under `logs/`."""
    track_transcripts: bool = False
    """Give the trackers sample transcripts even of a private corpus. Weights & Biases uploads them."""

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.optimizer_state == "bf16" and self.optimizer != "adamw":
            raise ValueError("optimizer_state: bf16 is for AdamW. Use optimizer: adamw, or optimizer_state: fp32.")
        if self.optimizer_state == "bf16" and self.beta2 > 0.99:
            raise ValueError("bf16 is too coarse for a beta2 over 0.99. Lower it, or use optimizer_state: fp32.")
        if self.method == "probe" and self.vocabulary == "extend" and self.epochs != 0:
            raise ValueError("a probe has its own new output layer. Use method: full or lora with vocabulary: extend.")
        if self.max_label_length is not None and self.max_label_length < self.min_label_length:
            raise ValueError("max_label_length is below min_label_length, so no clip would be left. Raise it.")
        if self.epochs == 0 and self.steps is not None:
            raise ValueError("epochs: 0 asks for no training, but steps asks for some. Set steps: null.")
        return self
