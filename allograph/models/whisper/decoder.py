"""Whisper's own decoder: greedy search, beam search, and the temperature fallback that gets it out of loops."""

import itertools
import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import call
from typing import Any, NamedTuple

import regex
import torch
from torch import Tensor
from torch.nn import functional

from allograph.decoding.output import Decoder, Output, Revising
from allograph.models.devices.hardware import autocast, map_on_cores
from allograph.models.pretrained.coverage import whisper_code
from allograph.models.whisper import passes
from allograph.settings.evaluate import EvaluateSettings

# These four are the values that Whisper was published with.
BEAMS = 5
MOST_COMPRESSION = 2.4
TEMPERATURES = (0.2, 0.4, 0.6, 0.8, 1.0)
SAMPLES = 5
# Whisper can loop until it has written 448 tokens, and one such clip outweighs the errors of dozens of others.
# Forbidding a second run of the same tokens ends the loop. Real sentences seldom repeat a run of this length.
NO_REPEAT = 16


class WhisperWriter:
    """A Whisper's side of text: its tokens, languages and decoders. A fine-tuned model and a probe both have one."""

    network: Any
    tokenizer: Any
    precision: str
    lang: str
    known: Sequence[str]
    """The codes of the languages that it has a token for."""
    own_code: str
    multilingual: bool
    most_labels: int

    @property
    def device(self) -> torch.device:
        return self.network.model.decoder.embed_tokens.weight.device

    def labels(self, text: str) -> list[int]:
        """The text's tokens and the end token. The prefix is given to the decoder, never predicted."""
        if not text:
            return []
        # Whisper learnt to start with a space, but is forbidden to start with a token that is only a space.
        ids = self._tokens(f" {text}")
        if ids[0] in (self.network.generation_config.begin_suppress_tokens or []):
            ids = self._tokens(text)
        return [*ids, self.network.config.eos_token_id]

    def allow_signs(self, characters: set[str]) -> None:
        """Stop suppressing the tokens that consist of these characters."""
        rules, end = self.network.generation_config, self.network.config.eos_token_id
        rules.suppress_tokens = [
            token
            for token in rules.suppress_tokens or []
            if token >= end or not characters.issuperset(self.tokenizer.decode([token]).strip())
        ]

    def code(self, lang: str | None) -> str:
        """Whisper's name for a clip's language. One that it lacks gets the token of the model's own."""
        foreign = lang and lang != self.lang and whisper_code(lang) in self.known
        return whisper_code(lang) if lang and foreign else self.own_code

    def prefix(self, lang: str | None = None) -> list[int]:
        """The decoder's first tokens."""
        task = [self.code(lang), "transcribe"] if self.multilingual else []
        names = ["startoftranscript", *task, "notimestamps"]
        return self.tokenizer.convert_tokens_to_ids([f"<|{name}|>" for name in names])

    def repetition_ban(self, texts: Iterable[str]) -> int:
        return self._ban_for(map(self.labels, texts))

    def _ban_for(self, labels: Iterable[Sequence[int]]) -> int:
        # Some scripts take three tokens a letter, and some speech is full of repeats.
        length = self.network.generation_config.no_repeat_ngram_size
        for ids in labels:
            while _has_repeat(ids, length):
                length += 1
        self.network.generation_config.no_repeat_ngram_size = length
        return length

    def plain_decoder(self, settings: EvaluateSettings) -> Decoder:
        return AttentionDecoder(self, settings)

    def robust_decoder(self, settings: EvaluateSettings, forbidden: str | None = None) -> Decoder:
        return Fallback(AttentionDecoder(self, settings, forbidden or None))

    def _tokens(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)


