"""The editor in real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from allograph.annotation import files
from allograph.annotation.transcript import Segment, State
from allograph.editor import demo
from allograph.rounds.history import History
from tests.editor.kit import DRAFTS, PATIENCE, draft, save_from_elan, save_sound, save_tiers, serving, stored, until
from tests.rounds.test_rounds import tape

pytestmark = pytest.mark.slow
expect.set_options(timeout=PATIENCE * 1000)

MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def window(browser):
    window = browser.new_context(viewport={"width": 1280, "height": 720})
    window.set_default_timeout(PATIENCE * 1000)
    return window


@pytest.fixture
def visit(window):
    """Opens tabs, in which no script may fail and nothing may be fetched from elsewhere."""
    faults = []

    def open_tab(client, place="edit?name=story.wav"):
        tab = window.new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda request: client.address in request.url or faults.append(request.url))
        tab.goto(f"{client.link}#{place}")
        if place.startswith("edit?name=story"):
            expect(tab.locator("textarea")).to_be_focused()
        return tab

    yield open_tab
    for tab in window.pages:
        tab.close()
    assert faults == []


@pytest.fixture
def tab(client, visit):
    return visit(client)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def retype(tab, text):
    press(tab, "Control+a")
    tab.keyboard.insert_text(text)


def saved(tab, story):
    """What the file holds once the page says that it is saved."""
    expect(tab.locator("#save-state")).to_have_text("Saved")
    return stored(story)


def shows(tab, texts):
    expect(tab.locator(".line p")).to_have_text([re.compile(f"^{re.escape(text)}\u200b?$") for text in texts])


def times(story):
    return [segment[:2] for segment in files.read(story).segments]


def without_refreshing(tab):
    """So that the tab has not heard of a change by the time that it makes its own."""
    tab.route("**/api/lines?", lambda route: route.abort())


def test_the_keyboard_corrects_accepts_and_doubts(tab, story):
    tab.keyboard.type("mi")
    press(tab, "Enter", "Enter", "Shift+Enter")
    tab.keyboard.type(".")
    assert saved(tab, story) == [
        ("kaypi mana allimi", "checked"),
        (DRAFTS[1], "checked"),
        (DRAFTS[2], "unsure"),
        (DRAFTS[3] + ".", "edited"),
    ]
    expect(tab.locator(".title")).to_contain_text("50% checked")


def test_the_next_doubt_is_selected_for_typing_over(tab, story):
    expect(tab.locator("mark")).to_have_text(["ninki", "kimsa"])
    press(tab, "Control+d")
    tab.keyboard.type("nin")
    press(tab, "Control+d")
    tab.keyboard.type("chusku")
    assert [text for text, _ in saved(tab, story)] == [DRAFTS[0], "ima nin mashi", DRAFTS[2], "shuk ishkay chusku"]
    expect(tab.locator("mark")).to_have_count(0)


def test_a_line_plays_slower_at_the_same_pitch_with_its_words_lit(tab):
    tab.evaluate("""() => {
        window.lit = [];
        const note = () => lit.push(document.querySelector(".spoken")?.textContent);
        new MutationObserver(note).observe(document.querySelector(".lines"), {subtree: true, attributes: true});
    }""")
    press(tab, "Control+,", "ArrowDown")
    until(lambda: tab.evaluate("lit.includes('mashi')"))
    assert list(dict.fromkeys(filter(None, tab.evaluate("lit")))) == DRAFTS[1].split()
    assert tab.evaluate("[player.duration, player.playbackRate, player.preservesPitch]") == [2.4, 0.85, True]
    press(tab, "Control+.")


def test_lines_are_split_merged_moved_and_all_of_it_undone(tab, story):
    before = stored(story), times(story)
    press(tab, "Home", *["ArrowRight"] * 6, "Control+Enter", "Alt+ArrowUp", "Control+ArrowDown")
    assert [text for text, _ in saved(tab, story)][:2] == ["kaypi", "mana alli"]
    assert times(story)[:2] == [(1, 1.75), (1.75, 3.45)]
    press(tab, "Control+j", "ArrowDown", "Control+Shift+d")
    assert saved(tab, story) == [("kaypi", "edited"), (f"mana alli {DRAFTS[1]}", "edited"), (DRAFTS[3], "draft")]
    press(tab, *["Control+z"] * 5)
    assert (saved(tab, story), times(story)) == before
    press(tab, "Control+Shift+z")
    assert len(saved(tab, story)) == 5


def test_the_pointer_moves_an_edge_and_adds_a_line(tab, story):
    box = tab.locator(".wave").bounding_box()
    for start, end in ((3.4, 3.8), (12.8, 13.6)):
        tab.mouse.move(box["x"] + box["width"] * start / 14, box["y"] + 60)
        tab.mouse.down()
        tab.mouse.move(box["x"] + box["width"] * end / 14, box["y"] + 60)
        tab.mouse.up()
    tab.get_by_role("button", name="Add a line").click()
    tab.keyboard.type("tukurin")
    assert saved(tab, story)[-1] == ("tukurin", "checked")
    assert [*times(story)[0], *times(story)[-1]] == pytest.approx([1, 3.8, 12.8, 13.6], abs=0.02)


def test_any_line_of_a_long_recording_can_be_scrolled_to_and_typing_goes_on_meanwhile(client, visit, folder):
    lines = [Segment(n / 25, (n + 1) / 25, f"line {n}") for n in range(300)]
    files.create(folder / "story 2.eaf", save_sound(folder / "story 2.wav"), lines)
    tab = visit(client, "edit?name=story 2.wav&at=0")
    tab.locator(".scroller").evaluate("list => list.scrollTop = list.scrollHeight / 2")
    expect(tab.get_by_text("line 153", exact=True)).to_be_in_viewport()
    tab.locator(".scroller").evaluate("list => list.scrollTop = list.scrollHeight")
    expect(tab.get_by_text("line 299", exact=True)).to_be_in_viewport()
    assert tab.locator(".line").count() < 100
    tab.keyboard.type(" more")
    assert saved(tab, folder / "story 2.eaf")[0] == ("line 0 more", "checked")


def test_enter_during_composition_does_not_accept_the_line(tab, story):
    input_method = tab.context.new_cdp_session(tab)
    input_method.send("Input.imeSetComposition", {"text": "みず", "selectionStart": 2, "selectionEnd": 2})
    input_method.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    input_method.send("Input.insertText", {"text": "水"})
    expect(tab.locator("textarea")).to_have_value(DRAFTS[0] + "水")
    assert saved(tab, story)[:2] == [(DRAFTS[0] + "水", "checked"), (DRAFTS[1], "draft")]


def test_any_script_and_markup_stay_as_they_were_typed(tab, client, folder, story):
    typed = ["سلام one عليكم", "tʰa\u0303\u0301ʔ n\u0329", MARKUP]
    retype(tab, typed[0])
    assert tab.locator("textarea").evaluate("box => getComputedStyle(box).direction") == "rtl"
    for text in typed[1:]:
        press(tab, "Enter")
        retype(tab, text)
    assert [text for text, _ in saved(tab, story)][:3] == typed
    tab.reload()
    shows(tab, [*typed, DRAFTS[3]])
    save_sound(folder / f"{MARKUP}.wav", 1)
    tab.get_by_role("link", name="Recordings").click()
    expect(tab.locator(".recordings .name")).to_have_text([f"{MARKUP}.wav", "story.wav"])
    expect(tab.locator("main img")).to_have_count(0)


def test_checked_words_and_their_letters_are_offered(tab, story):
    retype(tab, "ñukanchik ʔa")
    press(tab, "Enter")
    retype(tab, "Nuk")
    expect(tab.locator(".words button")).to_have_text([re.compile("^Ñukanchik")])
    press(tab, "Control+o", "Space")
    tab.locator(".letters").get_by_role("button", name="ʔ").click()
    press(tab, "Control+i", "Enter")
    assert saved(tab, story)[1][0] == "Ñukanchik ʔñ"


def test_replacing_over_the_folder_has_a_preview_and_approves_nothing(tab, folder, story):
    other = draft(save_sound(folder / "other.wav"), ["mana kanchu"])
    press(tab, "Enter", "Control+f")
    tab.keyboard.type("mana")
    tab.get_by_label("Replace with").fill("ama")
    tab.get_by_label("In all recordings").check()
    expect(tab.locator(".preview ins")).to_have_text(["ama"] * 3)
    assert stored(other) == [("mana kanchu", "draft")]
    tab.get_by_role("dialog").get_by_role("button", name="Replace").click()
    expect(tab.locator(".notice")).to_contain_text("Replaced in 3 lines")
    assert saved(tab, story)[:3] == [("kaypi ama alli", "checked"), (DRAFTS[1], "draft"), ("ari ama yachani", "edited")]
    assert stored(other) == [("ama kanchu", "edited")]
    tab.locator(".notice button").click()
    shows(tab, DRAFTS)
    assert (saved(tab, story)[2], stored(other)) == ((DRAFTS[2], "draft"), [("mana kanchu", "draft")])


def test_a_speaker_is_named_and_renamed_and_the_lines_are_exported(tab, story):
    press(tab, "Control+k")
    tab.keyboard.type("Rosa\n")
    press(tab, "ArrowDown", "Control+1", "Control+k")
    tab.get_by_role("button", name="Rename Rosa").click()
    tab.keyboard.type("Rosa Ñusta\n")
    expect(tab.locator(".speaker bdi")).to_have_text(["Rosa Ñusta"] * 2)
    expect(tab.get_by_role("dialog")).to_have_count(0)
    assert saved(tab, story) == [(text, "draft") for text in DRAFTS]
    press(tab, "Control+e")
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Plain text").click()
    assert download.value.suggested_filename == "story.txt"
    assert download.value.path().read_text(encoding="utf-8").splitlines()[1:3] == [
        f"Rosa Ñusta: {DRAFTS[1]}",
        DRAFTS[2],
    ]


@pytest.mark.parametrize(("side", "kept"), [("Typed in the editor", "second tab"), ("Now in the file", "first tab")])
def test_two_tabs_on_one_line_show_both_texts(tab, client, visit, story, side, kept):
    second = visit(client)
    without_refreshing(second)
    retype(tab, "first tab")
    saved(tab, story)
    retype(second, "second tab")
    for each in (tab, second):
        expect(each.locator(".conflict p")).to_have_text(["second tab", "first tab"])
    second.unroute_all()
    second.get_by_role("group", name=side).get_by_role("button").click()
    for each in (tab, second):
        expect(each.locator(".conflict")).to_have_count(0)
        shows(each, [kept, *DRAFTS[1:]])
    assert stored(story)[0] == (kept, "checked")


def test_a_save_from_elan_appears_and_takes_nothing_away(tab, story):
    opened = story.read_text(encoding="utf-8")
    retype(tab, "typed")
    saved(tab, story)
    save_from_elan(story, DRAFTS[1], "from elan", opened)
    shows(tab, ["typed", "from elan", *DRAFTS[2:]])
    expect(tab.locator(".notice")).to_contain_text("Your change to 1 line was put back")
    assert stored(story)[:2] == [("typed", "checked"), ("from elan", "checked")]


def test_undo_does_not_write_over_what_elan_has_changed_since(tab, story):
    retype(tab, "typed")
    saved(tab, story)
    save_from_elan(story, "typed", "from elan")
    shows(tab, ["from elan", *DRAFTS[1:]])
    press(tab, "Control+z")
    assert saved(tab, story)[0] == ("from elan", "checked")


def test_new_drafts_appear_but_not_under_the_cursor(tab, folder):
    new = ["new one", "new two", "new three", "new four"]
    draft(folder / "story.wav", new)
    shows(tab, [DRAFTS[0], *new[1:]])
    press(tab, "ArrowDown")
    shows(tab, new)


def test_a_tab_that_is_closed_at_once_loses_nothing(tab, story):
    retype(tab, "last words")
    tab.goto("about:blank")
    until(lambda: stored(story)[0] == ("last words", "checked"))


@pytest.mark.parametrize("is_closed", [False, True])
def test_what_is_typed_while_the_server_is_down_is_saved_when_it_is_back(visit, folder, story, is_closed):
    with serving(folder) as client:
        tab = visit(client)
    retype(tab, "in the dark")
    expect(tab.locator("#save-state")).to_have_text("Not saved")
    expect(tab.get_by_role("alert")).to_contain_text("The editor has stopped")
    if is_closed:
        tab.close()
    with serving(folder, client.port) as client:
        tab = visit(client) if is_closed else tab
        assert saved(tab, story)[0] == ("in the dark", "checked")


def test_recordings_are_dropped_in_and_one_goes_on_where_one_stopped(tab, client, folder):
    press(tab, "ArrowDown", "ArrowDown")
    until(lambda: client.get("/api/folder").json()["places"] == {"story.wav": 7})
    tab.get_by_role("link", name="Recordings").click()
    expect(tab.locator(".recordings a")).to_have_count(1)
    tab.evaluate("""async () => {
        const dataTransfer = new DataTransfer();
        const sound = await (await fetch("/api/sound?name=story.wav&start=0&end=5")).blob();
        for (const name of ["notes.txt", "new.wav"]) dataTransfer.items.add(new File([sound], name));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }""")
    expect(tab.locator(".recordings a")).to_have_text(["new.wav0:05Not started", "story.wav0:140% checked"])
    expect(tab.locator(".problem")).to_contain_text("notes.txt is not named like an audio or video file")
    tab.get_by_role("link", name="Go on where you stopped").click()
    expect(tab.locator("textarea")).to_have_value(DRAFTS[2])


def test_unclear_tiers_are_asked_about_once(client, visit, folder):
    for name in ("a", "b"):
        save_tiers(
            save_sound(folder / f"{name}.wav", 3).with_suffix(".eaf"), {"A": [(1, 2, "ari")], "B": [(1, 2, "sí")]}
        )
    tab = visit(client, "edit?name=a.wav")
    tab.get_by_label("ari").check()
    tab.get_by_role("button", name="Use these tiers").click()
    shows(tab, ["ari"])
    assert [line["text"] for line in client.lines("b.wav")] == ["ari"]


def test_the_page_speaks_spanish_fits_a_tablet_and_names_its_controls(browser, client):
    with browser.new_context(locale="es-EC", viewport={"width": 768, "height": 1024}, has_touch=True) as tablet:
        tab = tablet.new_page()
        tab.goto(f"{client.link}#edit?name=story.wav")
        expect(tab.get_by_role("button", name="Aceptar y seguir")).to_be_in_viewport(ratio=1)
        assert tab.evaluate("document.querySelector('.place').scrollWidth") == 768
        assert tab.locator(".transport").bounding_box()["height"] < 70
        assert "secret" not in tab.url
        controls = re.findall(r"- (?:button|textbox|combobox|link|img)(.*)", tab.locator("body").aria_snapshot())
        assert len(controls) > 20
        assert all(name.startswith(' "') for name in controls)


def test_naming_speakers_on_a_few_lines_labels_the_rest(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "_SECONDS", 50)
    demo.make_demo(tmp_path / "demo")
    path = tmp_path / "demo/transcribed.eaf"
    said = files.read(path).segments
    path.unlink()
    files.create(path, path.with_suffix(".wav"), [segment._replace(speaker=None, tier="") for segment in said])
    with serving(path.parent) as client:
        tab = visit(client, "edit?name=transcribed.wav")
        expect(tab.locator("textarea")).to_be_focused()
        for segment in said[:6]:
            press(tab, "Control+k")
            tab.keyboard.type(f"{segment.speaker}\n")
            press(tab, "ArrowDown")
        expect(tab.locator(".speaker.guessed")).to_have_count(len(said) - 6)
        saved(tab, path)
    labels = [(segment.speaker, segment.guessed) for segment in files.read(path).segments]
    assert labels == [(segment.speaker, number >= 6) for number, segment in enumerate(said)]
    assert len(labels) > 9


def test_a_round_of_learning_drafts_while_one_types_and_then_the_tape_can_be_searched(visit, tmp_path, pretrained):
    root, story = tmp_path / "tapes", tmp_path / "tapes/story.eaf"
    said = tape(root / "story.wav", 36)
    empty = [segment._replace(text="", state=State.EMPTY) for segment in said[30:]]
    files.create(story, root / "story.wav", [*said[:30], *empty])
    History(root, settings={"model": str(pretrained("whisper")), "train.epochs": 12, "train.precision": "fp32"}).save()
    with serving(root) as client:
        tab, learning = visit(client), visit(client, "search?words=abc")
        expect(learning.locator(".problem")).to_contain_text("needs a model")
        learning.get_by_role("link", name="Learn").click()
        learning.get_by_label("Language of the recordings").fill("qu")
        learning.get_by_role("button", name="Learn from my corrections").click()
        expect(learning.get_by_role("button", name="Cancel")).to_be_visible()
        tab.keyboard.type("typed meanwhile")
        expect(learning.locator(".outcome, .problem")).to_contain_text("It learnt from", timeout=10 * PATIENCE * 1000)
        expect(learning.locator(".chart circle")).to_have_count(1)

        expect(tab.locator(".line.draft p:not(:empty)")).to_have_count(5)
        expect(tab.locator("textarea")).to_have_value("typed meanwhile")
        assert saved(tab, story)[:31] == [
            (text, "checked") for text in [*(s.text for s in said[:30]), "typed meanwhile"]
        ]
        learning.get_by_role("link", name="Recordings").click()
        expect(learning.get_by_role("link", name="Correct this next")).to_be_visible()

        tab.get_by_role("link", name="Search").click()
        tab.get_by_role("searchbox").fill(said[3].text)
        press(tab, "Enter")
        expect(tab.locator(".hits a").first).to_be_focused()
        press(tab, "Space")
        until(lambda: tab.evaluate("player.played.length > 0"))
        press(tab, "Enter")
        expect(tab.locator("textarea")).to_have_value(said[3].text)
        press(tab, "Control+g")
        expect(tab.locator(".example")).to_contain_text("story.wav")
        expect(tab.locator(".hits")).to_contain_text(said[3].text)
