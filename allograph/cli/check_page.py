"""What `allograph check` found, and the page that shows it."""

import sys
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import NotRequired, TypedDict

from allograph.core.console import counted
from allograph.corpus.account import describe
from allograph.corpus.inventory import Inventory
from allograph.corpus.rows import Row
from allograph.corpus.splitting.selection import OVER_BUDGET
from allograph.corpus.summary import CorpusSummary, Totals
from allograph.text.measures import RARE

_EXAMPLES = 5
_MOST_CHARACTERS = 120
_SUSPECTS = 10
_WIDTH = 110


class Suspect(TypedDict):
    id: str
    path: str | None
    place: str
    start: float | None
    end: float | None
    score: float
    text: str
    reading: str
    trained_on: bool


class Advice(TypedDict):
    command: str
    reason: str
    device: str
    minutes: int
    memory_gb: float
    disk_gb: float


class Facts(CorpusSummary, Inventory):
    """What `--json` prints."""

    format: int
    clips: int
    seconds: float
    speakers: int
    lengths: dict[str, float]
    marks: dict[str, int]
    unread: list[dict[str, str]]
    problems: list[str]
    suspects: NotRequired[list[Suspect]]
    recommendation: Advice | None


def page(facts: Facts, dropped: Sequence[Row]) -> str:
    return "\n".join(map(_printable, _lines(facts, dropped)))


def _lines(facts: Facts, dropped: Sequence[Row]) -> Iterator[str]:
    yield f"Layout     {facts['layout']}"
    yield f"Clips      {facts['clips']:,} kept of {facts['read']:,} read"
    if facts["clips"]:
        yield f"Audio      {facts['seconds'] / 3600:,.2f} hours ({facts['seconds'] / 60:,.1f} minutes)"
        yield f"Speakers   {facts['speakers'] or 'not named'}"
        yield "Lengths    " + ", ".join(f"{name} {seconds:.1f} s" for name, seconds in facts["lengths"].items())
        yield from _splits(facts)
        yield from _sources(facts)
    if facts["characters"]:
        yield from _text(facts)
    yield from ("", f"Dropped: {len(dropped):,}")
    for reason, number in facts["dropped"].items():
        yield f"  {reason}: {number:,}"
        if reason != OVER_BUDGET:
            yield from _examples([describe(row) for row in dropped if row.reason == reason], "    ")
    yield from _bullets("Notes", facts["notes"])
    yield from _bullets("Warnings", facts["warnings"])
    if "suspects" in facts:
        yield from _suspects(facts["suspects"])
    if advice := facts["recommendation"]:
        yield from ("", *_wrapped(f"Recommended: {advice['reason']}", ""))
        needs = f"{advice['memory_gb']:g} GB of memory and {advice['disk_gb']:g} GB of disk"
        yield from _wrapped(f"Expect about {_time(advice['minutes'])} on {advice['device']}, with {needs}:", "")
        yield f"  {advice['command']}"


def _splits(facts: Facts) -> Iterator[str]:
    yield from ("", f"{'Split':<22}{'Clips':>9}{'Minutes':>11}{'Speakers':>10}  Origin")
    for name, split in facts["splits"].items():
        speakers = split["speakers"] or "?"
        yield f"{name:<22}{split['clips']:>9,}{split['seconds'] / 60:>11,.1f}{speakers:>10}  {split['origin']}"
    if facts["audit"]:
        yield from ("", f"{'Shared by (leaks)':<22}{'Speakers':>9}{'Sentences':>11}{'Audio':>10}")
    for pair in facts["audit"]:
        shared = "unknown" if pair["speakers"] is None else pair["speakers"]
        yield f"{' and '.join(pair['splits']):<22}{shared:>9}{pair['sentences']:>11}{pair['audio']:>10}"


def _sources(facts: Facts) -> Iterator[str]:
    if facts["sources"][0]["name"]:
        yield from ("", "Sources: clips (minutes)")
        for number, source in enumerate(facts["sources"], 1):
            weight = f", weight {source['weight']:g}" if source["weight"] != 1 else ""
            kind = f"{source['layout']}, {source['lang']}{weight}"
            yield f"  {number}. {source['name']} ({kind}): {_sizes(source['splits'])}"
    if len(facts["languages"]) > 1:
        yield from ("", "Languages: clips (minutes)")
        yield from (f"  {lang}: {_sizes(splits)}" for lang, splits in facts["languages"].items())


