from types import SimpleNamespace

from allograph.study.analysis import results
from allograph.text.scripts import converter
from tests.study.made import finished, study


def test_each_rows_writing_is_measured_with_its_own_plugin_as_it_is_now(prepared, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "code_digest", str)
    monkeypatch.setattr(results, "logographicity", lambda lang, script, *_: len(converter(lang, script)("ab")))
    monkeypatch.setattr(results, "read_run", lambda trial, _: finished(trial, 0.1))
    idea = tmp_path / "idea.py"
    made = study(tmp_path, [{"lang": "de", "script": "plugin", "settings": {"plugin": {"path": idea}}}, "no"])
    pipeline = SimpleNamespace(folder=tmp_path, chains=dict.fromkeys(made.trials, ()), paths=lambda _: prepared.paths)
    for times in 2, 3:
        idea.write_text(f"def convert(text, lang, settings):\n return text * {times}")
        assert [run.logographicity for run in results.collect(made, pipeline, {})] == [2 * times, 2]
