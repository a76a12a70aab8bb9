"""Parquet, saved data sets and the Hub, through the real `datasets` library."""

import io
import itertools
import socket
import tarfile
import threading
import zipfile

import datasets
import huggingface_hub
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from huggingface_hub import HfFileSystem

from allograph.core.errors import UserError
from allograph.core.storage import read_yaml
from allograph.corpus.card import read_card
from allograph.corpus.discovery.survey import open_source
from tests.corpus.kit import CARDS, pitch, take, texts, tone, write, write_tone
from tests.corpus.listings import listed
from tests.corpus.stand_in_hub import COMMIT, StandInHub

NAMES = itertools.count()


def wav(hertz, seconds=0.5):
    buffer = io.BytesIO()
    noise = np.random.default_rng(hertz).normal(0, 0.01, round(seconds * 16_000))
    soundfile.write(buffer, tone(seconds, hertz) + noise, 16_000, format="WAV")
    return buffer.getvalue()


def table(numbers, text="text", speaker="speaker_id"):
    """Sorted by speaker, with the decoys of real data sets: a path on another disk, and times in the uncut source."""
    return pa.Table.from_pylist(
        [
            {"path": f"/gone/{n}.wav", "audio": {"bytes": wav(200 + 10 * n), "path": f"{n}.wav"}}
            | {text: f"tone {200 + 10 * n}", speaker: n // 10, "begin_time": 60.0, "end_time": 60.5}
            for n in numbers
        ]
    )


def parquet(numbers, **columns):
    buffer = io.BytesIO()
    pq.write_table(table(numbers, **columns), buffer, row_group_size=10)
    return buffer.getvalue()


def readme(config, splits):
    files = ", ".join(f"{{split: {split}, path: '{config}/{split}-*'}}" for split in splits)
    return f"---\nconfigs:\n- config_name: {config}\n  data_files: [{files}]\n---\n".encode()


def repository(config="cs", splits=(("train", range(20)), ("validation", [20]), ("test", [21])), **columns):
    files = {f"{config}/{split}-00000.parquet": parquet(numbers, **columns) for split, numbers in splits}
    return files | {"README.md": readme(config, [split for split, _ in splits])}


def opened(card, lang="en"):
    return listed(card, lang, **read_yaml(card))


def assert_each_clip_has_its_own_audio(corpus, out):
    assert corpus.clips
    assert all(f"tone {pitch(clip.waveform()):.0f}" == clip.text for clip in corpus.clips)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = StandInHub()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    resolve = socket.getaddrinfo

    def only_the_stand_in(host, port, *arguments, **options):
        assert (host, port) == server.server_address, "a test tried to leave the stand-in"
        return resolve(host, port, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_the_stand_in)
    monkeypatch.setattr("time.sleep", lambda _: None)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("HF_TOKEN", raising=False)
    for name, value in {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_TOKEN_PATH": str(tmp_path / "no-token"),
        "HF_HUB_OFFLINE": False,
    }.items():
        monkeypatch.setattr(huggingface_hub.constants, name, value)
    monkeypatch.setattr(datasets.config, "HF_ENDPOINT", server.url)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def publish(hub, tmp_path):
    def card_for(files, more=""):
        name = f"lab/speech{next(NAMES)}"
        hub.repositories[name] = files
        return write(tmp_path / "card.yaml", f"hub: {name}\n{more}")

    return card_for


def test_a_folder_of_parquet_files_gives_splits_speakers_and_audio(tmp_path):
    for name, content in repository().items():
        write(tmp_path / "set" / name, content)
    corpus = take(tmp_path / "set", tmp_path / "out")
    assert {name: (s["clips"], s["speakers"]) for name, s in corpus.summary["splits"].items()} == {
        "train": (20, 2),
        "valid": (1, 1),
        "test": (1, 1),
    }
    assert_each_clip_has_its_own_audio(corpus, tmp_path / "out")


def test_parquet_files_of_several_configs_are_not_mixed(tmp_path):
    for config in ("cs", "de"):
        write(tmp_path / f"data/{config}/train-00000.parquet", parquet([1]))
    with pytest.raises(UserError, match="data/cs, data/de"):
        take(tmp_path)


def test_parquet_cells_may_hold_links_samples_or_nothing(tmp_path):
    write_tone(tmp_path / "clips/a.wav")
    cells = [{"path": "clips/a.wav"}, {"array": tone(rate=8000).tolist(), "sampling_rate": 8000}, None]
    pq.write_table(pa.table({"audio": cells, "sentence": ["link", "samples", "none"]}), tmp_path / "a.parquet")
    corpus = take(tmp_path / "a.parquet")
    assert {clip.text: clip.seconds for clip in corpus.clips} == {"link": 0.5, "samples": 0.5}
    assert corpus.summary["dropped"] == {"missing audio": 1}


def test_a_damaged_parquet_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"a\.parquet is not a readable"):
        take(write(tmp_path / "a.parquet", parquet([1])[:-20]))


