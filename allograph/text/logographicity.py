"""How uncertain a script's spelling is once the sound is known, after Sproat and Gutkin (2021).

Each phoneme is written with a string of letters, which may be empty. EM finds those strings; a back-off model then
predicts each from the sounds around it, for one sentence at a time after learning from all the others.
"""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from allograph.core.errors import UserError
from allograph.core.storage import digest
from allograph.text.languages import base_language
from allograph.text.normalizer import Normalizer
from allograph.text.scripts import Converter, converter

LONGEST_SPELLING = 4
_EM_ROUNDS = 6

FEWEST_PHONEMES = 300
_LONGEST_WORD = 40
_PHONEME = regex.compile(r"\S[\p{M}\p{Lm}]*")


class Word(NamedTuple):
    sounds: tuple[str, ...]
    letters: str


_Table = dict[tuple[str, str], float]
_Context = tuple[object, ...]


def can_align(word: Word) -> bool:
    return 0 < len(word.letters) <= LONGEST_SPELLING * len(word.sounds)


def spelling_bits(sentences: Sequence[Sequence[Word]]) -> float:
    """The total held-out code length of every word's letters, given its sounds."""
    words = Counter(word for sentence in sentences for word in sentence)
    table = _learn_alignment(list(words))
    events = {word: list(_events(word, _best_alignment(word, table))) for word in words}
    model = _BackOff(alphabet=len({letter for word in words for letter in word.letters}))
    for word, count in words.items():
        model.add(events[word], count)
    bits = 0.0
    for sentence in sentences:
        held_out = [event for word in sentence for event in events[word]]
        model.add(held_out, -1)
        bits -= sum(math.log2(model.probability(*event)) for event in held_out)
        model.add(held_out, 1)
    return bits


def _steps(word: Word) -> Iterator[tuple[int, int, int, tuple[str, str]]]:
    """Each way for phoneme `index` to be written by `letters[start:end]` on a path through the whole word."""
    sounds, size = len(word.sounds), len(word.letters)
    for index, sound in enumerate(word.sounds):
        least_end = size - LONGEST_SPELLING * (sounds - index - 1)
        for start in range(max(0, least_end - LONGEST_SPELLING), min(size, LONGEST_SPELLING * index) + 1):
            for end in range(max(start, least_end), min(size, start + LONGEST_SPELLING) + 1):
                yield index, start, end, (sound, word.letters[start:end])


def _learn_alignment(words: Sequence[Word]) -> _Table:
    """P(letters | phoneme) by forward-backward, starting from a liking for one letter to a phoneme."""
    table: _Table = {pair: 0.2 ** abs(len(pair[1]) - 1) for word in words for *_, pair in _steps(word)}
    for _ in range(_EM_ROUNDS):
        counts: _Table = defaultdict(float)
        for word in words:
            steps = [step for step in _steps(word) if step[3] in table]
            forward = [[0.0] * (len(word.letters) + 1) for _ in range(len(word.sounds) + 1)]
            backward = [row.copy() for row in forward]
            forward[0][0] = backward[-1][-1] = 1.0
            for index, start, end, pair in steps:
                forward[index + 1][end] += forward[index][start] * table[pair]
            for index, start, end, pair in reversed(steps if forward[-1][-1] else []):
                onward = table[pair] * backward[index + 1][end]
                backward[index][start] += onward
                counts[pair] += forward[index][start] * onward / forward[-1][-1]
        totals: dict[str, float] = defaultdict(float)
        for (sound, _letters), count in counts.items():
            totals[sound] += count
        table = {pair: count / totals[pair[0]] for pair, count in counts.items() if count > 1e-6}
    return table


def _best_alignment(word: Word, table: _Table) -> tuple[str, ...]:
    best: dict[tuple[int, int], tuple[float, tuple[str, ...]]] = {(0, 0): (0.0, ())}
    for index, start, end, pair in _steps(word):
        score, spellings = best[index, start]
        candidate = (score + math.log(table.get(pair, 1e-12)), (*spellings, pair[1]))
        best[index + 1, end] = max(candidate, best.get((index + 1, end), candidate))
    return best[len(word.sounds), len(word.letters)][1]


