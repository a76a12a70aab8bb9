"""data/corpus/summary.json: what was read and kept, in figures."""

from pathlib import Path
from typing import Literal, NotRequired, TypedDict, cast

from allograph.core.storage import read_json

SUMMARY = "summary.json"
FORMAT = 2
"""Of all that download writes. Format 1 kept each clip in an audio file of its own."""


class Totals(TypedDict):
    clips: int
    seconds: float
    speakers: int
    origin: NotRequired[Literal["carved", "given"]]


class Shared(TypedDict):
    splits: list[str]
    speakers: int | None
    """None where none was found, but not every clip names its speaker."""
    sentences: int
    audio: int
    """The second split's waveforms that the first has too, whole or in part."""


class SourceSummary(TypedDict):
    name: str | None
    """Made from its path, so it is private unless the corpus is public."""
    label: str
    """Such as `source 2`, for files that go to git."""
    lang: str
    role: str | None
    weight: float
    layout: str
    splits: dict[str, Totals]


class CorpusSummary(TypedDict):
    layout: str
    synthetic: bool
    public: bool
    """Every source is the demo or a public Hub data set."""
    fingerprint: str
    read: int
    kept: int
    dropped: dict[str, int]
    splits: dict[str, Totals]
    sources: list[SourceSummary]
    languages: dict[str, dict[str, Totals]]
    folds: int | None
    audit: list[Shared]
    notes: list[str]
    """These name no person, tier, file or source, so they may go to git."""
    private_notes: list[str]


def read_summary(folder: Path) -> CorpusSummary:
    stored = read_json(folder / SUMMARY, version=FORMAT)
    if "private_notes" not in stored:
        # The first release's notes may hold names.
        stored |= {"notes": [], "private_notes": stored.get("notes", [])}
    absent: dict[str, object] = {
        "public": stored.get("synthetic", False),
        "sources": [],
        "languages": {},
        "folds": None,
    }
    return cast(CorpusSummary, absent | stored)
