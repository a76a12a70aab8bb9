"""How well a trained model aligns, times words and finds wrong transcripts.

python -m benchmarks.alignment MODEL PART...

MODEL is trained on qu-killkan/ten-minutes.tsv, except that `words` also takes a Czech one.
"""

import argparse
import ctypes
import itertools
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile
import soxr

from allograph.annotation.transcript import Word
from allograph.audio.files import SAMPLE_RATE, read_audio
from allograph.corpus.clips import Clip
from allograph.inference import forced_segmentation, suspects
from allograph.inference.alignment import Alignment, Emissions, align, align_emissions, emissions_of
from allograph.inference.engine import over_clips
from allograph.inference.typed_text import typed_words
from allograph.models.devices.hardware import best_device
from allograph.models.saved import SavedModel, open_model
from allograph.text.espeak import library
from allograph.text.spelling import Spelling
from benchmarks import harness
from benchmarks.corpora import SPEECH

TOLERANCE = 0.2
SPLITS = {"qu": SPEECH / "qu-killkan" / "ten-minutes.tsv", "cs": SPEECH / "cs-fillets" / "split.tsv"}


class Said(NamedTuple):
    text: str
    start: float | None = None
    end: float | None = None
    """None for a sentence that is not in the recording."""


Spoken = tuple[np.ndarray, list[Said]]


class Heard:
    """One recording, encoded once for many texts."""

    def __init__(self, saved: SavedModel, waveform: np.ndarray) -> None:
        self.saved, self.units = saved, [unit for unit in saved.config.units if unit != " "]
        self.emissions = emissions_of(saved, [waveform], self.units, None)

    def align(self, said: Sequence[Said], emissions: Emissions | None = None) -> Alignment:
        typed = typed_words(" ".join(sentence.text for sentence in said), self.saved, None)
        return align_emissions(emissions or self.emissions, self.units, typed)


def table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", quoting=3, keep_default_na=False)


def episode() -> tuple[np.ndarray, list[Said]]:
    folder = SPEECH / "qu-killkan-long"
    rows = table(folder / "segments.tsv")
    return read_audio(folder / rows.path[0]), [Said(*row) for row in rows[["text", "start", "end"]].to_numpy()]


def judge(name: str, alignment: Alignment, said: Sequence[Said]) -> None:
    words = iter(aligned.word for aligned in alignment.words)
    inside, both_ends, unspoken = [], [], []
    for text, start, end in said:
        own = [next(words) for _ in text.split()]
        timed = [word for word in own if isinstance(word, Word)]
        if start is None or end is None:
            unspoken += [not isinstance(word, Word) for word in own]
            continue
        early, late = (start - timed[0].start, timed[-1].end - end) if timed else (np.inf, np.inf)
        inside.append(max(early, late) <= TOLERANCE)
        both_ends.append(max(abs(early), abs(late)) <= TOLERANCE)
    print(
        f"{name}: of {len(inside)} sentences {np.mean(inside):.1%} lie within {TOLERANCE} s of their segments, and "
        f"{np.mean(both_ends):.1%} have both ends that near its ends; "
        f"{sum(not isinstance(aligned.word, Word) for aligned in alignment.words)} words not placed"
        + (f"; {np.mean(unspoken):.1%} of {len(unspoken)} unspoken words marked" if unspoken else "")
    )


