import pytest

from tests.reporting.chromium import find_chromium, open_tab
from tests.reporting.runs import predictions, write_report

pytestmark = pytest.mark.skipif(not find_chromium(), reason="needs Chromium on PATH")

MARKUP = '</span><script>document.title = "ran"</script><img src=x>'
ARABIC = "سلام one two عليكم"
PAIRS = [
    (MARKUP, MARKUP[:-3]),
    (ARABIC, ARABIC[:-1]),
    ("ฉันกินข้าว" * 12, "ฉันกนข้าว" * 12),
    ("मैं घर में", "मै घर में"),
    ("我想喝水" * 20, ""),
    ("x" * 300, "y" * 300),
]


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    rows = predictions(PAIRS, speaker="<i>speaker</i>")
    rows[0]["id"] = '"><script>'
    reports = write_report(tmp_path_factory.mktemp("run"), rows)
    alone = (reports / "report.html").rename(tmp_path_factory.mktemp("alone") / "report.html")
    with open_tab(tmp_path_factory.mktemp("profile")) as tab:
        tab.open(alone, width=400)
        yield tab


def every(tab, selector, function):
    return tab.evaluate(f"Promise.all([...document.querySelectorAll({selector!r})].map({function}))")


def test_the_page_needs_no_other_file(tab):
    requests = [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")]
    assert len([url for url in requests if not url.startswith("data:")]) == 1
    assert every(tab, "img", "image => image.naturalWidth > 0") == [True] * 3


def test_markup_in_transcripts_and_names_stays_text(tab):
    assert every(tab, "script, i", "element => element.tagName") == []
    assert set(every(tab, "details p", "p => p.textContent")) == {text for pair in PAIRS for text in pair}
    assert "<i>speaker</i>" in every(tab, "td", "cell => cell.textContent")


def test_each_clip_plays_its_own_audio(tab):
    played = every(
        tab,
        ".example",
        """async example => {
            const audio = example.querySelector("audio");
            await new Promise((ended, failed) => { audio.onended = ended; audio.play().catch(failed); });
            return [example.querySelector("details p").textContent, audio.duration];
        }""",
    )
    seconds = {row["reference"]: row["seconds"] for row in predictions(PAIRS)}
    assert dict(played) == pytest.approx(seconds, abs=0.005)


def test_arabic_runs_from_the_right_and_english_within_it_from_the_left(tab):
    places = dict(every(tab, ".reference", "word => [word.textContent.trim(), word.getBoundingClientRect().x]"))
    assert sorted(ARABIC.split(), key=places.get) == ["عليكم", "one", "two", "سلام"]


def test_no_highlight_parts_a_mark_from_its_letter(tab):
    marked = every(tab, ".reference mark", "mark => mark.textContent")
    assert {"กิ", "मैं"} <= set(marked)


def test_long_transcripts_wrap_on_a_narrow_screen(tab):
    assert tab.evaluate("document.documentElement.scrollWidth") <= 400
