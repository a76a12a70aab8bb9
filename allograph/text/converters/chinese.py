"""Mandarin readings, a syllable to each character, from pypinyin's dictionary of words."""

from collections.abc import Callable
from functools import cache

import regex
from opencc import OpenCC
from pypinyin import Style, lazy_pinyin
from pypinyin import pinyin as all_readings
from pypinyin.contrib.tone_convert import to_finals, to_initials, to_normal, to_tone3
from pypinyin.seg.simpleseg import seg
from pypinyin.style import convert

from allograph.text.converters.generic_ipa import with_english
from allograph.text.languages import subtags
from allograph.text.scripts import Pieces, Unconverted, convert_runs

_HAN = regex.compile(r"\p{Han}{1,1000}")

# Readings that the neighbours decide, for characters outside any dictionary word. The first rule that fits is used.
_IN_CONTEXT = [
    (regex.compile(pattern), reading)
    for pattern, reading in [
        ("(?<=[一两二三四五六七八九十百千几每半])只|(?<=[这那哪])只(?![是有能要会不可])", "zhī"),
        (
            "(?<=[很太更最较么样不多挺真全身总越加延拉])长(?![得出大了])|(?<=^|的)长(?![得出大了子女官老辈相])|长(?=[时度约期达篇效])",
            "cháng",
        ),
        ("(?<=^|[我你您他她它们就还也都总可])得(?![到了知以出分])", "děi"),
        ("(?<![获取赢博难所心应夺求赚不彼])得(?![到知以出分名奖病罪]|了(?!$))", "de"),
        (r"(?<=\1(.))地(?![区方球面下上图点址铁震])", "de"),
    ]
]
# pypinyin applies their tone sandhi in some words and not in others.
_CITATION = {("一", "yí"): "yī", ("一", "yì"): "yī", ("不", "bú"): "bù"}

_INITIALS = {"b": "p", "p": "pʰ", "d": "t", "t": "tʰ", "g": "k", "k": "kʰ", "h": "x", "j": "tɕ", "q": "tɕʰ"}
_INITIALS |= {"x": "ɕ", "zh": "ʈʂ", "ch": "ʈʂʰ", "sh": "ʂ", "r": "ʐ", "z": "ts", "c": "tsʰ"}
_FINALS = {"e": "ɤ", "ê": "ɛ", "o": "wo", "ao": "au", "en": "ən", "ang": "aŋ", "eng": "əŋ", "ong": "ʊŋ"}
_FINALS |= {"er": "ɚ", "ia": "ja", "ie": "jɛ", "iao": "jau", "iou": "jou", "ian": "jɛn", "iang": "jaŋ"}
_FINALS |= {"ing": "iŋ", "iong": "jʊŋ", "ua": "wa", "uo": "wo", "uai": "wai", "uei": "wei", "uan": "wan"}
_FINALS |= {"uen": "wən", "uang": "waŋ", "ueng": "wəŋ", "v": "y", "ve": "ɥɛ", "van": "ɥɛn", "vn": "yn"}
_INTERJECTIONS = {"o": "o", "yo": "jo", "lo": "lo", "m": "m", "n": "n", "ng": "ŋ", "hm": "hm", "hng": "hŋ"}


def pinyin(text: str, lang: str) -> Pieces:
    return _syllables(text, lang, str)


def zhuyin(text: str, lang: str) -> Pieces:
    return _syllables(text, lang, _zhuyin)


def ipa(text: str, lang: str) -> Pieces:
    """espeak's Mandarin writes the first and fourth tones alike, so this goes through pinyin."""
    return with_english(_syllables(text, lang, _ipa))


@cache
def _zhuyin(syllable: str) -> str:
    return convert(syllable, Style.BOPOMOFO, strict=True)


@cache
def _ipa(syllable: str) -> str:
    tone = to_tone3(syllable, neutral_tone_with_five=True)[-1]
    if to_normal(syllable) in _INTERJECTIONS:
        return _INTERJECTIONS[to_normal(syllable)] + tone
    initial, final = to_initials(syllable), to_finals(syllable)
    if final == "i" and initial in ("z", "c", "s", "zh", "ch", "sh", "r"):
        final = "ɨ"
    return _INITIALS.get(initial, initial) + _FINALS.get(final, final) + tone


@cache
def opencc(table: str) -> OpenCC:
    return OpenCC(table)


def _syllables(text: str, lang: str, spell: Callable[[str], str]) -> Pieces:
    traditional = bool({"tw", "hant"}.intersection(subtags(lang))) or any(
        opencc("t2s").convert(run) != run for run in _HAN.findall(text)
    )

    def read(run: str) -> Pieces:
        for character, reading in zip(run, _readings(run, traditional), strict=True):
            yield from [" ", spell(reading) if reading else Unconverted(character), " "]

    return convert_runs(text, _HAN, read)


def _readings(run: str, traditional: bool) -> list[str]:
    """Pinyin for each character, or "" where none is known."""
    simplified = _simplified(run) if traditional else run
    readings: list[str] = []
    for word in seg(simplified):
        start = len(readings)
        readings += lazy_pinyin([word], Style.TONE, errors=lambda unknown: [""] * len(unknown))  # type: ignore[arg-type, return-value]
        if len(word) == 1:
            fitting = (reading for rule, reading in _IN_CONTEXT if rule.match(simplified, start))
            readings[start] = next(fitting, readings[start])
    for index, (character, reading) in enumerate(zip(run, readings, strict=True)):
        # Simplifying merges characters that sound different: 髮 fà with 發 fā, 隻 zhī with 只 zhǐ.
        if character != simplified[index] and (own := _own_readings(character)):
            is_neutral = reading and reading == to_normal(reading, v_to_u=True)
            reading = reading if reading in own or is_neutral else own[0]
        readings[index] = _CITATION.get((character, reading), reading)
    return readings


def _simplified(run: str) -> str:
    """pypinyin knows words in simplified characters only. Taiwan's table also tells 著 zhe from 著 zhù."""
    simplified = opencc("tw2s").convert(run)
    if len(simplified) != len(run):
        return run
    # In Taiwan 么 is yāo, but far more often it has come from simplified text.
    return "".join(old if old == "么" else new for old, new in zip(run, simplified, strict=True))


@cache
def _own_readings(character: str) -> list[str]:
    return [reading for found in all_readings(character, heteronym=True, errors="ignore") for reading in found]