def sentences(saved: SavedModel) -> None:
    waveform, said = episode()
    chance = random.Random(0)
    others = [Said(text) for text in table(SPLITS["qu"]).text if text not in {sentence.text for sentence in said}]
    noise = np.random.default_rng(0).normal(0, waveform.std() / 10 ** (15 / 20), len(waveform)).astype(np.float32)
    for name, audio in (("Clean", waveform), ("White noise at 15 dB", waveform + noise)):
        heard = Heard(saved, audio)
        tenth = set(chance.sample(range(len(said)), len(said) // 10))
        texts = {
            "whole text": said,
            "a tenth removed": [sentence for at, sentence in enumerate(said) if at not in tenth],
            "a tenth replaced": [chance.choice(others) if at in tenth else each for at, each in enumerate(said)],
            "only the last tenth": said[-len(tenth) :],
            "80 unspoken sentences first": [*others[:80], *said],
        }
        for change, text in texts.items():
            judge(f"{name}, {change}", heard.align(text), text)
        wrong = heard.align(others[:150]).words
        print(f"{name}, another text: {np.mean([word.placed is None for word in wrong]):.1%} of its words not placed")
        found = forced_segmentation.confident(heard.align(said))
        print(f"{name}, harvested: {len(found.stretches)} clips; words left out: {dict(found.left_out)}")
    scaling(heard, said)


def scaling(heard: Heard, said: Sequence[Said]) -> None:
    one = heard.emissions
    for copies in (1, 5, 10):
        repeated = one._replace(
            scores=np.tile(one.scores, (copies, 1)),
            quiet=np.tile(np.resize(one.quiet, 2 * len(one.scores)), copies),
            seconds=copies * len(one.scores) * one.frame_seconds,
        )
        step = repeated.seconds / copies
        text = [Said(t, s + n * step, e + n * step) for n in range(copies) for t, s, e in said if s and e]
        before = time.process_time()
        alignment = heard.align(text, repeated)
        seconds, peak = time.process_time() - before, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        judge(
            f"{repeated.seconds / 60:.0f} minutes, {seconds:.1f} CPU s beyond encoding, {peak:.2f} GB", alignment, text
        )


def elicitation(saved: SavedModel) -> None:
    """The listed starts are a silence detector's, so a word counts as found if it starts within half a second."""
    folder = SPEECH / "chr-feeling-long"
    rows = table(folder / "segments.tsv").query("lang == 'chr'")
    aligned = iter(align(saved, [read_audio(folder / rows.path.iloc[0])], " ".join(rows.text)).words)
    firsts = [[next(aligned).word for _ in text.split()][0] for text in rows.text]  # noqa: RUF015
    timed = [(word, abs(word.start - at) <= 0.5) for word, at in zip(firsts, rows.start, strict=True) if word.start]
    wrong = [word for word, right in timed if not right]
    print(
        f"Cherokee: of {len(firsts)} words {len(timed) - len(wrong)} are right, {len(firsts) - len(timed)} not placed, "
        f"and {len(wrong)} misplaced, {sum(word.confidence < 0.5 for word in wrong)} of those marked as doubtful"
    )


class Event(ctypes.Structure):
    """espeak_EVENT."""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("kind", "message", "position", "length", "milliseconds", "sample")),
        *((name, ctypes.c_void_p) for name in ("user_data", "id")),
    )


def spoken(text: str, voice: str) -> tuple[np.ndarray, list[float]]:
    """espeak's speech, and the times at which it says that each word starts."""
    chunks, starts = [], []

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.POINTER(Event))
    def collect(samples: int, count: int, events: Sequence[Event]) -> int:
        chunks.append(ctypes.string_at(samples, 2 * count) if samples else b"")
        for event in events:
            if not event.kind:
                break
            starts.extend([event.milliseconds / 1000] if event.kind == 1 else [])
        return 0

    espeak = library()
    espeak.espeak_SetSynthCallback(collect)
    espeak.espeak_SetVoiceByName(voice.encode())
    espeak.espeak_Synth(text.encode(), ctypes.c_size_t(len(text.encode()) + 1), 0, 1, 0, 1, None, None)
    samples = np.trim_zeros(np.frombuffer(b"".join(chunks), np.int16), "b") / np.float32(32768)
    return soxr.resample(samples, 22_050, SAMPLE_RATE), starts


def synthetic(lang: str, split: str) -> Iterator[Spoken]:
    for text in map(Spelling(lang), table(SPLITS[lang]).query("split == @split").text[:60]):
        samples, starts = spoken(text, lang)
        # espeak runs some short words together.
        if len(starts) == len(text.split()):
            yield samples, list(map(Said, text.split(), starts, [*starts[1:], len(samples) / SAMPLE_RATE]))


def recorded(saved: SavedModel, name: str, rows: pd.DataFrame) -> Iterator[Spoken]:
    """Real clips, with the times that the model gives their words when it hears each clip alone."""
    for path, text in zip(rows.path, rows.text, strict=True):
        samples = read_audio(SPEECH / name / path)
        found = [aligned.word for aligned in align(saved, [samples], saved.spelling(text)).words]
        if all(isinstance(word, Word) for word in found):
            yield samples, [Said(word.word, word.start, word.end) for word in found]


def joined(clips: Iterable[Spoken], noise_db: float) -> tuple[np.ndarray, list[list[Said]]]:
    """One recording with pauses of 0.3 to 1.5 s and white noise so far below the speech, and each clip's words."""
    rng, parts, said = np.random.default_rng(0), [], []
    for samples, own in clips:
        parts.append(np.zeros(round(rng.uniform(0.3, 1.5) * SAMPLE_RATE), np.float32))
        offset = sum(map(len, parts)) / SAMPLE_RATE
        said.append([Said(text, start + offset, end + offset) for text, start, end in own])
        parts.append(samples * 0.05 / samples.std())
    waveform = np.concatenate([*parts, parts[0]])
    return waveform + rng.normal(0, 0.05 / 10 ** (noise_db / 20), len(waveform)).astype(np.float32), said


