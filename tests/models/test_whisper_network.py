import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from allograph.core.errors import UserError
from allograph.models.pretrained.finding import Pretrained
from allograph.models.probe.source import FrozenLayers, PretrainedParts
from allograph.models.saved import open_published
from allograph.models.whisper.network import load_encoder, log_mel
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.train import TrainSettings
from tests import tiny
from tests.release.kept import unpack

CPU = torch.device("cpu")


@pytest.mark.parametrize("kind", ["whisper", "whisper-v3"])
def test_features_tokens_and_transcripts_are_those_of_transformers(kind, pretrained):
    found, clip = Pretrained.of_folder(pretrained(kind)), tiny.tones("abc de")
    stock = open_published(found, "de", TrainSettings(), CPU)
    mel = log_mel(clip, stock.extractor.feature_size)
    expected = stock.extractor(clip, sampling_rate=16000, return_tensors="pt").input_features[0].T
    torch.testing.assert_close(mel, expected[: len(mel)], atol=1e-5, rtol=0)

    own = PretrainedParts(found, FrozenLayers(1, "fp32")).remainder("de", CPU, {})
    text = "ča <|en|> ก"
    assert (own.labels(text), own.prefix("ko"), own.most_labels) == (stock.labels(text), stock.prefix("ko"), 44)
    outputs, settings = stock.outputs([stock.inputs(clip)], [None]), EvaluateSettings(beams=2)
    assert own.plain_decoder(settings)(outputs) == stock.plain_decoder(settings)(outputs) != [""]


def test_weights_in_a_pickle_load_too_and_missing_ones_are_refused(pretrained, tmp_path):
    folder = shutil.copytree(pretrained("whisper"), tmp_path / "model")
    expected = load_encoder(Pretrained.of_folder(pretrained("whisper")), range(2)).state_dict()
    weights = load_file(folder / "model.safetensors")
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    torch.testing.assert_close(load_encoder(Pretrained.of_folder(folder), range(2)).state_dict(), expected)
    torch.save({name: weight for name, weight in weights.items() if "conv2" not in name}, folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="conv2"):
        load_encoder(Pretrained.of_folder(folder), range(2))


@pytest.mark.slow
def test_transcribing_with_a_whisper_probe_imports_no_heavy_library(tone_corpus, tmp_path):
    model = unpack("outputs", tmp_path / "stored") / "data/model"
    code = (
        "import sys; from allograph.cli import main; main(['transcribe', *sys.argv[1:]]);"
        "print(sorted(sys.modules.keys() & {'transformers', 'accelerate', 'scipy', 'sympy', 'pyarrow', 'onnx'}))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, model, tone_corpus / "test0.wav"], capture_output=True, text=True
    )
    assert done.stdout.splitlines()[1:] == ["[]"]
