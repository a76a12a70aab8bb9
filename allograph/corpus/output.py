"""The folder that download writes: the clips, their manifest, the rows dropped, and a summary."""

import shutil
from pathlib import Path
from typing import NotRequired, TypedDict

from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.core.storage import write_json, write_jsonl
from allograph.core.wording import counted
from allograph.corpus.account import describe
from allograph.corpus.clips import MANIFEST, write_clips
from allograph.corpus.extraction import CLIPS
from allograph.corpus.gather import Corpus
from allograph.corpus.rows import Row, storable
from allograph.corpus.splitting.selection import OVER_BUDGET
from allograph.corpus.summary import SUMMARY, Totals

DROPPED = "dropped.jsonl"
UNREAD = "unread.jsonl"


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


def start_output(folder: Path, corpus: Path) -> None:
    """Clear an earlier run's files, and nobody else's."""
    if corpus.resolve().is_relative_to(folder.resolve()):
        raise UserError(f"{corpus} is inside {folder}, which download rewrites. Move the corpus to another folder.")
    if (folder / CLIPS).is_dir() and not (folder / DROPPED).exists():
        raise UserError(f"{folder} holds clips that download did not write. Choose another --corpus-dir.")
    for stale in (folder / CLIPS, *folder.glob(".allograph-*")):
        shutil.rmtree(stale, ignore_errors=True)
    for name in (MANIFEST, SUMMARY, UNREAD):
        (folder / name).unlink(missing_ok=True)
    write_jsonl(folder / DROPPED, [])
    (folder / CLIPS).mkdir()


def write_output(folder: Path, corpus: Corpus) -> None:
    """Write the lists. A corpus that is refused leaves only the rows dropped."""
    write_jsonl(folder / DROPPED, map(_listed, corpus.dropped))
    if unread := corpus.unread:
        write_jsonl(folder / UNREAD, unread)
    if corpus.refusal:
        raise UserError(f"{corpus.refusal}\nThe whole list is in {folder / DROPPED}.")
    write_clips(folder, corpus.clips)
    write_json(folder / SUMMARY, corpus.summary, version=1)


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
