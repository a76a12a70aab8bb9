"""What `allograph evaluate` scores: a saved model, a published one, or a file of transcripts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from allograph.core.errors import UserError
from allograph.corpus.clips import Clip
from allograph.corpus.gather import Corpus
from allograph.evaluation.rows import prediction_for, scored_words
from allograph.evaluation.transcripts import match_transcripts
from allograph.models.config import CONFIG, ModelConfig, read_config
from allograph.models.pretrained.finding import find_pretrained
from allograph.models.trained_on import TrainedOn
from allograph.scoring.clips import Prediction, add_edits
from allograph.settings.text import TextSettings
from allograph.settings.train import TrainSettings
from allograph.text.scripts import check_script, inverse
from allograph.text.signs import signs_by_language
from allograph.text.spelling import UNCONVERTED, Spelling, script_for

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@.+)?")
_FILE_ENDINGS = (".txt", ".tsv", ".csv", ".json", ".jsonl", ".gz")


@dataclass(frozen=True)
class System:
    name: str
    is_file: bool = False
    config: ModelConfig | None = None
    """A saved model's."""
    script: str | None = None
    """What it writes, where that is known not to be the language's own script."""

    @classmethod
    def named(cls, name: str, transcripts_script: str | None = None) -> "System":
        path = Path(name).expanduser()
        if path.is_file():
            return cls(name, is_file=True, script=_unless_native(transcripts_script))
        if path.is_dir() and ((path / CONFIG).is_file() or not (path / "config.json").is_file()):
            config = read_config(path)
            return cls(name, config=config, script=_unless_native(config.script))
        local = name.endswith(_FILE_ENDINGS) or ("/" in name and Path(name.partition("/")[0]).is_dir())
        if not path.is_dir() and (local or not _HUB_ID.fullmatch(name)):
            raise UserError(f"{name} does not exist. Name a model's folder, a Hub id, or a file of transcripts.")
        return cls(name)

    def trained_on(self, clips: Sequence[Clip]) -> set[str]:
        """The ids of those clips that it or an ancestor learnt from, as far as it keeps a record."""
        path = Path(self.name).expanduser()
        record = TrainedOn.load(path if path.exists() else find_pretrained(self.name, TrainSettings()).weights)
        return {clip.id for clip in clips if record.covers(clip)}


def _unless_native(script: str | None) -> str | None:
    return None if script in UNCONVERTED else script


def common_script(systems: Sequence[System], lang: str, script: str | None) -> str:
    """The script to score in: the one given, or else one that every system's text can be brought to."""
    written = [system.script for system in systems if system.script]
    if script is None:
        one_way = [each for each in written if not inverse(lang, each)]
        script = next(iter(written if len(written) == len(systems) and len(set(written)) == 1 else one_way), "native")
    check_script(lang, script)
    for system in systems:
        if system.script not in (None, script) and not inverse(lang, system.script or ""):
            raise UserError(
                f"{system.name} writes {system.script}, which cannot be converted to {script}. Score it by "
                f"itself, with --script {system.script}."
            )
    return script


def text_settings(systems: Sequence[System], clips: Sequence[Clip], lang: str) -> TextSettings:
    """The first saved model's. With none, the defaults, but keeping the signs that the corpus uses as letters."""
    if stored := next((system.config.text for system in systems if system.config and system.config.text), None):
        return stored
    found = signs_by_language(((clip.text, clip.lang) for clip in clips), Spelling(lang))
    return TextSettings(keep="".join(dict.fromkeys(sign.sign for signs in found.values() for sign in signs)))


class Outcome(NamedTuple):
    rows: list[Prediction]
    missing: list[str]
    """The clips that have no transcript. They are among the rows, with an empty one."""
    notes: Sequence[str] = ()


def run_system(system: System, corpus: Corpus, clips: Sequence[Clip], spelling: Spelling) -> Outcome:
    """A row for each of `clips`, which are those of the corpus that are to be scored."""

    def row_for(clip: Clip, text: str) -> Prediction:
        written_in = _unless_native(script_for(clip.lang or spelling.lang, system.script)) if system.script else None
        respell = spelling.from_script(written_in)
        hypothesis = respell(text, clip.lang) if respell else " ".join(text.split())
        native = spelling.normalizer(clip.lang)(clip.text)
        spelt = replace(clip, native=native, reference=spelling.converter(clip.lang)(native))
        return prediction_for(spelt, hypothesis, corpus.summary)

    if system.is_file:
        matched = match_transcripts(Path(system.name).expanduser(), corpus)
        rows = [row_for(clip, matched.texts.get(clip.id, "")) for clip in clips]
        missing = [clip.id for clip in clips if clip.id not in matched.texts]
        outcome = Outcome(rows, missing, list(matched.notes(system.name)))
    else:
        # This loads torch, which a file of transcripts should not have to wait for.
        from allograph.evaluation.any_model import transcribe_clips

        outcome, rewritten = Outcome([], []), False
        for clip, transcript in zip(clips, transcribe_clips(system.name, spelling.lang, clips), strict=True):
            row = row_for(clip, transcript.text)
            row["words"] = scored_words(transcript)
            rewritten |= row["hypothesis"] != transcript.text
            outcome.rows.append(row)
        # The confidences would then be of other words than those that are scored.
        for row in outcome.rows if rewritten else []:
            del row["words"]
    add_edits(outcome.rows, spelling.lang, spelling.script)
    return outcome
