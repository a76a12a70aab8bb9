"""What `auto` chooses for the hours of speech and the device."""

import json

import pytest

from allograph.models.pretrained.finding import Pretrained
from allograph.models.recipe import Task, resolve_recipe
from allograph.settings.train import TrainSettings

XLS_R = {"model_type": "wav2vec2", "hidden_size": 1024, "num_hidden_layers": 24}
WHISPER = {"model_type": "whisper", "d_model": 1280, "encoder_layers": 32, "decoder_layers": 4, "vocab_size": 51866}


@pytest.fixture
def resolve(tmp_path):
    def recipe(config, hours, gigabytes=None, **train):
        (tmp_path / "config.json").write_text(json.dumps(config))
        task = Task(hours, on_cpu=False, device_bytes=gigabytes * 1e9) if gigabytes else Task(hours)
        return resolve_recipe(TrainSettings(**train), Pretrained.of_folder(tmp_path), "bf16", task)

    return recipe


@pytest.mark.parametrize(
    ("config", "hours", "gigabytes", "train", "method"),
    [
        (XLS_R, 100, None, {}, "probe"),
        (XLS_R, 1, 80, {}, "probe"),
        (XLS_R, 100, 16, {}, "full"),
        (WHISPER, 100, 80, {}, "full"),
        (WHISPER, 100, 16, {}, "lora"),
        (WHISPER, 100, 80, {"lm_text": "more.txt"}, "probe"),
        (XLS_R, 100, 80, {"tuned_layers": 2}, "probe"),
    ],
)
def test_the_method_follows_the_hours_and_the_device(resolve, config, hours, gigabytes, train, method):
    assert resolve(config, hours, gigabytes, **train).resolved()["method"] == method


@pytest.mark.parametrize("gigabytes", [None, 80])
@pytest.mark.parametrize("hours", [100, 1000])
def test_many_hours_get_large_batches_a_bounded_number_of_updates_and_early_stopping(resolve, hours, gigabytes):
    recipe, brief = resolve(XLS_R, hours, gigabytes), resolve(XLS_R, 10, gigabytes)
    steps_per_epoch = round(hours * 3600 / recipe.batch_seconds)
    chosen, total = recipe.scheduled_for(steps_per_epoch).resolved(), recipe.total_steps(steps_per_epoch)
    assert chosen["batch_seconds"] > 16 * 8
    assert 5000 < total < 100_000
    assert total / chosen["eval_steps"] >= 20
    assert chosen["patience"] == 8
    assert chosen["lr"] < brief.lr
    assert "auto" not in chosen.values()


def test_ten_minutes_are_validated_every_epoch_and_what_the_user_set_stands(resolve):
    auto = resolve(XLS_R, 1 / 6).scheduled_for(60)
    assert (auto.epochs, auto.batch_seconds, auto.lr, auto.eval_steps, auto.patience) == (20, 12, 3e-3, 60, None)
    given = {"epochs": 3, "batch_seconds": 5.0, "lr": 0.1, "eval_steps": None, "patience": None}
    assert given.items() <= resolve(XLS_R, 1000, 80, **given).scheduled_for(9000).resolved().items()


def test_a_smaller_gpu_takes_the_same_updates_in_smaller_passes(resolve):
    small, large = (resolve(XLS_R, 1000, gigabytes) for gigabytes in (16, 80))
    assert small.resolved() == large.resolved()
    assert 30 < small.pass_seconds < large.pass_seconds / 5
