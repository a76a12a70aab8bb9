"""`allograph freeze`: pin the present valid and test clips, so that new material only joins train."""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from allograph.core.console import counted
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import read_jsonl
from allograph.corpus.clips import MANIFEST, Clip, read_clips, with_digests
from allograph.corpus.decoded import temporary
from allograph.corpus.extraction import Extractor
from allograph.corpus.gather import DROPPED, download
from allograph.corpus.sources import sources_of
from allograph.corpus.splitting.holdout import SHARED_SENTENCE
from allograph.corpus.splitting.pins import (
    FrozenSet,
    Pin,
    corpus_key,
    file_size,
    find_rows,
    name_digest,
    read_frozen,
    write_frozen,
)
from allograph.corpus.splitting.selection import OVER_BUDGET
from allograph.corpus.subcorpus import read_subcorpora
from allograph.corpus.summary import read_summary
from allograph.inference.forced_segmentation import cached_segments
from allograph.settings.params import Params, read_params
from allograph.settings.run import Paths


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--params", type=Path, default=Path("params.yaml"), help="the settings (default: %(default)s)")
    parser.add_argument(
        "--corpus-dir", type=Path, default=Paths.corpus, help="what download wrote (default: %(default)s)"
    )


def run(arguments: argparse.Namespace) -> int:
    params = read_params(arguments.params)
    if params.data.frozen is None:
        raise UserError("data.frozen is null, so no frozen clips would be used. Set it to frozen.json.")
    path = Path(params.data.frozen)
    earlier = read_frozen(path) if path.exists() else []
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.corpus_dir
        if not (folder / MANIFEST).is_file():
            folder = Path(scratch)
            download(Path(params.corpus), params.lang, params.data, folder, cached_segments, Path())
        with temporary() as decoded:
            pinned = _present(params, folder, Extractor(decoded, (), keeps_samples=False))

    same = next((other for other in earlier if other.corpus == pinned.corpus), None)
    sizes = ", ".join(f"{split} {number:,}" for split, number in Counter(pin.split for pin in pinned.clips).items())
    for reason, names in same.left_out.items() if same else ():
        pinned.left_out[reason] = sorted({*names, *pinned.left_out.get(reason, ())})
    if same == pinned:
        print(f"{path} already pins these clips ({sizes}).")
        return 0
    write_frozen(path, [*(other for other in earlier if other is not same), pinned])
    print(f"Pinned {counted(len(pinned.clips), 'clip')} ({sizes}). From now on, new material only joins train.")
    print(f"{path} holds no text or names. Keep it: git add {path}")
    return 0


def _present(params: Params, folder: Path, extractor: Extractor) -> FrozenSet:
    if params.data.folds or read_summary(folder)["folds"]:
        raise UserError("A fold of a cross-validation cannot be frozen. Set data.folds to null, and run `dvc repro`.")
    pins = [_pin(clip) for clip in with_digests([clip for clip in read_clips(folder) if clip.role.held_out])]
    if not pins:
        raise UserError(f"{params.corpus} has no valid or test clips to freeze. See `allograph check`.")
    parts = read_subcorpora(sources_of(Path(params.corpus), params.lang), params.lang, extractor.decoded.scratch)
    rows = {pin: row for row, pin in find_rows(pins, parts, False, extractor).items()}
    if 2 * len(rows) < len(pins):
        raise UserError(
            f"{folder} was not made from {params.corpus} as it is now: only {len(rows):,} of its {len(pins):,} valid "
            "and test clips are there. Run `dvc repro download`, then freeze."
        )
    for index, pin in enumerate(pins):
        row = rows.get(pin)
        if row is not None and row.block is None and (size := file_size(row.store.fetch(row.audio))):
            start = pin.start if pin.recording else row.start or 0.0
            pins[index] = replace(pin, start=start, recording=extractor.recording(row), size=size)
    return FrozenSet(corpus_key(Path(params.corpus), params.lang), pins, _left_out(folder))


def _pin(clip: Clip) -> Pin:
    return Pin(clip.split, name_digest(clip.id), clip.digest, round(clip.seconds, 3), clip.start or 0.0, clip.recording)


def _left_out(folder: Path) -> dict[str, list[str]]:
    """Rows of the held-out speakers or sentences that were not kept. They must not join train now."""
    left_out: dict[str, list[str]] = {}
    carved = {name for name, split in read_summary(folder)["splits"].items() if split["origin"] == "carved"}
    for row in read_jsonl(folder / DROPPED):
        held_out = row.get("split") in carved and Role.of(row["split"]).held_out
        if "id" in row and (row["reason"] == SHARED_SENTENCE or (row["reason"] == OVER_BUDGET and held_out)):
            left_out.setdefault(row["reason"], []).append(name_digest(row["id"]))
    return {reason: sorted(names) for reason, names in left_out.items()}
