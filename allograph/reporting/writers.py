"""Write blocks as Markdown, LaTeX and CSV. Whatever the user's text holds, it stays text in each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

import regex

from allograph.core.storage import write_bytes, write_text
from allograph.reporting.blocks import (
    AlignedClips,
    Block,
    Bullets,
    ClipBrowser,
    Figure,
    Heading,
    Notice,
    Paragraph,
    Table,
    spans,
)

FIGURES, TABLES = "figures", "tables"

_TABLE_MARK = "% `allograph study` wrote {} and will replace it.\n"

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# Besides mark-up: what GitHub would turn into mathematics, a link, a mention or an emoji.
_SPECIAL = re.compile(r"[<>&\\`*\[\]|~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_LINE_BREAKS_AND_CONTROLS = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_LIST_OR_RULE = re.compile(r"^(\d*)([-+=.)])(?=[\s=-]|$)")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")

_LATEX_COMMANDS = {
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    # After the `\\` that ends a row, either of these would be read as its argument.
    "[": "{[}",
    "*": "{*}",
    "–": "--",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "ρ": r"$\rho$",
    "…": r"\ldots{}",
}
_CONTROLS = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029]")
_HYPHEN_BEFORE_HYPHEN = re.compile("-(?=-)")
_MINUS = re.compile(r"(?<![\w.])-(?=\d)")

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?(e[+-]?\d+)?")


def write_markdown_report(folder: Path, blocks: Sequence[Block]) -> Path:
    """Write report.md with its figures and named tables, and remove those that only the last report had."""
    report = folder / "report.md"
    figures = [block for block in blocks if isinstance(block, Figure)]
    # Only figures that the last report showed are ours to remove.
    earlier = report.read_text("utf-8", "replace") if report.is_file() else ""
    for name in set(re.findall(rf"\]\({FIGURES}/([\w-]+\.png)\)", earlier)) - {figure.name for figure in figures}:
        for suffix in (".png", ".pdf"):
            (folder / FIGURES / name).with_suffix(suffix).unlink(missing_ok=True)
    for figure in figures:
        write_bytes(folder / FIGURES / figure.name, figure.png)
        if figure.pdf is not None:
            write_bytes((folder / FIGURES / figure.name).with_suffix(".pdf"), figure.pdf)
    # The mark has the file's name in it, so that a copy under another name is the user's.
    for path in (folder / TABLES).glob("*.tex"):
        if path.read_text("utf-8", "replace").startswith(_TABLE_MARK.format(path.name)):
            path.unlink()
    for table in blocks:
        if isinstance(table, Table) and table.name:
            name = f"{table.name}.tex"
            write_text(folder / TABLES / name, _TABLE_MARK.format(name) + to_latex(table))
    write_text(report, to_markdown(blocks))
    return report


def escape(text: object) -> str:
    line = _LINE_BREAKS_AND_CONTROLS.sub(" ", str(text))
    return _SPECIAL.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), line)


def to_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_block, blocks))) + "\n"


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {escape(text)}"
        case Paragraph(text):
            return _sentence(text)
        case Notice(title, text):
            return f"> **{escape(title)}** {_sentence(text)}"
        case Bullets(items):
            return "\n".join(f"- {_sentence(item)}" for item in items)
        case Table(header, rows, labels):
            return _table([list(map(escape, row)) for row in (header, *rows)], labels)
        case Figure(name, description):
            return f"![{escape(description)}]({FIGURES}/{name})"
        case AlignedClips():
            return _examples(block)
        case ClipBrowser():
            return ""


def _sentence(text: str) -> str:
    line = "".join(f"`{part}`" if code else escape(part) for part, code in spans(text.strip()))
    return _LIST_OR_RULE.sub(r"\1\\\2", line)


def _table(rows: Sequence[Sequence[str]], labels: int) -> str:
    rule = ["---" if column < labels else "---:" for column in range(len(rows[0]))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))


def _examples(block: AlignedClips) -> str:
    rows = [["Clip", "Reference, then hypothesis"]]
    for example in block.clips:
        reference = _marked((piece.reference, piece.wrong) for piece in example.pieces)
        hypothesis = _marked((piece.hypothesis, piece.wrong) for piece in example.pieces)
        for label, line in ((f"**{example.kind}**", reference), (escape(example.caption), hypothesis)):
            # A table has one direction for all its cells, unless a cell asks for its own.
            rows.append([label, f'<div dir="auto">{line}</div>' if _RIGHT_TO_LEFT.search(line) else line])
    return _table(rows, 2)


def _marked(clusters: Iterable[tuple[str, bool]]) -> str:
    runs = groupby((cluster for cluster in clusters if cluster[0]), key=lambda cluster: cluster[1])
    texts = [(escape("".join(text for text, _ in run)), wrong) for wrong, run in runs]
    # Asterisks do not mark bold inside a word of every script, or next to punctuation.
    return "".join(f"<b>{text}</b>" if wrong else text for text, wrong in texts) or "*(blank)*"


def to_latex(table: Table) -> str:
    alignment = "".join("l" if column < table.labels else "r" for column in range(len(table.header)))
    lines = [
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _latex_row(table.header, len(table.header)),
        r"\midrule",
    ]
    lines += [_latex_row(row, table.labels) for row in table.rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _latex_row(cells: Sequence[object], labels: int) -> str:
    texts = [str(cell) if column < labels else _MINUS.sub("−", str(cell)) for column, cell in enumerate(cells)]
    return " & ".join(map(_latex_escaped, texts)) + r" \\"


def _latex_escaped(text: str) -> str:
    # TeX would join two hyphens into a dash.
    parts = _HYPHEN_BEFORE_HYPHEN.split(_CONTROLS.sub(" ", text))
    return "-{}".join(part.translate(str.maketrans(_LATEX_COMMANDS)) for part in parts)


def to_csv(table: Table) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in (table.header, *table.rows))
    return text.getvalue()


def _csv_cell(value: object) -> str:
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