def test_a_saved_dataset_is_read(tmp_path):
    parts = {"train": range(5), "dev": [5], "test": [6]}
    saved = {name: datasets.Dataset(table(n)).cast_column("audio", datasets.Audio()) for name, n in parts.items()}
    datasets.DatasetDict(saved).save_to_disk(tmp_path / "set")
    corpus = take(tmp_path / "set", tmp_path / "out")
    assert (corpus.summary["layout"], texts(corpus, "valid")) == ("saved_dataset", ["tone 250"])
    assert_each_clip_has_its_own_audio(corpus, tmp_path / "out")


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize(
    ("name", "config", "splits", "columns"),
    [
        ("fleurs", "cs_cz", "train validation test", {"text": "raw_transcription", "speaker": "gender"}),
        ("zeroth-korean", "default", "train test", {}),
        ("librispeech", "clean", "train.100 validation test", {}),
        ("ascend", "main", "train validation test", {"text": "transcription", "speaker": "original_speaker_id"}),
        ("earnings22", "chunked", "test", {"text": "transcription", "speaker": "file_id"}),
        ("gigaspeech", "xs", "train validation test", {"speaker": "source"}),
    ],
)
def test_shipped_cards_read_local_parquet_with_the_published_columns(tmp_path, name, config, splits, columns):
    parts = [(split, range(3 * n, 3 * n + 3)) for n, split in enumerate(splits.split())]
    for file, content in repository(config, parts, **columns).items():
        write(tmp_path / "copy" / file, content)
    lines = (CARDS / f"{name}.yaml").read_text(encoding="utf-8").splitlines()
    card = write(tmp_path / "card.yaml", "\n".join("hub: copy" if line.startswith("hub:") else line for line in lines))
    corpus = take(card, lang="cs")
    assert (list(corpus.summary["splits"]), len(corpus.clips)) == (["train", "valid", "test"], 3 * len(parts))


def test_a_card_maps_language_and_splits_and_the_revision_is_recorded(publish, tmp_path):
    parts = [("train", [0]), ("extra", [1]), ("dev", [2]), ("clean", [3]), ("noisy", [4]), ("other", [5])]
    splits = "splits: {train: train+extra, valid: dev, test: clean, test_noisy: noisy}"
    card = publish(repository("sv_se", parts), f"config: {{sv: sv_se}}\n{splits}")
    corpus = take(card, tmp_path / "out", lang="sv-SE")
    assert [clip.split for clip in corpus.clips] == ["train", "train", "valid", "test", "test_noisy"]
    assert COMMIT in corpus.summary["notes"][0]
    assert "split other" in opened(card, "sv-SE").unread
    assert_each_clip_has_its_own_audio(corpus, tmp_path / "out")


