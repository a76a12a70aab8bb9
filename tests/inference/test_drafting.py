import contextlib
import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pympi
import pytest
import soundfile
from praatio import textgrid
from rapidfuzz import fuzz, process
from scipy.ndimage import maximum_filter1d

from allograph.annotation import files
from allograph.annotation.drafts import PASSED_OVER, write_alignment
from allograph.annotation.provenance import beside
from allograph.annotation.style import Habits
from allograph.annotation.transcript import Segment, Sentence, State, Transcript, Unplaced, Word
from allograph.audio.pauses import runs
from allograph.cli import main
from allograph.core.errors import UserError
from allograph.inference.drafting import Drafter
from tests import tiny
from tests.annotation.kit import interlinear, lines, retype, tiers
from tests.corpus.annotated import save
from tests.corpus.kit import take, texts
from tests.inference.recordings import PROBE, long_recording
from tests.release.kept import unpack

FORMATS = [".eaf", ".TextGrid", ".srt", ".vtt"]


@pytest.fixture(scope="module")
def transcriber():
    """The small model, with each sentence of tones as an utterance."""

    def cut(blocks):
        samples = np.concatenate(list(blocks))
        sound = maximum_filter1d(np.abs(samples), 8000) > 1e-3
        return [(start, samples[start:end]) for start, end in runs(sound).tolist()]

    made = Drafter(Path(PROBE)).transcriber
    made.cut = cut
    return made


@pytest.fixture
def drafter(transcriber):
    """Gives drafters whose models end each word in their own name, and do something else `meanwhile`."""

    class Named:
        voices = None

        def __init__(self, name, meanwhile):
            self.name, self.meanwhile = name, meanwhile

        def streams(self, *arguments):
            found = [each.rewritten(lambda word: word + self.name) for each in transcriber.streams(*arguments)]
            self.meanwhile()
            return found

    def make(name, meanwhile=lambda: None, **options):
        made = Drafter(Path(PROBE), open_transcriber=lambda: Named(name, meanwhile), **options)
        made.name = name
        return made

    return make


@pytest.fixture
def spoken(tmp_path):
    return long_recording(tmp_path / "field" / "story.wav", 5, pauses=[1])


def reading(text):
    """Near enough for the small model, which is not perfect."""
    return text[:3]


def test_an_elan_file_keeps_all_that_a_person_wrote(spoken, tmp_path):
    source, document = tmp_path / "field" / "story.eaf", pympi.Eaf(author="A")
    document.add_linked_file("file:///gone/story.wav", "./story.wav", time_origin=1000)
    document.add_linguistic_type("same", "Symbolic_Association", False)
    document.add_tier("ref@A", part="A")
    for name in ("tx@A", "ft@A"):
        document.add_tier(name, "same", "ref@A")
    for number, (_, start, end) in enumerate(spoken[1:]):
        document.add_annotation("ref@A", round(start * 1000) - 1000, round(end * 1000) - 1000, f"story.{number:03}")
        for name, text in [("tx@A", ["typed by A", "", " ", None][number]), ("ft@A", "")]:
            if text is not None:
                document.add_ref_annotation(name, "ref@A", round(start * 1000), text)
    document.to_file(source)
    before = source.read_bytes()

    assert main(["transcribe", PROBE, str(source)]) == 0
    assert source.read_bytes() == before
    old, new = files.read(source), files.read(source.with_name("story.filled.eaf"))
    found = tiers(new.path)
    assert all(found[name] == segments for name, segments in tiers(source).items() if name != "tx@A")
    assert (new.links, new.author) == (old.links, "A")
    assert found["tx@A"][0][2] == "typed by A"
    assert [reading(text) for *_, text in found["tx@A"][1:]] == [reading(text) for text, _, _ in spoken[2:]]
    assert found["words (model) tx@A"][0][0] == pytest.approx(spoken[2][1] - 1, abs=0.05)
    assert pympi.Eaf(str(new.path)).get_parameters_for_tier("words (model) tx@A")["PARENT_REF"] == "ref@A"

    assert main(["transcribe", PROBE, str(source.parent), "--in-place"]) == 0
    assert tiers(source) == found
    assert [path.read_bytes() for path in (source.parent / files.PREVIOUS).glob("*.bak")] == [before]
    filled = source.read_bytes()
    assert main(["transcribe", PROBE, str(source), "--in-place"]) == 0
    assert source.read_bytes() == filled


