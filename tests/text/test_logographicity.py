import random

import pytest

from allograph.text.logographicity import Word, logographicity, spelling_bits


@pytest.mark.parametrize(("spellings", "bits"), [(1, 0), (2, 1), (4, 2)])
def test_random_choice_among_spellings_costs_its_entropy(spellings, bits):
    rng = random.Random(0)
    sounds = [tuple(rng.choice("012")) for _ in range(3000)]
    sentences = [[Word(sound, chr(97 + 4 * int(sound[0]) + rng.randrange(spellings)))] for sound in sounds]
    assert spelling_bits(sentences) / len(sentences) == pytest.approx(bits, abs=0.05)


def test_kanji_and_hanzi_stand_far_above_sound_based_scripts_on_100_sentences(speech):
    def measure(lang, script):
        lines = (speech.parent / "text" / f"{lang}.txt").read_text(encoding="utf-8").splitlines()
        return logographicity(lang, script, lines[:100])

    sound_based = [measure("ja", "kana"), measure("zh-CN", "pinyin"), measure("it", "native")]
    assert min(measure("ja", "kanji"), measure("zh-CN", "hanzi")) > 4 * max(sound_based)


SENTENCES = [
    f"the {a} knight {b} through the {c}"
    for a in ("tough", "wry")
    for b in ("rode", "flew")
    for c in ["road", "night", "sea", "gnome", "field"]
]


def test_order_and_repeats_of_sentences_do_not_matter():
    assert logographicity("en", "native", SENTENCES) == logographicity("en", "native", SENTENCES[::-1] * 3) > 0


@pytest.mark.parametrize(("lang", "texts"), [("kab", SENTENCES), ("en", SENTENCES[:2]), ("en", [])])
def test_no_value_without_a_phonemiser_or_enough_text(lang, texts):
    assert logographicity(lang, "native", texts) is None
