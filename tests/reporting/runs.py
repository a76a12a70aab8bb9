"""The files that the report stage reads, made from given transcripts."""

import numpy as np

from allograph.audio.store import as_pcm, pcm_digest, write_pack
from allograph.core.storage import write_json, write_jsonl, write_text
from allograph.corpus.clips import Clip, write_clips
from allograph.scoring.summary import summarise
from allograph.settings.params import Params
from allograph.settings.run import Paths, Run
from stages.report import main

CURVES = "step,epoch,train_loss,valid_loss,valid_cer,valid_wer,lr\n10,1,2.5,2.7,0.9,1.0,0.001\n20,2,0.5,,0.2,0.6,\n"


def predictions(pairs, split="test", **extra):
    return [
        {"id": f"{split}-clip-{n:02}", "split": split, "speaker": None, "seconds": 0.5 + n / 100}
        | {"reference": reference, "native": reference, "hypothesis": hypothesis, **extra}
        for n, (reference, hypothesis) in enumerate(pairs)
    ]


def write_report(root, rows, params=None, **changes):
    """Run the stage. `corpus`, `text`, `vocab` and `train` change those stages' summaries."""
    run = Run(Params.model_validate(params or {}), Paths.under(root))
    paths = run.paths
    summaries = {
        paths.corpus / "summary.json": {
            **{"layout": "manifest", "synthetic": False, "read": 52, "kept": 50, "dropped": {"no audio": 2}},
            "splits": {"train": {"clips": 50, "seconds": 300, "speakers": 2, "origin": "given"}},
            **{"audit": [], "notes": [], "private_notes": [], "public": True},
        },
        paths.text / "summary.json": {"unconverted": {}, "notes": []},
        paths.vocab / "stats.json": {
            **{"graphemes": 26, "entropy_bits": 4.123456, "graphemes_per_second": 11.5, "units": 27},
            **{"unseen": {}, "rare": {}},
        },
        paths.train / "summary.json": {
            **{"model": "org/model", "revision": "abc", "method": "probe", "settings": {"lr": 0.001}, "clips": 50},
            **{"left_out": {}, "steps": 20, "best_step": 20, "learned": True, "warnings": []},
        },
    }
    for path, summary in summaries.items():
        summaries[path] = summary | changes.get(path.parent.name, {})
        write_json(path, summaries[path], version=1)
    trained = summaries[paths.train / "summary.json"]["steps"]
    write_text(paths.train / "curves.csv", CURVES if trained else CURVES.splitlines(keepends=True)[0])
    write_jsonl(paths.eval / "predictions.jsonl", rows)
    write_json(paths.eval / "metrics.json", summarise(rows, run.params.lang, run.params.script), version=1)
    tones = [as_pcm(np.sin(np.arange(round(row["seconds"] * 16000), dtype="f") / 9)) for row in rows]
    # A pack cannot be empty.
    tones = tones or [as_pcm(np.zeros(160, "f"))]
    pack = write_pack(paths.corpus, list(map(pcm_digest, tones)), tones)
    stored = zip(rows, pack.offsets(), pack.digests, strict=False)
    clips = [Clip(r["id"], r["split"], "", None, r["seconds"], pack.path, at, digest=name) for r, at, name in stored]
    write_clips(paths.corpus, clips)
    main(run)
    return paths.reports
