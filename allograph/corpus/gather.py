"""From a corpus as its owner has it to chosen, split and audited clips, and the folder that download writes."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from allograph.audio.store import SHARDS
from allograph.core.console import counted, say, warn
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import locate, write_json, write_jsonl
from allograph.corpus.account import describe, source_refusal, summarise, why_dropped
from allograph.corpus.clips import MANIFEST, Clip, write_clips
from allograph.corpus.decoded import Decoded, remembered, temporary
from allograph.corpus.extraction import TOO_LONG, Extractor
from allograph.corpus.rows import Row, Unread, storable
from allograph.corpus.segmentation import Aligner, check_aligner, cut_at_pauses, cut_by_text
from allograph.corpus.sources import sources_of
from allograph.corpus.splitting.audit import HeldOut
from allograph.corpus.splitting.division import Division, SplitRequest, divide, keep_for_scoring
from allograph.corpus.splitting.selection import OVER_BUDGET, seconds_to_select, select
from allograph.corpus.splitting.split_names import split_named, split_order
from allograph.corpus.subcorpus import Subcorpus, naming, read_subcorpora
from allograph.corpus.summary import FORMAT, SUMMARY, CorpusSummary, Totals
from allograph.settings.data import DataSettings

DROPPED = "dropped.jsonl"
UNREAD = "unread.jsonl"

_ALIGN_ADVICE = " An earlier model can do that: name it as `align_with` in a card (see docs/sources.md)."


class Origin(NamedTuple):
    place: str
    """The file that holds the transcript, and its line or time."""
    path: Path | None
    """The user's own audio file, where there is one."""


@dataclass(frozen=True)
class Corpus:
    clips: list[Clip]
    dropped: list[Row]
    summary: CorpusSummary
    refusal: str | None
    """Why nothing should be trained on this corpus."""
    parts: Sequence[Subcorpus] = ()
    remarks: list[str] = field(default_factory=list)
    """For the console alone: stored, they would make DVC train again on the same clips."""

    @property
    def origins(self) -> dict[str, Origin]:
        return {
            row.id: Origin(_place(row), Path(audio.original) if audio.original else None)
            for part in self.parts
            for row, audio in part.audio.items()
        }

    @property
    def unread(self) -> list[Unread]:
        return [
            Unread(storable(_within(part, name)), storable(reason))
            for part in self.parts
            for name, reason in part.listing.unread
        ]

    @property
    def marks(self) -> Counter[str]:
        """What was removed from the transcripts, as it was typed."""
        return sum((part.cleaner.removed for part in self.parts), Counter())


class Dropped(TypedDict):
    """A line of dropped.jsonl."""

    source: str
    line: int | None
    audio: str
    reason: str | None
    id: NotRequired[str]
    split: NotRequired[str | None]
    detail: NotRequired[str]
    text: NotRequired[str]


def gather(
    path: Path | Sequence[Path],
    lang: str,
    settings: DataSettings,
    folder: Path | None = None,
    align: Aligner | None = None,
    tiers: Sequence[str] = (),
) -> Corpus:
    """Read, clean, split and sample a corpus as download would, and leave no trace but the audio in `folder`."""
    with temporary() as decoded:
        return _gather(SplitRequest(path, lang, settings, Path(), tiers), decoded, folder, align)[0]


def download(path: Path, lang: str, settings: DataSettings, folder: Path, align: Aligner, repository: Path) -> Corpus:
    """Write the corpus to `folder`, and record its splits. One that is refused leaves only the rows dropped."""
    if locate(path).resolve().is_relative_to(folder.resolve()):
        raise UserError(f"{path} is inside {folder}, which download writes. Move the corpus to another folder.")
    (folder / SHARDS).mkdir(parents=True, exist_ok=True)
    for name in (MANIFEST, SUMMARY):
        (folder / name).unlink(missing_ok=True)
    with remembered(locate(path), lang) as decoded:
        corpus, division = _gather(SplitRequest(path, lang, settings, repository), decoded, folder, align)
        write_jsonl(folder / DROPPED, map(_listed, corpus.dropped))
        write_jsonl(folder / UNREAD, corpus.unread)
        if corpus.refusal:
            raise UserError(f"{corpus.refusal}\nThe whole list is in {folder / DROPPED}.")
        division.record(corpus.parts)
    write_clips(folder, corpus.clips)
    write_json(folder / SUMMARY, corpus.summary, version=FORMAT)
    return corpus


