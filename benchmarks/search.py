"""How well `allograph find` ranks and scores its hits, how large its index is, and how fast it answers.

    python -m benchmarks.search qu MODEL [--like]

MODEL is trained on the corpus's ten minutes. Its other clips are divided in two: the figures are of one part, and
`--development` takes the other, on which it also fits the scores' weights. A clip is right for a typed query if its
transcript holds the letters. For Tusom's spoken examples it is right if it has the same transcript.
"""

import argparse
import csv
import random
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.optimize import minimize

from allograph.core import cache
from allograph.decoding.spotting import Matches, Tape, missing_letters
from allograph.inference.index import EmissionIndex, Index, SoundIndex
from allograph.inference.search import Example
from benchmarks.corpora import SPEECH

SPLITS = {
    "qu": "qu-killkan/ten-minutes.tsv",
    "cs": "cs-fillets/split.tsv",
    "tusom": "tusom-tusom2021/ten-minutes.tsv",
}
CLIPS, QUERIES, SHORTEST_WORD, HOURS = 350, 150, 5, 10


class Query(NamedTuple):
    is_new: bool
    """Whether training never saw it."""
    right: np.ndarray
    signs: np.ndarray
    scores: np.ndarray
    """These three are of each clip and its best match."""


def rows_of(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def unheard(corpus: str, development: bool) -> tuple[dict[Path, str], list[str]]:
    """Clips that the model did not train on, with their texts, and the texts that it did train on."""
    table = SPEECH / SPLITS[corpus]
    training = [row["text"] for row in rows_of(table) if row["split"] == "train"]
    rows = [row for row in rows_of(table.with_name("manifest.tsv")) if row["text"] not in set(training)]
    # Clips that say the same stay together.
    rows.sort(key=lambda row: zlib.crc32(row["text"].encode()))
    chosen = (
        [row for row in rows[CLIPS:] if row["text"] != rows[CLIPS - 1]["text"]][:200] if development else rows[:CLIPS]
    )
    return {table.parent / row["path"]: row["text"] for row in chosen}, training


def by_clip(tape: Tape, matches: Matches, right: np.ndarray, is_new: bool) -> Query:
    clips = np.searchsorted(tape.bounds, matches.last, "right") - 1
    signs, scores = np.zeros((len(right), matches.signs.shape[1])), np.zeros(len(right))
    order = np.argsort(matches.scores)
    signs[clips[order]], scores[clips[order]] = matches.signs[order], matches.scores[order]
    return Query(is_new, right, signs, scores)


def typed_queries(
    index: EmissionIndex, texts: list[str], training: list[str], shortest: int
) -> Iterator[tuple[str, Query]]:
    """Words of these clips, and then as many words of the training text that none of them has."""
    ((_, tape),), spell = index.tapes, index.config.spelling()
    letters, seen = ["".join(spell(text).split()) for text in texts], set(spell(" ".join(training)).split())
    present = set(spell(" ".join(texts)).split())
    for words in (present, {word for word in seen if not any(word in text for text in letters)}):
        usable = sorted(word for word in words if len(word) >= shortest and not missing_letters(word, index.alphabet))
        for word in random.Random(0).sample(usable, min(QUERIES, len(usable))):
            right = np.array([word in text for text in letters])
            yield word, by_clip(tape, tape.typed(word, index.alphabet), right, word not in seen)


def spoken_queries(index: SoundIndex, typed: EmissionIndex, clips: dict[Path, str], corpus: str) -> Iterator[Query]:
    """A whole clip of Tusom. Elsewhere a word, where the typed search is sure of it."""
    ((paths, tape),) = index.tapes
    texts, examples = [clips[path] for path in paths], []
    if corpus == "tusom":
        for text in random.Random(0).sample(sorted(set(texts)), min(QUERIES, len(set(texts)))):
            at = texts.index(text)
            examples.append((at, 0.0, soundfile.info(paths[at]).duration, np.array([text == other for other in texts])))
    else:
        ((typed_paths, emissions),) = typed.tapes
        assert typed_paths == paths
        for word, query in typed_queries(typed, texts, [], SHORTEST_WORD):
            matches = emissions.typed(word, typed.alphabet)
            best = matches.scores.argmax()
            if query.right[at := emissions.recording_of(matches.last[best])] and matches.scores[best] > 0.5:
                start, end = emissions.times[[matches.first[best], matches.last[best]]] / 100
                examples.append((at, max(0.0, start - 0.06), end + 0.1, query.right))
    for at, start, end, right in examples:
        query = by_clip(tape, tape.like(Example.of(paths[at], start, end).codes(index)), right, False)
        yield Query(False, *(np.delete(part, at, 0) for part in query[1:]))


def mean_average_precision(queries: list[Query]) -> str:
    ranks = [1 + np.flatnonzero(query.right[np.lexsort((query.right, -query.scores))]) for query in queries]
    return f"{np.mean([np.mean(np.arange(1, len(own) + 1) / own) for own in ranks]):.3f} ({len(queries)} queries)"


def report(queries: list[Query]) -> None:
    present, absent = ([query for query in queries if query.right.any() == wanted] for wanted in (True, False))
    print(f"Mean average precision: {mean_average_precision(present)}")
    if new := [query for query in present if query.is_new]:
        print(f"For words that training never saw: {mean_average_precision(new)}")
    scores, right = (np.concatenate([getattr(query, name) for query in queries]) for name in ("scores", "right"))
    for low, high in ((0.1, 0.5), (0.5, 0.9), (0.9, 1.1)):
        if (within := (low <= scores) & (scores < high)).any():
            print(f"{within.sum()} hits: mean score {scores[within].mean():.2f}, right {right[within].mean():.2f}")
    if absent:
        best = np.array([query.scores.max() for query in absent])
        print(
            f"{len(absent)} absent words, {np.mean(best > 0.5):.1%} score over 0.5, {np.mean(best > 0.9):.1%} over 0.9"
        )


def fitted_weights(files: list[Path]) -> np.ndarray:
    stored = np.concatenate([np.load(file) for file in files])
    signs, right = stored[:, :-1], stored[:, -1]

    def loss(weights: np.ndarray) -> float:
        return (np.logaddexp(0, signs @ weights) - right * (signs @ weights)).sum() + 1e-3 * weights @ weights

    return minimize(loss, np.zeros(signs.shape[1]), method="BFGS").x.round(2)


def costs(index: Index, answer) -> None:
    ((paths, tape),) = index.tapes
    hours = sum(soundfile.info(path).duration for path in paths) / 3600
    print(f"Index: {sum(map(index.stored_bytes, paths)) / 1e6 / hours:.1f} MB an hour")
    for wanted in (HOURS, 2 * HOURS):
        frames = np.zeros(len(tape), index.dtype)
        for name, values in tape.fields.items():
            frames[name] = values.T
        long = Tape(np.split(frames, tape.bounds[1:-1]) * round(wanted / hours))
        answer(long)
        start = time.process_time()
        answer(long)
        print(f"A query over {wanted} hours: {time.process_time() - start:.2f} CPU seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", choices=list(SPLITS))
    parser.add_argument("model", type=Path)
    parser.add_argument("--like", action="store_true", help="search by spoken examples")
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    clips, training = unheard(arguments.corpus, arguments.development)
    typed = EmissionIndex(arguments.model, None, None)
    typed.update(list(clips))
    if arguments.like:
        (sounds := SoundIndex(arguments.model, None)).update(list(clips))
        queries = list(spoken_queries(sounds, typed, clips, arguments.corpus))
    else:
        texts = [clips[path] for path in typed.tapes[0][0]]
        queries = [
            query for _, query in typed_queries(typed, texts, training, 3 if arguments.development else SHORTEST_WORD)
        ]
    report(queries)
    if arguments.development:
        folder = cache.entry("search", f"development-{'like' if arguments.like else 'typed'}")
        rows = np.concatenate([np.column_stack([query.signs, query.right])[query.signs.any(1)] for query in queries])
        np.save(folder / arguments.corpus, rows)
        print(f"Weights for the corpora so far: {fitted_weights(sorted(folder.glob('*.npy'))).tolist()}")
    elif arguments.like:
        example = Example.of(sounds.tapes[0][0][0], 0.2, 1.0).codes(sounds)
        costs(sounds, lambda tape: tape.like(example))
    else:
        word = max(typed.config.spelling()(" ".join(training)).split(), key=len)[:10]
        costs(typed, lambda tape: tape.typed(word, typed.alphabet))


if __name__ == "__main__":
    main()
