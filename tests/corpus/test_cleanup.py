from pathlib import Path

import pytest

import allograph
from allograph.core.errors import UserError
from allograph.core.storage import read_jsonl
from allograph.corpus.card import Card, Marks
from allograph.corpus.cleanup import Cleaner
from allograph.corpus.rows import Row

VECTORS = list(read_jsonl(Path(__file__).parents[1] / "vectors/corpora.jsonl"))


@pytest.mark.parametrize("case", VECTORS, ids=lambda case: case["why"])
@pytest.mark.parametrize("recase", [str, str.upper, str.lower])
def test_mark_up_is_removed_in_either_case(case, recase):
    expected = case["expected"] and recase(case["expected"])
    assert allograph.clean(recase(case["text"]), case["corpus"]) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[laughter-lib[rary]-] now", "lib- now"),
        ("[laughter-[pasketti/spaghetti]]", "spaghetti"),
        ("(%hesitation) (yes) [vocalized-noise]", "yes"),
        ("-[th]a[t]-", "-a-"),
    ],
)
def test_switchboard_marks_combine(text, expected):
    assert allograph.clean(text, "switchboard") == expected


def test_an_unknown_corpus_lists_the_known_ones():
    with pytest.raises(UserError, match="common_voice, tedlium"):
        allograph.clean("text", "timit")


@pytest.mark.parametrize(
    "mark",
    [
        *("[unclear]", "(laughs)", "((coughs))", "xxx", "XXXX", "%ignore%", "[UNK]"),
        *("<silence>", "<SPOKEN_NOISE>", "{breath}", "[door slams]", "(long pause)", "[inaudible 00:12:31]", "(risas)"),
        *("*sighs*", "&=laughs", "(1.5)", "[background noise]", "♪"),
    ],
)
def test_well_known_marks_are_removed_and_counted(mark):
    clean = Cleaner(Card())
    assert (clean(f"we went {mark} home"), clean(f" {mark}\n")) == ("we went home", "")
    assert clean.removed == {mark: 2}
    assert ": 2." in clean.notes()[0]


@pytest.mark.parametrize("cell", ["NaN", "#N/A", "#NAME?", "#REF!", "#DIV/0!", "<NA>"])
def test_a_programs_missing_value_is_no_text(cell):
    assert Cleaner(Card())(cell) == ""


@pytest.mark.parametrize(
    "text",
    [
        "nan",
        "NA",
        "null",
        "NaN means not a number",
        "the noise (the loud one) stopped",
        "she laughs (and the music stops)",
        "siglo XX",
        "exxxtra",
        "spelt <ch> or <K>",
        "5 < 6 and 7 > 2",
        "10% or 20%",
        "<we went> [/] we went",
        "[ˈpata]",
    ],
)
def test_spoken_words_stay(text):
    assert Cleaner(Card())(text) == text


def test_a_card_adds_and_keeps_patterns():
    clean = Cleaner(Card(marks=Marks(remove=["[gesto]", "um", r"@\d+"], keep=["xxx", "(laughs)"])))
    assert clean("um the [gesto] drum@12 xxx (laughs) [noise] [other]") == "the drum xxx (laughs) [other]"
    assert (clean.removed.total(), clean.bracketed) == (4, {"[other]": 1})
    assert Cleaner(Card(cleanup="none"))("[noise]") == "[noise]"


def test_marks_go_after_a_corpus_own_mark_up():
    clean = Cleaner(Card(), "switchboard")
    assert clean("[laughter-funny] lib[rary]- xxx [noise]") == "funny lib-"
    assert clean.removed["[noise]"] == 1


def test_a_pattern_that_is_no_regular_expression_says_how_to_write_it():
    with pytest.raises(UserError, match=r"marks.remove.*write '\\\?\\\?'"):
        Cleaner(Card(marks=Marks(remove=["??"])))


def labelled(texts, start=None):
    rows = [Row("a.srt", 1, None, "a.wav", text, start=start) for text in texts]
    cleaner = Cleaner(Card())
    cleaner.take_speaker_labels(rows)
    return [(row.speaker, cleaner(row.text)) for row in rows]


def test_a_speakers_label_is_no_spoken_word():
    texts = ["MAN: The boat.", "[SPEAKER_00]: We ate.", ">> DR. LEE (on radio): Rain.", "- ANN: Hi. - BOB: Bye."]
    assert labelled(texts, start=0) == [
        ("MAN", "The boat."),
        ("SPEAKER_00", "We ate."),
        ("DR. LEE", "Rain."),
        (None, "Hi. Bye."),
    ]
    assert labelled(["Anna: one", "Jiří: two", "Anna: three"]) == [("Anna", "one"), ("Jiří", "two"), ("Anna", "three")]


@pytest.mark.parametrize(
    ("texts", "start"),
    [
        (["He said: go.", "Note: it rained.", "At 10:30 we left.", "SHE SAID: NO"], 0),
        (["NATO: a history", "It rained."], None),
        (["Ka: ta:ma", "Ó: nen", "Ka: ke"], 0),
    ],
)
def test_a_colon_in_a_spoken_sentence_is_harmless(texts, start):
    assert labelled(texts, start) == [(None, text) for text in texts]
