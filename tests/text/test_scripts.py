import importlib.metadata
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import allograph
from allograph.core.errors import UserError
from allograph.text.espeak import voice_for
from allograph.text.scripts import ANY, SCRIPTS, check_script, converter, inverse
from allograph.text.spelling import Spelling

# Whichever test comes first spends seconds loading a converter's dictionaries.
pytestmark = pytest.mark.slow


def vectors(name):
    return [json.loads(line) for line in (Path(__file__).parents[1] / "vectors" / name).read_bytes().splitlines()]


def installed_converter(lang, script):
    try:
        return converter(lang, script)
    except UserError as error:
        if "TLTK" not in str(error):
            raise
        pytest.skip(str(error))


STILL_WRONG = {"時々海で泳ぐ", "在山中行走"}
HARD = [
    pytest.param(case, marks=pytest.mark.xfail(case["text"] in STILL_WRONG, reason=case["why"], strict=True))
    for case in vectors("scripts_known_hard.jsonl")
]


@pytest.mark.parametrize("case", vectors("scripts.jsonl") + HARD, ids=lambda case: case["why"])
def test_vectors(case):
    installed_converter(case["lang"], case["script"])
    found, expected = allograph.convert(case["text"], case["lang"], case["script"]), case["expected"]
    if case["lang"][:2] in ("ja", "zh", "th"):
        found, expected = found.replace(" ", ""), expected.replace(" ", "")
    assert found == expected


@pytest.mark.parametrize(
    ("lang", "script", "text", "expected"),
    [
        ("ja", "kanji", "私は傘を買った", "私 は 傘 を 買っ た"),
        ("ja", "kana", "私は何を見た", "ワタシ ハ ナニ ヲ ミ タ"),
        ("ja", "kana", "10人 六百八十個 3本", "ジュウ ニン ロッピャクハチジュッ コ サン ボン"),
        ("ja", "kana", "九月八日 四時 2023年", "ク ガツ ヨウ カ ヨ ジ ニセンニジュウサン ネン"),
        ("ja", "romaji", "ウィーン ジェット ヴァイオリン デュエット", "wiin jeqto vaiorin dyueqto"),
        ("ja", "romaji", "客 少女 茶", "kyaku shoujo cha"),
        ("zh-en", "ipa", "我想read books吧", "wo3 ɕjaŋ3 ɹiːd bʊks pa5"),
        ("ko", "ipa", "경찰청장", "ɡjʌŋtʃhɐɫtʃhʌŋdʑɐŋ"),
        ("jpn", "roman", "東京", "toukyou"),
        ("ja", "ipa", "今日は学校へ行った", "kʲoː wa ɡakkoː e it ta"),
        ("ja", "ipa", "人を思う", "çito o omoɯ"),
        ("ko", "jamo", "café 가", "café \u1100\u1161"),
        ("zh-TW", "pinyin", "看著頭髮", "kàn zhe tóu fà"),
        ("zh-CN", "pinyin", "一个不是", "yī gè bù shì"),
        ("zh-CN", "pinyin", "获得 我得走 唱得好", "huò dé wǒ děi zǒu chàng de hǎo"),
        ("cmn", "roman", "银行", "yín háng"),
        ("zh", "ipa", "妈麻马骂吗 是学", "ma1 ma2 ma3 ma4 ma5 ʂɨ4 ɕɥɛ2"),
        ("tt", "roman", "Казан Идел ЧӘЙ сәгать", "Qazan İdel ÇÄY sägat"),
        ("th", "roman", "เด็กๆ อยากไปไหม", "dek dek yak pai mai"),
        ("th", "ipa", "เด็ก ๆ สิบห้า", "dek2 dek2 sip2haː3"),
        ("ru", "ipa", "мама windows", "mɑma wɪndəʊz"),
        ("vi", "ipa", "má", "maː3"),
        ("uk", "roman", "гора", "hora"),
    ],
)
def test_conventions(lang, script, text, expected):
    assert installed_converter(lang, script)(text) == expected


ROWS = [(row.language if row.language != ANY else "ru", row.name) for row in SCRIPTS if row.name != "plugin"]
CONVERTING = [(lang, name) for lang, name in ROWS if name not in ("native", "kanji", "hanzi", "hangul")]


@pytest.mark.parametrize(("lang", "script"), CONVERTING)
def test_what_cannot_be_converted_stays_and_is_counted(lang, script):
    convert = installed_converter(lang, script)
    stranger = "ꯀ" if lang == "zh" else "\U00030edd"
    assert convert(f"{stranger} {stranger}") == f"{stranger} {stranger}"
    assert convert.unconverted == {stranger: 2}


