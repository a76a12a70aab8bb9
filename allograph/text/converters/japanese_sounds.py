"""Katakana spelt out in Hepburn letters, and in IPA."""

import unicodedata

import regex

from allograph.text.pieces import Pieces, Unconverted

_ROWS = {
    **{"": "アイウエオ", "k": "カキクケコ", "s": "サシスセソ", "t": "タチツテト", "n": "ナニヌネノ", "h": "ハヒフヘホ"},
    **{
        "m": "マミムメモ",
        "r": "ラリルレロ",
        "g": "ガギグゲゴ",
        "z": "ザジズゼゾ",
        "d": "ダヂヅデド",
        "b": "バビブベボ",
    },
    **{"p": "パピプペポ", "v": "ヷヸヴヹヺ"},
}
_KANA = {kana: onset + vowel for onset, row in _ROWS.items() for kana, vowel in zip(row, "aiueo", strict=True)}
_KANA |= {"シ": "shi", "チ": "chi", "ツ": "tsu", "フ": "fu", "ジ": "ji", "ヂ": "ji", "ヅ": "zu", "ヤ": "ya", "ユ": "yu"}
_KANA |= {"ヨ": "yo", "ワ": "wa", "ヰ": "wi", "ヱ": "we", "ヲ": "wo", "ン": "n", "ッ": "q", "ヵ": "ka", "ヶ": "ke"}
_SMALL = {"ァ": "a", "ィ": "i", "ゥ": "u", "ェ": "e", "ォ": "o", "ャ": "ya", "ュ": "yu", "ョ": "yo", "ヮ": "wa"}
_VOWELS = tuple("aiueo")

_IPA_ONSETS = {"sh": "ɕ", "ch": "tɕ", "j": "dʑ", "f": "ɸ", "hy": "ç", "ny": "ɲ", "y": "j", "r": "ɾ", "g": "ɡ"}


def hepburn(kana: str, before: str = "") -> list[str]:
    """One string a mora. `before` is the text so far, whose last vowel a leading ー repeats."""
    morae: list[str] = []
    for character in kana:
        last = morae[-1] if morae and not isinstance(morae[-1], Unconverted) else ""
        if character in _KANA:
            morae.append(_KANA[character])
        elif character in _SMALL and last.endswith(_VOWELS) and _SMALL[character] != last:
            morae[-1] = _with_small(last, _SMALL[character])
        elif character in _SMALL:
            morae.append(_SMALL[character])
        elif character == "ー" and (held := (last if morae else before)[-1:]) in (*_VOWELS, "n"):
            morae.append(held)
        else:
            morae.append(Unconverted(character))
    return morae


def _with_small(mora: str, small: str) -> str:
    onset = mora[:-1] or {"u": "w", "i": "y"}.get(mora, mora)
    return onset + (small.removeprefix("y") if onset.endswith(("sh", "ch", "j", "y")) else small)


def phonemes(morae: list[str], following: str, long_ou: bool) -> Pieces:
    """Broad IPA of one word. `following` is the next word's first mora, whose consonant a final ッ doubles."""
    for index, mora in enumerate(morae):
        previous = morae[index - 1][-1] if index else ""
        if isinstance(mora, Unconverted):
            yield mora
        elif mora == "n":
            yield "ɴ"
        elif mora == "q":
            after = morae[index + 1] if index + 1 < len(morae) else following
            yield _mora(after)[0] if len(after) > 1 else "ʔ"
        elif mora == previous or (mora == "u" and previous == "o" and (long_ou or index < len(morae) - 1)):
            yield "ː"
        else:
            yield _mora(mora)


def _mora(mora: str) -> str:
    onset = {"hi": "hy", "ni": "ny"}.get(mora, mora[:-1])
    if onset in _IPA_ONSETS:
        onset = _IPA_ONSETS[onset]
    else:
        onset = _IPA_ONSETS.get(onset[:1], onset[:1]) + onset[1:].replace("y", "ʲ")
    return onset + mora[-1].replace("u", "ɯ")


def katakana(text: str) -> str:
    """Hiragana as katakana, with the kana repetition marks written out."""
    text = regex.sub("[ぁ-ゖゝゞ]", lambda found: chr(ord(found[0]) + 0x60), text)
    return regex.sub("([ァ-ヺ])([ヽヾ])", lambda found: found[1] + _repeated(found[1], found[2] == "ヾ"), text)


def _repeated(kana: str, voiced: bool) -> str:
    plain = unicodedata.normalize("NFD", kana)[0]
    return unicodedata.normalize("NFC", plain + "\u3099")[0] if voiced else plain