def gather_for_scoring(
    path: Path, lang: str, folder: Path, split: str | None = None, settings: DataSettings | None = None
) -> Corpus:
    """Every clip that has a reference, or those of one split, all as `test`. Their audio is written to `folder`."""
    settings = settings or DataSettings()
    sources = [source for source in sources_of(path, lang) if source.card.role != "unlabelled"]
    with temporary() as decoded:
        parts = read_subcorpora(sources, lang, decoded.scratch)
        extractor = Extractor(decoded, (row for part in parts for row in part.usable), keeps_samples=True)
        parts = keep_for_scoring(parts, split, SplitRequest(path, lang, settings, Path()), extractor)
        for part in parts:
            part.audio = select(part.usable, _as_test(part.source.budgets(settings), split), extractor)
        return _corpus(parts, settings, Division(), {}, decoded, folder)


def announce(corpus: Corpus, folder: Path) -> None:
    summary = corpus.summary
    sizes = _sizes(summary["splits"])
    say(f"Kept {summary['kept']:,} of {summary['read']:,} clips ({summary['layout']}): {sizes}.")
    for source in summary["sources"]:
        if source["name"]:
            say(f"  {source['label'].capitalize()}, {source['name']} ({source['lang']}): {_sizes(source['splits'])}.")
    for reason, number in summary["dropped"].items():
        if reason != OVER_BUDGET:
            first = next(row for row in corpus.dropped if row.reason == reason)
            warn(f"Dropped {counted(number, 'row')} ({reason}), listed in {folder / DROPPED}. {describe(first)}")
    for note in (*corpus.remarks, *summary["notes"], *summary["private_notes"]):
        say(note)


def _sizes(splits: dict[str, Totals]) -> str:
    return ", ".join(f"{name} {size['clips']:,} ({size['seconds'] / 60:,.1f} min)" for name, size in splits.items())


def _listed(row: Row) -> Dropped:
    entry = Dropped(source=storable(row.source), line=row.line, audio=storable(row.audio_name), reason=row.reason)
    if row.id:
        entry["id"] = row.id
    if row.reason == OVER_BUDGET:
        entry["split"] = row.split
    else:
        entry["detail"], entry["text"] = storable(row.detail or ""), storable(row.text)
    return entry


def _gather(
    request: SplitRequest, decoded: Decoded, folder: Path | None, align: Aligner | None
) -> tuple[Corpus, Division]:
    sources, settings = sources_of(request.corpus, request.lang), request.settings
    if request.tiers:
        sources = [source.with_tiers(request.tiers) for source in sources]
    for source in sources:
        with naming(source):
            if source.card.align_with:
                check_aligner(source.card.align_with)
    parts = read_subcorpora(sources, request.lang, decoded.scratch)
    uncut = [part for part in parts if part.source.card.role == "unlabelled" or part.source.card.align_with]
    extractor = Extractor(decoded, (row for part in parts for row in part.usable), bool(folder or uncut))
    division = divide(parts, request, extractor)
    if folder:
        sizes = (seconds_to_select(p.usable, _budgets(p, settings), p.source.is_remote, p in uncut) for p in parts)
        decoded.require_room(sum(sizes), folder)

    for part in parts:
        if part not in uncut:
            part.audio = select(part.usable, _budgets(part, settings), extractor)
    # Valid chooses the model, so it may no more hold the audio of test than train may.
    tested = _held_out(parts, (Role.TEST,), extractor)
    for part in parts:
        tested.drop_copies(part.audio, "valid")
    held_out = _held_out(parts, (Role.VALID, Role.TEST), extractor)
    for part in parts:
        if part in uncut:
            with naming(part.source):
                _cut(part, _budgets(part, settings), extractor, align)
            held_out.drop_repeats(part.audio)
        else:
            held_out.drop_copies(part.audio, "train")
    division.notes += [*division.frozen.vanished(parts), *_missing_splits(parts, settings)]
    return _corpus(parts, settings, division, _needed(settings), decoded, folder), division