def test_a_textgrid_is_filled_on_the_tier_of_whoever_speaks(spoken, tmp_path, capsys):
    source, grid, end = tmp_path / "field" / "story.TextGrid", textgrid.Textgrid(), spoken[-1][2] + 1
    texts = ['typed "by" A', "", "", "typed by B", ""]
    for name, turns in (("A", [0, 2, 4]), ("B", [1, 3])):
        grid.addTier(textgrid.IntervalTier(name, [(*spoken[at][1:], texts[at]) for at in turns], 0, end))
    grid.addTier(textgrid.PointTier("events", [(1.5, "door")], 0, end))
    grid.save(str(source), "short_textgrid", True)

    assert main(["transcribe", PROBE, str(source.with_suffix(".wav")), "--fill", "--output", str(tmp_path / "o")]) == 0
    old, new = (textgrid.openTextgrid(str(path), True) for path in (source, tmp_path / "o" / "story.TextGrid"))
    assert new.getTier("events") == old.getTier("events")
    for name, turns in (("A", [0, 2, 4]), ("B", [1, 3])):
        assert [entry[:2] for entry in new.getTier(name).entries] == [entry[:2] for entry in old.getTier(name).entries]
        found = [reading(entry.label) for entry in new.getTier(name).entries if entry.label]
        assert found == [reading(texts[at] or spoken[at][0]) for at in turns]

    assert main(["transcribe", PROBE, str(source), "--in-place"]) == 0
    with contextlib.suppress(SystemExit):
        main(["check", str(source.parent), "--lang", "en"])
    assert re.search(r"uncorrected draft\W+3|3\W+uncorrected draft", capsys.readouterr().out)


def test_an_unknown_tier_or_a_damaged_file_is_reported(spoken, tmp_path, capsys):
    pympi.Eaf().to_file(tmp_path / "field" / "story.eaf")
    (tmp_path / "field" / "other.eaf").write_text("<ANNOTATION_DOCUMENT")
    assert main(["transcribe", PROBE, str(tmp_path / "field"), "--tier", "tx"]) == 1
    errors = capsys.readouterr().err
    assert 'has no tier "tx". Name one with --tier, from: "default"' in errors
    assert "other.eaf is not readable XML" in errors


def sentences(path):
    return [segment.text for segment in files.read(path).segments if segment.text]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_second_model_drafts_again_only_what_no_person_has_touched(spoken, drafter, tmp_path, suffix):
    audio = tmp_path / "field" / "story.wav"
    path = audio.with_suffix(suffix)
    assert drafter("x").draft(path, audio)[:3] == (0, 0, 5)
    first = sentences(path)
    for old, new in zip(first, ["my own words", f"+{first[1]}", f"{first[2]}."], strict=False):
        retype(path, old, new)
    before = path.read_bytes()

    assert drafter("y").draft(path, audio)[:3] == (3, 2, 0)
    assert lines(path)[:3] == [("my own words", "checked"), (first[1], "checked"), (f"{first[2]}.", "edited")]
    assert [(text[-1], state) for text, state in lines(path)[3:]] == [("y", "draft")] * 2
    assert [s.drafted_by for s in files.read(path).segments if s.text] == list("xxxyy")
    assert texts(take(audio.parent)) == sorted(["my own words", first[1]])
    assert [kept.read_bytes() for kept in (path.parent / files.PREVIOUS).glob("*.bak")] == [before]
    assert f"+{first[1]}" in path.read_text()
    assert drafter("y", pytest.fail).draft(path, audio)[:3] == (3, 0, 0)


