"""Results directories that tpner 0.1.0 wrote."""

import json
import tarfile
from pathlib import Path

import pytest
from toy_study import MemorizingMethod

import tpner

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def fixture_directory(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "fixtures/format-1.tar.xz") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def read_rows(results_directory):
    return json.loads((results_directory / "results.json").read_text(encoding="utf-8"))["rows"]


def read_cell_files(results_directory):
    return {path: path.read_bytes() for path in results_directory.glob("cells/*/*")}


@pytest.mark.parametrize("name", ["results", "results-neural"])
def test_every_stored_row_is_reported_under_its_version(fixture_directory, name):
    out, records = fixture_directory / name, tpner.read(fixture_directory / "labelled.jsonl")
    old_rows, old_files = read_rows(out), read_cell_files(out)

    tpner.fewshot(records, test=records, k=1, methods=[], own={"new": MemorizingMethod()}, out=out)

    *actual, added = read_rows(out)
    assert old_rows
    assert actual == [row | {"name": f"{row['name']} (tpner 0.1.0)"} for row in old_rows]
    assert added["name"] == "new"
    assert old_files.items() < read_cell_files(out).items()


def test_a_cell_of_an_older_release_is_not_reused_as_todays_method(fixture_directory):
    out, records = fixture_directory / "results", tpner.read(fixture_directory / "labelled.jsonl")

    old, new = tpner.fewshot(records, test=records, k=1, methods="crf", out=out).rows

    assert (old.name, len(old.cells)) == ("crf (tpner 0.1.0)", 2)
    assert (new.name, len(new.cells)) == ("crf", 1)
    assert new.cells[0] not in old.cells
