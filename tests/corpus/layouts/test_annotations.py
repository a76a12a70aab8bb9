import contextlib
import random
import re

import numpy as np
import pympi
import pytest
import soundfile

from allograph.core.errors import UserError
from allograph.corpus.card import Card, Request
from allograph.corpus.layouts.annotations import read_annotated, read_subtitles
from allograph.corpus.layouts.loose_files import read_with_texts
from tests.corpus.annotated import elan_document, pitches, save
from tests.corpus.kit import take, texts, tone, write, write_scale, write_tone
from tests.mutations import mutations


def praat(folder, tiers, form="long_textgrid"):
    write_scale(folder / "story.wav")
    return save(folder / "story.TextGrid", tiers, form)


def elan(folder, link="file:///Users/x/My%20Trip/day%201.wav", origin=None):
    write_scale(folder / "day 1.ogg")
    document = pympi.Eaf()
    document.add_linked_file(link, mimetype="audio/x-wav", time_origin=origin)
    document.add_linguistic_type("association", "Symbolic_Association", timealignable=False)
    for speaker, second in (("A", 0), ("B", 2)):
        document.add_tier(f"ref@{speaker}")
        document.add_annotation(f"ref@{speaker}", 1000 * second, 1000 * second + 1000, f"00{second}")
        for tier, text in (("tx", f"said <{speaker}>"), ("ft", "meaning")):
            document.add_tier(f"{tier}@{speaker}", "association", f"ref@{speaker}")
            document.add_ref_annotation(f"{tier}@{speaker}", f"ref@{speaker}", 1000 * second + 1, text)
    document.to_file(str(folder / "session.eaf"))
    return folder / "session.eaf"


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_speakers_tiers_cut_the_recording(tmp_path, form, encoding):
    path = praat(tmp_path, {"anna": [(0, 1, 'řekl "item [2]:"\n! 5')], "ben": [(2, 3, "yes")]}, form)
    write(path, path.read_text(encoding="utf-8"), encoding)
    assert pitches(path, tmp_path / "out") == {('řekl "item [2]:" ! 5', "anna"): 200, ("yes", "ben"): 400}


def test_tiers_that_lie_on_each_other_are_listed_and_the_card_picks(tmp_path):
    praat(tmp_path, {"Kichwa": [(0, 1, "ari")], "Spanish": [(0, 1, "sí")]})
    with pytest.raises(UserError, match=r'"Kichwa" \(ari\), "Spanish" \(sí\)'):
        take(tmp_path)
    assert texts(take(write(tmp_path / "card.yaml", "path: .\ntiers: Kichwa"))) == ["ari"]
    with pytest.raises(UserError, match=r'no tier "Quechua".*Kichwa, Spanish'):
        take(write(tmp_path / "card.yaml", "path: .\ntiers: [Quechua]"))


def test_a_transcript_tier_is_preferred_to_its_analyses(tmp_path):
    praat(tmp_path, {"words": [(0, 1, "a"), (1, 2, "b")], "sentence": [(0, 2, "a b")]})
    assert [(clip.text, clip.speaker) for clip in take(tmp_path).clips] == [("a b", None)]


def test_dependent_elan_tiers_take_their_parents_times(tmp_path):
    assert pitches(elan(tmp_path), tmp_path / "out") == {("said <A>", "A"): 200, ("said <B>", "B"): 400}


def test_a_media_offset_shifts_the_annotations(tmp_path):
    assert sorted(pitches(elan(tmp_path, origin=2000), tmp_path / "out").values()) == [400, 600]


def test_a_card_picks_tiers_by_pattern(tmp_path):
    elan(tmp_path)
    assert texts(take(write(tmp_path / "card.yaml", "path: .\ntiers: ['ft@*']"))) == ["meaning", "meaning"]


