import contextlib
import shutil

import pytest

from allograph.annotation import files
from allograph.annotation.provenance import stamped, stamped_cues
from allograph.annotation.tiers import helper_name
from allograph.annotation.transcript import Segment, State
from allograph.cli import main
from allograph.core.errors import UserError
from allograph.corpus.card import Card, Request
from allograph.corpus.layouts.annotations import read_annotated
from allograph.corpus.rows import UNCORRECTED
from allograph.corpus.tables.formats import is_printed_draft
from tests.annotation.kit import lines, record, retype
from tests.corpus.annotated import elan_document, save
from tests.corpus.kit import take, texts, write, write_scale
from tests.mutations import mutations
from tests.release.kept import unpack

FORMATS = [".eaf", ".TextGrid", ".srt", ".vtt"]
MODEL = [(0.5, 1.5, "the bote came"), (2.0, 3.0, "we ate fish"), (3.5, 4.5, "yes")]
CORRECTED = [(0.5, 1.5, "the boat came"), *MODEL[1:]]
WORDS = [(start + n / 4, start + (n + 1) / 4, word) for start, _, text in MODEL for n, word in enumerate(text.split())]


def draft(folder, suffix, saved=MODEL, **options):
    """A draft that the model wrote, and that a person then saved as `saved`."""
    write_scale(folder / "story.wav")
    record(folder / f"story{suffix}", MODEL, **options)
    return save(folder / f"story{suffix}", {"transcription": saved, helper_name("words", **options): WORDS})


@pytest.mark.parametrize("suffix", FORMATS)
def test_only_what_a_person_changed_or_approved_is_read(tmp_path, suffix):
    draft(tmp_path, suffix, [*CORRECTED[:2], (3.5, 4.5, "yes +"), (5, 6, "one more")])
    corpus = take(tmp_path)
    assert texts(corpus) == ["one more", "the boat came", "yes"]
    assert corpus.summary["dropped"] == {UNCORRECTED: 1}
    assert any("allograph approve" in note for note in corpus.summary["notes"])


@pytest.mark.parametrize(
    ("saved", "references"),
    [
        pytest.param([(0.2, 1.1, "the bote came"), (2.4, 3.3, " we ate\nfish ")], [], id="boundaries moved"),
        pytest.param([(start + 1.2, end + 1.2, text) for start, end, text in MODEL], [], id="all shifted"),
        pytest.param([(0.5, 3, "the bote came we ate fish")], [], id="merged in ELAN"),
        pytest.param([(0.5, 3, "the bote camewe ate fish")], [], id="merged in Praat"),
        pytest.param([(2, 2.5, "we ate"), (2.5, 3, "fish")], [], id="split"),
        pytest.param([(2, 2.5, "we ate"), (2.5, 3, "figs")], ["figs"], id="split and half corrected"),
        pytest.param([MODEL[0], (2, 3, "we ate"), MODEL[2]], ["we ate"], id="a word deleted"),
        pytest.param([(2, 3, "weate fish")], ["weate fish"], id="words joined"),
        pytest.param([(2, 3, "yes"), MODEL[2]], ["yes"], id="corrected to its neighbour's text"),
        pytest.param([(*span, f"{text.capitalize()}.") for *span, text in MODEL], [], id="capitals and full stops"),
        pytest.param([(0.5, 3, "The bote came. We ate fish!")], [], id="merged and punctuated"),
        pytest.param([(2, 3, "we ate fish ???"), (3.5, 4.5, "yes [unclear]")], [], id="doubted"),
        pytest.param([(2, 3, "we ate xxx"), (3.5, 4.5, "yet (?)")], [], id="a word given up on"),
        pytest.param([(2, 3, "we ate (fish)"), (3.5, 4.5, "yes [ask Rosa]")], [], id="brackets and notes"),
        pytest.param([(2, 3, "We ate figs?")], ["We ate figs?"], id="a question"),
    ],
)
def test_moving_splitting_and_merging_correct_nothing(tmp_path, saved, references):
    path = draft(tmp_path, ".TextGrid")
    save(path, {"Rosa": saved})
    assert texts(take(tmp_path)) == references


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_renamed_draft_is_still_known(tmp_path, suffix):
    path = save(draft(tmp_path, suffix), {"transcription": CORRECTED})
    (tmp_path / "checked").mkdir()
    path.rename(tmp_path / f"checked/tale{suffix}")
    (tmp_path / "story.wav").rename(tmp_path / "checked/tale.wav")
    assert texts(take(tmp_path)) == ["the boat came"]


