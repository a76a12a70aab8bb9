import json
import shlex
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import allograph
from allograph.core.errors import UserError
from allograph.settings.params import Params
from allograph.settings.section import checked
from allograph.settings.text import TextSettings
from allograph.text.languages import base_language
from allograph.text.normalizer import Normalizer
from allograph.text.signs import keep_option, removed_characters, spelling_signs

VECTORS = Path(__file__).parents[1] / "vectors" / "normalize.jsonl"
CASES = [json.loads(line) for line in VECTORS.read_bytes().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["why"])
def test_default_rules(case):
    found, expected = allograph.normalize(case["text"], case["lang"]), case["expected"]
    if case["lang"][:2] in ("ja", "zh", "th"):
        found, expected = found.replace(" ", ""), expected.replace(" ", "")
    assert found == expected
    assert allograph.normalize(case["expected"], case["lang"]) == case["expected"]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.text() | st.text("agLlΣİI·'’‘՞|. ג\"ന\u0d4d\u200b\u200c\u200d\u0301\u0307ｶﾞ\ud800"),
    st.sampled_from(["en", "tr", "uz", "haw", "he", "quc", "ha"]),
)
def test_normalising_again_changes_nothing(text, lang):
    once = allograph.normalize(text, lang)
    assert allograph.normalize(once, lang) == once == unicodedata.normalize("NFC", once)


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ({}, "a\x00b\ud800 $5 + 50%", "ab $5 + 50"),
        ({"keep_case": True}, "Die Straße, L·L!", "Die Straße L·L"),
        ({"keep_punctuation": True}, "Well, don’t ‘go’！", "well, don't ‘go’!"),
        ({"keep": "':"}, "’Aka:, ha' (ta’)", "'aka: ha' ta'"),
        ({"keep": "’"}, "t’a ka’ 'o'", "t’a ka’ o"),
        ({"keep": "-]^\\"}, "a-b [c] d\\e!", "a-b c] d\\e"),
        ({"keep": "\u200b"}, "a\u200bb", "a\u200bb"),
        ({"remove": "-ـ"}, "e-mail كتـاب", "email كتاب"),
        ({"remove": "\u0301"}, "Café за́мок niño", "cafe замок niño"),
        ({"remove": "É"}, "École été le", "cole t le"),
        ({"replace": {"&": " and ", "%": " percent"}}, "R&D 5%", "r and d 5 percent"),
        ({"replace": {"c": "k", "ch": "č"}}, "Chico", "čiko"),
        ({"replace": {"a": "b", "b": "a"}}, "abba", "baab"),
        ({"replace": {"N": "ng", "ng": "ŋ"}}, "Na nga na", "nga ŋa na"),
        ({"replace": {"e\u0301": "e", ".*": r"x\1"}}, "é .*", "e x 1"),
        ({"replace": {"'": "ʼ"}}, "t'a ka'", "tʼa kaʼ"),
        ({"replace": {"a": "e"}, "keep_case": True}, "Ada", "Ade"),
    ],
)
def test_options(options, text, expected):
    assert Normalizer("xx", TextSettings(**options))(text) == expected


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"text": {"replace": {1: "one"}}}, "text.replace: .* Put both sides in quotes"),
        ({"text": {"replace": {"x": None}}}, "text.replace: .* Put both sides in quotes"),
        ({"text": {"replace": {"": "x"}}}, "empty key"),
        ({"text": {"keep": "-", "remove": "-"}}, "both keep and remove"),
        ({"vocab": {"multigraphs": ["ch sh"]}}, "vocab.multigraphs: .* has a space"),
    ],
)
def test_unusable_settings_say_what_to_change(values, message):
    with pytest.raises(UserError, match=message):
        checked(Params, values, "params.yaml")


@pytest.mark.parametrize(
    ("codes", "base"),
    [
        ("zh-CN zh_TW cmn cmn_hans_cn zho ZH zh-en", "zh"),
        ("yue zh-HK zh-yue yue_hant_hk", "yue"),
        ("sv-SE swe sv_se", "sv"),
        ("ko kor ko_kr", "ko"),
        ("jpn ja-JP", "ja"),
        ("kab", "kab"),
        ("qqq-x-mine", "qqq"),
    ],
)
def test_codes_of_one_language_share_a_base(codes, base):
    assert {base_language(code) for code in codes.split()} == {base}


