"""Real CPU processes, started as `dvc repro` starts them."""

import json

import pytest
import torch
from safetensors.torch import load_file

from allograph.models.folder import TUNED_DECODER
from tests.workspace import PREPARE, finished

pytestmark = pytest.mark.slow

# No dropout or masks, whose random numbers depend on how a batch is divided. 24 clips in fives leave a batch of four.
PLAIN = {"epochs": 1, "lr": 1e-3, "hidden_dropout": 0.0, "final_dropout": 0.0, "mask_time": 0.0, "mask_feature": 0.0}
PLAIN |= {"speeds": [1.0], "whisper_padding": "full", "batch_size": 5, "stretch": 0.0, "consistency": 0.0}
CASES = [
    ("wav2vec2", {"method": "probe"}),
    ("wav2vec2", {"method": "full", "head_steps": 2}),
    ("whisper", {"method": "full"}),
]
TORCHRUN = ["-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
TORCHRUN += ["--local-addr=127.0.0.1"]


def assert_same_training(left, right, rel=1e-4, atol=1e-4):
    assert left.curve()[-1]["train_loss"] == pytest.approx(right.curve()[-1]["train_loss"], rel=rel)
    assert left.curve()[-1]["valid_loss"] == pytest.approx(right.curve()[-1]["valid_loss"], rel=10 * rel)
    # Softmax ignores a bias on the keys, so its gradient is rounding noise, which Adam scales up.
    weights = [{name: w for name, w in run.weights().items() if "k_proj.bias" not in name} for run in (left, right)]
    torch.testing.assert_close(*weights, rtol=0, atol=atol)


def launch(launcher, jobs, **variables):
    """`jobs` are workspaces, each with the options of tests.training.launched."""
    listed = json.dumps([{"folder": str(run.folder), **options} for run, options in jobs])
    return finished(jobs[0][0].start(*launcher, "-m", "tests.training.launched", listed, **variables))


def steps_of(run):
    return json.loads((run.folder / "steps.json").read_text())


@pytest.mark.parametrize(("kind", "train"), CASES)
def test_accumulation_equals_one_large_batch(kind, train, workspace):
    large = workspace(kind, **PLAIN | train | {"batch_size": 6, "steps": 3}).run("train")
    assert_same_training(
        workspace(kind, **PLAIN | train | {"batch_size": 2, "accumulation": 3, "steps": 3}).run("train"), large
    )


def test_two_processes_take_the_same_steps_as_one_whether_they_copy_or_shard(workspace, tmp_path, monkeypatch):
    def pair(kind, train):
        return workspace(kind, **PLAIN | train).run("train"), workspace(kind, **PLAIN | train)

    # With 23 clips to a batch, one process has none at the second step.
    copied = [pair(*case) for case in [*CASES[:2], ("whisper", {"method": "full", "batch_size": 23})]]
    copied.append(pair("xls-r", {"method": "probe", "tuned_layers": 1, "epochs": 2}))
    decoders = [workspace("whisper", **PLAIN, tuned_layers=1, tuned_epochs=1).set(lang="qu") for _ in range(2)]
    copied.append((decoders[0].run(*PREPARE, "train"), decoders[1].run(*PREPARE)))
    sharded = [pair(*case) for case in CASES[1:]]
    half = pair("whisper", {"method": "full", "precision": "bf16", "batch_size": 1, "steps": 2, "lr": 1e-4})
    masked = workspace("wav2vec2", **PLAIN | {"method": "full", "head_steps": 0, "mask_feature": 0.2})
    twice = workspace("whisper", **PLAIN | {"method": "full", "steps": 2, "whisper_padding": "sampled"})
    jobs = [(two, {}) for _, two in copied] + [(masked, {}), (twice, {"twice": True}), (half[1], {"sharded": True})]
    jobs += [(two, {"sharded": True, "stop_at": stop_at}) for _, two in sharded for stop_at in (3, None)]
    output = launch([*TORCHRUN, "--nproc-per-node=2"], jobs, ALLOGRAPH_CACHE=str(tmp_path / "cold"))

    assert output.count("on 2 x cpu") == len(jobs)
    assert output.count("Stopped at step 4 of 5") == output.count("Continuing from step 4") == 2
    for one, two in [*copied, *sharded]:
        assert_same_training(two, one)
    assert set(steps_of(copied[-1][1])) == {"DistributedDataParallel Parameter cpu"}
    torch.testing.assert_close(*(load_file(run.paths.model / TUNED_DECODER) for run in decoders), rtol=0, atol=1e-4)
    assert_same_training(*half, rel=1e-3)
    assert all("DTensor" in step for _, two in [*sharded, half] for step in steps_of(two))
    assert steps_of(masked) == ["DistributedDataParallel Parameter cpu"] * 5
    assert steps_of(twice) == ["DistributedDataParallel Parameter cpu"] * 4


def test_a_configuration_starts_its_processes_and_they_score_every_clip_once(workspace, tmp_path, monkeypatch):
    run = workspace("wav2vec2", method="full", vocabulary="extend", epochs=2).set(evaluate={"untrained": True})
    alone = run.run("train", "evaluate").predictions()
    (run.paths.eval / "predictions.jsonl").unlink()
    config = tmp_path / "two.yaml"
    config.write_text("distributed_type: MULTI_CPU\nnum_processes: 2\nuse_cpu: true\n")
    monkeypatch.delenv("ALLOGRAPH_LAUNCHED")
    output = finished(run.start("-m", "stages.evaluate", ACCELERATE_CONFIG_FILE=str(config)))
    assert "Using the Accelerate configuration" in output
    assert len({row["id"] for row in alone}) == 12
    assert run.predictions() == alone
