"""What `allograph evaluate` scores: a saved model, a published one, or a file of transcripts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from allograph.core.errors import UserError
from allograph.corpus.clips import Clip
from allograph.corpus.gather import Corpus
from allograph.evaluation.matching import match_transcripts
from allograph.evaluation.rows import prediction_for, scored_words
from allograph.models.config import CONFIG, UNCONVERTED, ModelConfig, read_config
from allograph.scoring.clips import Prediction, add_edits
from allograph.settings.text import TextSettings
from allograph.text.normalizer import Normalizer
from allograph.text.references import Reference, script_for
from allograph.text.scripts import check_script, converter, inverse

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


def _unless_native(script: str | None) -> str | None:
    return None if script in UNCONVERTED else script


@dataclass
class Writing:
    """The one way in which the references and every system's text are written before they are compared."""

    lang: str
    script: str
    settings: TextSettings
    _steps: dict[str, tuple[Callable[[str], str], Callable[[str], str]]] = field(default_factory=dict)

    @classmethod
    def for_systems(
        cls, systems: Sequence[System], lang: str, script: str | None, settings: TextSettings | None
    ) -> "Writing":
        """Unless they are given: a script that all can be brought to, and the first saved model's `text` settings."""
        written = [system.script for system in systems if system.script]
        if script is None:
            one_way = [each for each in written if not inverse(lang, each)]
            script = next(
                iter(written if len(written) == len(systems) and len(set(written)) == 1 else one_way), "native"
            )
        check_script(lang, script)
        for system in systems:
            if system.script not in (None, script) and not inverse(lang, system.script or ""):
                raise UserError(
                    f"{system.name} writes {system.script}, which cannot be converted to {script}. Score it by "
                    f"itself, with --script {system.script}."
                )
        stored = (system.config.text for system in systems if system.config)
        return cls(lang, script, settings or next(filter(None, stored), TextSettings()))

    def reference(self, clip: Clip) -> Reference:
        normalize, to_script = self._for(clip.lang or self.lang)
        native = normalize(clip.text)
        return Reference(clip.id, clip.split, to_script(native), native, clip.lang)

    def hypothesis(self, text: str, clip: Clip, written_in: str | None) -> str:
        lang = clip.lang or self.lang
        script = _unless_native(script_for(lang, written_in)) if written_in else None
        if script == self.script:
            return " ".join(text.split())
        if script and (back := inverse(lang, script)):
            text = back(text)
        normalize, to_script = self._for(lang)
        return to_script(normalize(text))

    def _for(self, lang: str) -> tuple[Callable[[str], str], Callable[[str], str]]:
        if lang not in self._steps:
            self._steps[lang] = Normalizer(lang, self.settings), converter(lang, script_for(lang, self.script))
        return self._steps[lang]


class Outcome(NamedTuple):
    rows: list[Prediction]
    missing: list[str]
    """The clips that have no transcript. They are among the rows, with an empty one."""
    unused_lines: int = 0


def run_system(system: System, corpus: Corpus, folder: Path, writing: Writing) -> Outcome:
    """`folder` holds the clips' audio."""

    def row_for(clip: Clip, text: str) -> Prediction:
        hypothesis = writing.hypothesis(text, clip, system.script)
        return prediction_for(clip, writing.reference(clip), hypothesis, corpus.summary)

    if system.is_file:
        texts, unused = match_transcripts(Path(system.name).expanduser(), corpus)
        rows = [row_for(clip, texts.get(clip.id, "")) for clip in corpus.clips]
        outcome = Outcome(rows, [clip.id for clip in corpus.clips if clip.id not in texts], unused)
    else:
        # This loads torch, which a file of transcripts should not have to wait for.
        from allograph.evaluation.any_model import transcribe_clips

        outcome, rewritten = Outcome([], []), False
        for clip, transcript, trained_on in transcribe_clips(system.name, writing.lang, corpus.clips, folder):
            row = row_for(clip, transcript.text)
            row["trained_on"], row["words"] = trained_on, scored_words(transcript)
            rewritten |= row["hypothesis"] != transcript.text
            outcome.rows.append(row)
        # The confidences would then be of other words than those that are scored.
        for row in outcome.rows if rewritten else []:
            del row["words"]
    add_edits(outcome.rows, writing.lang, writing.script)
    return outcome
