import os

import pympi
import pytest
from praatio import textgrid

from allograph.annotation import elan, files
from allograph.annotation.document import Conflict, merged, split
from allograph.annotation.transcript import Segment, State, Word
from allograph.core.errors import UserError
from tests.annotation.kit import interlinear, lines, record, retype, tiers
from tests.corpus.annotated import elan_document, save
from tests.corpus.kit import write

DRAFT = [(0, 1, "the bote came"), (2, 3, "we ate fish")]


def replace(path, make, count=1):
    """Put what `make` makes of the first segments in their place."""
    old = [segment for segment in files.read(path).segments if segment.text][:count]
    return files.change(path, lambda document: document.replace(old, make(*old)))


@pytest.fixture
def story(tmp_path):
    return interlinear(tmp_path / "story.eaf")


@pytest.fixture(params=[".eaf", ".TextGrid"])
def draft(tmp_path, request):
    path = save(tmp_path / f"draft{request.param}", {"transcription": DRAFT})
    record(path, DRAFT)
    return path


def test_all_that_the_model_lacks_survives_a_change(story):
    foreign = ["<!-- a remark -->", '<LEXICON_REF LEX_REF_ID="x" />', 'LANG_REF="qvi"']
    retype(story, "</ANNOTATION_DOCUMENT>", f"{foreign[0]}{foreign[1]}</ANNOTATION_DOCUMENT>")
    retype(story, 'TIER_ID="tx@A"', f'TIER_ID="tx@A" {foreign[2]}')
    before = tiers(story)
    replace(story, lambda segment: [segment._replace(text="<ari> & ña")])
    assert tiers(story) == before | {"tx@A": [(0, 1, "<ari> & ña"), (1, 2, "mana")]}
    assert all(part in story.read_text() for part in foreign)


def test_a_translation_follows_its_sentence(story):
    replace(story, lambda segment: [segment._replace(start=0.25)])
    assert tiers(story)["ft@A"] == [(0.25, 1, "yes"), (1, 2, "no")]
    replace(story, lambda *both: [merged(both)], 2)
    texts = {"ref@A": "story.000 story.001", "tx@A": "ari mana", "ft@A": "yes no", "mb@A": "ari- mana-"}
    assert tiers(story) == {name: [(0.25, 2, text)] for name, text in texts.items()}
    replace(story, lambda segment: split(segment, 1.5, 4))
    assert (tiers(story)["tx@A"], tiers(story)["ft@A"]) == (
        [(0.25, 1.5, "ari"), (1.5, 2, "mana")],
        [(0.25, 1.5, "yes no")],
    )
    replace(story, lambda segment: [segment._replace(speaker="Rosa", end=1.4)])
    assert (tiers(story)["ft@Rosa"], tiers(story)["ft@A"]) == ([(0.25, 1.4, "yes no")], [])
    assert pympi.Eaf(str(story)).get_annotation_data_for_tier("tx@Rosa")[0][:3] == (250, 1400, "ari")


def test_deleting_a_sentence_spares_its_translation(story):
    saved = replace(story, lambda _: [])
    assert [(segment.text, segment.state) for segment in saved.segments] == [("", "cleared"), ("mana", "checked")]
    assert tiers(story)["ft@A"] == [(0, 1, "yes"), (1, 2, "no")]


@pytest.mark.parametrize("constraint", ["Included_In", "Time_Subdivision"])
def test_a_change_that_would_strand_timed_annotations_is_refused(tmp_path, constraint):
    document = elan_document({"tx": [(0, 2, "ari mana")]})
    document.add_linguistic_type("inside", constraint)
    document.add_tier("words", "inside", "tx")
    document.tiers["words"][0]["a9"] = document.generate_ts_id(0), document.generate_ts_id(2000), "ari", None
    document.to_file(str(path := tmp_path / "a.eaf"))
    before = path.read_bytes()
    with pytest.raises(UserError, match="Make this change in ELAN"):
        replace(path, lambda segment: [segment._replace(end=1)])
    assert path.read_bytes() == before


