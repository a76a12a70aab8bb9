"""Transcribe every held-out clip with the trained model, and with the untrained one beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from allograph.audio.prepared import PreparedAudio
from allograph.core.console import warn
from allograph.core.wording import counted
from allograph.corpus.clips import Clip
from allograph.corpus.summary import read_summary
from allograph.evaluation.held_out import HeldOutDecoding
from allograph.evaluation.rows import prediction_for, scored_words
from allograph.evaluation.untrained import untrained_transcripts
from allograph.models.config import ModelConfig, read_config
from allograph.models.decoders import plain_decoder
from allograph.models.devices.processes import Processes
from allograph.models.saved import open_model, open_plain
from allograph.models.trained_on import TrainedOn
from allograph.scoring.clips import Prediction, add_edits
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.params import Params
from allograph.settings.run import Paths
from allograph.text.references import Reference

_SEARCH_KEYS = {"beams", "max_tokens", "no_repeat_ngram", "length_penalty"}


def predict(
    params: Params,
    paths: Paths,
    clips: Sequence[Clip],
    audio: PreparedAudio,
    references: Mapping[str, Reference],
    processes: Processes,
) -> list[Prediction]:
    """A row for each clip."""
    place = {id: index for index, id in enumerate(audio.ids)}
    held_out = {place[clip.id]: clip for clip in clips if clip.role.held_out}
    decoded = HeldOutDecoding(held_out, audio, paths.corpus, processes)
    _decode(decoded, params, paths)
    config = read_config(paths.model)
    if not params.evaluate.untrained or config.method == "none":
        untrained = {}
    elif _final_is_untrained(config, params.evaluate):
        untrained = {index: transcript.text for index, transcript in decoded.final.items()}
    else:
        untrained = untrained_transcripts(paths.model, params, audio, references, processes)

    trained_on, corpus = TrainedOn.load(paths.model), read_summary(paths.corpus)
    rows = []
    for index, clip in held_out.items():
        row = prediction_for(clip, references[clip.id], decoded.plain[index], corpus)
        if index in untrained:
            row["untrained"] = untrained[index]
        row["hypothesis_final"] = decoded.final[index].text
        row["words"] = scored_words(decoded.final[index])
        row["trained_on"] = trained_on.covers(audio.digests[index], clip)
        rows.append(row)
    if leaked := sum(row["trained_on"] for row in rows):
        warn(f"The model or its parent trained on {counted(leaked, 'held-out clip')}, so the scores are too hopeful.")
    if processes.is_main:
        # This takes seconds to import, and only one process needs it.
        from allograph.scoring.modules import module_edits

        add_edits(rows, params.lang, params.script, module_edits)
    return rows


def _final_is_untrained(config: ModelConfig, settings: EvaluateSettings) -> bool:
    """Whether the saved model falls back on the very decoding that `cer_untrained` asks for."""
    choice = config.decoder
    other_pass = "full" if choice and choice.name == "attention" else "sampled"
    usual_search = settings.model_dump(include=_SEARCH_KEYS) == EvaluateSettings().model_dump(include=_SEARCH_KEYS)
    return config.falls_back and usual_search and settings.whisper_padding != other_pass


def _decode(decoded: HeldOutDecoding, params: Params, paths: Paths) -> None:
    # With the other keys at their defaults, two decoders that do the same are equal.
    settings = EvaluateSettings(**params.evaluate.model_dump(include=_SEARCH_KEYS))
    device = decoded.processes.inference_device
    choice = read_config(paths.model).decoder
    other_network = choice is not None and choice.name == "untrained"
    final = None
    if other_network or params.evaluate.padding == "sampled":
        # The two kinds of score need different networks, and there may be memory for only one at a time.
        decoded.run(None, open_model(paths.model, device))
        plain = open_plain(paths.model, params.evaluate, device)
    else:
        final = open_model(paths.model, device)
        plain = replace(final, decoder=plain_decoder(final.model, final.config, settings))
    decoded.run(plain, final)
