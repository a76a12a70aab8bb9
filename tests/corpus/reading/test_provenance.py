import contextlib
import shutil

import pytest

from allograph.cli import main
from allograph.core.errors import UserError
from allograph.corpus.card import Card, Request
from allograph.corpus.layouts.annotations import read_textgrid
from allograph.corpus.reading.provenance import UNCORRECTED, helper_tier, is_printed_draft, record
from tests.corpus.annotated import elan_document, save
from tests.corpus.kit import take, texts, write, write_scale
from tests.mutations import mutations

FORMATS = [".eaf", ".TextGrid", ".srt", ".vtt"]
MODEL = [(0.5, 1.5, "the bote came"), (2.0, 3.0, "we ate fish"), (3.5, 4.5, "yes")]
CORRECTED = [(0.5, 1.5, "the boat came"), *MODEL[1:]]
WORDS = [(start + n / 4, start + (n + 1) / 4, word) for start, _, text in MODEL for n, word in enumerate(text.split())]


def draft(folder, suffix, saved=MODEL, **options):
    """A draft that the model wrote, and that a person then saved as `saved`."""
    write_scale(folder / "story.wav")
    record(folder / f"story{suffix}", MODEL, **options)
    return save(folder / f"story{suffix}", {"transcription": saved, helper_tier("words", **options): WORDS})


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


def test_corrections_in_a_copy_count_beside_the_untouched_draft(tmp_path):
    draft(tmp_path, ".TextGrid")
    save(tmp_path / "story_checked.TextGrid", {"transcription": CORRECTED})
    assert texts(take(tmp_path)) == ["the boat came"]


def test_a_person_who_agrees_with_a_draft_beside_their_file_loses_nothing(tmp_path):
    draft(tmp_path, ".srt")
    assert texts(take(save(tmp_path / "story.eaf", {"tx": [(1.9, 3.1, "we ate fish")]}))) == ["we ate fish"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_whole_file_is_approved_until_the_model_writes_to_it_again(tmp_path, suffix):
    path = draft(tmp_path, suffix)
    assert main(["approve", str(path)]) == 0
    assert len(take(tmp_path).clips) == 3
    record(path, MODEL)
    assert not take(tmp_path).clips


@pytest.mark.parametrize("name", ["story.wav", "absent.eaf", "."])
def test_approving_what_is_no_draft_approves_nothing(tmp_path, name):
    path = draft(tmp_path, ".eaf")
    with pytest.raises(SystemExit, match=r"Error: .*(not a draft|does not exist|folder)"):
        main(["approve", str(path), str(tmp_path / name)])
    assert not take(tmp_path).clips


def test_filling_a_file_twice_keeps_both_runs_apart_from_the_persons_text(tmp_path):
    write_scale(tmp_path / "story.wav")
    path = save(tmp_path / "story.eaf", {"tx": [(5, 6, "my own")]})
    for filled in (1, 2):
        record(path, MODEL[filled - 1 : filled], filled_from=path)
        save(path, {"tx": [*MODEL[:filled], (5, 6, "my own")]})
    assert texts(take(tmp_path)) == ["my own"]


def test_helper_tiers_are_not_read_even_by_a_wildcard(tmp_path):
    draft(tmp_path, ".eaf", CORRECTED)
    assert texts(take(write(tmp_path / "card.yaml", "path: .\ntiers: '*'"))) == ["the boat came"]


def test_aligned_text_is_the_aligners_until_it_is_changed(tmp_path):
    path = draft(tmp_path, ".TextGrid", CORRECTED, author="aligner")
    rows = read_textgrid([path], tmp_path, Request(Card(), "en", tmp_path, tmp_path)).rows
    assert [(row.author, row.reason) for row in rows] == [("person", None), ("aligner", None), ("aligner", None)]


def test_a_draft_of_the_first_release_reads_with_a_warning(tmp_path):
    def warned():
        corpus = take(tmp_path)
        assert len(corpus.clips) == 3
        return any("may be drafts" in note for note in corpus.summary["notes"])

    write_scale(tmp_path / "story.wav")
    document = elan_document({"transcription": MODEL})
    document.adocument["AUTHOR"] = "allograph"
    document.to_file(str(tmp_path / "story.eaf"))
    assert warned()
    main(["approve", str(tmp_path / "story.eaf")])
    assert not warned()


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
            counts.append(len(read_textgrid([path], tmp_path, Request(Card(), "en", tmp_path, tmp_path)).rows))
    assert set(counts) == {3}
    assert len(counts) < 200
