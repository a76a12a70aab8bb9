"""Tiny random models of the real classes, and a corpus in which each letter is a tone."""

import json
import random

import numpy as np
import soundfile

LETTERS = "abcde"
SMALL = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 48}
CONV = {"conv_dim": [16] * 4, "conv_kernel": [10, 8, 4, 4], "conv_stride": [5, 8, 4, 2], "num_conv_pos_embeddings": 16}
CONV |= {"num_conv_pos_embedding_groups": 2}
STABLE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
# Each kind's class, and the configuration that sets its published models apart.
KINDS = {
    "wav2vec2": ("Wav2Vec2ForCTC", CONV),
    "xls-r": ("Wav2Vec2ForPreTraining", CONV | STABLE),
    "mms": ("Wav2Vec2ForCTC", CONV | STABLE | {"adapter_attn_dim": 8}),
    "hubert": ("HubertModel", CONV),
    "wavlm": ("WavLMModel", CONV),
    "w2v-bert": ("Wav2Vec2BertModel", {"conv_depthwise_kernel_size": 5}),
    "w2v-bert-adapter": ("Wav2Vec2BertModel", {"conv_depthwise_kernel_size": 5, "add_adapter": True}),
    "omnilingual": ("OmniASRForCTC", CONV),
    "whisper": ("WhisperForConditionalGeneration", {"num_mel_bins": 80}),
    "whisper-v3": ("WhisperForConditionalGeneration", {"num_mel_bins": 128}),
}


def save_tiny_model(kind, folder):
    import torch
    import transformers

    transformers.utils.logging.disable_progress_bar()
    torch.manual_seed(0)
    folder.mkdir(parents=True)
    name, changes = KINDS[kind]
    model_class = getattr(transformers, name)
    if name.startswith("Whisper"):
        return _save_whisper(folder, changes["num_mel_bins"])
    if name.startswith("Omni"):
        return _save_omnilingual(folder)
    tokens = ["<pad>", "<s>", "</s>", "<unk>", "|", "A", "B", "C"]
    config = model_class.config_class(**SMALL, **changes, vocab_size=len(tokens))
    model_class(config).save_pretrained(folder)
    if "Bert" in name:
        transformers.SeamlessM4TFeatureExtractor(padding_value=1).save_pretrained(folder)
    else:
        transformers.Wav2Vec2FeatureExtractor(return_attention_mask=config.conv_bias).save_pretrained(folder)
    if name.endswith("CTC"):
        ids = {token: id for id, token in enumerate(tokens)}
        nested = kind == "mms"
        (folder / "vocab.json").write_text(json.dumps({"eng": ids} if nested else ids))
        tokenizer = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", target_lang="eng" if nested else None)
        tokenizer.save_pretrained(folder)
    return folder


def _save_omnilingual(folder):
    import tokenizers
    import transformers

    ids = {token: id for id, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", " ", *"abcř"])}
    config = transformers.OmniASRCTCConfig(audio_config=SMALL | CONV, vocab_size=len(ids))
    transformers.OmniASRForCTC(config).save_pretrained(folder)
    characters = tokenizers.Tokenizer(tokenizers.models.BPE(ids, [], unk_token="<unk>"))
    characters.decoder = tokenizers.decoders.Fuse()
    tokenizer = transformers.ParakeetTokenizer(tokenizer_object=characters, pad_token="<s>", unk_token="<unk>")
    transformers.OmniASRCTCProcessor(transformers.OmniASRFeatureExtractor(), tokenizer).save_pretrained(folder)
    return folder


def _save_whisper(folder, bins):
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    names = ["startoftranscript", "en", "zh", "de", "es", "ru", "ko", "translate", "transcribe", "notimestamps"]
    vocabulary = {token: id for id, token in enumerate([*sorted(ByteLevel.alphabet()), "<|endoftext|>"])}
    tokenizer = transformers.WhisperTokenizer(vocab=vocabulary, merges=[], pad_token="<|endoftext|>")
    tokenizer.add_special_tokens({"extra_special_tokens": [f"<|{name}|>" for name in names]})
    ids = {name: tokenizer.convert_tokens_to_ids(f"<|{name}|>") for name in [*names, "endoftext"]}
    special = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], ids["endoftext"])
    special["decoder_start_token_id"] = ids["startoftranscript"]
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 48}
    sizes = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.WhisperConfig(
        vocab_size=len(tokenizer), d_model=32, num_mel_bins=bins, max_target_positions=48, **sizes, **special
    )
    model = transformers.WhisperForConditionalGeneration(config)
    # At their initial scale, the convolutions' output is drowned by the position embeddings.
    for layer in (model.model.encoder.conv1, model.model.encoder.conv2):
        layer.weight.data *= 6
    model.generation_config = transformers.GenerationConfig(
        **special,
        max_length=48,
        is_multilingual=True,
        lang_to_id={f"<|{name}|>": ids[name] for name in names[1:7]},
        task_to_id={name: ids[name] for name in names[7:9]},
        no_timestamps_token_id=ids["notimestamps"],
        begin_suppress_tokens=[vocabulary["Ġ"], ids["endoftext"]],
        suppress_tokens=[vocabulary[":"], vocabulary["#"], *(ids[name] for name in names)],
    )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    transformers.WhisperFeatureExtractor(feature_size=bins).save_pretrained(folder)
    return folder


def tones(text, letters=LETTERS):
    time = np.arange(1600) / 16000
    pitch = {letter: 300 * 1.6**place for place, letter in enumerate(letters + " ")}
    sounds = [0.3 * np.sin(2 * np.pi * pitch[letter] * time) * np.hanning(len(time)) for letter in text]
    return np.concatenate([np.pad(sound, 320) for sound in sounds]).astype(np.float32)


def save_corpus(folder, letters=LETTERS, sizes=(("train", 24), ("valid", 7), ("test", 5)), seed=0):
    chance = random.Random(seed)
    folder.mkdir(parents=True)
    lines = ["path\ttext\tspeaker\tsplit"]
    for split, count in sizes:
        for number in range(count):
            words = ["".join(chance.choices(letters, k=chance.randint(2, 4))) for _ in range(chance.randint(2, 3))]
            soundfile.write(folder / f"{split}{number}.wav", tones(" ".join(words), letters), 16000)
            lines.append(f"{split}{number}.wav\t{' '.join(words)}\t{split}{number % 2}\t{split}")
    (folder / "manifest.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder
