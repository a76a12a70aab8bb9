"""CTC prefix beam search with a language model, and the file that keeps both."""

import base64
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from allograph.core.errors import UserError
from allograph.core.storage import file_digest, read_json, replacing, write_json
from allograph.decoding.alphabet import Alphabet
from allograph.decoding.language_model import Component, LanguageModel, State
from allograph.decoding.ngram import Level, NgramModel, from_counts
from allograph.decoding.output import Output, ctc_log_probs

# Tokens this much less likely than a frame's best, in nats, are not tried; nor more than the likeliest few.
TOKEN_MARGIN = 7.0
TOKENS_TRIED = 8
BEAM_MARGIN = 12.0
# Scores are probabilities relative to the best, which spares a logarithm at each sum. This keeps them in range.
_LARGEST_EXPONENT = 200.0

FORMAT = 3
OWN = ""
"""Stands for the model's own language."""
# A larger model has its arrays in a safetensors file beside the JSON.
MOST_BYTES_INSIDE = 20_000_000

_Frame = tuple[float, dict[int, float]]
"""The blank's probability, and those of the other tokens tried, likeliest first."""


class _Prefix:
    """A node in the tree of the texts tried."""

    __slots__ = ("children", "factor", "parent", "state", "token")

    def __init__(self, parent: "_Prefix | None", token: int, state: State, factor: float) -> None:
        self.parent, self.token, self.state = parent, token, state
        self.factor = factor
        self.children: dict[int, _Prefix] = {}

    def tokens(self) -> list[int]:
        ids, prefix = [], self
        while prefix.parent:
            ids.append(prefix.token)
            prefix = prefix.parent
        return ids[::-1]


_Beam = dict[_Prefix, tuple[float, float]]
"""Best first: each prefix's score over all its alignments, and over those that end in a blank."""


@dataclass(frozen=True)
class BeamSearch:
    """It costs nothing to make, and searches that share `lm` share what it remembers."""

    alphabet: Alphabet
    lm: LanguageModel
    weight: float
    bonus: float
    beams: int
    others: Mapping[str, LanguageModel] = field(default_factory=dict)
    """For the languages that are not the model's own."""
    space_cost: float = 0.0
    """In nats. A language model alone cuts unknown words into known ones."""

    def save(self, path: Path) -> None:
        """To a .json file, and for a large model also to a .safetensors file of the same name."""
        options = {"weight": self.weight, "bonus": self.bonus, "beams": self.beams, "space_cost": self.space_cost}
        _save(path, {OWN: self.lm, **self.others}, options)

    @classmethod
    def load(cls, path: Path, alphabet: Alphabet) -> "BeamSearch":
        models, options = _load(path, alphabet)
        return cls(alphabet, models.pop(OWN), others=models, **options)

    def lm_for(self, lang: str | None) -> LanguageModel:
        return self.others.get(lang or OWN, self.lm)

    def __call__(self, outputs: Sequence[Output]) -> list[str]:
        return [self.best_text(ctc_log_probs(output), output.lang) for output in outputs]

    def best_text(self, log_probs: np.ndarray, lang: str | None = None) -> str:
        """The best text for frames by tokens of log probabilities."""
        return self.best_texts(log_probs, lang)[0][0]

    def best_texts(self, log_probs: np.ndarray, lang: str | None = None) -> list[tuple[str, float]]:
        """The last beam's distinct texts, best first. Only the differences between their log scores mean anything."""
        lm = self.lm_for(lang)
        beam: _Beam = {_Prefix(None, -1, lm.start, 1.0): (1.0, 1.0)}
        after_blank = True
        for blank, tokens in _frames(log_probs, self.alphabet.blank):
            if tokens:
                beam = self._advance(lm, beam, blank, tokens)
            elif not after_blank:
                beam = {prefix: (total, total) for prefix, (total, _) in beam.items()}
            after_blank = not tokens
        scores = {
            prefix: math.log(total) + self.weight * lm.end(prefix.state) for prefix, (total, _) in beam.items() if total
        }
        texts: dict[str, float] = {}
        for prefix in sorted(scores, key=scores.__getitem__, reverse=True):
            texts.setdefault(self.alphabet.spell(prefix.tokens()), scores[prefix])
        return list(texts.items())

    def _advance(self, lm: LanguageModel, beam: _Beam, blank: float, tokens: dict[int, float]) -> _Beam:
        found = []
        for prefix, (total, in_blank) in beam.items():
            in_token = 0.0
            if probability := tokens.get(prefix.token):
                in_token = total - in_blank
                if (parent := prefix.parent) is not None and (scores := beam.get(parent)):
                    in_token += scores[parent.token == prefix.token] * prefix.factor
                in_token *= probability
            found.append((total * blank + in_token, total * blank, prefix))

        # A new prefix has one parent, so one that starts below these cannot enter the beam, and is not even scored.
        # That takes a token's probability for at most 1, which only the correction at a word's end can exceed.
        margin, most_gained = math.exp(-BEAM_MARGIN), _exp(self.bonus)
        totals = [entry[0] for entry in found]
        floor = max(max(totals) * margin, min(totals) if len(totals) == self.beams else 0.0)
        for prefix, (total, in_blank) in beam.items():
            for token, probability in tokens.items():
                if total * probability * most_gained < floor:
                    break
                child = prefix.children.get(token)
                if child is None:
                    log_prob, state = lm.step(prefix.state, token)
                    cost = self.space_cost if token == lm.space else 0.0
                    child = _Prefix(prefix, token, state, _exp(self.weight * log_prob + self.bonus - cost))
                    prefix.children[token] = child
                elif child in beam:
                    continue
                score = (in_blank if token == prefix.token else total) * probability * child.factor
                if score >= floor:
                    found.append((score, 0.0, child))
                    floor = max(floor, score * margin)

        found.sort(key=lambda entry: entry[0], reverse=True)
        best = found[0][0]
        kept = (entry for entry in found[: self.beams] if entry[0] >= best * margin)
        return {prefix: (total / best, in_blank / best) for total, in_blank, prefix in kept}