@pytest.mark.parametrize("suffix", FORMATS)
def test_what_a_person_emptied_or_deleted_does_not_come_back(spoken, drafter, tmp_path, suffix):
    audio = tmp_path / "field" / "story.wav"
    path = audio.with_suffix(suffix)
    drafter("x").draft(path, audio)
    retype(path, sentences(path)[0], "")
    files.change(path, lambda document: document.replace([s for s in document.segments if s.text][1:2], []))
    for name in "yz":
        drafter(name).draft(path, audio)
        found = [segment for segment in files.read(path).segments if segment.text]
        assert [segment.start for segment in found] == pytest.approx([spoken[n][1] for n in (1, 3, 4)], abs=0.3)
        assert {segment.text[-1] for segment in found} == {name}


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_old_copy_that_is_saved_over_a_new_draft_is_still_no_reference(spoken, drafter, tmp_path, suffix):
    audio = tmp_path / "field" / "story.wav"
    path = audio.with_suffix(suffix)
    drafter("x").draft(path, audio)
    retype(path, sentences(path)[0], "my own words")
    open_in_elan = path.read_bytes()
    drafter("y").draft(path, audio)
    path.write_bytes(open_in_elan)
    assert texts(take(audio.parent)) == ["my own words"]


def test_a_correction_to_what_an_earlier_model_wrote_is_a_correction(spoken, drafter, tmp_path):
    audio, path = tmp_path / "field" / "story.wav", tmp_path / "field" / "story.eaf"
    drafter("x").draft(path, audio)
    right = sentences(path)[0]
    drafter("y").draft(path, audio)
    retype(path, sentences(path)[0], right)
    drafter("z").draft(path, audio)
    assert lines(path)[0] == (right, "checked")


def test_what_is_saved_while_the_model_listens_is_kept(spoken, drafter, tmp_path):
    audio, path = tmp_path / "field" / "story.wav", tmp_path / "field" / "story.eaf"
    drafter("x").draft(path, audio)
    drafter("y", lambda: retype(path, sentences(path)[2], "typed meanwhile")).draft(path, audio)
    assert [text[-1] for text in sentences(path)] == list("yyeyy")


def test_a_file_that_a_person_makes_meanwhile_is_extended_or_left_alone(spoken, drafter, tmp_path):
    audio, path = tmp_path / "field" / "story.wav", tmp_path / "field" / "story.eaf"

    def make():
        save(path, {"tx": [(*spoken[1][1:], "typed meanwhile")]})

    with pytest.raises(UserError, match="not a draft of allograph's"):
        drafter("x", make).draft(path, audio, extends=False)
    assert sentences(path) == ["typed meanwhile"]
    path.unlink()
    drafter("x", make).draft(path, audio)
    assert [text[-1] for *_, text in tiers(path)["tx"]] == list("xexxx")


def test_drafts_return_to_a_file_that_was_saved_without_having_seen_them(spoken, drafter, tmp_path):
    path = save(tmp_path / "field" / "story.eaf", {"tx": [(*spoken[0][1:], "my own words")]})
    open_in_elan = path.read_bytes()
    for _ in range(2):
        assert drafter("x").draft(path)[:3] == (1, 0, 4)
        path.write_bytes(open_in_elan)


def test_a_draft_that_cannot_be_written_keeps_its_provenance(spoken, drafter, tmp_path, monkeypatch):
    audio, path = tmp_path / "field" / "story.wav", tmp_path / "field" / "story.srt"
    drafter("x").draft(path, audio)
    before, rename = (path.read_bytes(), beside(path).read_bytes()), Path.replace

    def locked(source, target):
        if target == path:
            raise PermissionError
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(PermissionError):
        drafter("y").draft(path, audio)
    assert (path.read_bytes(), beside(path).read_bytes()) == before


