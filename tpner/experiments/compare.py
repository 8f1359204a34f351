"""`tpner.fewshot`: train every method on the same samples, and report the comparison."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from tpner import bundled
from tpner.atomic import stage_file
from tpner.errors import ConfigError, TpnerError
from tpner.experiments.cell import LabelsRequiredError, run_cell
from tpner.experiments.progress import ProgressReporter
from tpner.experiments.recipe import Recipe, read_recipe
from tpner.experiments.runners import (
    MethodRunner,
    OwnMethod,
    OwnRunner,
    create_runners,
    select_runs,
)
from tpner.experiments.sampling import collect_labels
from tpner.experiments.store import Entry, Store
from tpner.experiments.summary import Results, summarize_cells
from tpner.experiments.tables import render_latex, render_markdown
from tpner.experiments.trials import Study, Trial, describe_shortfall
from tpner.extras import require_extra
from tpner.records import Record
from tpner.templates.schema import SchemaSource, complete_schema, read_schema
from tpner.text.tokens import detect_language

log = logging.getLogger(__name__)

Task = tuple[Entry, MethodRunner, Trial]


def fewshot(
    data: Iterable[Record] | None = None,
    *,
    test: Iterable[Record] | None = None,
    samples: Iterable[Iterable[Record]] = (),
    k: int | str | Iterable[int | str] | None = None,
    seeds: int | None = None,
    folds: int | None = None,
    methods: str | Iterable[str] | None = None,
    own: Mapping[str, OwnMethod] | None = None,
    recipe: str | PathLike[str] | None = None,
    dev: Iterable[Record] = (),
    unlabelled: Iterable[str] = (),
    schema: SchemaSource | None = None,
    backbone: str | PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | PathLike[str] = "fewshot-results",
    device: str = "auto",
    progress: bool = True,
) -> Results:
    """Compare methods, reusing the cells that `out` already holds. Arguments override the recipe.

    Args:
        data: Labelled records to draw samples from. By default, the bundled power set.
        test: Records to score on. Without them or `folds`, a fifth of `data` is held out.
        samples: Ready-made training samples, one for each seed, instead of `data`.
        k: Texts for each type, 0 for type names alone, or "all". By default 10.
        methods: Names of methods, or of the recipe's runs. `[]` leaves only `own`.
        own: Your methods by name: `train(records, dev, seed)` returns a function from a list of
            texts to their records.
        backbone, settings: For those of the methods that have the setting.

    Returns:
        All comparable results in `out`, also those of earlier calls.
    """
    ready_samples = [list(sample) for sample in samples]
    resolved_recipe = read_recipe(Path(recipe)) if recipe else Recipe()
    resolved_recipe = _override_recipe(
        resolved_recipe, k, seeds, folds, sample_count=len(ready_samples), has_test=test is not None
    )
    if isinstance(methods, str):
        methods = [methods]
    runs = select_runs(resolved_recipe.runs, None if methods is None else list(methods))
    store = Store(Path(out))

    notes = []
    if ready_samples and (data is not None or test is None):
        raise ConfigError(
            "Ready-made samples replace DATA. Pass --sample with --test and without DATA."
        )
    if data is None and not ready_samples:
        notes.append(f"The data is {bundled.DESCRIPTION}.")
        data = bundled.power_set("train")
        test = bundled.power_set("test") if test is None and not resolved_recipe.folds else test
    study = Study(
        data=list(data or ()),
        samples=ready_samples,
        test=None if test is None else list(test),
        dev=list(dev),
        unlabelled=list(unlabelled),
        recipe=resolved_recipe,
    )

    schema = None if schema is None else read_schema(schema)
    records = study.training_records
    language = detect_language(record.text for record in records)
    if schema:
        language = complete_schema(schema, collect_labels(*records), language).language
    changes = dict(settings or {}) | ({} if backbone is None else {"backbone": fspath(backbone)})
    runners: list[MethodRunner] = [*create_runners(runs, changes, schema, language, device)]
    runners += [OwnRunner(name, function) for name, function in (own or {}).items()]
    if not runners or len({runner.name for runner in runners}) < len(runners):
        raise ConfigError("Give at least one method, and a unique name to each.")

    tasks = _create_tasks(study, runners, store, [*notes, *study.generate_notes()])
    entries = [entry for entry, _, _ in tasks]
    for note in dict.fromkeys(note for entry in entries for note in entry.notes):
        log.warning("%s", note)
    # Two names for one method, or two k that exhaust the data, lead to the same cell.
    task_by_cell = {task[0].cell: task for task in reversed(tasks)}
    pending = [t for t in tasks if task_by_cell[t[0].cell] is t and not store.read_cell(t[0].cell)]
    log.info(
        "Cells: %d to run, %d already in %s.", len(pending), len(task_by_cell) - len(pending), out
    )
    for _, runner, trial in {task[1].name: task for task in pending}.values():
        runner.warm_up(trial)
    store.write_plan(entries)
    skipped: dict[str, None] = {}
    try:
        for note in _run_tasks(pending, store, curve=resolved_recipe.curve, progress=progress):
            if note not in skipped:
                log.warning("%s", note)
            skipped[note] = None
    finally:  # An interrupted run leaves tables of what it finished.
        results = summarize_cells(store.collect_finished(entries))
        results.notes.extend(skipped)
        if results.rows:
            _write_reports(results, store)
    return results


def _override_recipe(
    recipe: Recipe,
    k: int | str | Iterable[int | str] | None,
    seeds: int | None,
    folds: int | None,
    *,
    sample_count: int,
    has_test: bool,
) -> Recipe:
    values = recipe.model_dump()
    if k is not None:
        values["k"] = list(k) if isinstance(k, Iterable) and not isinstance(k, str) else [k]
    if seeds is not None or sample_count:
        values["seeds"] = sample_count if seeds is None else seeds
    if has_test and folds is not None:
        raise ConfigError("Folds are their own test sets. Give either --test or --folds.")
    if has_test and recipe.folds:
        log.info("Scoring on the test file, instead of the recipe's %d folds.", recipe.folds)
    if has_test or folds is not None:
        values["folds"] = folds
    recipe = Recipe.parse(values, source="")
    if sample_count and (len(recipe.k) > 1 or recipe.seeds != sample_count):
        raise ConfigError(
            "Each ready-made sample is one seed at one k. "
            "Give the --k that they were drawn for, and leave out --seeds."
        )
    if sample_count and recipe.k == [0]:
        raise ConfigError("--k 0 trains on no sample. Pass DATA, which names the types, instead.")
    return recipe


def _create_tasks(
    study: Study, runners: Sequence[MethodRunner], store: Store, notes: list[str]
) -> list[Task]:
    tasks = []
    for trial in study.trials:
        origin = [f"The samples at k = {trial.k} were ready-made."] if study.samples else []
        for runner in runners:
            entry = Entry(
                name=runner.name,
                k=trial.k,
                seed=trial.seed,
                fold=trial.fold,
                cell=store.get_cell_name(runner.key, trial.key, curve=study.recipe.curve),
                method_key=runner.key,
                trial_key=trial.key,
                exam_key=study.test_key,
                pool_key=study.pool_key,
                notes=[*notes, *origin, *describe_shortfall(trial)],
            )
            tasks.append((entry, runner, trial))
    return tasks


def _run_tasks(
    pending: Sequence[Task], store: Store, *, curve: bool, progress: bool
) -> Iterator[str]:
    """Run and store each cell. Yield a note for each that its method cannot run."""
    reporter = ProgressReporter((entry for entry, _, _ in pending), shown=progress)
    for entry, runner, trial in pending:
        reporter.start_cell(runner.estimate_epochs(trial))
        try:
            cell, predicted = run_cell(
                runner, trial, curve=curve, progress=progress, on_epoch_end=reporter.on_epoch_end
            )
        except LabelsRequiredError as error:
            reporter.finish_cell(None)
            cause = str(error).partition(". ")[0].removesuffix(".")  # Its remedy is for `train`.
            yield f"{runner.name} cannot run without labels, so it has no row at k = 0 ({cause})."
        else:
            store.write_cell(entry.cell, cell, trial.train, predicted)
            reporter.finish_cell(cell)


def _write_reports(results: Results, store: Store) -> None:
    store.write_json("results.json", results.to_dict())
    store.write_text("results.md", render_markdown(results))
    store.write_text("results.tex", render_latex(results))
    by_k, by_time = store.directory / "f1-by-k.png", store.directory / "f1-by-time.png"
    for stale in by_k, by_time:
        stale.unlink(missing_ok=True)
    try:
        require_extra("matplotlib", extra="experiments")
    except TpnerError as error:
        log.warning("No plot. %s. Then repeat the command, which reuses every cell.", error)
        return
    from tpner.experiments import plots

    with stage_file(by_k, overwrite=True) as staged_path:
        plots.plot_f1_by_k(results, staged_path)
    if any(row.curves for row in results.rows):
        with stage_file(by_time, overwrite=True) as staged_path:
            plots.plot_f1_by_time(results, staged_path)
