"""Training on a real CUDA device: `python -m benchmarks.gpu` runs these tests, as does `make test-gpu`."""

import pytest
import torch

import allograph
from allograph.core.errors import UserError
from allograph.training import stepper
from tests import tiny
from tests.training.test_processes import CASES, PLAIN, TORCHRUN, launch, steps_of
from tests.training.test_resume import NOISY, run_out_of_memory

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU, and `make test-gpu`")

FSDP = """
distributed_type: FSDP
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_cpu_ram_efficient_loading: false
"""


def on_cpu(monkeypatch, run, *stages):
    with monkeypatch.context() as patch:
        patch.setenv("ALLOGRAPH_DEVICE", "cpu")
        return run.run(*stages)


def assert_same_losses(left, right, rel=1e-3):
    for name in ("train_loss", "valid_loss"):
        assert [row[name] for row in left.curve()] == pytest.approx([row[name] for row in right.curve()], rel=rel)


@pytest.mark.parametrize("method", ["probe", "full", "lora"])
@pytest.mark.parametrize("kind", tiny.KINDS)
def test_a_gpu_takes_the_same_steps_as_a_cpu(kind, method, workspace, monkeypatch, tmp_path, capsys):
    # w2v-BERT's convolutions have a dropout that no setting reaches, and the devices draw different numbers.
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda hidden, *_, **__: hidden)
    monkeypatch.setattr("allograph.models.kernels.dropout", lambda hidden, *_: hidden)
    train = PLAIN | {"method": method, "epochs": 2}
    cpu = on_cpu(monkeypatch, workspace(kind, **train), "train")
    assert "on cpu" in capsys.readouterr().err
    monkeypatch.setenv("ALLOGRAPH_CACHE", str(tmp_path / "cold"))
    gpu = workspace(kind, **train).run("train")
    assert "on cuda" in capsys.readouterr().err
    assert_same_losses(gpu, cpu)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("method", ["probe", "full", "lora"])
@pytest.mark.parametrize("kind", tiny.KINDS)
def test_half_precision_learns_as_fp32_does(kind, method, precision, workspace):
    train = {"method": method, "epochs": 4, "lr": 2e-3, "batch_size": 3}
    exact = workspace(kind, **train).run("train").curve()
    half = workspace(kind, **train, precision=precision).run("train", "evaluate").curve()
    gain = exact[0]["train_loss"] - exact[-1]["train_loss"]
    assert half[0]["train_loss"] - half[-1]["train_loss"] > gain / 2 > 0


@pytest.mark.parametrize(("kind", "train"), CASES)
def test_a_model_from_a_gpu_gives_the_same_transcripts_on_a_cpu(kind, train, workspace, tone_corpus, monkeypatch):
    run = workspace(kind, **train, precision="auto", epochs=10, lr=4e-3, batch_size=2).run("train", "evaluate")
    assert run.summary()["settings"]["precision"] != "fp32"
    scored = sorted(row["hypothesis_final"] for row in run.predictions() if row["split"] == "test")
    assert any(scored)
    for device in ("cuda", "cpu"):
        monkeypatch.setenv("ALLOGRAPH_DEVICE", device)
        model = allograph.load(run.paths.model)
        assert sorted(model.transcribe(tone_corpus / f"test{n}.wav") for n in range(5)) == scored


@pytest.mark.parametrize(
    ("kind", "train"),
    [
        ("wav2vec2", {"method": "probe", "precision": "fp16"}),
        ("wav2vec2", {"method": "full", "head_steps": 3, "precision": "fp16", "optimizer_state": "bf16"}),
        ("w2v-bert", {"method": "lora", "head_steps": 0, "precision": "bf16", "gradient_checkpointing": True}),
        ("whisper", {"method": "full", "precision": "fp16", "optimizer": "adafactor", "accumulation": 2}),
    ],
)
def test_a_stopped_run_resumes(kind, train, workspace, capsys):
    unbroken, run = workspace(kind, **NOISY, **train).run("train"), workspace(kind, **NOISY, **train)
    run_out_of_memory(run, 5)
    run.run("train")
    assert "Continuing from step 4 " in capsys.readouterr().err
    assert_same_losses(run, unbroken)


def test_a_full_gpu_is_recognised(workspace, monkeypatch):
    monkeypatch.setattr(stepper.Stepper, "clip", lambda _: torch.empty(2**42, dtype=torch.uint8, device="cuda"))
    with pytest.raises(UserError, match="Out of memory"):
        workspace("wav2vec2").run("train")


def test_two_processes_take_the_same_steps_as_one(workspace):
    pairs = [[workspace(kind, **PLAIN | train) for _ in range(2)] for kind, train in CASES]
    launch([*TORCHRUN, "--nproc-per-node=2"], [(two, {}) for _, two in pairs], BACKEND="gloo")
    for one, two in pairs:
        assert set(steps_of(two)) == {"DistributedDataParallel Parameter cuda"}
        assert_same_losses(two, one.run("train"))


@pytest.mark.parametrize(("precision", "rel"), [("fp32", 1e-3), ("bf16", 2e-2), ("fp16", 2e-2)])
def test_fsdp_as_documented_takes_the_same_steps(precision, rel, workspace, tmp_path):
    cases = [*CASES, ("whisper", {"method": "lora"})]
    pairs = [[workspace(kind, **PLAIN | train, precision=precision) for _ in range(2)] for kind, train in cases]
    config = tmp_path / "fsdp.yaml"
    config.write_text(f"compute_environment: LOCAL_MACHINE\nnum_processes: 1\nmain_process_port: 0\n{FSDP}")
    launch(["-m", "accelerate.commands.launch", "--config_file", config], [(sharded, {}) for _, sharded in pairs])
    for one, sharded in pairs:
        assert all("DTensor cuda" in step for step in steps_of(sharded))
        assert_same_losses(sharded, one.run("train"), rel)
