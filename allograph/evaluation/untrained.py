"""The baseline: what the model that training started from writes for the held-out clips."""

from collections.abc import Mapping
from pathlib import Path

from allograph.audio.prepared import PreparedAudio
from allograph.core.console import warn
from allograph.core.errors import UserError
from allograph.inference.untrained import Untrained
from allograph.models.config import read_config
from allograph.models.devices.processes import Processes
from allograph.models.pretrained.finding import find_pretrained
from allograph.models.probe.model import PROBE
from allograph.models.saved import open_probe
from allograph.settings.params import Params
from allograph.settings.train import TrainSettings
from allograph.text.references import Reference


def untrained_transcripts(
    trained: Path, params: Params, audio: PreparedAudio, references: Mapping[str, Reference], processes: Processes
) -> dict[int, str]:
    """In the run's script, by place in `audio`. None at all unless the model can write every held-out language."""
    config, settings = read_config(trained), params.evaluate
    probe = None
    if settings.whisper_padding != "full" and settings.beams == 1 and (trained / PROBE).is_file():
        probe = open_probe(trained, processes.inference_device)
    if probe and probe.keeps_decoder:
        untrained = Untrained(probe.parts.pretrained, config, settings, processes, probe)
    elif config.parent:
        try:
            pretrained = find_pretrained(config.model, TrainSettings(), config.revision, params.lang)
        except UserError as error:
            warn(f"There is no untrained score, since the model behind train.start_from cannot be found: {error}")
            return {}
        untrained = Untrained(pretrained, config, settings, processes)
    else:
        pretrained = find_pretrained(params.model, params.train, config.revision, params.lang)
        untrained = Untrained(pretrained, config, settings, processes)

    held_out = {index: references[id] for index, id in enumerate(audio.ids) if references[id].role.held_out}
    by_lang: dict[str, list[Reference]] = {}
    for reference in held_out.values():
        by_lang.setdefault(reference.lang or params.lang, []).append(reference)
    if not all(untrained.can_write(found, lang) for lang, found in by_lang.items()):
        return {}
    return untrained.transcripts(audio, held_out)
