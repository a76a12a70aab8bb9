import pickle
import shutil

import datasets
import numpy as np
import pytest

from allograph.audio.files import read_audio
from allograph.audio.prepared import PreparedAudio
from allograph.core.errors import UserError
from allograph.core.storage import read_json, read_jsonl
from allograph.corpus.clips import read_clips
from allograph.settings.params import Params
from allograph.settings.run import Paths, Run
from stages import download, preprocess
from tests.corpus.kit import manifest, write, write_tone


def run_for(corpus, root, **params):
    return Run(Params(corpus=str(corpus), **params), Paths.under(root))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_outputs_are_the_same_wherever_the_corpus_is_and_the_source_is_untouched(tmp_path):
    manifest(tmp_path / "a", 12)
    (tmp_path / "a/clips/3.wav").unlink()
    before = contents(shutil.copytree(tmp_path / "a", tmp_path / "b"))
    for name in "ab":
        run = run_for(tmp_path / name, tmp_path / f"out-{name}")
        download.main(run)
        preprocess.main(run)
    assert contents(tmp_path / "out-a") == contents(tmp_path / "out-b")
    assert contents(tmp_path / "b") == before
    summary = read_json(run.paths.corpus / "summary.json", version=1)
    assert summary["read"] == len(read_clips(run.paths.corpus)) + len([*read_jsonl(run.paths.corpus / "dropped.jsonl")])


def test_preprocess_needs_only_downloads_output_and_datasets_opens_the_result(tmp_path):
    path = manifest(tmp_path / "source", 6)
    expected = read_audio(write_tone(tmp_path / "source/clips/2.wav", 1.0, rate=44_100))
    run = run_for(path, tmp_path)
    download.main(run)
    shutil.rmtree(tmp_path / "source")
    preprocess.main(run)
    audio = pickle.loads(pickle.dumps(PreparedAudio(run.paths.audio)))
    index = audio.ids.index("2")
    np.testing.assert_array_equal(audio.waveform(index), expected)
    assert (audio.samples[index], len(set(audio.digests))) == (16_000, 6)
    dataset = datasets.load_from_disk(run.paths.audio)
    assert list(dataset["split"]) == audio.splits == [clip.split for clip in read_clips(run.paths.corpus)]
    np.testing.assert_array_equal(dataset[index]["waveform"], expected)


def test_audio_without_transcripts_is_filtered_normalised_and_split(tmp_path):
    for number in range(40):
        write_tone(tmp_path / f"radio/{number}.flac", 0.2 if number else 0.01, 200 + number)
    run = run_for(
        write(tmp_path / "card.yaml", "path: radio\ntranscripts: false"), tmp_path, preprocess={"normalize": True}
    )
    download.main(run)
    preprocess.main(run)
    audio = PreparedAudio(run.paths.audio)
    assert audio.splits == ["train"] * 37 + ["valid"] * 2
    assert audio.waveform(0).std() == pytest.approx(1, abs=1e-3)


def test_a_rerun_by_hand_leaves_no_earlier_clips(tmp_path):
    path = manifest(tmp_path / "source", 12)
    download.main(run_for(path, tmp_path))
    download.main(run_for(path, tmp_path, data={"train_clips": 1}))
    assert len(list((tmp_path / "data/corpus/clips").iterdir())) == 5


def test_a_refused_corpus_leaves_its_list_and_no_manifest(tmp_path):
    run = run_for(write(tmp_path / "m.tsv", "path\ttext\na.wav\ta\n"), tmp_path)
    with pytest.raises(UserError, match=r"max_unreadable(.|\n)*dropped\.jsonl"):
        download.main(run)
    assert [row["reason"] for row in read_jsonl(run.paths.corpus / "dropped.jsonl")] == ["missing audio"]
    assert not (run.paths.corpus / "manifest.jsonl").exists()


def test_clips_that_download_did_not_write_are_never_cleared(tmp_path):
    inside = manifest(tmp_path / "data/corpus", 3)
    for corpus in (inside, write(tmp_path / "card.yaml", "path: data/corpus")):
        with pytest.raises(UserError, match="data/corpus"):
            download.main(run_for(corpus, tmp_path))
    assert len(list((tmp_path / "data/corpus/clips").iterdir())) == 3
