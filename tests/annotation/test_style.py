import pytest

from allograph.annotation.style import Punctuator
from allograph.annotation.transcript import Segment, Word
from allograph.text.normalizer import Normalizer

KICHWA = [
    "Ari, Manuela rirka.",
    "Ari, payka Manuela kan.",
    "Wasiman rirka.",
    "Kan rinkichu?",
    "Pay shamunchu?",
    "Mana.",
]


@pytest.mark.parametrize(
    ("lang", "texts", "written"),
    [
        ("qu", KICHWA, "Ari, payka Manuelapak wasiman rirka."),
        ("qu", KICHWA, "Wasipi kanchu?"),
        ("es", ["¿Qué pasa?", "¿Qué dices?", "Nada.", "Sí.", "No."], "¿Qué hay?"),
        ("tr", ["Evet.", "Hayır."], "İyi akşamlar."),
        ("zh", ["你好。", "再见。"], "谢谢。"),
        ("und", ["kaʔ ta", "ma ʃi"], "ta ma"),
        ("und", [], "ta ma"),
    ],
)
def test_a_draft_is_written_as_the_user_writes(lang, texts, written):
    normalize = Normalizer(lang)
    words = [Word(word, n, n + 1, 1) for n, word in enumerate(normalize(written).split())]
    assert Punctuator(texts)(Segment.of(0, len(words), words), normalize).text == written


def test_nothing_is_added_that_would_count_as_a_letter():
    segment = Segment.of(0, 1, [Word("ta", 0, 1, 1)])
    assert Punctuator(["ka:", "ma:"])(segment, str.lower).text == "ta"
