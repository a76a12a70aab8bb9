"""Choosing a device, with the hardware and the systems that are not here simulated."""

import argparse
import os
import subprocess
import sys

import pytest
import torch
from torch.nn import functional

from allograph.core.errors import UserError
from allograph.models import kernels
from allograph.models.devices import hardware, launcher, nvidia
from allograph.models.devices.device_choice import add_device_argument
from allograph.models.devices.mps import PlainAttentionDropout
from allograph.models.devices.processes import Processes, use_cpu


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(os, "environ", {**os.environ, "ALLOGRAPH_DEVICE": ""})
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    hardware._device.cache_clear()
    yield
    hardware._device.cache_clear()


def with_accelerator(monkeypatch, kind):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device(kind))
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)


def choose(name):
    parser = argparse.ArgumentParser()
    add_device_argument(parser)
    parser.parse_args(["--device", name])
    return hardware.best_device()


def test_an_apple_gpu_is_used_only_when_asked_for(monkeypatch, capsys):
    with_accelerator(monkeypatch, "mps")
    assert (hardware.best_device().type, use_cpu()) == ("cpu", True)
    assert "ALLOGRAPH_DEVICE=mps" in capsys.readouterr().err
    assert (choose("MPS").type, use_cpu()) == ("mps", False)


def test_a_device_that_is_misspelt_or_absent_is_refused(monkeypatch, capsys):
    with_accelerator(monkeypatch, "cuda")
    monkeypatch.setattr(nvidia, "_first_gpu", lambda: None)
    assert (choose("auto").type, choose("cpu").type, use_cpu()) == ("cuda", "cpu", True)
    for name, count in ("cuda:1", "1"), ("mps", "none"):
        with pytest.raises(UserError, match=f"finds {count} of that kind"):
            choose(name)
    with pytest.raises(SystemExit):
        choose("gpu")
    assert "Use auto, cpu, cuda" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cuda", "listing", "message"),
    [
        ("13.0", "Tesla T4, 550.54.15, 7.5", r"driver 550, .* needs 580\. .*whl/cu126"),
        ("13.0", "NVIDIA GeForce RTX 5090, 570.86, 12.0", r"needs 580\. Update the driver"),
        ("13.0", "Tesla K80, 470.82", "needs 525 or later"),
        (None, "NVIDIA GeForce RTX 5090, 581.15, 12.0", r"for the CPU alone.*whl/cu130"),
    ],
)
def test_a_gpu_that_torch_cannot_start_is_named_with_the_way_out(cuda, listing, message, monkeypatch, capsys):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
    monkeypatch.setattr(subprocess, "run", lambda command, **_: subprocess.CompletedProcess(command, 0, listing))
    assert hardware.best_device().type == "cpu"
    assert "Warning: Using the CPU." in capsys.readouterr().err
    with pytest.raises(UserError, match=message):
        choose("cuda")


def test_a_gpu_that_is_too_old_for_the_build_is_turned_down(monkeypatch, capsys):
    with_accelerator(monkeypatch, "cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
    assert use_cpu()
    assert "whl/cu126" in capsys.readouterr().err
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 6))
    assert nvidia.cuda_problem() is None


@pytest.fixture
def configured(tmp_path):
    config = tmp_path / "tpu.yaml"
    config.write_text(
        "compute_environment: LOCAL_MACHINE\ndistributed_type: XLA\nnum_processes: 8\nmixed_precision: bf16\n"
    )
    del os.environ["ALLOGRAPH_LAUNCHED"]
    os.environ["ACCELERATE_CONFIG_FILE"] = str(config)
    return config


def test_on_windows_a_stage_waits_for_the_launcher_and_ends_with_its_status(configured, monkeypatch):
    monkeypatch.setattr(launcher, "launch_command", lambda *_: ([sys.executable, "-c", "exit(7)"], {}))
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.delattr(os, "execve")
    with pytest.raises(SystemExit, match="7"):
        launcher.relaunch_if_configured("stages.train")
    os.environ["ALLOGRAPH_DEVICE"] = "cpu"
    launcher.relaunch_if_configured("stages.train")


def test_accelerates_launcher_takes_our_command_and_is_never_told_of_bf16(configured):
    from accelerate.commands import launch

    command, _ = launcher.launch_command(configured, "stages.train")
    assert command[2] == launch.__name__
    arguments, *_ = launch._validate_launch_command(launch.launch_command_parser().parse_args(command[3:]))
    assert (arguments.tpu, arguments.mixed_precision, arguments.training_script) == (True, "no", "stages.train")


@pytest.mark.slow
def test_bf16_is_our_own_autocast_over_fp32_weights(workspace, monkeypatch):
    from allograph.training.stepper import Stepper

    seen, real = set(), Stepper.gradients

    def gradients(self, *arguments):
        layer = self.model.network.lm_head
        with layer.register_forward_hook(lambda _, __, output: seen.add((output.dtype, layer.weight.dtype))):
            seen.add((self.accelerator.mixed_precision, os.environ.get("XLA_USE_BF16")))
            return real(self, *arguments)

    monkeypatch.setattr(Stepper, "gradients", gradients)
    os.environ["XLA_USE_BF16"] = "1"
    workspace("wav2vec2", method="full", precision="bf16", steps=1).run("train")
    assert seen == {(torch.bfloat16, torch.float32), ("no", None)}


def test_the_host_of_a_tpu_has_its_own_precision(monkeypatch):
    processes = Processes()
    monkeypatch.setattr(hardware, "has_bf16", lambda device: device.type == "xla")
    assert processes.inference_precision("bf16") == "bf16"
    processes.is_xla = True
    assert processes.inference_precision("bf16") == "fp32"


@pytest.mark.parametrize("options", [{}, {"is_causal": True, "scale": 0.3}, {"attn_mask": torch.eye(5).bool()}])
def test_attention_with_dropout_is_spelt_out_for_mps(options):
    parts = torch.randn(3, 2, 2, 5, 4, generator=torch.Generator().manual_seed(0))
    with PlainAttentionDropout(), torch.profiler.profile() as profile:
        nearly = functional.scaled_dot_product_attention(*parts, dropout_p=1e-9, **options)
        dropped = functional.scaled_dot_product_attention(*parts, dropout_p=0.5, **options)
    assert not any("scaled_dot_product" in event.name for event in profile.events())
    torch.testing.assert_close(nearly, functional.scaled_dot_product_attention(*parts, **options))
    assert not torch.allclose(dropped, nearly)


@pytest.mark.parametrize("cause", ["switch", "missing"])
def test_kernels_with_private_operators_are_off_by_a_switch_and_where_those_are_missing(cause, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(kernels, "_has_private_operators", kernels._has_private_operators.__wrapped__)
    assert kernels._has_avx512() == torch.backends.mkldnn.is_available()
    if cause == "switch":
        os.environ["ALLOGRAPH_STOCK_KERNELS"] = "1"
    else:
        monkeypatch.setattr(torch.ops, "mkldnn", object())
    network = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Conv1d(4, 4, 1))
    kernels.use_fast_kernels(network, "fp32", torch.device("cpu"))
    kernels.pack_weights(network, torch.device("cpu"))
    assert [type(layer) for layer in network] == [torch.nn.Linear, torch.nn.Conv1d]
    assert "_conv_forward" not in vars(network[1])
