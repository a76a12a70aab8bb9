"""What download and preprocess write, and what they do again."""

import pickle
import shutil
from types import SimpleNamespace

import datasets
import numpy as np
import pytest

from allograph.audio import store
from allograph.audio.files import read_audio
from allograph.core.errors import UserError
from allograph.core.stages import Paths
from allograph.core.storage import read_jsonl
from allograph.corpus import extraction
from allograph.corpus.clips import open_clips, read_clips
from allograph.corpus.summary import read_summary
from allograph.settings.params import Params
from allograph.settings.run import Run
from stages import download, preprocess
from tests.corpus.kit import manifest, write, write_tone
from tests.corpus.speechlike import corpus, save, tape, utterance
from tests.release.kept import unpack
from tests.workspace import ROOT


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(store, "SHARD_SAMPLES", 40_000)


@pytest.fixture
def opened(monkeypatch):
    names, real = [], extraction.stream_audio
    monkeypatch.setattr(extraction, "stream_audio", lambda path, *rest: names.append(path.name) or real(path, *rest))
    return names


def prepare(source, root, **params):
    run = Run(Params(corpus=str(source), **params), Paths.under(root))
    download.main(run)
    preprocess.main(run)
    return run.paths


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def shards(paths):
    return set((paths.corpus / store.SHARDS).iterdir())


def move_to_dvc_cache(paths, root):
    """As DVC leaves things when it starts the stage again."""
    for shard in shards(paths):
        write(root / ".dvc/cache/files/md5" / shard.stem[:2] / shard.stem[2:], shard.read_bytes())
    shutil.rmtree(root / "data")


def test_outputs_are_the_same_wherever_the_corpus_is_and_the_source_is_untouched(tmp_path):
    manifest(tmp_path / "a", 12)
    (tmp_path / "a/clips/3.wav").unlink()
    before = contents(shutil.copytree(tmp_path / "a", tmp_path / "b"))
    for name in "ab":
        paths = prepare(tmp_path / name, tmp_path / f"out-{name}")
    assert contents(tmp_path / "out-a/data") == contents(tmp_path / "out-b/data")
    assert contents(tmp_path / "b") == before
    assert len(read_clips(paths.corpus)) + len([*read_jsonl(paths.corpus / "dropped.jsonl")]) == 12


def test_samples_are_stored_once_without_loss_and_datasets_reads_them_as_floats(tmp_path):
    path = manifest(tmp_path / "source", 12)
    expected = read_audio(save(tmp_path / "source/clips/2.wav", np.linspace(-1, 1, 100_000)))
    paths = prepare(path, tmp_path)
    shutil.rmtree(tmp_path / "source")
    clips = pickle.loads(pickle.dumps(read_clips(paths.corpus)))
    np.testing.assert_array_equal(next(clip for clip in clips if clip.id == "2").waveform(), expected)
    dataset = datasets.load_from_disk(paths.audio)
    assert dataset.features["waveform"].feature.dtype == "float32"
    for row, clip in zip(dataset, clips, strict=True):
        assert (row["id"], row["split"], row["samples"]) == (clip.id, clip.split, clip.samples)
        np.testing.assert_array_equal(row["waveform"], clip.waveform())
    audio_bytes = sum(shard.stat().st_size - 4 * 65_536 for shard in shards(paths))
    assert audio_bytes == pytest.approx(2 * sum(clip.samples for clip in clips), rel=0.05)
    assert sum(map(len, [*contents(paths.audio).values(), *contents(tmp_path / "cache").values()])) < 20_000


def test_audio_without_transcripts_is_filtered_normalised_and_split(tmp_path):
    for number in range(40):
        write_tone(tmp_path / f"radio/{number}.flac", 0.2 if number else 0.01, 200 + number)
    card = write(tmp_path / "card.yaml", "path: radio\ntranscripts: false")
    dataset = datasets.load_from_disk(prepare(card, tmp_path, preprocess={"normalize": True}).audio)
    assert list(dataset["split"]) == ["train"] * 37 + ["valid"] * 2
    assert np.std(dataset[0]["waveform"]) == pytest.approx(1, abs=1e-3)


def test_dropping_any_clip_changes_only_the_shards_beside_it():
    ids, lengths = list(map(str, range(400))), np.random.default_rng(0).integers(1000, 9000, 400).tolist()

    def groups(ids, lengths):
        return {
            tuple(ids[run.start : run.stop]): sum(lengths[run.start : run.stop])
            for run in store.shard_ranges(ids, lengths)
        }

    before = groups(ids, lengths)
    assert [name for group in before for name in group] == ids and max(before.values()) <= 40_000
    for gone in range(400):
        after = groups(ids[:gone] + ids[gone + 1 :], lengths[:gone] + lengths[gone + 1 :])
        assert sum(size for group, size in after.items() if group not in before) <= 2 * 40_000


def test_an_edit_decodes_only_what_changed_and_takes_the_rest_from_dvc(tmp_path, opened):
    paths = prepare(corpus(tmp_path / "mine", range(40)), tmp_path)
    before = shards(paths)
    move_to_dvc_cache(paths, tmp_path)
    opened.clear()
    save(tmp_path / "mine/5.wav", utterance(500, 0.5))
    prepare(corpus(tmp_path / "mine", range(1, 40)), tmp_path)
    assert opened == ["5.wav"]
    assert len(shards(paths) - before) <= 3 < len(before) / 2
    for clip in read_clips(paths.corpus):
        np.testing.assert_array_equal(clip.waveform(), read_audio(tmp_path / f"mine/{clip.id}.wav"))


