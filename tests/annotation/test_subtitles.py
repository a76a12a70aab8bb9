import itertools

import pysubs2
import pytest

from allograph.annotation import files
from allograph.annotation.drafts import write_alignment
from allograph.annotation.transcript import Segment, Sentence, Word
from tests.annotation.kit import lines
from tests.corpus.kit import write

ROLLING = [
    (0, 1.99, " \nthe<00:00:00.700><c> boat</c> came"),
    (1.99, 2, "the boat came\n "),
    (2, 3.99, "the boat came\nwe ate fish"),
    (3.99, 4, "we ate fish\n "),
    (4, 6, "we ate fish\nthen rain fell"),
]
THREE_ROWS = [
    (0, 2, "the boat came"),
    (2, 4, "the boat came\nwe ate fish"),
    (4, 6, "the boat came\nwe ate fish\nthen rain fell"),
]
WORD_BY_WORD = [
    (0, 1, "the"),
    (1, 2, "the boat came"),
    (2, 3, "the boat came\nwe"),
    (3, 4, "the boat came\nwe ate fish"),
    (4, 6, "we ate fish\nthen rain fell"),
]


def subtitles(path, cues):
    blocks = [
        f"{n}\n00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}\n\n" for n, (start, end, text) in enumerate(cues, 1)
    ]
    return write(path, ("WEBVTT\n\n" if path.suffix == ".vtt" else "") + "".join(blocks))


def aligned(path, *words):
    sentence = Sentence(words[0].start, words[-1].end, " ".join(word.word for word in words), 1, words)
    write_alignment(path, path.with_suffix(".wav"), 4000, [sentence])
    return path


@pytest.mark.parametrize("cues", [ROLLING, THREE_ROWS, WORD_BY_WORD])
@pytest.mark.parametrize("name", ["a.vtt", "a.srt"])
def test_rolling_captions_say_each_line_once(tmp_path, name, cues):
    found = [cue[:3] for cue in files.read(subtitles(tmp_path / name, cues)).segments]
    assert found == [(0, 2, "the boat came"), (2, 4, "we ate fish"), (4, 6, "then rain fell")]


@pytest.mark.parametrize("said", [["water"] * 3, ["no", "no thank you"], ["no", "no thank you", "why not", "no"]])
def test_what_is_really_said_again_stays(tmp_path, said):
    path = subtitles(tmp_path / "a.srt", [(n, n + 1, text) for n, text in enumerate(said)])
    assert [text for text, _ in lines(path)] == said


def test_each_format_has_its_own_times_and_escapes(tmp_path):
    word = Word("a&b", 3599.9996, 3605.25, 1)
    assert aligned(tmp_path / "a.srt", word).read_text() == "1\n01:00:00,000 --> 01:00:05,250\na&b\n\n"
    assert aligned(tmp_path / "a.vtt", word).read_text() == "WEBVTT\n\n1\n01:00:00.000 --> 01:00:05.250\na&amp;b\n\n"


@pytest.mark.parametrize("text", ["<i>a</i> 1 --> 2", "{b} &amp; \\N <3"])
@pytest.mark.parametrize("name", ["a.vtt", "a.srt"])
def test_text_that_looks_like_markup_stays_text(tmp_path, name, text):
    path = aligned(tmp_path / name, *(Word(word, n, n + 1, 1) for n, word in enumerate(text.split())))
    assert lines(path) == [(text, "aligned")]
    assert (path.read_text().count("-->"), path.read_text().count("<i>")) == (1, 0)


@pytest.mark.parametrize(
    ("words", "longest"),
    [([Word(f"word{n}", n / 2, n / 2 + 0.4, 1) for n in range(60)], 42), ([Word("漢字" * 60, 0, 30, 1)], 21)],
)
def test_subtitles_are_cut_into_readable_cues(words, longest, tmp_path):
    cues = pysubs2.load(str(aligned(tmp_path / "a.srt", *words)))
    rows = [cue.plaintext.split("\n") for cue in cues]
    assert "".join("".join(cue.plaintext.split()) for cue in cues) == "".join(word.word for word in words)
    assert max(map(len, rows)) <= 2
    assert max(len(row) for own in rows for row in own) <= longest
    assert all(0 < cue.duration <= 7000 for cue in cues)
    assert all(cue.end <= following.start for cue, following in itertools.pairwise(cues))


def test_notes_names_and_styling_survive_a_change(tmp_path):
    kept = (
        "WEBVTT - a title\n\nintro\n00:00.000 --> 00:01.000 align:start\n<v Rosa><i>fish</i>\n\nNOTE checked twice\n\n"
    )
    path = write(tmp_path / "a.vtt", kept + "00:02.000 --> 00:03.000\nchips\n")
    files.change(path, lambda document: document.replace(document.segments[1:], [Segment(2, 4, "figs", speaker="Ana")]))
    assert path.read_text() == kept + "1\n00:00:02.000 --> 00:00:04.000\n<v Ana>figs\n\n"
