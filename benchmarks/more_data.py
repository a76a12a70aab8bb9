"""What other material adds to a few transcribed minutes: `python -m benchmarks.more_data EXPERIMENT ...`."""

import argparse
import csv
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import soundfile

from allograph.audio.augmentation import Augmenter, View
from allograph.audio.files import SAMPLE_RATE, read_audio
from allograph.core.storage import digest
from benchmarks.corpora import SPEECH
from benchmarks.harness import PREPARE, machine, read, run_stages

TEN_MINUTES = {
    "qu": SPEECH / "qu-killkan/ten-minutes.tsv",
    "und": SPEECH / "tusom-tusom2021/ten-minutes.tsv",
    "cs": SPEECH / "cs-fillets/split.tsv",
}
TEN_LANGUAGES = ["pl", "ru", "de", "nl", "fr", "it", "hu", "lt", "eu", "id"]


class Lab:
    def __init__(self, root: Path, langs: list[str]) -> None:
        self.root, self.langs = root, langs

    def run(self, name: str, lang: str, sources: list[dict[str, Any]], **params: Any) -> Path:
        """Train and score, print a row, and give the model's folder."""
        folder = self.root / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "card.yaml").write_text(json.dumps({"sources": sources}, default=str), encoding="utf-8")
        params = {"lang": lang, "corpus": "card.yaml", "evaluate": {"untrained": False}, **params}
        costs = run_stages(folder, self.root / "cache", params, (*PREPARE, "train", "evaluate"))
        splits = {split: found for split, found in read(folder / "data/eval/metrics.json").items() if split != "format"}
        scores = "; ".join(f"{split} {found['cer']:.3f}, {found['cer_final']:.3f}" for split, found in splits.items())
        train, peak = costs["train"], max(cost.peak_private_gb for cost in costs.values())
        print(f"| {name} | {scores} | {train.seconds:.0f} | {train.cpu_seconds:.0f} | {peak:.1f} |", flush=True)
        return folder / "data/model"


def common_voice(lang: str, **keys: Any) -> dict[str, Any]:
    return {"path": SPEECH / f"{lang}-commonvoice/manifest.tsv", "lang": lang, **keys}


def neighbours(lab: Lab) -> None:
    """Three minutes of Czech alone, with Polish, and with Indonesian as a control."""
    czech, data = common_voice("cs", train_seconds=180), {"valid_fraction": 0.15, "test_fraction": 0.4}
    lab.run("cs-alone", "cs", [czech], data=data)
    for helper in ("pl", "id"):
        lab.run(f"cs-with-{helper}", "cs", [czech, common_voice(helper, role="train")], data=data)


def joint_start(lab: Lab) -> None:
    """The same Czech, from a model of ten other languages. `neighbours` gives the run that starts from none."""
    sources = [common_voice(lang, train_seconds=180) for lang in TEN_LANGUAGES]
    parent = lab.run("ten-languages", "pl", sources)
    czech, data = common_voice("cs", train_seconds=180), {"valid_fraction": 0.15, "test_fraction": 0.4}
    lab.run("cs-from-ten", "cs", [czech], data=data, train={"start_from": parent})


def continuing(lab: Lab) -> None:
    """Ten more minutes of Kichwa, from the model of the first ten and afresh. Both find only those ten in the cache."""
    first = {"path": TEN_MINUTES["qu"]}
    known = {row["path"] for row in _rows(TEN_MINUTES["qu"])}
    others = [row for row in _rows(SPEECH / "qu-killkan/all-training.tsv") if row["path"] not in known]
    more = {"path": _write(lab.root / "more.tsv", others, SPEECH / "qu-killkan"), "role": "train", "train_seconds": 600}
    parent = lab.run("qu-first-ten", "qu", [first])
    shutil.copytree(lab.root / "cache", lab.root / "first-cache")
    lab.run("qu-continued", "qu", [first, more], train={"start_from": parent})
    shutil.rmtree(lab.root / "cache")
    (lab.root / "first-cache").rename(lab.root / "cache")
    lab.run("qu-afresh", "qu", [first, more])


