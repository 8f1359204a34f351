"""What offsets count, and whether their end is inclusive, is settled by the whole file."""

import pytest
from sample_files import list_mentions, write_file

import tpner
from tpner.errors import DataError

WORDS = ["flights", "to", "New", "York", "today"]


@pytest.fixture
def read_mentions(tmp_path):
    def read(*rows, **options):
        return list_mentions(tpner.read(write_file(tmp_path, "a.jsonl", rows), **options))

    return read


def test_offsets_after_an_emoji(read_mentions):
    def create_row(span, text="👍🏽停电了吗"):
        return {"text": text, "entities": [span]}

    ambiguous, expected = create_row([4, 6, "X"]), ["停电/X"]
    for options in {}, {"skip_invalid": True}:
        with pytest.raises(DataError, match=r"'停电' in UTF-16.*'了吗'.*--offsets"):
            read_mentions(ambiguous, **options)
    assert read_mentions(ambiguous, offsets="utf-16") == expected
    assert read_mentions(create_row([2, 4, "X"]), offsets="code-points") == expected
    assert read_mentions(create_row({"start": 2, "end": 4, "label": "X"})) == expected
    stored = {"start_offset": 4, "end_offset": 6, "label": "X", "text": "停电"}
    assert read_mentions(create_row(stored)) == expected
    # Only UTF-16 fits the last row, which settles the first.
    plain = [create_row([0, 2, "X"], "停电")] * 300
    assert set(read_mentions(ambiguous, *plain, create_row([4, 6, "X"], "👍🏽停电"))) == {"停电/X"}


def test_offsets_that_count_crlf_as_one(read_mentions):
    text = "你好\r\n请查电费余额"
    span = {"start": 5, "end": 7, "label": "FEE"}
    assert read_mentions({"text": text, "spans": [span | {"text": "电费"}]}) == ["电费/FEE"]
    assert read_mentions({"text": text, "spans": [span]}, offsets="crlf-as-one") == ["电费/FEE"]
    assert read_mentions({"text": text, "spans": [span | {"start": 6, "end": 8}]}) == ["电费/FEE"]


@pytest.mark.parametrize(
    "keys", [("start_idx", "end_idx"), ("start_pos", "end_pos"), ("from", "to")]
)
def test_end_without_evidence_needs_an_option(read_mentions, keys):
    def create_row(text, *offsets):
        return {"text": text, "entities": [dict(zip(keys, offsets, strict=True)) | {"type": "X"}]}

    row = create_row("请查电费余额", 2, 3)
    with pytest.raises(DataError, match="--span-end"):
        read_mentions(row)
    assert read_mentions(row, span_end="inclusive") == ["电费/X"]
    assert read_mentions(row, create_row("表坏了", 0, 0)) == ["电费/X", "表/X"]
    assert read_mentions(row, create_row("查电费", 1, 3)) == ["电/X", "电费/X"]


def test_stored_mentions_reveal_an_inclusive_end_but_not_one_error(read_mentions):
    inclusive = {
        "text": "查电费吧",
        "entities": [{"start": 1, "end": 2, "label": "X", "text": "电费"}],
    }
    exclusive = {"text": "查电费吧", "entities": [inclusive["entities"][0] | {"end": 3}]}
    assert read_mentions(inclusive, inclusive) == ["电费/X"] * 2
    with pytest.raises(DataError, match=r"Found 1 invalid.*\n.*line 1.*stored text"):
        read_mentions(inclusive, exclusive, exclusive)


@pytest.mark.parametrize(
    ("row", "options"),
    [
        (
            {"tokens": WORDS, "spans": [{"start": 2, "end": 4, "label": "X", "text": "New York"}]},
            {},
        ),
        ({"words": WORDS, "spans": [{"start": 2, "end": 3, "type": "X", "text": "New York"}]}, {}),
        (
            {"tokens": WORDS, "spans": [{"start": 11, "end": 19, "type": "X", "text": "New York"}]},
            {},
        ),
        ({"text": " ".join(WORDS), "spans": [[2, 4, "X", "New York"]]}, {}),
        ({"tokens": WORDS[:4], "ner": [[2, 4, "X"]]}, {}),
        ({"tokens": WORDS, "ner": [[2, 3, "X"]]}, {"span_end": "inclusive"}),
        ({"tokenized_text": WORDS, "ner": [[2, 3, "X"]]}, {}),
        ({"text": " ".join(WORDS), "tokens": WORDS, "spans": [[11, 19, "X"]]}, {}),
        (
            {
                "text": " ".join(WORDS),
                "tokens": WORDS,
                "spans": [{"start": 2, "end": 4, "type": "X"}],
            },
            {"offsets": "tokens"},
        ),
    ],
)
def test_offsets_that_count_tokens(read_mentions, row, options):
    assert read_mentions(row, **options) == ["New York/X"]
    if options:
        with pytest.raises(DataError, match=f"Give --{next(iter(options)).replace('_', '-')}"):
            read_mentions(row)


def test_options_describe_a_layout_with_no_preset(read_mentions):
    row = {"doc": {"body": "请查电费余额"}, "result": {"hits": [{"s": 2, "e": 3, "kind": "FEE"}]}}
    options = {"text_column": "doc.body", "tag_column": "result.hits"}
    with pytest.raises(DataError, match="--span-keys"):
        read_mentions(row, **options)
    assert read_mentions(row, span_keys="s,e,kind", span_end="inclusive", **options) == ["电费/FEE"]


def test_selected_spaces_are_trimmed_and_counted(read_mentions, caplog):
    assert read_mentions({"text": "办理 过户 手续", "label": [[2, 6, "BIZ"]]}) == ["过户/BIZ"]
    assert "trimmed of surrounding spaces: 1" in caplog.text
