"""Read a corpus as far as its rows. No audio is decoded, so an empty file stands for a recording."""

from pathlib import Path
from typing import NamedTuple

from allograph.corpus.card import Card
from allograph.corpus.discovery.survey import open_source
from allograph.corpus.rows import Row
from tests.corpus.kit import write


class Listed(NamedTuple):
    layout: str
    kept: list[Row]
    dropped: list[Row]
    unread: dict[str, str]
    notes: str

    @property
    def texts(self):
        return sorted(row.text for row in self.kept)

    @property
    def reasons(self):
        return [row.reason for row in self.dropped]


def listed(path: Path, /, lang="en", **card):
    layout, listing = open_source(Card(**card), path, lang, path.parent)
    rows = list(listing.rows)
    kept, dropped = [row for row in rows if not row.reason], [row for row in rows if row.reason]
    return Listed(layout, kept, dropped, dict(listing.unread), " ".join(listing.notes + listing.private_notes))


def folder_of(root: Path, files):
    """`files` maps names to contents, or lists recordings."""
    for name, content in files.items() if isinstance(files, dict) else dict.fromkeys(files, b"").items():
        write(root / name, content)
    return root


def table(root: Path, *lines, name="manifest.tsv"):
    """A table whose cells are written with bars between them, with a recording for each .wav that it names."""
    folder_of(root, {cell for line in lines for cell in line.split("|") if cell.endswith(".wav") and ":" not in cell})
    return write(root / name, "".join(line.replace("|", "\t") + "\n" for line in lines))


def textgrid(*intervals, tier="speech"):
    body = "".join(f'{start}\n{end}\n"{text}"\n' for start, end, text in intervals)
    head = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n9\n<exists>\n1\n"IntervalTier"\n'
    return f'{head}"{tier}"\n0\n9\n{len(intervals)}\n{body}'


def eaf(*intervals, media=None, participant=""):
    times = [round(1000 * time) for start, end, _ in intervals for time in (start, end)]
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{time}"/>' for n, time in enumerate(times))
    annotations = "".join(
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{n}" TIME_SLOT_REF1="t{2 * n}" '
        f'TIME_SLOT_REF2="t{2 * n + 1}">'
        f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
        for n, (_, _, text) in enumerate(intervals)
    )
    link = f'<MEDIA_DESCRIPTOR MEDIA_URL="{media}"/>' if media else ""
    return (
        f"<ANNOTATION_DOCUMENT><HEADER>{link}</HEADER><TIME_ORDER>{slots}</TIME_ORDER>"
        f'<TIER TIER_ID="tx" PARTICIPANT="{participant}" LINGUISTIC_TYPE_REF="t">{annotations}</TIER>'
        "</ANNOTATION_DOCUMENT>"
    )
