from collections import Counter

from allograph.inference import harvest
from allograph.inference.harvest import Harvest, Stretch
from tests.corpus.kit import write


def test_a_recording_is_aligned_again_only_when_it_or_its_text_or_the_model_changes(tmp_path, monkeypatch):
    calls = []
    found = Harvest([Stretch(0.5, 2.0, "a b", 0.9)], Counter({"not found": 1}))
    monkeypatch.setattr(harvest, "harvest", lambda *arguments: calls.append(arguments) or found)
    model, recording = write(tmp_path / "model/weights", "1").parent, write(tmp_path / "a.wav", "1")

    def aligned(text="a b c"):
        assert harvest.remembered_harvest(model, recording, text, "qu") == found
        return len(calls)

    assert [aligned(), aligned(), aligned("a b")] == [1, 1, 2]
    write(recording, "2")
    assert aligned() == 3
    write(model / "more", "2")
    assert [aligned(), aligned()] == [4, 4]
