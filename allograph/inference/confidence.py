"""Word confidence: the signs in a model's output that a word is right, and their calibration on valid."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from allograph.decoding.alphabet import Alphabet
from allograph.decoding.forced import label_frames
from allograph.decoding.language_model import LanguageModel
from allograph.decoding.output import Output, ctc_log_probs, logistic
from allograph.inference.engine import Engine
from allograph.inference.word_times import Spike
from allograph.models.decoders import build_decoder
from allograph.models.saved import SavedModel
from allograph.scoring.rates import matched

# A unit that the model has no row for is taken to be this likely wherever anything is emitted.
_UNKNOWN_SHARE = 0.02
_HOPELESS = 30.0

# For a model that was never calibrated, and what a fit on few words stays near. Saved models hold these keys:
# `surprise` is the CTC loss, `oddness` the language model's loss, and `seconded` the decoders' agreement.
WORD_WEIGHTS = {"bias": 0.0, "surprise": -0.7, "weakest": 0.1, "length": 0.5, "context": -0.3}
WORD_WEIGHTS |= {"known": 1.3, "seconded": 1.5, "oddness": -0.6}
UNIT_WEIGHTS = {"unit_bias": 0.5, "unit_peak": 0.6, "unit_word": 0.0}
# The prior's variance. The bias depends most on the model, and is the easiest to learn.
_BIAS_VARIANCE, _WEIGHT_VARIANCE = 2.0, 0.1
_SURE = 1e-3
_USUAL_LM_LOSS = 2.0


class Evidence(NamedTuple):
    word: str
    start: float
    end: float
    """As the model gives them, before any correction."""
    loss: float
    """The negative log-probability of just this word, with its boundaries, in this stretch."""
    weakest: float
    """The probability of its least likely unit or token."""
    spikes: Sequence[Spike] = ()
    known: bool | None = None
    """Whether the language model has this word."""
    lm_loss: float | None = None
    """The language model's negative log-probability for each of its units, and its end."""
    agreed: bool | None = None
    """Whether Whisper's decoder writes it too when it is left to itself. None where it has no say."""


def weighed_words(saved: SavedModel, outputs: Sequence[Output], texts: Sequence[str]) -> list[list[Evidence]]:
    """For the texts that the model's decoder wrote: `word_evidence`, and what else speaks for each word."""
    weighed = []
    for output, text, second in zip(outputs, texts, _second_opinions(saved, outputs), strict=True):
        words = word_evidence(saved, output, text)
        if saved.search:
            words = list(_with_language(words, saved.search.lm_for(output.lang), saved.vocabulary.segment))
        if second is not None:
            agreed = matched(second.split(), text.split())
            words = [word._replace(agreed=same) for word, same in zip(words, agreed, strict=True)]
        weighed.append(words)
    return weighed


def _with_language(
    words: Sequence[Evidence], lm: LanguageModel, segment: Callable[[str], list[str]]
) -> Iterator[Evidence]:
    state = lm.start
    for word in words:
        tokens, total = lm.alphabet.encode(segment(word.word)), 0.0
        for token in [*tokens, *lm.alphabet.encode(" ")]:
            log_prob, state = lm.step(state, token)
            total -= log_prob
        yield word._replace(known=lm.has_word(tokens), lm_loss=total / (len(tokens) + 1))


def _second_opinions(saved: SavedModel, outputs: Sequence[Output]) -> list[str | None]:
    choice = saved.config.decoder
    if not choice or choice.name != "joint":
        return [None] * len(outputs)
    alone = build_decoder(saved.model, saved.config, replace(choice, name="attention", forbidden=""), saved.search)
    texts = iter(alone([output for output in outputs if output.encoded]))
    return [next(texts) if output.encoded else None for output in outputs]


def word_evidence(saved: SavedModel, output: Output, text: str) -> list[Evidence]:
    """One for each white-space-separated word."""
    words, found = text.split(), None
    if words and saved.model.alphabet is not None:
        found = _from_ctc(output, saved.model.alphabet, [saved.vocabulary.segment(word) for word in words])
    elif words:
        found = _from_attention(saved.model, output, words)
    if found is not None:
        return found
    # A decoder that loops writes more than could have been said.
    edges = np.linspace(0, output.frames * output.frame_seconds, len(words) + 1).tolist()
    return [Evidence(word, edges[index], edges[index + 1], _HOPELESS, 0.0) for index, word in enumerate(words)]


def _from_ctc(output: Output, alphabet: Alphabet, words: Sequence[Sequence[str]]) -> list[Evidence] | None:
    log_probs = ctc_log_probs(output)
    anything = np.log(_UNKNOWN_SHARE * -np.expm1(log_probs[:, alphabet.blank]) + 1e-9)
    log_probs = np.column_stack([log_probs, anything])
    labels: list[int] = []
    places = []
    for units in words:
        labels += alphabet.encode(" ") if labels else []
        places.append(range(len(labels), len(labels) + len(units)))
        labels += [(alphabet.encode([unit]) or [len(alphabet.tokens)])[0] for unit in units]
    frames = label_frames(log_probs, labels, alphabet.blank)
    if frames is None:
        return None

    found = []
    for index, (units, place) in enumerate(zip(words, places, strict=True)):
        spikes = []
        for unit, at in zip(units, place, strict=True):
            first, last = frames[at].tolist()
            peak = float(np.exp(log_probs[first : last + 1, labels[at]].max()))
            spikes.append(Spike(unit, first * output.frame_seconds, (last + 1) * output.frame_seconds, peak))
        # From the last label of the word before to the first of the next, which takes in both spaces.
        before = places[index - 1][-1] if index else -1
        after = places[index + 1][0] if index + 1 < len(places) else len(labels)
        begin = frames[before, 1] + 1 if before >= 0 else 0
        end = frames[after, 0] if after < len(labels) else len(log_probs)
        loss = ctc_loss(log_probs[begin:end], labels[before + 1 : after], alphabet.blank)
        weakest = min(spike.probability for spike in spikes)
        found.append(Evidence("".join(units), spikes[0].start, spikes[-1].end, loss, weakest, spikes))
    return found