def _frames(log_probs: np.ndarray, blank: int) -> Iterator[_Frame]:
    """Each frame's probabilities relative to its best."""
    relative = log_probs - log_probs.max(-1, keepdims=True)
    frames, tokens = np.nonzero(relative >= -TOKEN_MARGIN)
    scores = relative[frames, tokens].astype(np.float64)
    order = np.lexsort((-scores, frames))
    pairs = list(zip(tokens[order].tolist(), np.exp(scores[order]).tolist(), strict=True))
    start = 0
    for count in np.bincount(frames).tolist():
        tried = dict(pairs[start : start + min(count, TOKENS_TRIED)])
        start += count
        yield tried.pop(blank, 0.0), tried


def _exp(exponent: float) -> float:
    return math.exp(max(-_LARGEST_EXPONENT, min(exponent, _LARGEST_EXPONENT)))


def _save(path: Path, models: Mapping[str, LanguageModel], options: Mapping[str, float]) -> None:
    parts = []
    arrays: dict[str, np.ndarray] = {}
    for number, (lang, part) in enumerate((lang, part) for lang, lm in models.items() for part in lm.parts):
        parts.append({"lang": lang, "kind": part.kind, "order": len(part.ngrams.levels), "words": part.words})
        for length, level in enumerate(part.ngrams.levels, 1):
            arrays |= {f"{number}.{length}.{name}": values for name, values in level._asdict().items()}
    content = {"tokens": models[OWN].alphabet.tokens, **options, "parts": parts}
    if sum(values.nbytes for values in arrays.values()) <= MOST_BYTES_INSIDE:
        content["arrays"] = base64.b64encode(safetensors.numpy.save(arrays)).decode()
    else:
        with replacing(path.with_suffix(".safetensors")) as temporary:
            temporary.write_bytes(safetensors.numpy.save(arrays))
            content["digest"] = file_digest(temporary)
    write_json(path, content, FORMAT)


def _load(path: Path, alphabet: Alphabet) -> tuple[dict[str, LanguageModel], dict[str, Any]]:
    saved = read_json(path, FORMAT)
    if saved.get("tokens") != list(alphabet.tokens):
        raise UserError(f"{path} is not this model's language model. Copy the whole folder again.")
    beside = path.with_suffix(".safetensors")
    if "digest" in saved and not (beside.is_file() and file_digest(beside) == saved["digest"]):
        raise UserError(f"{beside} is missing, or is not the one that was written with {path.name}. Copy both again.")
    try:
        options = {name: saved[name] for name in ("weight", "bonus", "beams")}
        options["space_cost"] = saved.get("space_cost", 0.0)
        if "counts" in saved:
            return {OWN: LanguageModel(alphabet, [_of_format_1(saved["counts"], saved["order"], alphabet)])}, options
        arrays = safetensors.numpy.load(beside.read_bytes() if "digest" in saved else base64.b64decode(saved["arrays"]))
        parts: dict[str, list[Component]] = {OWN: []}
        for number, part in enumerate(saved["parts"]):
            lengths = range(1, part["order"] + 1)
            levels = [Level(*(arrays[f"{number}.{length}.{name}"] for name in Level._fields)) for length in lengths]
            parts.setdefault(part["lang"], []).append(Component(part["kind"], NgramModel(levels), part["words"]))
        return {lang: LanguageModel(alphabet, own) for lang, own in parts.items()}, options
    except (KeyError, IndexError, TypeError, ValueError, SafetensorError):
        raise UserError(f"{path} is damaged. Restore it with `dvc checkout`, or copy it again.") from None


def _of_format_1(rows: list[list[int]], order: int, alphabet: Alphabet) -> Component:
    """Each row is an n-gram and its count, with -1 for a sentence's edge."""
    table, symbols = np.array(rows, np.int64).reshape(-1, order + 1), len(alphabet.tokens) + 1
    return Component("units", from_counts(table[:, :-1] % symbols, table[:, -1], symbols))
