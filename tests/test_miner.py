import json
from random import Random

import pytest
from samples import build_record

import tpner
from tpner.errors import ConfigError, DataError
from tpner.lda.miner import mine_topic_words
from tpner.lda.settings import MinerSettings
from tpner.lda.topics import read_topics, serialize_topics
from tpner.records import Record
from tpner.text.examples import Example
from tpner.text.spans import Span
from tpner.text.tokens import tokenize

PLANTED = {
    "FEE": ["余额", "账单", "价格"],
    "DEV": ["维修", "安装", "损坏"],
    "LAW": ["规定", "条款", "依据"],
}
COMMON = ["今天", "师傅", "帮忙", "小区"]


def create_planted_records(seed):
    """Ten texts a type. Mentions are digits, so only the words around them separate the types."""
    rng = Random(seed)
    return [
        build_record("，".join(["7", *rng.sample(words, 2), *rng.sample(COMMON, 3)]), ("7", label))
        for label, words in PLANTED.items()
        for _ in range(10)
    ]


def list_words(topics):
    return {label: [word.word for word in each] for label, each in topics.items()}


@pytest.mark.parametrize("seed", range(5))
def test_recovers_planted_words(seed):
    mined = list_words(tpner.mine_topics(create_planted_records(seed), top=3, seed=seed))
    assert {k: set(v) for k, v in mined.items()} == {k: set(v) for k, v in PLANTED.items()}


def test_words_common_to_all_types_belong_to_none():
    mined = list_words(tpner.mine_topics(create_planted_records(0), top=10))
    assert {k: set(v) for k, v in mined.items()} == {k: set(v) for k, v in PLANTED.items()}


def test_unlabelled_texts_add_new_words():
    mined = list_words(
        tpner.mine_topics(create_planted_records(0), unlabelled=["余额，账单，充值"] * 20, top=4)
    )
    assert [label for label in mined if "充值" in mined[label]] == ["FEE"]


def test_same_seed_gives_same_words_and_weights():
    first, second = (tpner.mine_topics(create_planted_records(0), seed=3) for _ in range(2))
    assert all(first.values()) and first == second


def test_stop_words_are_excluded():
    mined = list_words(
        tpner.mine_topics(create_planted_records(0), settings={"stop_words": ["餘額"]})
    )
    assert set(mined["FEE"]) == {"账单", "价格"}


def test_texts_without_words_give_no_topics():
    assert tpner.mine_topics([build_record("123", ("1", "N"))]) == {"N": []}


def test_unlabelled_data_is_rejected():
    with pytest.raises(DataError, match="has an entity"):
        tpner.mine_topics([Record("查电费")])


def test_topic_files_round_trip_and_take_bare_words(tmp_path):
    path = tmp_path / "topics.json"
    topics = tpner.mine_topics(create_planted_records(0))
    path.write_text(serialize_topics(topics), encoding="utf-8")
    assert read_topics(path) == topics
    path.write_text(json.dumps({"FEE": ["余额"]}))
    assert list_words(read_topics(path)) == {"FEE": ["余额"]}
    path.write_text(json.dumps({"FEE": "余额"}))
    with pytest.raises(ConfigError, match="list of words"):
        read_topics(path)


@pytest.mark.parametrize(
    ("label", "mentions", "excluded"),
    [
        ("人名", ["张伟", "建国", "文明"], {"张伟", "建国", "文明"}),
        ("T1", ["王健康", "向东方", "于平安"], {"健康", "东方", "平安"}),
        ("T1", ["李娜"], {"李娜"}),
        ("PER", ["john smith"], {"john", "smith"}),
        ("T1", ["Ada Lovelace"], {"ada", "lovelace"}),
        ("地址", ["阳光花园", "幸福家园"], {"阳光", "花园", "幸福", "家园"}),
        ("T1", ["幸福路18号3栋"], {"幸福"}),
        ("T1", ["lihua@example.com"], {"lihua", "example", "com"}),
    ],
)
def test_personal_mentions_are_no_topic_words(label, mentions, excluded):
    records = [build_record(f"登记，{mention}，资料", (mention, label)) for mention in mentions]
    unlabelled = [f"账单，{mention}" for mention in mentions]
    mined = list_words(
        tpner.mine_topics([*create_planted_records(0), *records * 3], unlabelled=unlabelled, top=99)
    )
    assert {"登记", "资料"} <= set(mined[label])
    assert excluded.isdisjoint(word for each in mined.values() for word in each)


@pytest.mark.parametrize(
    "context", ["张伟", "邝建国", "李娜女士", "住在幸福路", "Johnson", "约翰逊"]
)
def test_unlabelled_personal_data_in_the_context_is_no_topic_word(context):
    records = [build_record(f"{context}，银行卡，账单", ("账单", "FEE"))] * 5
    assert set(list_words(tpner.mine_topics(records))["FEE"]) - {"女士", "住在"} == {
        "银行卡",
        "账单",
    }


def test_nested_predictions_seed_every_enclosing_type():
    spans = (Span(0, 4, "BIZ", 0.9), Span(0, 2, "DEV", 0.6))
    examples = [
        Example(tuple(tokenize("电表校验")), spans),
        Example(tuple(tokenize("电表")), spans[1:]),
    ]
    mined = mine_topic_words(examples, [], top=1, settings=MinerSettings(), seed=0)
    assert list_words(mined) == {"BIZ": ["校验"], "DEV": ["电表"]}