def ctc_loss(log_probs: np.ndarray, labels: Sequence[int], blank: int) -> float:
    """The negative log-probability of the labels, summed over all their paths."""
    lengths = torch.tensor(len(log_probs)), torch.tensor(len(labels))
    targets = torch.tensor(labels, dtype=torch.long)
    return max(0.0, float(functional.ctc_loss(torch.from_numpy(log_probs), targets, *lengths, blank, "sum")))


def _from_attention(whisper: Any, output: Output, words: Sequence[str]) -> list[Evidence] | None:
    # A probe starts seconds sooner without this module, and without SciPy.
    from allograph.models.whisper.timing import attended_words

    attended = attended_words(whisper, output, words)
    if attended is None:
        return None
    step = output.frame_seconds
    return [
        Evidence(word, start * step, end * step, -float(log_probs.sum()), float(np.exp(log_probs[:-1].min())))
        for word, (start, end, log_probs) in zip(words, attended, strict=True)
    ]


def calibrate(
    saved: SavedModel, outputs: Sequence[Output], texts: Sequence[str], references: Sequence[str]
) -> dict[str, float]:
    """The weights for a model's configuration, from what its decoder wrote for the valid clips."""
    word_rows, word_truths, unit_rows, unit_truths = [], [], [], []
    weighed = Engine.of(saved).in_batches(
        lambda batch: weighed_words(saved, [output for output, _ in batch], [text for _, text in batch]),
        list(zip(outputs, texts, strict=True)),
        lambda pair: pair[0].seconds,
    )
    for words, reference in zip(weighed, references, strict=True):
        if words:
            word_rows.append(_word_features(words))
            word_truths += matched(reference.split(), [word.word for word in words])
            unit_rows += [_unit_features(word) for word in words]
            units = [spike.unit for word in words for spike in word.spikes]
            unit_truths += matched(saved.vocabulary.segment(reference.replace(" ", "")), units)
    if not word_rows:
        return {}
    weights = _fit(np.concatenate(word_rows), word_truths, WORD_WEIGHTS)
    return weights | (_fit(np.concatenate(unit_rows), unit_truths, UNIT_WEIGHTS) if unit_truths else {})


def word_confidences(words: Sequence[Evidence], calibration: Mapping[str, float]) -> list[float]:
    """For the words of one utterance."""
    return _predict(_word_features(words), calibration, WORD_WEIGHTS) if words else []


def unit_confidences(word: Evidence, calibration: Mapping[str, float]) -> list[float]:
    return _predict(_unit_features(word), calibration, UNIT_WEIGHTS)


def utterance_confidence(words: Sequence[Evidence], calibration: Mapping[str, float]) -> float:
    """The share of the text that is expected to be in right words."""
    confidences = word_confidences(words, calibration)
    return float(np.average(confidences, weights=[len(word.word) for word in words])) if words else 0.0


def _word_features(words: Sequence[Evidence]) -> np.ndarray:
    loss = np.array([word.loss for word in words])
    length = np.array([len(word.word) for word in words])
    # Noise, music or another voice make all the words of an utterance doubtful.
    context = np.full(len(words), np.log(10 * loss.sum() / length.sum() + _SURE))
    weakest = _logit([word.weakest for word in words])
    signs = [[0.0 if sign is None else sign - 0.5 for sign in (word.known, word.agreed)] for word in words]
    lm_loss = [0.0 if word.lm_loss is None else word.lm_loss - _USUAL_LM_LOSS for word in words]
    sound = [np.log(loss + _SURE), weakest, np.log(length / 5), context]
    return np.column_stack([np.ones(len(words)), *sound, signs, lm_loss])


def _unit_features(word: Evidence) -> np.ndarray:
    peaks = _logit([spike.probability for spike in word.spikes])
    loss = np.log(10 * word.loss / len(word.word) + _SURE)
    return np.column_stack([np.ones(len(peaks)), peaks, np.full(len(peaks), loss)])


def _logit(probabilities: Sequence[float]) -> np.ndarray:
    clipped = np.clip(probabilities, _SURE, 1 - _SURE)
    return np.log(clipped / (1 - clipped))


def _predict(features: np.ndarray, calibration: Mapping[str, float], defaults: Mapping[str, float]) -> list[float]:
    return logistic(features @ [calibration.get(name, value) for name, value in defaults.items()]).tolist()


def _fit(features: np.ndarray, truths: Sequence[bool], defaults: Mapping[str, float]) -> dict[str, float]:
    from scipy.optimize import minimize

    prior, targets = np.array(list(defaults.values())), np.array(truths, float)
    variances = np.array([_BIAS_VARIANCE] + [_WEIGHT_VARIANCE] * (len(prior) - 1))

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, pull = features @ weights, (weights - prior) / variances
        loss = (np.logaddexp(0, logits) - targets * logits).sum() + pull @ (weights - prior) / 2
        return loss, features.T @ (logistic(logits) - targets) + pull

    fitted = minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B").x
    return {name: round(float(weight), 4) for name, weight in zip(defaults, fitted, strict=True)}
