"""Load transformers models, refusing any that would leave part of the model silently random."""

import logging
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn

from allograph.audio.files import SAMPLE_RATE
from allograph.core.errors import UserError
from allograph.decoding.alphabet import Alphabet
from allograph.models.pretrained import coverage, omnilingual
from allograph.models.pretrained.finding import Pretrained

# Its filter banks are standardised over the clip, which takes a few frames.
W2V_BERT_LEAST_SAMPLES = 1040

_MAY_BE_NEW = ("masked_spec_embed", "lm_head.", "adapter.", "intermediate_ffn.")

transformers.utils.logging.disable_progress_bar()


@contextmanager
def reading(pretrained: Pretrained, part: str, way_out: str = "Download or copy it again.") -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        # A damaged pickle can raise anything, and torch's own message advises running the code in it.
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        if isinstance(error, pickle.UnpicklingError):
            cause = "the file is damaged, or holds more than weights"
        raise UserError(f'Cannot read the {part} of "{pretrained.name}" ({cause}). {way_out}') from None


@contextmanager
def _without_load_report() -> Iterator[None]:
    """transformers lists the layers that we leave out on purpose. `load_network` checks the rest itself."""
    logger = logging.getLogger("transformers.modeling_utils")

    def wanted(record: logging.LogRecord) -> bool:
        return "LOAD REPORT" not in record.getMessage()

    logger.addFilter(wanted)
    try:
        yield
    finally:
        logger.removeFilter(wanted)


def load_config(pretrained: Pretrained, **changes: Any) -> Any:
    with reading(pretrained, "configuration"):
        if pretrained.is_omnilingual:
            config = transformers.AutoConfig.for_model(**pretrained.read_config())
        else:
            config = transformers.AutoConfig.from_pretrained(pretrained.config, trust_remote_code=False)
    # Older models were published with this on, and train.gradient_checkpointing is what decides.
    vars(config).pop("gradient_checkpointing", None)
    config.update(changes)
    return config


def load_feature_extractor(pretrained: Pretrained) -> Any:
    with reading(pretrained, "feature extractor"):
        extractor = transformers.AutoFeatureExtractor.from_pretrained(
            pretrained.feature_extractor, trust_remote_code=False
        )
    if extractor.sampling_rate != SAMPLE_RATE:
        raise UserError(f'"{pretrained.name}" takes {extractor.sampling_rate} Hz audio. Use a 16 kHz model.')
    if pretrained.is_omnilingual:
        return transformers.Wav2Vec2FeatureExtractor(do_normalize=extractor.do_normalize, return_attention_mask=True)
    return extractor


def load_network(kind: Any, pretrained: Pretrained, config: Any, dtype: torch.dtype | str = torch.float32) -> Any:
    with reading(pretrained, "weights"), _without_load_report():
        source: dict[str, Any] = {"pretrained_model_name_or_path": pretrained.weights}
        if pretrained.is_omnilingual:
            kind = transformers.Wav2Vec2Model if kind is transformers.AutoModel else transformers.Wav2Vec2ForCTC
            weights = omnilingual.wav2vec2_weights(pretrained.weights)
            source = {"pretrained_model_name_or_path": None, "state_dict": weights}
        network, found = kind.from_pretrained(
            **source,
            config=config,
            dtype=dtype,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            trust_remote_code=False,
            # Otherwise transformers may fetch kernels from the Hub: code that nothing here pins.
            use_kernels=False,
        )
    unloaded = {*found["missing_keys"], *(key for key, *_ in found["mismatched_keys"])}
    if wrong := sorted(key for key in unloaded if not any(part in key for part in _MAY_BE_NEW)):
        raise UserError(
            f'The weights of "{pretrained.name}" do not fit its configuration: {len(wrong)} are missing or of another '
            f"shape, such as {wrong[0]}. Check `model` and train.config_from."
        )
    for key in unloaded:
        if key.endswith("masked_spec_embed"):
            # transformers leaves this one as uninitialised memory, which may hold NaN.
            torch.nn.init.zeros_(network.get_parameter(key))
    network.unloaded = unloaded
    if pretrained.adapter:
        _load_adapter(network, pretrained, pretrained.adapter)
    if isinstance(network, transformers.WhisperForConditionalGeneration):
        _prepare_generation(network, pretrained)
    return network


@torch.no_grad()
def _load_adapter(network: Any, pretrained: Pretrained, path: Path) -> None:
    """Unlike transformers' own, this also fits an encoder alone, and one whose top layers were left out."""
    with reading(pretrained, path.name):
        stored = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        for name, weight in network.base_model.named_parameters(network.base_model_prefix):
            if ".adapter_layer." in name:
                weight.copy_(stored[name])
        if hasattr(network, "lm_head"):
            rows, width = stored["lm_head.weight"].shape
            network.lm_head, network.config.vocab_size = nn.Linear(width, rows, dtype=network.dtype), rows
            network.lm_head.load_state_dict({part: stored[f"lm_head.{part}"] for part in ("weight", "bias")})


