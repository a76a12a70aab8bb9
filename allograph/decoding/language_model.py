"""Score a text one token at a time, by a mixture of n-gram models over units and over words.

The usual libraries do not install cleanly beside this stack: pyctcdecode pins NumPy 1, and KenLM needs a compiler.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from allograph.decoding.alphabet import Alphabet
from allograph.decoding.ngram import Context, NgramModel

State = Hashable
Kind = Literal["units", "spelling", "words"]

REMEMBERED_STEPS = 1 << 18
# A part that began a word badly can still come back, which matters where spaces are far apart.
LEAST_SHARE = 0.01
LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class Component:
    kind: Kind
    """`units` is a model of sentences over tokens, `spelling` of single words over tokens, and `words` over words."""
    ngrams: NgramModel
    words: Sequence[str] = ()
    """For `words`: sorted, each as `packed` gives it."""


def packed(tokens: Iterable[int]) -> str:
    """Tokens as a string, which is small and sorts as they do."""
    return "".join(map(chr, tokens))


class LanguageModel:
    """From `start`, `step(state, token)` gives a token's natural log probability and the next state.

    Tokens are the alphabet's ids. Any of them may follow any state, so no vocabulary is ever closed. Each word is a
    mixture of the parts in equal shares.
    """

    def __init__(self, alphabet: Alphabet, parts: Sequence[Component]) -> None:
        self.alphabet, self.parts = alphabet, list(parts)
        self.space = space = next(iter(alphabet.encode(" ")), None)
        scorers = [_scorer(part, space) for part in parts]
        scorer: Any = scorers[0] if len(scorers) == 1 else _Mixture(scorers, space)
        self.start: State = scorer.start
        self.step = lru_cache(REMEMBERED_STEPS)(scorer.step)
        self._end = scorer.end

    def end(self, state: State) -> float:
        """The log probability that the sentence ends here."""
        return self._end(state)

    def has_word(self, tokens: Iterable[int]) -> bool:
        word = packed(tokens)
        places = ((part.words, bisect_left(part.words, word)) for part in self.parts)
        return any(place < len(words) and words[place] == word for words, place in places)


class _Spelling:
    """Begins again with each word."""

    def __init__(self, ngrams: NgramModel, space: int | None) -> None:
        self.ngrams, self.space = ngrams, space
        self.start, self.end = ngrams.start, ngrams.end

    def step(self, context: Context, token: int) -> tuple[float, Context]:
        return (self.end(context), self.start) if token == self.space else self.ngrams.step(context, token)


_InWord = tuple[Context, str | None, float]
"""The words before, this word so far (None once no known word begins so), and the log probability given to it yet."""


class _Words:
    """Inside a word, tokens are scored by the unigrams that begin so. The word's end corrects that to its n-gram."""

    def __init__(self, ngrams: NgramModel, words: Sequence[str], space: int | None) -> None:
        self.ngrams, self.words, self.space = ngrams, words, space
        self.start: _InWord = (ngrams.start, "", 0.0)
        unigrams = np.exp(ngrams.levels[0].log_probs[: len(words)], dtype=np.float64)
        self._before = np.append(0.0, np.cumsum(unigrams)).data

    def step(self, state: _InWord, token: int) -> tuple[float, _InWord]:
        context, begun, given = state
        if token == self.space:
            log_prob, context = self._finish(state)
            return log_prob, (context, "", 0.0)
        if begun is not None:
            begun += chr(token)
            first, last = bisect_left(self.words, begun), bisect_left(self.words, begun + chr(0x10FFFF))
            if (mass := self._before[last] - self._before[first]) > 0:
                return math.log(mass) - given, (context, begun, math.log(mass))
        return -math.inf, ((), None, 0.0)

    def end(self, state: _InWord) -> float:
        log_prob, context = self._finish(state)
        return log_prob + self.ngrams.end(context)

    def _finish(self, state: _InWord) -> tuple[float, Context]:
        context, begun, given = state
        word = bisect_left(self.words, begun or "")
        if word == len(self.words) or self.words[word] != begun:
            return -math.inf, ()
        log_prob, context = self.ngrams.step(context, word)
        return log_prob - given, context


_Mixed = tuple[tuple[float, ...], tuple[State, ...]]


class _Mixture:
    """A part's share follows how well it has foreseen the word so far, and is reset at each space."""

    def __init__(self, scorers: Sequence[Any], space: int | None) -> None:
        self.scorers, self.space = scorers, space
        self._steps = [lru_cache(REMEMBERED_STEPS)(scorer.step) for scorer in scorers]
        self._equal = (1 / len(scorers),) * len(scorers)
        self.start: _Mixed = (self._equal, tuple(scorer.start for scorer in scorers))

    def step(self, state: _Mixed, token: int) -> tuple[float, _Mixed]:
        joint, states = [], []
        for step, share, before in zip(self._steps, *state, strict=True):
            log_prob, after = step(before, token)
            joint.append(share * math.exp(log_prob))
            states.append(after)
        total = sum(joint) or LEAST_PROBABILITY
        shares = self._equal
        if token != self.space:
            floored = [part and max(part / total, LEAST_SHARE) for part in joint]
            whole = sum(floored) or 1.0
            shares = tuple([share / whole for share in floored])
        return math.log(total), (shares, tuple(states))

    def end(self, state: _Mixed) -> float:
        parts = zip(self.scorers, *state, strict=True)
        return math.log(sum(share * math.exp(scorer.end(at)) for scorer, share, at in parts) or LEAST_PROBABILITY)


def _scorer(part: Component, space: int | None) -> NgramModel | _Spelling | _Words:
    if part.kind == "words":
        return _Words(part.ngrams, part.words, space)
    return _Spelling(part.ngrams, space) if part.kind == "spelling" else part.ngrams
