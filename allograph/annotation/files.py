"""Reading an annotation file with its provenance, and changing it so that nothing of a person's can be lost."""

import dataclasses
import hashlib
import itertools
import os
import stat
import tempfile
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import regex
from filelock import FileLock

from allograph.annotation import elan, fieldwork, flex, subtitles, textgrid
from allograph.annotation.document import Conflict, Document
from allograph.annotation.provenance import (
    ALIGNER,
    UNKNOWN_MODEL,
    Entry,
    Finder,
    Judge,
    Mark,
    Provenance,
    beside,
    read_provenance,
    same_times,
    stamped_cues,
)
from allograph.annotation.tiers import DEFAULT_TIER, AmbiguousTiers, Tier
from allograph.annotation.transcript import Segment, Span, State, Timeline, Word
from allograph.core.errors import DISK_FULL, UserError
from allograph.core.storage import digest, write_bytes

PREVIOUS = ".previous"
"""The folder beside a file that keeps its earlier versions."""
AUTHOR = "allograph"
TIERED = (".eaf", ".textgrid")
"""The formats with tiers that allograph writes too."""

_ATTEMPTS = 5
# Models learn text without capitals and sentence marks. Cherokee's ordinary letters count as capitals in Unicode.
_AS_PEOPLE_WRITE = regex.compile(r"(?!\p{Cherokee})\p{Lu}|\p{Sentence_Terminal}\s*$")


class Format(NamedTuple):
    read: Callable[[Path, str | None], Document]
    """Takes the file and the encoding that the user named."""
    write: Callable[[Document], bytes] | None = None


FORMATS = {
    ".eaf": Format(elan.read, elan.write),
    ".textgrid": Format(textgrid.read, textgrid.write),
    ".srt": Format(subtitles.read, subtitles.write),
    ".vtt": Format(subtitles.read, subtitles.write),
    ".flextext": Format(flex.read),
    ".tbt": Format(fieldwork.read_toolbox),
    ".sht": Format(fieldwork.read_toolbox),
    ".cha": Format(fieldwork.read_chat),
    ".trs": Format(fieldwork.read_transcriber),
}


def read(path: Path, tiers: Sequence[str] = (), encoding: str | None = None, finder: Finder | None = None) -> Document:
    """The file, with each segment's words and state. `tiers` are the user's choice of transcript tiers.

    `finder` knows the drafts that the file may be a copy of. By default those are the ones in its folder.
    """
    if not path.is_file():
        raise UserError(f"{path} does not exist, or is not a file. Check the path.")
    version = version_of(path)
    document = _format(path).read(path, encoding)
    document.path, document.patterns, document.version = path, tiers, version
    segments = (segment for tier in document.own_tiers for segment in tier.segments)
    found = (finder or Finder.in_folder(path.parent))(path, segments)
    return _with_states(document, found)


def blank(path: Path, audio: Path, seconds: float | None = None, like: Document | None = None) -> Document:
    """A document for a new file, with the empty tiers of one that it is `like`. A TextGrid needs the `seconds`."""
    suffix = path.suffix.lower()
    if suffix == ".eaf":
        document = elan.blank(path, audio, like if like and like.path.suffix.lower() == suffix else None)
    elif suffix == ".textgrid":
        document = Document([], end=seconds, has_gaps=True)
    else:
        document = Document([Tier(DEFAULT_TIER)], has_cues=True)
    if like and not like.has_cues and not document.has_cues:
        chosen = like.transcripts()
        if not document.tiers:
            same_format = like.path.suffix.lower() == suffix
            document.tiers = [
                Tier(tier.name, participant=tier.participant) for tier in (like.own_tiers if same_format else chosen)
            ]
        names = {tier.name for tier in chosen}
        document.choose([tier for tier in document.tiers if tier.name in names])
    document.path = path
    if beside(path).is_file():
        document.provenance = read_provenance(beside(path)).outdated()
    return document


def copied(document: Document, path: Path) -> Document:
    """The document, to be saved as another file."""
    copy = document.copy()
    if path.suffix.lower() == ".eaf":
        copy.source = elan.relinked(document, path)
    copy.path = path
    return copy


