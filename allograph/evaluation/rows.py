"""A clip's line of predictions.jsonl."""

from allograph.annotation.transcript import Transcript
from allograph.corpus.clips import Clip
from allograph.corpus.summary import CorpusSummary
from allograph.scoring.clips import Prediction, ScoredWord


def prediction_for(clip: Clip, hypothesis: str, corpus: CorpusSummary) -> Prediction:
    row = Prediction(
        id=clip.id,
        split=clip.split,
        speaker=clip.speaker,
        seconds=clip.seconds,
        source=next((source["label"] for source in corpus["sources"] if source["name"] == clip.source), None),
        recording=clip.recording,
        digest=clip.digest,
        reference=clip.reference,
        native=clip.native,
        hypothesis=hypothesis,
    )
    if clip.lang:
        row["lang"] = clip.lang
    return row


def scored_words(transcript: Transcript) -> list[ScoredWord]:
    return [ScoredWord(word=word.word, confidence=round(word.confidence, 3)) for word in transcript.words]