def _prepare_generation(network: Any, pretrained: Pretrained) -> None:
    if not coverage.has_whisper_tokenizer(pretrained):
        raise UserError(
            f'"{pretrained.name}" has no tokenizer.json, so it cannot write text. Copy the whole folder again, or set '
            "train.tokenizer_from to the Whisper model that it was trained from."
        )
    for name, value in coverage.whisper_rules(pretrained).items():
        setattr(network.generation_config, name, value)
    # With this mark, transformers would drop what was just set when the saved model is opened.
    network.generation_config._from_model_config = False


def published_alphabet(pretrained: Pretrained, network: Any) -> Alphabet:
    """The rows of a published CTC output layer."""
    way_out = "Set train.tokenizer_from to a model that has its vocab.json."
    with reading(pretrained, "tokenizer", way_out):
        if pretrained.is_omnilingual:
            named = {id: token for token, id in coverage.ctc_vocabulary(pretrained).items()}
            tokens = tuple(named.get(id, f"<unused{id}>") for id in range(network.lm_head.out_features))
            return Alphabet(tokens, network.config.pad_token_id, " " if " " in tokens else "▁")
        code = coverage.ctc_language(pretrained)
        tokenizer = transformers.Wav2Vec2CTCTokenizer.from_pretrained(pretrained.tokenizer, target_lang=code)
    listed, rows = coverage.ctc_vocabulary(pretrained), network.lm_head.out_features
    blank, delimiter = tokenizer.pad_token_id, str(tokenizer.word_delimiter_token)
    # With vocab.json alone, the tokenizer assumes names that the vocabulary may not have.
    if not any(
        (pretrained.tokenizer / name).is_file() for name in ("tokenizer_config.json", "special_tokens_map.json")
    ):
        blank = listed.get("<pad>", listed.get("[PAD]", pretrained.read_config().get("pad_token_id", rows)))
        delimiter = " " if " " in listed and delimiter not in listed else delimiter
    if any(key.startswith("lm_head.") for key in network.unloaded) or blank not in range(rows):
        raise UserError(f'The output layer of "{pretrained.name}" does not fit its vocabulary. {way_out}')
    named = {id: token for token, id in (tokenizer.get_vocab() | listed).items()}
    tokens = tuple(named.get(id, f"<unused{id}>") for id in range(rows))
    return Alphabet(tokens, blank, delimiter, tokenizer.do_lower_case)


def extract(extractor: Any, waveform: np.ndarray, least_samples: int) -> Tensor:
    """One clip through a wav2vec2 or w2v-BERT feature extractor, lengthened to give at least one frame."""
    waveform = np.pad(waveform, (0, max(0, least_samples - len(waveform))))
    if hasattr(extractor, "mel_filters"):
        return _filter_banks(extractor, waveform)
    features = extractor(waveform, sampling_rate=SAMPLE_RATE, return_attention_mask=True, return_tensors="pt")
    return features[extractor.model_input_names[0]][0, : int(features["attention_mask"].sum())]


def _filter_banks(extractor: Any, waveform: np.ndarray) -> Tensor:
    """w2v-BERT's features, for all frames at once. The stock loop over frames is too slow to feed a GPU."""
    frames = torch.from_numpy(waveform).double().mul(2**15).unfold(0, len(extractor.window), SAMPLE_RATE // 100)
    frames = frames - frames.mean(1, keepdim=True)
    emphasised = frames - 0.97 * torch.cat([frames[:, :1], frames[:, :-1]], 1)
    spectrum = torch.fft.rfft(emphasised * torch.from_numpy(extractor.window), 2 * len(extractor.mel_filters) - 2)
    power = spectrum.real.square() + spectrum.imag.square()
    banks = (power @ torch.from_numpy(extractor.mel_filters).double()).clamp(min=torch.finfo().eps).log()
    banks = (banks - banks.mean(0)) / (banks.var(0) + 1e-7).sqrt()
    stacked = len(banks) // extractor.stride
    return banks[: stacked * extractor.stride].reshape(stacked, -1).float()


def receptive_field(config: Any) -> int:
    """The samples that a wav2vec2 front end needs for two frames. Group norm cannot work on one."""
    samples = 2
    for kernel, stride in zip(reversed(config.conv_kernel), reversed(config.conv_stride), strict=True):
        samples = (samples - 1) * stride + kernel
    return samples


def load_whisper_part(pretrained: Pretrained, part: str, layers: int | None = None) -> Any:
    """Whisper's `encoder`, with all its layers or the first few, or its `decoder`."""
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    config = load_config(pretrained, **({"decoder_layers": 0} if part == "encoder" else {}))
    config.encoder_layers = config.encoder_layers if layers is None else layers
    if config.architectures == ["WhisperEncoder"]:
        return load_network(WhisperEncoder, pretrained, config, "auto")
    return getattr(load_network(transformers.WhisperModel, pretrained, config, "auto"), part)
