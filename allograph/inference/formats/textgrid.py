"""Make or change a TextGrid. praatio would alter what it reads: it trims labels, and splits the file inside them."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from allograph.core.storage import write_text
from allograph.corpus.layouts.tiers import praat_tokens
from allograph.corpus.layouts.trigraphs import decode_trigraphs
from allograph.corpus.reading.provenance import Written

LONGEST_INTERVAL = 30
"""An empty interval of more seconds than this is a part of the recording that nobody has divided yet."""
_INTERVALS = "IntervalTier"


class _Tier(NamedTuple):
    kind: str
    name: str
    start: float
    end: float
    entries: list[Written]
    """A point starts and ends at its time."""


@dataclass
class TextGridFile:
    start: float
    end: float
    tiers: list[_Tier] = field(default_factory=list)
    has_gaps = True
    """The pauses between annotations are empty intervals too."""

    @classmethod
    def read(cls, path: Path) -> "TextGridFile":
        """For a file that `parse_textgrid` accepts."""
        tokens = praat_tokens(path)
        is_chronological = "chronological" in next(tokens)
        if not is_chronological:
            next(tokens)
        grid = cls(float(next(tokens)), float(next(tokens)))
        for _ in range(int(next(tokens, 0))):
            grid.tiers.append(_Tier(next(tokens), next(tokens), float(next(tokens)), float(next(tokens)), []))
            for _ in range(0 if is_chronological else int(next(tokens))):
                _read_entry(grid.tiers[-1], tokens)
        for number in tokens if is_chronological else ():
            _read_entry(grid.tiers[int(number) - 1], tokens)
        return grid

    def move(self, source: Path, target: Path) -> None:
        """A TextGrid has no links."""

    def blanks(self, tier: str) -> list[tuple[float, float]]:
        return [(start, end) for start, end, text in self._tier(tier).entries if not text.strip()]

    def fill(self, tier: str, texts: dict[tuple[float, float], Sequence[Written]]) -> list[Written]:
        """Returns the annotations as they now stand."""
        filled: list[Written] = []
        for (start, end), parts in sorted(texts.items()):
            whole = Written(start, end, " ".join(part.text for part in parts))
            filled += parts if end - start > LONGEST_INTERVAL else [whole]
        self.put(tier, filled)
        return filled

    def put(self, tier: str, entries: Sequence[Written]) -> None:
        """Add intervals, in time order, in place of any that they overlap."""
        found, ends = self._tier(tier), [entry.end for entry in entries]
        kept = [
            old
            for old in found.entries
            if (after := bisect.bisect(ends, old.start)) == len(entries) or entries[after].start >= old.end
        ]
        found.entries.clear()
        reached = found.start
        for start, end, text in [*sorted([*kept, *entries]), Written(found.end, found.end, "")]:
            start, end = min(max(start, reached), found.end), min(end, found.end)
            parts = Written(reached, start, ""), Written(start, end, text)
            found.entries.extend(part for part in parts if part.end > part.start)
            reached = max(start, end)

    def save(self, path: Path) -> None:
        lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *_times(self.start, self.end)]
        lines += ["tiers? <exists>", f"size = {len(self.tiers)}", "item []:"]
        for number, tier in enumerate(self.tiers, 1):
            lines += [f"    item [{number}]:", *(f"        {line}" for line in _tier_lines(tier))]
        write_text(path, "\n".join(lines) + "\n")

    def _tier(self, name: str) -> _Tier:
        for tier in self.tiers:
            if tier.kind == _INTERVALS and decode_trigraphs(tier.name) == name:
                return tier
        self.tiers.append(_Tier(_INTERVALS, name, self.start, self.end, []))
        return self.tiers[-1]


def _read_entry(tier: _Tier, tokens: Iterator[str]) -> None:
    start = float(next(tokens))
    tier.entries.append(Written(start, float(next(tokens)) if tier.kind == _INTERVALS else start, next(tokens)))


def _tier_lines(tier: _Tier) -> Iterator[str]:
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
