"""What every kind of table is read into: sheets of records, whose columns are known by their usual names."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from allograph.core.errors import UserError
from allograph.corpus.card import Card
from allograph.corpus.rows import storable

# In order of preference, without case, spaces or punctuation.
_NAMES = {
    "audio": "path audiopath audiofilepath audiofile audiofilename audio filename filepath file wav wavpath "
    "wavfilename wavfile relativepath clip recording soundfile",
    "text": "text sentence transcription transcript rawtranscription txt rawtext normalizedtext wrd words utterance "
    "annotation",
    "speaker": "speaker speakerid clientid spk spkid speakername participant",
    "split": "split subset partition set",
    "lang": "lang langcode languagecode iso6393 iso locale language",
    "channel": "channelselector channel channelid chan",
    "tier": "tier tiername",
    "votes": "votes",
}
_TIMES = {
    "start": "start starttime begin begintime beginning onset onsettime tmin xmin timestart segmentstart",
    "end": "end endtime stop stoptime finish finishtime tmax xmax timeend segmentend",
    "offset": "offset offsettime",
    "duration": "duration dur",
}
# ELAN writes "Begin Time - hh:mm:ss.ms", "Begin Time - ss.msec" and "Begin Time - msec".
_SECONDS = ("", "seconds", "sec", "secs", "s", "inseconds", "ssmsec", "hhmmssms", "hhmmss")
_MILLISECONDS = ("ms", "msec", "milliseconds", "millis", "inms", "inmilliseconds")
_IN_MILLISECONDS = re.compile(r"(?i)(?<![a-z.])(ms|msec|millis\w*)\W*$|(?-i:[a-z]Ms$)")

_USUAL = {role: names.split() for role, names in _NAMES.items()}
for _role, _names in _TIMES.items():
    _USUAL[_role] = [name + unit for name in _names.split() for unit in _SECONDS]
    _USUAL[f"{_role}_ms"] = [name + unit for name in _names.split() for unit in _MILLISECONDS]

TIME_ROLES = frozenset([*_TIMES, *(f"{role}_ms" for role in _TIMES)])

TITLE_ROWS = 50


class NoManifestError(UserError):
    """A table that could be read, but is no list of clips."""


@dataclass(frozen=True)
class ColumnFinder:
    card: Card
    has_recording: bool = False
    """The table belongs to one recording, so it needs times and no audio column."""

    def match(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each column that the header has. The card's choice replaces the usual names."""
        keys = [heading_key(name) for name in header]
        chosen = self._chosen()
        found = {}
        for role, name in chosen.items():
            if name in header or heading_key(name) in keys:
                unit = "_ms" if role in _TIMES and _IN_MILLISECONDS.search(name) else ""
                found[role + unit] = header.index(name) if name in header else keys.index(heading_key(name))
        free = {key: index for index, key in reversed(list(enumerate(keys))) if index not in found.values()}
        for role, names in _USUAL.items():
            present = [free[name] for name in names if name in free]
            if present and role.removesuffix("_ms") not in chosen:
                found[role] = present[0]
                if role == "text" and present[1:]:
                    found["second_text"] = present[1]
        return found

    def lacking(self, found: dict[str, int]) -> list[str]:
        needed = ["start" if self.has_recording and "audio" not in found else "audio"]
        needed += ["text"] if self.card.transcripts else []
        present = {role.removesuffix("_ms") for role in found}
        return [role for role in dict.fromkeys([*needed, *self._chosen()]) if role not in present]

    def require(self, header: Sequence[str], place: str) -> dict[str, int]:
        found = self.match(header)
        if missing := self.lacking(found):
            role = missing[0]
            named = self._chosen().get(role)
            wanted = f'no column "{named}"' if named else f"no {role} column"
            has = ", ".join(name[:40] for name in header[:30] if name.strip()) or "nothing"
            way_out = f"Name the right one in a card (`columns: {{{role}: NAME}}`)"
            if not named:
                way_out += f", or call it `{_USUAL[role][0]}` in a header row"
            if role == "text":
                way_out += ". For audio without transcripts, put `transcripts: false` in a card"
            raise NoManifestError(f"{place} has {wanted}; it has: {has}. {way_out}.")
        for role in ("audio", "text"):
            if role in found and header.count(header[found[role]]) > 1:
                raise UserError(f'{place} has two columns called "{header[found[role]]}". Rename or remove one.')
        return found

    def likeliest_header(self, candidates: Sequence[Sequence[str]], first_row: int = 1) -> int:
        """Where none has a usual name, the fullest of the `first_row` readings of the table's first row."""

        def merit(index: int) -> tuple[int, int]:
            found = self.match(candidates[index])
            filled = sum(map(bool, candidates[index])) if index < first_row else 0
            return -len(self.lacking(found)), len(found) or filled

        return max(range(len(candidates)), key=merit)

    def _chosen(self) -> dict[str, str]:
        return {role: name for role, name in self.card.columns if name is not None}


def heading_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(slots=True)
class Record:
    line: int
    cells: dict[str, str]
    """The row's values by the role of their column: audio, text, speaker and so on."""
    fault: str | None = None
    is_draft: bool = False


@dataclass
class Sheet:
    """A sheet of a workbook, or the whole of any other table."""

    name: str | None = None
    records: Iterable[Record] = ()
    headings: dict[str, str] = field(default_factory=dict)
    """By role."""
    unused: list[str] = field(default_factory=list)
    """The headings of other columns that hold anything. Complete once `records` is used up."""
    refusal: str | None = None
    """Why it has no records."""
    has_header: bool = True


class Header:
    """Turns the values under it into records, and tells its sheet which columns it passed over."""

    def __init__(self, sheet: Sheet, names: Sequence[str], columns: dict[str, int]) -> None:
        self._sheet, self._names, self._columns = sheet, names, columns
        self._empty_so_far = [index for index in range(len(names)) if index not in columns.values()]
        for role, index in columns.items():
            sheet.headings.setdefault(role, names[index].strip())

    def record(self, line: int, values: Sequence[str], fault: str | None = None) -> Record:
        filled = [index for index in self._empty_so_far if index < len(values) and values[index].strip()]
        if filled:
            self._empty_so_far = sorted(set(self._empty_so_far) - set(filled))
            self._sheet.unused += [self._names[index].strip() or str(index + 1) for index in filled]
        cells = {role: values[index].strip() for role, index in self._columns.items() if index < len(values)}
        return Record(line, cells, fault)


def cell_text(value: object) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return storable(str(value))
