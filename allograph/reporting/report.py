"""A run's report, in order: warnings, scores, errors, confidence, training, data, and every clip."""

from collections.abc import Iterator, Mapping, Sequence

from allograph.core.console import counted, warn
from allograph.core.roles import Role
from allograph.corpus.summary import SourceSummary, Totals
from allograph.models.config import DECODERS, ModelConfig, Parent
from allograph.models.log import SelfTraining
from allograph.reporting.blocks import Block, Bullets, Figure, Heading, Notice, Paragraph, Private, Table, disclosed
from allograph.reporting.errors import clips_section, confidence_section, errors_section
from allograph.reporting.figures import curves_figure
from allograph.reporting.results import Results
from allograph.reporting.scores import finding, parts_section, scores_section, trained_on_notices, training_effect
from allograph.reporting.wording import character, duration, number, without_folders
from allograph.scoring.summary import plugin_metrics, score_of

UNITS_SHOWN = 10
_SIZE = ["Clips", "Speech", "Speakers"]


def report_blocks(results: Results) -> list[Block | Private]:
    parts = list(_blocks(results))
    setting, public = results.params.report.transcripts, results.corpus["public"]
    if setting is True and not public:
        warn(
            "report.transcripts is true, so reports/report.md holds transcripts and names from your corpus. Git keeps "
            "that file, and `dvc exp run` commits it. Set report.transcripts to auto to keep them in report.html alone."
        )
    return [*disclosed(parts, private=True)] if setting == "auto" and public else parts


def _blocks(results: Results) -> Iterator[Block | Private]:
    params, splits = results.params, results.splits
    source_names = {source["label"]: source["name"] for source in results.corpus["sources"] if source["name"]}
    yield Heading(f"Speech recognition report: {params.lang}, {params.script} script", 1)
    yield from notices(results)
    yield Paragraph(_subject(results))
    if splits:
        yield from scores_section(splits, list(_findings(results)))
        if own := plugin_metrics(*(split.scores for split in splits)):
            rows = [[name, *(number(score_of(split.scores, name)) for split in splits)] for name in own]
            yield Table(["Plugin's metric", *(split.name for split in splits)], rows)
        yield from parts_section(splits, source_names)
    yield from decoder_section(results.model)
    for place, split in enumerate(results.final_splits, 1):
        figure_name = "errors.png" if place == 1 else f"errors-{place}.png"
        yield from errors_section(split, figure_name, f"Errors on {split.name}", results.text.get("usual_letters"))
    yield from confidence_section(splits, fitted=bool(results.model.calibration))
    yield from training_section(results)
    yield from data_section(results)
    yield from clips_section(splits, source_names)


def _subject(results: Results) -> str:
    config = results.model
    revision = f" (revision `{config.revision[:12]}`)" if config.revision else ""
    how = f"trained by the `{config.method}` method" if results.log.steps else "with no training"
    model, corpus = without_folders(config.model), without_folders(results.params.corpus)
    plugin = f" Plugin `{label}`." if (label := results.params.plugin.label) else ""
    return f"Model `{model}`{revision}, {how}. Corpus `{corpus}`.{plugin}"


def _findings(results: Results) -> Iterator[str]:
    for split in results.final_splits:
        sentences = [finding(split)]
        if results.model.falls_back:
            sentences.append(f"Training did not help on valid. {fallback_sentence(results)}")
        elif results.log.steps and "cer_untrained" in split.scores:
            sentences.append(training_effect(split))
        yield " ".join(sentences)


def notices(results: Results) -> Iterator[Notice]:
    if results.corpus["synthetic"]:
        yield Notice(
            "The speech is synthetic.",
            "These scores show that the pipeline works, and say nothing about real speakers. For real recordings, "
            f"run `dvc exp run -S corpus=path/to/your/corpus -S lang={results.params.lang}`.",
        )
    yield from _failure(results)
    if not results.test_splits:
        yield Notice(
            "There is no test set.",
            "Valid also chooses the model to keep, so any scores here are too hopeful. Add recordings to test on.",
        )
    yield from trained_on_notices(results.splits)
    scored = {split.name for split in results.final_splits}
    for pair in results.corpus["audit"]:
        shaped_the_model = any(Role.of(name) != Role.TEST for name in pair["splits"])
        if pair["audio"] and shaped_the_model and scored & set(pair["splits"]):
            yield Notice(
                "The same audio is in two splits.",
                f"{' and '.join(pair['splits'])} share {counted(pair['audio'], 'recording')}, whole or in part, so the "
                "scores are too hopeful. Remove the copies from the corpus.",
            )


