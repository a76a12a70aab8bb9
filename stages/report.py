"""Write reports/: metrics, curves, per-clip error counts, figures and the two pages."""

import shutil

from allograph.core.console import say
from allograph.core.storage import write_json, write_text
from allograph.corpus.clips import read_clips
from allograph.reporting.blocks import disclosed
from allograph.reporting.page import to_html
from allograph.reporting.report import report_blocks
from allograph.reporting.results import CURVES, Results, headline
from allograph.reporting.writers import FIGURES, write_markdown_report
from allograph.scoring.paired import clip_counts, write_counts
from allograph.settings.run import Run, run_stage


def main(run: Run) -> None:
    results, folder = Results.read(run), run.paths.reports
    clips = {clip.id: clip for clip in read_clips(run.paths.corpus) if clip.role.held_out}

    write_json(folder / "metrics.json", results.metrics(), version=1)
    write_json(folder / "scores.json", headline(results.metrics()))
    counts = {split.name: clip_counts(split.rows, split.edits) for split in results.splits}
    write_counts(folder / "errors.json", counts, results.resolved_settings())
    shutil.copyfile(run.paths.train / CURVES, folder / CURVES)

    parts = report_blocks(results)
    (folder / FIGURES).mkdir(exist_ok=True)
    write_markdown_report(folder, disclosed(parts, private=run.params.report.transcripts))
    page = to_html(disclosed(parts, private=True), run.params.lang, lambda clip: clips[clip].waveform())
    write_text(folder / "report.html", page)
    say(f"Read {folder / 'report.md'}, or open {folder / 'report.html'} to browse and hear the clips too.")


if __name__ == "__main__":
    run_stage(main, __doc__)
