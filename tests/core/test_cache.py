import os
import subprocess
import sys
import time

import pytest

from allograph.cli import main
from allograph.core import cache, import_closure
from allograph.core.errors import UserError


def aged(path, days):
    os.utime(path, (time.time() - days * 86400,) * 2)
    return path


def array(folder, name, days):
    (folder / name).write_bytes(bytes(1000))
    return aged(folder / name, days)


def left_by_another(kind, key, days, pid=None):
    """An entry of 1,000 bytes. Its user has ended, unless `pid` names one."""
    folder = cache.entry(kind, key)
    array(folder, "a.features", days)
    (user,) = (folder / cache.MARK).iterdir()
    if pid:
        user.rename(user.with_name(user.name.replace(str(os.getpid()), str(pid), 1)))
    else:
        user.unlink()
    aged(folder / cache.MARK, days)
    return aged(folder, days)


@pytest.mark.parametrize("kind", ["features", "transcripts", "checkpoints"])
def test_nothing_without_the_mark_is_ever_deleted(kind, monkeypatch, capsys):
    monkeypatch.setenv("ALLOGRAPH_CACHE_GB", "0")
    ours = left_by_another(kind, "ours", 30)
    theirs = []
    for name in ("thesis", "0123456789abcdef01234567"):
        (ours.parent / name).mkdir()
        theirs.append(array(ours.parent / name, "weights.features", 400))
        aged(ours.parent / name, 400)
    (ours / "link").symlink_to(theirs[0].parent)
    assert not cache.remove(theirs[0].parent)
    cache.remove_idle(kind)
    cache.trim(kind)
    assert main(["cache", "--clear"]) == 0
    assert not ours.exists()
    assert all(path.exists() for path in theirs)
    said = capsys.readouterr().err
    assert "0123456789abcdef01234567" in said
    assert "thesis" not in said


def test_idle_entries_go_unless_their_process_still_runs():
    ended = subprocess.Popen([sys.executable, "-S", "-c", ""])
    ended.wait()
    for key, days, pid in [("new", 13, None), ("old", 15, None), ("killed", 15, ended.pid), ("busy", 15, os.getppid())]:
        left_by_another("checkpoints", key, days, pid)
    cache.remove_idle("checkpoints")
    assert main(["cache", "--clear", "features"]) == 0
    busy, new = cache.entries("checkpoints")
    assert (busy.name, new.name) == ("busy", "new")
    assert not cache.remove(busy)


def test_the_least_recently_used_go_first_and_what_is_needed_stays(monkeypatch):
    oldest, newest = left_by_another("features", "oldest", 9), left_by_another("features", "newest", 1)
    mine = cache.entry("features", "mine")
    needed, other_corpus = array(mine, "needed.features", 20), array(mine, "other.features", 5)
    encoder = array(mine, "encoder.safetensors", 20)
    everything = [oldest, other_corpus, newest, needed, encoder]
    for limit, kept in [(5500, 5), (4500, 4), (3500, 3), (0, 2)]:
        monkeypatch.setenv("ALLOGRAPH_CACHE_GB", str(limit / 1e9))
        cache.evict("features", -cache.room("features"), needed.__eq__)
        assert [path for path in everything if path.exists()] == everything[-kept:]


@pytest.mark.parametrize("limit", ["20GB", "-1", "nan"])
def test_a_limit_that_is_no_size_is_refused(monkeypatch, limit):
    monkeypatch.setenv("ALLOGRAPH_CACHE_GB", limit)
    with pytest.raises(UserError, match="ALLOGRAPH_CACHE_GB"):
        cache.trim("features")


def test_a_code_digest_follows_imports_tables_data_files_and_libraries(tmp_path, monkeypatch):
    package = tmp_path / "allograph"
    (package / "room").mkdir(parents=True)
    sources = {
        "top.py": "def run():\n    from allograph.room import near\nTABLE = {'x': 'allograph.named:Class'}\n",
        "room/near.py": "import numpy\nimport allograph.far\nPAGE = 'page.html'\n",
        **dict.fromkeys(["room/page.html", "far.py", "named.py", "room/unrelated.py"], ""),
    }
    for name, text in sources.items():
        (package / name).write_text(text)
    monkeypatch.setattr(import_closure, "PACKAGE", package)
    digest = cache.code_digest.__wrapped__
    for name, text in sources.items():
        before = digest("allograph.top")
        (package / name).write_text(f"{text}# {name}\n")
        assert (digest("allograph.top") != before) == ("unrelated" not in name), name
    before = digest("allograph.top")
    monkeypatch.setattr(cache.metadata, "version", lambda _: "99")
    assert digest("allograph.top") != before
