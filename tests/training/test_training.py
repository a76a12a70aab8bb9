import random

import pytest
import torch

from allograph.training.optimizers import Bf16AdamW, build_optimizer, lr_share
from allograph.training.validation import why_nothing_was_learnt
from tests.workspace import PREPARE


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [
        ("linear", [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ("cosine", [0.5, 1, 1, 0.854, 0.5, 0.146]),
        ("three-stage", [0.5, 1, 1, 1, 1, 0.224]),
        ("constant", [0.5, 1, 1, 1, 1, 1]),
    ],
)
def test_the_rate_warms_up_and_follows_its_schedule(schedule, shares):
    assert [lr_share(schedule, step, 2, 6) for step in range(6)] == pytest.approx(shares, abs=1e-3)


def test_biases_and_norms_do_not_decay(pretrained):
    from allograph.models.pretrained.finding import find_pretrained
    from allograph.models.recipe import resolve_recipe
    from allograph.settings.train import TrainSettings
    from tests.models.test_tuned_paths import built

    model, settings = built(pretrained("xls-r")), TrainSettings(method="full")
    recipe = resolve_recipe(settings, find_pretrained(str(pretrained("xls-r")), settings), "fp32")
    groups = build_optimizer(model, recipe, fused=False).param_groups
    decaying = {id(weight) for group in groups if group["weight_decay"] for weight in group["params"]}
    names = {name for name, weight in model.named_parameters() if id(weight) in decaying}
    assert "network.lm_head.weight" in names
    assert not [name for name in names if "bias" in name or "norm" in name]


def test_bf16_moments_follow_adamw():
    torch.manual_seed(0)
    weights = [torch.nn.Parameter(torch.ones(50)) for _ in range(2)]
    optimizers = [kind([w], 0.01, (0.9, 0.98)) for kind, w in zip((torch.optim.AdamW, Bf16AdamW), weights, strict=True)]
    for gradient in torch.randn(60, 50) + 0.5:
        for weight, optimizer in zip(weights, optimizers, strict=True):
            weight.grad = gradient.clone()
            optimizer.step()
    torch.testing.assert_close(*weights, atol=5e-3, rtol=0)
    assert optimizers[1].state[weights[1]]["exp_avg_sq"].dtype == torch.bfloat16


def test_early_stopping_keeps_the_best_model_not_the_last(workspace, monkeypatch):
    from allograph.training import loop

    # A rate that leaps after 60 steps ruins what was learnt.
    monkeypatch.setattr(loop, "lr_share", lambda name, step, *_: 1 if step < 60 else 1000)
    run = workspace("wav2vec2", epochs=20, batch_size=2, eval_steps=30, patience=2, best_by="loss")
    summary = run.run("train", "evaluate").summary()
    assert (summary["best_step"], summary["steps"]) == (60, 120)
    assert run.metrics()["valid"]["cer"] == pytest.approx(run.curve()[1]["valid_cer"], abs=1e-4)
    assert run.curve()[-1]["valid_cer"] > run.curve()[1]["valid_cer"]


def test_a_run_that_learnt_nothing_is_flagged_in_log_metrics_and_report(workspace, capsys):
    run = workspace("wav2vec2", lr=1e-9).run("train", "evaluate", "report")
    assert "has learnt nothing" in capsys.readouterr().err
    assert '"learned": false' in (run.paths.reports / "metrics.json").read_text()
    assert "learnt nothing" in (run.paths.reports / "report.md").read_text()


def test_a_plateau_and_chance_are_flagged_although_the_output_is_not_blank():
    chance = random.Random(0)
    references, noise = (["".join(chance.choices("abcdefgh", k=30)) for _ in range(21)] for _ in range(2))
    labels = [list(text.encode()) for text in references]
    assert "guessing" in why_nothing_was_learnt(2.0, labels, references, noise)
    assert "chance" in why_nothing_was_learnt(0.01, labels, references, noise)
    half_right = [right[:15] + wrong[15:] for right, wrong in zip(references, noise, strict=True)]
    assert why_nothing_was_learnt(0.5, labels, references, half_right) is None


@pytest.mark.parametrize(("kind", "lang"), [("whisper", "kab"), ("wav2vec2", "en"), ("hubert", "en")])
def test_there_is_no_untrained_score_for_text_that_the_model_cannot_write(kind, lang, workspace):
    run = workspace(kind).set(lang=lang, evaluate={"untrained": True}).run(*PREPARE, "train", "evaluate")
    assert "cer_untrained" not in run.metrics()["test"]


def test_the_untrained_score_is_that_of_the_checkpoint_evaluated_alone(workspace):
    few = {"data": {"valid_clips": 2, "test_clips": 3}, "evaluate": {"untrained": True}}
    beside = workspace("whisper").set(**few).run(*PREPARE, "train", "evaluate")
    alone = workspace("whisper", epochs=0).set(**few).run(*PREPARE, "train", "evaluate")
    assert beside.metrics()["test"]["cer_untrained"] == alone.metrics()["test"]["cer_final"]


def test_tensorboard_and_wandb_get_losses_norms_and_predictions(workspace, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from tests.workspace import finished

    run = workspace("xls-r", method="full", head_steps=0, batch_size=2, trackers=["tensorboard", "wandb"])
    run.set(train={"track_transcripts": True})
    private = {f"WANDB_{kind}_DIR": str(tmp_path / "wandb") for kind in ("CONFIG", "CACHE", "DATA")}
    finished(run.start("-m", "stages.train", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", **private))
    events = EventAccumulator(str(next(tmp_path.glob("logs/**/events.out*")))).Reload()
    names = ["train/loss", "train/lr", "valid/cer", "parameter_norm/all", "gradient_norm/wav2vec2.encoder.layers.1"]
    assert set(names) <= set(events.Tags()["scalars"])
    assert events.Scalars("valid/cer")[0].value == pytest.approx(run.curve()[0]["valid_cer"], abs=1e-4)
    assert "predictions/text_summary" in events.Tags()["tensors"]
    offline = next(tmp_path.glob("logs/wandb/offline-run*"))
    assert all(name.encode() in next(offline.glob("*.wandb")).read_bytes() for name in names)
    assert list(offline.glob("**/predictions*.table.json"))


def test_a_tracker_gets_no_transcripts_of_a_private_corpus_unless_asked(workspace, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    workspace("hubert", steps=1, trackers=["tensorboard"]).run("train")
    tags = EventAccumulator(str(next(tmp_path.glob("logs/**/events.out*")))).Reload().Tags()
    assert "valid/cer" in tags["scalars"]
    assert not tags["tensors"]
