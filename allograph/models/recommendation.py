"""Which model to train on this language, this much speech and this machine, and about what that takes."""

import math
import os
import shlex
import shutil
from typing import NamedTuple

import psutil

from allograph.core.cache import size_limit
from allograph.models import recipe
from allograph.models.pretrained.coverage import knows_well
from allograph.settings.params import BASE_MODEL, SMALL_MODEL, override

LONGEST_WAIT_MINUTES = 240
# More cores than this add little to the small matrices of a probe's training.
MOST_USEFUL_CORES = 6
# The 16-bit audio, and DVC's copy of it.
AUDIO_GB_PER_HOUR = 0.25
INDEX_GB_PER_CLIP = 2e-6
FRAMES_PER_SECOND = 50
# What a GPU is taken to sustain, and the least that a step takes on one. Neither has been measured.
GPU_FLOPS, GPU_STEP_SECONDS = 50e12, 0.03


class Speech(NamedTuple):
    train_seconds: float
    held_out_seconds: float
    clips: int


class Gpu(NamedTuple):
    name: str
    memory: float


class Recommendation(NamedTuple):
    command: str
    reason: str
    device: str
    minutes: int
    memory_gb: float
    """The host's."""
    disk_gb: float


class _Option(NamedTuple):
    """Times are in seconds of one core, for a probe. docs/figures.md has the runs that they come from."""

    model: str
    weights: float
    feature_channels: int
    """How many numbers the cache holds for each frame."""
    memory_gb: float
    fixed: float
    encoding: float
    training: float
    held_out: float
    """These three are for each second of speech."""
    reason: str


_KNOWS, _LACKS = "Whisper knows this language", "Whisper knows little of this language"
_DOES_BEST = "and this model has done best in such languages"
_KNOWN = (
    _Option("openai/whisper-large-v3-turbo", 809e6, 1280, 8, 100, 0.75, 0.15, 3.0, _KNOWS),
    _Option(SMALL_MODEL, 244e6, 768, 5, 40, 0.1, 0.2, 1.1, _KNOWS),
    _Option(BASE_MODEL, 74e6, 1024, 3, 40, 0.04, 0.3, 0.35, _KNOWS),
)
# The large Whisper takes three times as long here, and did better on held-out clips in only one language of three.
_UNKNOWN = (
    _Option(SMALL_MODEL, 244e6, 2304, 5, 30, 0.07, 0.55, 0.15, _LACKS),
    _Option(BASE_MODEL, 74e6, 1536, 3, 40, 0.04, 0.5, 0.1, _LACKS),
)
_PROBE = recipe.SHARED_DEFAULTS | recipe.DEFAULTS["probe", "ctc"]


def recommend(lang: str, corpus: str, speech: Speech) -> Recommendation:
    best, *smaller = _KNOWN if knows_well(lang) else _UNKNOWN
    settings: dict[str, str | int] = {"lang": lang, "corpus": corpus}
    if gpu := find_gpu():
        return _on_gpu(best, speech, gpu, settings)

    chosen, reason = best, f"{best.reason}, {_DOES_BEST}."
    for option in smaller:
        if obstacle := _obstacle(chosen, speech):
            chosen, reason = option, f"{option.reason}. {chosen.model} {obstacle}."
    settings["model"], whole, part = chosen.model, speech, speech
    while _cpu_minutes(chosen, part) > LONGEST_WAIT_MINUTES and part.train_seconds > 3600:
        hours = math.floor(0.8 * part.train_seconds / 3600) or 1
        part = Speech(hours * 3600, min(part.held_out_seconds, 3600), round(part.clips * 0.8))
        settings |= {"data.train_seconds": hours * 3600, "data.valid_seconds": 1800, "data.test_seconds": 1800}
    if part != whole:
        reason = (
            f"Train on a GPU: with one, `allograph check` recommends {_gpu_option(best, whole).model} for all "
            f"{whole.train_seconds / 3600:,.0f} hours. Here even {chosen.model} would take about "
            f"{_cpu_minutes(chosen, whole) / 60:,.0f} hours, so this command tries it on a sample."
        )
    disk = _probe_disk_gb(chosen, part)
    return _recommendation(settings, reason, "this machine's processor", _cpu_minutes(chosen, part), chosen, part, disk)


def _obstacle(option: _Option, speech: Speech) -> str | None:
    # A machine that is sold as having 8 GB reports a little less.
    if psutil.virtual_memory().total < 0.9 * option.memory_gb * 2**30:
        return f"needs a machine with {option.memory_gb:g} GB of memory"
    minutes = _cpu_minutes(option, speech)
    return f"would take about {minutes / 60:,.0f} hours here" if minutes > LONGEST_WAIT_MINUTES else None