def test_an_unlabelled_tape_is_not_decoded_again_either(tmp_path, opened):
    corpus(tmp_path / "mine", range(6))
    save(tmp_path / "tape.wav", tape([utterance(seed, 2.5) for seed in range(100, 109)]))
    card = write(tmp_path / "card.yaml", "sources: [mine, {path: tape.wav, role: unlabelled}]")
    first = contents(prepare(card, tmp_path).corpus)
    opened.clear()
    assert (contents(prepare(card, tmp_path).corpus), opened) == (first, [])


def test_a_download_that_was_stopped_goes_on_and_ends_the_same(tmp_path, opened, monkeypatch):
    source, real = corpus(tmp_path / "mine", range(40)), extraction._run

    def interrupted(task):
        if len(opened) >= 20:
            raise KeyboardInterrupt
        return real(task)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("ALLOGRAPH_WORKERS", "1")
        patch.setattr(extraction, "_run", interrupted)
        prepare(source, tmp_path / "resumed")
    with next(tmp_path.glob("cache/decoded/*/results.jsonl")).open("a") as journal:
        journal.write('\n["cut sh')
    resumed = prepare(source, tmp_path / "resumed")
    assert len(opened) == 40
    monkeypatch.setenv("ALLOGRAPH_CACHE", str(tmp_path / "another cache"))
    assert contents(resumed.corpus) == contents(prepare(source, tmp_path / "whole").corpus)


@pytest.mark.parametrize("in_dvc", [False, True])
def test_a_damaged_shard_is_named_and_made_again(tmp_path, opened, capsys, in_dvc):
    source = corpus(tmp_path / "mine", range(20))
    paths = prepare(source, tmp_path)
    before, clip = contents(paths.corpus), read_clips(paths.corpus)[0]
    with (paths.corpus / clip.path).open("r+b") as shard:
        shard.seek(clip.offset + 100)
        shard.write(b"rot")
    for use in (clip.waveform, lambda: preprocess.main(Run(Params(), paths))):
        with pytest.raises(UserError, match=f"{clip.path} is damaged. Run `dvc repro --force download`"):
            use()
    if in_dvc:
        move_to_dvc_cache(paths, tmp_path)
    opened.clear()
    assert contents(prepare(source, tmp_path).corpus) == before
    assert 0 < len(opened) <= 5 and "is damaged, and is made again" in capsys.readouterr().err
    assert all(store.is_intact(file, file.parent.name + file.name) for file in tmp_path.glob(".dvc/cache/*/*/*/*"))


def test_a_disk_that_is_too_small_is_refused_before_any_work(tmp_path, opened, monkeypatch):
    source = corpus(tmp_path / "mine", range(60))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1_500_000))
    with pytest.raises(UserError, match=r"needs about 2\.0 MB .* which has 1\.5 MB free"):
        prepare(source, tmp_path)
    assert opened == []
    assert len(read_clips(prepare(source, tmp_path, data={"train_seconds": 5}).corpus)) == 22


def test_processes_and_a_dask_cluster_write_what_threads_do(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    source = corpus(tmp_path / "mine", range(20))
    write(source / "3.wav", b"not audio")

    def written(name, **variables):
        with monkeypatch.context() as patch:
            for variable, value in {"ALLOGRAPH_CACHE": str(tmp_path / f"{name} cache"), **variables}.items():
                patch.setenv(variable, value)
            return contents(prepare(source, tmp_path / name).corpus)

    expected = written("threads")
    monkeypatch.setattr(extraction, "_FEWEST_FILES_FOR_PROCESSES", 1)
    assert written("processes", ALLOGRAPH_WORKERS="2", PYTHONPATH=str(ROOT)) == expected
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", **loopback) as cluster:
        assert written("dask", ALLOGRAPH_SCHEDULER=cluster.scheduler_address) == expected
        assert cluster.scheduler.n_tasks > 0
    with pytest.raises(UserError, match='ALLOGRAPH_WORKERS is "all"'):
        written("wrong", ALLOGRAPH_WORKERS="all")


def test_a_rerun_by_hand_leaves_no_earlier_shards_and_every_file_of_the_users(tmp_path):
    path = manifest(tmp_path / "source", 12)
    paths = prepare(path, tmp_path)
    mine = write(paths.corpus / "clips/interview.wav", b"mine")
    prepare(path, tmp_path, data={"train_clips": 1})
    assert shards(paths) == {paths.corpus / clip.path for clip in read_clips(paths.corpus)}
    assert mine.exists()
    with pytest.raises(UserError, match="is inside"):
        prepare(paths.corpus / "clips", tmp_path)


def test_a_refused_corpus_leaves_its_list_and_no_manifest(tmp_path):
    with pytest.raises(UserError, match=r"max_unreadable(.|\n)*dropped\.jsonl"):
        prepare(write(tmp_path / "m.tsv", "path\ttext\na.wav\ta\n"), tmp_path)
    assert [row["reason"] for row in read_jsonl(tmp_path / "data/corpus/dropped.jsonl")] == ["missing audio"]
    assert not (tmp_path / "data/corpus/manifest.jsonl").exists()


@pytest.mark.parametrize("release", ["476fa50", "39a957f"])
def test_an_earlier_releases_clips_open_with_the_samples_that_it_prepared(tmp_path, release):
    unpack("outputs", tmp_path, release)
    paths = Paths.under(tmp_path)
    prepared = {row["id"]: row["waveform"] for row in datasets.load_from_disk(paths.audio)}
    clips = open_clips(paths, "en")
    assert len(clips) == read_summary(paths.corpus)["kept"] and all(clip.digest and clip.reference for clip in clips)
    preprocess.main(Run(Params(), paths))
    for clip, row in zip(clips, datasets.load_from_disk(paths.audio), strict=True):
        assert clip.waveform().tolist() == prepared[clip.id] == row["waveform"]
