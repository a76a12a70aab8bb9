import io
import json
import re
import shutil
import sys

import numpy as np
import pytest
import soundfile

from allograph.annotation import files
from allograph.editor import server
from allograph.editor.guard import STATIC, WORDS
from allograph.editor.tasks import Learning
from tests.editor.kit import DRAFTS, SECRET, save_sound, save_tiers, serving, stored, until


def rows(client):
    names = client.get("/api/folder").json()["recordings"]
    return {row["name"]: row for row in client.ask("summaries", names=names)["summaries"]}


def heard(client, name, start, end):
    return soundfile.read(
        io.BytesIO(client.get("/api/sound", params={"name": name, "start": start, "end": end}).content)
    )


@pytest.mark.parametrize("path", ["/", "/static/main.js", "/api/folder", "/api/sound?name=story.wav&start=0&end=1"])
def test_nothing_is_served_without_the_secret(client, path):
    assert client.get(path).status_code == 200
    for cookie in ("", f"allograph-{client.port}=wrong", f"allograph-1={SECRET}"):
        assert client.get(path, headers={"Cookie": cookie}).status_code == 403


def test_only_the_right_link_sets_the_cookie(client):
    del client.headers["Cookie"]
    wrong = client.get("/", params={"secret": "ñ"})
    assert (wrong.status_code, "set-cookie" in wrong.headers) == (403, False)
    assert "HttpOnly; SameSite=Strict" in client.get(client.link).headers["set-cookie"]
    assert client.get("/api/folder").status_code == 200


