"""Tatar Cyrillic in Latin letters. The harmony rule holds for native words, and is wrong for many loans."""

import regex

from allograph.text.scripts import Pieces, convert_runs

_PLAIN = dict(zip("аәбвдҗжзийлмнңоөпрстуүфхһчшыэе", "aäbvdcjziylmnñoöprstuüfxhçşıee", strict=True))
_PLAIN |= {"ё": "yo", "ц": "ts", "щ": "şç", "ъ": "", "ь": ""}
_BACK = {"к": "q", "г": "ğ", "я": "ya", "ю": "yu", "е": "yı"}
_FRONT = {"к": "k", "г": "g", "я": "yä", "ю": "yü", "е": "ye"}

_CONSONANTS = "бвгджҗзйклмнңпрстфхһцчшщ"
_WORD = regex.compile("[а-яёәөүҗңһА-ЯЁӘӨҮҖҢҺ]+")
_FRONT_WORD = regex.compile(f"[әөүиэ]|[{_CONSONANTS}]е")


def latin(text: str, lang: str) -> Pieces:
    return convert_runs(text, _WORD, _word)


def _word(word: str) -> Pieces:
    lower = word.lower()
    harmony = _FRONT if _FRONT_WORD.search(lower) else _BACK
    for index, letter in enumerate(lower):
        if letter == "е" and index and lower[index - 1] in _CONSONANTS:
            spelt = "e"
        elif letter in "кг" and lower[index + 1 : index + 2] == "ъ":
            spelt = _BACK[letter]
        else:
            spelt = harmony.get(letter) or _PLAIN[letter]
        if word[index].isupper():
            spelt = spelt.replace("i", "İ")
            spelt = spelt.upper() if word.isupper() and len(word) > 1 else spelt.capitalize()
        yield spelt