def test_moved_boundaries_a_named_speaker_and_a_translation_survive_a_new_draft(spoken, drafter, tmp_path):
    audio, path = tmp_path / "field" / "story.wav", tmp_path / "field" / "story.eaf"
    template = files.read(interlinear(tmp_path / "mine.eaf"))
    drafter("x", habits=Habits(template=template, has_one_speaker=True)).draft(path, audio)
    old = files.read(path).segments
    new = [old[0]._replace(end=old[0].end + 0.2), old[1]._replace(speaker="Rosa", guessed=False)]
    files.change(path, lambda document: document.replace(old[:2], new))
    document = pympi.Eaf(str(path))
    document.tiers["ft@A"][1][document.generate_annotation_id()] = (
        list(document.tiers["tx@A"][1])[-1],
        "the end",
        None,
        None,
    )
    document.to_file(str(path))

    assert drafter("y").draft(path, audio)[:2] == (1, 4)
    found = tiers(path)
    assert [*found["tx@A"][0][:2], *found["tx@Rosa"][0][:2]] == pytest.approx([*new[0][:2], *new[1][:2]])
    assert found["ft@A"] == [(*old[-1][:2], "the end")]
    assert [text[-1] for text in sentences(path)] == list("xyyyy")


def test_a_draft_of_the_last_release_is_drafted_again(drafter, tmp_path):
    path = next(unpack("drafts", tmp_path, "39a957f").rglob("corrected.eaf"))
    before = lines(path)
    assert drafter("y").draft(path).kept == 2
    assert lines(path)[:2] == before[:2]
    assert [(text[-1], state) for text, state in lines(path)[2:]] == [("y", "draft")] * 2


def test_a_filled_copy_is_made_again_only_while_it_holds_no_correction(spoken, drafter, tmp_path):
    source, copy = tmp_path / "field" / "story.eaf", tmp_path / "field" / "story.filled.eaf"
    for name, count in (("x", 1), ("y", 2)):
        save(source, {"tx": [(*span, "") for _, *span in spoken[:count]]})
        drafter(name).fill(source, copy, "all")
    assert [text[-1] for text in sentences(copy)] == list("yy")
    retype(copy, sentences(copy)[0], "my own words")
    drafter("z").fill(source, copy, "all")
    assert [text[-1] for text in sentences(copy)] == list("sz")


def test_overwrite_refuses_a_persons_own_file(spoken, tmp_path, capsys):
    path = save(tmp_path / "field" / "story.eaf", {"tx": [(0, 1, "my own words")]})
    (tmp_path / "field" / "story.txt").write_text(spoken[0][0])
    before = path.read_bytes()
    assert main(["transcribe", PROBE, str(path.parent), "--format", "elan"]) == 0
    assert "--overwrite" not in capsys.readouterr().err
    for command in ("transcribe", "align"):
        assert main([command, PROBE, str(path.parent), "--format", "elan", "--overwrite"]) == 1
        assert "not a draft of allograph's" in capsys.readouterr().err
    assert path.read_bytes() == before


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_draft_without_its_provenance_is_no_reference(drafter, tmp_path, suffix, count):
    long_recording(tmp_path / "story.wav", count, pauses=[1])
    path = tmp_path / f"story{suffix}"
    drafter("x").draft(path, tmp_path / "story.wav")
    beside(path).unlink()
    assert not take(tmp_path).clips
    retype(path, sentences(path)[0], "my own words")
    assert texts(take(tmp_path)) == ["my own words"]


def test_drafts_take_the_tiers_and_punctuation_of_the_files_beside_them(spoken, tmp_path):
    mine = interlinear(tmp_path / "field" / "mine.eaf")
    retype(mine, ">ari<", ">Ari, ari.<")
    retype(mine, ">mana<", ">Mana.<")
    assert main(["transcribe", PROBE, str(tmp_path / "field" / "story.wav"), "--format", "elan"]) == 0
    draft = pympi.Eaf(str(tmp_path / "field" / "story.eaf"))
    assert {name for name in draft.tiers if not name.startswith("doubts")} == {*tiers(mine), "words (model) tx@A"}
    assert draft.get_parameters_for_tier("tx@A")["LINGUISTIC_TYPE_REF"] == "same"
    found = lines(tmp_path / "field" / "story.eaf")
    assert [(text[0], text[-1], state) for text, state in found] == [("A", ".", "draft")]


