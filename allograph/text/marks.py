"""Text that nobody spoke: transcribers' marks, programs' codes and speakers' labels."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import regex

_EVENTS = (
    # English, then the commonest in Spanish, Portuguese, French, German, Russian, Czech, Indonesian and Chinese.
    r"unclear|unintelligible|inaudible|indistinct|indiscernible|incomprehensible|unknown|unk|oov|spn|nsn|sil|silence|"
    r"noises?|noisy|static|beeps?|music|applause|crosstalk|overlap|overlapping|pauses?|blank_audio|empty|redacted|"
    r"laugh(?:s|ing|ter)?|chuckl(?:es?|ing)|giggl(?:es?|ing)|cough(?:s|ing)?|sigh(?:s|ing)?|sneez(?:es?|ing)|"
    r"breath(?:s|es|ing)?|(?:in|ex)hales?|sniff(?:s|les)?|yawns?|gasps?|lip_?smack|throat|"
    r"hesitations?|disfluency|fillers?|mumbl(?:es?|ing)|sic|"
    r"risas?|ríe|ruidos?|ruídos?|risos?|tos|pausa|silencio|silêncio|ininteligible|ininteligível|inaudível|música|"
    r"aplausos|rires?|bruits?|toux|musique|applaudissements|lacht|lachen|hustet|husten|unverständlich|geräusch|musik|"
    r"смех|смеется|смеётся|нрзб|неразборчиво|кашель|шум|пауза|музыка|smích|nesrozumitelné|pauza|tertawa|batuk|"
    r"笑|笑声|咳嗽|噪音|听不清"
)
_QUALIFIER = r"(?:background|long|short|loud|soft|all|both|clears?|clearing|vocalized|spoken|speech|words?|[\d:.,]+s?)"
_EVENT = rf"(?:{_QUALIFIER}[ _-]){{0,2}}(?:{_EVENTS})(?:[ _-]{_QUALIFIER}){{0,2}}[.?]?"
# Words in round brackets are often spoken, so all of them must describe an event. In other brackets, one will do.
_DESCRIPTION = rf"(?:[\w:.,'-]+ ){{0,3}}(?:{_EVENTS}|slams?|barks?|barking|rings?|ringing|crying|cries|foreign)"
_DESCRIPTION += r"(?:[ _:,-]{1,2}[\w:.'-]{1,30}+){0,3}"

WELL_KNOWN = regex.compile(
    "|".join(
        (
            r"^(?:(?-i:NaN)|#?N/A|#(?:NAME\?|GETTING_DATA|(?:REF|VALUE|NUM|NULL|SPILL|CALC|ERROR|DIV/0)!)|\\N)$",
            rf"[(（]{{1,2}} ?%?{_EVENT} ?[)）]{{1,2}}|\*{_EVENT}\*|\+\+{_EVENT}\+\+",
            rf"[\[【] ?(?:{_EVENT}|{_DESCRIPTION}) ?[\]】]",
            rf"\{{(?:{_EVENT}|{_DESCRIPTION})\}}|<(?:{_EVENT}|{_DESCRIPTION})>",
            r"\(\([^()]{0,3}\)\)|\(\d*[.,]\d+\)|[\[(](?:x{2,}|\d{1,2}(?::\d\d){1,2}(?:[.,]\d+)?)[\])]",
            # Tags. Angle brackets also hold a letter or digraph, and in CHAT words that are repeated after [/].
            r"(?-i:\[[A-Z_]{3,20}\]|\{[A-Z_]{2,20}\})",
            r"</?(?:[a-z][a-z_-]{2,30}|(?-i:[ibu]|em|br|NA))/?>(?! ?\[[/<>?=!*])",
            r"(?<!\S)(?:%[a-z_]+%|%hesitation|&=\w+|!SIL|ignore_time_segment_in_scoring)(?!\w)",
            r"(?<![\w'’-])(?:x{3,}|yyy)(?![\w'’-])|[♪♫]+",
        )
    ),
    regex.IGNORECASE,
)
BRACKETED = re.compile(r"\[[^\[\]]{1,60}\]|\{[^{}]{1,60}\}|<[^<>]{1,60}>")

_NAME = r"\p{Lu}[\p{L}\p{M}\d_.'’-]{0,30}(?: [\p{Lu}\d#][\p{L}\p{M}\d_.'’-]{0,30}){0,2}|\p{Lo}[\p{Lo}\p{M}]{0,11}"
# At the start of a line or of a sentence: `MAN:`, `>> Anna (on the radio):`, `- [SPEAKER_00]:` or `[Speaker 1]`.
_LABEL = regex.compile(
    r"(?m)(?:^|(?<=[\p{Sentence_Terminal}…] ))[ \t]*(?:>>+ ?|[-–—] ?)?"
    r"(?:[\[(](?P<bracketed>[^\[\]()\n]{1,40})[\])][:：]|[\[(](?P<bracketed>(?i:speaker|spk)[ _-]?\w{1,3})[\])]|"
    rf"(?P<name>{_NAME})(?: ?\([^()\n]{{1,30}}\))?(?: ?:(?=\s|$)|：))"
)
_NUMBERED = regex.compile(r"(?i)(?:speaker|spk)(?:[ _-]?\d+|[ _-][a-z])")
_COLON_AS_A_LETTER = regex.compile(r"[\p{L}\p{M}]:\p{L}")
_LEAST_SHARE_OF_LINES = 0.3


def blanked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The text with spaces in the place of these stretches, so that every other character stays where it was."""
    characters = list(text)
    for start, end in spans:
        characters[start:end] = " " * (end - start)
    return "".join(characters)


class SpeakerLabels:
    """Tells a speaker's name before a turn from a spoken word before a colon, by looking at the whole transcript."""

    def __init__(self, texts: Iterable[str], is_running: bool) -> None:
        """In running text, such as subtitles, a name in capitals is a label even once. In read sentences it is not."""
        self._is_running = is_running
        lines = [line for text in texts for line in text.splitlines() if line.strip()]
        with_colons = [line for line in lines if ":" in line or "：" in line]
        names = Counter(found["name"] for found in map(_LABEL.match, with_colons) if found and found["name"])
        is_dialogue = names.total() >= max(_LEAST_SHARE_OF_LINES * len(lines), 1.5 * len(names)) and len(names) > 1
        self._names = set(names) if is_dialogue and not any(map(_COLON_AS_A_LETTER.search, with_colons)) else set()

    def find(self, text: str) -> Iterator[tuple[tuple[int, int], str]]:
        """Where each label stands, and the name in it."""
        for found in _LABEL.finditer(text) if not set(":：[(").isdisjoint(text) else ():
            name = found["name"] or found["bracketed"]
            in_capitals = self._is_running and len(name) > 1 and name.isupper() and not text[found.end() :].isupper()
            if found["bracketed"] or in_capitals or name in self._names or _NUMBERED.fullmatch(name):
                yield found.span(), name.strip()
