"""Damaged lists give rows or a message, never a traceback."""

import gzip
import io
import json
import random
import zipfile

import openpyxl
import pytest

from allograph.core.errors import UserError
from tests.corpus.kit import write
from tests.corpus.layouts.test_lhotse import cut, recording, supervision
from tests.corpus.listings import folder_of, listed

ROUNDS = 80
PIECES = [
    *(b"\0", b"\xff", b'"', b"\n", b"\t", b",", b"|", b"-", b"[", b"{", b"}", b"../", b"~x/", b"\\ud800", b"null"),
    *(b"NaN", b"1e999", b"9" * 5000, "ж".encode() * 200, "²".encode(), b"file:", b"[]", b" ", b":"),
]
TABLE = "path,text,speaker,start_ms,end_ms,channel,lang,tier\n" + "".join(
    f'a.wav,"word, {n}",ann,{n}00,"1,{n}00",{n % 2},cs,tx\n' for n in range(4)
)
NEMO = json.dumps({"audio_filepath": "a.wav", "offset": 1, "duration": 2.5, "channel_selector": 0, "text": "word"})
CORPORA = {
    "csv": {"manifest.csv": TABLE},
    "gzip": {"manifest.csv.gz": gzip.compress(TABLE.encode(), mtime=0)},
    "json lines": {"manifest.jsonl": f"{NEMO}\n{NEMO}\n"},
    "json": {"manifest.json": f"[{NEMO},\n{NEMO}]"},
    "no header": {"metadata.csv": "a|2 hens|two hens\nb|a gate|a gate\n"},
    "export": {"a.txt": "tmin\ttier\ttext\ttmax\n0\ttx\tone\t0:01.5\n2\tty\ttwo\t3\n"},
    "bare export": {"a.txt": "tx\tann\t00:00:01.000\t1000\t00:00:02.000\t2000\tone\ta.eaf\n"},
    "common voice": {"train.tsv": "client_id\tpath\tsentence\tlocale\nc\ta.wav\tword\tcs\nd\tb.wav\tmore\tcs\n"},
    "spontaneous": {
        "ss-corpus-cs.tsv": "audio_file\ttranscription\tvotes\tsplit\na.wav\tword\t1\ttrain\nb.wav\tno\t0\t\n"
    },
    "kaldi": {
        "wav.scp": "a sox a.wav -t wav - remix 1 |\nb ffmpeg -i b.wav -map_channel 0.0.1 - |\n",
        "segments": "u a 0 1.5 0\nv b 1 -1\n",
        "text": "u word\nv more\n",
    },
    "stm": {"talk.stm": "a 1 ann 0 1.5 <o,f0,female> word\nb B ben 2 3 more\n"},
    "librispeech": {"1-2.trans.txt": "a WORD\nb MORE\n"},
    "lhotse": {"supervisions.jsonl": json.dumps(supervision("a")), "recordings.jsonl": json.dumps(recording())},
    "cuts": {"cuts.jsonl": json.dumps(cut(supervision("a", language="English")))},
}


def mutated(content: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 3, 10])
        content = content[:start] + rng.choice([*PIECES, b"", content[start:end] * 2]) + content[end:]
    return content[: rng.randrange(len(content) + 1)] if rng.random() < 0.1 else content


def gives_rows(folder) -> bool:
    try:
        found = listed(folder)
    except UserError as error:
        assert str(error).endswith(".")
        return False
    for row in found.kept:
        row.store.fetch(row.audio)
        assert all(time is None or 0 <= time < 1e10 for time in (row.start, row.end))
        f"{row.text}{row.speaker}{row.id}".encode()
    return bool(found.kept)


@pytest.mark.parametrize("kind", CORPORA)
def test_a_damaged_list_gives_rows_or_a_message(tmp_path, kind):
    files = {name: text if isinstance(text, bytes) else text.encode() for name, text in CORPORA[kind].items()}
    assert gives_rows(folder_of(folder_of(tmp_path, ["a.wav", "b.wav", "call.wav"]), files))
    rng = random.Random(kind)
    for _ in range(ROUNDS):
        name = rng.choice(list(files))
        gives_rows(folder_of(tmp_path, files | {name: mutated(files[name], rng)}))


def test_a_damaged_workbook_gives_rows_or_a_message(tmp_path):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in (["path", "text", "start", "end"], ["a.wav", "word", 1, 2.5]):
        book.active.append(row)
    book.save(saved)
    assert gives_rows(write(tmp_path / "m.xlsx", saved.getvalue()))
    rng = random.Random(0)
    for _ in range(ROUNDS // 4):
        with zipfile.ZipFile(saved) as source, zipfile.ZipFile(tmp_path / "m.xlsx", "w") as target:
            for name in source.namelist():
                target.writestr(name, mutated(source.read(name), rng) if "sheet1" in name else source.read(name))
        gives_rows(tmp_path / "m.xlsx")