def _gpu_option(best: _Option, speech: Speech) -> _Option:
    """Whisper is fine-tuned only in a language that it knows."""
    if best in _KNOWN or speech.train_seconds < 3600 * recipe.HOURS_FOR_FINE_TUNING:
        return best
    return best._replace(model="facebook/w2v-bert-2.0", weights=580e6, memory_gb=8)


def find_gpu() -> Gpu | None:
    """The one that training would use. torch takes seconds to load, so it is asked only where a driver is installed."""
    if not any(map(shutil.which, ("nvidia-smi", "rocm-smi", "xpu-smi"))):
        return None
    import torch

    from allograph.models.devices.hardware import best_device, memory_of

    device = best_device()
    if device.type not in ("cuda", "xpu"):
        return None
    return Gpu(getattr(torch, device.type).get_device_name(device), memory_of(device))


def _cpu_minutes(option: _Option, speech: Speech) -> float:
    epochs = recipe.epochs_for(_PROBE["epochs"], speech.train_seconds / 3600)
    per_second = option.encoding * _encodings(option, speech, epochs) + option.training * epochs / _PROBE["epochs"]
    work = per_second * speech.train_seconds + option.held_out * speech.held_out_seconds
    cores = min(psutil.cpu_count(logical=False) or os.cpu_count() or 1, MOST_USEFUL_CORES)
    return (option.fixed + work / cores**0.85) / 60


def _on_gpu(best: _Option, speech: Speech, gpu: Gpu, settings: dict[str, str | int]) -> Recommendation:
    option, hours = _gpu_option(best, speech), speech.train_seconds / 3600
    settings = settings | {"model": option.model}
    forward = 2 * option.weights * FRAMES_PER_SECOND / GPU_FLOPS
    if hours < recipe.HOURS_FOR_FINE_TUNING:
        epochs = recipe.epochs_for(_PROBE["epochs"], hours)
        steps = epochs * min(speech.train_seconds / _PROBE["batch_seconds"], speech.clips)
        seconds = forward * speech.train_seconds * _encodings(option, speech, epochs) + steps * GPU_STEP_SECONDS
        reason, disk = f"{option.reason}, {_DOES_BEST}.", _probe_disk_gb(option, speech)
    else:
        objective = "seq2seq" if option in _KNOWN else "ctc"
        epochs = recipe.epochs_for(recipe.EPOCHS_ON_ACCELERATOR[objective], hours, recipe.MANY_HOURS)
        # The backward pass costs two forward ones.
        seconds = 3 * forward * epochs * speech.train_seconds
        whole = recipe.fits_whole(option.weights, gpu.memory)
        how = "whole" if whole else f"with LoRA, to fit in {gpu.memory / 2**30:.0f} GB"
        reason = f"{option.reason}. With {hours:,.0f} hours and a GPU, this model is fine-tuned {how}."
        checkpoints = 28 * option.weights if whole else 0
        disk = (checkpoints + min(size_limit(), 32_000 * speech.train_seconds)) / 1e9
    # Searching for the best transcript stays on the host.
    seconds += option.fixed + 0.05 * speech.held_out_seconds
    return _recommendation(settings, reason, f"the {gpu.name}, by arithmetic", seconds / 60, option, speech, disk)


def _feature_bytes(option: _Option, speech: Speech) -> float:
    return 4 * FRAMES_PER_SECOND * option.feature_channels * (speech.train_seconds + speech.held_out_seconds)


def _encodings(option: _Option, speech: Speech, epochs: int) -> float:
    """How often a clip is encoded, on average. Those that the cache has no room for are encoded at each epoch."""
    return 1 + (epochs - 1) * max(0.0, 1 - size_limit() / _feature_bytes(option, speech))


def _probe_disk_gb(option: _Option, speech: Speech) -> float:
    return min(size_limit(), _feature_bytes(option, speech)) / 1e9


def _recommendation(
    settings: dict[str, str | int],
    reason: str,
    device: str,
    minutes: float,
    option: _Option,
    speech: Speech,
    cache_gb: float,
) -> Recommendation:
    words = [word for key, value in settings.items() for word in ("-S", override(key, value))]
    audio_gb = AUDIO_GB_PER_HOUR * (speech.train_seconds + speech.held_out_seconds) / 3600
    # The model is on disk as downloaded, as saved, and in DVC's cache.
    disk_gb = audio_gb + cache_gb + 3 * 4 * option.weights / 1e9
    memory_gb = option.memory_gb + INDEX_GB_PER_CLIP * speech.clips
    command = shlex.join(["dvc", "exp", "run", *words])
    return Recommendation(command, reason, device, math.ceil(minutes), round(memory_gb), math.ceil(disk_gb))
