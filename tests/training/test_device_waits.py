"""How often a training step would make the host wait for a GPU, counted on tensors that have a shape and no values."""

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from allograph.models import ctc
from allograph.models.devices import hardware
from allograph.models.interface import collate
from allograph.models.pretrained.finding import find_pretrained
from allograph.models.recipe import Task, resolve_recipe
from allograph.settings.train import TrainSettings
from allograph.text.vocabulary import Vocabulary
from allograph.training import loop
from allograph.training.start import build_model
from allograph.training.stepper import Stepper
from tests import tiny

META = torch.device("meta")
TEXTS = ["abc de", "ea"]


class Waits(TorchDispatchMode):
    """Lists each blocking copy to the device, and each read from it, which is answered with zeros."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs, aten = kwargs or {}, torch.ops.aten
        on_device = any(isinstance(one, torch.Tensor) and one.is_meta for one in args[:1])
        if function is aten._local_scalar_dense.default and on_device:
            self.found.append("read")
            return 0
        if function is aten._to_copy.default and (target := kwargs.get("device")):
            if on_device and target != META:
                self.found.append("copy back")
                return torch.zeros(args[0].shape)
            if not on_device and target == META and not kwargs.get("non_blocking"):
                self.found.append("blocking copy")
        return function(*args, **kwargs)


@pytest.mark.parametrize(
    ("kind", "train", "waits"),
    [
        ("whisper", {"method": "full", "mask_time": 0.1}, []),
        ("whisper", {"method": "lora"}, []),
        ("whisper", {"method": "probe", "tuned_layers": 1}, []),
        # transformers' encoders ask the device whether their mask hides anything.
        ("xls-r", {"method": "full", "mask_feature": 0.1}, ["read"]),
        ("wav2vec2", {"method": "full"}, ["read"]),
        ("w2v-bert", {"method": "full"}, ["read"]),
    ],
)
def test_a_forward_and_backward_pass_waits_for_the_device_at_most_once(kind, train, waits, pretrained, monkeypatch):
    monkeypatch.setattr(hardware, "QUEUED_COPIES", ("meta",))
    monkeypatch.setattr(ctc, "HAS_CTC_KERNEL", ("meta",))
    monkeypatch.setattr(functional, "ctc_loss", lambda log_probs, *_, **__: log_probs.sum((0, 2)))
    settings = TrainSettings(**train)
    source = find_pretrained(str(pretrained(kind)), settings)
    recipe = resolve_recipe(settings, source, "fp32", Task(on_cpu=False, device_bytes=8e10))
    model = build_model(source, "en", recipe, Vocabulary(" abcde"), META)
    # The loader's workers make the inputs, so a front end must be part of the step.
    assert model.inputs_on_host or recipe.method == "probe"
    batch = collate([model.inputs(tiny.tones(text)).frames for text in TEXTS], list(map(model.labels, TEXTS)))
    model.to(META).train()
    with Waits() as mode:
        model(batch.to(META)).backward()
    assert mode.found == waits


def test_losses_that_are_read_every_few_steps_give_the_same_training(workspace, monkeypatch):
    train = {"epochs": 2, "batch_size": 2}
    plain, reads, totals = workspace("wav2vec2", **train).run("train"), [], Stepper.totals
    monkeypatch.setitem(loop.STEPS_BETWEEN_READS, "cpu", 10)
    monkeypatch.setattr(Stepper, "totals", lambda *all: reads.append(len(all[1]) // 2) or totals(*all))
    assert workspace("wav2vec2", **train).run("train").curve() == plain.curve()
    assert reads == [10, 2, 10, 2]
