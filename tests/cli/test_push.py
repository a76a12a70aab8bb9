"""`allograph push` through the real huggingface_hub, against a stand-in for the Hub on loopback."""

import base64
import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import allograph
from allograph.cli import main
from allograph.models.folder import model_files
from tests.workspace import Workspace


@pytest.fixture
def hub(monkeypatch):
    state = {"repositories": {"me/open": False}, "files": {}, "cut": None}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.removeprefix("/api/models/").partition("?")[0]
            about = {"id": name, "private": state["repositories"].get(name)}
            about["siblings"] = [
                {"rfilename": path, "blobId": hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()}
                for path, data in state["files"].items()
            ]
            self.answer(about, 200 if name in state["repositories"] else 404)

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            url = f"http://{self.headers['Host']}"
            if self.headers["Authorization"] != "Bearer good":
                return self.answer({"error": "Invalid token"}, 401)
            if self.path == "/api/repos/create":
                asked = json.loads(body)
                name, private = f"{asked['organization']}/{asked['name']}", asked.get("visibility") == "private"
                state["repositories"].setdefault(name, asked.get("private", private))
                return self.answer({"url": f"{url}/{name}"})
            if "/preupload/" in self.path:
                files = json.loads(body)["files"]
                # The Hub follows the .gitignore of the commit, or else that of the repository.
                ignored = "*" in json.loads(body).get("gitIgnore", state["files"].get(".gitignore", b"").decode())
                return self.answer(
                    {"files": [{**file, "uploadMode": "regular", "shouldIgnore": ignored} for file in files]}
                )
            if "/commit/" in self.path:
                for line in map(json.loads, body.splitlines()):
                    if line["key"] == "file":
                        state["files"][line["value"]["path"]] = base64.b64decode(line["value"]["content"])[
                            : state["cut"]
                        ]
                    elif line["key"] == "deletedFile":
                        del state["files"][line["value"]["path"]]
                return self.answer({"commitUrl": f"{url}/me/model/commit/{'0' * 40}", "commitOid": "0" * 40})
            return self.answer({})

        def answer(self, content, status=200):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    state["url"] = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", state["url"])
    monkeypatch.setenv("HF_TOKEN", "good")
    yield state
    server.shutdown()


@pytest.fixture(scope="module")
def run(tmp_path_factory, prepared, pretrained):
    folder = tmp_path_factory.mktemp("push")
    (folder / "sentinel.txt").write_text("abc cab\n")
    shutil.copytree(prepared.folder, folder / "run")
    train = {"method": "probe", "epochs": 1, "precision": "fp32", "lm_text": folder / "sentinel.txt"}
    run = Workspace(folder / "run", **prepared.params, model=pretrained("hubert"), train=train)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ALLOGRAPH_CACHE", str(folder / "cache"))
        run.run("train", "evaluate")
    (run.paths.model / ".gitignore").write_text("*\n")
    (run.paths.model / "speakers.json").write_text('{"A": "a name"}')
    return run


def push(run, *arguments):
    return main(["push", str(run.paths.model), *arguments])


def test_a_push_is_private_and_has_the_models_own_files_with_its_scores(hub, run, capsys):
    earlier = ["allograph.json", "probe.json", "head.safetensors", "encoder/model.safetensors", "LICENSE"]
    hub["files"].update(dict.fromkeys(earlier, b"earlier"))
    assert push(run, "me/model") == 0
    assert "me/model (private)" in "".join(capsys.readouterr())
    assert hub["files"].keys() == {*model_files(run.paths.model), "LICENSE"} > {"lm.json", "base/model.safetensors"}
    assert "speakers.json" not in hub["files"]
    for private in b"sentinel", b"tones", bytes(run.folder.parent):
        assert private not in hub["files"]["README.md"] + hub["files"]["allograph.json"]
    assert hub["files"]["model.safetensors"] == (run.paths.model / "model.safetensors").read_bytes()
    card = hub["files"]["README.md"].decode()
    assert f"| `test` | 5 | {run.metrics()['test']['cer_final']:.4f}" in card
    assert all(part in card for part in ("Licence of the base model", "Commit", '"lr": ', "| `train` | 24 |"))


def test_a_public_push_leaves_out_the_language_model_and_scores_what_it_uploads(hub, run, tone_corpus, tmp_path):
    scores = run.metrics()["test"]
    assert scores["cer"] != scores["cer_final"]
    push(run, "me/shared", "--public")
    assert not any(name.startswith("lm.") for name in hub["files"])
    assert f"| `test` | 5 | {scores['cer']:.4f}" in hub["files"]["README.md"].decode()
    assert b"| Decoder | greedy CTC." in hub["files"]["README.md"]
    for name, content in hub["files"].items():
        (tmp_path / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "copy" / name).write_bytes(content)
    copy = allograph.load(tmp_path / "copy")
    greedy = sorted(row["hypothesis"] for row in run.predictions() if row["split"] == "test")
    assert sorted(copy.transcribe(tone_corpus / f"test{number}.wav") for number in range(5)) == greedy

    push(run, "me/shared", "--public", "--with-language-model")
    assert "lm.json" in hub["files"]
    assert f"| `test` | 5 | {scores['cer_final']:.4f}" in hub["files"]["README.md"].decode()


@pytest.mark.parametrize(
    ("repository", "token", "message"),
    [("me/open", "good", "is public"), ("me/x", "bad", "may write"), ("me/x", None, "HF_TOKEN")],
)
def test_a_refused_push_uploads_nothing(hub, run, monkeypatch, repository, token, message):
    monkeypatch.setenv("HF_TOKEN", token or "")
    monkeypatch.setattr("huggingface_hub.get_token", lambda: token)
    with pytest.raises(SystemExit, match=message):
        push(run, repository)
    assert not hub["files"]


@pytest.mark.parametrize("fault", [{"files": {".gitignore": b"*"}}, {"cut": 100}])
def test_files_that_the_hub_passed_over_or_changed_are_not_called_pushed(hub, run, fault):
    hub.update(fault)
    with pytest.raises(SystemExit, match="after the upload"):
        push(run, "me/model")


def test_the_cache_can_be_seen_and_cleared(run, monkeypatch, capsys):
    monkeypatch.setenv("ALLOGRAPH_CACHE", str(cache := run.folder.with_name("cache")))
    main(["cache", "--clear", "transcripts"])
    assert float(capsys.readouterr().out.split("features")[1].split()[0]) > 0
    main(["cache", "--clear"])
    assert not list(cache.glob("features/*/*"))