def _sizes(splits: Mapping[str, Totals]) -> str:
    sizes = [f"{name} {size['clips']:,} ({size['seconds'] / 60:,.1f})" for name, size in splits.items()]
    return ", ".join(sizes) or "nothing kept"


def _text(facts: Facts) -> Iterator[str]:
    counts = facts["characters"]
    yield from ("", f"Characters after normalising: {len(counts):,}")
    yield from _listed("most frequent first", [_shown(c) for c in sorted(counts, key=lambda c: -counts[c])])
    yield from _listed("removed by normalising", [f"{_shown(c)} ({n:,})" for c, n in facts["removed"].items()])
    yield from _listed("removed as marks", [f"{mark} ({n:,})" for mark, n in facts["marks"].items()], 4 * _EXAMPLES)
    for sign in facts["signs"]:
        yield f"  removed from inside words: {_shown(sign['sign'])} in {sign['words']:,}, such as {sign['example']}"
    placed: set[str] = set()
    for title, characters, most in (
        ("digits, symbols and letters of another script", facts["foreign"], 4 * _EXAMPLES),
        ("not in train", facts["not_in_train"], _EXAMPLES),
        (f"rare (at most {RARE} times)", facts["rare"], 2 * _EXAMPLES),
    ):
        yield from _listed(title, list(map(_shown, characters)))
        yield from _examples([_placed(c, facts) for c in characters if c not in placed], "    ", most)
        placed.update(characters)
    odd = facts["implausible"]
    yield from ("", f"Characters per second: median {facts['characters_per_second']:.1f}, implausible in {len(odd):,}")
    lines = [f"{x['place']}: {x['characters_per_second']:.1f} over {x['seconds']:.1f} s: {x['text'][:60]}" for x in odd]
    yield from _examples(lines, "  ")


def _placed(character: str, facts: Facts) -> str:
    name = f"U+{ord(character):04X} {unicodedata.name(character, '').lower()}"
    return f"{_shown(character)}  {name} ({facts['characters'][character]:,}): {facts['places'][character][0]}"


def _shown(character: str) -> str:
    kind = unicodedata.category(character)
    if kind[0] in "CZ":
        return f"U+{ord(character):04X}"
    # A mark is shown on a dotted circle, or it would attach itself to the space before it.
    return f"◌{character}" if kind[0] == "M" else character


def _suspects(suspects: Sequence[Suspect]) -> Iterator[str]:
    for trained_on, which in ((True, "the model trained on"), (False, "the model never heard")):
        if own := [suspect for suspect in suspects if suspect["trained_on"] == trained_on]:
            yield from ("", f"Transcripts most likely to be wrong, of {len(own):,} that {which} (--json ranks all)")
        for suspect in own[:_SUSPECTS]:
            yield f"  {suspect['score']:.2f}  {suspect['place']}"
            yield f"        text   {suspect['text']}"
            yield f"        model  {suspect['reading']}"


def _time(minutes: int) -> str:
    return counted(round(minutes / 60), "hour") if minutes >= 120 else counted(minutes, "minute")


def _bullets(title: str, notes: Sequence[str]) -> Iterator[str]:
    if notes:
        yield from ("", title)
    for note in notes:
        yield from _wrapped(note, "  - ")


def _listed(title: str, items: Sequence[str], most: int = _MOST_CHARACTERS) -> Iterator[str]:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    if items:
        yield from _wrapped(f"{title}: {' '.join(items[:most])}{more}", "  ")


def _wrapped(text: str, opening: str) -> list[str]:
    # A file's name stays whole, so that it can be copied.
    return textwrap.TextWrapper(_WIDTH, opening, "    ", break_long_words=False, break_on_hyphens=False).wrap(text)


def _examples(lines: Sequence[str], indent: str, most: int = _EXAMPLES) -> Iterator[str]:
    yield from (indent + line for line in lines[:most])
    if len(lines) > most:
        yield f"{indent}and {len(lines) - most:,} more (--json lists all)"


def _printable(line: str) -> str:
    """Control characters in a transcript must not act on the terminal, nor characters that it lacks stop the page."""
    encoding = sys.stdout.encoding or "utf-8"
    line = line.encode(encoding, "backslashreplace").decode(encoding)
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in line)
