"""Beam search over Whisper's tokens in which the CTC head and the language model score every text too.

CTC knows how long the clip is and how the corpus spells, so the decoder can neither loop nor fall back on its own
spelling. The decoder knows the language. Each text is scored as it will be written: normalised, in the model's units.
"""

import codecs
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.ctc_prefix import CtcFrames, CtcPrefix
from allograph.decoding.language_model import LanguageModel, State
from allograph.decoding.output import Output, ctc_log_probs
from allograph.models.devices.hardware import autocast
from allograph.models.whisper.decoder import DecoderSteps, TokenTable, encoded_together

BEAMS = 4
TOKENS_TRIED = 12
# Besides the decoder's own favourites, tokens that spell up to this many units of what CTC hears next are tried.
UNITS_AHEAD = 8
BEAM_MARGIN = 6.0
# Punctuation and the first bytes of a letter add no unit, and CTC cannot object to them. So they have places
# of their own in the beam, and may not go on for long.
STALLED_BEAMS = 2
MOST_SILENT_TOKENS = 3
UNITS_TO_SETTLE = 3
# What the language model is taken to give a unit that the alphabet lacks.
UNKNOWN_LOG_PROB = -8.0
# The bonus for each unit lets a score rise, so one that is this little below a finished text's goes on.
LATE_GAIN = 1.0


class _Text:
    """A node in the tree of unit sequences, with the scores that do not depend on how Whisper would cut it."""

    def __init__(self, ctc: CtcPrefix, state: State, language: float, length: int) -> None:
        self.ctc, self.state, self.language, self.length = ctc, state, language, length
        self.score = ctc.score + language
        self.children: dict[int, _Text] = {}


class _Hypothesis(NamedTuple):
    score: float
    attention: float
    written: bytes
    word: bytes
    """What follows the last space. Only this is normalised again as it grows."""
    before_word: _Text
    text: _Text
    silent: int


class _Step(NamedTuple):
    rank: float
    hypothesis: _Hypothesis
    parent_row: int
    token: int


class _Best:
    """The best few steps. Of those that differ only in capitals or punctuation, it keeps one."""

    def __init__(self, size: int) -> None:
        self.size, self.floor = size, -math.inf
        self.steps: list[_Step] = []

    def add(self, new: _Step) -> None:
        distinct: dict[tuple[int, bytes], _Step] = {}
        for step in sorted([*self.steps, new], key=lambda step: -step.rank):
            word = step.hypothesis.word
            half_written = word if word.decode(errors="replace").endswith("\ufffd") else b""
            distinct.setdefault((id(step.hypothesis.text), half_written), step)
        ranked = list(distinct.values())[: self.size]
        self.floor = max(ranked[0].rank - BEAM_MARGIN, ranked[-1].rank if len(ranked) == self.size else -math.inf)
        self.steps = [step for step in ranked if step.rank >= self.floor]


@dataclass(frozen=True)
class JointDecoder:
    whisper: Callable[[], Any]
    """Gives the published model, which is loaded at the first use."""
    search: BeamSearch
    """Has the alphabet, the language model and its weights. It also decodes what is too long for Whisper."""
    spell: Callable[[str, str | None], str]
    segment: Callable[[str], list[str]]
    ctc_weight: float
    forbidden: str | None = None

    def __call__(self, outputs: Sequence[Output]) -> list[str]:
        texts = iter(self._search_together(fitting) if (fitting := [one for one in outputs if one.encoded]) else [])
        return [next(texts) if output.encoded else self.search([output])[0] for output in outputs]

    @torch.no_grad()
    def _search_together(self, outputs: Sequence[Output]) -> list[str]:
        """The clips take each step at once, since a step of one clip spends its time on fetching the weights."""
        whisper = self.whisper()
        going = searches = [_Search(self, self._table, output) for output in outputs]
        tokens, width = [whisper.prefix(output.lang) for output in outputs], 1
        with autocast(whisper.device, whisper.precision):
            steps = DecoderSteps(whisper.network, encoded_together(outputs, whisper.device), self._table.forbidden)
            for _ in range(whisper.most_labels):
                logits = steps(torch.tensor(tokens, device=whisper.device))[:, : len(self._table.bytes) + 1].cpu()
                grown = {
                    clip: next_steps
                    for clip, (search, own) in enumerate(zip(going, logits.split(width), strict=True))
                    if (next_steps := search.advance(own[: len(search.beam)].float().log_softmax(-1)))
                }
                if not grown:
                    break
                # Every clip has as many rows, so a narrower beam is repeated.
                widest = max(map(len, grown.values()))
                rows = [(clip, own[row % len(own)]) for clip, own in grown.items() for row in range(widest)]
                steps.keep_beams([clip * width + step.parent_row for clip, step in rows])
                if len(grown) < len(going):
                    steps.keep_clips(list(grown))
                going, tokens, width = [going[clip] for clip in grown], [[step.token] for _, step in rows], widest
        return [search.text() for search in searches]

    @cached_property
    def _table(self) -> TokenTable:
        whisper = self.whisper()
        return TokenTable(whisper.tokenizer, whisper.network.config.eos_token_id, self.forbidden)

    @cached_property
    def units(self) -> Callable[[bytes, str | None], list[int]]:
        """Gives the labels of a word that is being written. A unit that the alphabet lacks is one past its last."""
        alphabet = self.search.alphabet

        @lru_cache(100_000)
        def units(word: bytes, lang: str | None) -> list[int]:
            # The incremental decoder holds back the bytes of a letter that is not complete yet.
            text = self.spell(codecs.getincrementaldecoder("utf-8")("replace").decode(word), lang)
            return [next(iter(alphabet.encode([unit])), len(alphabet.tokens)) for unit in self.segment(text)]

        return units


