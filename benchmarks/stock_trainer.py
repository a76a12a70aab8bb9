"""The baseline: transformers' Trainer with the usual fine-tuning recipe.

It runs in a folder that preprocess and convert have filled, and takes its model, precision, epochs, rate and layers
from the params.yaml there, so that both sides train the same thing. It writes timings.json and the best model.
"""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import torch
import transformers

from allograph.core.stages import Paths
from allograph.corpus.clips import open_clips
from allograph.models.devices.hardware import best_device
from allograph.models.pretrained.finding import find_pretrained
from allograph.models.recipe import Recipe, resolve_recipe
from allograph.models.whisper.model import NO_REPEAT
from allograph.settings.params import read_params


class Clock(transformers.TrainerCallback):
    """Time spent on training batches, and each validation's CER with the moment it was known."""

    def __init__(self) -> None:
        self.step_seconds, self.validations, self.since = 0.0, [], 0.0

    def on_epoch_begin(self, *_: Any, **__: Any) -> None:
        self.since = time.perf_counter()

    on_save = on_epoch_begin

    def on_step_end(self, *_: Any, **__: Any) -> None:
        now = time.perf_counter()
        self.step_seconds, self.since = self.step_seconds + now - self.since, now

    def on_evaluate(self, *_: Any, metrics: dict[str, float], **__: Any) -> None:
        self.validations.append({"at": time.time(), "cer": metrics["eval_cer"]})


def padded_labels(rows: list[dict[str, Any]]) -> torch.Tensor:
    labels = [torch.tensor(row["labels"]) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100)


def whisper(folder: Path, lang: str) -> dict[str, Any]:
    processor = transformers.WhisperProcessor.from_pretrained(folder, language=lang, task="transcribe")
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    # `update` ignores keys that the configuration lacks, and without these two Whisper translates into English.
    rules = model.generation_config
    rules.language, rules.task = lang, "transcribe"
    rules.forced_decoder_ids, rules.no_repeat_ngram_size = None, NO_REPEAT
    model.model.encoder.conv1.requires_grad_(False)
    model.model.encoder.conv2.requires_grad_(False)

    def example(waveform: np.ndarray, text: str) -> dict[str, Any]:
        features = processor.feature_extractor(waveform, sampling_rate=16000).input_features[0]
        return {"input_features": features, "labels": processor.tokenizer(f" {text}").input_ids[1:]}

    def collate(rows: list[dict[str, Any]]) -> dict[str, Any]:
        features = torch.from_numpy(np.stack([row["input_features"] for row in rows]))
        return {"input_features": features, "labels": padded_labels(rows)}

    def decode(ids: np.ndarray) -> list[str]:
        return processor.batch_decode(np.where(ids < 0, model.config.eos_token_id, ids), skip_special_tokens=True)

    return {"model": model, "processor": processor, "example": example, "collate": collate, "decode": decode}


def wav2vec2(folder: Path, recipe: Recipe, texts: list[str]) -> dict[str, Any]:
    tokens = ["<pad>", *sorted(set("".join(texts)))]
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    model = transformers.AutoModelForCTC.from_pretrained(
        folder,
        vocab_size=len(tokens),
        ignore_mismatched_sizes=True,
        num_hidden_layers=recipe.layers,
        ctc_loss_reduction="mean",
        ctc_zero_infinity=True,
        feat_proj_dropout=recipe.feat_proj_dropout,
        **{name: getattr(recipe, name) for name in ("attention_dropout", "hidden_dropout", "activation_dropout")},
        layerdrop=recipe.layerdrop,
    )
    torch.nn.init.zeros_(model.base_model.masked_spec_embed)
    if (key := extractor.model_input_names[0]) == "input_values":
        model.freeze_feature_encoder()

    def example(waveform: np.ndarray, text: str) -> dict[str, Any]:
        values = extractor(waveform, sampling_rate=16000)[key][0]
        return {key: values, "labels": [tokens.index(unit) for unit in text if unit in tokens]}

    def collate(rows: list[dict[str, Any]]) -> dict[str, Any]:
        batch = extractor.pad([{key: row[key]} for row in rows], return_tensors="pt")
        return {**batch, "labels": padded_labels(rows)}

    def decode(logits: np.ndarray) -> list[str]:
        paths = (torch.from_numpy(row).unique_consecutive().tolist() for row in logits.argmax(-1))
        return ["".join(tokens[id] for id in path if id) for path in paths]

    return {"model": model, "processor": extractor, "example": example, "collate": collate, "decode": decode}


