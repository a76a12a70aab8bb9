import contextlib
import re

import pympi
import pytest
from praatio import textgrid

from allograph.cli import main
from allograph.corpus.layouts.tiers import parse_elan
from tests.inference.recordings import PROBE, long_recording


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
    old, new = parse_elan(source), parse_elan(source.with_name("story.filled.eaf"))
    tiers = {tier.name: tier for tier in new.tiers}
    assert [tiers[tier.name] for tier in old.tiers if tier.name != "tx@A"] == [t for t in old.tiers if t.name != "tx@A"]
    assert (new.links, new.author) == (old.links, "A")
    assert tiers["tx@A"].texts[0] == "typed by A"
    assert list(map(reading, tiers["tx@A"].texts[1:])) == [reading(text) for text, _, _ in spoken[2:]]
    assert tiers["words (model) tx@A"].annotations[0][0] == pytest.approx(spoken[2][1] - 1, abs=0.05)
    assert "doubts (model) tx@A" in pympi.Eaf(str(source.with_name("story.filled.eaf"))).get_tier_names()

    assert main(["transcribe", PROBE, str(source.parent), "--in-place"]) == 0
    assert parse_elan(source) == new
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
