from statistics import fmean, stdev

import pytest
from samples import POWER, build_record
from toy_study import TEST, TRAIN, MemorizingMethod, read_cells, run_comparison

import tpner
from tpner.errors import TpnerError
from tpner.experiments.progress import estimate_remaining_seconds
from tpner.experiments.store import Entry
from tpner.templates.schema import PartialSchema

pytestmark = pytest.mark.usefixtures("no_plots")


def test_methods_share_samples_that_nest_and_differ_by_seed(tmp_path):
    one, other = MemorizingMethod(), MemorizingMethod()
    run_comparison(tmp_path, own={"one": one, "other": other}, k=[5, "all", 2], seeds=2)
    assert one.calls == other.calls
    small, large, whole, next_seed, *_ = map(set, one.calls)
    assert [len(small), len(large)] == [4, 10]
    assert small < large < whole == set(TRAIN)
    assert next_seed != small


def test_a_sample_does_not_depend_on_the_other_k(tmp_path):
    alone, among = MemorizingMethod(), MemorizingMethod()
    run_comparison(tmp_path / "a", own={"m": alone}, k=3)
    run_comparison(tmp_path / "b", own={"m": among}, k=[3, 20])
    assert alone.calls[0] == among.calls[0]


def test_a_cell_keeps_what_is_needed_to_check_it(tmp_path):
    method, dev = MemorizingMethod(), [build_record("电表开关", ("电表", "DEV"), ("开关", "DEV"))]
    (row,) = run_comparison(tmp_path, own={"m": method}, dev=dev, seeds=3).rows
    directories = [tmp_path / cell["folder"] for cell in row.cells]
    f1 = [tpner.score(tpner.read(f / "predictions.jsonl"), TEST).overall.f1 for f in directories]
    assert len(set(f1)) > 1
    assert (row.f1.mean, row.f1.std) == pytest.approx((fmean(f1), stdev(f1)))
    cell = read_cells(tmp_path, row)[0]
    assert [TRAIN[n - 1] for n in cell["rows"]] == method.calls[0]
    assert tpner.read(directories[0] / "train.jsonl") == method.calls[0]
    assert cell["counts"]["FEE"] == {"texts": 2, "mentions": 2}
    assert (cell["dev_texts"], cell["dev_entities"]) == (1, 2)
    assert "tpner" in cell["versions"]


def test_short_types_are_reported_and_copies_do_not_fill_them(tmp_path, caplog):
    rare = [build_record(f"{n}号办过户", ("过户", "BIZ")) for n in range(4)]
    test = [*TEST, build_record("用APP", ("APP", "CHANNEL"))]
    results = run_comparison(tmp_path, TRAIN + rare * 3, test=test, k=10)
    (note,) = results.notes
    assert "BIZ has 4 of 10, CHANNEL has 0 of 10." in note
    assert note in caplog.text
    assert note in (tmp_path / "results.md").read_text(encoding="utf-8")


def test_texts_shared_with_the_test_set_are_reported(tmp_path):
    results = run_comparison(tmp_path, TRAIN + TEST[:3], dev=TEST[:1], k="all")
    assert "3 of the 20 test texts are also among the training texts." in results.notes
    shared = read_cells(tmp_path, results.rows[0])[0]["shared_texts"]
    assert shared == {"train": 3, "dev": 1, "unlabelled": 0}


@pytest.mark.parametrize("folds", [None, 3])
def test_held_out_texts_and_their_copies_are_never_trained_on(tmp_path, folds):
    method = MemorizingMethod()
    results = run_comparison(
        tmp_path, TRAIN * 2, own={"m": method}, test=None, folds=folds, k="all"
    )
    directories = [tmp_path / cell["folder"] for cell in results.rows[0].cells]
    tested = [[r.text for r in tpner.read(f / "predictions.jsonl")] for f in directories]
    for texts, trained in zip(tested, method.calls, strict=True):
        assert texts and len(texts) + len(trained) == 2 * len(TRAIN)
        assert set(texts).isdisjoint(record.text for record in trained)
    if folds:
        assert sorted(t for texts in tested for t in texts) == sorted(r.text for r in TRAIN * 2)
    assert ("cross-validation" if folds else "held out") in results.notes[0]


def test_ready_made_samples_are_used_whole(tmp_path):
    method, samples = MemorizingMethod(), [TRAIN[::4], TRAIN[1::4]]
    (row,) = run_comparison(tmp_path, None, own={"m": method}, samples=samples).rows
    assert method.calls == samples
    assert [cell["seed"] for cell in row.cells] == [0, 1]


