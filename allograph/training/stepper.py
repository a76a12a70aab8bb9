"""One update of the weights, the same however it is divided among batches and processes."""

import contextlib
import copy
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, DistributedType
from torch import Tensor

from allograph.core.errors import UserError
from allograph.core.storage import digest
from allograph.models.devices.faults import check_memory
from allograph.models.devices.hardware import autocast, release_memory
from allograph.models.devices.mps import PlainAttentionDropout
from allograph.models.devices.processes import Processes, unsharded, use_cpu
from allograph.models.interface import SpeechModel
from allograph.models.recipe import Recipe
from allograph.training.checkpoints import OptimizerState, Weights
from allograph.training.loader import Share, Update
from allograph.training.optimizers import build_optimizer, state_bytes
from allograph.training.trackers import tracker_options


def is_sharded() -> bool:
    return os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true"


def build_accelerator(recipe: Recipe) -> Any:
    # Masking features alone gives the network an embedding for masked frames that nothing uses.
    some_parts_skipped = bool(recipe.layerdrop or recipe.head_steps or (recipe.mask_feature and not recipe.mask_time))
    accelerator = Accelerator(
        cpu=use_cpu(),
        # Only for the loss scaler: we autocast ourselves. Told of bf16, Accelerate makes a TPU round the weights to it.
        mixed_precision="fp16" if recipe.precision == "fp16" else "no",
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=some_parts_skipped)],
        gradient_accumulation_steps=1,
        **tracker_options(recipe.settings.trackers),
    )
    kind = accelerator.distributed_type
    if kind in (DistributedType.DEEPSPEED, DistributedType.MEGATRON_LM) or (
        kind == DistributedType.FSDP and not accelerator.is_fsdp2
    ):
        raise UserError(f"Accelerate is configured for {kind.value}. To shard, use FSDP with `fsdp_version: 2`.")
    # The launcher's setting would divide every loss again; train.accumulation is the one that counts.
    accelerator.gradient_accumulation_steps = 1
    return accelerator