@pytest.mark.parametrize(("lang", "script"), ROWS)
@settings(derandomize=True, deadline=None, max_examples=20)
@given(text=st.text() | st.text("ーッャあ々中一万0嗯ๆเ่ก์마ьъя' \0\ud800", max_size=12))
def test_any_output_of_a_recogniser_can_be_converted(lang, script, text):
    assert bool(installed_converter(lang, script)(text).split()) == bool(text.split()) or set(text) & set("ьъฯ")
    written = Spelling(lang, script)(text)
    assert written == " ".join(written.split())
    assert allograph.convert("", lang, script) == ""


@pytest.mark.parametrize(
    ("lang", "script", "phrase"),
    [("ja", "kana", "猫が走る"), ("zh", "pinyin", "他去银行"), ("th", "latin", "แมวกินปลา"), ("en", "ipa", "red door ")],
)
def test_a_looping_transcript_is_not_cut_short(lang, script, phrase):
    convert = converter(lang, script)
    assert len(convert(phrase * 5000).split()) == pytest.approx(5000 * len(convert(phrase).split()), rel=0.02)


def test_every_hangul_syllable_comes_back_from_jamo():
    syllables = "".join(map(chr, range(0xAC00, 0xD7A4)))
    assert inverse("ko", "jamo")(converter("ko", "jamo")(syllables)) == syllables


@pytest.mark.parametrize(("lang", "script"), [("ko", "native"), ("ko", "hangul"), ("ja", "kana"), ("tt", "latin")])
def test_lossy_and_absent_conversions_have_no_inverse(lang, script):
    assert inverse(lang, script) is None


def test_ipa_does_not_depend_on_what_was_read_before():
    english, russian = converter("en", "ipa"), converter("ru", "ipa")
    first = english("the red door"), russian("красная дверь")
    russian("windows")
    assert (russian("красная дверь"), english("the red door")) == first[::-1]


def test_ipa_does_not_name_the_letters_of_a_foreign_alphabet():
    assert allograph.convert("cat мама 中", "en", "ipa") == "kæt мама 中"


def test_voices_follow_the_region_and_are_absent_for_unknown_languages():
    assert [voice_for(lang) for lang in ("pt_BR", "sv-SE", "zh-TW", "kab")] == ["pt-br", "sv", "cmn", None]


@pytest.mark.parametrize(
    ("lang", "script", "message"),
    [
        ("en", "jamo", 'Script "jamo" is for Korean, but lang is "en". Use -S script=native, or one of: roman, ipa.'),
        ("en", "latin", 'Script "latin" is for Tatar and Thai, but lang is "en".'),
        ("zh-HK", "pinyin", 'Script "pinyin" is for Mandarin, but lang is "zh-HK".'),
        (
            "ja",
            "romanji",
            'There is no script "romanji". Did you mean "romaji"? Use -S script=native, or one of: kanji',
        ),
        ("kab", "ipa", 'espeak has none for "kab". Use -S script=roman'),
    ],
)
def test_a_script_that_does_not_fit_gets_the_way_out(lang, script, message):
    with pytest.raises(UserError) as error:
        check_script(lang, script)
    assert message in str(error.value)


def test_missing_thai_engine_gives_the_command_for_this_interpreter(monkeypatch):
    def absent(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(importlib.metadata, "version", absent)
    with pytest.raises(UserError, match=r"-m pip install --no-deps tltk==1\.11") as error:
        check_script("th", "ipa")
    assert sys.executable in str(error.value)
    check_script("th", "latin")


def test_checking_a_script_loads_no_dictionary():
    code = """
import sys
from allograph.text.scripts import check_script
for row in [("ja", "kana"), ("zh", "pinyin"), ("th", "latin"), ("ru", "roman"), ("ru", "ipa")]:
    check_script(*row)
print(*{"sudachipy", "pypinyin", "opencc", "pythainlp", "onnxruntime", "uroman", "numpy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_thai_leaves_nothing_in_the_home_folder(tmp_path):
    code = "import allograph; assert allograph.convert('\\u0e1b\\u0e25\\u0e32', 'th', 'latin') == 'pla'"
    subprocess.run([sys.executable, "-c", code], env={"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("lang", "script", "text", "expected"),
    [("he", "ipa", "ג׳ירפה", "dʒirfh"), ("mt", "ipa", "ta' qalb", "taː alp"), ("ml", "roman", "അവൻ", "avan")],
)
def test_converters_read_the_letters_that_stay(lang, script, text, expected):
    assert allograph.convert(allograph.normalize(text, lang), lang, script) == expected


def test_burmese_signs_are_romanised_as_the_words_they_stand_for():
    assert allograph.convert("၎င်း သူ၏", "my", "roman") == allograph.convert("လည်းကောင်း သူအိ", "my", "roman")


@pytest.mark.parametrize(
    ("lang", "script", "text"), [("ja", "kanji", "東京は日本の首都です"), ("cs", "ipa", "dobrý večer")]
)
def test_threads_convert_as_one_does(lang, script, text):
    convert, texts = installed_converter(lang, script), [" ".join([text] * count) for count in range(1, 40)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(convert, texts))
    assert together == list(map(convert, texts))