def change(
    path: Path,
    edit: Callable[[Document], object],
    tiers: Sequence[str] = (),
    known: Document | None = None,
    new: Callable[[], Document] | None = None,
    replaces: str | None = None,
) -> Document:
    """Apply `edit` to the file as it is now, save it, and return it as saved.

    `new` makes the document where the file is missing, or is still at the version that it `replaces`.
    If another program saves the file meanwhile, `edit` is applied again to that. `known` is the file as it was last
    read or saved, which spares reading it. The version on disk is kept, unless `known` shows that it is our own.
    """
    # Through a link, to the file itself.
    target = path.resolve()
    # Two of our own processes take turns; ELAN and Praat know of no lock. Files share locks, since none is removed.
    with FileLock(Path(tempfile.gettempdir()) / f"allograph-{digest(Path.home())[:8]}-{digest(target)[:2]}.lock"):
        for _ in range(_ATTEMPTS):
            version = version_of(path)
            if known and known.version == version:
                document = known.copy()
            else:
                document = new() if new and (version == replaces or not target.exists()) else read(path, tiers)
            document.patterns = document.patterns or tiers
            before = _outline(document)
            stored = document.as_typed() if path.suffix.lower() == ".eaf" and target.exists() else None
            with suppress(AmbiguousTiers):
                document.transcripts()
            edit(document)
            document.record_added_tiers()
            document = document.as_typed()
            document.provenance.record_states(document.own_tiers)
            is_rewritten = (
                not target.exists() or _outline(document) != before or any(t.is_changed for t in document.tiers)
            )
            if saved := _save(document, stored, target, version, is_rewritten):
                return saved
    raise Conflict(f"{path} keeps changing. Close it in other programs, and try again.")


def create(path: Path, audio: Path, segments: Sequence[Segment] = (), like: Document | None = None) -> Document:
    """A new ELAN file for a recording. One that exists is returned as it is."""

    def edit(document: Document) -> None:
        if not path.exists():
            if not document.transcripts() and not segments:
                document.tier_for(None)
            document.replace([], segments)

    return change(path, edit, new=lambda: blank(path, audio, like=like))


def approve(path: Path) -> Document | None:
    """Record that a person has checked all of a file, but for what they marked as unsure, and take out each +."""
    if path.suffix.lower() not in FORMATS:
        write_bytes(beside(path), Provenance(approved=True).to_bytes())
        return None

    def edit(document: Document) -> None:
        document.provenance.is_vouched_for = True
        for tier in document.own_tiers:
            tier.is_changed = bool(document.approvals) and any(segment.tier for segment in tier.segments)
            waiting = (State.DRAFT, State.EDITED, State.ALIGNED)
            tier.segments = [s._replace(state=State.CHECKED) if s.state in waiting else s for s in tier.segments]
        document.approvals = {}

    return change(path, edit)


def exported(document: Document, suffix: str, seconds: float | None = None) -> bytes:
    """The transcript as `.txt` or in another format. A TextGrid ends at `seconds`, or else with the last segment."""
    segments = [segment for segment in document.segments if segment.text.strip()]
    if suffix.lower() == ".txt":
        lines = (f"{s.speaker}: {s.text}" if s.speaker else s.text for s in segments)
        return "".join(" ".join(line.split()) + "\n" for line in lines).encode()
    if suffix.lower() == ".flextext":
        return flex.to_flextext(document)
    path = document.path.with_suffix(suffix)
    end = max([seconds or 0.001, *(segment.end for segment in segments)])
    copy = Document([], document.links, end=end, path=path, has_cues=suffix.lower() in (".srt", ".vtt"))
    if copy.has_cues:
        copy.tiers = [Tier(DEFAULT_TIER, subtitles.cues(segments))]
    else:
        copy.tiers = [Tier(tier.name, participant=tier.speaker) for tier in document.transcripts()]
        copy.choose(copy.tiers)
        # Without provenance, the model's words are all that tells a draft from a person's text.
        copy.replace([], [_with_telling_words(segment) for segment in segments])
    return _writer(path)(copy)


def _with_telling_words(segment: Segment) -> Segment:
    if segment.state in (State.CHECKED, State.ALIGNED):
        return segment._replace(words=segment.words if segment.realigned else ())
    if " ".join(word.word for word in segment.words) == segment.text:
        return segment._replace(realigned=False)
    return segment._replace(words=[Word(segment.text, segment.start, segment.end, 0)], realigned=False)


def _format(path: Path) -> Format:
    if path.suffix.lower() == ".txt":
        return Format(fieldwork.read_toolbox)
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"{path} is not an annotation file. Name one that ends in {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]


def _writer(path: Path) -> Callable[[Document], bytes]:
    if (write := _format(path).write) is None:
        raise UserError(f"{path} is in a format that allograph only reads. Convert it to ELAN's.")
    return write


