"""Cards, and outcomes with chosen error counts, for tests that need no training."""

import json
import random

from allograph.scoring.paired import ClipCounts
from allograph.scoring.rates import Edits, calibrated_errors_per_second
from allograph.study.analysis.results import Finished, SplitSize
from allograph.study.card import read_study

INTERVAL = {"": 0, "_low": -0.03, "_high": 0.03}


def card(folder, rows, name="trial", **keys):
    path = folder / f"{name}.yaml"
    rows = [{"lang": row} if isinstance(row, str) else row for row in rows]
    path.write_text(json.dumps({"corpus": ".", "rows": rows, **keys}, default=str), encoding="utf-8")
    return path


def study(folder, rows, *overrides, root=None, **keys):
    return read_study(card(folder, rows, **keys), root=root, overrides=overrides)


def clips(errors, length=40, native=True):
    metrics = ["cer", "cer_native"] if native else ["cer"]
    return [
        ClipCounts(f"clip{number}", None, 4.0, "text", "native", dict.fromkeys(metrics, (count, length)))
        for number, count in enumerate(errors)
    ]


def finished(trial, cer, graphemes=30, learned=True, seconds=None, shared=None, final=None, pairs=10):
    """Tested on twice `pairs` clips of 100 characters."""
    chance = random.Random(f"{trial.row} {trial.params.seed} {trial.fold}")
    changes = [sign * change for change in chance.choices(range(5), k=pairs) for sign in (1, -1)]
    means = {"cer": cer, "cer_native": cer} | ({} if final is None else {"cer_final": final})
    tested = [
        {
            "id": f"{trial.fold}-{number}",
            "split": "test",
            "speaker": None,
            "seconds": 4.0,
            "reference": "",
            "native": "",
        }
        | {"edits": {name: Edits(round(100 * mean) + change, length=100) for name, mean in means.items()}}
        for number, change in enumerate(changes)
    ]
    rates = {name + end: mean + step for name, mean in means.items() for end, step in INTERVAL.items()}
    if (per_second := calibrated_errors_per_second(cer, 2000, 80)) is not None:
        rates["errors_per_second"] = per_second
    train = SplitSize(seconds or trial.params.data.train_seconds or 3600, 50, 5)
    return Finished(
        trial=trial,
        rates=rates,
        clips=tested,
        learned=learned,
        splits={"train": train, "test": SplitSize(800, len(tested), 0)},
        fingerprint=f"{trial.params.lang} {trial.fold} {train.seconds}",
        synthetic=False,
        public=False,
        shared=shared or {},
        speakers_unknown=False,
        graphemes=graphemes,
        entropy_bits=4 + graphemes / 100,
        unseen_share=0,
        revision="r" * 40,
        resolved=trial.params.train.model_dump(),
        left_out={},
    )
