import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from allograph.annotation import files
from allograph.cli import main
from allograph.editor import demo


@contextmanager
def editing(folder, **options):
    command = [sys.executable, "-m", "allograph", "edit", str(folder), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.mark.slow
def test_a_killed_editor_comes_back_on_its_port_with_a_new_secret(tmp_path):
    with editing(tmp_path) as (process, first):
        listening = [each.laddr for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"]
        assert listening == [("127.0.0.1", urlsplit(first).port)]
        assert httpx.get(first, trust_env=False).status_code == 200
    with editing(tmp_path) as (process, second):
        assert urlsplit(second).port == urlsplit(first).port
        assert [httpx.get(link, trust_env=False).status_code for link in (first, second)] == [403, 200]
        process.terminate()
        assert process.wait() == 0


def test_a_port_in_use_and_a_missing_folder_are_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match=r"Port \d+ cannot be used"):
        main(["edit", str(tmp_path), "--no-browser", "--port", str(taken.getsockname()[1])])
    with pytest.raises(SystemExit, match="missing is not a folder"):
        main(["edit", str(tmp_path / "missing")])


def test_the_demo_has_a_recording_to_learn_from_and_one_to_draft(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "_SECONDS", 15)
    demo.make_demo(tmp_path / "demo")
    segments = files.read(tmp_path / "demo/transcribed.eaf").segments
    assert {(segment.speaker, segment.state) for segment in segments} == {
        ("Low voice", "checked"),
        ("High voice", "checked"),
    }
    assert [path.name for path in tmp_path.glob("demo/untranscribed.*")] == ["untranscribed.wav"]
    with pytest.raises(SystemExit, match="is not empty"):
        main(["edit", str(tmp_path), "--demo"])
