import json
from types import SimpleNamespace

import pytest

from allograph.cli import main
from allograph.corpus.clips import Clip
from allograph.inference import suspects
from tests.corpus.annotated import save
from tests.corpus.kit import manifest, write, write_scale
from tests.release.kept import unpack


@pytest.fixture
def corpus(tmp_path):
    path = manifest(tmp_path / "corpus", 20, speakers=2, seconds=1)
    text = path.read_text(encoding="utf-8")
    for number in reversed(range(20)):
        said = {0: "мaма", 1: "мама мыла раму " * 9 + "\x1b[2J", 2: "ёж 5"}.get(number, "рама" + "мл"[number % 2] * 2)
        text = text.replace(f"sentence {number}", said)
    (path.parent / "clips/19.wav").unlink()
    return write(path, text).parent


def test_json_gives_what_download_would_keep(corpus, capsys):
    assert main(["check", str(corpus), "--lang", "ru", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert [facts[key] for key in ("clips", "seconds", "speakers", "dropped")] == [19, 19, 2, {"missing audio": 1}]
    assert {"a", "5"} <= set(facts["foreign"]) and "ё" not in facts["foreign"]
    assert "ё" in facts["rare"] and "м" not in facts["rare"]
    assert [clip["id"] for clip in facts["implausible"]] == ["1"]


def test_the_page_names_each_problem_and_writes_nothing(corpus, capsys):
    before = sorted(corpus.parent.rglob("*"))
    main(["check", str(corpus), "--lang", "ru"])
    page = capsys.readouterr().out
    for part in (
        "19 kept of 20",
        "U+0061 latin small letter a",
        "line 21: clips/19.wav does not exist",
        "train and test",
    ):
        assert part in page
    assert sorted(corpus.parent.rglob("*")) == before
    assert page.splitlines()[-1].startswith(f"  dvc exp run -S lang=ru -S corpus={corpus} -S model=")


def test_control_characters_do_not_reach_the_terminal(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["check", str(write(tmp_path / "m.tsv", "path\ttext\n\x1b[2Ja.wav\ta\n")), "--lang", "en"])
    assert "\\x1b[2Ja.wav" in capsys.readouterr().out


def test_settings_can_come_from_a_params_file(corpus, tmp_path, capsys):
    params = write(tmp_path / "params.yaml", "data: {train_clips: 3}")
    main(["check", str(corpus), "--lang", "ru", "--params", str(params), "--json"])
    assert json.loads(capsys.readouterr().out)["splits"]["train"]["clips"] == 3


def test_a_corpus_that_download_would_refuse_is_described_and_fails(tmp_path, capsys):
    with pytest.raises(SystemExit, match="max_unreadable"):
        main(["check", str(write(tmp_path / "m.tsv", "path\ttext\na.wav\ta\n")), "--lang", "en", "--json"])
    facts = json.loads(capsys.readouterr().out)
    assert (facts["dropped"], facts["recommendation"]) == ({"missing audio": 1}, None)


def test_what_normalising_removes_is_shown_and_the_text_settings_apply(tmp_path, capsys):
    path = manifest(tmp_path, 4)
    write(path, path.read_text(encoding="utf-8").replace("sentence", "ó:nen [noise],"))
    main(["check", str(path), "--lang", "moh"])
    page = " ".join(capsys.readouterr().out.split())
    for part in ("removed by normalising: , (4) : (4)", "[noise] (4)", 'text.keep=":"', "(1): manifest.tsv, line 5"):
        assert part in page
    assert page.endswith("""-S 'text.keep=":"'""")
    params = write(tmp_path / "params.yaml", "text: {keep: ':'}")
    main(["check", str(path), "--lang", "moh", "--params", str(params), "--json"])
    facts = json.loads(capsys.readouterr().out)
    assert (facts["characters"][":"], facts["removed"], facts["warnings"]) == (4, {",": 4}, [])


def test_several_paths_are_checked_as_sources(corpus, tmp_path, capsys):
    main(["check", str(corpus), str(manifest(tmp_path / "second", 5)), "--lang", "ru"])
    page = capsys.readouterr().out
    assert "24 kept of 25" in page and "2. second (manifest, ru): train 3" in page
    assert "corpus: manifest.tsv, line 21" in page


@pytest.mark.slow
def test_a_model_ranks_a_swapped_transcript_first(tmp_path, capsys):
    stored = unpack("outputs", tmp_path / "stored")
    lines = (stored / "tones/manifest.tsv").read_text(encoding="utf-8").splitlines()[:9]
    name, _, *rest = lines[4].split("\t")
    lines[4] = "\t".join([name, "cccc cccc cccc cccc", *rest])
    path = write(stored / "tones/few.tsv", "\n".join(lines))
    command = ["check", str(path), "--lang", "en", "--model", str(stored / "data/model")]
    main([*command, "--json"])
    worst, *others = json.loads(capsys.readouterr().out)["suspects"]
    assert (worst["id"], worst["path"], len(others)) == (name.removesuffix(".wav"), str(stored / "tones" / name), 7)
    assert worst["score"] > others[0]["score"]
    main(command)
    assert (
        f"few.tsv, line 5\n        text   cccc cccc cccc cccc\n        model  {worst['reading']}\n"
        in capsys.readouterr().out
    )


def test_clips_that_the_model_trained_on_are_ranked_among_themselves(tmp_path, monkeypatch):
    distances = {f"seen {n}": 0.01 * (n % 3) for n in range(30)} | {"seen wrong": 0.2}
    distances |= {f"held out {n}": 0.25 + 0.05 * n for n in range(8)}
    model = SimpleNamespace(trained_on=SimpleNamespace(covers=lambda clip: clip.id.startswith("seen")))
    monkeypatch.setattr(suspects, "open_model", lambda *_: model)
    monkeypatch.setattr(suspects, "over_clips", lambda *_: [suspects.Signs("", d, d, 0) for d in distances.values()])
    clips = [Clip(id=name, split="train", text="a", speaker=None, seconds=1, path="") for name in distances]
    worst = suspects.suspects(tmp_path, clips, tmp_path)[0]
    assert (worst.id, worst.trained_on) == ("seen wrong", True)


def test_a_tier_is_chosen_with_a_flag(tmp_path, capsys):
    write_scale(tmp_path / "story.wav")
    save(
        tmp_path / "story.eaf",
        {name: [(n, n + 1, f"{name} {'abcdef'[n]}") for n in range(6)] for name in ("Kichwa", "Czech")},
    )
    with pytest.raises(SystemExit, match="--tier NAME"):
        main(["check", str(tmp_path), "--lang", "qu"])
    main(["check", str(tmp_path), "--lang", "qu", "--tier", "Kichwa", "--json"])
    facts = json.loads(capsys.readouterr().out)
    assert "Tiers read: Kichwa. Not read: Czech." in facts["notes"]
    card = write(tmp_path / "card.yaml", facts["recommendation"]["reason"].partition("mine.yaml: ")[2])
    main(["check", str(card), "--lang", "qu", "--json"])
    assert json.loads(capsys.readouterr().out)["clips"] == facts["clips"] == 6
