"""Subtitles, Audacity's labels, and times in a plain transcript."""

import pytest

from allograph.corpus.card import Card, Request
from allograph.corpus.layouts.loose_files import read_transcript, read_with_texts
from tests.corpus.annotated import pitches
from tests.corpus.kit import take, texts, write, write_scale

WEBVTT = """WEBVTT - a title

STYLE
::cue { color: red }

intro
00:00.000 --> 00:01.000 align:start
<v Rosa>fish &amp; <c.loud>chips</c>

NOTE checked twice

second cue
00:00:02.000 --> 00:00:03.000
we<00:00:02.200> ate<00:00:02.500>
42
"""
SUBRIP = """1
00:00:00,000 --> 00:00:01,000
{\\an8}<font color="red">fish &</font> <i>chips</i>

2
00:00:01,000 --> 00:00:02,000

3
00:00:02.000 --> 00:00:03.000
we ate
42"""


@pytest.mark.parametrize(
    ("name", "content", "speaker"),
    [
        ("story.vtt", WEBVTT, "Rosa"),
        ("story.en-GB.srt", SUBRIP.replace("\n", "\r\n"), None),
        ("story.txt", "0.000000\t1.000000\tfish & chips\n\\\t100.0\t900.0\n2.000000\t3.000000\twe ate 42\n", None),
        ("story.txt", "0,0\t1,0\tfish & chips\n1,0\t2,0\t\n2,0\t3,0\twe ate 42\n", None),
        ("story.lab", "0.00 1.00 fish & chips\n2.00 3.00 we ate 42\n", None),
        ("story.txt", "[00:00.000 --> 00:01.000]  fish & chips\n[00:02.000 --> 00:03.000]  we ate 42\n", None),
        ("story_labels.txt", "0\t1\tfish & chips\n2\t3\twe ate 42\n", None),
    ],
)
def test_cues_and_labels_cut_the_recording(tmp_path, name, content, speaker):
    write_scale(tmp_path / "story.flac")
    write(tmp_path / name, content, "utf-8-sig")
    assert pitches(tmp_path, tmp_path / "out") == {("fish & chips", speaker): 200, ("we ate 42", None): 400}


def test_a_cue_with_damaged_times_is_listed_and_spoils_no_other(tmp_path):
    write_scale(tmp_path / "story.wav")
    write(tmp_path / "story.srt", SUBRIP.replace("00:00:02.000 -->", "00:00:2 -->"))
    corpus = take(tmp_path)
    assert texts(corpus) == ["fish & chips"]
    assert [(row.place, row.reason) for row in corpus.dropped] == [("story.srt, line 9", "malformed row")]


def test_subtitles_in_another_language_are_no_transcript(tmp_path):
    write_scale(tmp_path / "story.wav")
    write(tmp_path / "story.en.srt", SUBRIP)
    write(tmp_path / "story.cs.srt", "1\n00:00:00,000 --> 00:00:01,000\nryba\n")
    assert texts(take(tmp_path, lang="cs")) == ["ryba"]


def test_numbered_labels_are_no_transcript(tmp_path):
    write_scale(tmp_path / "story.wav")
    write(tmp_path / "story.txt", "".join(f"{n}.0\t{n}.9\t{n}\n" for n in range(4)))
    assert "labels are numbers" in take(tmp_path).refusal


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0 46797 She had 2 cups.", "She had 2 cups."),
        ("3050 5723 she\n5723 10337 had", "she\nhad"),
        ("0\t12000000\tshe had", "she had"),
        ("00:05 she had\n00:09 two cups", "she had\ntwo cups"),
        ("1914 1918 was the war", None),
        ("1 2 3 go", None),
        ("0 0 7", None),
        ("1.5 2.5 or more", None),
        ("10:30 is late", None),
    ],
)
def test_times_are_taken_off_a_transcript_but_spoken_numbers_stay(tmp_path, content, expected):
    assert read_transcript(write(tmp_path / "a.txt", content)) == (expected or content)


def test_an_untimed_text_is_one_row_with_its_line_breaks(tmp_path):
    write_scale(tmp_path / "story.wav")
    path = write(tmp_path / "story.txt", "The boat came.\r\n\r\nWe ate fish.\r\n")
    [row] = read_with_texts([path], tmp_path, Request(Card(), "en", tmp_path, tmp_path)).rows
    assert (row.text, row.is_segment, row.reason) == ("The boat came.\n\nWe ate fish.", False, None)
