"""Every format gives the same records, or errors with the file and line."""

import json
import random

import pytest
from labelled_samples import SAMPLES
from sample_files import EXPECTED, SPAN, create_rows, list_spans, read_texts, write_file

import tpner
from tpner.errors import DataError, TpnerError
from tpner.formats import Reader

MUTATION_COUNT = 30
ENCODERS = {
    "clean": lambda text: text.encode(),
    "gbk": lambda text: text.encode("gbk"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank final lines": lambda text: (text + "\n \n").encode(),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_gives_the_same_records_in_every_encoding(tmp_path, name):
    path = write_file(tmp_path, name, SAMPLES[name])
    text = path.read_text(encoding="utf-8")
    for variant, encode in ENCODERS.items():
        path.write_bytes(encode(text))
        # Five Chinese characters are too few to detect GBK.
        encoding = "gbk" if variant == "gbk" else None
        assert list_spans(tpner.read(path, encoding=encoding)) == EXPECTED, variant


@pytest.mark.parametrize("name", [name for name in SAMPLES if "markup" not in name])
def test_prediction_input_has_the_labelled_texts(tmp_path, name):
    path = write_file(tmp_path, name, SAMPLES[name])
    assert set(read_texts(path)) - {"没标"} == {"查电费", "好的"}


def mutate_bytes(data, generator):
    fragments = [
        b"null",
        b"[]",
        b"{}",
        b"-1",
        b"1e999",
        b"true",
        b'""',
        b"\x00",
        b"\xff",
        b"9" * 30,
    ]
    fragments += [bytes([byte]) for byte in b'[]{}|,:"\t\n\\ #O\x02']
    data = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        start, other = generator.randrange(len(data) + 1), generator.randrange(len(data) + 1)
        inserted = generator.choice([b"", generator.choice(fragments), data[other : other + 12]])
        data[start : start + generator.choice([0, 1, 1, 3, 9])] = inserted
    return bytes(data)


def mutate_json(value, generator):
    """Replace one node of a JSON value, so that the syntax stays valid."""
    if value and isinstance(value, list | tuple | dict) and generator.random() < 0.8:
        value = dict(value) if isinstance(value, dict) else list(value)
        key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = mutate_json(value[key], generator)
        return value
    return generator.choice(
        [None, True, -1, 99, 1.5, "", "x", [], {}, [[]], [None], {"a": []}, [1]]
    )


def assert_records_or_error(path, labels, **options):
    try:
        records = Reader(**options).read(path, labels)
    except TpnerError:
        return
    for record in records:
        assert all(record.text[e.start : e.end] == e.text != "" for e in record.entities)


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_file_gives_records_or_an_error(tmp_path, name):
    generator = random.Random(name)
    path = write_file(tmp_path, name, content := SAMPLES[name])
    data = path.read_bytes()
    if isinstance(content, str) and name.endswith(".json"):
        content = json.loads(content)
    for index in range(MUTATION_COUNT):
        if index % 2 and not isinstance(content, str):
            path.write_text(json.dumps(mutate_json(content, generator)))
        else:
            path.write_bytes(mutate_bytes(data, generator))
        labels = generator.choice(["required", "optional", "ignored", "predicted"])
        assert_records_or_error(path, labels, encoding="utf-8")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.ann", "people.txt"])
def test_mutated_binary_or_standoff_file_gives_records_or_an_error(tmp_path, name):
    import zipfile

    import pyarrow.parquet

    path, generator = tmp_path / name, random.Random(name)
    rows = create_rows("entities", [SPAN], [])
    write_file(tmp_path, "a.txt", "查电\n费和水费")
    write_file(tmp_path, "a.ann", "T1\tFEE 1 2;3 4\t电 费\nT2\tX 5 7\t水费\n")
    write_file(tmp_path, "people.txt", "[北京/ns 大学/n]nt 的/u 王/nrf 小明/nrg\n")
    tpner.write(tpner.read(write_file(tmp_path, "a.jsonl", rows)), tmp_path / "a.xlsx")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    data = path.read_bytes()
    for index in range(2 * MUTATION_COUNT):
        path.write_bytes(mutate_bytes(data, generator))
        if name == "a.xlsx" and index % 2:
            mutated = generator.choice(["xl/worksheets/sheet1.xml", *parts])
            with zipfile.ZipFile(path, "w") as archive:
                for part, xml in parts.items():
                    archive.writestr(part, mutate_bytes(xml, generator) if part == mutated else xml)
        assert_records_or_error(path, "optional")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", [{"text": "查", "ents": []}], "line 1.*'ents'"),
        ("a.jsonl", [{"text": "查电费", "label": [], "ents": [SPAN]}], "'label', 'ents'"),
        ("a.jsonl", [{"text": "查", "label": "fee"}], "line 1.*'label'"),
        ("a.jsonl", create_rows("entities", [], [{"a": 0, "b": 1}]), "line 2.*'a'.*--span-keys"),
        ("a.jsonl", create_rows("entities", [], [SPAN]), "line 2.*outside"),
        ("a.jsonl", create_rows("entities", [SPAN | {"end": 2, "text": "电费"}]), "1.*stored text"),
        ("a.jsonl", create_rows("label", {"FEE": {"电费": [[1, 1]]}}), "line 1.*stored text"),
        ("a.jsonl", create_rows("entities", [SPAN | {"start": 1.5}]), "line 1.*whole number"),
        ("a.jsonl", create_rows("label", [[1, 3, 7]]), "line 1.*by name"),
        ("a.jsonl", '{"text": "", "entities": []}\n\n{"text": \n', "line 3.*not valid JSON"),
        ("a.json", '[\n{"text": "", "entities": []},\n{"text": ""}\n]', "line 3.*no labels"),
        ("a.json", '[\n{"text": "", "entities": []},\n', "line 3.*not valid JSON"),
        ("a.jsonl", [{"tokens": ["电", "费"], "ner_tags": [1, 2]}], "line 1.*--tag-names"),
        ("a.jsonl", [{"tokens": ["电", "费"], "ner_tags": ["O"]}], "line 1.*1 tags for 2"),
        ("a.txt", "查 O\n电 B-FEE\n费 FEE\n了 O\n", "line 3.*no tag"),
        ("a.conll", "1 O\n2 B-X\n\n1 O\n", "no column of tokens"),
        ("a.conll", "电 B-DEV|B-BIZ\n表 I-DEV\n", "line 1.*no tag"),
        ("a.txt", "查[电费|FEE]\n[电表|DEV坏了\n", "line 2.*bracket"),
        ("a.txt", "查[电费|FEE]\n电表|DEV]坏了\n", "line 2.*bracket"),
        ("a.txt", "查[电费|FEE]\n[电表|]坏了\n", "line 2.*no type"),
        ("a.txt", "查{{FEE:电费}}\n{{DEV:电表}坏了\n", "line 2.*not closed"),
        (
            "a.yml",
            "nlu:\n- intent: a\n  examples: |\n    - 好\n    - [表]{entity}\n",
            "line 5.*mark",
        ),
        ("a.csv", "text,tags\n好的,O O\n查电费,O B-FEE\n", "line 3.*2 tags for 3"),
        ("a.csv", "text,entity\n查电费,电费\n", "No column of labels.*'entity'"),
        ("a.txt", "[北京/ns 大学/n 在/p 哪里/r\n", "line 1.*never closed"),
        ("a.txt", "查电费\n", "no labels"),
        ("a.jsonl", "", "no labelled text"),
    ],
)
def test_invalid_data_is_refused_with_its_location(tmp_path, name, content, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        tpner.read(write_file(tmp_path, name, content))


@pytest.mark.parametrize(
    ("name", "header", "valid", "invalid"),
    [
        (
            "a.jsonl",
            "",
            '{"text": "电费", "label": [[0, 2, "X"]]}',
            '{"text": "电", "label": [[0, 9',
        ),
        ("a.csv", "text,tags\n", "电费,B-X I-X", "电费,B-X I-X,extra"),
        ("a.txt", "", "交[电费|X]", "交[电费|X"),
    ],
)
def test_invalid_rows_are_reported_together_or_skipped(
    tmp_path, caplog, name, header, valid, invalid
):
    path = write_file(tmp_path, name, header + f"{valid}\n{valid}\n{invalid}\n" * 25)
    with pytest.raises(DataError, match=r"25 invalid rows.*--skip-invalid") as error:
        tpner.read(path)
    locations = [line.split(": ")[0] for line in str(error.value).splitlines()[1:-1]]
    assert locations == [f"{path}, line {3 * n + bool(header)}" for n in range(1, 21)]
    assert len(tpner.read(path, skip_invalid=True)) == 50
    assert "Skipped 25 invalid rows" in caplog.text


@pytest.mark.parametrize(
    ("name", "header", "unlabelled", "labelled"),
    [
        ("a.csv", "id,内容\n", "1,好的", "2,查[电费|FEE]"),
        ("a.txt", "", "好的", "查[电费|FEE]"),
        ("a.jsonl", "", '{"text": "好的", "x": []}', '{"text": "查电费", "x": [[1, 3, "FEE"]]}'),
    ],
)
def test_labels_after_the_sampled_rows_are_found(tmp_path, name, header, unlabelled, labelled):
    path = write_file(tmp_path, name, header + f"{unlabelled}\n" * 300 + labelled)
    assert list_spans(Reader().read(path, "optional"))[:-3:-1] == EXPECTED


def test_concatenated_files_with_byte_order_marks(tmp_path):
    path = write_file(tmp_path, "a.jsonl", SAMPLES["tpner.jsonl"], "utf-8-sig")
    path.write_bytes(path.read_bytes() * 2)
    assert list_spans(tpner.read(path)) == EXPECTED * 2


def test_invalid_byte_is_refused_at_its_line(tmp_path):
    lines = ["[电费|FEE]怎么交\n".encode()] * 30
    lines[20] = "[电表|DEV]坏了".encode()[:-1] + b"\n"
    (tmp_path / "a.txt").write_bytes(b"".join(lines))
    with pytest.raises(DataError, match=r"a\.txt, line 21: .*--encoding"):
        tpner.read(tmp_path / "a.txt")
