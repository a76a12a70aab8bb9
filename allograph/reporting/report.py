"""What the report says, in order: warnings, scores, errors, confidence, training, data, and every clip."""

import os
from collections.abc import Iterator
from pathlib import Path

from allograph.core.console import warn
from allograph.reporting.clips_section import clips_section
from allograph.reporting.confidence_section import confidence_section
from allograph.reporting.data_section import data_section
from allograph.reporting.document.blocks import Block, Heading, Paragraph, Private, disclosed
from allograph.reporting.errors_section import errors_section
from allograph.reporting.notices import fallback_sentence, notices
from allograph.reporting.results import Results
from allograph.reporting.scores_section import finding, parts_section, scores_section, training_effect
from allograph.reporting.training_section import decoder_section, training_section
from allograph.reporting.wording import without_folders


def report_blocks(results: Results) -> list[Block | Private]:
    parts = list(_parts(results))
    setting, public = results.params.report.transcripts, results.corpus["public"]
    if setting is True and not public:
        warn(
            "report.transcripts is true, so reports/report.md holds transcripts and names from your corpus. Git keeps "
            "that file, and `dvc exp run` commits it. Set report.transcripts to auto to keep them in report.html alone."
        )
    return [*disclosed(parts, private=True)] if setting == "auto" and public else parts


def _parts(results: Results) -> Iterator[Block | Private]:
    params, splits = results.params, results.splits
    source_names = {source["label"]: source["name"] for source in results.corpus["sources"] if source["name"]}
    yield Heading(f"Speech recognition report: {params.lang}, {params.script} script", 1)
    yield from notices(results)
    yield Paragraph(_subject(results))
    if splits:
        yield from scores_section(splits, list(_findings(results)))
        yield from parts_section(splits, source_names)
    yield from decoder_section(results.model)
    for place, split in enumerate(results.final_splits, 1):
        figure_name = "errors.png" if place == 1 else f"errors-{place}.png"
        yield from errors_section(split, figure_name, f"Errors on {split.name}", results.text.get("usual_letters"))
    yield from confidence_section(splits, fitted=bool(results.model.calibration))
    yield from training_section(results)
    yield from data_section(results)
    audio_folder = Path(os.path.relpath(results.paths.corpus, results.paths.reports))
    yield from clips_section(splits, source_names, audio_folder)


def _subject(results: Results) -> str:
    config = results.model
    revision = f" (revision `{config.revision[:12]}`)" if config.revision else ""
    how = f"trained by the `{config.method}` method" if results.log.steps else "with no training"
    model, corpus = without_folders(config.model), without_folders(results.params.corpus)
    return f"Model `{model}`{revision}, {how}. Corpus `{corpus}`."


def _findings(results: Results) -> Iterator[str]:
    for split in results.final_splits:
        sentences = [finding(split)]
        if results.model.falls_back:
            sentences.append(f"Training did not help on valid. {fallback_sentence(results)}")
        elif results.log.steps and "cer_untrained" in split.scores:
            sentences.append(training_effect(split))
        yield " ".join(sentences)
