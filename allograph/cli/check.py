"""`allograph check`: what download would make of a corpus, without writing anything."""

import argparse
import json
import shutil
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from allograph.cli.check_page import Advice, Facts, Suspect, page
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import locate
from allograph.corpus.account import describe, totals
from allograph.corpus.gather import Corpus, gather
from allograph.corpus.inventory import describe_text
from allograph.corpus.rows import storable
from allograph.corpus.splitting.selection import OVER_BUDGET
from allograph.inference.forced_segmentation import segments_of
from allograph.models.devices.device_choice import add_device_argument
from allograph.models.recommendation import Speech, recommend
from allograph.settings.params import Params, read_params
from allograph.text.measures import by_frequency
from allograph.text.signs import keep_option

_CARD = "corpora/mine.yaml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "corpus", type=Path, nargs="+", help="a card, a corpus folder or a manifest; several are taken as sources"
    )
    parser.add_argument("--lang", required=True, help="the language code, such as cs or zh-CN")
    parser.add_argument(
        "--params", type=Path, help="take the `data` and `text` settings from this file (default: the defaults)"
    )
    parser.add_argument(
        "--tier", action="append", default=[], metavar="NAME", help="a tier that holds the transcript, such as 'tx@*'"
    )
    parser.add_argument("--model", type=Path, help="rank the transcripts that this trained model doubts most")
    parser.add_argument("--json", action="store_true", help="print JSON, with every list in full")
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    params = read_params(arguments.params) if arguments.params else Params()
    if arguments.model and not locate(arguments.model).is_dir():
        raise UserError(f"--model {arguments.model} is not a folder. Give a trained model, such as data/model.")
    with tempfile.TemporaryDirectory(prefix="allograph-") as temporary:
        # Only a model needs the clips' audio again.
        folder = Path(temporary) if arguments.model else None
        corpus = gather(arguments.corpus, arguments.lang, params.data, folder, segments_of, arguments.tier)
        facts = _facts(corpus, params, _advice(corpus, arguments.corpus, arguments.lang, arguments.tier))
        if facts["signs"] and (advice := facts["recommendation"]):
            advice["command"] += " " + keep_option((sign["sign"] for sign in facts["signs"]), params.text.keep)
            advice["reason"] += " The command takes the signs in the warning for letters."
        if folder:
            facts["suspects"] = _suspects(locate(arguments.model), corpus, folder)
    if arguments.json:
        print(json.dumps(facts, indent=2))
    else:
        print(page(facts, corpus.dropped), flush=True)
    if corpus.refusal:
        raise UserError(corpus.refusal)
    return 0


def _facts(corpus: Corpus, params: Params, advice: Advice | None) -> Facts:
    lengths = [clip.seconds for clip in corpus.clips]
    extremes = (min(lengths), statistics.median(lengths), max(lengths)) if lengths else (0, 0, 0)
    summary, size = corpus.summary, totals(corpus.clips)
    return {
        "format": 1,
        "clips": size["clips"],
        "seconds": size["seconds"],
        "speakers": size["speakers"],
        **summary,
        "notes": [*corpus.remarks, *summary["notes"], *summary["private_notes"]],
        "lengths": {name: round(x, 3) for name, x in zip(("shortest", "median", "longest"), extremes, strict=True)},
        **describe_text([clip for clip in corpus.clips if clip.text], corpus.origins, params.text),
        "marks": by_frequency(corpus.marks),
        "unread": [{"name": name, "reason": reason} for name, reason in corpus.unread],
        "problems": [describe(row) for row in corpus.dropped if row.reason != OVER_BUDGET],
        "recommendation": advice,
    }


def _advice(corpus: Corpus, paths: Sequence[Path], lang: str, tiers: Sequence[str]) -> Advice | None:
    train = sum(clip.seconds for clip in corpus.clips if clip.role == Role.TRAIN and clip.text)
    held_out = sum(clip.seconds for clip in corpus.clips if clip.role.held_out)
    if corpus.refusal or not train:
        return None
    found = recommend(
        lang,
        paths[0].as_posix() if len(paths) == 1 and not tiers else _CARD,
        Speech(train, held_out, len(corpus.clips)),
    )
    reason = found.reason
    if tiers:
        card = {"sources": [path.absolute().as_posix() for path in paths], "tiers": list(tiers)}
        reason += f" First save this line as {_CARD}: {json.dumps(card, ensure_ascii=False)}"
    elif len(paths) > 1:
        reason += f" First list these paths under `sources` in {_CARD} (see docs/sources.md)."
    if any(clip.role == Role.UNLABELLED for clip in corpus.clips):
        reason += " Learning from the unlabelled audio will add to the time."
    if found.disk_gb > (free := shutil.disk_usage(".").free / 1e9):
        reason += f" This disk has only {free:,.0f} GB free: make room, or lower ALLOGRAPH_CACHE_GB."
    return cast(Advice, found._replace(command=storable(found.command), reason=reason)._asdict())


def _suspects(model: Path, corpus: Corpus, folder: Path) -> list[Suspect]:
    # This loads torch, which takes seconds.
    from allograph.inference.suspects import suspects

    clips, origins = {clip.id: clip for clip in corpus.clips}, corpus.origins
    ranked = []
    for found in suspects(model, corpus.clips, folder):
        clip, (place, path) = clips[found.id], origins[found.id]
        ranked.append(
            Suspect(
                id=clip.id,
                path=storable(str(path)) if path else None,
                place=place,
                start=clip.start,
                end=clip.end,
                score=round(found.score, 4),
                text=clip.text,
                reading=found.reading,
                trained_on=found.trained_on,
            )
        )
    return ranked