def _with_states(document: Document, provenance: Provenance | None) -> Document:
    """Give each segment its words and its state."""
    confidences = dict(pair for entry in (provenance.entries if provenance else ()) for pair in entry.confidences)
    for tier in document.own_tiers:
        _attach_words(document, tier, confidences)
    if provenance is None:
        provenance = _inferred_provenance(document)
    elif not _drafts_reached(document, provenance):
        provenance = dataclasses.replace(provenance, entries=[], covered_by=None)
    elif any(tier.name.endswith(f") {DEFAULT_TIER}") for tier in document.tiers):
        # Provenance of format 1 does not say that a person made the segments, but a tier's name does.
        provenance.entries = [e._replace(is_cut=False) if e.model == UNKNOWN_MODEL else e for e in provenance.entries]
    document.provenance, judge = provenance, Judge(provenance)
    for tier in document.own_tiers:
        tier.segments = judge(tier)
    return document


def _attach_words(document: Document, tier: Tier, confidences: dict[float, float]) -> None:
    for helper in document.helpers(tier, "confidence"):
        values = ((item.start, item.text) for item in helper.segments if item.text.replace(".", "", 1).isdecimal())
        confidences = confidences | {round(start, 3): float(text) for start, text in values}
    for helper in document.helpers(tier, "words"):
        items = (item for item in helper.segments if item.text.strip())
        words = Timeline(
            Word(item.text, item.start, item.end, confidences.get(round(item.start, 3), 1.0)) for item in items
        )
        is_realigned = bool(helper.helper and helper.helper.author == ALIGNER)
        for number, segment in enumerate(tier.segments):
            if own := words.centred_in(segment):
                tier.segments[number] = segment.with_words(own)._replace(text=segment.text, realigned=is_realigned)


def _drafts_reached(document: Document, provenance: Provenance) -> bool:
    """Whether the drafts ever reached this file. A person's own file may have been saved in its place."""
    if any(tier.helper for tier in document.tiers):
        return True
    judge, entries = Judge(provenance), Timeline(entry for entry in provenance.entries if entry.is_current)
    for tier in document.own_tiers:
        for segment in judge(tier):
            is_in_place = any(entry.is_cut and same_times(entry, segment) for entry in entries.overlapping(segment))
            if is_in_place or segment.state in (State.DRAFT, State.EDITED, State.UNSURE, State.ALIGNED):
                return True
    return document.author == AUTHOR or document.has_cues


def _inferred_provenance(document: Document) -> Provenance:
    """What a draft that was sent on without its provenance still shows of it.

    That does not tell what a person has approved, so none of it is drafted again.
    """
    segments = [segment for tier in document.own_tiers for segment in tier.segments if segment.text.strip()]
    if document.has_cues:
        drafts = stamped_cues(segments, subtitles.is_signed(document))
        return Provenance([Entry(*cue[:3]) for cue in drafts], [Mark(*cue[:3], State.EDITED) for cue in drafts])
    helpers = {tier.helper: tier for tier in document.tiers if tier.helper and tier.holds("words")}
    if not helpers and document.author == AUTHOR:
        return Provenance(marks=[Mark(*each[:3], State.EDITED) for each in _unproven(document, segments)])
    is_aligned = list(helpers) == [("words", ALIGNER, DEFAULT_TIER)]
    entries = []
    for (_, author, owner), helper in helpers.items():
        if author == ALIGNER and not is_aligned:
            continue
        model = ALIGNER if is_aligned else UNKNOWN_MODEL
        tiers = sorted(document.own_tiers, key=lambda tier: tier.name != owner)
        sentences = [Timeline(segment for segment in tier.segments if segment.text.strip()) for tier in tiers]
        timed = (word for word in helper.segments if word.text.strip())
        for sentence, words in itertools.groupby(timed, partial(_sentence_of, sentences)):
            entries.append(Entry(sentence.start, sentence.end, " ".join(word.text for word in words), model, owner))
    return Provenance(entries, [] if is_aligned else [Mark(*entry[:3], State.EDITED) for entry in entries])


def _sentence_of(tiers: Sequence[Timeline[Segment]], word: Segment) -> Segment:
    """The segment around the word's middle, on the first tier that has one, or else the word itself."""
    middle = (word.start + word.end) / 2
    return next((found for tier in tiers for found in tier.overlapping(Span(middle, middle), 0)), word)


def _unproven(document: Document, segments: Sequence[Segment]) -> Sequence[Segment]:
    """The segments that nothing shows to be a person's, in an ELAN file of ours with no record of the model's words.

    The first release kept no such record, and told users to delete the drafts that they had not corrected. It wrote
    one tier with pympi, so a file that has been saved by ELAN or has other tiers is one that a person worked in.
    """
    if "lastUsedAnnotation" not in document.properties:
        return segments
    is_from_pympi = document.source.startswith(b"<?xml version='") and elan.ID_COUNTER not in document.properties
    if is_from_pympi and [(tier.name, tier.participant) for tier in document.tiers] == [(DEFAULT_TIER, None)]:
        return [segment for segment in segments if not _AS_PEOPLE_WRITE.search(segment.text)]
    return []


