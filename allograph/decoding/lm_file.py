"""Keep a language model in a JSON file. A large one has its arrays in a safetensors file beside that."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from allograph.core.errors import UserError
from allograph.core.storage import file_digest, read_json, replacing, write_json
from allograph.decoding.alphabet import Alphabet
from allograph.decoding.kneser_ney import from_counts
from allograph.decoding.language_model import LanguageModel, Part
from allograph.decoding.ngram import Level, NgramModel

FORMAT = 2
OWN = ""
"""Stands for the model's own language."""
MOST_BYTES_INSIDE = 20_000_000


class Options(NamedTuple):
    """What the beam search used the model with."""

    weight: float
    bonus: float
    beams: int


def save_language_models(path: Path, models: Mapping[str, LanguageModel], options: Options) -> None:
    parts = []
    arrays: dict[str, np.ndarray] = {}
    for number, (lang, part) in enumerate((lang, part) for lang, lm in models.items() for part in lm.parts):
        parts.append({"lang": lang, "kind": part.kind, "order": len(part.ngrams.levels), "words": part.words})
        for length, level in enumerate(part.ngrams.levels, 1):
            arrays |= {f"{number}.{length}.{name}": values for name, values in level._asdict().items()}
    content = {"tokens": models[OWN].alphabet.tokens, **options._asdict(), "parts": parts}
    if sum(values.nbytes for values in arrays.values()) <= MOST_BYTES_INSIDE:
        content["arrays"] = base64.b64encode(safetensors.numpy.save(arrays)).decode()
    else:
        with replacing(path.with_suffix(".safetensors")) as temporary:
            temporary.write_bytes(safetensors.numpy.save(arrays))
            content["digest"] = file_digest(temporary)
    write_json(path, content, FORMAT)


def load_language_models(path: Path, alphabet: Alphabet) -> tuple[dict[str, LanguageModel], Options]:
    saved = read_json(path, FORMAT)
    if saved.get("tokens") != list(alphabet.tokens):
        raise UserError(f"{path} is not this model's language model. Use the lm.json that was evaluated with it.")
    beside = path.with_suffix(".safetensors")
    if "digest" in saved and not (beside.is_file() and file_digest(beside) == saved["digest"]):
        raise UserError(f"{beside} is missing, or is not the one that was written with {path.name}. Copy both again.")
    try:
        options = Options(*(saved[name] for name in Options._fields))
        if "counts" in saved:
            return {OWN: LanguageModel(alphabet, [_of_format_1(saved["counts"], saved["order"], alphabet)])}, options
        arrays = safetensors.numpy.load(beside.read_bytes() if "digest" in saved else base64.b64decode(saved["arrays"]))
        parts: dict[str, list[Part]] = {OWN: []}
        for number, part in enumerate(saved["parts"]):
            lengths = range(1, part["order"] + 1)
            levels = [Level(*(arrays[f"{number}.{length}.{name}"] for name in Level._fields)) for length in lengths]
            parts.setdefault(part["lang"], []).append(Part(part["kind"], NgramModel(levels), part["words"]))
        return {lang: LanguageModel(alphabet, own) for lang, own in parts.items()}, options
    except (KeyError, IndexError, TypeError, ValueError, SafetensorError):
        raise UserError(f"{path} is damaged. Restore it with `dvc checkout`, or copy it again.") from None


def _of_format_1(rows: list[list[int]], order: int, alphabet: Alphabet) -> Part:
    """Each row is an n-gram and its count, with -1 for a sentence's edge."""
    table, symbols = np.array(rows, np.int64).reshape(-1, order + 1), len(alphabet.tokens) + 1
    return Part("units", from_counts(table[:, :-1] % symbols, table[:, -1], symbols))
