"""Settings of the convert and vocab stages."""

import unicodedata
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from allograph.settings.section import Section


class TextSettings(Section):
    keep_case: bool = False
    """Do not lower-case."""
    keep_punctuation: bool = False
    """Do not turn punctuation into spaces."""
    keep: str = ""
    """Characters to treat as letters, such as `"':"` where the apostrophe and the colon are part of the spelling."""
    remove: str = ""
    """Characters to delete without splitting the word. A combining mark is also taken off precomposed letters."""
    replace: dict[str, str] = Field({})
    """Your own table, such as `{"&": " and ", "ş": "ș"}`; see [writing systems](scripts.md#text-settings)."""

    @field_validator("replace", mode="before")
    @classmethod
    def _table_holds_text(cls, table: Any) -> Any:
        for old, new in table.items() if isinstance(table, dict) else ():
            if not isinstance(old, str) or not isinstance(new, str):
                raise ValueError(f'the entry {old!r}: {new!r} is not text. Put both sides in quotes; "" deletes.')
            if not old:
                raise ValueError(f"the entry for {new!r} has an empty key. Say what it should replace.")
        return table

    @model_validator(mode="after")
    def _nothing_is_both_kept_and_removed(self) -> Self:
        if both := sorted(set(self.keep) & set(self.remove)):
            raise ValueError(f"{''.join(both)!r} is in both keep and remove. Take it out of one.")
        return self


class VocabSettings(Section):
    units: Literal["code_points", "clusters"] = "code_points"
    """What a unit is: a Unicode code point, or a grapheme cluster (a letter with its marks)."""
    multigraphs: list[str] = Field([])
    """Sequences to learn as one unit, such as `[ch, tʼ]`, spelt as in the converted text."""
    min_count: int = Field(1, ge=1)
    """Leave out units that the training split has fewer times than this."""
    subwords: int | None = Field(None, ge=2)
    """Add subwords, found in the training text by byte-pair encoding, up to this many units in all."""

    @field_validator("multigraphs")
    @classmethod
    def _multigraphs_lie_within_a_word(cls, multigraphs: list[str]) -> list[str]:
        for unit in multigraphs:
            if unit.split() != [unit]:
                raise ValueError(f"{unit!r} is empty or has a space. List each unit by itself, as in [ch, sh].")
        # References are NFC, apart from jamo, which must stay apart.
        return [unit if "\u1100" <= unit[0] <= "\u11ff" else unicodedata.normalize("NFC", unit) for unit in multigraphs]
