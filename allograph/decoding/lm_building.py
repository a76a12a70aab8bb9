"""Make a language model over a CTC model's alphabet, from transcripts and from the user's extra text."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np
import regex

from allograph.core.console import warn
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.corpus.clips import Clip
from allograph.decoding.alphabet import Alphabet
from allograph.decoding.arpa import END, START, Arpa
from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.language_model import Component, LanguageModel, packed
from allograph.decoding.lm_text import REMEMBERED_WORDS, ArpaFile, ExtraText, training_sentences
from allograph.decoding.ngram import ABSENT, NgramModel, estimate

Segment = Callable[[str], Sequence[str]]

# A file with a smaller share of one-word lines is prose, and those are its short sentences.
WORD_LIST_SHARE = 0.25
UNIT_ORDER, WORD_ORDER = 6, 2
# Training chooses the first two on valid.
WEIGHT, BONUS, BEAMS, SPACE_COST = 1.0, 1.4, 16, 0.75
MOST_PHRASES = 1_000_000
_SPACE_SYMBOLS = ("<space>", "<sp>", "<spc>", "|", "▁", "_", "#")
_UNSPACED = regex.compile(r"▁.|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
_SPECIAL = regex.compile(r"<.+>|\[.+\]")


def build_search(
    alphabet: Alphabet,
    segment: Segment,
    clips: Sequence[Clip],
    lang: str,
    extra: ExtraText | ArpaFile | None = None,
) -> BeamSearch:
    """With a language model for each language that has training transcripts. `extra` is in `lang`, the run's own."""

    def model(of: str) -> LanguageModel:
        sentences = training_sentences(clips, of)
        own_extra = extra if of == lang else None
        return build_language_model(alphabet, segment, sentences, UNIT_ORDER, own_extra, words=True)

    langs = {clip.lang for clip in clips if clip.role is Role.TRAIN}
    others = {other: model(other) for other in sorted(langs - {lang})}
    return BeamSearch(alphabet, model(lang), WEIGHT, BONUS, BEAMS, others, SPACE_COST)


def build_language_model(
    alphabet: Alphabet,
    segment: Segment,
    sentences: Sequence[str],
    order: int,
    extra: ExtraText | ArpaFile | None = None,
    words: bool = False,
) -> LanguageModel:
    """`sentences` are in the model's script. They keep their own part, which no amount of `extra` drowns.

    `words` adds their word bigrams, and how their distinct words are spelt, which is the best guide to unseen ones.
    """
    encoder = _Encoder(alphabet, segment, order)
    parts = [Component("units", encoder.model(encoder.text(map(encoder.words, sentences))))]
    if words:
        distinct = sorted({word for sentence in sentences for word in encoder.words(sentence)})
        parts.append(Component("spelling", encoder.model(encoder.text([word] for word in distinct))))
        parts.append(_word_part(sentences, encoder))
    if isinstance(extra, ExtraText):
        parts += _text_parts(extra, encoder)
    elif extra:
        parts.append(_arpa_part(extra, encoder))
    return LanguageModel(alphabet, parts)


class _Encoder:
    """Text as two bytes a token. Units that the alphabet lacks are left out."""

    def __init__(self, alphabet: Alphabet, segment: Segment, order: int) -> None:
        self.alphabet, self.segment, self.order = alphabet, segment, order
        self.symbols = len(alphabet.tokens) + 1
        self._edge = array("H", [self.symbols - 1]).tobytes()
        self._space = array("H", alphabet.encode(" ")).tobytes()
        self._word = lru_cache(REMEMBERED_WORDS)(lambda word: array("H", alphabet.encode(segment(word))).tobytes())

    def words(self, sentence: str) -> list[bytes]:
        return list(filter(None, map(self._word, sentence.split())))

    def exactly(self, word: str) -> list[int]:
        """Nothing, unless this is one word and the alphabet can write all of it."""
        units = self.segment(word)
        tokens = self.alphabet.encode(units)
        return tokens if len(tokens) == len(units) and " " not in word else []

    def text(self, sentences: Iterable[list[bytes]]) -> bytearray:
        text = bytearray(self._edge)
        for words in filter(None, sentences):
            text += self._space.join(words) + self._edge
        return text

    def model(self, text: bytearray) -> NgramModel:
        self._word.cache_clear()
        return estimate(np.frombuffer(text, np.uint16), self.symbols, self.order)