@pytest.mark.parametrize("suffix", FORMATS[:2])
def test_a_draft_that_is_sent_on_alone_is_known_by_its_word_tier(tmp_path, suffix):
    draft(tmp_path, suffix, [CORRECTED[0], (2.3, 3.2, "we ate fish"), MODEL[2]])
    (tmp_path / f"story{suffix}.provenance").unlink()
    assert texts(take(tmp_path)) == ["the boat came"]
    draft(tmp_path, suffix, [MODEL[0], (2, 3, "we ate")])
    (tmp_path / f"story{suffix}.provenance").unlink()
    assert texts(take(tmp_path)) == ["we ate"]


def test_corrections_in_a_copy_count_beside_the_untouched_draft(tmp_path):
    draft(tmp_path, ".TextGrid")
    save(tmp_path / "story_checked.TextGrid", {"transcription": CORRECTED})
    assert texts(take(tmp_path)) == ["the boat came"]


def test_a_person_who_agrees_with_a_draft_beside_their_file_loses_nothing(tmp_path):
    draft(tmp_path, ".srt")
    assert texts(take(save(tmp_path / "story.eaf", {"tx": [(1.9, 3.1, "we ate fish")]}))) == ["we ate fish"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_whole_file_is_approved_but_for_what_is_unsure(tmp_path, suffix):
    path = draft(tmp_path, suffix, [(0.5, 1.5, "+ the bote came"), MODEL[1], (3.5, 4.5, "yes ???")])
    assert main(["approve", str(path)]) == 0
    assert texts(take(tmp_path)) == ["the bote came", "we ate fish"]
    assert "+ the" not in path.read_text()


@pytest.mark.parametrize("name", ["story.wav", "absent.eaf", "."])
def test_approving_what_is_no_draft_approves_nothing(tmp_path, name):
    path = draft(tmp_path, ".eaf")
    with pytest.raises(SystemExit, match=r"Error: .*(not a draft|does not exist|folder)"):
        main(["approve", str(path), str(tmp_path / name)])
    assert not take(tmp_path).clips


def test_drafts_of_the_last_release_are_still_known(tmp_path):
    draft, checked = State.DRAFT, State.CHECKED
    expected = {"untouched": [draft] * 4, "approved": [checked] * 4, "corrected.eaf": [checked, checked, draft, draft]}
    found = [path for path in unpack("drafts", tmp_path, "39a957f").rglob("*") if path.suffix in FORMATS]
    assert len(found) == 6
    for path in found:
        states = expected.get(path.name) or expected.get(path.stem, [draft, checked, draft, draft])
        assert [state for _, state in lines(path)] == states, path.name


def test_a_correction_names_the_model_that_it_was_made_from(tmp_path):
    path = draft(tmp_path, ".eaf", [*CORRECTED, (5, 6, "one more")])
    rows = read_annotated([path], tmp_path, Request(Card(), "en", tmp_path, tmp_path)).rows
    assert {row.text: row.drafted_by for row in rows if not row.reason} == {
        "the boat came": "unknown",
        "one more": None,
    }


def test_punctuation_corrects_nothing_in_a_script_without_spaces(tmp_path):
    path = save(tmp_path / "a.eaf", {"transcription": [(0, 1, "你好，世界。"), (1, 2, "나는")]})
    record(path, [(0, 1, "你好世界"), (1, 2, "\u1102\u1161\u1102\u1173\u11ab")])
    assert [segment.state for segment in files.read(path).segments] == [State.EDITED, State.DRAFT]


def test_helper_tiers_are_not_read_even_by_a_wildcard(tmp_path):
    draft(tmp_path, ".eaf", CORRECTED)
    assert texts(take(write(tmp_path / "card.yaml", "path: .\ntiers: '*'"))) == ["the boat came"]


def test_aligned_text_is_the_aligners_until_it_is_changed(tmp_path):
    path = draft(tmp_path, ".TextGrid", CORRECTED, author="aligner")
    rows = read_annotated([path], tmp_path, Request(Card(), "en", tmp_path, tmp_path)).rows
    assert [(row.author, row.reason) for row in rows] == [("person", None), ("aligner", None), ("aligner", None)]


def first_release_draft(folder, written):
    write_scale(folder / "story.wav")
    document = elan_document({"transcription": written})
    document.adocument["AUTHOR"] = "allograph"
    document.to_file(str(folder / "story.eaf"))
    return folder / "story.eaf"


def test_a_draft_that_shows_nothing_of_its_model_is_read_only_once_approved(tmp_path):
    path = first_release_draft(tmp_path, MODEL)
    assert take(tmp_path).summary["dropped"] == {UNCORRECTED: 3}
    main(["approve", str(path)])
    assert len(take(tmp_path).clips) == 3


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("'1.0' encoding='UTF-8'", '"1.0" encoding="UTF-8"', id="saved by ELAN"),
        pytest.param("<TIER ", '<TIER PARTICIPANT="Rosa" ', id="given a speaker"),
    ],
)
def test_a_first_release_draft_that_a_person_worked_in_is_theirs(tmp_path, old, new):
    retype(first_release_draft(tmp_path, CORRECTED), old, new)
    corpus = take(tmp_path)
    assert texts(corpus) == ["the boat came", "we ate fish", "yes"]
    assert any("may be drafts" in note for note in corpus.summary["notes"])