def test_letters_come_only_when_asked_for_and_few_words_are_doubted(tmp_path):
    words = [Word(f"w{n}", n, n + 0.5, n / 100, ()) for n in range(100)]
    segments = [Segment.of(n, n + 2, words[n : n + 2])._replace(speaker="AB"[n // 50]) for n in range(0, 100, 2)]

    class Unsure:
        voices = "A and B"

        def streams(self, *_):
            return [Transcript(110, segments, [(102, 104)])]

    long_recording(tmp_path / "a.wav", 1)
    document = Drafter(Path(PROBE), open_transcriber=Unsure).draft(tmp_path / "a.eaf", tmp_path / "a.wav").document
    assert [doubt.text for doubt in document.doubts] == ["w0", "w2", "w4", "w6", "w8", PASSED_OVER]
    assert [(tier.speaker, len(tier.segments)) for tier in document.transcripts()] == [("A", 25), ("B", 25)]
    assert {tier.helper[0] for tier in document.tiers if tier.helper} == {"words", "doubts"}
    assert [word.confidence for word in files.read(tmp_path / "a.eaf").segments[1].words] == [0.02, 0.03]
    assert main(["transcribe", PROBE, str(tmp_path / "a.wav"), "--format", "textgrid", "--units"]) == 0
    found = {name.split()[0]: "".join(text for *_, text in own) for name, own in tiers(tmp_path / "a.TextGrid").items()}
    assert found["units"] == found["words"] != ""


def test_an_unknown_voice_is_not_given_the_name_of_the_only_known_speaker(spoken, drafter, tmp_path):
    made = drafter("x")
    made.transcriber.voices = "A"
    document = made.draft(save(tmp_path / "field" / "story.eaf", {"tx@A": [(*spoken[0][1:], "mine")]})).document
    assert [segment.speaker for segment in document.segments] == ["A", None, None, None, None]


@pytest.mark.parametrize("suffix", FORMATS[:2])
def test_empty_lines_without_a_speaker_go_to_the_speaker_who_is_heard(spoken, drafter, tmp_path, suffix):
    turns = [(*span, "") for _, *span in spoken[:4]]
    path = tmp_path / "field" / f"story{suffix}"
    save(path, {"transcription": turns, "notes": [(*turns[3][:2], "a joke")]}, span=(0, turns[3][1] + 0.5))
    made, names = drafter("x"), iter(["Ana", None, "Rosa", "Ana"])
    made.transcriber.voices = SimpleNamespace(name=lambda samples: next(names))
    made.fill(path, path)
    drafter("y").fill(path, path, "all")
    found = [segment for segment in files.read(path).segments if segment.text]
    assert [(s.speaker, s.guessed) for s in found] == [("Ana", True), (None, False), ("Rosa", True), (None, False)]
    assert [(s.text[-1], s.state) for s in found] == [("y", State.DRAFT)] * 4
    assert [s.start for s in found] == pytest.approx([start for start, *_ in turns], abs=0.001)


@pytest.fixture
def conversation(tmp_path):
    """Two who speak in turn and then at once, each also heard faintly on the other's channel."""
    turns = [(0, "abc dea", 0.5), (1, "bad cab", 3), (0, "cde eab", 5.5), (1, "dab bce", 8)]
    turns += [(0, "ace bed", 10.5), (1, "eda cba", 10.5)]
    channels = np.zeros((13 * 16000, 2), np.float32)
    for channel, text, start in turns:
        samples = tiny.tones(text)
        channels[round(start * 16000) :][: len(samples), channel] += samples
    soundfile.write(tmp_path / "talk.wav", channels @ np.array([[1, 0.02], [0.03, 0.5]]), 16000)
    return [[(start - 0.1, start + 1.3, text) for own, text, start in turns if own == channel] for channel in (0, 1)]


def nearest(text, conversation):
    return process.extractOne(text, [said for own in conversation for *_, said in own], scorer=fuzz.ratio)[0]


def test_each_tier_is_filled_from_its_own_channel(conversation, drafter, tmp_path):
    empty = {f"tx@{name}": [(*span, "") for *span, _ in own] for name, own in zip("AB", conversation, strict=True)}
    path = save(tmp_path / "talk.eaf", empty)
    drafter("").fill(path, path)
    for name, own in zip(empty, conversation, strict=True):
        assert [nearest(text, conversation) for *_, text in tiers(path)[name]] == [text for *_, text in own]


def test_a_new_draft_has_a_tier_for_each_microphone(conversation, drafter, tmp_path):
    for name in "xy":
        document = drafter(name).draft(tmp_path / "talk.eaf", tmp_path / "talk.wav").document
        heard = {tier.speaker: [nearest(text, conversation) for text in tier.texts] for tier in document.transcripts()}
        assert heard == {f"channel {n}": [text for *_, text in own] for n, own in enumerate(conversation, 1)}


def test_a_correction_in_the_models_script_is_not_taken_for_the_languages_own(spoken, transcriber, tmp_path):
    model = shutil.copytree(PROBE, tmp_path / "model")
    config = json.loads((model / "allograph.json").read_text()) | {"lang": "ru", "script": "roman"}
    (model / "allograph.json").write_text(json.dumps(config))
    path = tmp_path / "field" / "story.eaf"
    Drafter(model, open_transcriber=lambda: transcriber).draft(path, path.with_suffix(".wav"))
    for old, new in zip(sentences(path), ["da da", "да да"], strict=False):
        retype(path, old, new)
    assert texts(take(path.parent, lang="ru")) == ["да да"]


def test_align_times_the_words_of_corrections_again(spoken, drafter, tmp_path):
    path = tmp_path / "field" / "story.eaf"
    drafter("x").draft(path, path.with_suffix(".wav"))
    retype(path, sentences(path)[1], f"{spoken[1][0].capitalize()}!")
    before = files.read(path).segments
    assert main(["align", PROBE, str(path)]) == 0
    beside(path).unlink()
    after = files.read(path).segments
    assert [(*s[:3], s.state == State.CHECKED) for s in after] == [(*s[:3], s is before[1]) for s in before]
    assert [word.word for word in after[1].words] == after[1].text.split()
    assert [word.start for word in after[1].words] == pytest.approx([spoken[1][1] + 0.7 * n for n in range(4)], abs=0.1)


@pytest.mark.parametrize("suffix", FORMATS[:2])
def test_aligning_again_keeps_corrections_and_marks_what_was_not_found(tmp_path, suffix):
    def aligned(shift):
        first = Sentence(0.9, 2.1, '"Ab <c>', 0.5, [Word('"Ab', 1, 1.5, 0.9), Word("<c>", 1.5, 2, 0.9)])
        last = Sentence(3 + shift, 4, "De.", 1, [Word("De.", 3.5, 4, 1)])
        return [first, Sentence(None, None, "No.", 0, [Unplaced("No.")]), last]

    path = tmp_path / f"a{suffix}"
    written = write_alignment(path, tmp_path / "a.wav", 5, aligned(0)).document
    assert [doubt[:3] for doubt in written.doubts] == [(1.5, 2, "<c> [not found: No.]")]
    retype(path, "Ab ", "Abe ")
    write_alignment(path, tmp_path / "a.wav", 5, aligned(0.2))
    found = [(*segment[:3], segment.state) for segment in files.read(path).segments if segment.text]
    assert found == [(0.9, 2.1, '"Abe <c>', State.CHECKED), (3.2, 4, "De.", State.ALIGNED)]
