"""Finding models, against a stand-in for the Hub on loopback."""

import hashlib
import json
import logging
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from allograph.core.errors import UserError
from allograph.corpus.clips import read_clips
from allograph.evaluation.systems import System
from allograph.models.config import read_config
from allograph.models.pretrained import coverage, loading
from allograph.models.pretrained.finding import adapter_for, find_pretrained
from allograph.models.saved import open_published
from allograph.models.trained_on import TRAINED_ON, TrainedOn
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.train import TrainSettings
from tests import tiny
from tests.workspace import PREPARE

COMMIT = "a1" * 20
RESOLVE = "/{repo_id}/resolve/{revision}/{filename}"
CPU = torch.device("cpu")
CZECH = {"<pad>": 0, "<s>": 1, "</s>": 2, "<unk>": 3, "|": 4, **{letter: 5 + id for id, letter in enumerate("abcdeř")}}


def edit_json(path, **changes):
    content = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in content.items() if value is not None}))


def pickled(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder


def find(folder, lang=None):
    return find_pretrained(str(folder), TrainSettings(), lang=lang)


@pytest.fixture
def copy(pretrained, tmp_path):
    return lambda kind: shutil.copytree(pretrained(kind), tmp_path / kind)


@pytest.fixture
def mms(copy):
    folder = copy("mms")
    edit_json(folder / "vocab.json", ces=CZECH, deu=CZECH)
    shapes = {name: w.shape for name, w in load_file(folder / "model.safetensors").items() if "adapter_layer" in name}
    shapes |= {"lm_head.weight": (len(CZECH), 32), "lm_head.bias": (len(CZECH),)}
    torch.manual_seed(0)
    for code in "ces", "deu":
        save_file({name: torch.randn(shape) for name, shape in shapes.items()}, folder / f"adapter.{code}.safetensors")
    return folder


@pytest.fixture
def hub(mms, tmp_path, monkeypatch):
    """Serves `lab/xlsr`, gated and with pickled weights only, as XLSR-53 is published, and with adapters."""
    folder = pickled(mms)
    (folder / "README.md").write_text("---\nlicense: apache-2.0\n---\n")
    files = {path.name: path.read_bytes() for path in folder.iterdir()}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, headers = self.path.partition("?")[0], {"X-Repo-Commit": COMMIT}
            status, body = 200, files.get(path.rpartition("/")[2])
            if "lab/xlsr" not in path:
                status, headers = 404, {"X-Error-Code": "RepoNotFound"}
            elif self.headers["Authorization"] != "Bearer good":
                status, headers = 401, {"X-Error-Code": "GatedRepo"}
            elif "/v9" in path:
                status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
            elif "/tree/" in path:
                entries = [
                    {"type": "file", "path": n, "size": len(d), "oid": hashlib.sha1(d).hexdigest()}
                    for n, d in files.items()
                ]
                body = json.dumps(entries).encode()
            elif path.startswith("/api/"):
                body = json.dumps(
                    {"id": "lab/xlsr", "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
                ).encode()
            body = body or b"{}"
            self.send_response(status)
            for name, value in (
                headers | {"ETag": hashlib.sha1(body).hexdigest(), "Content-Length": len(body)}
            ).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url := f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", url + RESOLVE)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "home"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_TOKEN", "good")
    yield files
    server.shutdown()


def test_a_branch_resolves_to_a_commit_that_then_works_offline_with_one_adapter(hub, monkeypatch):
    for model, offline in ("lab/xlsr@v1", False), (f"lab/xlsr@{COMMIT}", True):
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", offline)
        found = find(model, "cs")
        assert (found.name, found.revision, found.licence()) == ("lab/xlsr", COMMIT, "apache-2.0")
        assert list(found.weights.glob("adapter.*")) == [found.adapter] == [found.weights / "adapter.ces.safetensors"]


@pytest.mark.parametrize(
    ("model", "token", "offline", "message"),
    [
        ("lab/xlsr", "bad", False, "is gated"),
        ("lab/xlsr@v9", "good", False, 'no revision "v9"'),
        ("lab/typo", "good", False, "neither a folder nor on the Hub"),
        ("lab/xlsr", "good", True, "could not be downloaded"),
    ],
)
def test_a_model_that_cannot_be_had_says_why(model, token, offline, message, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", token)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", offline)
    with pytest.raises(UserError, match=message):
        find(model, "cs")


def test_a_pushed_model_and_its_descendants_are_not_scored_on_what_it_trained_on(hub, workspace, tmp_path):
    run = workspace("mms", steps=1).set(model="lab/xlsr")
    clips = read_clips(run.paths.corpus)
    seen = next(clip for clip in clips if clip.split == "test")
    TrainedOn({seen.digest}).save(tmp_path)
    hub[TRAINED_ON] = (tmp_path / TRAINED_ON).read_bytes()
    assert System.named("lab/xlsr").trained_on(clips) == {seen.id}
    assert run.run("train", "evaluate").metrics()["test"]["left_out"] == 1


def test_a_pipeline_stays_on_the_commit_that_a_branch_first_had(pretrained, tmp_path, monkeypatch):
    heads = [shutil.copytree(pretrained("hubert"), tmp_path / (digit * 40)) for digit in "12"]

    def download(name, revision, *_):
        return heads.pop(0) if revision == "main" else tmp_path / revision

    monkeypatch.setattr("allograph.models.pretrained.finding.download", download)
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    assert [find_pretrained("lab/moving@main", TrainSettings()).revision for _ in range(2)] == ["1" * 40] * 2


def test_a_local_folders_revision_follows_its_files(pretrained, tmp_path):
    folder = shutil.copytree(pretrained("hubert"), tmp_path / "copy")
    revisions = [find_pretrained(str(place), TrainSettings()).revision for place in (pretrained("hubert"), folder)]
    assert revisions[0] == revisions[1]
    with (folder / "model.safetensors").open("ab") as file:
        file.write(b"0")
    assert find_pretrained(str(folder), TrainSettings()).revision != revisions[0]
    with pytest.raises(UserError, match="neither a folder nor a Hub id"):
        find_pretrained(str(tmp_path / "absent"), TrainSettings())


def test_a_local_model_is_found_from_a_temporary_experiment_and_named_without_its_path(copy, tmp_path, monkeypatch):
    folder = copy("hubert")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert [find(path).name for path in (folder, "~/hubert")] == ["hubert", "hubert"]
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    assert find("hubert").weights == folder


def test_our_own_folders_are_never_taken_for_hub_ids_and_a_probe_points_to_start_from(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=r"not a folder here\. .* copy a model to models/"):
        find("data/model")
    (tmp_path / "probe.json").touch()
    with pytest.raises(UserError, match=r"train\.start_from"):
        find(tmp_path)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("pytorch_model.bin", lambda data: data[: len(data) // 2], "Cannot read the weights"),
        ("pytorch_model.bin", lambda data: b"<html>Not found</html>", "Cannot read the weights"),
        ("pytorch_model.bin", lambda data: b"", "Cannot read the weights"),
        ("pytorch_model.bin", lambda data: b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "git lfs pull"),
        ("config.json", lambda data: b"{}", "has no model_type"),
        ("config.json", lambda data: b'{"model_type": "wav2vec2"}', "has no hidden_size"),
        ("preprocessor_config.json", lambda data: b"[1]", "Cannot read the feature extractor"),
    ],
)
def test_a_damaged_model_says_which_part(name, damage, message, copy):
    path = pickled(copy("wav2vec2")) / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=message) as error:
        open_published(find(path.parent), "en", TrainSettings(), CPU)
    assert "weights_only" not in str(error.value)