class TokenTable:
    """Whisper's tokens as bytes, and which of them may not be written."""

    def __init__(self, tokenizer: Any, end: int, forbidden: str | None) -> None:
        # A byte-level tokenizer writes a printable byte as itself, and the others in order from U+0100.
        printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
        byte_of = {256 + place: byte for place, byte in enumerate(sorted(set(range(256)) - set(printable)))}
        self.bytes = [
            token.translate(byte_of).encode("latin-1") for token in tokenizer.convert_ids_to_tokens(range(end))
        ]
        pattern = regex.compile(forbidden or "(?!)", regex.VERSION1)
        self.forbidden = [id for id, token in enumerate(self.bytes) if pattern.search(token.decode(errors="ignore"))]
        self.ids = {token: id for id, token in enumerate(self.bytes)}

    def openings(self, text: bytes) -> list[int]:
        return [self.ids[text[:end]] for end in range(1, len(text) + 1) if text[:end] in self.ids]


class DecoderSteps:
    """Runs the decoder over a KV cache. Rows are clips, each with the same number of beams."""

    def __init__(self, network: Any, encoded: passes.Encoded, forbidden: Sequence[int] = ()) -> None:
        self.network, self.bias, self.position = network, encoded.bias, 0
        self.layers = network.model.decoder.layers
        self.cross_cache = [passes.keys_and_values(layer.encoder_attn, encoded.states) for layer in self.layers]
        self.self_cache: list[Tensor] = []
        rules, device = network.generation_config, encoded.states.device
        # A configuration's defaults name ids of the published vocabulary, which a smaller one may lack.
        size = network.config.vocab_size
        self.forbidden, self.suppressed, self.suppressed_at_start = (
            torch.tensor([token for token in tokens or [] if token < size], dtype=torch.long, device=device)
            for tokens in (forbidden, rules.suppress_tokens, rules.begin_suppress_tokens)
        )

    def __call__(self, tokens: Tensor, normalize: bool = False) -> Tensor:
        """The logits of each row's next token, or their log-probabilities, given its tokens since the last call."""
        decoder, first = self.network.model.decoder, not self.position
        positions = decoder.embed_positions.weight[self.position : self.position + tokens.shape[1]]
        hidden = decoder.embed_tokens(tokens) + positions
        cache = []
        for index, layer in enumerate(self.layers):
            normed = layer.self_attn_layer_norm(hidden)
            new = passes.keys_and_values(layer.self_attn, normed)
            cache.append(new if first else torch.cat([self.self_cache[index], new], 3))
            hidden = hidden + passes.attend(layer.self_attn, normed, cache[-1], is_causal=first)
            # Beams of one clip attend to it as if they were one longer row.
            clips = self.cross_cache[index].shape[1]
            normed = layer.encoder_attn_layer_norm(hidden).view(clips, -1, hidden.shape[2])
            mixed = passes.attend(layer.encoder_attn, normed, self.cross_cache[index], attn_mask=self.bias)
            hidden = passes.feed_forward(layer, hidden + mixed.view(hidden.shape))
        self.self_cache, self.position = cache, self.position + tokens.shape[1]
        logits = self.network.proj_out(decoder.layer_norm(hidden[:, -1])).index_fill_(1, self.forbidden, -math.inf)
        # A decoder that is sure of a forbidden "20" should then be sure of "twenty". The tokens that Whisper itself
        # suppresses go after the softmax, as in transformers.
        scores = (logits.float().log_softmax(-1) if normalize else logits).index_fill_(1, self.suppressed, -math.inf)
        return scores.index_fill_(1, self.suppressed_at_start, -math.inf) if first else scores

    def keep_beams(self, rows: list[int]) -> None:
        self.self_cache = [cached[:, rows] for cached in self.self_cache]

    def keep_clips(self, clips: list[int]) -> None:
        """`clips` are in rising order. The cache is large, so only the clips that change their place are copied."""
        moves = [(place, clip) for place, clip in enumerate(clips) if place != clip]
        for cached, (place, clip) in itertools.product(self.cross_cache, moves):
            cached[:, place] = cached[:, clip]
        self.cross_cache = [cached[:, : len(clips)] for cached in self.cross_cache]
        self.bias = None if self.bias is None else self.bias[clips]


class _Hypothesis(NamedTuple):
    score: float
    tokens: list[int]
    """The prefix included."""