class Stepper:
    def __init__(self, model: SpeechModel, recipe: Recipe, seed: int, processes: Processes) -> None:
        self.recipe, self.seed, self.processes = recipe, seed, processes
        self.accelerator = build_accelerator(recipe)
        self.sharded = self.accelerator.distributed_type == DistributedType.FSDP
        passes = recipe.settings.accumulation
        self.share = Share(processes.rank, processes.count, passes, recipe.pass_seconds, in_step=self.sharded)
        # Transcribing takes a varying number of passes of varying shapes, which neither FSDP nor XLA can follow.
        # They train a copy, and the original is brought up to date whenever it has to transcribe.
        self.inference_model = model
        self.model: SpeechModel = self.inference_model
        if self.sharded or processes.is_xla:
            self.model = copy.deepcopy(self.inference_model.cpu())
        if self.sharded:
            # Accelerate would round the weights and gradients. This computes as one device does.
            self.accelerator.state.fsdp_plugin.mixed_precision_policy = None
        else:
            self.model.to(processes.device)
            self.model.retie()
        if processes.device.type == "cpu":
            check_memory(self.model, state_bytes(recipe))
        self.trained = {name for name, weight in self.model.named_parameters() if weight.requires_grad}
        fused = processes.device.type in ("cpu", "cuda") and not self.sharded
        self.wrapped, self.optimizer = self.accelerator.prepare(self.model, build_optimizer(self.model, recipe, fused))
        self.weights = [weight for weight in self.model.parameters() if weight.requires_grad]

    def close(self) -> None:
        """Leave the model as Accelerate found it. It would not prepare one again that still had its mark."""
        self.optimizer.zero_grad()
        self.optimizer.state.clear()
        self.accelerator.unwrap_model(self.wrapped, keep_fp32_wrapper=False)
        vars(self.model).pop("_is_accelerate_prepared", None)
        self.model.head_only = self.model.fixed_shapes = False
        self.wrapped = None
        if self.processes.count > 1 or self.processes.device.type != "cpu":
            # This also collects the data-parallel wrapper, whose hooks would wait for the next training's gradients.
            self.accelerator.free_memory()

    def gradients(self, step: int, update: Update) -> Tensor:
        """Add up the gradient of the mean loss per label over the whole update. Returns this process's summed loss."""
        processes, device, batches = self.processes, self.processes.device, update.batches
        # Seeding each step by itself means that a checkpoint needs no random state.
        _seed(int(digest(self.seed, step, processes.rank)[:8], 16), processes)
        if not self.model.training:
            self.wrapped.train()
        self.model.head_only, self.model.fixed_shapes = step < self.recipe.head_steps, processes.fixed_shapes
        # Processes average their gradients, so each one's share of the sum is scaled up.
        scale = processes.count / max(1, update.labels)
        total = torch.zeros((), device=device)
        for number, batch in enumerate(batches, 1):
            with contextlib.ExitStack() as modes:
                if number < len(batches) and not self.sharded:
                    modes.enter_context(self.accelerator.no_sync(self.wrapped))
                if device.type == "mps" and self.recipe.attention_dropout:
                    modes.enter_context(PlainAttentionDropout())
                with autocast(device, self.recipe.precision):
                    loss = self.wrapped(batch.to(device))
                self.accelerator.backward(loss * scale)
            total += loss.detach()
            self._end_graph()
        return total

    def clip(self) -> Tensor:
        """Clip the gradients, and return their norm before that."""
        norm = self.accelerator.clip_grad_norm_(self.weights, self.recipe.settings.clip_norm or math.inf)
        self._end_graph()
        return unsharded(norm)

    def totals(self, on_device: Sequence[Tensor], on_host: Sequence[float]) -> list[float]:
        """Each value, summed over the processes. This waits for the device, as nothing else in a step does."""
        values = torch.stack([value.float() for value in on_device])
        if self.processes.count == 1:
            return [*values.tolist(), *on_host]
        own = torch.cat([values, torch.tensor(on_host, dtype=torch.float32).to(values.device)])
        return self.accelerator.reduce(own, "sum").tolist()

    def apply(self, lr: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = lr * group["lr_scale"]
        self.optimizer.step()
        self.optimizer.zero_grad()
        self._end_graph()

    def trained_weights(self, copied: bool = False) -> Weights:
        """Whole tensors, on every process. Unless `copied`, they may share memory with the live ones."""
        named = self._named_weights().items()
        return {name: unsharded(weight).detach().to("cpu", copy=copied) for name, weight in named}

    def optimizer_state(self) -> OptimizerState:
        state, scaler = self.optimizer.state_dict()["state"], self.accelerator.scaler
        moments = {index: {key: _whole(value) for key, value in values.items()} for index, values in state.items()}
        return OptimizerState(moments=moments, scaler=scaler.state_dict() if scaler else None)

    @torch.no_grad()
    def restore(self, saved: Weights, optimizer: OptimizerState) -> None:
        for name, weight in self._named_weights().items():
            weight.copy_(_like(saved[name], weight))
        weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
        moments = {
            index: {key: _like(value, weights[index]) for key, value in values.items()}
            for index, values in optimizer["moments"].items()
        }
        groups = self.optimizer.state_dict()["param_groups"]
        self.optimizer.optimizer.load_state_dict({"state": moments, "param_groups": groups})
        if self.accelerator.scaler:
            self.accelerator.scaler.load_state_dict(optimizer["scaler"])

    @contextlib.contextmanager
    def inference(self) -> Iterator[None]:
        """Within this block, the model that was given has the current weights and can transcribe."""
        if self.inference_model is self.model:
            self.model.fixed_shapes = False
            yield
            release_memory(self.processes.device)
            return
        self.inference_model.load_state_dict(self.trained_weights(), strict=False)
        self.inference_model.to(self.processes.inference_device)
        yield
        self.inference_model.cpu()

    def _named_weights(self) -> Weights:
        # Activation checkpointing, where FSDP applies it, puts a wrapper's name into the path.
        named = {name.replace("_checkpoint_wrapped_module.", ""): w for name, w in self.model.named_parameters()}
        return {name: weight for name, weight in named.items() if name in self.trained}

    def _end_graph(self) -> None:
        if self.processes.is_xla:
            import torch_xla

            torch_xla.sync()


def _seed(seed: int, processes: Processes) -> None:
    torch.default_generator.manual_seed(seed)
    if processes.is_xla:
        import torch_xla

        torch_xla.manual_seed(seed)
    elif processes.device.type != "cpu":
        torch.manual_seed(seed)


def _whole(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return unsharded(value).detach().cpu()


def _like(value: Any, weight: Any) -> Any:
    """A saved value, no longer backed by its file, and sharded as the weight is if it has the weight's shape."""
    if not isinstance(value, torch.Tensor):
        return value
    if hasattr(weight, "device_mesh") and value.shape == weight.shape:
        from torch.distributed.tensor import distribute_tensor

        return distribute_tensor(value.clone(), weight.device_mesh, weight.placements)
    return value.clone()
