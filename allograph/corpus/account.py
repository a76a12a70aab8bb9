"""Account for every row that was read: the summary, its notes, and why a corpus may be refused."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from allograph.core.console import counted
from allograph.core.roles import UNLABELLED_SPLIT
from allograph.core.storage import digest
from allograph.corpus.clips import Clip, grouped
from allograph.corpus.rows import Row, storable
from allograph.corpus.splitting.audit import audit, audit_notes, unlabelled_notes
from allograph.corpus.splitting.keys import speaker_key
from allograph.corpus.splitting.selection import OVER_BUDGET, UNREADABLE
from allograph.corpus.subcorpus import Subcorpus
from allograph.corpus.summary import CorpusSummary, SourceSummary, Totals
from allograph.settings.data import DataSettings

_EXAMPLES = 5
_NAMES_SHOWN = 10


def describe(row: Row) -> str:
    """A dropped row in one line."""
    return storable(f"{row.place}: {row.detail or row.reason}")


def summarise(
    parts: Sequence[Subcorpus], clips: Sequence[Clip], notes: Sequence[str], folds: int | None
) -> CorpusSummary:
    splits = grouped(clips, lambda clip: clip.split)
    unlabelled = splits.pop(UNLABELLED_SPLIT, [])
    pairs = audit(splits)
    # A source that joins a frozen corpus gives only train, whatever it would have been carved into.
    carved = {row.split or "train" for part in parts for row in part.audio if (row.split or "train") in part.carved}
    sizes = totals_by_split(clips)
    for split, size in sizes.items():
        size["origin"] = "carved" if split in carved else "given"
    by_source = grouped(clips, lambda clip: clip.source or "")
    by_language = grouped(clips, lambda clip: clip.lang or "")
    sources = [_source(part, number, by_source.get(part.source.name or "", [])) for number, part in enumerate(parts, 1)]

    safe, private = [], []
    for part, source in zip(parts, sources, strict=True):
        label, name = (f"{source['label'].capitalize()}: ", f"{source['name']}: ") if source["name"] else ("", "")
        safe += [label + note for note in _notes(part)]
        private += [storable(name + note) for note in _private_notes(part)]
    transcribed = any(clip.text for clip in clips)
    return CorpusSummary(
        layout="+".join(dict.fromkeys(part.layout for part in parts)),
        synthetic=any(part.listing.synthetic for part in parts if part.source.is_scored),
        public=all(part.listing.public or part.listing.synthetic for part in parts),
        fingerprint=digest([(clip.id, clip.split, clip.text, clip.speaker, clip.digest) for clip in clips]),
        read=sum(len(part.rows) for part in parts),
        kept=len(clips),
        dropped=_reasons([row for part in parts for row in part.rows]),
        splits=sizes,
        sources=sources,
        languages={lang: totals_by_split(by_language[lang]) for lang in sorted(by_language)},
        folds=folds,
        audit=pairs,
        notes=[*safe, *audit_notes(pairs, splits, carved, transcribed), *unlabelled_notes(unlabelled, splits), *notes],
        private_notes=private,
    )


def totals(clips: Sequence[Clip]) -> Totals:
    speakers = {speaker_key(name) for name in {clip.speaker for clip in clips}} - {None}
    return Totals(clips=len(clips), seconds=round(sum(clip.seconds for clip in clips), 3), speakers=len(speakers))


def totals_by_split(clips: Iterable[Clip]) -> dict[str, Totals]:
    return {split: totals(members) for split, members in grouped(clips, lambda clip: clip.split).items()}


def source_refusal(part: Subcorpus, settings: DataSettings) -> str | None:
    unreadable = [row for row in part.rows if row.reason in UNREADABLE]
    tried = sum(row.reason != OVER_BUDGET for row in part.rows)
    if not part.rows:
        return f"{part.source.title} lists no clips. Check the path."
    if len(unreadable) > settings.max_unreadable * tried:
        return (
            f"{part.source.title}: {len(unreadable):,} of the {tried:,} rows tried are unreadable, more than "
            f"data.max_unreadable ({settings.max_unreadable:g}) allows. Repair them, or raise that setting. "
            f"The first are:{_examples(unreadable)}"
        )
    if not part.audio:
        return f"{part.source.title}: no clip is left{why_dropped(part.rows)}"
    return None


def why_dropped(rows: Sequence[Row]) -> str:
    """The end of a sentence that says that nothing is left."""
    dropped = [row for row in rows if row.reason]
    if not dropped:
        return "."
    reasons = ", ".join(f"{reason}: {number:,}" for reason, number in _reasons(dropped).items())
    return f" ({reasons}). The first rows dropped are:{_examples(dropped)}"


def _examples(rows: Sequence[Row]) -> str:
    return "".join(f"\n  {describe(row)}" for row in rows[:_EXAMPLES])


def _reasons(rows: Sequence[Row]) -> dict[str, int]:
    return dict(sorted(Counter(row.reason for row in rows if row.reason).items()))


def _source(part: Subcorpus, number: int, clips: Sequence[Clip]) -> SourceSummary:
    card = part.source.card
    return SourceSummary(
        name=part.source.name,
        label=f"source {number}",
        lang=part.source.lang,
        role=card.role or ("train" if card.align_with else None),
        weight=card.weight,
        layout=part.layout,
        splits=totals_by_split(clips),
    )


def _notes(part: Subcorpus) -> Iterator[str]:
    yield from part.listing.notes
    yield from part.cleaner.notes()
    if part.listing.unread:
        yield f"Not read: {counted(len(part.listing.unread), 'item')} of the corpus. `allograph check` lists them."
    if others := Counter(row.lang for row in part.audio if row.lang != part.source.lang and row.lang):
        sizes = ", ".join(f"{lang} ({counted(number, 'clip')})" for lang, number in sorted(others.items()))
        if part.source.card.lang is None or len(others) > 1 or others.total() < len(part.audio):
            yield f"Rows that name another language than {part.source.lang} are taken to be in it: {sizes}."
    for remark, number in sorted(Counter(remark for audio in part.audio.values() for remark in audio.remarks).items()):
        yield f"The audio of {counted(number, 'clip')} has {remark}."
    if silent := sum(audio.silent for audio in part.audio.values()):
        yield f"The audio of {counted(silent, 'clip')} is silent, or nearly so."


def _private_notes(part: Subcorpus) -> Iterator[str]:
    yield from part.listing.private_notes
    by_reason: dict[str, list[str]] = {}
    for unread in part.listing.unread:
        by_reason.setdefault(unread.reason, []).append(unread.name)
    for reason, names in sorted(by_reason.items(), key=lambda group: len(group[1]))[: 4 * _NAMES_SHOWN]:
        yield f"Not read ({reason}): {_some(names)}."
    if silent := [row.place for row, audio in part.audio.items() if audio.silent]:
        yield f"Silent, or nearly so: {_some(silent)}."


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return "; ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
