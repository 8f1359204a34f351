"""F1 against k and against training time. Only this module needs matplotlib."""

import logging
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tpner.experiments.summary import Results

log = logging.getLogger(__name__)

_FONT = "DejaVu Sans"
"""It comes with matplotlib, and has no Chinese."""


def plot_f1_by_k(results: Results, path: Path) -> None:
    """Error bars show one standard deviation."""
    ks, names = results.ks, results.names
    axes = _create_axes("Training texts for each type (k)")
    lines = []
    for index, name in enumerate(names):
        rows = [row for row in results.rows if row.name == name]
        offset = 0.1 * (index - (len(names) - 1) / 2) / len(names)  # Keeps error bars apart.
        positions = [ks.index(row.k) + offset for row in rows]
        means = [100 * row.f1.mean for row in rows]
        errors = [100 * (row.f1.std or 0) for row in rows]
        lines.append(axes.errorbar(positions, means, errors, **_get_line_style(index)))
    axes.set_xticks(range(len(ks)), [str(k) for k in ks])
    axes.set_xlim(-0.5, len(ks) - 0.5)
    _save_figure(axes, lines, names, path)


def plot_f1_by_time(results: Results, path: Path) -> None:
    """Each point is one epoch's mean over seeds and folds."""
    axes = _create_axes("Seconds of training")
    rows = [row for row in results.rows if row.curves]
    lines = []
    for index, row in enumerate(rows):
        epochs = list(zip(*row.curves, strict=False))
        seconds = [fmean(second for second, _ in epoch) for epoch in epochs]
        scores = [100 * fmean(f1 for _, f1 in epoch) for epoch in epochs]
        lines += axes.plot(seconds, scores, **_get_line_style(index))
    _save_figure(axes, lines, [f"{row.name}, k = {row.k}" for row in rows], path)


def select_fonts(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return font families and legend labels. A name that no font can draw is numbered."""
    families, missing = [], {character for name in names for character in name}
    for font in sorted(font_manager.fontManager.ttflist, key=lambda f: (f.name != _FONT, f.name)):
        if not missing:
            break
        # matplotlib's Last Resort font has every character, as a box.
        if "Last Resort" not in font.name and Path(font.fname).is_file():
            charmap = font_manager.get_font(font.fname).get_charmap()
            if supported := {character for character in missing if ord(character) in charmap}:
                families.append(font.name)
                missing -= supported
    labels = [f"Line {n}" if missing & set(name) else name for n, name in enumerate(names, start=1)]
    if renamed := [f"{new} is {old}" for new, old in zip(labels, names, strict=True) if new != old]:
        log.warning(
            "No installed font can draw some names, so in the plot %s. "
            "Install a font such as Noto Sans CJK and empty matplotlib's cache directory.",
            "; ".join(renamed),
        )
    return families or [_FONT], labels


def _create_axes(label: str) -> Axes:
    axes = Figure(figsize=(6, 4)).subplots()
    axes.set(xlabel=label, ylabel="Test F1 (%)")
    axes.grid(alpha=0.3)
    return axes


def _get_line_style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "marker": "os^Dv"[index // 10 % 5], "markersize": 4}


def _save_figure(axes: Axes, lines: Sequence[Any], names: Sequence[str], path: Path) -> None:
    families, labels = select_fonts(names)
    legend = axes.legend(
        lines, labels, prop={"family": families}, loc="upper left", bbox_to_anchor=(1, 1)
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(path, format="png", dpi=150, bbox_inches="tight")