def _word_part(sentences: Sequence[str], encoder: _Encoder) -> Component:
    spelt = [[packed(array("H", word)) for word in encoder.words(sentence)] for sentence in sentences]
    words = sorted({word for sentence in spelt for word in sentence})
    rows, edge = {word: row for row, word in enumerate(words)}, len(words)
    text = [edge]
    for sentence in spelt:
        text += [*(rows[word] for word in sentence), edge]
    return Component("words", estimate(np.array(text), edge + 1, WORD_ORDER), words)


def _text_parts(extra: ExtraText, encoder: _Encoder) -> list[Component]:
    """A word list says how words are spelt. Read as sentences, it would also say that no word follows another."""
    is_list = extra.single_words >= WORD_LIST_SHARE * extra.lines
    listed: set[bytes] = set()

    def sentences() -> Iterator[list[bytes]]:
        for words in map(encoder.words, extra):
            if is_list and len(words) == 1:
                listed.add(words[0])
            else:
                yield words

    prose = encoder.text(sentences())
    spelling = encoder.text([word] for word in listed)
    listed.clear()
    parts = []
    if len(prose) > 2 and not (is_list and len(prose) < len(spelling) / 100):
        parts.append(Component("units", encoder.model(prose)))
    if len(spelling) > 2:
        parts.append(Component("spelling", encoder.model(spelling)))
    if extra.lines and not parts:
        warn(f"{extra.path} has none of the letters that the model writes, so it is not used. Check its script.")
    return parts


def _arpa_part(file: ArpaFile, encoder: _Encoder) -> Component:
    arpa = file.arpa
    plain = [word for word in arpa.words if not _SPECIAL.fullmatch(word)]
    spelt = {word: tokens for word in plain if (tokens := encoder.exactly(file.write(word)))}
    over_units = _most(len(encoder.segment(word)) == 1 for word in plain) and _most(len(t) == 1 for t in spelt.values())
    if not over_units and _most(bool(_UNSPACED.match(word)) for word in plain):
        # No space shows where such words or pieces end, so the file's n-grams are learnt as text.
        text = encoder.text(encoder.words(file.write(phrase)) for phrase in _phrases(arpa))
        if len(text) > 2:
            return Component("units", encoder.model(text))
    if not spelt:
        raise UserError(
            f"{file.path} has no word that this model can write. Use an ARPA file in the script of the transcripts."
        )
    if over_units:
        space = next((symbol for symbol in _SPACE_SYMBOLS if symbol in arpa.words), " ")
        spelt[space] = encoder.alphabet.encode(" ")
        tokens = [spelt[word][0] if len(spelt.get(word, ())) == 1 else ABSENT for word in arpa.words]
        return Component("units", arpa.model(tokens, encoder.symbols))
    words = sorted({packed(tokens) for tokens in spelt.values()})
    rows = {word: row for row, word in enumerate(words)}
    tokens = [rows[packed(spelt[word])] if word in spelt else ABSENT for word in arpa.words]
    return Component("words", arpa.model(tokens, len(words) + 1), words)


def _phrases(arpa: Arpa) -> Iterator[str]:
    written = ["" if word in (START, END) else " " if _SPECIAL.fullmatch(word) else word for word in arpa.words]
    for section in arpa.sections:
        likeliest = np.argsort(-section.log_probs, kind="stable")[: MOST_PHRASES // len(arpa.sections)]
        for gram in section.grams[likeliest].tolist():
            yield "".join(written[word] for word in gram).replace("▁", " ")


def _most(answers: Iterable[bool]) -> bool:
    found = list(answers)
    return sum(found) > 0.75 * len(found)
