"""The units that a model writes, and how text is cut into them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import regex

from allograph.core.storage import read_json, write_json

UNITS = "units.json"

# A mark with no letter before it would otherwise take the space into its cluster.
_CLUSTER = regex.compile(r"\s|\X")
_PRIVATE_USE = 0xF0000


class Vocabulary:
    """An ordered list of units. The space is one of them; a blank and other special tokens are the model's affair."""

    def __init__(self, units: Iterable[str], clusters: bool = False) -> None:
        """With `clusters`, text is never cut inside a grapheme cluster."""
        self.units = list(units)
        self.clusters = clusters
        self._known = set(self.units)
        if len(self._known) < len(self.units) or "" in self._known:
            raise ValueError("The units of a vocabulary must be distinct and not empty.")
        self._longest = max((len(self._atoms(unit)) for unit in self.units), default=1)

    @classmethod
    def from_texts(
        cls, texts: Sequence[str], clusters: bool = False, multigraphs: Iterable[str] = (), min_count: int = 1
    ) -> Self:
        """The units that `texts` have at least `min_count` times, in code point order."""
        listed = set(multigraphs)
        while True:
            counts = cls(listed, clusters).count(texts)
            frequent = {unit for unit, count in counts.items() if count >= min_count}
            if listed <= frequent:
                return cls(sorted(frequent), clusters)
            # A multigraph that is too rare is spelt with its letters, which changes their counts.
            listed &= frequent

    def with_subwords(self, texts: Iterable[str], size: int) -> Self:
        """Add the subwords that byte-pair encoding finds within the words of `texts`, up to `size` units in all."""
        from tokenizers import Tokenizer, models, pre_tokenizers, trainers

        # A private-use character stands for each unit, so that no subword holds half a multigraph.
        letters = {chr(_PRIVATE_USE + place): unit for place, unit in enumerate(self.units) if unit != " "}
        codes = {unit: code for code, unit in letters.items()}
        texts = list(texts)
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        room = size - (len(self.units) - len(letters))
        tokenizer.train_from_iterator(
            ("".join(codes.get(unit, " ") for unit in self.segment(text)) for text in texts),
            trainers.BpeTrainer(vocab_size=room, min_frequency=2, show_progress=False),
        )
        found = {"".join(letters[code] for code in token) for token in tokenizer.get_vocab()}
        # A step on the way to a longer subword may never be used itself.
        used = Vocabulary(found | self._known, self.clusters).count(texts)
        return type(self)(sorted(self._known | (found & used.keys())), self.clusters)

    def __len__(self) -> int:
        return len(self.units)

    def segment(self, text: str) -> list[str]:
        """Cut text into pieces that join back to it, taking the longest unit first. Unknown pieces are included."""
        atoms = self._atoms(text)
        if self._longest == 1:
            return atoms
        pieces, start = [], 0
        while start < len(atoms):
            end = min(start + self._longest, len(atoms))
            while end > start + 1 and "".join(atoms[start:end]) not in self._known:
                end -= 1
            pieces.append("".join(atoms[start:end]))
            start = end
        return pieces

    def count(self, texts: Iterable[str]) -> Counter[str]:
        return Counter(piece for text in texts for piece in self.segment(text))

    def unknown(self, texts: Iterable[str]) -> Counter[str]:
        return Counter({piece: count for piece, count in self.count(texts).items() if piece not in self._known})

    def save(self, folder: Path) -> None:
        write_json(folder / UNITS, {"clusters": self.clusters, "units": self.units}, version=1)

    @classmethod
    def load(cls, folder: Path) -> Self:
        content = read_json(folder / UNITS, version=1)
        return cls(content["units"], content["clusters"])

    def _atoms(self, text: str) -> list[str]:
        return _CLUSTER.findall(text) if self.clusters else list(text)
