"""The parts of the report that say how the model was made, and how it decodes."""

from collections.abc import Iterator

from allograph.core.wording import counted
from allograph.models.config import DECODERS, ModelConfig, Parent
from allograph.models.log import SelfTraining
from allograph.reporting.document.blocks import Block, Bullets, Figure, Heading, Paragraph, Table
from allograph.reporting.figures import curves_figure
from allograph.reporting.results import Results
from allograph.reporting.wording import number, without_folders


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
