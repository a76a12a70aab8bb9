"""How fit to keep a draft is: `python -m benchmarks.drafts MODEL`, with a model of Kichwa.

It drafts eleven minutes, and gives the file's size and how often a doubted word is wrong. Capitals and punctuation are
learnt from the training texts of each corpus and put back on its normalised valid texts.
"""

import csv
import sys
import tempfile
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from allograph.annotation.style import Habits, Punctuator
from allograph.annotation.transcript import Segment, Timeline, Word
from allograph.inference.drafting import Drafter
from allograph.text.normalizer import Normalizer
from benchmarks.corpora import SPEECH

TEXTS = {"qu": "qu-killkan/ten-minutes.tsv", "cs": "cs-fillets/split.tsv"}


def texts(table: str, split: str | None = None) -> list[str]:
    with (SPEECH / table).open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [row["text"] for row in rows if row.get("split") == split]


def punctuation(lang: str) -> None:
    normalize, punctuate = Normalizer(lang), Punctuator(texts(TEXTS[lang], "train"))
    before = after = 0
    for text in texts(TEXTS[lang], "valid"):
        plain = Segment.of(0, 1, [Word(word, 0, 1, 1) for word in normalize(text).split()])
        before += Levenshtein.distance(plain.text, text)
        after += Levenshtein.distance(punctuate(plain, normalize).text, text)
    print(f"{lang}: characters left to type for capitals and punctuation: {before} without, {after} with")


def draft(model: Path) -> None:
    normalize = Normalizer("qu")
    with tempfile.TemporaryDirectory() as folder:
        drafter = Drafter(model, habits=Habits.of([], texts(TEXTS["qu"], "train")))
        document = drafter.draft(Path(folder) / "a.eaf", SPEECH / "qu-killkan-long/clips/ch06.ogg").document
        print(f"{sum(path.stat().st_size for path in Path(folder).iterdir()) / 1e6:.2f} MB with its provenance")
    words, doubts = [word for segment in document.segments for word in segment.words], Timeline(document.doubts)
    reference = normalize(" ".join(texts("qu-killkan-long/segments.tsv"))).split()
    edits = Levenshtein.editops([normalize(word.word) for word in words], reference)
    wrong = {edit.src_pos for edit in edits if edit.tag != "insert"}
    doubted = {number for number, word in enumerate(words) if doubts.overlapping(word)}
    touched = sum(bool(doubts.overlapping(segment)) for segment in document.segments)
    print(f"{len(doubted)} of {len(words)} words doubted, in {touched} of {len(document.segments)} annotations")
    print(f"wrong: {len(doubted & wrong) / len(doubted):.0%} of those, {len(wrong) / len(words):.0%} of all")


if __name__ == "__main__":
    for each in TEXTS:
        punctuation(each)
    draft(Path(sys.argv[1]))