def _budgets(part: Subcorpus, settings: DataSettings) -> DataSettings:
    if settings.folds and settings.fold is None and part.source.is_scored:
        # Any of these clips is tested in some fold, and test clips have no limits.
        return DataSettings(min_seconds=0, max_seconds=None, max_unreadable=settings.max_unreadable)
    return part.source.budgets(settings)


def _as_test(settings: DataSettings, split: str | None) -> DataSettings:
    """A split keeps its own budget when it is scored, and a whole corpus has none."""
    kind = (split_named(split or "") or "").partition("_")[0]
    budgets = {f"test_{unit}": getattr(settings, f"{kind}_{unit}", None) for unit in ("seconds", "clips")}
    return settings.model_copy(update=budgets)


def _held_out(parts: Sequence[Subcorpus], roles: Sequence[Role], extractor: Extractor) -> HeldOut:
    kept = ((row, audio) for part in parts for row, audio in part.audio.items())
    return HeldOut({row: audio for row, audio in kept if Role.of(row.split or "train") in roles}, extractor)


def _cut(part: Subcorpus, settings: DataSettings, extractor: Extractor, align: Aligner | None) -> None:
    if not (model := part.source.card.align_with):
        return cut_at_pauses(part, settings, extractor)
    if align is None:
        raise TypeError("A source has `align_with`, but no aligner was passed.")
    cut_by_text(part, Path(model), align)
    part.audio = select(part.usable, settings, extractor)


def _missing_splits(parts: Sequence[Subcorpus], settings: DataSettings) -> list[str]:
    if settings.folds and settings.fold is None:
        return []
    present = {row.split for part in parts for row in part.audio}
    expected = ("valid", "test") if any(part.source.card.transcripts for part in parts) else ("valid",)
    cause = "too few usable clips" if any(part.scorable for part in parts) else "no source has clips that may join it"
    return [f"There is no {name} split: {cause}." for name in expected if name not in present]


def _needed(settings: DataSettings) -> dict[str, str]:
    """The splits that must have clips, and what for."""
    in_a_fold = settings.folds and settings.fold
    return {"train": "to train on"} | ({"test": f"to test on in fold {settings.fold}"} if in_a_fold else {})


def _corpus(
    parts: Sequence[Subcorpus],
    settings: DataSettings,
    division: Division,
    needed: dict[str, str],
    decoded: Decoded,
    folder: Path | None,
) -> Corpus:
    clips = [clip for part in parts for clip in part.clips(decoded)]
    clips.sort(key=lambda clip: (split_order(clip.split), clip.id))
    summary = summarise(parts, clips, division.notes, division.folds)
    for part in parts:
        for row in part.rows:
            row.source = sys.intern(_within(part, row.source))
            if row.reason == TOO_LONG and row.text and not row.is_segment:
                row.detail = f"{row.detail}{_ALIGN_ADVICE}"
    dropped = [row for part in parts for row in part.rows if row.reason]
    refusals = [source_refusal(part, settings) for part in parts]
    refusals += [
        f"{parts[0].source.place}: no clip is left {purpose}{why_dropped(dropped)}"
        for split, purpose in needed.items()
        if split not in summary["splits"]
    ]
    refusal = next(filter(None, refusals), None)
    if folder and not (refusal and decoded.lasting):
        decoded.store(clips, folder)
    return Corpus(clips, dropped, summary, refusal, parts, division.remarks)


def _within(part: Subcorpus, name: str) -> str:
    source = part.source.name
    if source is None:
        return name
    folder, _, file = source.rpartition("/")
    return f"{folder}/{name}".lstrip("/") if name.partition(", ")[0] == file else f"{source}: {name}"


def _place(row: Row) -> str:
    return storable(f"{row.place}, {row.start or 0:.1f} s" if row.is_segment and not row.line else row.place)