def test_a_published_gradient_checkpointing_setting_is_ignored(copy):
    folder = pickled(copy("wav2vec2"))
    edit_json(folder / "config.json", gradient_checkpointing=True)
    network = open_published(find(folder), "en", TrainSettings(), CPU).network
    assert not any(getattr(module, "gradient_checkpointing", False) for module in network.modules())


def test_layers_left_out_on_purpose_are_not_reported_in_a_notebook(pretrained, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    found = find(pretrained("wav2vec2"))
    config = loading.load_config(found, num_hidden_layers=1)
    with caplog.at_level(logging.WARNING, "transformers"):
        loading.load_network(transformers.AutoModel, found, config)
        assert "LOAD REPORT" not in caplog.text
        transformers.AutoModel.from_pretrained(found.weights, config=config)
        assert "LOAD REPORT" in caplog.text


def test_mms_is_loaded_with_the_languages_adapter_as_transformers_loads_it(mms):
    found = find(mms, "cs")
    assert len({found.key, find(mms, "de").key, find(mms, "en").key}) == 3
    stock = transformers.Wav2Vec2ForCTC.from_pretrained(mms)
    stock.load_adapter("ces")
    model = open_published(found, "cs", TrainSettings(), CPU)
    torch.testing.assert_close(model.network.state_dict(), stock.state_dict())
    assert model.alphabet.tokens == tuple(CZECH)
    lower = loading.load_network(transformers.AutoModel, found, loading.load_config(found, num_hidden_layers=1))
    torch.testing.assert_close(lower.encoder.layers[0].state_dict(), stock.wav2vec2.encoder.layers[0].state_dict())
    assert coverage.ctc_can_write(found, "cs", ["řada"])
    assert not coverage.ctc_can_write(find(mms, "qu"), "qu", ["abc"])
    (mms / "adapter.ces.safetensors").unlink()
    with pytest.raises(UserError, match=r"has no adapter\.ces\.safetensors"):
        find(mms, "cs")


@pytest.mark.slow
def test_mms_is_scored_and_trained_from_the_languages_adapter(mms, workspace):
    run = workspace("mms", method="full", vocabulary="extend", steps=1, lr=1e-12)
    run.set(model=mms, lang="cs", evaluate={"untrained": True}).run(*PREPARE, "train", "evaluate")
    adapter = load_file(mms / "adapter.ces.safetensors")
    saved = load_file(run.paths.model / "model.safetensors")
    torch.testing.assert_close({name: saved[name] for name in adapter}, adapter)
    # The baseline's text is normalised, which changes the marks of the special tokens that a random model writes.
    normalize = read_config(run.paths.model).spelling()
    assert [row["untrained"] for row in run.predictions()] == [normalize(r["hypothesis"]) for r in run.predictions()]


def test_an_adapter_is_chosen_by_language_and_script():
    codes = ["cmn-script_simplified", "swh", "srp-script_latin", "srp-script_cyrillic", "ces", "quy"]
    chosen = [adapter_for(lang, codes) for lang in ("zh-CN", "sw", "sr", "sr-Latn", "ces", "quy", "und")]
    assert chosen == [codes[0], "swh", codes[3], codes[2], "ces", "quy", None]


@pytest.mark.parametrize(("lang", "code"), [("tl", "tgl"), ("fil", "tgl"), ("no", "nob"), ("ms", "zlm"), ("nn", "nno")])
def test_a_macrolanguage_gets_the_adapter_of_its_standard_form(lang, code):
    assert adapter_for(lang, ["eng", "nno", "nob", "tgl", "zlm"]) == code


def test_an_omnilingual_model_gives_what_its_own_classes_give(pretrained):
    folder, waveform = pretrained("omnilingual"), tiny.tones("abc de")
    processor = transformers.AutoProcessor.from_pretrained(folder)
    stock = transformers.AutoModelForCTC.from_pretrained(folder)(**processor(waveform, sampling_rate=16000)).logits[0]
    model = open_published(find(folder), "cs", TrainSettings(), CPU)
    (output,) = model.outputs([model.inputs(waveform)], [None])
    torch.testing.assert_close(torch.from_numpy(output.log_probs), stock.log_softmax(-1), atol=1e-3, rtol=0)
    assert model.alphabet.decode([5, 0, 5, 4, 8]) == processor.decode([5, 0, 5, 4, 8]) == "aa ř"
    assert coverage.ctc_can_write(find(folder), "cs", ["řa cab"])
    assert not coverage.ctc_can_write(find(folder), "ru", ["да"])


@pytest.mark.parametrize(
    ("file", "setting"),
    [
        ("generation_config.json", {"language": "German"}),
        ("generation_config.json", {"language": "<|de|>"}),
        ("tokenizer_config.json", {"language": "german"}),
        ("config.json", {"forced_decoder_ids": [[1, 260], [2, 265]]}),
    ],
)
def test_a_fine_tuned_whisper_keeps_its_own_language_token_for_a_language_that_has_none(file, setting, copy):
    folder = copy("whisper")
    edit_json(folder / file, **setting)
    for lang, token in ("qu", "<|de|>"), ("es", "<|es|>"):
        model = open_published(find(folder), lang, TrainSettings(), CPU)
        assert model.tokenizer.convert_ids_to_tokens(model.prefix())[1] == token


def test_a_ctc_model_with_vocab_json_alone_has_its_own_blank(copy):
    folder = copy("wav2vec2")
    for name in "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json":
        (folder / name).unlink(missing_ok=True)
    tokens = (*"abcde ", "[UNK]", "[PAD]")
    (folder / "vocab.json").write_text(json.dumps({token: id for id, token in enumerate(tokens)}))
    alphabet = open_published(find(folder), "en", TrainSettings(), CPU).alphabet
    assert (alphabet.tokens, alphabet.decode([0, 7, 0, 5, 1])) == (tokens, "aa b")


def test_whisper_without_its_tokenizer_is_refused_and_not_scored(copy, capsys):
    folder = copy("whisper")
    ids = {token["id"]: token for token in json.loads((folder / "tokenizer.json").read_text())["added_tokens"]}
    edit_json(
        folder / "tokenizer_config.json", added_tokens_decoder={id: {"content": t["content"]} for id, t in ids.items()}
    )
    (folder / "tokenizer.json").unlink()
    assert not coverage.whisper_can_write(find(folder), "en", [])
    assert "no tokenizer.json" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"no tokenizer\.json"):
        open_published(find(folder), "en", TrainSettings(), CPU)


