from collections import Counter

import pytest
import regex

from allograph.corpus.clips import Clip
from allograph.inference.baseline import Baseline, never_written, published_choice
from allograph.models.config import ModelConfig
from allograph.models.decoders import published_spelling
from allograph.models.devices.processes import Processes
from allograph.models.pretrained.finding import Pretrained
from allograph.models.whisper.decoder import MOST_COMPRESSION, AttentionDecoder, compression_ratio
from allograph.settings.evaluate import EvaluateSettings


@pytest.mark.parametrize(
    ("text", "allowed", "forbidden"),
    [("오 쩜 구", "한 ,.", "5a中%"), ("v roce 1990", "ñ2'", "ж€"), ("ka+ʔa", "=ʼ", "1")],
)
def test_the_decoder_may_write_only_the_kinds_of_character_that_the_corpus_has(text, allowed, forbidden):
    assert "".join(regex.findall(never_written(text), allowed + forbidden, flags=regex.VERSION1)) == forbidden


@pytest.mark.parametrize(
    ("lang", "corpus", "written"),
    [
        ("zh", "这个银行没有开门", "我们说汉语"),
        ("zh", "這個銀行沒有開門", "我們說漢語"),
        ("ja", "銀行は開く", "我們说漢语"),
    ],
)
def test_a_published_models_hanzi_are_put_in_the_variant_of_the_corpus(lang, corpus, written):
    spell = published_spelling(ModelConfig(lang, "native", "probe"), published_choice("untrained", [corpus]))
    assert spell("我們说漢语。", None) == written


def test_the_baseline_has_stock_padding_beams_and_no_loops_and_is_decoded_once(pretrained, tone_corpus, monkeypatch):
    calls, search = Counter(), AttentionDecoder.__call__

    def counting(decoder, outputs):
        calls.update((decoder.settings.beams, output.encoded().states.shape[1]) for output in outputs)
        return search(decoder, outputs)

    monkeypatch.setattr(AttentionDecoder, "__call__", counting)
    clips = [
        Clip(name, "test", "", path=f"{name}.wav", lang="en", digest=name, native="ab", folder=tone_corpus)
        for name in ("test0", "test1")
    ]
    published, settings = Pretrained.of_folder(pretrained("whisper")), EvaluateSettings(no_repeat_ngram=0)
    first, again = (
        Baseline(published, ModelConfig("en", "native", "probe"), clips, settings, Processes()).transcripts(clips)
        for _ in range(2)
    )
    assert (first, calls) == (again, {(5, 1500): 2})
    assert all(compression_ratio(text) <= MOST_COMPRESSION and not regex.search(r"\d", text) for text in first)
