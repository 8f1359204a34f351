import pytest
from samples import build_record
from toy_study import TEST, TRAIN, MemorizingMethod, run_comparison

from tpner.errors import DataError

pytestmark = pytest.mark.usefixtures("no_plots")


def list_rows(results):
    return [(row.name, row.k, len(row.cells)) for row in results.rows]


def test_an_interrupted_run_leaves_tables_and_resumes(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run_comparison(tmp_path / "a", own={"m": MemorizingMethod(stop_after=2)}, seeds=3)
    assert "| m | 2 | 2 |" in (tmp_path / "a/results.md").read_text(encoding="utf-8")
    rest = MemorizingMethod()
    resumed = run_comparison(tmp_path / "a", own={"m": rest}, seeds=3)
    assert len(rest.calls) == 1
    assert resumed.rows[0].f1 == run_comparison(tmp_path / "b", seeds=3).rows[0].f1


def test_commands_add_to_one_directory(tmp_path):
    first = MemorizingMethod()
    run_comparison(tmp_path, own={"first": first})
    (tmp_path / "notes.txt").write_text("mine")
    run_comparison(tmp_path, own={"second": MemorizingMethod()}, k=[2, 3])
    run_comparison(tmp_path, None, own={"second": MemorizingMethod()}, samples=[TRAIN[::3]], k=10)
    results = run_comparison(tmp_path, own={"first": first}, seeds=2)
    assert len(first.calls) == 2
    assert set(list_rows(results)) == {("first", 2, 2), *(("second", k, 1) for k in [2, 3, 10])}
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "change",
    [
        {"test": TEST[1:]},
        {"data": TRAIN[5:]},
        {"dev": TRAIN[:1]},
        {"unlabelled": ["停电了"]},
        {"data": None, "samples": [TRAIN]},
    ],
)
def test_other_data_is_retrained_and_excluded_from_tables_but_kept(tmp_path, change):
    method = MemorizingMethod()
    before = run_comparison(tmp_path, own={"m": method, "other": MemorizingMethod()}, seeds=2)
    assert list_rows(run_comparison(tmp_path, own={"m": method}, **change)) == [("m", 2, 1)]
    assert len(method.calls) == 3
    again = run_comparison(tmp_path, own={"m": method})
    assert len(method.calls) == 3
    assert again.rows == before.rows


def test_an_edit_outside_the_sample_retrains_nothing(tmp_path):
    method = MemorizingMethod()
    run_comparison(tmp_path, own={"m": method})
    run_comparison(tmp_path, [*TRAIN, build_record("好的谢谢")], own={"m": method})
    assert len(method.calls) == 1


def test_an_edited_method_is_retrained_and_not_averaged_with_its_old_version(tmp_path):
    def old(records, dev, seed):
        return MemorizingMethod()(records, dev, seed)

    def new(records, dev, seed):
        return MemorizingMethod()([], dev, seed)

    run_comparison(tmp_path, own={"m": old}, seeds=2)
    assert run_comparison(tmp_path, own={"m": new}).rows[0].f1.values == (0.0,)


def test_a_damaged_cell_is_retrained(tmp_path):
    method = MemorizingMethod()
    run_comparison(tmp_path, own={"m": method})
    next(tmp_path.glob("cells/*/cell.json")).write_text("{")
    assert list_rows(run_comparison(tmp_path, own={"m": method})) == [("m", 2, 1)]
    assert len(method.calls) == 2


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("results.md", "mine", "not a results directory"),
        ("fewshot.json", '{"format_version": 99}', "format 99"),
    ],
)
def test_a_foreign_directory_is_rejected_unchanged(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(DataError, match=message):
        run_comparison(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]
