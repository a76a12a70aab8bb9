"""Transcribe every held-out clip: plainly, as `allograph transcribe` does, and with the untrained model."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from allograph.annotation.transcript import Segment, Transcript
from allograph.core.console import warn
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.corpus.clips import Clip, with_role
from allograph.corpus.summary import read_summary
from allograph.decoding.output import Decoder, Output, Revising
from allograph.evaluation.rows import prediction_for, scored_words
from allograph.inference.baseline import Baseline
from allograph.inference.engine import Engine, Utterance, over_clips
from allograph.inference.transcriber import Transcriber
from allograph.models.config import ModelConfig, read_config
from allograph.models.decoders import plain_decoder
from allograph.models.devices.processes import Processes
from allograph.models.folder import BASE, has_content
from allograph.models.pretrained.finding import Pretrained, find_pretrained
from allograph.models.saved import open_model, open_plain
from allograph.scoring.clips import Prediction, add_edits
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.params import Params
from allograph.settings.run import Paths
from allograph.settings.train import TrainSettings

_SEARCH_KEYS = {"beams", "max_tokens", "no_repeat_ngram", "length_penalty"}


def predict(params: Params, paths: Paths, clips: Sequence[Clip], processes: Processes) -> list[Prediction]:
    """A row for each held-out clip, on every process."""
    held_out = [clip for clip in clips if clip.role.held_out]
    config, settings = read_config(paths.model), params.evaluate
    plain, final = _plain_and_final(paths.model, config, settings, held_out, processes)
    if not settings.untrained or config.method == "none":
        untrained = []
    elif _is_untrained(config) and settings.padding == "full" and _search(settings) == EvaluateSettings():
        untrained = [transcript.text for transcript in final]
    else:
        untrained = _untrained(params, paths.model, clips, processes)

    corpus = read_summary(paths.corpus)
    rows = []
    for place, clip in enumerate(held_out):
        row = prediction_for(clip, plain[place], corpus)
        if clip.lang == params.lang:
            del row["lang"]
        if untrained:
            row["untrained"] = untrained[place]
        row["hypothesis_final"], row["words"] = final[place].text, scored_words(final[place])
        rows.append(row)
    if processes.is_main:
        # This takes seconds to import, and only one process needs it.
        from allograph.scoring.metrics import module_edits

        add_edits(rows, params.lang, params.script, module_edits)
    return rows


def _is_untrained(config: ModelConfig) -> bool:
    return config.decoder is not None and config.decoder.name == "untrained"


def _search(settings: EvaluateSettings) -> EvaluateSettings:
    """With the other keys at their defaults, so that two decoders that do the same are equal."""
    return EvaluateSettings(**settings.model_dump(include=_SEARCH_KEYS))


def _plain_and_final(
    folder: Path, config: ModelConfig, settings: EvaluateSettings, clips: Sequence[Clip], processes: Processes
) -> tuple[list[str], list[Transcript]]:
    transcriber = Transcriber(open_model(folder, processes.inference_device), cache=True)
    if not _is_untrained(config) and settings.padding == "full":
        decoder = plain_decoder(transcriber.saved.model, config, _search(settings))
        both = over_clips(partial(_in_one_pass, transcriber, decoder), clips, "Transcribing", processes)
        return [text for text, _ in both], [transcript for _, transcript in both]
    # The two kinds of score need different networks, and there may be memory for only one at a time.
    final = over_clips(transcriber.clips, clips, "Transcribing", processes)
    del transcriber
    saved = open_plain(folder, settings, processes.inference_device)
    plain = over_clips(partial(Engine.of(saved, cache=True).decode, saved.decoder), clips, "Decoding", processes)
    return [decoded.text for decoded in plain], final


def _in_one_pass(transcriber: Transcriber, plain: Decoder, clips: list[Clip]) -> Iterable[tuple[str, Transcript]]:
    """The network runs once for both, but for a clip that the transcriber cuts, which is decoded plainly as a whole."""
    engine, texts = transcriber.engine, dict[Clip, str]()

    def work(batch: Sequence[Utterance], outputs: Sequence[Output]) -> list[list[Segment]]:
        plain_texts, final_texts = _decode_sharing([plain, transcriber.saved.decoder], outputs)
        texts.update((one.owner, text) for one, text in zip(batch, plain_texts, strict=True) if one.whole)
        return transcriber.segments(batch, outputs, final_texts)

    segments = engine.map_clips(work, clips, transcriber.cut)
    cut = [clip for clip in clips if clip not in texts]
    texts.update((clip, decoded.text) for clip, decoded in zip(cut, engine.decode(plain, cut), strict=True))
    for clip, parts in zip(clips, segments, strict=True):
        yield texts[clip], Transcript(clip.seconds, [segment for part in parts for segment in part])


def _decode_sharing(decoders: Sequence[Decoder], outputs: Sequence[Output]) -> list[list[str]]:
    """Each decoder's texts. A search that they have in common is run once."""
    done: list[tuple[Decoder, list[str]]] = []

    def decode(decoder: Decoder) -> list[str]:
        if isinstance(decoder, Revising):
            return list(map(decoder.revise, decode(decoder.decoder), outputs))
        if not (known := [texts for other, texts in done if other == decoder]):
            done.append((decoder, decoder(outputs)))
        return known[0] if known else done[-1][1]

    return list(map(decode, decoders))


def _untrained(params: Params, folder: Path, clips: Sequence[Clip], processes: Processes) -> list[str]:
    """The baseline's text for each held-out clip, or none at all unless it can write every held-out language."""
    config = read_config(folder)
    pretrained = _published(params, folder, config)
    if pretrained is None:
        return []
    baseline = Baseline(pretrained, config, with_role(clips, Role.TRAIN), params.evaluate, processes)
    held_out = [clip for clip in clips if clip.role.held_out]
    return baseline.transcripts(held_out) if baseline.can_write(held_out) else []


def _published(params: Params, folder: Path, config: ModelConfig) -> Pretrained | None:
    if not config.parent:
        name = config.model if params.model == "auto" else params.model
        return find_pretrained(name, params.train, config.revision, params.lang)
    if config.method == "probe" and has_content(folder / BASE / "tokenizer.json"):
        # A probe that holds Whisper's decoder holds the whole published model.
        return Pretrained.of_folder(folder / BASE, config.model, config.revision)
    try:
        return find_pretrained(config.model, TrainSettings(), config.revision, params.lang)
    except UserError as error:
        warn(f"There is no untrained score, since the model behind train.start_from cannot be found: {error}")
        return None
