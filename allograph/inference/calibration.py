"""Turn a model's raw scores into the chance that a word or a unit is right, by logistic regression on valid."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from allograph.decoding.output import Output
from allograph.inference.engine import Engine
from allograph.inference.evidence import Evidence, weighed_words
from allograph.models.saved import SavedModel
from allograph.scoring.rates import matched

# For a model that was never calibrated, and what a fit on few words stays near.
WORD_WEIGHTS = {"bias": 0.0, "surprise": -0.7, "weakest": 0.1, "length": 0.5, "context": -0.3}
WORD_WEIGHTS |= {"known": 1.3, "seconded": 1.5, "oddness": -0.6}
UNIT_WEIGHTS = {"unit_bias": 0.5, "unit_peak": 0.6, "unit_word": 0.0}
# The prior's variance. The bias depends most on the model, and is the easiest to learn.
_BIAS_VARIANCE, _WEIGHT_VARIANCE = 2.0, 0.1
_SURE = 1e-3
_USUAL_ODDNESS = 2.0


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
            unit_truths += matched(saved.spelling.segment(reference.replace(" ", "")), units)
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
    surprise = np.array([word.surprise for word in words])
    length = np.array([len(word.word) for word in words])
    # Noise, music or another voice make all the words of an utterance doubtful.
    context = np.full(len(words), np.log(10 * surprise.sum() / length.sum() + _SURE))
    weakest = _logit([word.weakest for word in words])
    signs = [[0.0 if sign is None else sign - 0.5 for sign in (word.known, word.seconded)] for word in words]
    oddness = [0.0 if word.oddness is None else word.oddness - _USUAL_ODDNESS for word in words]
    sound = [np.log(surprise + _SURE), weakest, np.log(length / 5), context]
    return np.column_stack([np.ones(len(words)), *sound, signs, oddness])


def _unit_features(word: Evidence) -> np.ndarray:
    peaks = _logit([spike.probability for spike in word.spikes])
    surprise = np.log(10 * word.surprise / len(word.word) + _SURE)
    return np.column_stack([np.ones(len(peaks)), peaks, np.full(len(peaks), surprise)])


def _logit(probabilities: Sequence[float]) -> np.ndarray:
    return logit(np.clip(probabilities, _SURE, 1 - _SURE))


def _predict(features: np.ndarray, calibration: Mapping[str, float], defaults: Mapping[str, float]) -> list[float]:
    return expit(features @ [calibration.get(name, value) for name, value in defaults.items()]).tolist()


def _fit(features: np.ndarray, truths: Sequence[bool], defaults: Mapping[str, float]) -> dict[str, float]:
    prior, targets = np.array(list(defaults.values())), np.array(truths, float)
    variances = np.array([_BIAS_VARIANCE] + [_WEIGHT_VARIANCE] * (len(prior) - 1))

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, pull = features @ weights, (weights - prior) / variances
        loss = (np.logaddexp(0, logits) - targets * logits).sum() + pull @ (weights - prior) / 2
        return loss, features.T @ (expit(logits) - targets) + pull

    fitted = minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B").x
    return {name: round(float(weight), 4) for name, weight in zip(defaults, fitted, strict=True)}
