"""Batch prediction on Ray Data."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tpner.errors import DataError
from tpner.extras import require_extra
from tpner.formats.fields import convert_to_text, rename_conflicting_fields
from tpner.model import load
from tpner.storage import read_metadata

if TYPE_CHECKING:
    import pyarrow
    from ray.data import Dataset


def predict_dataset(
    dataset: Dataset,
    model: str | PathLike[str],
    *,
    text_column: str = "text",
    threshold: float | None = None,
    **options: Any,
) -> Dataset:
    """Add a column `entities`. The `model` directory must be at the same path on every node.

    `options` are those of `Dataset.map_batches`, such as `num_gpus=1`. By default each worker
    takes one core, and there are as many as Ray finds room for.
    """
    require_extra("ray", extra="ray")
    directory = Path(model).resolve()
    read_metadata(directory)  # A wrong path shows now, not in each worker's retries.
    options = {"num_cpus": 1, "batch_size": 512} | options
    arguments = (directory, "cuda" if options.get("num_gpus") else "cpu", text_column, threshold)
    return dataset.map_batches(
        _Worker, fn_constructor_args=arguments, batch_format="pyarrow", **options
    )


class _Worker:
    def __init__(self, directory: Path, device: str, column: str, threshold: float | None) -> None:
        model = load(directory, device=device)
        self.model = model if threshold is None else model.with_threshold(threshold)
        self.column = column

    def __call__(self, table: pyarrow.Table) -> pyarrow.Table:
        import pyarrow as pa

        if self.column not in table.column_names:
            raise DataError(f"No column {self.column!r} in {table.column_names}. Set text_column.")
        records = self.model.predict(map(convert_to_text, table[self.column].to_pylist()))
        # The type is stated, as a batch with no entity would not show it.
        offsets = dict.fromkeys(["start", "end"], pa.int64())
        entity = pa.struct(
            offsets
            | {
                "label": pa.string(),
                "text": pa.string(),
                "score": pa.float64(),
                "value": pa.string(),
                "negated": pa.bool_(),
            }
        )
        entities = pa.array([record.to_dict()["entities"] for record in records], pa.list_(entity))
        names = rename_conflicting_fields(dict.fromkeys(table.column_names), ["entities"])
        return table.rename_columns(list(names)).append_column("entities", entities)
