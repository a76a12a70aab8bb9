"""The page's changes meet those of ELAN, of another tab and of a model."""

import unicodedata

import pympi
import pytest

from allograph.annotation import files
from allograph.editor.lines import Replacement
from tests.editor.kit import DRAFTS, draft, save_from_elan, save_sound, save_tiers, serving, stored


def sides(client):
    conflicts = client.ask("lines", name="story.wav")["conflicts"]
    return [tuple([line["text"] for line in conflict[side]] for side in ("mine", "theirs")) for conflict in conflicts]


def texts(story):
    return [text for text, _ in stored(story)]


def split(client, line, name="story.wav"):
    left, right = line["text"].split(" ", 1)
    middle = round(line["start"] + 0.8, 3)
    changes = [
        {"id": "a", "before": line, "after": line | {"text": left, "end": middle}},
        {"id": "b", "before": None, "after": line | {"text": right, "start": middle}},
    ]
    return client.ask("changes", name=name, count=1, changes=changes)


def test_changes_to_different_lines_are_all_kept(client, story):
    lines = client.lines()
    save_from_elan(story, DRAFTS[2], "from elan")
    client.change(lines[0], "one tab", text="first tab", state="checked")
    client.change(lines[1], "another tab", text="second tab", state="checked")
    assert stored(story) == [(text, "checked") for text in ("first tab", "second tab", "from elan")] + [
        (DRAFTS[3], "draft")
    ]
    assert sides(client) == []


def test_a_conflict_keeps_both_texts_and_outlives_the_server(folder, story):
    with serving(folder) as client:
        line = client.lines()[0]
        save_from_elan(story, DRAFTS[0], "from elan")
        assert client.change(line, text="typed", state="checked")["saved"] == {}
        client.change(line, text="typed on", state="checked")
    with serving(folder) as client:
        assert sides(client) == [(["typed on"], ["from elan"])]
    assert texts(story)[0] == "from elan"


def test_a_split_is_not_half_made(client, story):
    line = client.lines()[0]
    save_from_elan(story, DRAFTS[0], "from elan")
    split(client, line)
    assert (texts(story), sides(client)) == (["from elan", *DRAFTS[1:]], [(["kaypi", "mana alli"], ["from elan"])])


def test_deleting_a_line_does_not_take_a_correction_that_one_has_not_seen(client, story):
    line = client.lines()[0]
    save_from_elan(story, DRAFTS[0], "from elan")
    client.ask("changes", name="story.wav", count=1, changes=[{"id": "a", "before": line, "after": None}])
    assert (texts(story)[0], sides(client)) == ("from elan", [([], ["from elan"])])


def test_a_newer_draft_gives_way_and_is_never_approved_unread(client, folder, story):
    lines = client.lines()
    draft(folder / "story.wav", ["new one", "new two", "new three", "new four"])
    client.change(lines[0], "a", text="typed", state="checked")
    client.change(lines[1], "b", state="checked")
    client.change(lines[2], "c", speaker="Rosa")
    assert stored(story)[:3] == [("typed", "checked"), (DRAFTS[1], "checked"), ("new three", "draft")]
    assert sides(client) == []


def test_a_line_whose_speaker_or_times_changed_elsewhere_takes_the_correction(client, story):
    line = client.lines()[0]
    client.change(line, "another tab", speaker="Rosa", end=3.9)
    client.change(line, text="typed", state="checked")
    first = files.read(story).segments[0]
    assert (first.text, first.speaker, first.end, sides(client)) == ("typed", "Rosa", 3.9, [])


def test_a_save_whose_answer_was_lost_or_that_was_overtaken_is_no_conflict(client, story):
    line = client.lines()[0]
    for count, text in ((1, "k"), (3, "kay"), (3, "kay"), (2, "ka")):
        client.count = count - 1
        client.change(line, text=text, state="checked")
    assert (texts(story)[0], sides(client)) == ("kay", [])


def test_an_older_copy_from_elan_does_not_undo_the_editors_changes(folder, story):
    opened = story.read_text(encoding="utf-8")
    with serving(folder) as client:
        lines = client.lines()
        client.change(lines[1], "c", text="typed", state="checked")
        client.change(lines[2], "d", text="typed too", state="checked")
        split(client, lines[0])
    for text in ("from elan", "from elan again"):
        save_from_elan(story, DRAFTS[2], text, opened)
        with serving(folder) as client:
            assert client.ask("open", name="story.wav")["restored"] == 3
            assert texts(story) == ["kaypi", "mana alli", "typed", text, DRAFTS[3]]
            assert sides(client) == [(["typed too"], [text])]


