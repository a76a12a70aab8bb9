"""A card: the small YAML file that says where a corpus is and settles what cannot be recognised."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from allograph.core.storage import locate, read_yaml
from allograph.corpus.splitting.split_names import is_own_name
from allograph.settings.section import Section, checked

OWN_KEYS = frozenset({"path", "hub", "revision", "config", "splits", "name"})
"""Any other key beside `sources` is a default for all of them."""
BUDGETS = [f"{split}_{unit}" for split in ("train", "valid", "test") for unit in ("seconds", "clips")]


class Columns(Section):
    audio: str | None = None
    text: str | None = None
    speaker: str | None = None
    split: str | None = None
    start: str | None = None
    end: str | None = None
    lang: str | None = None
    channel: str | None = None

    @field_validator("*", mode="before")
    @classmethod
    def _a_number_is_a_heading(cls, heading: object) -> object:
        return str(heading) if type(heading) is int else heading


class Marks(Section):
    """Regular expressions for marks and codes in transcripts, besides the well-known ones."""

    remove: list[str] = Field(default_factory=list)
    keep: list[str] = Field(default_factory=list)


class Card(Section):
    """docs/corpora.md describes the keys down to `transcripts`, and docs/sources.md the others."""

    path: str | None = None
    hub: str | None = None
    revision: str | None = None
    config: str | dict[str, str] | None = None
    layout: str | None = None
    splits: dict[str, str] = Field(default_factory=dict)
    columns: Columns = Columns()
    audio_folder: str | None = None
    tiers: list[str] = Field(default_factory=list)
    encoding: str | None = None
    cleanup: Literal["none", "common_voice", "tedlium", "gigaspeech", "switchboard", "earnings22"] | None = None
    marks: Marks = Marks()
    transcripts: bool = True
    sources: list["Card"] = Field(default_factory=list)
    name: str | None = Field(default=None, min_length=1)
    lang: str | None = Field(default=None, min_length=1)
    role: Literal["train", "unlabelled"] | None = None
    weight: float = Field(default=1.0, gt=0)
    align_with: str | None = Field(default=None, min_length=1)
    train_seconds: float | None = Field(default=None, gt=0)
    valid_seconds: float | None = Field(default=None, gt=0)
    test_seconds: float | None = Field(default=None, gt=0)
    train_clips: int | None = Field(default=None, gt=0)
    valid_clips: int | None = Field(default=None, gt=0)
    test_clips: int | None = Field(default=None, gt=0)

    @field_validator("sources", mode="before")
    @classmethod
    def _a_path_is_a_source(cls, sources: object) -> object:
        entries = sources if isinstance(sources, list) else [sources]
        if not entries or any(not entry for entry in entries):
            raise ValueError("a source is empty. Give each one a line that starts `- path:` or `- hub:`.")
        return [{"path": str(entry)} if isinstance(entry, str | int) else entry for entry in entries]

    @field_validator("path", "name", mode="before")
    @classmethod
    def _a_year_is_a_name(cls, name: object) -> object:
        return str(name) if type(name) is int else name

    @field_validator("role", mode="before")
    @classmethod
    def _role_in_any_spelling(cls, role: object) -> object:
        return role.lower().replace("unlabeled", "unlabelled") if isinstance(role, str) else role

    @field_validator("tiers", mode="before")
    @classmethod
    def _one_tier_needs_no_list(cls, tiers: object) -> object:
        names = tiers if isinstance(tiers, list) else [tiers]
        return [str(name) if type(name) is int else name for name in names]

    @field_validator("splits")
    @classmethod
    def _splits_have_our_names(cls, splits: dict[str, str]) -> dict[str, str]:
        for name in splits:
            if not is_own_name(name):
                raise ValueError(f'"{name}" is not a split. Use train, valid, test, or test_NAME in lower case.')
        return splits

    @field_validator("encoding")
    @classmethod
    def _encoding_exists(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f'"{encoding}" is unknown. Use a name such as cp1250, cp1251, gbk or shift_jis.') from None
        return encoding

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.sources and (own := sorted(self.model_fields_set & OWN_KEYS)):
            raise ValueError(f"`{own[0]}` cannot stand beside `sources`. Move it into the source that it describes.")
        if self.align_with and (self.role == "unlabelled" or not self.transcripts):
            raise ValueError("`align_with` needs a text for each recording. Remove it, or give the transcripts.")
        if self.hub and (self.path or self.layout):
            raise ValueError("`hub` cannot stand beside `path` or `layout`. Remove one.")
        if not self.hub and (self.revision or self.config):
            raise ValueError("`revision` and `config` belong to a Hub data set. Add `hub: OWNER/NAME`, or remove them.")
        return self


def read_card(path: Path) -> Card:
    return checked(Card, read_yaml(path), str(path))


def is_card(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and os.path.isfile(path)  # noqa: PTH113 (Path.is_file can raise)


def card_path(folder: Path, written: str, lang: str) -> Path:
    """A path as a card writes it, which is relative to `folder`."""
    written = written.replace("{lang}", lang).replace("\\", "/")
    return locate(written if written.startswith("~") else folder / written)


@dataclass(frozen=True)
class Request:
    """What a reader is told besides its path."""

    card: Card
    lang: str
    root: Path
    """The corpus's folder. Stored places are relative to it, so that they are the same on every machine."""
    scratch: Path
    """A temporary folder for audio that is not in a file of its own."""

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else path.name

    def audio_folder(self, default: Path) -> Path:
        return self.root / self.card.audio_folder if self.card.audio_folder else default
