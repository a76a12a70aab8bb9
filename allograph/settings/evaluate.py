"""Settings of the evaluate stage."""

from typing import Literal

from pydantic import Field

from allograph.settings.section import Section


class EvaluateSettings(Section):
    untrained: bool = True
    """Also score the model as it was before training, where it can write the language."""
    beams: int = Field(1, ge=1)
    """Whisper's beam size for `cer` and `wer`. The untrained model has at least 5."""
    max_tokens: int | None = Field(None, ge=1)
    """The most tokens that Whisper writes for a clip. `null` is as many as it can."""
    no_repeat_ngram: int | None = Field(None, ge=0)
    """Whisper never writes a run of this many tokens twice, which ends loops. `null` is the model's own; `0` is off."""
    length_penalty: float = 1.0
    """Higher values favour longer transcripts in Whisper's beam search."""
    whisper_padding: Literal["auto", "full", "sampled"] = "auto"
    """Whisper's padding for `cer` and `cer_untrained`. `auto` is `full`; `sampled` is faster, and approximate."""

    @property
    def padding(self) -> str:
        return "sampled" if self.whisper_padding == "sampled" else "full"
