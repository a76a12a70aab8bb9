import pytest

from allograph.reporting import page as html_page
from tests.reporting.runs import predictions, write_report

pytestmark = pytest.mark.slow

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
def window(browser):
    return browser.new_page(viewport={"width": 400, "height": 900})


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    rows = predictions(PAIRS, speaker="<i>speaker</i>")
    rows[0]["id"] = '"><script>'
    valid = predictions([(f"Řádek {n}", f"Řádek {n}"[n % 3 :]) for n in range(30)], "valid", lang="cs")
    for n, row in enumerate(valid):
        row["speaker"] = f"voice {n % 2}"
    reports = write_report(tmp_path_factory.mktemp("run"), [*(row | {"lang": "en"} for row in rows), *valid])
    return (reports / "report.html").rename(tmp_path_factory.mktemp("alone") / "report.html")


@pytest.fixture
def tab(window, page):
    window.goto(page.as_uri())
    return window


def choose(tab, control, value):
    tab.evaluate(
        f"Object.assign(document.getElementById({control!r}), {{value: {value!r}}})"
        ".dispatchEvent(new Event('input', {bubbles: true}))"
    )
    return listed(tab)


def listed(tab):
    return every(tab, ".clip", "clip => clip.dataset.id")


def play(tab, place):
    """The seconds that the listed clip plays for, and where they come from."""
    return tab.evaluate(
        f"""new Promise((ended, failed) => {{
            const player = document.getElementById("player");
            player.addEventListener("ended", () => ended([player.duration, player.src.slice(0, 4)]));
            player.addEventListener("error", failed);
            document.querySelectorAll(".clip button")[{place}].click();
        }})"""
    )


def every(tab, selector, function):
    return tab.evaluate(f"Promise.all([...document.querySelectorAll({selector!r})].map({function}))")


def test_the_page_needs_no_other_file(tab):
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.reload()
    assert len([url for url in requests if not url.startswith("data:")]) == 1
    assert every(tab, "img", "image => image.naturalWidth > 0") == [True] * 3


def test_markup_in_transcripts_and_names_stays_text(tab):
    assert every(tab, "script, i", "element => element.id") == ["clip-data", ""]
    choose(tab, "filter-split", "test")
    assert set(every(tab, ".clip .reference", "p => p.textContent")) == {reference for reference, _ in PAIRS}
    assert every(tab, ".clip :is(i, img, script)", "element => element.tagName") == []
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
    places = dict(
        every(tab, ".example .reference", "word => [word.textContent.trim(), word.getBoundingClientRect().x]")
    )
    assert sorted(ARABIC.split(), key=places.get) == ["عليكم", "one", "two", "سلام"]


def test_no_highlight_parts_a_mark_from_its_letter(tab):
    marked = every(tab, ".example .reference mark", "mark => mark.textContent")
    assert {"กิ", "मैं"} <= set(marked)


def test_long_transcripts_wrap_on_a_narrow_screen(tab):
    assert tab.evaluate("document.documentElement.scrollWidth") <= 400


def test_every_clip_can_be_reached_and_sorted(tab):
    assert listed(tab)[:2] == ["test-clip-04", "test-clip-05"]
    assert len(listed(tab)) == 25
    tab.evaluate("document.getElementById('more').click()")
    assert len(set(listed(tab))) == 36
    assert choose(tab, "sort", "seconds down")[:2] == ["valid-clip-29", "valid-clip-28"]
    assert "one correction for every ten characters" in tab.evaluate("document.body.textContent")


def test_filters_and_search_narrow_the_list_together(tab):
    assert len(choose(tab, "filter-lang", "en")) == 6
    choose(tab, "filter-lang", "cs")
    assert len(choose(tab, "filter-speaker", "voice 1")) == 15
    assert sorted(choose(tab, "search", "r\u030cádek 2")) == [f"valid-clip-{n}" for n in (21, 23, 25, 27, 29)]
    assert choose(tab, "search", ".*") == []


def test_a_listed_clip_plays_its_own_audio(tab):
    choose(tab, "search", "valid-clip-17")
    assert play(tab, 0) == [pytest.approx(0.67, abs=0.005), "data"]


def test_past_its_limits_the_page_grows_no_more(window, tmp_path, monkeypatch):
    monkeypatch.setattr(html_page, "AUDIO_BYTES", 5000)
    monkeypatch.setattr(html_page, "TEXT_BYTES", 5000)
    reports = write_report(tmp_path, predictions([("some words", "sum")] * 200))
    window.goto((reports / "report.html").as_uri())
    assert window.evaluate("[...document.querySelectorAll('audio[src]')].length") < 9
    assert window.evaluate("document.getElementById('clip-data').textContent.length") < 6000
    assert "clips with the highest CER, of 200" in window.evaluate("document.body.textContent")
    assert "The page itself holds the audio of" in window.evaluate("document.body.textContent")