def unlabelled(lab: Lab) -> None:
    for lang in lab.langs:
        lab.run(f"{lang}-alone", lang, [{"path": TEN_MINUTES[lang]}])
        lab.run(f"{lang}-with-tapes", lang, _with_tapes(lang))


def teacher(lab: Lab) -> None:
    """large-v3-turbo transcribes the unlabelled Czech for the default model."""
    large = lab.run("cs-turbo", "cs", [{"path": TEN_MINUTES["cs"]}], model="openai/whisper-large-v3-turbo")
    lab.run("cs-taught", "cs", _with_tapes("cs"), train={"teacher": large})


def noise(lab: Lab) -> None:
    """With and without `train.noise`, on the valid and test clips as they are and with noise added."""
    for lang in lab.langs:
        rows, folder = _rows(TEN_MINUTES[lang]), TEN_MINUTES[lang].parent
        for row in [row for row in rows if row["split"] != "train"]:
            noisy = lab.root / f"{lang}-{Path(row['path']).stem}.wav"
            waveform = Augmenter()(read_audio(folder / row["path"]), View(noise=2), digest(row["path"]))
            soundfile.write(noisy, waveform, SAMPLE_RATE, "FLOAT")
            rows.append(row | {"path": str(noisy), "split": f"test_noisy_{row['split']}"})
        sources = [{"path": _write(lab.root / f"{lang}-noisy.tsv", rows, folder)}]
        for setting in (None, "synthetic"):
            lab.run(f"{lang}-noise-{setting}", lang, sources, train={"noise": setting})


def hours(lab: Lab, amounts: tuple[float, ...] = (1, 10)) -> None:
    """Time and memory with an hour and with ten of tape, made of the unlabelled Kichwa at many speeds."""
    clips = [read_audio(SPEECH / "qu-killkan" / row["path"]) for row in _rows(SPEECH / "qu-killkan/untranscribed.tsv")]
    for amount in amounts:
        tape, count = lab.root / f"tape-{amount:g}.flac", 0
        with soundfile.SoundFile(tape, "w", SAMPLE_RATE, 1) as file:
            while file.frames < amount * 3600 * SAMPLE_RATE:
                turn, place = divmod(count := count + 1, len(clips))
                file.write(Augmenter()(clips[place], View(0.9 + turn / 100), "0").clip(-1, 1))
        lab.run(f"qu-{amount:g}-hours", "qu", [{"path": TEN_MINUTES["qu"]}, {"path": tape, "role": "unlabelled"}])


def _with_tapes(lang: str) -> list[dict[str, Any]]:
    return [
        {"path": TEN_MINUTES[lang]},
        {"path": TEN_MINUTES[lang].with_name("untranscribed.tsv"), "role": "unlabelled"},
    ]


def _rows(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def _write(table: Path, rows: list[dict[str, str]], audio_folder: Path) -> Path:
    lines = [f"{audio_folder / row['path']}\t{row['text']}\t{row['speaker']}\t{row['split']}\n" for row in rows]
    table.write_text("".join(["path\ttext\tspeaker\tsplit\n", *lines]), encoding="utf-8")
    return table


EXPERIMENTS: dict[str, Callable[[Lab], None]] = {
    experiment.__name__: experiment
    for experiment in (neighbours, joint_start, continuing, unlabelled, teacher, noise, hours)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="+", choices=list(EXPERIMENTS))
    parser.add_argument("--langs", nargs="+", choices=list(TEN_MINUTES), default=list(TEN_MINUTES))
    parser.add_argument("--keep", type=Path, help="keep runs and caches here")
    arguments = parser.parse_args()
    print(f"{machine()}\n\n| Run | `cer`, `cer_final` | Train, seconds | Of CPU | Private GB |\n{'|---' * 5}|")
    with tempfile.TemporaryDirectory() as scratch:
        root = (arguments.keep or Path(scratch)).resolve()
        root.mkdir(parents=True, exist_ok=True)
        for name in arguments.experiments:
            EXPERIMENTS[name](Lab(root, arguments.langs))


if __name__ == "__main__":
    main()
