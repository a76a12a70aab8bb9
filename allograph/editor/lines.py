"""Lines as the page sees them, and how its changes merge into a file that others may have changed meanwhile."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Literal, Self

import regex
from pydantic import BaseModel, ConfigDict, Field, model_validator

from allograph.annotation.transcript import Timeline

_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
# XML cannot hold these.
Text = Annotated[str, Field(max_length=100_000, pattern=r"^[^\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]*$")]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Line(BaseModel):
    model_config = ConfigDict(frozen=True)

    tier: Text | None
    speaker: Text | None
    guessed: bool = False
    """The speaker was labelled by voice."""
    start: Seconds
    end: Seconds
    text: Text
    state: Literal["draft", "edited", "unsure", "checked"]

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.end < self.start:
            raise ValueError("a line cannot end before it starts")
        return self

    def overlaps(self, other: "Line") -> bool:
        return (self.start < other.end and other.start < self.end) or self.times == other.times

    @property
    def times(self) -> tuple[float, float]:
        return self.start, self.end

    @property
    def key(self) -> tuple[str | None, float, float, str]:
        return self.tier, self.start, self.end, self.text.strip()

    def reads_like(self, other: "Line") -> bool:
        return self.times == other.times and self.text.split() == other.text.split()


class Change(BaseModel):
    """`before` is the line as the page last saw it in the file. None stands for a line that is not there."""

    id: str
    before: Line | None
    after: Line | None
    earlier: list[Line] = []
    """What the same page saved of this line before, whether or not it heard back."""

    @property
    def lines(self) -> list[Line]:
        return [line for line in (self.before, self.after) if line]


class Lines(Timeline[Line]):
    """A file's lines."""

    def around(self, line: Line) -> list[Line]:
        return [other for other in self.overlapping(line, margin=0.001) if other.overlaps(line)]

    def rivals(self, lines: Iterable[Line]) -> list[Line]:
        """What lies where these lines would: on their tier, or on any with the very same times."""
        found = {
            other
            for line in lines
            for other in self.around(line)
            if other.tier == line.tier or (other.times == line.times and not self._has_own_tier(line))
        }
        return sorted(found, key=lambda line: line.start)

    def _has_own_tier(self, line: Line) -> bool:
        return any(other.tier == line.tier for other in self.around(line))


def together(changes: Iterable[Change]) -> Iterator[list[Change]]:
    """Changes that touch the same stretch of sound, as the halves of a split do, are made all or not at all."""
    group: list[Change] = []
    reach = 0.0
    for change in sorted((c for c in changes if c.lines), key=lambda c: min(line.start for line in c.lines)):
        if group and min(line.start for line in change.lines) >= reach:
            yield group
            group = []
        group.append(change)
        reach = max(reach, *(line.end for line in change.lines))
    if group:
        yield group


def merge(group: Sequence[Change], file: Lines) -> tuple[list[Line], dict[str, Line | None]] | None:
    """The file's lines that go, and what each change's line becomes. None if a person's text is in the way."""
    old: list[Line] = []
    new: dict[str, Line | None] = {}
    in_the_way: list[Line] = []
    for change in group:
        found, after = _counterpart(change, file)
        new[change.id] = after
        if found:
            old.append(found)
        elif change.before:
            in_the_way += file.rivals([change.before])
        if after:
            moves = found is not None and found.speaker != after.speaker
            in_the_way += [
                o for o in file.around(after) if (o.speaker == after.speaker if moves else o.tier == after.tier)
            ]
    others = [line for line in dict.fromkeys(in_the_way) if line not in old]
    if any(line.state != "draft" for line in others):
        return None
    return list(dict.fromkeys(old + others)), new


def _counterpart(change: Change, file: Lines) -> tuple[Line | None, Line | None]:
    """The line in the file that a change is to, and what it becomes."""
    before, after = change.before, change.after
    for version in filter(None, [before, after, *change.earlier]):
        for line in file.around(version):
            if line.reads_like(version) and (line.tier, line.speaker) == (version.tier, version.speaker):
                return line, after and after.model_copy(update={"tier": line.tier})
    if before is None:
        return None, after
    # Somebody moved it or named its speaker, or a model drafted it again. What they changed and the page did not stays.
    on_own_tier = [line for line in file.around(before) if line.tier == before.tier]
    for line in on_own_tier or file.around(before):
        is_unchanged = line.text.split() == before.text.split() and bool(on_own_tier or line.text)
        if is_unchanged or (line.times == before.times and line.state == "draft"):
            return line, after and _combined(before, after, line)
    return None, after


def _combined(before: Line, mine: Line, theirs: Line) -> Line:
    changed: dict[str, object] = {}
    # Text goes with its state, or accepting a draft would approve a newer one that nobody has read.
    for names in (("text", "state"), ("start", "end"), ("speaker", "guessed")):
        if any(getattr(mine, name) != getattr(before, name) for name in names):
            changed |= {name: getattr(mine, name) for name in names}
    return theirs.model_copy(update=changed)


class Replacement:
    """Finds plain text, however its accents are encoded, and never parts a letter from its marks."""

    def __init__(self, find: str, replacement: str, whole: bool, exact_case: bool) -> None:
        forms = {unicodedata.normalize(form, find) for form in ("NFC", "NFD")}
        # An apostrophe between letters is part of the word, as a glottal stop or an ejective often is.
        letter = r"[\p{L}\p{M}\p{N}]"
        has_edges = whole and not _UNSPACED.search(find)
        left, right = (f"(?<!{letter}['’]?)", f"(?!['’]?{letter})") if has_edges else ("", "")
        pattern = rf"{left}(?:{'|'.join(map(regex.escape, forms))})(?!\p{{M}}){right}"
        self._pattern = regex.compile(pattern, 0 if exact_case else regex.IGNORECASE)
        self._replacement = replacement
        self._keeps_capital = not exact_case and find == find.lower()

    def pieces(self, text: str) -> list[str | tuple[str, str]]:
        """The text as what stays and pairs of old and new. Empty if nothing would change."""
        pieces: list[str | tuple[str, str]] = []
        place = 0
        for match in self._pattern.finditer(text):
            new = self._replacement
            if self._keeps_capital and match[0][:1].isupper():
                new = new[:1].upper() + new[1:]
            if new != match[0]:
                pieces += [text[place : match.start()], (match[0], new)]
                place = match.end()
        return [*pieces, text[place:]] if pieces else []