def fallback_sentence(results: Results) -> str:
    """For a saved model that does not use what it learnt. It need not decode as the untrained baseline does."""
    scored = [split.scores for split in results.splits if {"cer_final", "cer_untrained"} <= split.scores.keys()]
    if scored and all(scores["cer_final"] == scores["cer_untrained"] for scores in scored):
        return "The saved model falls back on the model before training, so the final scores are that model's."
    gap = " Its scores differ from the untrained ones only by how it is decoded." if scored else ""
    return f"The saved model falls back on the published weights, and uses nothing that was learnt.{gap}"


def _failure(results: Results) -> Iterator[Notice]:
    fallback = f" {fallback_sentence(results)}" if results.model.falls_back else ""
    failed = [split.name for split in results.splits if (score_of(split.scores, split.final_metric) or 0) >= 1]
    if results.undertrained:
        yield Notice(
            "This model is undertrained.",
            "Its loss was still falling when training ended. The scores describe a run that stopped too soon, not "
            f"the language or the script. Train for longer, with more `train.epochs` or a higher `train.lr`.{fallback}",
        )
    elif not results.learned:
        yield Notice(
            "This model has learnt nothing.",
            f"{results.evaluation.blank or 'Training never left its starting plateau.'} The scores describe a failed "
            "run, not the language or the script. Check that `lang` and the transcripts fit the audio, then try more "
            f"data, more `train.epochs`, another `train.lr` or another `seed`.{fallback}",
        )
    elif failed:
        yield Notice("No better than writing nothing.", f"CER is 1 or more on {', '.join(failed)}.")


def decoder_section(config: ModelConfig) -> Iterator[Block]:
    if not config.decoder:
        return
    yield Heading("Decoder", 3)
    for lang, choice in {config.lang: config.decoder, **config.other_decoders}.items():
        subject = f"`{lang}` " if config.other_decoders else ""
        yield Paragraph(f"The saved model transcribes {subject}with {DECODERS[choice.name]}. {choice.reason}")
        rows = [
            [DECODERS[name] + " (chosen)" * (name == choice.name), number(cer)]
            for name, cer in choice.valid_cer.items()
        ]
        if rows:
            yield Table(["Candidate", "CER on valid"], rows)


def training_section(results: Results) -> Iterator[Block]:
    log = results.log
    yield Heading("Training")
    if log.steps:
        yield Paragraph(
            f"{counted(log.steps, 'step')} on {counted(log.clips, 'clip')}. "
            f"The model of step {log.best_step:,} was kept."
        )
    else:
        yield Paragraph("The model was evaluated as it is, with no training.")
    if results.model.parent:
        yield _parent(results.model.parent)
    if log.self_training:
        yield _self_training(log.self_training)
    left_out = [f"Left out of training: {counted(n, 'clip')} ({why})." for why, n in log.left_out.items() if n]
    if notes := [*log.warnings, *left_out]:
        yield Bullets(notes)
    if results.curves:
        curves = curves_figure(results.curves, log.best_step)
        yield Figure("curves.png", "Loss and validation error by step", curves)
    if log.steps:
        settings = results.resolved_settings().items()
        listed = ", ".join(f"`{key}: {value}`" for key, value in settings if value not in (None, [], {}))
        yield Paragraph(f"Settings as resolved: {listed}.")


def _parent(parent: Parent) -> Paragraph:
    name = without_folders(parent.name)
    return Paragraph(f"It continues from its parent, the earlier model `{name}` (digest `{parent.digest[:12]}`).")


def _self_training(found: SelfTraining) -> Paragraph:
    teacher = "the model itself" if found.teacher == "itself" else f"`{without_folders(found.teacher)}`"
    sentences = [
        f"Self-training: {teacher} transcribed {counted(found.clips, 'unlabelled clip')}, and {found.used:,} of "
        "those transcripts were confident enough to learn from."
    ]
    before, after = found.valid_cer_before, found.valid_cer_after
    if before is not None and after is not None:
        sentences.append(f"CER on valid was {number(before)} without them and {number(after)} with them.")
    sentences.append("The student was kept." if found.kept else "The model trained without them was kept.")
    return Paragraph(" ".join(sentences))