def test_a_speaker_is_renamed_with_their_tiers_or_joined_with_another(tmp_path):
    path = interlinear(tmp_path / "a.eaf", "AB")
    saved = files.change(path, lambda document: document.rename_speaker("A", "Ana"))
    assert [segment.speaker for segment in saved.segments] == ["Ana", "Ana", "B", "B"]
    assert pympi.Eaf(str(path)).get_parameters_for_tier("ft@Ana")["PARENT_REF"] == "tx@Ana"
    files.change(path, lambda document: document.rename_speaker("B", "Ana"))
    assert [text for *_, text in tiers(path)["ft@Ana"]] == ["yes", "no"] * 2


@pytest.mark.parametrize(
    ("text", "state"),
    [("the bote came", State.CHECKED), ("the boat came", State.EDITED), ("the boat came", State.UNSURE)],
)
def test_a_state_that_the_text_does_not_show_is_kept_and_can_be_undone(draft, text, state):
    (before, *_) = files.read(draft).segments
    replace(draft, lambda segment: [segment._replace(text=text, state=state)])
    assert lines(draft) == [(text, state), ("we ate fish", "draft")]
    replace(draft, lambda _: [before])
    assert lines(draft) == [(text, "draft") for *_, text in DRAFT]


def test_merging_a_correction_with_a_draft_checks_nothing(draft):
    replace(draft, lambda segment: [segment._replace(text="the boat came", state=State.CHECKED)])
    replace(draft, lambda *both: [merged(both)], 2)
    assert lines(draft) == [("the boat came we ate fish", "edited")]


@pytest.mark.parametrize("guessed", [True, False])
def test_a_guessed_speaker_is_told_from_a_named_one(draft, guessed):
    replace(draft, lambda segment: [segment._replace(speaker="Ana", guessed=guessed)])
    first = next(segment for segment in files.read(draft).segments if segment.text)
    assert (first.speaker, first.guessed, first.state) == ("Ana", guessed, "draft")


def test_a_save_between_reading_and_renaming_is_merged(story):
    old, saves = files.read(story).segments[0], ["mana"]

    def edit(document):
        document.replace([old], [old._replace(text="ours")])
        if saves:
            retype(story, f">{saves.pop()}<", ">theirs<")

    files.change(story, edit)
    assert [text for text, _ in lines(story)] == ["ours", "theirs"]


def test_a_change_to_what_has_changed_or_onto_a_neighbour_is_a_conflict(story):
    known = files.read(story)
    retype(story, ">ari<", ">theirs<")
    first, second = known.segments
    for old, new in ((first, first._replace(text="ours")), (second, second._replace(start=0.5))):
        with pytest.raises(Conflict):
            files.change(story, lambda document, old=old, new=new: document.replace([old], [new]), known=known)
    assert [text for text, _ in lines(story)] == ["theirs", "mana"]


def test_a_persons_version_is_kept_once_and_the_files_mode_and_link_stay(story, tmp_path):
    story.chmod(0o640)
    before, link, known = story.read_bytes(), tmp_path / "link.eaf", None
    link.symlink_to(story)
    for revision in "12":
        known = files.change(link, lambda document, n=revision: document.properties.update(revision=n), known=known)
    assert files.read(story).properties["revision"] == "2"
    assert link.is_symlink()
    assert [(path.read_bytes(), path.stat().st_mode) for path in tmp_path.rglob("*.bak")] == [
        (before, story.stat().st_mode)
    ]


def test_a_read_only_file_is_left_alone(story):
    story.chmod(0o444)
    with pytest.raises(UserError, match="read-only"):
        replace(story, lambda _: [])
    assert len(lines(story)) == 2


