"""Training with a feature cache that is large, too small, damaged, or full of something else."""

import sys

import pytest
import torch
from safetensors.torch import load

from allograph.core import cache, import_closure
from allograph.models.probe import source
from allograph.models.probe.encoder import FrozenEncoder
from allograph.models.whisper import passes
from tests import tiny
from tests.models.test_tuned_paths import built
from tests.workspace import PREPARE

TUNED = {"epochs": 2, "tuned_layers": 1, "tuned_epochs": 1, "speeds": [0.9, 1.0]}


def files(root):
    return set(root.glob("features/*/*/*.features"))


def of_training(root):
    return {path for path in files(root) if "-" in path.stem}


def size(paths):
    return sum(path.stat().st_size for path in paths)


@pytest.mark.parametrize(("kind", "train"), [("whisper", TUNED), ("wav2vec2", {"method": "full", "epochs": 2})])
def test_a_cache_too_small_gives_the_same_weights_and_evaluate_evicts_none_of_them(
    kind, train, workspace, tmp_path, monkeypatch, capsys
):
    roomy = workspace(kind, **train).run("train")
    assert not any("padding" in load(path.read_bytes()[:-4]) for path in of_training(tmp_path / "cache"))
    assert "cache is full" not in capsys.readouterr().err
    limit, small = size(of_training(tmp_path / "cache")) / 4, tmp_path / "small"
    monkeypatch.setenv("ALLOGRAPH_CACHE", str(small))
    monkeypatch.setenv("ALLOGRAPH_CACHE_GB", str(limit / 1e9))
    cramped = workspace(kind, **train).run("train")
    assert capsys.readouterr().err.count("cache is full") == 1
    assert cramped.curve() == roomy.curve()
    torch.testing.assert_close(cramped.weights(), roomy.weights(), rtol=0, atol=0)
    kept = of_training(small)
    cramped.run("evaluate")
    assert limit / 2 < size(files(small)) <= limit
    assert of_training(small) == kept


def test_a_training_makes_room_by_evicting_another_models_features(workspace, tmp_path, monkeypatch):
    stale = cache.entry("features", "other")
    (stale / "old.features").write_bytes(bytes(1_000_000))
    next((stale / cache.MARK).iterdir()).unlink()
    monkeypatch.setenv("ALLOGRAPH_CACHE_GB", "0.001")
    workspace("wav2vec2").run("train")
    assert not stale.exists()
    assert len(of_training(tmp_path / "cache")) == 24


def test_a_dask_cluster_encodes_the_training_clips_to_the_same_weights(workspace, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    train = TUNED | {"epochs": 1, "speeds": [1.0]}
    alone = workspace("w2v-bert", **train).run("train")
    monkeypatch.setenv("ALLOGRAPH_CACHE", str(tmp_path / "cold"))
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    threads = torch.get_num_threads()
    source._workers_parts.cache_clear()
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **local) as cluster:
        monkeypatch.setenv("ALLOGRAPH_SCHEDULER", cluster.scheduler_address)
        shared = workspace("w2v-bert", **train).run("train")
    torch.set_num_threads(threads)
    assert source._workers_parts.cache_info().hits == 23
    torch.testing.assert_close(shared.weights(), alone.weights(), rtol=0, atol=0)


def test_a_damaged_feature_file_is_computed_again(workspace, tmp_path):
    first = workspace("wav2vec2").run("train")
    for number, path in enumerate(sorted(of_training(tmp_path / "cache"))[:9]):
        kept = path.read_bytes()[: number * 400]
        # A power failure can also leave the full length, ending in zeros.
        path.write_bytes(kept.ljust(path.stat().st_size * (number % 2), b"\0"))
    assert number == 8
    assert workspace("wav2vec2").run("train").curve() == first.curve()


def test_another_seed_or_script_needs_no_encoder_pass_and_no_untrained_pass(workspace, monkeypatch):
    run = (
        workspace("whisper")
        .set(lang="ru", data={"valid_clips": 2, "test_clips": 2}, evaluate={"untrained": True})
        .run(*PREPARE, "train", "evaluate")
    )
    before = run.predictions()
    monkeypatch.setattr(FrozenEncoder, "__init__", None)
    monkeypatch.setattr(passes, "encode", None)
    run.set(seed=1, script="roman", train={"lr": 1e-3}).run("convert", "vocab", "train", "evaluate")
    assert all(row["untrained"] for row in before)
    assert "cer_untrained" in run.metrics()["test"]


@pytest.mark.parametrize("method", ["probe", "full"])
@pytest.mark.parametrize("kind", ["whisper", "wav2vec2", "w2v-bert"])
def test_features_are_keyed_on_the_code_that_makes_them_and_not_on_a_loss_or_a_setting(kind, method, pretrained):
    model, ran = built(pretrained(kind), method=method), set()
    model.inputs(tiny.tones("a"))
    sys.setprofile(lambda frame, *_: ran.add((frame.f_globals.get("__name__", ""), frame.f_code.co_qualname)))
    try:
        model.inputs(tiny.tones("ab"))
    finally:
        sys.setprofile(None)
    ours = {(module, name) for module, name in ran if module.startswith("allograph.")}
    unkeyed = {name for module, name in ours if not {module, f"{module}:{name}"} & set(model.inputs_code)}
    # These only hand tensors on.
    plumbing = {
        "__init__",
        "inputs",
        "batch_inputs",
        "encoder",
        "device",
        "body",
        "collate",
        "length_mask",
        "autocast",
        "sent",
    }
    assert {name.rpartition(".")[2] for name in unkeyed} <= plumbing
    assert not [name for name in model.inputs_code if "settings" in name or name.endswith((".model", ".ctc"))]


def test_the_key_ignores_comments_and_other_definitions(tmp_path, monkeypatch):
    (package := tmp_path / "allograph").mkdir()
    monkeypatch.setattr(import_closure, "PACKAGE", package)

    def key(inputs, loss):
        (package / "net.py").write_text(f"class Net:\n def inputs(x):\n  {inputs}\n def loss(x):\n  {loss}\n")
        return cache.definitions_digest.__wrapped__(("allograph.net:Net.inputs",), ("torch",))

    assert (
        key("'Old.'; return x", "return 1")
        == key("'New.'; return x  # so", "return 2")
        != key("'Old.'; return -x", "1")
    )