def judge_words(heard: Heard, said: Sequence[Sequence[Said]]) -> None:
    """With a line for each sentence, with every second pause inside a sentence, and with no sentences at all."""
    truth = [word for sentence in said for word in sentence]
    lines = [" ".join(word.text for word in sentence) for sentence in said]
    for name, ends in (("Sentences", "\n"), ("Pauses inside sentences", " \n"), ("No sentences", " ")):
        text = "".join(line + end for line, end in zip(lines, itertools.cycle(ends)))
        found = [aligned.word for aligned in heard.align([Said(text)]).words]
        pairs = [(word[1:3], true[1:]) for word, true in zip(found, truth, strict=True) if isinstance(word, Word)]
        errors = abs(np.array([np.subtract(*pair) for pair in pairs]))
        print(
            f"{name}: {len(pairs)} of {len(truth)} words placed. Median error {1000 * np.median(errors):.0f} ms; "
            f"{(errors > 0.5).mean():.1%} of edges are more than 0.5 s off"
        )


def words(saved: SavedModel) -> None:
    """In the model's own language, and in ones that it has never heard."""
    cases = {f"synthetic {lang}": partial(synthetic, lang, "test") for lang in SPLITS}
    for name in ("cs-commonvoice", "pl-commonvoice", "it-commonvoice"):
        cases[name] = partial(recorded, saved, name, table(SPEECH / name / "manifest.tsv")[-40:])
    for name, clips in cases.items():
        waveform, said = joined(clips(), noise_db=25)
        print(f"{name}:")
        judge_words(Heard(saved, waveform), said)


def spoilt(texts: Sequence[str], seed: int) -> tuple[list[str], set[int]]:
    """A twentieth of the texts swapped among themselves or cut in half, and which those are."""
    chosen = random.Random(seed).sample([at for at, text in enumerate(texts) if " " in text], len(texts) // 20)
    swapped, changed = chosen[::2], list(texts)
    for at, other in zip(swapped, [*swapped[1:], swapped[0]], strict=True):
        changed[at] = texts[other]
    for at in chosen[1::2]:
        changed[at] = " ".join(texts[at].split()[: len(texts[at].split()) // 2])
    return changed, set(chosen)


def wrong_transcripts(saved: SavedModel) -> None:
    rows = table(SPLITS["qu"])
    rows["text"], wrong = spoilt(list(rows.text), 0)
    clips = [
        Clip(str(at), row.split, row.text, path=row.path, folder=SPLITS["qu"].parent) for at, row in rows.iterrows()
    ]
    order = np.argsort(suspects.scores(over_clips(partial(suspects.signs_of, saved), clips, "Listening")))[::-1]
    found = wrong.intersection(order[: len(clips) // 10].tolist())
    print(f"{len(found)} of {len(wrong)} wrong transcripts are in the top tenth of {len(clips)}")


def spoilt_manifest(_: SavedModel) -> None:
    """For training a model on the texts that `suspects` looks for."""
    rows = table(SPLITS["qu"])
    rows["text"], rows["path"] = spoilt(list(rows.text), 0)[0], [SPLITS["qu"].parent / path for path in rows.path]
    rows.to_csv(sys.stdout, sep="\t", index=False, quoting=3)


def hour(folder: Path) -> None:
    """The whole command, encoding included."""
    waveform, said = episode()
    copies = round(3600 * SAMPLE_RATE / len(waveform))
    with tempfile.TemporaryDirectory() as name:
        work = Path(name) / "hour"
        work.mkdir()
        soundfile.write(work / "hour.flac", np.tile(waveform, copies), SAMPLE_RATE)
        (work / "hour.txt").write_text("\n".join(sentence.text for sentence in said * copies), encoding="utf-8")
        command = [sys.executable, "-m", "allograph", "align", str(folder.resolve()), "hour.flac", "--format", "elan"]
        cost = harness.measure(command, work, PYTHONPATH=str(harness.ROOT))
    print(f"An hour: {cost.seconds:.0f} s, {cost.cpu_seconds:.0f} CPU s, {cost.peak_gb:.2f} GB")


PARTS = {
    "sentences": sentences,
    "elicitation": elicitation,
    "words": words,
    "suspects": wrong_transcripts,
    "spoilt-manifest": spoilt_manifest,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("parts", nargs="+", choices=[*PARTS, "hour"])
    arguments = parser.parse_args()
    saved = open_model(arguments.model, best_device())
    for part in arguments.parts:
        if part == "hour":
            hour(arguments.model)
        else:
            PARTS[part](saved)


if __name__ == "__main__":
    main()
