"""What each row ran with. The report is committed, so this quotes no path and none of the user's text."""

from collections.abc import Iterator, Sequence

from allograph.core.wording import counted
from allograph.reporting.document.blocks import Bullets, Heading, Paragraph, Table
from allograph.study.analysis.results import Finished, SplitSize
from allograph.study.card import Study
from allograph.study.layering import dotted
from allograph.study.report.exhibits import Exhibit, NamedTable
from allograph.study.report.wording import grouped, named_rows, shown_setting
from allograph.study.trials import Trial, model_name


def settings_section(study: Study, runs: Sequence[Finished]) -> Iterator[Exhibit]:
    varied = {"lang", "script", "seed", "corpus", "model", "data.fold"}
    if study.card.budgets:
        varied.add("data.train_seconds")
    said = []
    for trial in study.trials:
        chosen = dotted(trial.params.model_dump(exclude_unset=True))
        said += [(trial, shown_setting(key, value)) for key, value in chosen.items() if key not in varied]
    for run in runs:
        revision = f" at {run.revision[:12]}" if run.revision else ""
        said.append((run.trial, f"model: {model_name(run.trial.params.model)}{revision}"))
    having: dict[str, set[Trial]] = {}
    for trial, setting in said:
        having.setdefault(setting, set()).add(trial)
    everyone = {run.trial for run in runs} or set(study.trials)
    common = [setting for setting, trials in having.items() if trials >= everyone]

    yield Heading("Settings")
    yield Paragraph("Settings that are not listed have their defaults.")
    if said:
        yield Bullets([*common, *grouped(pair for pair in said if pair[1] not in common)])
    if runs:
        yield NamedTable("corpora", _corpora(runs, bool(study.card.folds)))


def _corpora(runs: Sequence[Finished], with_folds: bool) -> Table:
    users: dict[str, list[Finished]] = {}
    for run in runs:
        users.setdefault(run.fingerprint, []).append(run)
    rows = []
    for fingerprint, sharing in users.items():
        run = sharing[0]
        corpus = (", ".join(run.trial.corpus.hubs) or "demo") if run.public else "private"
        sizes = [_size(run.splits.get(name)) for name in ("train", "valid", "test")]
        fold = [run.trial.fold] * with_folds
        rows.append([named_rows(user.trial for user in sharing), *fold, corpus, fingerprint[:12], *sizes])
    header = ["Rows", *["Fold"] * with_folds, "Corpus", "Fingerprint", "Train", "Valid", "Test"]
    return Table(header, rows, labels=3 + with_folds)


def _size(split: SplitSize | None) -> str:
    if not split:
        return "none"
    speakers = f", {counted(split.speakers, 'speaker')}" if split.speakers else ""
    return f"{split.seconds:,.0f} s, {counted(split.clips, 'clip')}{speakers}"
