import csv

from allograph.reporting.blocks import Table
from allograph.reporting.writers import to_csv, to_latex


def latex_row(*cells):
    return to_latex(Table(["a"] * len(cells), [cells])).splitlines()[4]


def test_a_latex_table_has_rules_and_numbers_on_the_right():
    lines = to_latex(Table(["Run", "CER"], [["a-1", "-0.10 ± 0.02"], ["b", "–"]])).splitlines()
    assert lines == [
        *(r"\begin{tabular}{lr}", r"\toprule", r"Run & CER \\", r"\midrule"),
        *(r"a-1 & $-$0.10 $\pm$ 0.02 \\", r"b & -- \\", r"\bottomrule", r"\end{tabular}"),
    ]


def test_text_in_latex_stays_text():
    assert latex_row(r"\input{x} 5% a_b & $") == r"\textbackslash{}input\{x\} 5\% a\_b \& \$ \\"
    assert latex_row("[1em]\n\n--flag ^^M") == r"{[}1em]  -{}-flag \textasciicircum{}\textasciicircum{}M \\"


def test_text_in_csv_is_no_formula_and_numbers_stay_numbers():
    cells = ["=1+1", " @x", "-2+3", 'a,"b"\nc', -0.5, "1e-05", None]
    read = list(csv.reader(to_csv(Table(["x"] * 7, [cells])).splitlines(keepends=True)))
    assert read[1] == ["'=1+1", "' @x", "'-2+3", 'a,"b"\nc', "-0.5", "1e-05", ""]
