"""Annotation files as ELAN, Praat and subtitle editors save them."""

import pympi
import pysubs2
from praatio import textgrid

from tests.corpus.kit import pitch, take, write


def save(path, tiers, form="long_textgrid", span=(0, 6)):
    """`tiers` maps each name to its (start, end, text) annotations. Subtitles take the first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".TextGrid":
        grid = textgrid.Textgrid(*span)
        for name, entries in tiers.items():
            grid.addTier(textgrid.IntervalTier(name, entries, *span))
        grid.addTier(textgrid.PointTier("beats", [(span[0] + 0.5, "x")], *span))
        grid.save(str(path), form, includeBlankSpaces=True)
    elif path.suffix == ".eaf":
        path.unlink(missing_ok=True)
        elan_document(tiers).to_file(str(path))
    else:
        subtitles = pysubs2.SSAFile()
        for start, end, text in next(iter(tiers.values())):
            subtitles.append(pysubs2.SSAEvent(round(start * 1000), round(end * 1000), text))
        write(path, subtitles.to_string(path.suffix[1:]))
    return path


def elan_document(tiers):
    document = pympi.Eaf()
    document.remove_tier("default")
    for name, entries in tiers.items():
        document.add_tier(name)
        for start, end, text in entries:
            document.add_annotation(name, round(start * 1000), round(end * 1000), text)
    return document


def pitches(path, out):
    """Each clip's text and speaker, with the pitch that tells where in `write_scale` it was cut."""
    return {(clip.text, clip.speaker): pitch(clip.waveform()) for clip in take(path, out).clips}