@pytest.mark.parametrize(
    ("lang", "typed", "expected"),
    [
        ("uz", ["Bog‘ o‘rni", "Bog' o'rni", "Bog’ o`rni", "Bogʻ oʻrni"], "bogʻ oʻrni"),
        ("uz-Latn", ["‘Kino’ ma’no"], "kino ma'no"),
        ("haw", ["‘O Hawai‘i", "'O Hawai'i", "ʻO Hawaiʻi"], "ʻo hawaiʻi"),
        ("haw", ["‘He ‘ōlelo’, ‘aloha’"], "he ʻōlelo aloha"),
        ("ton", ["Ko e faka‘osi"], "ko e fakaʻosi"),
        ("he", ["צ׳יפס סנדוויץ׳ צה״ל", "צ'יפס סנדוויץ' צה\"ל"], "צ׳יפס סנדוויץ׳ צה״ל"),
        ("he", ["'שלום' \"עולם\""], "שלום עולם"),
        ("my", ["အိမ်၌ ၎င်း၊ သူ၏။"], "အိမ်၌ ၎င်း သူ၏"),
        ("ml", ["അവള്\u200d", "അവൾ"], "അവൾ"),
        ("bn", ["হঠাত্\u200d", "হঠাৎ"], "হঠাৎ"),
        ("mr", ["र्\u200d."], "र्\u200d"),
        ("ckb", ["ئه\u200cمه\u200c"], "ئەمە"),
        ("mn", ["ᠬᠠᠷ\u180eᠠ"], "ᠬᠠᠷ\u180eᠠ"),
        ("en", ["İstanbul", "i\u0307stanbul"], "istanbul"),
        ("chr", ["ᏣᎳᎩ Ᏼ", "Ꮳꮃꭹ ᏼ"], "ᏣᎳᎩ Ᏼ"),
        ("quc", ["Tz’i’ 'utz'"], "tz'i' utz"),
        ("oc", ["in·hèrn"], "in·hèrn"),
        ("it", ["L‘arte"], "l'arte"),
    ],
)
def test_a_languages_letters_stay_in_one_form(lang, typed, expected):
    assert {allograph.normalize(text, lang) for text in typed} == {expected}


def test_an_apostrophe_in_keep_outranks_the_languages_form():
    assert Normalizer("haw", TextSettings(keep="'"))("‘O Hawai'i") == "'o hawai'i"


@pytest.mark.parametrize(
    ("texts", "signs"),
    [
        (["a:ta ka:ta.", "Wa:lo, se."], ":"),
        (["?ala ma?i?", "ta?o"], "?"),
        (["!ari |gui ||gam!", "di !nona ||khā"], "!|"),
        (["’aka ta’", "'ona ke"], "'"),
        (
            ["He said: 'go, don't wait'!", "Why? ‘No’... well-known (so)", '"Yes"...no ¿qué?', "a well-made... thing"],
            "",
        ),
        (["他说:好,走吧", "你呢:好,来", "ሰላም፡ነው፡እንዴት"], ""),
    ],
)
def test_signs_that_stand_in_words_are_found_with_the_setting_that_keeps_them(texts, signs):
    found = spelling_signs(texts, Normalizer("xx"))
    assert sorted(sign.sign for sign in found) == sorted(signs)
    if signs:
        keep = json.loads(shlex.split(keep_option([sign.sign for sign in found], "-"))[1].removeprefix("text.keep="))
        assert sorted(keep) == sorted("-" + signs)
        assert not spelling_signs(texts, Normalizer("xx", TextSettings(keep=keep)))


def test_what_is_removed_is_counted_but_not_what_is_respelt():
    normalize = Normalizer("xx", TextSettings(remove="-\u0301"))
    assert removed_characters(["Don’t, e-mail\u200b, é."], normalize) == {
        ",": 2,
        "-": 1,
        "\u200b": 1,
        "\u0301": 1,
        ".": 1,
    }