def test_the_secret_is_not_enough_from_another_host_origin_or_folder(client, story):
    others = [{"Host": f"example.org:{client.port}"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}]
    for headers in [*others, {"X-Folder": "another"}]:
        assert client.post(f"/api/cancel?secret={SECRET}", json={}, headers=headers).status_code == 403
    assert client.get("/api/folder", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    del client.headers["Origin"]
    assert client.post("/api/cancel", json={}).status_code == 403


def test_nothing_outside_the_folder_is_served_or_written(client, folder, tmp_path):
    outside = save_sound(tmp_path / "private/secret.wav", 1)
    theirs = save_tiers(outside.with_suffix(".eaf"), {"tx": [(0, 1, "private words")]})
    before = theirs.read_bytes()
    (folder / "link.wav").symlink_to(outside)
    (folder / "linked").symlink_to(outside.parent)
    save_sound(folder / "own.wav", 1).with_suffix(".eaf").symlink_to(theirs)
    for name in ("../private/secret.wav", str(outside), "link.wav", "linked/secret.wav", "story.eaf", "a\0.wav"):
        assert client.get("/api/sound", params={"name": name, "start": 0, "end": 1}).status_code in (400, 404)
        assert client.post("/api/open", json={"name": name}).status_code in (400, 404)
    for route, body in (("open", {}), ("changes", {"count": 1, "changes": []})):
        assert client.post(f"/api/{route}", json={"name": "own.wav", **body}).json()["key"] == "outside"
    assert client.get("/static/%2e%2e/server.py").status_code == 404
    assert "private" not in client.get("/api/vocabulary").json()["words"]
    assert {name for name, row in rows(client).items() if "error" not in row} == {"story.wav"}
    assert (theirs.read_bytes(), len(list(outside.parent.iterdir()))) == (before, 2)


def test_a_folder_whose_own_files_would_go_elsewhere_is_refused(folder, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (folder / ".allograph").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ValueError, match="outside this folder"), serving(folder):
        pass
    assert not list((tmp_path / "elsewhere").iterdir())


def test_an_upload_replaces_nothing_and_has_a_limit(client, folder, monkeypatch):
    def add(name, content):
        return client.put("/api/upload", params={"name": name}, content=content).json().get("key")

    sound, before = (folder / "story.wav").read_bytes(), set(folder.iterdir())
    assert [add(name, b"x") for name in ("story.wav", "Story.mp3")] == ["nameTaken"] * 2
    assert {add(name, b"x") for name in ("../a.wav", "a\\b.wav", ".a.wav", "story.eaf", "")} == {"notAudio"}
    assert add("čaj.wav", sound) is None
    monkeypatch.setattr(server, "UPLOAD_LIMIT", 100)
    assert add("stated.wav", bytes(101)) == add("unstated.wav", iter([bytes(60)] * 2)) == "tooLarge"
    assert set(folder.iterdir()) - before == {folder / "čaj.wav"}
    assert (folder / "čaj.wav").read_bytes() == (folder / "story.wav").read_bytes() == sound


def test_a_request_that_makes_no_sense_changes_nothing(client, story):
    line, before = client.lines()[0], story.read_bytes()
    for fields in ({"end": 0.5}, {"start": -1}, {"state": "aligned"}, {"text": "a\0"}):
        change = {"id": "a", "before": line, "after": line | fields}
        assert (
            client.post("/api/changes", json={"name": "story.wav", "count": 1, "changes": [change]}).status_code == 400
        )
    assert client.post("/api/changes", content=b"[1").status_code == 400
    assert story.read_bytes() == before


def test_a_file_that_cannot_be_read_is_listed_with_its_cause(client, folder):
    (folder / "tape 10.wav").write_bytes(b"not sound" * 20)
    save_sound(folder / "tape 2.wav", 1).with_suffix(".eaf").write_text("<ANNOTATION_DOCUMENT")
    client.change(client.lines()[0], state="checked")
    listed = rows(client)
    assert list(listed) == ["story.wav", "tape 2.wav", "tape 10.wav"]
    assert (listed["story.wav"]["seconds"], listed["story.wav"]["checked"]) == (14, pytest.approx(0.25))
    assert listed["tape 2.wav"]["error"]["message"].startswith("tape 2.eaf is not readable XML")
    assert listed["tape 10.wav"]["error"]["message"].startswith("tape 10.wav is damaged")


@pytest.mark.parametrize(("name", "rate"), [("a.wav", 44100), ("a.mp3", 16000), ("a.ogg", 16000)])
def test_a_stretch_is_the_sound_at_that_time(client, folder, name, rate):
    save_tiers(save_sound(folder / name, 8, 44100).with_suffix(".eaf"), {"tx": [(1, 2, "kaypi")]})
    assert client.ask("open", name=name)["seconds"] == pytest.approx(8, abs=0.06)
    samples, served_rate = heard(client, name, 6, 6.5)
    assert (served_rate, len(samples)) == (rate, rate // 2)
    assert np.abs(np.fft.rfft(samples)).argmax() * 2 == pytest.approx(200 + 50 * 6.25, abs=12)
    assert len(heard(client, name, 20, 21)[0]) == 0


def test_peaks_show_where_the_sound_is_and_follow_a_changed_file(client, folder):
    client.lines()
    soundfile.write(folder / "story.wav", np.r_[np.zeros(8000), np.full(1600, 0.1), np.zeros(6400)], 16000)
    client.lines()
    assert list(client.get("/api/peaks", params={"name": "story.wav"}).content) == [0] * 50 + [174] * 10 + [0] * 40


def test_speech_with_no_transcript_is_cut_into_empty_lines(tmp_path):
    from allograph.corpus.layouts.demo import spoken_sentences

    spoken, _ = spoken_sentences("en", ["m3"] * 3, tmp_path, 60)
    clips = [np.pad(soundfile.read(tmp_path / file)[0], (22050, 0)) for file, *_ in spoken]
    (tmp_path / "new").mkdir()
    soundfile.write(tmp_path / "new/tape.wav", np.concatenate(clips), 22050)
    with serving(tmp_path / "new") as client:
        lines = client.lines("tape.wav")
        starts = np.cumsum([1, *(len(clip) / 22050 for clip in clips[:-1])])
        assert [line["start"] for line in lines] == pytest.approx(starts, abs=0.3)
        client.change(lines[1], name="tape.wav", text="kaypi", state="checked")
    assert stored(tmp_path / "new/tape.eaf") == [("", "empty"), ("kaypi", "checked"), ("", "empty")]


def test_subtitles_beside_a_recording_become_its_lines_and_stay_as_they_are(client, folder):
    cues = "1\n00:00:01,000 --> 00:00:02,000\nkaypi mana\n\n2\n00:00:03,000 --> 00:00:04,000\nari\n"
    save_sound(folder / "film.wav", 5).with_suffix(".srt").write_text(cues)
    assert [(line["start"], line["text"]) for line in client.lines("film.wav")] == [(1, "kaypi mana"), (3, "ari")]
    assert (folder / "film.srt").read_text() == cues


def test_an_elan_file_of_another_name_and_clock_is_found_by_its_link(client, folder):
    audio = save_sound(folder / "media/ZOOM0001.wav", 6)
    path = save_tiers(folder / "the fox.eaf", {"tx": [(1, 2, "atuk")]}, audio, origin=2500)
    client.get("/api/folder")
    [line] = client.lines("media/ZOOM0001.wav")
    assert (line["start"], line["end"]) == (3.5, 4.5)
    client.change(line, name="media/ZOOM0001.wav", end=5)
    assert [segment[:3] for segment in files.read(path).segments] == [(1, 2.5, "atuk")]
    assert not audio.with_suffix(".eaf").exists()


def test_words_and_letters_are_offered_from_checked_lines_only(client):
    client.change(client.lines()[0], text="Ñuka ʔaŋ ñuka дом қай", state="checked")
    offered = client.get("/api/vocabulary").json()
    assert offered["words"] == {"ñuka": 2, "ʔaŋ": 1, "дом": 1, "қай": 1}
    assert sorted(offered["letters"]) == sorted("ñʔŋқ")


@pytest.mark.parametrize("format", ["srt", "vtt", "TextGrid"])
def test_an_export_has_every_line(client, tmp_path, format):
    client.lines()
    path = tmp_path / f"exported.{format}"
    path.write_bytes(client.get("/api/export", params={"name": "story.wav", "format": format}).content)
    assert [text for text, _ in stored(path) if text] == DRAFTS


def test_a_moved_folder_remembers_where_one_stopped(folder, tmp_path):
    with serving(folder) as client:
        client.ask("place", name="story.wav", at=7)
    with serving(shutil.move(folder, tmp_path / "moved")) as client:
        listing = client.get("/api/folder").json()
    assert (listing["last"], listing["places"]) == ("story.wav", {"story.wav": 7})


def learning_by(script, tmp_path, monkeypatch):
    """A round in which a shell script stands in for `allograph update`."""
    (tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    learning = Learning(tmp_path)
    learning.start("qu", [])
    return learning


def test_learning_shows_its_progress_and_can_be_cancelled(tmp_path, monkeypatch):
    progress = {"step": "Training", "done": 0.4, "seconds_left": 90}
    learning = learning_by(f"echo '{json.dumps(progress)}' >&2; exec sleep 600", tmp_path, monkeypatch)
    until(lambda: learning.running == progress | {"cancelling": False})
    learning.cancel()
    until(lambda: not learning.running)
    assert learning.outcome == {"cancelled": True}


def test_learning_that_fails_gives_the_cause(tmp_path, monkeypatch):
    learning = learning_by("echo 'Error: The disk is full.' >&2; exit 1", tmp_path, monkeypatch)
    until(lambda: not learning.running)
    assert learning.outcome == {"error": "Error: The disk is full."}


def test_the_table_of_words_is_whole_in_each_language_and_has_no_unused_row():
    code = "".join(
        path.read_text(encoding="utf-8") for path in STATIC.parent.rglob("*") if path.suffix in (".js", ".py")
    )
    assert set(re.findall(r'\b(?:t|Refusal)\("(\w+)"', code)) <= WORDS.keys()
    for key, row in WORDS.items():
        if key != "about":
            assert re.search(rf"\b{key.split()[0]}\b", code), key
            assert row.keys() == WORDS["languageName"].keys(), key
            assert len({frozenset(re.findall(r"\{(\w+)\}", str(text))) for text in row.values()}) == 1, key
