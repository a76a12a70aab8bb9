"""Meta's Omnilingual CTC models and encoders.

Their network is wav2vec2's with a layer norm before each block, under other names. So they are read as wav2vec2, which
gives them every method of training, and what is saved is a stock wav2vec2 model.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from allograph.core.storage import read_json

if TYPE_CHECKING:
    from torch import Tensor

MODEL_TYPES = ("omniasr_ctc", "omniasr_audio")
_SHARED_KEYS = (
    *("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "hidden_act", "layer_norm_eps"),
    *("conv_dim", "conv_kernel", "conv_stride", "conv_bias"),
    *("num_conv_pos_embeddings", "num_conv_pos_embedding_groups"),
)
_NAMES = {
    "subsampling.conv_layers.": "wav2vec2.feature_extractor.conv_layers.",
    "subsampling.": "wav2vec2.feature_projection.",
    "encode_positions.": "wav2vec2.encoder.pos_conv_embed.",
    "layers.": "wav2vec2.encoder.layers.",
    "layer_norm.": "wav2vec2.encoder.layer_norm.",
    "ctc_head.": "lm_head.",
}


def wav2vec2_config(config: Mapping[str, Any]) -> dict[str, Any]:
    encoder = config.get("audio_config") or config
    return {
        "model_type": "wav2vec2",
        "architectures": ["Wav2Vec2ForCTC" if config["model_type"] == "omniasr_ctc" else "Wav2Vec2Model"],
        "do_stable_layer_norm": True,
        "feat_extract_norm": "layer",
        "conv_bias": True,
        "vocab_size": config.get("vocab_size", 1),
        "pad_token_id": config.get("blank_token_id", 0),
        **{key: encoder[key] for key in _SHARED_KEYS if key in encoder},
    }


def wav2vec2_weights(folder: Path) -> dict[str, "Tensor"]:
    from safetensors.torch import load_file

    weights = {}
    for path in folder.glob("model*.safetensors"):
        for name, weight in load_file(path).items():
            name = re.sub(r"^(model\.)?(audio_tower\.)?", "", name)
            old = next((prefix for prefix in _NAMES if name.startswith(prefix)), "")
            weights[_NAMES.get(old, "") + name.removeprefix(old)] = weight
    # wav2vec2 keeps this convolution as a norm for each tap, and a direction.
    layer = "wav2vec2.encoder.pos_conv_embed.conv"
    kernel = weights.pop(f"{layer}.weight")
    weights[f"{layer}.parametrizations.weight.original0"] = kernel.float().norm(dim=(0, 1), keepdim=True)
    weights[f"{layer}.parametrizations.weight.original1"] = kernel
    return weights


def vocabulary(folder: Path) -> dict[str, int]:
    """Return each token's id. A token is one character, and the space is " " or SentencePiece's mark for it."""
    tokenizer = read_json(folder / "tokenizer.json")
    listed = tokenizer["model"]["vocab"]
    ids = listed if isinstance(listed, dict) else {token: id for id, (token, _) in enumerate(listed)}
    return ids | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
