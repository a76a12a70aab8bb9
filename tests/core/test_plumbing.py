import errno
import os
import platform
import subprocess
import sys
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import pytest

from allograph.core.console import quiet_libraries
from allograph.core.errors import plain_errors
from allograph.core.storage import read_json, read_jsonl, replacing, write_json, write_jsonl
from tests.workspace import ROOT
from tools.install import obstacle


class Word(NamedTuple):
    text: str


@dataclass
class Line:
    words: list[Word]


def test_records_are_written_as_objects_at_any_depth(tmp_path):
    write_json(tmp_path / "a", Line([Word("ř")]), version=1)
    write_jsonl(tmp_path / "b", [Line([Word("ř")])])
    assert [read_json(tmp_path / "a", version=1)] == list(read_jsonl(tmp_path / "b")) == [{"words": [{"text": "ř"}]}]


def test_a_full_disk_names_the_file_being_written(tmp_path):
    with pytest.raises(SystemExit, match=r"full while writing \S*out\.json\."), plain_errors():  # noqa: SIM117
        with replacing(tmp_path / "out.json"):
            raise OSError(errno.ENOSPC, "No space left on device")
    with pytest.raises(SystemExit, match=r"full while writing copy\.wav\."), plain_errors():
        raise OSError(errno.ENOSPC, "No space left on device", "recording.wav", None, "copy.wav")


def test_a_file_with_the_longest_name_can_be_written(tmp_path):
    write_json(tmp_path / ("ř" * 127), {})
    assert [path.name for path in tmp_path.iterdir()] == ["ř" * 127]


def test_redirected_text_is_utf_8_under_a_windows_code_page_and_a_notebooks_backend_is_not_loaded():
    script = "from allograph.cli import *\nmain(['cache'])\nimport matplotlib\nprint('č', matplotlib.get_backend())"
    variables = os.environ | {"PYTHONIOENCODING": "cp1252", "MPLBACKEND": "inline"}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=variables).endswith("č agg\n".encode())


@pytest.mark.parametrize("lines", [1, 100_000])
def test_a_reader_that_stops_early_causes_no_traceback(lines):
    script = f"from allograph.core.errors import *\nwith plain_errors():\n    input(); print('a\\n' * {lines})"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-E", "-c", script], cwd=ROOT, **pipes) as process:
        process.stdout.close()
        process.stdin.write(b"\n")
        process.stdin.close()
        assert process.stderr.read() == b""


def test_only_known_noise_is_hidden():
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        quiet_libraries()
        warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old", stacklevel=1)
        warnings.warn("Glyph 12354 (\\N{HIRAGANA LETTER A}) missing from font(s) DejaVu Sans.", stacklevel=1)
        warnings.warn("This argument will be renamed.", FutureWarning, stacklevel=1)
    assert [str(warning.message)[:4] for warning in shown] == ["CUDA"]


@pytest.mark.parametrize(
    ("machine", "release", "reason"),
    [("x86_64", "14.5", "Intel"), ("arm64", "13.6", "macOS 14"), ("arm64", "15.0", "")],
)
def test_a_mac_without_wheels_is_told_so_before_pip_runs(machine, release, reason, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "mac_ver", lambda: (release, (), machine))
    assert reason in obstacle() if reason else obstacle() is None
