"""Thai words, and their Royal Thai General System spelling from PyThaiNLP's bundled model."""

import os
from collections.abc import Callable
from functools import lru_cache
from types import ModuleType

import regex

from allograph.text.scripts import Pieces, Unconverted, convert_runs

_THAI = regex.compile("[ก-ฺเ-๎]{1,500}")
_REPEAT = "ๆ"
_ABBREVIATED = "ฯ"
_LONGEST_WORD = 40
_FRAGMENT = regex.compile("(?!ณ)[ก-ฮเ-ไ]|[ะ-ฺ็-๎].*|[ก-ฮ]{1,3}[ิุ]?์")

# Letters that only set the tone, which the model often reads aloud: อยาก as ayak, ไหม as haimai.
_SILENT = regex.compile("อ(?=ย่า|ยู่|ยาก)|(?<=[ไใ])ห(?=[งนมรลว])")
# It also skips an อ that is a syllable by itself: อร่อย as oi.
_UNWRITTEN_A = regex.compile("^อ(?=[ธนภมรว][ั-ู่-๋า])")


def latin(text: str, lang: str) -> Pieces:
    return convert_thai(text, _romanize)


def tokenizers() -> ModuleType:
    """PyThaiNLP, after telling it and its ONNX Runtime to stay off the network and out of the home folder."""
    os.environ.setdefault("PYTHAINLP_OFFLINE", "1")
    os.environ.setdefault("PYTHAINLP_READ_ONLY", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import pythainlp.tokenize

    return pythainlp.tokenize


def words(text: str) -> list[str]:
    """The word list cuts a name that it lacks into fragments, so a piece that is no syllable joins its neighbours."""
    found: list[str] = []
    was_fragment = False
    for piece in tokenizers().word_tokenize(text, engine="newmm", keep_whitespace=False):
        is_fragment = bool(_FRAGMENT.fullmatch(piece))
        if found and (is_fragment or was_fragment) and len(found[-1] + piece) <= _LONGEST_WORD:
            found[-1] += piece
        else:
            found.append(piece)
        was_fragment = is_fragment and not piece.endswith("์")
    return found


def convert_thai(text: str, read: Callable[[str], str]) -> Pieces:
    """Give each word to `read`, put spaces between the results, and repeat the last for ๆ."""
    last = ""

    def read_word(word: str) -> str:
        return read(word) if len(word) <= _LONGEST_WORD and regex.search("[ก-ฮ]", word) else Unconverted(word)

    def convert(run: str) -> Pieces:
        nonlocal last
        for part in filter(None, regex.split(f"({_REPEAT})|{_ABBREVIATED}", run)):
            for word in [last or Unconverted(_REPEAT)] if part == _REPEAT else map(read_word, words(part)):
                last = word
                yield from [" ", word, " "]

    # Both are often typed as two characters that look the same.
    return convert_runs(text.replace("\u0e4d\u0e32", "ำ").replace("\u0e40\u0e40", "แ"), _THAI, convert)


@lru_cache(maxsize=100_000)
def _romanize(word: str) -> str:
    from pythainlp.transliterate.thai2rom_onnx import romanize

    spelt = regex.sub(r"[-\s]", "", romanize(_UNWRITTEN_A.sub("อะ", _SILENT.sub("", word))))
    return spelt if regex.fullmatch("[a-z]+", spelt) else Unconverted(word)
