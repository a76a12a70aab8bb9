import pytest

from allograph.core.errors import UserError
from allograph.settings.params import Params, default_params, read_params
from tests.workspace import Workspace

TAGGED = ["!!int x", "!!int [1]", "!!bool x", "!!float x", "!!timestamp x", "!!map x", "!!set x", "!mine 1", "9" * 5000]


def read(tmp_path, text):
    (tmp_path / "params.yaml").write_text(text, encoding="utf-8")
    return read_params(tmp_path / "params.yaml")


def test_the_default_file_gives_the_defaults(tmp_path):
    assert read(tmp_path, default_params()) == Params()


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
        ("script: jamo", "-S script=native"),
        ("script: klingon", "native.*roman"),
        ("train: {method: probe, vocabulary: extend}", "train: a probe has its own"),
        ("seed: 1\nseed: 2", 'line 2: .*"seed" is set twice'),
        *((f"lang: en\nseed: {value}", "line 2: not valid YAML") for value in TAGGED),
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
