"""`allograph evaluate SYSTEM [SYSTEM] CORPUS`: score a model or a file of transcripts, apart from the pipeline."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from allograph.core.console import counted, say, warn
from allograph.core.errors import UserError
from allograph.core.storage import write_text
from allograph.corpus.clips import Clip
from allograph.corpus.gather import Corpus, gather_for_scoring
from allograph.corpus.splitting.split_names import split_named
from allograph.evaluation.systems import System, common_script, run_system, text_settings
from allograph.models.devices.device_choice import add_device_argument
from allograph.reporting.comparison import ScoredSystem, SystemsOnCorpus
from allograph.reporting.page import is_our_page, to_html
from allograph.reporting.writers import to_markdown
from allograph.settings.params import read_params
from allograph.text.spelling import Spelling


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "systems",
        metavar="SYSTEM",
        nargs="+",
        help="a model's folder, a Hub id, or a file of transcripts as `allograph transcribe` prints them; "
        "a second is compared with the first",
    )
    parser.add_argument("corpus", metavar="CORPUS", type=Path, help="a card, a corpus folder or a manifest")
    parser.add_argument("--lang", required=True, help="the language code, such as cs or zh-CN")
    parser.add_argument("--split", help="score only this split, such as test (default: the whole corpus)")
    parser.add_argument("--script", help="the writing system to score in (default: the model's, or native)")
    parser.add_argument(
        "--written-in", metavar="SCRIPT", help="the script of the files of transcripts (default: native)"
    )
    parser.add_argument(
        "--params",
        type=Path,
        help="take the `data` and `text` settings from this file (default: the defaults, and the model's `text`)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a page to browse and hear the clips")
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    if len(arguments.systems) > 2:
        raise UserError(f"{len(arguments.systems)} systems are named. Give one or two, and then one corpus.")
    page = arguments.html
    if page and page.exists() and not (page.is_file() and is_our_page(page)):
        raise UserError(f"{page} exists, and is not a page that allograph wrote. Give --html another name.")
    params = read_params(arguments.params) if arguments.params else None
    systems = [System.named(name, arguments.written_in) for name in arguments.systems]
    script = common_script(systems, arguments.lang, arguments.script)

    with tempfile.TemporaryDirectory() as temporary:
        folder, settings = Path(temporary), params.data if params else None
        corpus = gather_for_scoring(arguments.corpus, arguments.lang, folder, arguments.split, settings)
        if corpus.refusal:
            raise UserError(corpus.refusal)
        notes = list(_corpus_notes(corpus))
        text = params.text if params else text_settings(systems, corpus.clips, arguments.lang)
        if text.keep:
            notes.append(f"These signs are scored as letters: {' '.join(text.keep)}. --params can set text.keep.")
        spelling = Spelling(arguments.lang, script, text)
        seen = [system.trained_on(corpus.clips) for system in systems]
        wanted = corpus.clips if split_named(arguments.split or "") == "train" else _unseen(corpus, seen, notes)
        scored = [
            _score(system, corpus, wanted, ids, spelling, notes) for system, ids in zip(systems, seen, strict=True)
        ]
        names = {source["label"]: source["name"] for source in corpus.summary["sources"] if source["name"]}
        title = f"{arguments.corpus} ({arguments.split})" if arguments.split else str(arguments.corpus)
        results = SystemsOnCorpus(title, spelling.lang, spelling.script, scored, names, notes)
        _print(results, arguments.json)
        if page:
            clips = {clip.id: clip for clip in corpus.clips}
            write_text(page, to_html(results.page(), spelling.lang, lambda clip: clips[clip].waveform()))
            say(f"Wrote {page}. It holds the corpus's audio and text, so keep it out of git if those are private.")
    return 0


def _corpus_notes(corpus: Corpus) -> Iterator[str]:
    if corpus.summary["synthetic"]:
        yield "The speech is synthetic, so these scores say nothing about real speakers."
    if dropped := corpus.summary["dropped"]:
        reasons = ", ".join(f"{reason}: {rows:,}" for reason, rows in dropped.items())
        yield f"Not scored: {counted(sum(dropped.values()), 'row')} ({reasons}). `allograph check` lists them."


def _unseen(corpus: Corpus, seen: list[set[str]], notes: list[str]) -> list[Clip]:
    """The clips that no system trained on, so that both are scored on the same."""
    clips = [clip for clip in corpus.clips if not any(clip.id in ids for ids in seen)]
    if not clips:
        raise UserError(
            "The model or an ancestor trained on every one of these clips, so a score would mean nothing. Give other "
            "recordings, or ask for the training error with --split train."
        )
    if left_out := len(corpus.clips) - len(clips):
        notes.append(f"Not scored: {counted(left_out, 'clip')} that a model or its ancestor trained on.")
    return clips


def _score(
    system: System, corpus: Corpus, clips: list[Clip], seen: set[str], spelling: Spelling, notes: list[str]
) -> ScoredSystem:
    rows, missing, remarks = run_system(system, corpus, clips, spelling)
    for row in rows:
        row["trained_on"] = row["id"] in seen
    notes += remarks
    calibrated = bool(system.config and system.config.calibration)
    return ScoredSystem.of(system.name, rows, missing, calibrated, spelling.lang, spelling.script)


def _print(results: SystemsOnCorpus, as_json: bool) -> None:
    if not as_json:
        # Markdown is UTF-8 whatever the terminal's encoding.
        sys.stdout.buffer.write(to_markdown(results.summary()).encode(errors="replace"))
        sys.stdout.flush()
        return
    print(json.dumps(results.facts(), indent=2), flush=True)
    for system in results.systems:
        if shortfall := system.shortfall():
            warn(shortfall)
        if clips := system.split.scores.get("trained_on"):
            warn(
                f"{system.split.name} or its parent trained on {clips:,} of these clips, so its scores are too hopeful."
            )