def data_section(results: Results) -> Iterator[Block | Private]:
    corpus = results.corpus
    yield Heading("Data")
    yield Paragraph(
        f"Layout: {corpus['layout']}. Of {counted(corpus['read'], 'row')} read, {corpus['kept']:,} were kept."
    )
    yield Table(
        ["Split", "Origin", *_SIZE],
        [[name, split.get("origin", ""), *_size(split)] for name, split in corpus["splits"].items()],
        labels=2,
    )
    if len(corpus["sources"]) > 1:
        yield Private([_sources(corpus["sources"], named=True)], instead=[_sources(corpus["sources"], named=False)])
    if len(corpus["languages"]) > 1:
        languages = corpus["languages"].items()
        rows = [[lang, split, *_size(size)] for lang, splits in languages for split, size in splits.items()]
        yield Table(["Language", "Split", *_SIZE], rows, labels=2)
    if corpus["dropped"]:
        yield Table(["Dropped because", "Rows"], [[reason, f"{rows:,}"] for reason, rows in corpus["dropped"].items()])
        yield Paragraph("The download stage lists them in `dropped.jsonl`.")

    yield Heading("Audit of the splits", 3)
    if corpus["audit"]:
        yield Table(
            ["Splits", "Shared speakers", "Shared sentences", "Shared audio"],
            [
                [
                    " and ".join(pair["splits"]),
                    "unknown" if pair["speakers"] is None else pair["speakers"],
                    pair["sentences"],
                    pair["audio"],
                ]
                for pair in corpus["audit"]
            ],
        )
    if corpus["notes"]:
        yield Bullets(corpus["notes"])
    if corpus["private_notes"]:
        elsewhere = f"report.html has {counted(len(corpus['private_notes']), 'more note')}, which may hold names."
        yield Private([Bullets(corpus["private_notes"])], instead=[Paragraph(elsewhere)])
    yield from _writing_system(results)


def _size(totals: Totals) -> list[object]:
    return [f"{totals['clips']:,}", duration(totals["seconds"]), totals["speakers"] or "unknown"]


def _sources(sources: Sequence[SourceSummary], named: bool) -> Table:
    rows = []
    for source in sources:
        name = f"{source['label']}: {source['name']}" if named else source["label"]
        for split, size in source["splits"].items():
            rows.append([name, source["lang"], split, f"{source['weight']:g}", *_size(size)])
    return Table(["Source", "Language", "Split", "Weight", *_SIZE], rows, labels=3)


def _writing_system(results: Results) -> Iterator[Block | Private]:
    vocab, text = results.vocab, results.text
    yield Heading("Writing system", 3)
    yield Table(
        ["Grapheme types", "Unigram entropy", "Graphemes per second", "Vocabulary units"],
        [
            [
                vocab["graphemes"],
                f"{vocab['entropy_bits']:.2f} bits",
                f"{vocab['graphemes_per_second']:.1f}",
                vocab["units"],
            ]
        ],
        labels=0,
    )
    oddities = {
        **{f"In {split} but not in the vocabulary": units for split, units in vocab["unseen"].items()},
        "Rare in train": vocab["rare"],
        "Not converted to this script": text["unconverted"],
    }
    found = {what: units for what, units in oddities.items() if units}
    if found:
        header = ["Units", "Types", "Times"]
        rows = [[what, f"{len(units):,}", f"{sum(units.values()):,}"] for what, units in found.items()]
        listed = [[row[0], _most_frequent(units), *row[1:]] for row, units in zip(rows, found.values(), strict=True)]
        yield Private([Table([header[0], "Most frequent", *header[1:]], listed, 2)], instead=[Table(header, rows)])
    if notes := text.get("safe_notes"):
        yield Bullets(notes)
    if text["notes"]:
        yield Private([Bullets(text["notes"])])


def _most_frequent(units: Mapping[str, int]) -> str:
    ranked = sorted(units, key=lambda unit: (-units[unit], unit))
    return " ".join(character(unit, code=False) for unit in ranked[:UNITS_SHOWN]) + " …" * (len(ranked) > UNITS_SHOWN)
