from itertools import pairwise
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import POWER, build_record

from tpner.errors import DataError
from tpner.records import Entity, Record
from tpner.templates.schema import PartialSchema, complete_schema
from tpner.text.examples import Example, build_examples, split_example
from tpner.text.spans import Span
from tpner.text.tokens import detect_language, detokenize_text, tokenize
from tpner.text.windows import Windowing
from tpner.training.augmentation import collect_mentions, crop_example, swap_mentions


@pytest.mark.parametrize(
    ("text", "forms"),
    [
        ("電錶過戶", "电 表 过 户"),
        ("ＡＰＰ查２２０ｋＶ", "APP 查 2 2 0 kV"),
        ("用Alipay交", "用 Alipay 交"),
        ("👍🏽停\u200b电\ufeff\r\n\x00了", "👍🏽 停 电 了"),
        ("A\u200bPP cafe\u0301", "APP café"),
        ("“30℃”…", '" 3 0 °C " ...'),
    ],
)
def test_forms_are_normalised(text, forms):
    assert [token.form for token in tokenize(text)] == forms.split()


@settings(derandomize=True, max_examples=300)
@given(st.text(st.characters(exclude_categories=())))
def test_tokens_are_ordered_slices_that_miss_no_letter_or_digit(text):
    tokens = tokenize(text)
    assert all(0 <= t.start < t.end <= len(text) and t.form.encode() for t in tokens)
    assert all(a.end <= b.start for a, b in pairwise(tokens))
    covered = {i for t in tokens for i in range(t.start, t.end)}
    fillers = "\u115f\u1160\u3164\uffa0"  # Letters by category, but invisible.
    assert all(i in covered for i, c in enumerate(text) if c.isalnum() and c not in fillers)


def test_language():
    assert detect_language(["APP登录不了", "户号1234567890"]) == "zh"
    assert detect_language(["户号1234567890123456789012"]) == "zh"
    assert detect_language(["where is the nearest 麦 restaurant in town"]) == "en"


@pytest.mark.parametrize("span", [(2, 9), (-1, 2), (2, 2)])
def test_a_span_outside_its_text_is_refused(span):
    with pytest.raises(DataError, match="outside its text"):
        Record("查电费", (Entity(*span, "FEE"),))


def test_training_takes_the_outermost_and_says_so(caplog):
    record = Record("电表校验", (Entity(0, 2, "DEV"), Entity(0, 4, "BIZ"), Entity(2, 4, "BIZ")))
    assert build_examples([record])[0].spans == (Span(0, 4, "BIZ"),)
    assert "Left out 2 overlapping" in caplog.text


def test_a_border_inside_a_word_is_widened_and_reported(caplog):
    assert build_examples([build_record("two meters", ("meter", "DEV"))])[0].spans == (
        Span(1, 2, "DEV"),
    )
    assert "Widened 1" in caplog.text


@pytest.mark.parametrize("longest", [1, 20, 58, 208])
def test_each_span_is_whole_in_the_one_window_that_owns_it(longest):
    windows = list(Windowing.for_entities(longest).list_windows(1000))
    for width in {1, longest}:
        for start in range(1001 - width):
            (owner,) = [
                w for w in windows if w.owns(Span(start, start + width, "X").shift(-w.start))
            ]
            assert owner.start <= start and start + width <= owner.end


@pytest.mark.parametrize("seed", range(5))
def test_training_windows_hold_every_entity_and_cut_none(seed):
    rng, spans, end = Random(seed), [], 0
    while end < 900:
        start = end + rng.randrange(4)
        end = start + rng.randrange(1, 40)
        spans.append(Span(start, end, "X"))
    tokens = tuple(tokenize("电" * 1000))

    seen = set()
    for part in split_example(Example(tokens, tuple(spans)), Windowing.for_entities(40)):
        first, last = part.tokens[0].start, part.tokens[-1].end
        held = [Span(s.start + first, s.end + first, "X") for s in part.spans]
        assert held == [s for s in spans if s.start < last and s.end > first]
        seen.update(held)
    assert seen == set(spans)


def test_swapping_keeps_each_mention_within_its_type():
    def mentions(examples):
        return {
            (detokenize_text(e.tokens[a:b]), label) for e in examples for a, b, label, *_ in e.spans
        }

    examples = build_examples(POWER)
    pool = collect_mentions(examples, complete_schema(PartialSchema(), [], "zh"))
    swapped = [swap_mentions(example, pool, 1, 128, Random(0)) for example in examples]
    assert swapped != examples
    assert mentions(swapped) <= mentions(examples)
    assert [swap_mentions(example, pool, 0, 128, Random(0)) for example in examples] == examples


def test_cropping_cuts_at_marks_but_never_in_an_entity():
    (example,) = build_examples([build_record("你好啊，查A-1电表。谢谢你", ("A-1电表", "DEV"))])
    crops = [crop_example(example, Random(seed)) for seed in range(60)]
    assert {
        (detokenize_text(e.tokens), *(detokenize_text(e.tokens[a:b]) for a, b, *_ in e.spans))
        for e in crops
    } == {
        ("你好啊,",),
        ("谢谢你",),
        ("查A-1电表。", "A-1电表"),
        ("你好啊,查A-1电表。", "A-1电表"),
        ("查A-1电表。谢谢你", "A-1电表"),
        ("你好啊,查A-1电表。谢谢你", "A-1电表"),
    }


def test_nested_spans_move_with_their_mention():
    nested = Record("办电表校验", (Entity(1, 5, "BIZ"), Entity(1, 3, "DEV")))
    examples = build_examples([nested, build_record("我要过户", ("过户", "BIZ"))], nested=True)
    mentions = collect_mentions(examples[:1], complete_schema(PartialSchema(), [], "zh"))
    swapped = swap_mentions(examples[1], mentions, 1, 128, Random(0))
    assert detokenize_text(swapped.tokens) == "我要电表校验"
    assert swapped.spans == (Span(2, 6, "BIZ"), Span(2, 4, "DEV", depth=1))
