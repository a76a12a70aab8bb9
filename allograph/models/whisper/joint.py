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
from allograph.models.devices.hardware import autocast, map_on_cores
from allograph.models.whisper.decoder import DecoderSteps, TokenTable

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
        if not any(output.encoded for output in outputs):
            return self.search(outputs)
        whisper, table = self.whisper(), self._table

        @torch.no_grad()
        def decode(output: Output) -> str:
            if output.encoded is None:
                return self.search([output])[0]
            with autocast(whisper.device, whisper.precision):
                return _Search(self, whisper, table, output).run()

        return list(map_on_cores(decode, outputs, whisper.device))

    @cached_property
    def _table(self) -> TokenTable:
        whisper = self.whisper()
        return TokenTable(whisper.tokenizer, whisper.network.config.eos_token_id, self.forbidden)


class _Search:
    def __init__(self, decoder: JointDecoder, whisper: Any, table: TokenTable, output: Output) -> None:
        self.decoder, self.whisper, self.table, self.output = decoder, whisper, table, output
        self.alphabet, self.end = decoder.search.alphabet, len(table.bytes)
        self.frames = CtcFrames(ctc_log_probs(output), self.alphabet.blank)
        self.best_path: list[int] = ctc_log_probs(output).argmax(-1).tolist()
        self.lm: LanguageModel = decoder.search.lm_for(output.lang)
        self.space, self.unit_cost = self.alphabet.encode(" "), 0.0
        self.units = lru_cache(None)(self._units)

    def run(self) -> str:
        assert self.output.encoded
        step = DecoderSteps(self.whisper.network, self.output.encoded())
        empty = _Text(self.frames.empty(), self.lm.start, 0.0, 0)
        beam = [_Hypothesis(0.0, 0.0, b"", b"", empty, empty, 0)]
        best_score, best = -math.inf, b""
        tokens = [self.whisper.prefix(self.output.lang)]
        for _ in range(self.whisper.most_labels):
            log_probs = self._log_probs(step(torch.tensor(tokens, device=self.whisper.device)))
            for hypothesis, row in zip(beam, log_probs, strict=True):
                if (score := self._final_score(hypothesis, float(row[self.end]))) > best_score:
                    best_score, best = score, hypothesis.written
            grown = self._grow(beam, log_probs[:, : self.end], best_score)
            if not grown:
                break
            beam, tokens = [one.hypothesis for one in grown], [[one.token] for one in grown]
            step.keep_beams([one.parent_row for one in grown])
        if best_score == -math.inf:
            return self.decoder.search([self.output])[0]
        return self.decoder.spell(best.decode(errors="ignore"), self.output.lang)

    def _log_probs(self, logits: Tensor) -> Tensor:
        # Forbidden tokens go before the softmax: a decoder that is sure of "20" should then be sure of "twenty".
        allowed = logits[:, : self.end + 1].float().cpu()
        return allowed.index_fill(1, self._forbidden, -math.inf).log_softmax(-1)

    @cached_property
    def _forbidden(self) -> Tensor:
        return torch.tensor(self.table.forbidden, dtype=torch.long)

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
        units = self.units(word)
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

    def _units(self, word: bytes) -> list[int]:
        # The incremental decoder holds back the bytes of a letter that is not complete yet.
        text = self.decoder.spell(codecs.getincrementaldecoder("utf-8")("replace").decode(word), self.output.lang)
        return [next(iter(self.alphabet.encode([unit])), self.frames.unknown) for unit in self.decoder.segment(text)]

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
