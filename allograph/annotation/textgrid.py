r"""Praat's TextGrids, with the trigraphs that it shows as one character: `\o"` is ö and `\sw` is ə.

praatio would alter what it reads: it trims labels, and splits the file at words such as `item [`, even in a transcript.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from allograph.annotation.document import Document
from allograph.annotation.tiers import Tier
from allograph.annotation.transcript import Segment
from allograph.core.errors import UserError
from allograph.core.textfiles import read_document

_INTERVALS = "IntervalTier"
_CHRONOLOGICAL = "Praat chronological TextGrid text file"
# Praat reads all of its text forms this way: strings, numbers and flags count, and all else is comment.
_TOKEN = re.compile(r'"([^"]*(?:""[^"]*)*)"|(?<![^\s=])(-?\d[\d.]*(?:[eE][-+]?\d+)?)(?!\S)|!.*')

# Each item is the two characters after the backslash, then what they stand for.
_LETTERS = """ssß aeæ AeÆ o/ø O/Ø l/ł L/Ł d-đ D-Đ thþ ThÞ a;ą e;ę A;Ą E;Ę g<ǧ G<Ǧ a_ª o_º FIfi FLfl
    !d¡ ?d¿ --– <<« >>» 'a' "l“ "r” bs\\ .c· dg°"""
_GREEK = """alα beβ gaγ deδ epε zeζ etη teθ ioι kaκ laλ muμ nuν xiξ onο piπ roρ siσ s2ς taτ upυ fiφ ciχ psψ omω
    AlΑ BeΒ GaΓ DeΔ EpΕ ZeΖ EtΗ TeΘ IoΙ KaΚ LaΛ MuΜ NuΝ XiΞ OnΟ PiΠ RoΡ SiΣ TaΤ UpΥ FiΦ CiΧ PsΨ OmΩ"""
_VOWELS = "atɐ asɑ abɒ ayɒ ctɔ e-ɘ swə srɚ efɛ erɜ kbɞ rhɤ i-ɨ icɪ mtɯ o-ɵ oeœ Oeɶ u-ʉ hsʊ vtʌ ycʏ idɿ irʅ"
_CONSONANTS = """b^ɓ bcʙ bfβ ccɕ cfχ dhð d.ɖ d^ɗ dzʣ dZʤ ffɸ fhɾ f.ɽ g^ɠ gsɡ gcɢ gfɣ G^ʛ h-ħ htɥ h^ɦ hjɧ hcʜ j-ɟ jcʝ
    j^ʄ l~ɫ l-ɬ l.ɭ lzɮ lcʟ mlɰ mjɱ ngŋ njɲ n.ɳ ncɴ rtɹ rlɺ r.ɻ rcʀ riʁ s.ʂ shʃ t.ʈ tfθ tsʦ tSʧ vsʋ V^ⱱ wtʍ ytʎ z.ʐ zcʑ
    zhʒ ?gʔ ?-ʡ 9eʕ 9-ʢ O.ʘ |1ǀ |2ǁ |-ǂ"""
_MODIFIERS = """:fː .fˑ hr˞ '1ˈ '2ˌ apʼ ^hʰ ^Hʱ ^jʲ ^wʷ ^Yᶣ ^yʸ ^?ˀ ^9ˁ ^lˡ ^sˢ ^gˠ ^Mᵚ ^Gᶭ ^xˣ ^fᶠ ^nⁿ ^mᵐ ^Nᵑ _u‿
    -5˥ -4˦ -3˧ -2˨ -1˩ |uꜛ |dꜜ NE↗ SE↘ |f| [f[ ]f]"""
_MARKS = """`^\u0300 '^\u0301 ^^\u0302 ~^\u0303 -^\u0304 N^\u0306 :^\u0308 0^\u030a ''\u030b v^\u030c ``\u030f
    T(\u0318 T)\u0319 cn\u031a cv\u031c T^\u031d Tv\u031e +v\u031f -v\u0320 :v\u0324 0v\u0325 |v\u0329 Nv\u032a
    wv\u032b vv\u032c nv\u032f ~v\u0330 ~<\u0334 ~/\u0334 3v\u0339 Uv\u033a Dv\u033b mv\u033c x^\u033d LI\u035c
    li\u0361 -'\u1dc4 `-\u1dc5 -`\u1dc6 '-\u1dc7 rf\u1dc8 fr\u1dc9"""
_ACCENTS = """`\u0300 '\u0301 ^\u0302 ~\u0303 !\u0307 "\u0308 o\u030a :\u030b <\u030c ,\u0327"""
# The Hebrew letters are in the order of Unicode, from alef.
_HEBREW = "?+ B+ G+ D+ H+ V+ Z+ X+ Y+ J+ K% K+ L+ M% M+ N% N+ S+ 9+ P% P+ C% C+ Q+ R+ W+ T+"
_HEBREW_POINTS = "hI\u05b4 cE\u05b5 sE\u05b6 pA\u05b7 qA\u05b8 hO\u05b9 qU\u05bb dq\u05bc vO\u05d5\u05b9 sU\u05d5\u05bc"


class _Entry(NamedTuple):
    """An interval, or a point that starts and ends at its time, with its trigraphs as they were typed."""

    start: float
    end: float
    text: str


class _Stored(NamedTuple):
    kind: str
    name: str
    start: float
    end: float
    entries: list[_Entry]