def test_the_content_is_on_the_disk_before_it_takes_the_name(story, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    replace(story, lambda _: [])
    assert story.stat().st_ino in synced


def test_a_textgrid_keeps_points_trigraphs_and_intervals_of_no_length(tmp_path):
    intervals = r'4 0 1 "old" 1 1 "click" 1 2 "\sh""a" 2 3 ""'
    path = write(
        tmp_path / "a.TextGrid",
        f'"ooTextFile" "TextGrid" 0 3 <exists> 2 "IntervalTier" "tx" 0 3 {intervals} "TextTier" "beats" 0 3 1 0.5 "x"',
    )
    replace(path, lambda segment: [segment._replace(start=0.5, text=r"\sw")])
    assert tiers(path) == {"tx": [(0.5, 1, r"\sw"), (1, 1, "click"), (1, 2, 'ʃ"a')]}
    assert all(part in path.read_text() for part in (r'"\sh""a"', 'mark = "x"'))


def test_a_new_file_takes_empty_lines_that_a_person_then_types(tmp_path):
    path = tmp_path / "a.eaf"
    files.create(path, tmp_path / "a.wav", [Segment(0, 1, "", state=State.EMPTY), Segment(2, 3, "", state=State.EMPTY)])
    retype(path, "<ANNOTATION_VALUE />", "<ANNOTATION_VALUE>ari</ANNOTATION_VALUE>")
    assert [(s.text, s.state, s.drafted_by) for s in files.read(path).segments] == [
        ("ari", "checked", None),
        ("", "empty", None),
    ]


def test_an_export_still_tells_a_draft_from_a_correction(draft, tmp_path):
    document = replace(
        draft, lambda segment: [segment._replace(text="the boat came", state=State.CHECKED, speaker="Ana")]
    )
    assert files.exported(document, ".txt") == b"Ana: the boat came\nwe ate fish\n"
    path = write(tmp_path / "out" / "a.TextGrid", files.exported(document, ".TextGrid", 9))
    assert lines(path) == [("the boat came", "checked"), ("we ate fish", "edited")]
    assert textgrid.openTextgrid(str(path), False).maxTimestamp == 9
    assert b"<v Ana>the boat came" in files.exported(document, ".vtt")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such names")
def test_a_file_name_that_is_not_text_gives_a_valid_elan_file(tmp_path):
    document = files.create(tmp_path / "a.eaf", tmp_path / os.fsdecode(b"caf\xe9\x01.wav"))
    assert document.links[0].urls[0] == "./caf%E9%01.wav"


def test_a_file_on_another_drive_keeps_its_absolute_link(tmp_path, monkeypatch):
    def no_way(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", no_way)
        document = files.create(tmp_path / "a.eaf", tmp_path / "a.wav")
    assert document.links[0].urls == [(tmp_path / "a.wav").resolve().as_uri()]


def test_new_text_alone_is_saved_without_parsing_and_reads_back_the_same(tmp_path, monkeypatch):
    def write_drafts(document):
        drafts = [
            Segment.of(n, n + 1, [Word(word, n, n + 0.5, 0.2)]) for n, word in enumerate(["bote", "fis", "kimsa"])
        ]
        document.provenance.record_drafts([], document.replace([], drafts), are_cut=True)
        document.put_doubts(document.transcripts()[0], [Segment(1, 1.5, "fis"), Segment(2, 2.5, "kimsa")])

    path = tmp_path / "story.eaf"
    known = files.change(path, write_drafts, new=lambda: files.blank(path, tmp_path / "story.wav"))
    for number, text in enumerate(["<ñ> & \\1", "", "ari"]):

        def edit(document, text=text, number=number):
            old = document.segments[1]
            document.replace([old], [old._replace(text=text, state=State.CHECKED)])
            document.properties["count"] = str(number)

        with monkeypatch.context() as patch:
            patch.delattr(elan, "_Tree")
            known = files.change(path, edit, known=known)
        again = files.read(path)
        assert (known.segments, known.tiers, known.version) == (again.segments, again.tiers, again.version)
        assert (again.segments[1].text, again.properties["count"]) == (text, str(number))
    assert [doubt.text for doubt in again.doubts] == ["kimsa"]
