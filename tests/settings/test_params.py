import pytest
from dvc.utils.hydra import apply_overrides

from allograph.core.errors import UserError
from allograph.settings.params import Params, completed_params, default_params, read_params, with_settings
from tests.workspace import Workspace

TAGGED = ["!!int x", "!!int [1]", "!!bool x", "!!float x", "!!map x", "!!set x", "!mine 1", "9" * 5000]


def read(tmp_path, text):
    (tmp_path / "params.yaml").write_text(text, encoding="utf-8")
    return read_params(tmp_path / "params.yaml")


def test_the_default_file_gives_the_defaults(tmp_path):
    assert read(tmp_path, default_params()) == Params()


def test_the_first_setting_that_dvc_makes_changes_its_own_line_alone(tmp_path):
    read(tmp_path, default_params())
    apply_overrides(tmp_path / "params.yaml", ["train.lr=0.003"])
    after = (tmp_path / "params.yaml").read_text(encoding="utf-8")
    assert after == default_params().replace("  lr: auto", "  lr: 0.003")
    assert with_settings(default_params().encode(), {"train.lr": 0.003}).decode() == after
    with pytest.raises(UserError, match='Did you mean "lr"'):
        with_settings(default_params().encode(), {"train.lrr": 1})


def test_an_older_file_gains_the_new_keys_and_keeps_its_values_and_comments(tmp_path):
    older = b"lang: 'no'  # Norwegian\ntrain:\n  lr: 1e-05\n\nevaluate:\n  lm_order: 6\n  beams: 3\n"
    completed = completed_params(older)
    assert read(tmp_path, completed.decode()) == read(tmp_path, older.decode())
    assert b"# Norwegian" in completed
    assert b"  start_from:" in completed
    assert b"lm_order" not in completed
    assert completed_params(completed) == completed


def test_a_date_and_an_equals_sign_are_text(tmp_path):
    params = read(tmp_path, "corpus: 2024-05-01\ntext: {keep: =}")
    assert (params.corpus, params.text.keep) == ("2024-05-01", "=")


def test_yaml_is_read_as_dvc_writes_it(tmp_path):
    params = read(tmp_path, "\ufefflang: no\r\ntrain: {lr: 1e-05, batch_seconds: 8}")
    assert (params.lang, params.train.lr, params.train.batch_seconds) == ("no", 1e-5, 8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epoch: 3}", r'"train.epoch" is not a setting. Did you mean "epochs"\? Valid here: method, '),
        ("sead: 3", 'Did you mean "seed"'),
        ("train: {method: ful}", "train.method is 'ful', but should be 'auto', 'probe', 'full' or 'lora'"),
        ("train: {epochs: many}", "train.epochs is 'many', but should be a valid integer or 'auto'"),
        ("train: {lr: -1}", "train.lr is -1, but should be greater than 0 or 'auto'"),
        ("train: {speeds: [1, 9]}", r"train.speeds\[1\] is 9"),
        ("seed: true", "seed is True, but should be a valid integer"),
        ("train: 3", "train is 3, but should be a group"),
        ("lang: .nan", "For Min Nan"),
        ("script: jamo", "-S script=native"),
        ("script: klingon", "native.*roman"),
        ("train: {method: probe, vocabulary: extend}", "train: a probe has its own"),
        ("seed: 1\nseed: 2", 'line 2: .*duplicate key "seed"'),
        *((f"lang: en\nseed: {value}", "not valid YAML") for value in TAGGED),
        ("train:\n\tlr: 1", "line 2: not valid YAML"),
    ],
)
def test_a_wrong_setting_gets_a_message_with_the_way_out(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_the_first_stage_refuses_a_wrong_training_setting_in_one_line(tmp_path):
    process = Workspace(tmp_path, train={"method": "ful"}).start("-m", "stages.download")
    output = process.communicate()[0]
    assert process.returncode == 1
    assert output == "Error: params.yaml: train.method is 'ful', but should be 'auto', 'probe', 'full' or 'lora'.\n"


def test_settings_that_are_gone_still_open_and_a_chosen_value_is_not_passed_over_in_silence(capsys):
    assert Params(evaluate={"lm_order": 6, "lm_weight": 0.4, "beams": 2}) == Params(evaluate={"beams": 2})
    assert capsys.readouterr().err == ""
    assert Params(evaluate={"lm_weight": 0.9}) == Params()
    assert "evaluate.lm_weight is no longer a setting" in capsys.readouterr().err


def test_a_quoted_number_is_a_number_only_where_one_is_wanted():
    params = Params.model_validate({"seed": "3", "corpus": "2019", "train": {"lr": "3e-3"}})
    assert (params.seed, params.corpus, params.train.lr) == (3, "2019", 0.003)
