import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from allograph.corpus.clips import Clip
from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.lm_building import build_language_model
from allograph.decoding.output import Output
from allograph.inference import confidence as confidence_module
from allograph.inference.confidence import calibrate, utterance_confidence, weighed_words
from allograph.inference.suspects import suspects
from allograph.models.config import DecoderChoice
from allograph.models.saved import open_model
from tests.inference.recordings import PROBE, SAVED


@pytest.fixture(scope="module")
def saved():
    return open_model(Path(PROBE), torch.device("cpu"))


def reading_ab(saved, sureness):
    """An output that reads "ab", or else "ac"."""
    probabilities = np.full((5, len(saved.model.alphabet.tokens)), 1e-6)
    a, b, c = saved.model.alphabet.encode("abc")
    probabilities[[0, 1, 2, 3, 3, 4], [0, a, 0, b, c, 0]] = 1, 1, 1, sureness, 1 - sureness, 1
    return Output(5, 0.02, log_probs=np.log(probabilities).astype(np.float32))


def confidence(saved, output, text):
    return utterance_confidence(weighed_words(saved, [output], [text])[0], saved.config.calibration)


def with_calibration(saved, weights):
    return saved.configured(calibration=weights)


def test_an_overconfident_model_gets_its_true_rates(saved):
    chance, rates = random.Random(0), {0.6: 0.1, 0.9: 0.3, 0.99: 0.7}
    drawn = [sureness for sureness in rates for _ in range(200)]
    references = ["ab" if chance.random() < rates[sureness] else "ac" for sureness in drawn]
    weights = calibrate(saved, [reading_ab(saved, sureness) for sureness in drawn], ["ab"] * len(drawn), references)
    for sureness, rate in rates.items():
        output = reading_ab(saved, sureness)
        assert confidence(saved, output, "ab") > rate + 0.15
        assert confidence(with_calibration(saved, weights), output, "ab") == pytest.approx(rate, abs=0.08)


def test_a_few_right_words_do_not_make_every_word_sure(saved):
    assert calibrate(saved, [reading_ab(saved, 0.9)], [""], ["ab"]) == {}
    fitted = with_calibration(saved, calibrate(saved, [reading_ab(saved, 0.99)] * 3, ["ab"] * 3, ["ab"] * 3))
    assert confidence(fitted, reading_ab(saved, 0.01), "ab") < 0.5
    assert confidence(fitted, reading_ab(saved, 0.99), "ab") > 0.9


def test_a_word_of_the_training_text_is_trusted_more_than_one_that_fits_the_sound_as_well(saved):
    alphabet = saved.model.alphabet
    lm = build_language_model(alphabet, list, ["ab abc", "b"], 3, words=True)
    saved, output = replace(saved, search=BeamSearch(alphabet, lm, 0.5, 0.5, 4)), reading_ab(saved, 0.5)
    assert confidence(saved, output, "ab") > confidence(saved, output, "ac") + 0.2
    assert [word.known for word in weighed_words(saved, [output], ["a ab c"])[0]] == [False, True, False]


def test_a_word_that_whispers_decoder_writes_by_itself_is_trusted_more(saved, monkeypatch):
    monkeypatch.setattr(confidence_module, "build_decoder", lambda *_: lambda outputs: ["ab"] * len(outputs))
    saved = saved.configured(decoder=DecoderChoice("joint"))
    too_long = reading_ab(saved, 0.5)
    output = replace(too_long, encoded=object)
    assert confidence(saved, output, "ab") > confidence(saved, output, "ac") + 0.2
    weighed = weighed_words(saved, [too_long, output, output], ["ab", "ab", "ac"])
    assert [words[0].agreed for words in weighed] == [None, True, False]


@pytest.mark.parametrize("text", ["až", "ab " * 50, ""])
def test_what_the_model_cannot_have_read_is_doubted(saved, text):
    assert confidence(saved, reading_ab(saved, 0.99), text) < 0.5


@pytest.mark.parametrize("kind", ["probe", "whisper"])
def test_swapped_and_halved_transcripts_come_first(kind, tone_corpus):
    rows = [line.split("\t") for line in (tone_corpus / "manifest.tsv").read_text().splitlines()[1:13]]
    longest = max(range(2, len(rows)), key=lambda at: len(rows[at][1]))
    rows[longest][1] = rows[longest][1][:2]
    rows[0][1], rows[1][1] = rows[1][1], rows[0][1]
    clips = [Clip(str(at), "train", text, None, 1, path) for at, (path, text, *_) in enumerate(rows)]
    found = suspects(SAVED / kind, clips, tone_corpus)
    assert all(suspect.reading for suspect in found)
    # The saved Whisper writes the same for any sound, which leaves only the text's length to go by.
    wrong = {str(longest)} if kind == "whisper" else {"0", "1", str(longest)}
    assert wrong <= {suspect.id for suspect in found[:3]}