class _Search:
    def __init__(self, decoder: JointDecoder, table: TokenTable, output: Output) -> None:
        self.decoder, self.table, self.output = decoder, table, output
        self.alphabet, self.end = decoder.search.alphabet, len(table.bytes)
        self.frames = CtcFrames(ctc_log_probs(output), self.alphabet.blank)
        self.best_path: list[int] = ctc_log_probs(output).argmax(-1).tolist()
        self.lm: LanguageModel = decoder.search.lm_for(output.lang)
        self.space, self.unit_cost = self.alphabet.encode(" "), 0.0
        empty = _Text(self.frames.empty(), self.lm.start, 0.0, 0)
        self.beam = [_Hypothesis(0.0, 0.0, b"", b"", empty, empty, 0)]
        self.best_score, self.best = -math.inf, b""

    def advance(self, log_probs: Tensor) -> list[_Step]:
        """Take the decoder's word on each hypothesis's next token. No step is left once the search is over."""
        for hypothesis, ending in zip(self.beam, log_probs[:, self.end].tolist(), strict=True):
            if (score := self._final_score(hypothesis, ending)) > self.best_score:
                self.best_score, self.best = score, hypothesis.written
        grown = self._grow(self.beam, log_probs[:, : self.end], self.best_score)
        self.beam = [step.hypothesis for step in grown]
        return grown

    def text(self) -> str:
        if self.best_score == -math.inf:
            return self.decoder.search([self.output])[0]
        return self.decoder.spell(self.best.decode(errors="ignore"), self.output.lang)

    def _grow(self, beam: list[_Hypothesis], log_probs: Tensor, finished: float) -> list[_Step]:
        """The next beam. `finished` is the score of the best whole text so far."""
        # Hypotheses of as many tokens are not as far into the clip, so each is credited the usual cost of its units.
        self.unit_cost = max(0.0, -beam[0].score) / (beam[0].text.length + UNITS_TO_SETTLE)
        advancing, stalled = _Best(BEAMS), _Best(STALLED_BEAMS)
        favourites = log_probs.topk(TOKENS_TRIED).indices.tolist()
        for row, parent in enumerate(beam):
            tried = list(dict.fromkeys([*favourites[row], *self._heard_next(parent)]))
            for token, log_prob in zip(tried, log_probs[row, tried].tolist(), strict=True):
                child = self._extended(parent, token, log_prob, advancing.floor)
                if child and child.score > finished - LATE_GAIN:
                    (stalled if child.silent else advancing).add(_Step(self._rank(child), child, row, token))
        return [*advancing.steps, *(step for step in stalled.steps if step.rank > advancing.floor)]

    def _rank(self, hypothesis: _Hypothesis) -> float:
        return hypothesis.score + self.unit_cost * hypothesis.text.length

    def _extended(self, parent: _Hypothesis, token: int, log_prob: float, floor: float) -> _Hypothesis | None:
        """None if it cannot rank above `floor`."""
        attention, weight = parent.attention + log_prob, self.decoder.ctc_weight
        piece = self.table.bytes[token]
        word, before_word = parent.word + piece, parent.before_word
        if piece.startswith(b" "):
            word, before_word = piece[1:], parent.text
        units = self.decoder.units(word, self.output.lang)
        if before_word.length and before_word.ctc.token not in self.space:
            units = [*self.space, *units]
        least = (floor - self.unit_cost * (before_word.length + len(units)) - (1 - weight) * attention) / weight
        text = self._walk(before_word, units, least)
        if text is None or text.score <= least:
            return None
        silent = parent.silent + 1 if text.length <= parent.text.length else 0
        if silent > MOST_SILENT_TOKENS:
            return None
        score = (1 - weight) * attention + weight * text.score
        return _Hypothesis(score, attention, parent.written + piece, word, before_word, text, silent)

    def _walk(self, text: _Text, units: Sequence[int], least: float) -> _Text | None:
        search = self.decoder.search
        for done, unit in enumerate(units):
            if unit not in text.children:
                if text.score + max(0.0, search.bonus) * (len(units) - done) <= least:
                    return None
                log_prob, state = self._lm_step(text.state, unit)
                language = text.language + search.weight * log_prob + search.bonus
                text.children[unit] = _Text(text.ctc.then(unit), state, language, text.length + 1)
            text = text.children[unit]
        return text

    def _lm_step(self, state: State, unit: int) -> tuple[float, State]:
        return (UNKNOWN_LOG_PROB, state) if unit == self.frames.unknown else self.lm.step(state, unit)

    def _final_score(self, hypothesis: _Hypothesis, end_log_prob: float) -> float:
        text, weight = hypothesis.text, self.decoder.ctc_weight
        language = text.language + self.decoder.search.weight * self.lm.end(text.state)
        return (1 - weight) * (hypothesis.attention + end_log_prob) + weight * (text.ctc.whole_score + language)

    def _heard_next(self, hypothesis: _Hypothesis) -> Iterable[int]:
        ctc, units = hypothesis.text.ctc, list[int]()
        previous = ctc.token
        for token in self.best_path[ctc.onset + 1 :]:
            if token not in (previous, self.alphabet.blank):
                units.append(token)
                if len(units) == UNITS_AHEAD:
                    break
            previous = token
        word = self.alphabet.spell(units).partition(" ")[0]
        plain = self.table.openings(word.encode())
        spaced = [*self.table.openings(f" {word}".encode()), *self.table.openings(f" {word.title()}".encode())]
        if not hypothesis.written:
            return [*spaced, *plain]
        return spaced if units[:1] == self.space else plain