@pytest.mark.parametrize("has_file", [True, False])
def test_an_older_whisper_fine_tune_gets_its_languages_from_its_tokenizer(has_file, copy, pretrained, tmp_path):
    folder, names = copy("whisper"), ["is_multilingual", "lang_to_id", "task_to_id", "no_timestamps_token_id"]
    edit_json(folder / "generation_config.json", **dict.fromkeys(names), _from_model_config=True)
    edit_json(folder / "config.json", max_length=48, suppress_tokens=[], forced_decoder_ids=[[1, 258]])
    if not has_file:
        (folder / "generation_config.json").unlink()
    assert coverage.whisper_can_write(find(folder), "de", [])
    model = open_published(find(folder), "de", TrainSettings(), CPU)
    intact = open_published(find(pretrained("whisper")), "de", TrainSettings(), CPU)
    assert model.prefix() == intact.prefix()
    model.plain_decoder(EvaluateSettings(beams=2, max_tokens=3))(
        model.outputs([model.inputs(tiny.tones("ab"))], [None])
    )
    model.save(tmp_path / "saved")
    saved = transformers.WhisperForConditionalGeneration.from_pretrained(tmp_path / "saved").generation_config
    assert [getattr(saved, name) for name in names] == [getattr(intact.network.generation_config, n) for n in names]