def version_of(path: Path) -> str:
    """A digest of the file and its provenance as they are on disk."""
    return _version(*(file.read_bytes() if file.is_file() else None for file in (path, beside(path))))


def _version(content: bytes | None, record: bytes | None) -> str:
    hashes = (b"none" if part is None else hashlib.sha256(part).digest() for part in (content, record))
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:24]


def is_read_only(path: Path) -> bool:
    """The permission bits count even for an administrator."""
    return path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222)


def _outline(document: Document) -> object:
    """All that a change can alter besides the segments."""
    return [(tier.name, tier.participant) for tier in document.tiers], dict(document.properties), document.author


def _save(
    document: Document, stored: Document | None, target: Path, version: str, is_rewritten: bool
) -> Document | None:
    """None if the file is no longer at `version`. `stored` is an ELAN file as it was before the change."""
    path, provenance = document.path, document.provenance
    record = provenance.to_bytes() if provenance != Provenance() or beside(path).exists() else None
    earlier = beside(path).read_bytes() if beside(path).is_file() else None
    if not is_rewritten:
        if version_of(path) != version:
            return None
        if record is not None and record != earlier:
            _write_synced(beside(path), record)
        document.version = version_of(path)
        return document
    if is_read_only(target):
        raise UserError(f"{path} is read-only, so it was left as it is. Allow writing to it, or work on a copy.")
    patched = elan.patched(stored, document) if stored else None
    content = patched or _writer(path)(document)
    before = target.read_bytes() if target.exists() else None
    temporary = _synced_beside(target, content)
    try:
        saved = _as_read(document, content) if patched else _format(path).read(temporary, None)
        _check_written(document, saved)
        if version_of(path) != version:
            return None
        if before is not None:
            temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            if not document.is_own_save and before != content:
                _back_up(target, before)
        # The provenance goes first. It holds the earlier drafts too, so it is true whether or not the file follows.
        if record is not None:
            _write_synced(beside(path), record)
        try:
            is_unchanged = before == (target.read_bytes() if target.exists() else None)
            if is_unchanged:
                temporary.replace(target)
        finally:
            if temporary.exists() and record is not None:
                _restore(beside(path), earlier)
    finally:
        temporary.unlink(missing_ok=True)
    if not is_unchanged:
        return None
    saved.path, saved.patterns, saved.is_own_save = path, document.patterns, True
    saved.version = _version(content, record)
    return _with_states(saved, provenance if record is not None else None)


def _as_read(document: Document, source: bytes) -> Document:
    """What parsing `source` would give, for a document in which no annotation is new."""
    tiers = []
    for tier in document.tiers:
        segments = tier.segments if tier.helper else [Segment(*each[:3], id=each.id) for each in tier.segments]
        tiers.append(dataclasses.replace(tier, segments=segments, speaker=None, is_changed=False))
    return Document(tiers, document.links, author=document.author, properties=document.properties, source=source)


def _check_written(wanted: Document, saved: Document) -> None:
    """A damaged file, such as one with two annotations of one id, may not take a change as it should."""

    def texts(tier: Tier) -> list[str]:
        return sorted("".join(filter(str.isalnum, text)) for text in tier.texts)

    found = {tier.name: tier for tier in saved.tiers}
    for tier in wanted.own_tiers:
        if tier.is_changed and (tier.name not in found or texts(tier) != texts(found[tier.name])):
            raise UserError(
                f'{wanted.path}: the tier "{tier.name}" could not be changed, so the file was left as it is. '
                "Open it in its own program and save it again."
            )


def _back_up(path: Path, content: bytes) -> None:
    folder = path.parent / PREVIOUS
    stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{hashlib.sha256(content).hexdigest()[:6]}"
    name = f"{path.stem[:50]}{path.suffix}.{stamp}.bak"
    if not folder.is_dir():
        write_bytes(folder / ".gitignore", b"*\n")
    _write_synced(folder / name, content, like=path)


def _restore(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink(missing_ok=True)
    else:
        _write_synced(path, content)


def _write_synced(path: Path, content: bytes, like: Path | None = None) -> None:
    temporary = _synced_beside(path, content)
    try:
        if like:
            temporary.chmod(stat.S_IMODE(like.stat().st_mode))
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _synced_beside(path: Path, content: bytes) -> Path:
    """A hidden file with this content, which is on the disk before it takes the name of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except BaseException as error:
        temporary.unlink(missing_ok=True)
        if isinstance(error, OSError) and (error.errno in DISK_FULL or isinstance(error, PermissionError)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    return temporary