def main() -> None:
    params = read_params(Path("params.yaml"))
    pretrained = find_pretrained(params.model, params.train)
    recipe = resolve_recipe(params.train, pretrained, params.train.precision)
    stored = open_clips(Paths())
    clips = {
        split: [(clip.waveform(), clip.reference) for clip in stored if clip.split == split]
        for split in ("train", "valid")
    }
    transformers.set_seed(params.seed)
    seq2seq = pretrained.read_config()["model_type"] == "whisper"
    texts = [text for _, text in clips["train"]]
    parts = whisper(pretrained.weights, params.lang) if seq2seq else wav2vec2(pretrained.weights, recipe, texts)
    started = time.perf_counter()
    data = {split: [parts["example"](*clip) for clip in rows] for split, rows in clips.items()}
    on_gpu = best_device().type != "cpu"
    # Beside a GPU there are cores to make the features on, so their time is not held against the baseline.
    feature_seconds = 0.0 if on_gpu else time.perf_counter() - started

    def score(output: Any) -> dict[str, float]:
        written = [" ".join(text.split()) for text in parts["decode"](output.predictions)]
        return {"cer": jiwer.cer([text for _, text in clips["valid"]], written)}

    class Trainer(transformers.Seq2SeqTrainer):
        def _get_train_sampler(self, *_: Any) -> Any:
            # Whisper's inputs are all 30 s long, so its labels are what grouping can shorten.
            lengths = [
                len(row["labels" if seq2seq else parts["processor"].model_input_names[0]]) for row in data["train"]
            ]
            return transformers.trainer_pt_utils.LengthGroupedSampler(params.train.batch_size, lengths=lengths)

    clock = Clock()
    schedule: dict[str, Any] = {"eval_strategy": "epoch", "save_strategy": "epoch"}
    if steps := params.train.eval_steps:
        schedule = {"eval_strategy": "steps", "save_strategy": "steps", "eval_steps": steps, "save_steps": steps}
    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.Seq2SeqTrainingArguments(
            scratch,
            num_train_epochs=recipe.epochs,
            learning_rate=recipe.lr,
            warmup_steps=0.1,
            per_device_train_batch_size=params.train.batch_size,
            optim="adamw_torch_fused",
            bf16=recipe.precision == "bf16",
            fp16=recipe.precision == "fp16",
            use_cpu=not on_gpu,
            dataloader_num_workers=4 * on_gpu,
            dataloader_persistent_workers=on_gpu,
            **schedule,
            save_total_limit=1,
            load_best_model_at_end=True,
            metric_for_best_model="cer",
            greater_is_better=False,
            predict_with_generate=seq2seq,
            generation_max_length=2 * max(len(row["labels"]) for row in data["train"]) + 16,
            remove_unused_columns=False,
            report_to="none",
            seed=params.seed,
        )
        datasets = {"train_dataset": data["train"], "eval_dataset": data["valid"]}
        trainer = Trainer(parts["model"], arguments, parts["collate"], **datasets, compute_metrics=score)
        trainer.add_callback(clock)
        trainer.train()
    parts["model"].save_pretrained("stock-model")
    parts["processor"].save_pretrained("stock-model")
    timings = {"step_seconds": clock.step_seconds + feature_seconds, "validations": clock.validations}
    timings["gpu_gb"] = torch.cuda.max_memory_allocated() / 1e9
    Path("timings.json").write_text(json.dumps(timings), encoding="utf-8")


if __name__ == "__main__":
    main()
