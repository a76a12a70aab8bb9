"""With a sample of its padding, real Whispers say what they say with all of it."""

import pytest
import torch

from allograph.audio.files import read_audio
from allograph.models.pretrained.finding import find_pretrained
from allograph.models.saved import open_published
from allograph.models.whisper import passes
from allograph.settings.train import TrainSettings

CLIPS = {
    "atlantis_sp-m-nechat.ogg": "Co kdybychom tady ten špunt prostě nechali?",
    "atlantis_sp-m-kalet.ogg": "A navíc: copak sem ještě někdo někdy přijde?",
    # large-v3-turbo loops on this one when it has too little of the padding.
    "elk_deu-v-slysel.ogg": "Taky jsem slyšel, že tam hryžou turisty.",
}


def predicted(network, mel, tokens, padding):
    encoded = passes.encode(network.model.encoder, mel, torch.tensor([mel.shape[1]]), padding)
    return network.proj_out(passes.decode(network.model.decoder, tokens, encoded))[0, 3:].log_softmax(-1)


@pytest.mark.slow
@pytest.mark.parametrize("size", ["tiny", "base", "small", "large-v3-turbo"])
@torch.no_grad()
def test_the_decoder_predicts_the_same_tokens_as_after_the_stock_pass(size, speech, request):
    if size not in ("tiny", "base") and not request.config.getoption("large"):
        pytest.skip("takes minutes: pass --large")
    settings = TrainSettings()
    whisper = open_published(find_pretrained(f"openai/whisper-{size}", settings), "cs", settings, torch.device("cpu"))
    network, samples = (
        whisper.network,
        (passes.sampled_padding(whisper.network.config.d_model), passes.FORMAT_1_PADDING),
    )
    divergences = []
    for name, text in CLIPS.items():
        mel = whisper.inputs(read_audio(speech / "cs-fillets/clips" / name)).frames[None]
        tokens = torch.tensor([whisper.prefix() + whisper.labels(text)[:-2]])
        stock, *short = (predicted(network, mel, tokens, padding) for padding in (None, *samples))
        divergences.append((stock.exp() * (stock - torch.stack(short))).sum(-1))
    # In nats for each token.
    present, format_1 = torch.cat(divergences, 1).mean(1).tolist()
    assert present < min(0.05, format_1 / 2)
