import pytest
import torch

from allograph.models.kernels import round_linear_weights
from allograph.models.pretrained.finding import Pretrained
from allograph.models.whisper.decoder import MOST_COMPRESSION, TokenTable, compression_ratio
from allograph.models.whisper.model import TunedWhisper
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.train import TrainSettings
from tests import tiny


@pytest.fixture(scope="module")
def whisper(pretrained):
    return TunedWhisper.as_published(Pretrained.of_folder(pretrained("whisper")), "en", TrainSettings()).eval()


def outputs_of(whisper, *texts):
    return whisper.outputs([whisper.inputs(tiny.tones(text)) for text in texts], [None] * len(texts))


@pytest.mark.parametrize("length_penalty", [0.0, 1.0])
def test_beam_search_gives_what_transformers_does_when_clips_end_at_different_times(pretrained, length_penalty):
    whisper = TunedWhisper.as_published(Pretrained.of_folder(pretrained("whisper")), "en", TrainSettings()).eval()
    torch.manual_seed(1)
    with torch.no_grad():
        for weight in whisper.network.model.decoder.layers.parameters():
            weight.normal_(0, 0.5)
        tokens = whisper.network.proj_out.weight.normal_(0, 0.2)
        # The end is made nearly as likely as a letter that this model often writes.
        tokens[whisper.network.config.eos_token_id] = 0.97 * tokens[whisper.tokenizer.get_vocab()["S"]]
    clips = ["ab", "cde a", "eeee dd cc bb", "b"]
    mel = whisper.extractor(list(map(tiny.tones, clips)), sampling_rate=16000, return_tensors="pt").input_features
    options = {"length_penalty": length_penalty, "max_new_tokens": 30, "force_unique_generate_call": True}
    stock = whisper.tokenizer.batch_decode(whisper.network.generate(mel, num_beams=3, **options), True)
    settings = EvaluateSettings(beams=3, max_tokens=30, length_penalty=length_penalty)
    assert whisper.plain_decoder(settings)(outputs_of(whisper, *clips)) == [" ".join(text.split()) for text in stock]
    assert len(set(map(len, stock))) > 1 or not length_penalty


def test_a_whisper_stored_in_fp16_is_rounded_as_if_it_were_loaded_in_fp32(pretrained, tmp_path):
    TunedWhisper.as_published(Pretrained.of_folder(pretrained("whisper")), "en", TrainSettings()).half().save(tmp_path)
    stored = Pretrained.of_folder(tmp_path)
    whole = TunedWhisper.as_published(stored, "en", TrainSettings())
    round_linear_weights(whole, torch.bfloat16)
    rounded = TunedWhisper.rounded(stored, "en", "bf16", torch.device("cpu"))
    torch.testing.assert_close(rounded.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_a_loop_is_decoded_again_and_alike_whatever_the_batch(whisper):
    settings, outputs = EvaluateSettings(no_repeat_ngram=0), outputs_of(whisper, "ab", "cde a")
    assert all(compression_ratio(text) > MOST_COMPRESSION for text in whisper.plain_decoder(settings)(outputs))
    mended = whisper.robust_decoder(settings)(outputs)
    assert all(text and compression_ratio(text) <= MOST_COMPRESSION for text in mended)
    assert whisper.robust_decoder(settings)(outputs[1:]) == mended[1:]


def test_a_long_sentence_of_three_byte_letters_is_no_loop(whisper):
    sentence = (
        "ყველა ადამიანი დაბადებულია თავისუფალი და თანასწორი თავისი ღირსებითა და უფლებებით მათ მინიჭებული აქვთ "
        "გონება და სინდისი და ერთმანეთის მიმართ უნდა იქცეოდნენ ძმობის სულისკვეთებით"
    )
    assert whisper.robust_decoder(EvaluateSettings()).revise(sentence, *outputs_of(whisper, "ab")) == sentence


def test_forbidden_characters_are_never_written(whisper):
    (text,) = whisper.robust_decoder(EvaluateSettings(beams=2), "[^xy]|^$")(outputs_of(whisper, "ab"))
    assert set(text) <= set("xy")
    assert text


def test_tokens_are_read_as_their_bytes(whisper):
    table = TokenTable(whisper.tokenizer, whisper.network.config.eos_token_id, None)
    text = " a\tč ก"
    assert b"".join(table.bytes[id] for id in whisper.labels(text)[:-1]).endswith(text.encode())