def test_the_bundled_set_is_named_as_model_written(tmp_path, caplog):
    run_comparison(tmp_path, None, test=None)
    for text in caplog.text, *((tmp_path / f).read_text() for f in ["results.md", "results.tex"]):
        assert "model-written and model-labelled" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["crf", "bert-cfr"]}, "Did you mean 'bert-crf'.*Choose from"),
        ({"methods": ["bert"], "settings": {"epoch": 1}}, "Did you mean 'epochs'"),
        ({"methods": ["bert"], "settings": {"epochs": 0}}, "epochs.*greater than 0"),
        ({"methods": ["bilstm", "crf"], "backbone": "x"}, "None of .* has 'backbone'"),
        ({"methods": ["crf", "bert"], "backbone": "/no/such/directory"}, "Unknown backbone"),
        ({"k": "ten"}, "non-negative integer or 'all'"),
        ({"k": -1}, "non-negative integer or 'all'"),
        ({"data": None, "samples": [TRAIN], "k": 0}, "trains on no sample"),
        ({"seeds": 0}, "seeds"),
        ({"folds": 5}, "either --test or --folds"),
        ({"dev": TEST}, "test set would select"),
        ({"test": []}, "have no entities"),
        ({"data": []}, "has no entities"),
        ({"data": TRAIN[:2], "test": None, "folds": 5}, "fewer folds"),
        ({"samples": [TRAIN]}, "replace DATA"),
        ({"data": None, "samples": [TRAIN], "k": [1, 2]}, "one seed at one k"),
    ],
)
def test_invalid_options_are_rejected_before_anything_is_trained_or_written(
    tmp_path, options, message
):
    method = MemorizingMethod()
    with pytest.raises(TpnerError, match=message):
        run_comparison(tmp_path / "out", own={"m": method}, **options)
    assert not method.calls and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lambda *_: None, "Return a function"),
        (lambda *_: lambda texts: texts, "tpner.Record for each text"),
        (lambda *_: lambda texts: [], "0 predicted rows"),
    ],
)
def test_an_own_method_that_breaks_the_contract_is_reported(tmp_path, method, message):
    with pytest.raises(TpnerError, match=message):
        run_comparison(tmp_path, own={"m": method})


def test_remaining_time_follows_the_most_similar_cells():
    def create_entry(name, k):
        return Entry.model_construct(name=name, k=k)

    completed = [
        (create_entry("a", 10), 1.0),
        (create_entry("a", 20), 3.0),
        (create_entry("b", 10), 50.0),
    ]
    assert (
        estimate_remaining_seconds(
            [create_entry("a", 20), create_entry("a", 50), create_entry("c", 10)], completed
        )
        == 3 + 2 + 18
    )


def test_a_method_that_needs_labels_is_reported_at_k_0(tmp_path, caplog):
    method = MemorizingMethod()
    options = {"methods": ["crf"], "settings": {"min_texts": 0}, "k": [0, 1], "seeds": 2}
    results = run_comparison(tmp_path, own={"m": method}, **options)
    assert {(row.name, row.k) for row in results.rows} == {("m", 0), ("m", 1), ("crf", 1)}
    assert [len(records) for records in method.calls] == [0, 2, 0, 2]
    (note,) = results.notes
    assert note.startswith("crf cannot run without labels") and caplog.text.count(note) == 1
    assert "crf cannot run without labels" in (tmp_path / "results.md").read_text(encoding="utf-8")


@pytest.mark.usefixtures("shipped_weights")
def test_at_k_0_tpner_answers_from_the_type_names_of_the_training_data(tmp_path):
    methods = ["tpner", "bert-crf-pretrained", "bilstm"]
    results = run_comparison(tmp_path, POWER, own={}, test=POWER, methods=methods, k=0)
    (row,) = results.rows
    assert [note.split()[0] for note in results.notes if "without labels" in note] == methods[1:]
    directory = tmp_path / row.cells[0]["folder"]
    names = sorted({entity.label for record in POWER for entity in record.entities})
    expected = tpner.train(
        [], schema=PartialSchema(language="zh", types={name: {} for name in names})
    )
    predicted = tpner.read(directory / "predictions.jsonl")
    assert any(record.entities for record in predicted)
    assert [[e.key for e in r.entities] for r in predicted] == [
        [e.key for e in r.entities] for r in expected.predict([r.text for r in POWER])
    ]
    assert (directory / "train.jsonl").read_text() == ""