def test_a_change_in_elan_to_the_editors_own_text_stands(client, story):
    client.change(client.lines()[0], text="typed", state="checked")
    save_from_elan(story, "typed", DRAFTS[0])
    assert (client.lines()[0]["text"], sides(client)) == (DRAFTS[0], [])


def test_tiers_that_are_not_shown_are_kept_whole(client, folder):
    tiers = {
        "tx": [(1, 3, "kaypi mana"), (4, 5, "ari")],
        "translation": ["not here", "yes"],
        "notes": [(0, 6, "a dog")],
    }
    path = save_tiers(save_sound(folder / "own.wav", 6).with_suffix(".eaf"), tiers)
    first, second = client.lines("own.wav")
    split(client, first, "own.wav")
    client.change(second, name="own.wav", text="arí", start=3.8, speaker="Rosa")
    eaf = pympi.Eaf(path)
    by_tier = {name: eaf.get_annotation_data_for_tier(name) for name in eaf.get_tier_names()}
    translations = [item[:3] for name, items in by_tier.items() if name.startswith("translation") for item in items]
    assert translations == [(1000, 1800, "not here"), (3800, 5000, "yes")]
    assert (by_tier["notes"], texts(path)) == ([(0, 6000, "a dog")], ["kaypi", "mana", "arí"])


def test_a_change_that_the_tiers_do_not_allow_is_held_and_the_others_are_saved(client, folder):
    path = save_tiers(save_sound(folder / "own.wav", 6).with_suffix(".eaf"), {"tx": [(1, 3, "kaypi"), (4, 5, "ari")]})
    eaf = pympi.Eaf(path)
    eaf.add_linguistic_type("inside", "Included_In")
    eaf.add_tier("phones", "inside", "tx")
    eaf.add_annotation("phones", 1000, 1200, "k")
    eaf.to_file(path)
    first, second = client.lines("own.wav")
    changes = [
        {"id": "a", "before": first, "after": first | {"start": 2, "text": "kay"}},
        {"id": "b", "before": second, "after": second | {"text": "arí"}},
    ]
    [held] = client.ask("changes", name="own.wav", count=1, changes=changes)["conflicts"]
    assert (held["mine"][0]["text"], texts(path)) == ("kay", ["kaypi", "arí"])
    assert held["cause"].endswith("Make this change in ELAN.")


def test_a_guessed_speaker_stays_a_guess_until_a_person_names_them(client):
    client.change(client.lines()[0], "a", speaker="Rosa", guessed=True)
    assert [client.lines()[0][name] for name in ("speaker", "guessed", "state")] == ["Rosa", True, "draft"]
    client.change(client.lines()[0], "b", guessed=False)
    assert [client.lines()[0][name] for name in ("speaker", "guessed", "state")] == ["Rosa", False, "draft"]


def test_a_read_only_file_is_left_alone_with_the_cause(client, story):
    line = client.lines()[0]
    story.chmod(0o444)
    change = {"id": "a", "before": line, "after": line | {"text": "typed"}}
    answer = client.post("/api/changes", json={"name": "story.wav", "count": 1, "changes": [change]})
    assert "story.eaf is read-only" in answer.json()["message"]
    assert texts(story) == DRAFTS


@pytest.mark.parametrize(
    ("text", "find", "new", "whole", "expected"),
    [
        ("Mana manami mana.", "mana", "ama", True, "Ama manami ama."),
        ("mana manami", "mana", "ama", False, "ama amami"),
        ("t'a ta 'ta' ka'ta", "ta", "da", True, "t'a da 'da' ka'ta"),
        (unicodedata.normalize("NFD", "é e"), "e", "i", False, unicodedata.normalize("NFD", "é i")),
        (unicodedata.normalize("NFD", "ñuka"), "ñuka", "nuka", True, "nuka"),
        ("कि क", "क", "ख", False, "कि ख"),
        ("a.c abc", "a.c", r"\1", True, r"\1 abc"),
        ("我想喝水", "喝", "要", True, "我想要水"),
    ],
)
def test_replacing_takes_plain_text_and_whole_letters(text, find, new, whole, expected):
    pieces = Replacement(find, new, whole, exact_case=False).pieces(text)
    assert "".join(piece if isinstance(piece, str) else piece[1] for piece in pieces) == expected
