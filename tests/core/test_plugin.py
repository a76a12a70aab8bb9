"""Finding, checking and calling a plugin, and the hooks that need no model."""

import pickle
import shutil
import textwrap
from pathlib import Path

import pytest

from allograph.core.errors import UserError
from allograph.core.plugin import Plugin
from allograph.core.stages import STAGES
from allograph.core.storage import read_json
from allograph.corpus.clips import open_clips
from allograph.project.fingerprints import Fingerprints
from allograph.scoring.summary import plugin_scores
from allograph.settings.params import Params
from tests.workspace import PREPARE, Workspace

IDEA = """
from helper import GAIN

def augment(samples, rng, settings):
    return samples * GAIN * settings["gain"]

def metrics(references, hypotheses, settings):
    return {"same": sum(map(str.__eq__, references, hypotheses)) * settings.get("scale", 1)}
"""
ROWS = [{"reference": "a", "hypothesis": "b", "hypothesis_final": "a"}]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("helper.py").write_text("GAIN = 2\n")

    def plugin(source, **settings):
        Path("idea.py").write_text(textwrap.dedent(source))
        return Plugin.at("idea.py", settings)

    return plugin


def test_an_edit_changes_the_fingerprints_of_the_stages_that_it_affects_and_no_others(write, tone_corpus):
    def fingerprints(**plugin):
        params = Params(corpus=str(tone_corpus), plugin=plugin)
        for stage in map(STAGES.get, ("convert", "train", "evaluate")):
            Fingerprints().write(stage, params, stage.fingerprint)
            yield stage.name, stage.fingerprint.read_text()

    def changed(before, **plugin):
        return {name for name, content in fingerprints(**plugin) if content != before[name]}

    stock = dict(fingerprints())
    write(IDEA)
    settings = {"path": "idea.py", "gain": 1, "scale": 1}
    assert changed(stock, **settings) == {"train", "evaluate"}
    first = dict(fingerprints(**settings))
    assert changed(first, **settings | {"gain": 2}) == {"train"}
    assert changed(first, **settings | {"scale": 2}) == {"evaluate"}
    write(IDEA.replace('"same"', '"equal"') + "# A comment.\n")
    assert changed(first, **settings) == {"evaluate"}
    write(IDEA)
    Path("helper.py").write_text("GAIN = 3\n")
    assert "train" in changed(first, **settings)
    assert changed(stock, gain=1) == set()

    Path("scales.txt").write_text("1")
    named = dict(fingerprints(**settings | {"scale": "scales.txt"}))
    Path("scales.txt").write_text("2")
    assert changed(named, **settings | {"scale": "scales.txt"}) == {"evaluate"}


def test_a_hook_that_passes_its_settings_on_depends_on_them_all(write, capsys):
    assert write("def schedule(step, steps, s):\n return max(**s)", a=1).settings_of("schedule") == {"a": 1}
    write(IDEA, gian=1).warn_of_unread_settings()
    assert (
        "plugin.gian changes nothing, since idea.py never reads it. It reads: gain, scale." in capsys.readouterr().err
    )


def test_an_edited_helper_is_imported_again_and_a_plugin_can_go_to_another_process(write):
    assert write(IDEA, gain=1).call("augment", 1, None) == 2
    Path("helper.py").write_text("GAIN = 3\n")
    assert pickle.loads(pickle.dumps(write(IDEA, gain=2))).call("augment", 1, None) == 6
    assert not Path("__pycache__").exists()


def test_a_queued_experiment_runs_the_plugin_as_it_was_queued(write, tmp_path, monkeypatch):
    write(IDEA)
    copy = tmp_path / "copy"
    copy.mkdir()
    shutil.copy("idea.py", copy)
    monkeypatch.chdir(copy)
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    # git gave the copy no helper, so the repository's own files serve.
    assert Plugin.at("idea.py", {"gain": 1}).call("augment", 1, None) == 2
    Path("helper.py").write_text("GAIN = 5\n")
    assert Plugin.at("idea.py", {"gain": 1}).call("augment", 1, None) == 5


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def augmnet(samples, rng, settings): ...", "line 1: nothing would call `augmnet`. Did you mean `augment`?"),
        ("def metrics(r, h, s): ...\ndef optimiser(groups, settings): ...", "Did you mean `optimizer`"),
        ("def main(): ...", "defines no hook"),
        ("def metrics(references, hypotheses): ...", r"must be a function metrics\(references, hypotheses, settings\)"),
        ("def metrics(r, h, s):\nreturn", r'(?s)idea.py", line 2.*IndentationError'),
        ("import absent\ndef metrics(r, h, s): ...", r"(?s)its import.*line 1, in <module>.*No module named .absent"),
        ("def metrics(r, h, s):\n return s['k']", r"-S \+plugin.k=VALUE"),
        ("def metrics(r, h, s):\n return 0.5", "gave float, but must give named numbers"),
        ("def metrics(r, h, s):\n return {'cer_final': 0}", "gave the name 'cer_final'"),
        ("def metrics(r, h, s):\n return {'a': [1]}", "gave list for a"),
    ],
)
def test_a_mistake_says_what_to_change(write, source, message):
    with pytest.raises(UserError, match=message):
        plugin_scores(write(source), ROWS)


def test_an_error_shows_the_users_frames_and_none_of_ours(write):
    plugin = write("def _share(a):\n    return 1 / a\n\ndef metrics(r, h, s):\n    return {'x': _share(0)}")
    with pytest.raises(UserError) as error:
        plugin_scores(plugin, ROWS)
    assert "return 1 / a" in str(error.value) and "ZeroDivisionError" in str(error.value)
    assert [line.count("idea.py") for line in str(error.value).splitlines() if "File " in line] == [1, 1]


def test_metrics_get_the_final_transcripts_and_an_undefined_one_is_left_out(write):
    assert plugin_scores(write(IDEA, scale=0.5), ROWS) == {"same": 0.5}
    assert plugin_scores(write("def metrics(r, h, s):\n return {'a': float('nan'), 'b': None}"), ROWS) == {}


def test_a_plugin_reads_its_own_layout_and_writes_its_own_script(write, tone_corpus, tmp_path):
    write("""
        def read_corpus(path, settings):
            for line in (path / "manifest.tsv").read_text().splitlines()[1:]:
                file, text, _, split = line.split("\\t")
                yield {"path": file, "text": text + settings["ending"], "split": split, "speaker": len(text) % 2}

        def convert(text, lang, settings):
            return text.replace("a", "α")
    """)
    run = Workspace(tmp_path, corpus=tone_corpus, script="plugin", plugin={"path": "idea.py", "ending": " a"})
    clips = open_clips(run.run(*PREPARE).paths, "en")
    assert len(clips) == 36
    assert all(clip.native.endswith(" a") and clip.reference.endswith(" α") for clip in clips)
    assert read_json(run.paths.corpus / "summary.json")["layout"] == "plugin"
    write("def read_corpus(path, settings):\n return [{'path': 'a.wav', 'txt': 'a'}]")
    with pytest.raises(UserError, match="gave clip 1 with no text"):
        run.run("download")
    with pytest.raises(UserError, match=r"plugin\.path is not set"):
        run.set(plugin={"path": None}).run("convert")
