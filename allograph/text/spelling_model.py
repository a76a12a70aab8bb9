"""How many bits it takes to spell words whose sounds are known.

Each phoneme is written with a string of letters, which may be empty. EM finds those strings; a back-off model then
predicts each from the sounds around it, for one sentence at a time after learning from all the others.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

LONGEST_SPELLING = 4
_EM_ROUNDS = 6


class Word(NamedTuple):
    sounds: tuple[str, ...]
    letters: str


_Table = dict[tuple[str, str], float]
_Context = tuple[object, ...]


def can_align(word: Word) -> bool:
    return 0 < len(word.letters) <= LONGEST_SPELLING * len(word.sounds)


def spelling_bits(sentences: Sequence[Sequence[Word]]) -> float:
    """The total held-out code length of every word's letters, given its sounds."""
    words = Counter(word for sentence in sentences for word in sentence)
    table = _learn_alignment(list(words))
    events = {word: list(_events(word, _best_alignment(word, table))) for word in words}
    model = _BackOff(alphabet=len({letter for word in words for letter in word.letters}))
    for word, count in words.items():
        model.add(events[word], count)
    bits = 0.0
    for sentence in sentences:
        held_out = [event for word in sentence for event in events[word]]
        model.add(held_out, -1)
        bits -= sum(math.log2(model.probability(*event)) for event in held_out)
        model.add(held_out, 1)
    return bits


def _steps(word: Word) -> Iterator[tuple[int, int, int, tuple[str, str]]]:
    """Each way for phoneme `index` to be written by `letters[start:end]` on a path through the whole word."""
    sounds, size = len(word.sounds), len(word.letters)
    for index, sound in enumerate(word.sounds):
        least_end = size - LONGEST_SPELLING * (sounds - index - 1)
        for start in range(max(0, least_end - LONGEST_SPELLING), min(size, LONGEST_SPELLING * index) + 1):
            for end in range(max(start, least_end), min(size, start + LONGEST_SPELLING) + 1):
                yield index, start, end, (sound, word.letters[start:end])


def _learn_alignment(words: Sequence[Word]) -> _Table:
    """P(letters | phoneme) by forward-backward, starting from a liking for one letter to a phoneme."""
    table: _Table = {pair: 0.2 ** abs(len(pair[1]) - 1) for word in words for *_, pair in _steps(word)}
    for _ in range(_EM_ROUNDS):
        counts: _Table = defaultdict(float)
        for word in words:
            steps = [step for step in _steps(word) if step[3] in table]
            forward = [[0.0] * (len(word.letters) + 1) for _ in range(len(word.sounds) + 1)]
            backward = [row.copy() for row in forward]
            forward[0][0] = backward[-1][-1] = 1.0
            for index, start, end, pair in steps:
                forward[index + 1][end] += forward[index][start] * table[pair]
            for index, start, end, pair in reversed(steps if forward[-1][-1] else []):
                onward = table[pair] * backward[index + 1][end]
                backward[index][start] += onward
                counts[pair] += forward[index][start] * onward / forward[-1][-1]
        totals: dict[str, float] = defaultdict(float)
        for (sound, _letters), count in counts.items():
            totals[sound] += count
        table = {pair: count / totals[pair[0]] for pair, count in counts.items() if count > 1e-6}
    return table


def _best_alignment(word: Word, table: _Table) -> tuple[str, ...]:
    best: dict[tuple[int, int], tuple[float, tuple[str, ...]]] = {(0, 0): (0.0, ())}
    for index, start, end, pair in _steps(word):
        score, spellings = best[index, start]
        candidate = (score + math.log(table.get(pair, 1e-12)), (*spellings, pair[1]))
        best[index + 1, end] = max(candidate, best.get((index + 1, end), candidate))
    return best[len(word.sounds), len(word.letters)][1]


def _events(word: Word, spellings: Sequence[str]) -> Iterator[tuple[list[_Context], str]]:
    """Each phoneme's spelling, with what predicts it, from the phoneme alone to the whole word so far."""
    padded = ("", *word.sounds, "", "")
    for index, spelling in enumerate(spellings):
        before, sound, after, later = padded[index : index + 4]
        written = spellings[index - 1] if index else None
        yield (
            [
                (sound,),
                (sound, written == ""),
                (sound, written == "", after),
                (sound, written, after, before),
                (sound, written, after, before, later),
                (word.sounds, *spellings[:index]),
            ],
            spelling,
        )


class _BackOff:
    """Witten-Bell interpolation, down to letters drawn evenly from the alphabet."""

    def __init__(self, alphabet: int) -> None:
        self._alphabet = alphabet
        self._seen: dict[_Context, Counter[str]] = defaultdict(Counter)

    def add(self, events: Sequence[tuple[list[_Context], str]], count: int) -> None:
        for contexts, spelling in events:
            for context in contexts:
                seen = self._seen[context]
                seen[spelling] += count
                if not seen[spelling]:
                    del seen[spelling]

    def probability(self, contexts: Sequence[_Context], spelling: str) -> float:
        probability = 0.5 * (0.5 / self._alphabet) ** len(spelling)
        for context in contexts:
            if seen := self._seen[context]:
                probability = (seen[spelling] + len(seen) * probability) / (seen.total() + len(seen))
        return probability
