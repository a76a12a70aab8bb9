"""Where a hypothesis differs from its reference, in a form that people can read."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import regex
from rapidfuzz.distance import Levenshtein

_CLUSTER = regex.compile(r"\X")
_JAMO = regex.compile(r"[\u1100-\u11ff]+")
# These scripts put no space between words and join no letters, so a line can break between any two clusters.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]")
_TONE_OR_DIACRITIC = regex.compile(r"[\p{Diacritic}⁰¹²³⁴-⁹]|(?<=[\p{L}\p{M}])\d+")

WordError = Literal["space", "diacritic", "foreign", "misheard", "inserted"]


class Piece(NamedTuple):
    """A grapheme cluster of each text. One side is empty at an insertion or a deletion."""

    reference: str
    hypothesis: str

    @property
    def wrong(self) -> bool:
        return self.reference != self.hypothesis


def readable(text: str) -> str:
    """Compose jamo into syllables, and write those left over as letters that do not fuse with their neighbours."""
    composed = _JAMO.sub(lambda run: unicodedata.normalize("NFC", run[0]), text)
    return _JAMO.sub(lambda run: "".join(map(_standalone_jamo, run[0])), composed)


def _standalone_jamo(jamo: str) -> str:
    try:
        return unicodedata.lookup("HANGUL LETTER " + unicodedata.name(jamo).split(" ", 2)[2])
    except KeyError:
        return jamo


def align(reference: str, hypothesis: str) -> list[Piece]:
    """Align whole grapheme clusters, so that no mark is parted from its letter."""
    expected, found = _CLUSTER.findall(readable(reference)), _CLUSTER.findall(readable(hypothesis))
    pieces: list[Piece] = []
    for step in Levenshtein.opcodes(expected, found):
        left, right = expected[step.src_start : step.src_end], found[step.dest_start : step.dest_end]
        pieces += map(Piece, left or [""] * len(right), right or [""] * len(left))
    return pieces


def columns(pieces: Iterable[Piece]) -> list[list[Piece]]:
    """Group pieces into what can be stacked and wrapped: words, or single characters of an unspaced script."""
    groups: list[list[Piece]] = [[]]
    for piece in pieces:
        alone = all(not side or _UNSPACED.match(side) for side in piece)
        if alone:
            groups.append([])
        groups[-1].append(piece)
        if alone or all(side.isspace() for side in piece):
            groups.append([])
    return [group for group in groups if group]


def confusions(pairs: Iterable[tuple[str, str]]) -> list[tuple[Piece, int]]:
    """The edits that CER counts, by code point, the most frequent first."""
    counts = Counter(
        Piece(
            "" if edit.tag == "insert" else reference[edit.src_pos],
            "" if edit.tag == "delete" else hypothesis[edit.dest_pos],
        )
        for reference, hypothesis in pairs
        for edit in Levenshtein.editops(reference, hypothesis)
    )
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def wrong_words(pairs: Iterable[tuple[str, str]], usual_letters: str | None = None) -> Counter[WordError]:
    """Count each wrong word of the references under the first kind that fits it, and the words that were only added.

    `foreign` is a word with a letter that is not among the training text's `usual_letters`, if those are known.
    """
    usual = set(usual_letters or "")
    counts: Counter[WordError] = Counter()
    for reference, hypothesis in pairs:
        expected, written = reference.split(), hypothesis.split()
        done = 0, 0
        for match in Levenshtein.opcodes(expected, written).as_matching_blocks():
            for words, others in _paired_words(expected[done[0] : match.a], written[done[1] : match.b]):
                counts.update([_kind(word, words, others, usual) for word in words] or ["inserted"] * len(others))
            done = match.a + match.size, match.b + match.size
    return counts


def _paired_words(expected: Sequence[str], written: Sequence[str]) -> Iterator[tuple[Sequence[str], Sequence[str]]]:
    """Cut two runs of words wherever the alignment of their letters has a space in both."""
    left, right = " ".join(expected), " ".join(written)
    cuts = [(-1, -1)]
    for match in Levenshtein.opcodes(left, right).as_matching_blocks():
        cuts += [(match.a + step, match.b + step) for step in range(match.size) if left[match.a + step] == " "]
    for (a, b), (a_end, b_end) in itertools.pairwise([*cuts, (len(left), len(right))]):
        yield left[a + 1 : a_end].split(), right[b + 1 : b_end].split()


def _kind(word: str, expected: Sequence[str], written: Sequence[str], usual: set[str]) -> WordError:
    if "".join(expected) == "".join(written):
        return "space"
    if _bare("".join(expected)) == _bare("".join(written)):
        return "diacritic"
    letters = filter(str.isalpha, unicodedata.normalize("NFD", word))
    return "foreign" if usual and not usual.issuperset(letters) else "misheard"


def _bare(text: str) -> str:
    return _TONE_OR_DIACRITIC.sub("", unicodedata.normalize("NFD", text))