def test_a_pipeline_stays_on_the_commit_that_it_first_read(hub, publish, tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    card = publish(repository(), "revision: main")
    first = opened(card, "cs").texts
    hub.unavailable = "/main"
    assert opened(card, "cs").texts == first


def test_a_budget_downloads_a_fraction_and_still_samples_many_speakers(hub, publish):
    files = repository(splits=[("train", range(400)), ("validation", [400]), ("test", [401])])
    card = publish(files)
    small = take(card, train_clips=15)
    assert hub.bytes_sent < 0.2 * sum(map(len, files.values()))
    assert small.summary["splits"]["train"]["speakers"] == 5
    assert set(texts(small)) < set(texts(take(card, train_seconds=12.0)))


@pytest.mark.slow
def test_an_audiofolder_on_the_hub_fetches_only_the_chosen_files(hub, publish, tmp_path):
    files = {f"train/{n}.wav": wav(200 + 10 * n) for n in range(30)}
    lines = "".join(f"{n}.wav,tone {200 + 10 * n}\n" for n in range(30))
    card = publish(files | {"train/metadata.csv": f"file_name,text\n{lines}".encode()})
    assert_each_clip_has_its_own_audio(take(card, tmp_path / "out", train_clips=2), tmp_path / "out")
    assert hub.bytes_sent < 10 * len(wav(200))


def test_a_webdataset_is_read_and_fetched_once(hub, publish, tmp_path):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for hertz in range(200, 260, 10):
            for name, content in ((f"{hertz}.wav", wav(hertz)), (f"{hertz}.txt", f"tone {hertz}".encode())):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    card = publish({"train-0.tar": buffer.getvalue()})
    take(card)
    sent = hub.bytes_sent
    corpus = take(card, tmp_path / "out")
    assert len(corpus.clips) == 6
    assert hub.bytes_sent == sent
    assert_each_clip_has_its_own_audio(corpus, tmp_path / "out")


def test_a_hub_table_cannot_link_to_files_on_this_machine(publish, tmp_path):
    buffer = io.BytesIO()
    pq.write_table(pa.table({"audio": [str(write_tone(tmp_path / "private.wav"))], "text": ["a"]}), buffer)
    assert take(publish({"train.parquet": buffer.getvalue()})).summary["dropped"] == {"missing audio": 1}


def test_a_connection_that_drops_once_changes_nothing(hub, publish, monkeypatch, tmp_path):
    card = publish(repository())
    expected = take(card).summary
    monkeypatch.setenv("ALLOGRAPH_CACHE", str(tmp_path / "empty"))
    hub.breaks_after, hub.breaks_left = hub.bytes_sent + 250_000, 1
    assert take(card).summary == expected
    assert hub.breaks_left == 0


def test_a_connection_that_stays_broken_stops_the_run_instead_of_shrinking_the_corpus(hub, publish):
    hub.breaks_after = 250_000
    with pytest.raises(UserError, match="connection broke"):
        take(publish(repository()))


def test_no_network_says_how_to_work_offline(hub, publish):
    card = publish(repository())
    hub.shutdown()
    hub.server_close()
    with pytest.raises(UserError, match=r"cannot be reached.*work offline"):
        take(card)


def test_a_gated_set_asks_for_the_token_and_then_uses_it(hub, publish, monkeypatch):
    card, hub.token = publish(repository()), "stand-in"
    with pytest.raises(UserError, match=r"is gated.*HF_TOKEN"):
        take(card)
    monkeypatch.setenv("HF_TOKEN", "stand-in")
    assert len(take(card).clips) == 22


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("config: de", "one of these as `config` in the card: cs"),
        ("config: {de: de_de}", 'no config for lang "en"'),
        ("columns: {text: sentence}", 'no column "sentence"; it has: path, audio, text'),
        ("splits: {train: 'train[:80%]'}", "use: train, validation, test. For a part of a split"),
        ("revision: v9", "no such revision"),
    ],
)
def test_a_card_that_does_not_fit_the_set_says_what_would(publish, more, message):
    with pytest.raises(UserError, match=message):
        take(publish(repository(), more))


def test_an_unknown_or_script_only_set_says_what_to_do(hub, tmp_path):
    hub.repositories["lab/old"] = {"README.md": b"", "old.py": b"raise SystemExit"}
    with pytest.raises(UserError, match=r"loading script.*refs/convert/parquet"):
        take(write(tmp_path / "card.yaml", "hub: lab/old"))
    with pytest.raises(UserError, match="is not on the Hub, or is private"):
        take(write(tmp_path / "card.yaml", "hub: lab/absent"))


