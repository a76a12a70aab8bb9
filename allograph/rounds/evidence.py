"""Score the rounds' models on speech that they have not learnt from, and decide which of two is to draft.

A person who corrects a draft lets some of its errors stand, and keeps its spelling where two are possible. Such a
text flatters the model that drafted it, so it never counts against another model as a neutral text does.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from allograph.core.cache import Memo, code_digest
from allograph.core.roles import Role
from allograph.corpus.clips import Clip
from allograph.inference.drafting import load_transcriber, model_name
from allograph.models.trained_on import TrainedOn
from allograph.scoring.intervals import paired_difference, resampling_groups
from allograph.scoring.rates import count_errors, edits_of_each

FEWEST_NEUTRAL_CLIPS = 5
# On texts corrected from its own drafts, the old model has to be this many times better to stay.
DRAFTERS_HANDICAP = 2.0


@dataclass(frozen=True)
class Scored:
    """What one model writes for the clips that it did not train on."""

    name: str
    texts: Mapping[Clip, str]

    @classmethod
    def of(cls, model: Path, clips: Sequence[Clip]) -> "Scored":
        # This loads torch, which takes seconds.
        from allograph.inference.engine import over_clips

        name, trained_on = model_name(model), TrainedOn.load(model)
        unheard = [clip for clip in clips if clip.author == "person" and not trained_on.covers(clip)]
        transcriber = cache(lambda: load_transcriber(model, cache=True))
        memo = Memo("transcripts", name, code_digest("allograph.inference.transcriber"))
        texts = over_clips(lambda some: [t.text for t in transcriber().clips(some)], unheard, "Scoring", memo=memo)
        return cls(name, dict(zip(unheard, texts, strict=True)))

    def rate(self, clips: Collection[Clip], metric: str = "wer") -> float | None:
        return count_errors([clip.reference for clip in clips], [self.texts[clip] for clip in clips], metric).rate

    @property
    def tested(self) -> list[Clip]:
        """Valid is left out, since the model was chosen on it."""
        return [clip for clip in self.texts if clip.role != Role.VALID]

    @property
    def wer(self) -> float | None:
        return self.rate(self.tested)


@dataclass(frozen=True)
class Change:
    """Two models' word error rates on the same clips."""

    before: float
    after: float
    minutes: float
    is_clear: bool
    """The 95% interval of the difference leaves out zero."""
    cer_before: float
    cer_after: float
    """On a minute of speech, characters show a change long before words do."""

    @classmethod
    def of(cls, old: Scored, new: Scored) -> "Change | None":
        clips = [clip for clip in new.tested if clip in old.texts]
        before, after = old.rate(clips), new.rate(clips)
        if before is None or after is None:
            return None
        references = [clip.reference for clip in clips]
        edits = [edits_of_each(references, [each.texts[clip] for clip in clips], "wer") for each in (old, new)]
        was, now = ([clip.errors for clip in each] for each in edits)
        groups = resampling_groups([None] * len(clips))
        verdict = paired_difference(was, now, [clip.length for clip in edits[0]], groups).verdict
        characters = (each.rate(clips, "cer") or 0.0 for each in (old, new))
        return cls(before, after, sum(clip.seconds for clip in clips) / 60, verdict in ("better", "worse"), *characters)


def is_worse(new: Scored, old: Scored, drafter_of: Callable[[Clip], str | None]) -> bool:
    """Whether the new model has more characters wrong on valid, and no fewer words."""
    clips = [clip for clip in new.texts if clip in old.texts and clip.role == Role.VALID]
    neutral = [clip for clip in clips if drafter_of(clip) != old.name]
    is_fair = len(neutral) >= FEWEST_NEUTRAL_CLIPS or neutral == clips
    clips, handicap = (neutral, 1.0) if is_fair else (clips, DRAFTERS_HANDICAP)
    (old_cer, old_wer), (new_cer, new_wer) = ([each.rate(clips, m) or 0 for m in ("cer", "wer")] for each in (old, new))
    return new_cer > handicap * old_cer and new_wer >= old_wer
