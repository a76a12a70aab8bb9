"""Align a recording once. Download runs again for every corrected transcript and every new source."""

from collections import Counter
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from allograph.core import cache
from allograph.core.errors import UserError
from allograph.core.storage import digest, file_digest, read_json, write_json
from allograph.inference.harvest import Harvest, Stretch, harvest


def remembered_harvest(model: Path, recording: Path, text: str, lang: str) -> Harvest:
    if not recording.is_file():
        return harvest(model, recording, text, lang)
    files = tuple((path, path.stat().st_mtime_ns) for path in sorted(model.rglob("*")) if path.is_file())
    folder = cache.entry("alignments", digest(_model_digest(files), cache.code_digest(__name__)))
    path = folder / f"{digest(file_digest(recording), text, lang)}.json"
    with suppress(UserError):
        stored = read_json(path)
        return Harvest([Stretch(**stretch) for stretch in stored["stretches"]], Counter(stored["left_out"]))
    found = harvest(model, recording, text, lang)
    write_json(path, found)
    return found


@lru_cache(maxsize=4)
def _model_digest(files: tuple[tuple[Path, int], ...]) -> str:
    return digest([(path.name, file_digest(path)) for path, _ in files])