def test_the_size_is_told_first_and_nothing_is_fetched_twice(hub, publish, capsys):
    files = repository()
    card = publish(files)
    take(card, train_clips=5)
    size = sum(map(len, files.values())) / 1e6
    assert f"at most {size:.1f} MB will be fetched, in 4 row groups of up to 0.2 MB" in capsys.readouterr().err
    sent = hub.bytes_sent
    assert len(take(card).clips) == 22
    assert hub.bytes_sent == sent


@pytest.mark.parametrize("revision", ["refs/convert/parquet", COMMIT])
def test_the_hubs_conversion_is_read_for_one_language(publish, revision, capsys):
    files = {"cs/partial-train/0000": [0], "cs/partial-train/0001": [1], "cs/test/0000": [2], "de_de/train/0000": [3]}
    card = publish({f"{name}.parquet": parquet(numbers) for name, numbers in files.items()}, f"revision: {revision}")
    czech = opened(card, "cs")
    assert [(row.split, row.text) for row in czech.kept] == [
        ("train", "tone 200"),
        ("train", "tone 210"),
        ("test", "tone 220"),
    ]
    assert "only the first 5 GB of train" in czech.notes
    assert "Warning: The Hub converted only" in capsys.readouterr().err
    assert opened(card, "de").texts == ["tone 230"]
    with pytest.raises(UserError, match="one of these as `config` in the card: cs, de_de"):
        opened(card, "fr")


def linking(*links):
    buffer = io.BytesIO()
    pq.write_table(pa.table({"audio": links, "text": [f"tone {200 + 10 * n}" for n in range(len(links))]}), buffer)
    return buffer.getvalue()


def test_linked_audio_is_found_in_files_and_in_archives(publish, tmp_path):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("b.wav", wav(210))
    links = linking("x/a.wav", "zip://b.wav::x/more.zip", "x/absent.wav", "zip://absent.wav::x/more.zip")
    corpus = take(
        publish({"train.parquet": links, "x/a.wav": wav(200), "x/more.zip": buffer.getvalue()}), tmp_path / "out"
    )
    assert (len(corpus.clips), corpus.summary["dropped"]) == (2, {"missing audio": 2})
    assert_each_clip_has_its_own_audio(corpus, tmp_path / "out")


def test_a_listing_that_stays_unavailable_is_not_missing_audio(hub, publish):
    card = publish({"train.parquet": linking("x/a.wav"), "x/a.wav": wav(200)})
    (row,) = opened(card).kept
    HfFileSystem(endpoint=hub.url).invalidate_cache()
    hub.unavailable = "/tree/.*/x"
    with pytest.raises(UserError, match="keeps answering 503"):
        row.store.fetch(row.audio)
    hub.unavailable = "/tree/"
    with pytest.raises(UserError, match="keeps answering 503"):
        take(publish(repository()))


@pytest.mark.parametrize("files", [None, {"README.md": b""}])
def test_withdrawn_common_voice_points_to_a_release(hub, tmp_path, files):
    hub.repositories["mozilla-foundation/common_voice_17_0"] = files
    with pytest.raises(UserError, match=r"withdrawn.*Mozilla Data Collective") as refusal:
        take(write(tmp_path / "card.yaml", "hub: mozilla-foundation/common_voice_17_0\nconfig: cs"))
    assert "HF_TOKEN" not in str(refusal.value)


@pytest.mark.parametrize(("private", "gated"), [(False, False), (True, False), (False, "auto"), (False, "manual")])
def test_only_a_set_that_anyone_can_download_is_public(hub, publish, tmp_path, private, gated):
    card, hub.private, hub.gated = publish(repository()), private, gated
    _, listing = open_source(read_card(card), card, "cs", tmp_path)
    assert listing.public == any("lab/" in note for note in listing.notes) == (not private and not gated)


def test_parquet_rows_that_link_to_one_recording_need_times(tmp_path):
    with pytest.raises(UserError, match="different texts for one recording, story"):
        listed(write(tmp_path / "a.parquet", linking("story.wav", "story.wav")))