def test_capitals_and_full_stops_in_a_first_release_draft_are_a_persons(tmp_path):
    first_release_draft(tmp_path, [(0.5, 1.5, "The boat came"), (2, 3, "we a:te fish"), (3.5, 4.5, "yes.")])
    assert texts(take(tmp_path)) == ["The boat came", "yes."]


@pytest.mark.parametrize("shift", [0, 0.25, 0.333, -0.117])
def test_subtitles_that_were_shifted_without_their_provenance_are_still_drafts(tmp_path, shift):
    write_scale(tmp_path / "story.wav")
    cues = [stamped(Segment(n + 0.5, n + 1.2, f"fish {word}")) for n, word in enumerate("abcde")]
    cues[0] = cues[0]._replace(text="my own words")
    save(tmp_path / "story.srt", {"": [(cue.start + shift, cue.end + shift, cue.text) for cue in cues]})
    assert texts(take(tmp_path)) == ["my own words"]


def test_a_persons_cues_at_round_times_do_not_pass_for_shifted_drafts():
    for number in range(100):
        assert not stamped_cues([Segment(n, n + 1, f"word {number}") for n in range(9)], is_signed=False)


def test_printed_transcripts_are_drafts_until_their_path_is_deleted(tmp_path):
    write_scale(tmp_path / "story.wav")
    write(tmp_path / "story.txt", "field/story.wav\twe ate fish\n")
    assert take(tmp_path).summary["dropped"] == {UNCORRECTED: 1}
    write(tmp_path / "story.txt", "we ate fish\n")
    assert texts(take(tmp_path)) == ["we ate fish"]


def test_a_printed_json_line_is_a_draft_until_its_text_changes():
    line = {"path": "a.wav", "text": "we ate", "segments": [{"text": "we"}, {"text": ""}, {"text": "ate"}]}
    assert is_printed_draft(line)
    assert not is_printed_draft(line | {"text": "we eat"})
    assert not is_printed_draft({"path": "a.wav", "text": "we ate"})


def test_damaged_provenance_is_read_or_refused(tmp_path):
    path = draft(tmp_path, ".TextGrid")
    original = shutil.copy(tmp_path / "story.TextGrid.provenance", tmp_path / "original")
    counts = []
    for content in mutations(original.read_bytes(), 200):
        write(tmp_path / "story.TextGrid.provenance", content)
        with contextlib.suppress(UserError):
            counts.append(len(read_annotated([path], tmp_path, Request(Card(), "en", tmp_path, tmp_path)).rows))
    assert set(counts) == {3}
    assert len(counts) < 200
