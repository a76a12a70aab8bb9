import pytest
import regex

from allograph.core.errors import UserError
from allograph.corpus.layouts import demo
from allograph.text.espeak import voice_for
from tests.corpus.kit import CARDS, take


def test_the_demo_is_ten_minutes_with_unseen_voices_and_sentences():
    summary = take(CARDS / "demo.yaml").summary
    assert summary["synthetic"]
    assert sum(split["seconds"] for split in summary["splits"].values()) == pytest.approx(600, abs=10)
    assert [(pair["speakers"], pair["sentences"], pair["audio"]) for pair in summary["audit"]] == [(0, 0, 0)] * 3


def test_the_demo_is_the_same_bit_for_bit_whatever_was_spoken_before(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "_SECONDS", 40)
    runs = [take(CARDS / "demo.yaml", tmp_path / str(n), lang) for n, lang in enumerate(["ko", "de", "ko"])]
    assert runs[0].clips == runs[2].clips
    assert runs[0].clips[0].path == runs[2].clips[0].path != runs[1].clips[0].path


@pytest.mark.parametrize(
    ("lang", "script"),
    [("ko", "Hangul"), ("zh-CN", "Han"), ("zh-TW", "Han"), ("tt", "Cyrillic"), ("ru", "Cyrillic"), ("sv-SE", "Latin")],
)
def test_each_language_has_a_full_pool_in_its_own_script(lang, script):
    words = demo._spoken_words(lang, voice_for(lang))
    assert len(words) == 160
    assert all(regex.fullmatch(rf"\p{{{script}}}+", word) for word in words)


def test_japanese_is_written_with_kanji_and_spoken_from_kana():
    words = demo._spoken_words("ja", "ja")
    assert words["ドイツ語"].replace(" ", "") == "ドイツゴ"
    assert not regex.search(r"\p{Han}", "".join(words.values()))


def test_a_language_without_a_voice_points_to_own_recordings():
    with pytest.raises(UserError, match=r'"kab".*own recordings'):
        take(CARDS / "demo.yaml", lang="kab")