def _events(word: Word, spellings: Sequence[str]) -> Iterator[tuple[list[_Context], str]]:
    """Each phoneme's spelling, with what predicts it, from the phoneme alone to the whole word so far."""
    padded = ("", *word.sounds, "", "")
    for index, spelling in enumerate(spellings):
        before, sound, after, later = padded[index : index + 4]
        written = spellings[index - 1] if index else None
        yield (
            [
                (sound,),
                (sound, written == ""),
                (sound, written == "", after),
                (sound, written, after, before),
                (sound, written, after, before, later),
                (word.sounds, *spellings[:index]),
            ],
            spelling,
        )


class _BackOff:
    """Witten-Bell interpolation, down to letters drawn evenly from the alphabet."""

    def __init__(self, alphabet: int) -> None:
        self._alphabet = alphabet
        self._seen: dict[_Context, Counter[str]] = defaultdict(Counter)

    def add(self, events: Sequence[tuple[list[_Context], str]], count: int) -> None:
        for contexts, spelling in events:
            for context in contexts:
                seen = self._seen[context]
                seen[spelling] += count
                if not seen[spelling]:
                    del seen[spelling]

    def probability(self, contexts: Sequence[_Context], spelling: str) -> float:
        probability = 0.5 * (0.5 / self._alphabet) ** len(spelling)
        for context in contexts:
            if seen := self._seen[context]:
                probability = (seen[spelling] + len(seen) * probability) / (seen.total() + len(seen))
        return probability


def logographicity(lang: str, script: str, texts: Iterable[str], max_phonemes: int = 20_000) -> float | None:
    """Bits per phoneme that it takes to spell `texts` in `script`, given their pronunciation.

    `texts` are sentences in the native script, normalised or not. The value falls as the text grows, so give rows that
    are to be compared the same `max_phonemes`, and enough text to reach it. None where the language has no phonemiser
    on this installation, or where there are fewer than 300 phonemes to measure.
    """
    try:
        to_sound = converter(lang, "ipa")
    except UserError:
        return None
    to_script = converter(lang, script)
    sentences, phonemes = [], 0
    # Ordering by hash takes the same fair sample for every script. A repeated sentence would predict itself.
    for text in sorted(set(map(Normalizer(lang), texts)), key=digest):
        sentences.append(list(_spoken_words(text, lang, to_script, to_sound)))
        phonemes += sum(len(word.sounds) for word in sentences[-1])
        if phonemes >= max_phonemes:
            break
    if phonemes < FEWEST_PHONEMES or sum(map(bool, sentences)) < 2:
        return None
    return spelling_bits(sentences) / phonemes


def _spoken_words(text: str, lang: str, to_script: Converter, to_sound: Converter) -> Iterator[Word]:
    words = _split(text, lang)
    sounds, spellings = _by_word(to_sound, text, words), _by_word(to_script, text, words)
    for native, sound, spelling in zip(words, sounds, spellings, strict=True):
        # Decomposed, a hangul block or a vowel with a tone mark is its parts, and not one more sign to learn.
        word = Word(tuple(_PHONEME.findall(sound)), unicodedata.normalize("NFD", spelling.replace(" ", "")))
        if can_align(word) and len(word.sounds) <= _LONGEST_WORD and _is_read(native, to_sound):
            yield word


def _is_read(word: str, to_sound: Converter) -> bool:
    """Digits are logograms in every script, and a word that was passed through has no known sound."""
    to_sound.unconverted.clear()
    to_sound(word)
    return not to_sound.unconverted and not regex.search(r"\d", word)


def _by_word(convert: Converter, text: str, words: list[str]) -> list[str]:
    """Convert in context where the result can be paired with the words, and otherwise a word at a time."""
    in_context = convert(text).split()
    return in_context if len(in_context) == len(words) else [convert(word) for word in words]


def _split(text: str, lang: str) -> list[str]:
    match base_language(lang):
        case "ja":
            return converter(lang, "kanji")(text).split()
        case "th":
            from allograph.text.converters.thai import words

            return words(text)
        case _:
            return regex.findall(r"\p{Han}|[^\p{Han}\s]+", text)