def test_a_lost_recording_is_named(tmp_path):
    assert "lost.wav does not exist" in take(elan(tmp_path, link="file:///x/lost.wav")).refusal


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.eaf", '<!DOCTYPE a [<!ENTITY b "c">]><ANNOTATION_DOCUMENT>&b;</ANNOTATION_DOCUMENT>', "entities"),
        ("a.eaf", "<a>" * 10_000, "nests deeper"),
        ("a.eaf", "<ANNOTATION_DOCUMENT><TIER>", "not readable XML"),
        ("a.TextGrid", '"ooTextFile" "TextGrid" 0 1 <exists> 1 "IntervalTier" "a" 0 1 99999999999', "not a complete"),
        ("a.TextGrid", "ooBinaryFile", "binary"),
    ],
)
def test_damaged_files_are_refused(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        take(write(tmp_path / name, content))


def test_one_damaged_file_among_many_is_listed(tmp_path):
    elan(tmp_path)
    write(tmp_path / "broken.eaf", "<ANNOTATION")
    assert [(row.source, row.reason) for row in take(tmp_path).dropped] == [("broken.eaf", "malformed row")]


def in_turn(*values):
    return [(second, second + 1, text) for second, text in enumerate(values)]


def test_the_chronological_form_reads_like_the_others(tmp_path):
    write_scale(tmp_path / "story.wav")
    header = '"Praat chronological TextGrid text file"\n0 6 ! Time domain.\n3 ! Number of tiers.\n'
    tiers = '"IntervalTier" "anna" 0 6\n"TextTier" "beats" 0 6\n"IntervalTier" "ben" 0 6\n'
    entries = '\n! anna:\n1 0 1\n  "hello"\n! beats:\n2 0.5\n  "x"\n! ben:\n3 2 3\n  "yes"\n1 1 6 ""\n'
    write(tmp_path / "story.TextGrid", header + tiers + entries)
    assert pitches(tmp_path, tmp_path / "out") == {("hello", "anna"): 200, ("yes", "ben"): 400}


def test_trigraphs_are_what_praat_shows(tmp_path):
    praat(
        tmp_path,
        {"text": in_turn(r'\c<e\s<tina M\u"he', r"\sh\sw\:f\ng t\^ha\~^", r"\bssw a\qq", r"\g<a\G< \W+\L+\vO\M%")},
    )
    assert texts(take(tmp_path)) == [r"\sw a\qq", "čeština Mühe", "ǧaǦ של\u05d5\u05b9ם", "ʃəːŋ tʰa\u0303"]


@pytest.mark.parametrize(("seconds", "expected"), [(2, 300), (6, 600)])
def test_a_textgrid_that_starts_late_fits_the_part_or_the_whole(tmp_path, seconds, expected):
    write_scale(tmp_path / "part.wav", seconds)
    save(tmp_path / "part.TextGrid", {"text": [(4, 5, "here")]}, span=(3, 5))
    assert pitches(tmp_path, tmp_path / "out") == {("here", None): expected}


def test_a_textgrid_that_fits_its_sound_in_no_way_is_refused(tmp_path):
    write_scale(tmp_path / "part.wav", 4)
    with pytest.raises(UserError, match=r"from 3 to 5 s.*lasts 4 s"):
        take(save(tmp_path / "part.TextGrid", {"text": [(3, 4, "here")]}, span=(3, 5)))


@pytest.mark.parametrize(("present", "expected"), [("day.wav", 200), ("day.flac", 500), ("day.aiff", 200)])
def test_each_linked_file_has_its_own_origin(tmp_path, present, expected):
    write_scale(tmp_path / present)
    document = elan_document({"tx": in_turn("first")})
    document.add_linked_file("file:///x/day.flac", mimetype="video/mp4", time_origin=3000)
    document.add_linked_file("file:///x/day.wav", mimetype="audio/x-wav")
    document.to_file(str(tmp_path / "session.eaf"))
    assert pitches(tmp_path, tmp_path / "out") == {("first", None): expected}


@pytest.mark.parametrize(("names", "gain"), [(("talk_Anna", "talk_Ben"), 1), (("track1", "track2"), 0.2)])
def test_each_speaker_is_cut_from_their_own_microphone(tmp_path, names, gain):
    document = elan_document({"anna": [(0, 1, "hello")], "ben": [(1, 2, "yes")]})
    for name, hertz, gains in zip(names, (300, 700), ((1, gain), (gain, 1)), strict=True):
        soundfile.write(tmp_path / f"{name}.wav", np.concatenate([g * tone(1, hertz) for g in gains]), 16_000)
        document.add_linked_file(f"file:///x/{name}.wav", mimetype="audio/x-wav")
    document.to_file(str(tmp_path / "talk.eaf"))
    assert pitches(tmp_path, tmp_path / "out") == {("hello", "anna"): 300, ("yes", "ben"): 700}


def raw_elan(folder, slots, tiers):
    write_scale(folder / "story.wav")
    order = "".join(f'<TIME_SLOT TIME_SLOT_ID="{name}" TIME_VALUE="{time}"/>' for name, time in slots.items())
    body = ""
    for attributes, annotations in tiers.items():
        body += f'<TIER LINGUISTIC_TYPE_REF="t" {attributes}>'
        for text, links in annotations.items():
            tag = "ALIGNABLE_ANNOTATION" if "SLOT" in links else "REF_ANNOTATION"
            value = f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE>"
            body += f'<ANNOTATION><{tag} ANNOTATION_ID="{text}" {links}>{value}</{tag}></ANNOTATION>'
        body += "</TIER>"
    return write(
        folder / "story.eaf", f"<ANNOTATION_DOCUMENT><TIME_ORDER>{order}</TIME_ORDER>{body}</ANNOTATION_DOCUMENT>"
    )


def subdivided(folder):
    def between(first, last):
        return f'TIME_SLOT_REF1="{first}" TIME_SLOT_REF2="{last}"'

    tiers = {
        'TIER_ID="ref" PARTICIPANT="Rosa"': {"r1": between("a", "d")},
        'TIER_ID="words" PARENT_REF="ref"': {
            "three": between("c", "d"),
            "one": between("a", "b"),
            "two": between("b", "c"),
        },
        'TIER_ID="parts" PARENT_REF="words"': {
            "ee": 'ANNOTATION_REF="three" PREVIOUS_ANNOTATION="thr"',
            "thr": 'ANNOTATION_REF="three"',
            "wan": 'ANNOTATION_REF="one"',
        },
    }
    return raw_elan(folder, {"a": 1000, "c": "", "b": "", "d": 2000}, tiers)


@pytest.mark.parametrize(("tier", "text"), [("words", "one two three"), ("parts", "wan thr ee")])
def test_subdivisions_follow_their_links_and_take_their_ancestors_participant(tmp_path, tier, text):
    subdivided(tmp_path)
    card = write(tmp_path / "card.yaml", f"path: .\ntiers: {tier}")
    assert pitches(card, tmp_path / "out") == {(text, "Rosa"): 300}


@pytest.mark.parametrize(
    "values", [("1", "2", "3"), ("item4", "item5", "item6"), ("todo",) * 4, ("C", "N", "C"), ("silent", "sounding") * 2]
)
def test_a_tier_of_codes_is_never_the_transcript(tmp_path, values):
    praat(tmp_path, {"text": in_turn(*values), "anna": []})
    assert "no tier holds a transcript yet" in take(tmp_path).refusal
    praat(tmp_path, {"text": in_turn(*values), "anna": in_turn("good morning")})
    assert texts(take(tmp_path)) == ["good morning"]


def test_a_word_that_one_file_repeats_is_still_speech(tmp_path):
    praat(tmp_path, {"text": in_turn(*["water"] * 4)})
    write_scale(tmp_path / "next.flac")
    save(tmp_path / "next.TextGrid", {"text": in_turn("fire")})
    assert set(texts(take(tmp_path))) == {"water", "fire"}


def test_a_translation_is_not_read_for_want_of_a_transcript(tmp_path):
    praat(tmp_path, {"tx": [], "free translation": in_turn("good morning")})
    assert not take(tmp_path).clips


@pytest.mark.parametrize(
    ("name", "speaker"),
    [("phrase", None), ("IPU", None), ("Tier 1", None), ("Oración", None), ("kichwa", None), ("Ana", "Ana")],
)
def test_a_tier_named_for_its_content_names_no_speaker(tmp_path, name, speaker):
    for stem in ("north", "south"):
        write_tone(tmp_path / f"{stem}.wav", 6, 100 * ord(stem[0]) // 20)
        save(tmp_path / f"{stem}.TextGrid", {name: in_turn(f"go {stem}")})
    assert {clip.speaker for clip in take(tmp_path).clips} == {speaker}


def crossed_links(xml):
    """Well-formed XML whose ids point anywhere, in loops too."""
    rng = random.Random(0)
    values = re.findall(r'="\w*"', xml)
    for _ in range(100 if "<TIER" in xml else 0):
        yield re.sub(r'="\w*"', lambda old: rng.choice(values) if rng.random() < 0.1 else old[0], xml).encode()


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("story.eaf", read_annotated),
        ("story.TextGrid", read_annotated),
        ("story.srt", read_subtitles),
        ("story.vtt", read_subtitles),
        ("story.txt", read_with_texts),
    ],
)
def test_a_damaged_file_is_read_or_refused(tmp_path, name, read):
    path = tmp_path / name
    write_tone(tmp_path / "story.wav")
    if name == "story.eaf":
        subdivided(tmp_path)
    elif read is read_with_texts:
        write(path, "0.5\t1.0\thello\n1.5\t2.0\tagain\n")
    else:
        save(path, {"text": in_turn("hello", "again")}, "short_textgrid")
    request = Request(Card(tiers=["*"]), "en", tmp_path, tmp_path)
    kept = []
    for content in [*mutations(path.read_bytes(), 150), *crossed_links(path.read_text())]:
        with contextlib.suppress(UserError):
            rows = list(read([write(path, content)], tmp_path, request).rows)
            assert rows
            kept += [row for row in rows if not row.reason]
    assert kept
    assert all(0 <= (row.start or 0) < np.inf and -1 < (row.end or 0) < np.inf for row in kept)
