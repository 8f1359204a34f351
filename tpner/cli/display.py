"""Terminal output. Users' text is never interpreted as markup."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import regex
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tpner.analysis.folding import fold_mention
from tpner.records import Entity, Explanation, Record

if TYPE_CHECKING:
    from tpner.counting.counts import Counts

_COLORS = ["cyan", "green", "yellow", "magenta", "blue", "red"]
_COUNT_ROWS_SHOWN = 10
_CONTROL = regex.compile(r"(?![\n\t])[\p{Cc}\p{Cs}]")


def show_records(records: Iterable[Record]) -> None:
    console = Console(highlight=False)
    for record in records:
        show_record(console, record)


def show_record(console: Console, record: Record, lead: str = "") -> None:
    """Print `lead` and the text, with a tag after each entity. Overlapping ones get brackets."""
    starting: defaultdict[int, list[Entity]] = defaultdict(list)
    ending: defaultdict[int, list[Entity]] = defaultdict(list)
    for entity in record.entities:
        starting[entity.start].append(entity)
        ending[entity.end].insert(0, entity)
    bracketed = {
        outer
        for index, outer in enumerate(record.entities[:-1])
        if record.entities[index + 1].start < outer.end
    }
    line, position = Text(lead), 0
    active: list[Entity] = []
    for boundary in sorted({*starting, *ending, len(record.text)}):
        style = f"bold underline {_choose_color(active[-1])}" if active else ""
        line.append(escape_control_characters(record.text[position:boundary]), style)
        for entity in ending[boundary]:
            active.remove(entity)
            tag = ("⟩" if entity in bracketed else "") + _format_tag(entity)
            line.append(escape_control_characters(tag), _choose_color(entity))
        for entity in starting[boundary]:
            active.append(entity)
            line.append("⟨" if entity in bracketed else "", _choose_color(entity))
        position = boundary
    console.print(line)
    for entity in record.entities:
        if entity.explanation:
            _show_explanation(console, entity, entity.explanation)


def _choose_color(entity: Entity) -> str:
    return _COLORS[zlib.crc32(entity.label.encode()) % len(_COLORS)]


def _format_tag(entity: Entity) -> str:
    """The label and score, and what the mention itself does not show."""
    parts = [entity.label, "" if entity.score is None else f"{entity.score:.2f}"]
    if entity.value is not None and entity.value != fold_mention(entity.text):
        parts.append(f"={entity.value}")
    parts += f"@{entity.speaker}" if entity.speaker else "", "negated" if entity.negated else ""
    return f"[{' '.join(filter(None, parts))}]"


def _show_explanation(console: Console, entity: Entity, explanation: Explanation) -> None:
    formula = (
        f"span {explanation.span_log_probability:.3f} + {explanation.template_weight:g} × "
        f"template {explanation.template_log_likelihood:.3f} = {explanation.total:.3f}, "
        f"above {explanation.floor:.3f}"
    )
    console.print(Text(escape_control_characters(f"  {entity.text} → {entity.label}: {formula}")))
    for prompt in explanation.prompts:
        line = escape_control_characters(f"  {prompt.log_likelihood:9.3f}  {prompt.text}")
        console.print(Text(line, "" if prompt.label == entity.label else "dim"))


def show_counts(parts: Mapping[str, Counter[str]], texts: Iterable[int]) -> None:
    table = Table("Type", box=None)
    for name in parts:
        table.add_column(name, justify="right")
    for label in sorted(set().union(*parts.values())):
        table.add_row(
            Text(escape_control_characters(label)),
            *(str(counts[label]) for counts in parts.values()),
        )
    table.add_row("Texts", *map(str, texts), style="bold")
    Console(highlight=False).print(table)


def show_count_rows(counts: Counts) -> None:
    """The first `_COUNT_ROWS_SHOWN` values of each period and type, unless `top` is set."""
    names = ["Period"] * bool(counts.periods) + [counts.by] * bool(counts.by) + ["Type", "Value"]
    table = Table(box=None)
    for name in names:
        table.add_column(Text(escape_control_characters(str(name))))
    for name in "Texts", "Mentions", "Share", "Change":
        table.add_column(name, justify="right")
    for row in replace(counts, top=counts.top or _COUNT_ROWS_SHOWN):
        keys = [f"{row.period}{' *' * row.partial}"] * bool(counts.periods)
        keys += [row.group or ""] * bool(counts.by) + [row.label, row.value or ""]
        table.add_row(
            *(Text(escape_control_characters(key)) for key in keys),
            str(row.texts),
            str(row.mentions),
            "" if row.share is None else f"{row.share:.1%}",
            "" if row.change is None else f"{100 * row.change:+.1f}",
        )
    console = Console(highlight=False)
    console.print(table)
    if any(period.partial for period in counts.periods):
        console.print("* The data covers only a part of this period.")
    if not counts.top:
        console.print(f"At most {_COUNT_ROWS_SHOWN} values for each period and type; see --top.")


def escape_control_characters(text: str) -> str:
    """Replace control characters, which a terminal would execute."""
    return str(_CONTROL.sub("\ufffd", text.replace("\r\n", "\n")))
