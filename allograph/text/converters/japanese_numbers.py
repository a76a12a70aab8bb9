"""Numerals and their counters, which Sudachi reads a character at a time: 10 as イチレイ, 一匹 as イチヒキ."""

import regex

NUMERAL = regex.compile("[0-9〇零一二三四五六七八九十百千万億兆]+")

_DIGITS = {character: index % 10 for index, character in enumerate("0123456789〇一二三四五六七八九零")}
_ONES = ["ゼロ", "イチ", "ニ", "サン", "ヨン", "ゴ", "ロク", "ナナ", "ハチ", "キュウ"]
_PLACES = {"千": (1000, "セン"), "百": (100, "ヒャク"), "十": (10, "ジュウ")}
_MYRIADS = {"兆": (10**12, "チョウ"), "億": (10**8, "オク"), "万": (10**4, "マン")}

_NATIVE = ["ヒト", "フタ", "ミッ", "ヨッ", "イツ", "ムッ", "ナナ", "ヤッ", "ココノ"]
_DAYS = ["フツ", "ミッ", "ヨッ", "イツ", "ムイ", "ナノ", "ヨウ", "ココノ", "トオ"]
_IRREGULAR = {
    **{(number, "つ"): (stem, "ツ") for number, stem in enumerate(_NATIVE, 1)},
    **{(number, "日"): (stem, "カ") for number, stem in enumerate(_DAYS, 2)},
    (14, "日"): ("ジュウヨッ", "カ"),
    (20, "日"): ("ハツ", "カ"),
    (24, "日"): ("ニジュウヨッ", "カ"),
    (1, "人"): ("ヒト", "リ"),
    (2, "人"): ("フタ", "リ"),
}
# The plain reading of counters that Sudachi may give in another form.
_COUNTERS = {
    **{"日": "ニチ", "人": "ニン", "月": "ガツ", "本": "ホン", "匹": "ヒキ", "杯": "ハイ", "分": "フン", "歩": "ホ"},
    **{"泊": "ハク", "発": "ハツ", "階": "カイ", "軒": "ケン", "足": "ソク", "羽": "ワ", "時": "ジ", "年": "ネン"},
}
_OTHER_ENDINGS = {
    "月": {"ヨン": "シ", "ナナ": "シチ", "キュウ": "ク"},
    "時": {"ヨン": "ヨ", "ナナ": "シチ", "キュウ": "ク"},
    "日": {"ナナ": "シチ", "キュウ": "ク"},
    **{counter: {"ヨン": "ヨ"} for counter in "人年円"},
}
_VOICED_AFTER_N = {"ホン": "ボン", "ヒキ": "ビキ", "ハイ": "バイ", "ヒャク": "ビャク", "セン": "ゼン", "ソク": "ゾク"}
_H_TO_P = str.maketrans("ハヒフヘホ", "パピプペポ")


def read_number(numeral: str) -> str:
    value = _value(numeral)
    if not value:
        return "".join(_ONES[_DIGITS[c]] if c in _DIGITS else (_PLACES | _MYRIADS)[c][1] for c in numeral)
    reading = ""
    for size, name in [*_MYRIADS.values(), (1, "")]:
        group, value = divmod(value, size)
        if group:
            reading += "".join(_joined(_below_myriad(group), name))
    # 万 in 数万 or 何万 has no イチ before it.
    return regex.sub("^イ[チッ]", "", reading) if numeral[0] in _MYRIADS else reading


def read_counted(numeral: str, counter: str, reading: str) -> tuple[str, str]:
    """The readings of a numeral and of the counter after it, which by itself is read `reading`."""
    if irregular := _IRREGULAR.get((_value(numeral), counter.removesuffix("間").removesuffix("目"))):
        return irregular[0], irregular[1] + {"間": "カン", "目": "メ"}.get(counter[-1], "")
    number = read_number(numeral)
    for usual, other in _OTHER_ENDINGS.get(counter[0], {}).items():
        number = regex.sub(f"{usual}$", other, number)
    if regex.match(r"\p{Katakana}", counter) and not regex.match("[ヶヵケカ]\\p{Han}", counter):
        return number, reading
    return _joined(number, _COUNTERS.get(counter, reading))


def _value(numeral: str) -> int:
    """0 for what is read character by character: zero itself, a leading zero, or 二三 ("two or three")."""
    if len(numeral) > 16 or numeral[0] in "0〇零" or regex.fullmatch("[一二三四五六七八九]{2}", numeral):
        return 0
    total = group = digits = 0
    for character in numeral:
        if character in _DIGITS:
            digits = digits * 10 + _DIGITS[character]
        elif character in _PLACES:
            group, digits = group + (digits or 1) * _PLACES[character][0], 0
        else:
            total, group, digits = total + (group + digits or 1) * _MYRIADS[character][0], 0, 0
    total += group + digits
    return total if total < 10**16 else 0


def _below_myriad(value: int) -> str:
    reading = ""
    for size, name in _PLACES.values():
        digit, value = divmod(value, size)
        if digit:
            reading += name if digit == 1 else "".join(_joined(_ONES[digit], name))
    return reading + (_ONES[value] if value else "")


def _joined(number: str, unit: str) -> tuple[str, str]:
    """Apply the sound changes where a number meets the next word."""
    doubles_any = number.endswith(("イチ", "ハチ", "ジュウ")) and regex.match(
        "[カキクケコサシスセソタチツテトハヒフヘホ]", unit
    )
    doubles_k_h = number.endswith(("ロク", "ャク")) and regex.match("[カキクケコハヒフヘホ]", unit)
    if doubles_any or doubles_k_h:
        return number[:-1] + "ッ", unit[0].translate(_H_TO_P) + unit[1:]
    if number.endswith(("サン", "セン", "ゼン", "マン")) and unit in _VOICED_AFTER_N:
        return number, _VOICED_AFTER_N[unit]
    if number.endswith("ン") and unit in ("フン", "フンカン", "ホ", "ハク", "ハツ"):
        return number, unit[0].translate(_H_TO_P) + unit[1:]
    return number, unit
