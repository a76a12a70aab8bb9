import gzip
import json

import pytest

from allograph.core.errors import UserError
from tests.corpus.listings import folder_of, listed


def packed(*items):
    return gzip.compress("".join(json.dumps(item) + "\n" for item in items).encode())


def recording(name="r", source="call.wav", kind="file", channels=(0, 1), **more):
    return {"id": name, "sources": [{"type": kind, "channels": channels, "source": source}], "duration": 9} | more


def supervision(text, name="r", **more):
    return {"id": text, "recording_id": name, "start": 1, "duration": 2, "channel": 0, "text": text} | more


def cut(*supervisions):
    return {"id": "c", "start": 4, "type": "MonoCut", "recording": recording(), "supervisions": supervisions}


def test_supervisions_give_splits_times_channels_speakers_and_languages(tmp_path):
    parts = {
        "train": supervision("left", speaker="A", language="English"),
        "dev": supervision("right", channel=1, language="cs"),
    }
    for part, item in parts.items():
        files = {"supervisions": packed(item), "recordings": packed(recording()), "cuts": packed(cut(item))}
        folder_of(tmp_path, {f"manifests/calls_{kind}_{part}.jsonl.gz": content for kind, content in files.items()})
    found = listed(folder_of(tmp_path, ["call.wav"]))
    assert [(row.split, row.start, row.end, row.channel, row.speaker, row.lang) for row in found.kept] == [
        ("valid", 1, 3, 1, None, "cs"),
        ("train", 1, 3, 0, "A", "en"),
    ]
    assert set(found.unread.values()) == {"the supervisions were read instead"}


def test_times_in_a_cut_count_from_its_start(tmp_path):
    mixed = {"id": "m", "type": "MixedCut", "tracks": []}
    found = listed(folder_of(tmp_path, {"any.jsonl.gz": packed(cut(supervision("a")), mixed)}) / "any.jsonl.gz")
    assert ([(row.start, row.end) for row in found.kept], found.reasons) == ([(5, 7)], ["malformed row"])


def test_audio_that_is_not_a_plain_file_is_refused_and_no_command_is_run(tmp_path):
    recordings = [
        recording("converted", "sph2pipe -f wav -c 2 call.sph", "command", [0]),
        recording("made", f"touch {tmp_path}/ran", "command"),
        recording("remote", "s3://bucket/call.wav", "url"),
        recording("faster", transforms=[{"name": "Speed", "kwargs": {"factor": 1.1}}]),
    ]
    supervisions = [supervision(name, name) for name in ("converted", "made", "remote", "faster", "absent")]
    folder_of(tmp_path, {"supervisions.jsonl.gz": packed(*supervisions)})
    with pytest.raises(UserError, match=r"no recordings\.jsonl\.gz is beside it"):
        listed(tmp_path)
    found = listed(folder_of(tmp_path, {"recordings.json": json.dumps(recordings)}))
    assert [(row.audio, row.channel) for row in found.kept] == [("call.sph", 1)]
    assert found.reasons == ["command in wav.scp", "missing audio", "malformed row", "missing audio"]
    assert not (tmp_path / "ran").exists()