def read(path: Path, encoding: str | None = None) -> Document:
    """Long, short or chronological form."""
    with path.open("rb") as file:
        if file.read(12) == b"ooBinaryFile":
            raise UserError(f'{path} is a binary TextGrid. In Praat, use "Save as text file".')
    source = read_document(path, encoding)
    try:
        start, end, stored = _parse(source)
    except (StopIteration, ValueError, KeyError):
        raise UserError(f"{path} is not a complete TextGrid. Open it in Praat and save it again.") from None
    tiers = [
        Tier(_decoded(tier.name), _segments(tier), key=str(number))
        for number, tier in enumerate(stored)
        if tier.kind == _INTERVALS
    ]
    return Document(tiers, start=start, end=end, source=source.encode(), has_gaps=True)


def write(document: Document) -> bytes:
    """In the long form and UTF-8. Point tiers, and intervals that did not change, stay as they were."""
    start, end = document.start, document.end or 0.0
    stored = _parse(document.source.decode())[2] if document.source else []
    for tier in document.tiers:
        if tier.key is None:
            stored.append(_Stored(_INTERVALS, "", start, end, []))
        number = -1 if tier.key is None else int(tier.key)
        old = stored[number]
        entries = list(_intervals(old, tier.segments)) if tier.is_changed or not old.entries else old.entries
        stored[number] = old._replace(name=_encoded(tier.name, old.name), entries=entries)
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *_times(start, end)]
    lines += ["tiers? <exists>", f"size = {len(stored)}", "item []:"]
    for number, each in enumerate(stored, 1):
        lines += [f"    item [{number}]:", *(f"        {line}" for line in _tier_lines(each))]
    return ("\n".join(lines) + "\n").encode()


def _parse(source: str) -> tuple[float, float, list[_Stored]]:
    tokens = (match[2] or match[1].replace('""', '"') for match in _TOKEN.finditer(source) if match.lastindex)

    def number() -> float:
        if not math.isfinite(1000 * (value := float(next(tokens)))):
            raise ValueError
        return value

    def read_entry(tier: _Stored) -> None:
        start = number()
        tier.entries.append(_Entry(start, number() if tier.kind == _INTERVALS else start, next(tokens)))

    is_chronological = next(tokens) == _CHRONOLOGICAL
    if not is_chronological and next(tokens) != "TextGrid":
        raise ValueError
    start, end, tiers = number(), number(), []
    for _ in range(int(next(tokens, 0))):
        tiers.append(_Stored(next(tokens), next(tokens), number(), number(), []))
        for _ in range(0 if is_chronological else int(next(tokens))):
            read_entry(tiers[-1])
    by_number = dict(enumerate(tiers, 1))
    for owner in tokens if is_chronological else ():
        read_entry(by_number[int(owner)])
    return start, end, tiers


def _segments(tier: _Stored) -> list[Segment]:
    return [Segment(start, end, _decoded(text), id=str(n)) for n, (start, end, text) in enumerate(tier.entries)]


def _intervals(tier: _Stored, segments: Sequence[Segment]) -> Iterator[_Entry]:
    """The segments, with an empty interval in each gap. Praat's tiers have no holes."""
    reached = tier.start
    for segment in sorted(segments, key=lambda segment: segment[:2]):
        start, end = max(segment.start, reached), min(segment.end, tier.end)
        if reached < start < tier.end:
            yield _Entry(reached, start, "")
        if start < end or segment.id:
            yield _Entry(
                start, max(start, end), _encoded(segment.text, tier.entries[int(segment.id)].text if segment.id else "")
            )
        reached = max(reached, end)
    if reached < tier.end:
        yield _Entry(reached, tier.end, "")


def _tier_lines(tier: _Stored) -> Iterator[str]:
    items = "intervals" if tier.kind == _INTERVALS else "points"
    yield from (f"class = {_quoted(tier.kind)}", f"name = {_quoted(tier.name)}", *_times(tier.start, tier.end))
    yield f"{items}: size = {len(tier.entries)}"
    for number, (start, end, text) in enumerate(tier.entries, 1):
        yield f"{items} [{number}]:"
        if tier.kind == _INTERVALS:
            yield from (f"    {line}" for line in (*_times(start, end), f"text = {_quoted(text)}"))
        else:
            yield from (f"    number = {_number(start)}", f"    mark = {_quoted(text)}")


def _times(start: float, end: float) -> tuple[str, str]:
    return f"xmin = {_number(start)}", f"xmax = {_number(end)}"


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _trigraphs() -> dict[str, str]:
    table = {name: chr(code) for code, name in enumerate(_HEBREW.split(), ord("\u05d0"))}
    for sign, accent in map(tuple, _ACCENTS.split()):
        for letter in "acdegilnorstuyzACDEGILNORSTUYZ":
            accented = unicodedata.normalize("NFC", letter + accent)
            if len(accented) == 1 and accented < "\u0180":
                table[letter + sign] = accented
    items = " ".join((_LETTERS, _GREEK, _VOWELS, _CONSONANTS, _MODIFIERS, _MARKS, _HEBREW_POINTS)).split()
    return table | {item[:2]: item[2:] for item in items}


_TABLE = _trigraphs()
_TRIGRAPH = re.compile(rf"\\({'|'.join(map(re.escape, _TABLE))})")


def _decoded(text: str) -> str:
    return _TRIGRAPH.sub(lambda found: _TABLE[found[1]], text)


def _encoded(text: str, typed: str) -> str:
    """As it was `typed`, if it has not changed. Otherwise a backslash must not start a trigraph."""
    return typed if _decoded(typed) == text else _TRIGRAPH.sub(r"\\bs\1", text)
