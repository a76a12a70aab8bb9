from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from allograph.core.cache import Memo
from allograph.corpus.clips import Clip
from allograph.inference.engine import Engine, Utterance, over_clips
from allograph.inference.transcriber import Transcriber
from allograph.models.saved import open_model
from tests import tiny
from tests.inference.recordings import PROBE, long_recording


@pytest.fixture(scope="module")
def saved():
    return open_model(Path(PROBE), torch.device("cpu"))


def test_results_come_in_the_order_of_a_stream_that_is_read_only_a_little_ahead(saved):
    texts, read = ["ab", "cde abc", "e", "dca be"] * 20, []
    stream = (read.append(text) or Utterance(tiny.tones(text)) for text in texts)
    results = Engine.of(saved).map(lambda _, outputs: saved.decoder(outputs), stream)
    first = next(results)
    assert len(read) < len(texts) / 2
    alone = [saved.decoder(Engine.of(saved).outputs([tiny.tones(text)]))[0] for text in texts[:4]]
    assert [text for _, text in [first, *results]] == alone * 20
    assert len(set(alone)) == 4


def test_batches_hold_like_lengths_and_fewer_of_the_long(saved):
    batches, lengths = [], [1, 30] * 16
    assert Engine.of(saved).in_batches(lambda batch: batches.append(batch) or batch, lengths, float) == lengths
    assert batches == [[30] * 8, [30] * 8, [1] * 16]


def test_a_memo_spares_the_clips_that_were_done_and_mends_a_damaged_entry(tmp_path):
    clips, asked = [Clip(name, "test", "", seconds=1, digest=name, lang="en") for name in "abc"], []

    def run(clips):
        asked.clear()
        return over_clips(lambda some: [asked.append(c.id) or c.id * 2 for c in some], clips, "", None, Memo("kind", 1))

    assert (run(clips[:2]), run(clips), asked) == (["aa", "bb"], ["aa", "bb", "cc"], ["c"])
    run([replace(clips[0], lang="de")])
    assert asked == ["a"]
    for file in (tmp_path / "cache").rglob("*.json"):
        file.write_text("{")
    assert run(clips) == ["aa", "bb", "cc"]


def test_spans_of_one_channel_are_timed_from_the_start_of_the_recording(saved, tmp_path):
    spoken = long_recording(tmp_path / "left.wav", 4)
    left = soundfile.read(tmp_path / "left.wav")[0]
    soundfile.write(tmp_path / "both.wav", np.column_stack([left[::-1], left]), 16000)
    spans = [(start, end) for _, start, end in reversed(spoken)]
    *found, past_the_end = Transcriber(saved).spans(tmp_path / "both.wav", [*spans, (900, 901)], channel=1)
    assert [transcript.text for transcript in found] == [text for text, *_ in reversed(spoken)]
    assert [transcript.words[0].start for transcript in found] == pytest.approx([start for start, _ in spans], abs=0.1)
    assert past_the_end.text == ""
