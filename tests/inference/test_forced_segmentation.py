from collections import Counter

from allograph.inference import forced_segmentation
from allograph.inference.forced_segmentation import ForcedSegments, Stretch
from tests.corpus.kit import write


def test_a_recording_is_aligned_again_only_when_it_or_its_text_or_the_model_changes(tmp_path, monkeypatch):
    calls = []
    found = ForcedSegments([Stretch(0.5, 2.0, "a b", 0.9)], Counter({"not found": 1}))
    monkeypatch.setattr(forced_segmentation, "segments_of", lambda *arguments: calls.append(arguments) or found)
    model, recording = write(tmp_path / "model/weights", "1").parent, write(tmp_path / "a.wav", "1")

    def aligned(text="a b c"):
        assert forced_segmentation.cached_segments(model, recording, text, "qu") == found
        return len(calls)

    assert [aligned(), aligned(), aligned("a b")] == [1, 1, 2]
    write(recording, "2")
    assert aligned() == 3
    write(model / "more", "2")
    assert [aligned(), aligned()] == [4, 4]