@dataclass(frozen=True)
class AttentionDecoder:
    """Gives what transformers' `generate` does, but finished clips leave the batch, so a loop costs only its own."""

    whisper: WhisperWriter
    settings: EvaluateSettings
    forbidden: str | None = None
    """A pattern for characters that it may not write."""

    @torch.no_grad()
    def __call__(self, outputs: Sequence[Output]) -> list[str]:
        if not outputs:
            return []
        search = self._greedy if self.settings.beams == 1 else self._beam_search
        whisper = self.whisper
        with autocast(whisper.device, whisper.precision):
            steps = DecoderSteps(whisper.network, encoded_together(outputs, whisper.device), self._forbidden_tokens)
            return self._texts(search(steps, [whisper.prefix(output.lang) for output in outputs]))

    @torch.no_grad()
    def sample(self, output: Output, temperature: float) -> list[str]:
        """Texts drawn at this temperature, the likeliest first. They are the same at every call."""
        whisper, rng = self.whisper, torch.Generator().manual_seed(round(10 * temperature))
        going, finished = [_Hypothesis(0.0, whisper.prefix(output.lang))] * SAMPLES, []
        with autocast(whisper.device, whisper.precision):
            steps = DecoderSteps(whisper.network, encoded_together([output], whisper.device), self._forbidden_tokens)
            for _ in range(self._most_tokens):
                log_probs = self._next(steps, [one.tokens for one in going], normalize=True).cpu()
                drawn = torch.multinomial((log_probs / temperature).softmax(-1), 1, generator=rng)[:, 0].tolist()
                grown = [
                    _Hypothesis(one.score + float(row[token]), [*one.tokens, token])
                    for one, row, token in zip(going, log_probs, drawn, strict=True)
                ]
                rows = [row for row, token in enumerate(drawn) if token != self._end]
                finished += [one for one in grown if one.tokens[-1] == self._end]
                if not (going := [grown[row] for row in rows]):
                    break
                steps.keep_beams(rows)
        ranked = sorted([*finished, *going], key=self._mean_score, reverse=True)
        return self._texts([one.tokens for one in ranked])

    @cached_property
    def _forbidden_tokens(self) -> list[int]:
        return TokenTable(self.whisper.tokenizer, self._end, self.forbidden).forbidden if self.forbidden else []

    @property
    def _end(self) -> int:
        return self.whisper.network.config.eos_token_id

    @property
    def _most_tokens(self) -> int:
        return min(self.settings.max_tokens or self.whisper.most_labels, self.whisper.most_labels)

    def _texts(self, rows: Sequence[list[int]]) -> list[str]:
        texts = self.whisper.tokenizer.batch_decode(rows, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return [" ".join(text.split()) for text in texts]

    def _next(self, steps: DecoderSteps, rows: Sequence[list[int]], normalize: bool = False) -> Tensor:
        """The scores of each row's next token, with the ban on repeats."""
        scores = steps(torch.tensor([row[steps.position :] for row in rows], device=self.whisper.device), normalize)
        length = self.settings.no_repeat_ngram
        if length is None:
            length = self.whisper.network.generation_config.no_repeat_ngram_size
        for place, row in enumerate(rows if length else []):
            ending, starts = row[len(row) - length + 1 :], range(len(row) - length + 1)
            if banned := [row[at + length - 1] for at in starts if row[at : at + length - 1] == ending]:
                scores[place, banned] = -math.inf
        return scores

    def _greedy(self, steps: DecoderSteps, rows: list[list[int]]) -> list[list[int]]:
        going = rows
        for _ in range(self._most_tokens):
            for row, token in zip(going, self._next(steps, going).argmax(-1).tolist(), strict=True):
                row.append(token)
            if not (kept := [place for place, row in enumerate(going) if row[-1] != self._end]):
                break
            if len(kept) < len(going):
                going = [going[place] for place in kept]
                steps.keep_beams(kept)
                steps.keep_clips(kept)
        return rows

    def _beam_search(self, steps: DecoderSteps, prefixes: list[list[int]]) -> list[list[int]]:
        size, last = self.settings.beams, len(prefixes[0]) + self._most_tokens
        beams = {clip: [_Hypothesis(0.0, prefix)] for clip, prefix in enumerate(prefixes)}
        finished: list[list[_Hypothesis]] = [[] for _ in prefixes]
        while beams:
            rows = [one for beam in beams.values() for one in beam]
            totals = self._next(steps, [one.tokens for one in rows], normalize=True)
            totals += torch.tensor([[one.score] for one in rows], device=totals.device)
            # Twice the beam, since at most one continuation of each hypothesis ends it.
            scores, places = (part.tolist() for part in totals.view(len(beams), -1).topk(2 * size))
            width, vocabulary = len(rows) // len(beams), totals.shape[1]
            grown, kept_rows, kept_clips = {}, [], []
            for at, clip in enumerate(beams):
                going = []
                for rank, (score, place) in enumerate(zip(scores[at], places[at], strict=True)):
                    row = at * width + place // vocabulary
                    one = _Hypothesis(score, [*rows[row].tokens, place % vocabulary])
                    if one.tokens[-1] != self._end and len(one.tokens) < last:
                        going.append((row, one))
                    elif rank < size:
                        finished[clip].append(one)
                finished[clip] = best = sorted(finished[clip], key=self._mean_score, reverse=True)[:size]
                if going and (len(best) < size or self._mean_score(going[0][1]) > self._mean_score(best[-1])):
                    grown[clip] = [one for _, one in going[:size]]
                    kept_rows += [row for row, _ in going[:size]]
                    kept_clips.append(at)
            steps.keep_beams(kept_rows)
            if len(grown) < len(beams):
                steps.keep_clips(kept_clips)
            beams = grown
        return [best[0].tokens for best in finished]

    def _mean_score(self, hypothesis: _Hypothesis) -> float:
        return hypothesis.score / (len(hypothesis.tokens) - self._prefix_length) ** self.settings.length_penalty

    @cached_property
    def _prefix_length(self) -> int:
        return len(self.whisper.prefix())


@dataclass(frozen=True)
class Fallback(Revising):
    """A text that compresses too well is a loop, and is drawn again at rising temperatures."""

    decoder: AttentionDecoder

    def revise(self, text: str, output: Output) -> str:
        tried = [text]
        for temperature in TEMPERATURES:
            if any(compression_ratio(one) <= MOST_COMPRESSION for one in tried):
                break
            tried += self.decoder.sample(output, temperature)
        return min(tried, key=lambda one: max(compression_ratio(one), MOST_COMPRESSION))


def _has_repeat(ids: Sequence[int], length: int) -> bool:
    runs = [tuple(ids[start : start + length]) for start in range(len(ids) - length + 1)]
    return len(set(runs)) < len(runs)


def compression_ratio(text: str) -> float:
    """With a byte to each character. In UTF-8, any long sentence of Thai or Georgian would pass for a loop."""
    codes: dict[str, int] = {}
    packed = bytes(codes.setdefault(character, len(codes) % 256) for character in text)
    return len(packed) / len(zlib.compress(packed))


def encoded_together(outputs: Sequence[Output], device: torch.device) -> passes.Encoded:
    """One batch, in which attention gives no weight to the padding of the shorter rows."""
    # A probe has yet to run the top of the encoder.
    rows: list[passes.Encoded] = list(map_on_cores(call, [one.encoded for one in outputs if one.encoded], device))
    if all(row.bias is None for row in rows):
        return passes.Encoded(torch.cat([row.states for row in rows]), None)
    longest = max(row.states.shape[1] for row in rows)
    states, biases = [], []
    for row in rows:
        frames = row.states.shape[1]
        bias = row.states.new_zeros(1, 1, 1, frames) if row.bias is None else row.bias
        states.append(functional.pad(row.states, (0, 0, 0, longest - frames)))
        biases.append(functional.pad(bias, (0, longest - frames), value=-math.inf))
    return passes.Encoded(torch.cat(states), torch.cat(biases))
