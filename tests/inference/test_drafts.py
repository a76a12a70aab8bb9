import os
from pathlib import Path

import pympi
import pysubs2
import pytest
from praatio import textgrid

from allograph.annotation.transcript import Segment, Sentence, Unit, Unplaced, Word
from allograph.corpus.layouts.tiers import parse_elan
from allograph.inference.drafts import WRITERS, Draft


def draft_of(*segments, audio="a.wav"):
    return Draft(Path(audio), 4000, segments)


def test_subtitles_have_their_formats_times_and_escapes(tmp_path):
    draft = draft_of(Segment.of(0.5, 1, []), Segment.of(3599.9996, 3605.25, [Word("a<b>&c", 3600.1, 3605, 1)]))
    for name in ("srt", "vtt"):
        WRITERS[name][1](tmp_path / name, draft)
    assert (tmp_path / "srt").read_text() == "1\n01:00:00,000 --> 01:00:05,250\na<b>&c\n\n"
    assert (tmp_path / "vtt").read_text() == "WEBVTT\n\n1\n01:00:00.000 --> 01:00:05.250\na&lt;b&gt;&amp;c\n\n"


@pytest.mark.parametrize(
    ("words", "longest"),
    [([Word(f"word{n}", n / 2, n / 2 + 0.4, 1) for n in range(60)], 42), ([Word("漢字" * 60, 0, 30, 1)], 21)],
)
def test_subtitles_are_cut_into_readable_cues(words, longest, tmp_path):
    WRITERS["srt"][1](tmp_path / "a.srt", draft_of(Segment.of(0, 30, words)))
    cues = pysubs2.load(str(tmp_path / "a.srt"))
    lines = [cue.plaintext.split("\n") for cue in cues]
    assert "".join("".join(cue.plaintext.split()) for cue in cues) == "".join(word.word for word in words)
    assert max(map(len, lines)) <= 2
    assert max(len(line) for own in lines for line in own) <= longest
    assert all(0 < cue.duration <= 7000 for cue in cues)
    assert all(cue.end <= following.start for cue, following in zip(cues, cues[1:], strict=False))  # noqa: RUF007


@pytest.mark.parametrize("format", ["elan", "textgrid"])
def test_tiers_hold_words_units_and_doubts(format, tmp_path):
    sure = Word('"Ab', 1, 1.5, 0.9, (Unit("a", 1, 1.2, 0.9), Unit("b", 1.2, 1.5, 0.9)))
    placed = Sentence(0.9, 2.1, '"Ab <c>', 0.5, [sure, Word("<c>", 1.5, 2, 0.1)])
    path = tmp_path / f"a{WRITERS[format][0]}"
    WRITERS[format][1](path, draft_of(placed, Sentence(None, None, "No.", 0, [Unplaced("No.")])))
    if format == "elan":
        document = pympi.Eaf(str(path))
        tiers = {name: sorted(document.get_annotation_data_for_tier(name)) for name in document.get_tier_names()}
        tiers = {name: [(start / 1000, end / 1000, text) for start, end, text in own] for name, own in tiers.items()}
    else:
        tiers = {tier.name: list(map(tuple, tier.entries)) for tier in textgrid.openTextgrid(str(path), False).tiers}
    assert tiers == {
        "transcription": [(0.9, 2.1, '"Ab <c>')],
        "doubts (model)": [(1.5, 2, "<c> [not found: No.]")],
        "words (model)": [(1, 1.5, '"Ab'), (1.5, 2, "<c>")],
        "confidence (model)": [(1, 1.5, "0.90"), (1.5, 2, "0.10")],
        "units (model)": [(1, 1.2, "a"), (1.2, 1.5, "b")],
    }


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such names")
def test_a_file_name_that_is_not_text_gives_a_valid_elan_file(tmp_path):
    WRITERS["elan"][1](tmp_path / "a.eaf", draft_of(audio=tmp_path / os.fsdecode(b"caf\xe9\x01.wav")))
    assert parse_elan(tmp_path / "a.eaf").links[0].urls[0] == "./caf%E9%01.wav"


def test_a_draft_on_another_drive_keeps_its_absolute_link(tmp_path, monkeypatch):
    def no_way(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", no_way)
        WRITERS["elan"][1](tmp_path / "a.eaf", draft_of(audio=tmp_path / "a.wav"))
    assert parse_elan(tmp_path / "a.eaf").links[0].urls == [(tmp_path / "a.wav").resolve().as_uri()]
