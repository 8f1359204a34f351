"""Results as tables, in Markdown and LaTeX. Users' names and labels are escaped."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tpner.experiments.summary import Results, Spread

_LEGEND = "Scores are percentages: mean ± sample standard deviation over seeds and folds."
_LATEX_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    # After \\, a bare [ or * would be read as its argument.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    body: list[list[str]]


def build_scores_table(results: Results) -> Table:
    header = ["Method", "k", "Runs", "P", "R", "F1", "Boundary F1", "Type accuracy"]
    header += ["Train s (CPU)", "Predict s (CPU)"]
    body = [
        [
            row.name,
            str(row.k),
            str(len(row.cells)),
            *map(
                _format_percent,
                [row.precision, row.recall, row.f1, row.boundary_f1, row.type_accuracy],
            ),
            f"{row.training_seconds.mean:.1f} ({row.training_cpu_seconds.mean:.1f})",
            f"{row.prediction_seconds.mean:.1f} ({row.prediction_cpu_seconds.mean:.1f})",
        ]
        for row in results.rows
    ]
    return Table("Scores and times", header, body)


def build_tables(results: Results) -> Iterator[Table]:
    yield build_scores_table(results)
    if len(ks := results.ks) > 1:
        f1 = {(row.name, row.k): row.f1 for row in results.rows}
        body = [[name, *(_format_percent(f1.get((name, k))) for k in ks)] for name in results.names]
        yield Table("F1 against k", ["Method", *(f"k = {k}" for k in ks)], body)
    for k in ks:
        rows = [row for row in results.rows if row.k == k]
        labels = sorted({label for row in rows for label in row.per_type})
        body = [
            [label, *(_format_percent(row.per_type.get(label)) for row in rows)] for label in labels
        ]
        yield Table(f"F1 for each type, k = {k}", ["Type", *(row.name for row in rows)], body)


def render_markdown(results: Results) -> str:
    def format_row(cells: list[str]) -> str:
        return "| " + " | ".join(map(_escape_markdown, cells)) + " |"

    lines = [
        "# Results",
        "",
        *(f"- {_escape_markdown(note)}" for note in [_LEGEND, *results.notes]),
    ]
    for title, header, body in build_tables(results):
        rule = "|---|" + "--:|" * (len(header) - 1)
        lines += ["", f"## {title}", "", format_row(header), rule, *map(format_row, body)]
    return "\n".join(lines) + "\n"


def render_latex(results: Results) -> str:
    def format_row(cells: list[str]) -> str:
        return " & ".join(map(_escape_latex, cells)) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}, and ctex or xeCJK for Chinese."]
    lines += [r"\noindent " + " ".join(map(_escape_latex, [_LEGEND, *results.notes]))]
    for title, header, body in build_tables(results):
        lines += ["", r"\begin{table}", r"\centering", rf"\caption{{{title}}}"]
        lines += [
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            r"\toprule",
            format_row(header),
        ]
        lines += [
            r"\midrule",
            *map(format_row, body),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def _format_percent(spread: Spread | None) -> str:
    if spread is None:
        return "-"
    return f"{100 * spread.mean:.1f}" + ("" if spread.std is None else f" ± {100 * spread.std:.1f}")


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$]", r"\\\g<0>", " ".join(text.split()))


def _escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX_ESCAPES))
