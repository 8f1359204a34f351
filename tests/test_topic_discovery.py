"""Topics of raw texts, on model-written tickets with planted subjects."""

import csv
import json
from collections import Counter
from random import Random

import pytest

import tpner
from tpner.errors import TpnerError

SUBJECTS = {
    "fees": ["年费太贵", "账单金额有误", "利息怎么计算", "手续费能否退还"],
    "login": ["密码错误", "登录失败", "验证短信收不到", "软件闪退"],
    "delivery": ["快递丢失", "包裹破损", "物流停滞", "配送延误"],
}
SCRIPT_WORDS = {"服务", "推出", "贷款", "优惠", "记录", "工作日", "答复"}
NAMES = ["张伟", "邝建国", "李娜", "全健康"]


def create_tickets(sentence_count=2, seed=0):
    """Return (subject, name, text) rows: half on fees, a third on login, a sixth on delivery."""
    rng, tickets = Random(seed), []
    for subject in ["fees"] * 150 + ["login"] * 100 + ["delivery"] * 50:
        name = rng.choice(NAMES)
        sentences = [
            f"您好，工号{rng.randrange(999)}为您服务",
            f"{name}，139{rng.randrange(10**8):08}",
            *rng.sample(SUBJECTS[subject], sentence_count),
            *["本行推出贷款优惠"] * (rng.random() < 0.3),
            "已记录，三个工作日内答复",
        ]
        tickets.append((subject, name, "。".join(sentences)))
    return tickets


def create_records(tickets):
    return [tpner.Record(text, fields={"客户姓名": name}) for _, name, text in tickets]


def write_tickets(path, header=("topic", "客户姓名", "内容")):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *create_tickets()])
    return path


@pytest.mark.parametrize("seed", range(3))
def test_planted_subjects_are_found_with_their_shares(seed):
    tickets = create_tickets(seed=seed)

    result = tpner.discover_topics(create_records(tickets), topics=3, top=4, seed=seed)

    assert result.assignments == [1] * 150 + [2] * 100 + [3] * 50
    assert [topic.share for topic in result.topics] == pytest.approx([1 / 2, 1 / 3, 1 / 6])
    for topic, sentences in zip(result.topics, SUBJECTS.values(), strict=True):
        assert len(topic.words) == 4 and len(topic.examples) == 3
        assert all(word.word in "，".join(sentences) for word in topic.words)
        assert all(any(each in example for each in sentences) for example in topic.examples)


@pytest.mark.parametrize("sentence_count", [1, 2])
def test_boilerplate_and_personal_data_are_excluded_but_common_complaints_are_not(sentence_count):
    result = tpner.discover_topics(create_records(create_tickets(sentence_count)), top=99)

    words = {word.word for topic in result.topics for word in topic.words}
    assert {"账单", "利息", "密码", "登录", "快递", "物流"} <= words
    assert not words & SCRIPT_WORDS
    assert not [word for word in words if any(word in name for name in NAMES)]
    examples = "".join(example for topic in result.topics for example in topic.examples)
    assert examples and not [each for each in [*NAMES, "139"] if f"。{each}" in examples]
    assert "，139" not in examples


def test_texts_outside_the_fitted_sample_and_duplicates_count(monkeypatch):
    monkeypatch.setattr("tpner.lda.discovery._MAX_FITTED_TEXTS", 150)
    records = create_records(create_tickets())

    result = tpner.discover_topics([*records, *records[-1:] * 150, "", "123"], topics=3)

    assert Counter(result.assignments) == {1: 200, 2: 150, 3: 100, None: 2}
    assert result.topics[0].share == 200 / 452


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ([], {}, "no topics"),
        (["", "123"], {}, "no topics"),
        (["账单有误"], {}, "no topics"),
        (["账单有误"], {"topics": 0}, "at least 1"),
    ],
)
def test_unusable_input_is_rejected(texts, options, message):
    with pytest.raises(TpnerError, match=message):
        tpner.discover_topics(texts, **options)


def test_few_texts_give_fewer_topics():
    result = tpner.discover_topics(["账单有误", "账单太贵", "密码错误", "密码忘记"])
    assert sorted(topic.words[0].word for topic in result.topics) == ["密码", "账单"]


def test_command_writes_each_rows_topic_and_keeps_its_columns(cli, tmp_path):
    data, output = write_tickets(tmp_path / "tickets.csv"), tmp_path / "topics.csv"

    status, stdout, stderr = cli("mine-topics", data, "--topics", 3, "--output", output, "--json")

    assert status == 0, stderr
    assert [(row["topic"], row["texts"]) for row in json.loads(stdout)] == [
        (1, 150),
        (2, 100),
        (3, 50),
    ]
    with output.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(r["input_topic"], r["客户姓名"], r["内容"]) for r in rows] == create_tickets()
    assert [row["topic"] for row in rows] == ["1"] * 150 + ["2"] * 100 + ["3"] * 50
    assert "already exists" in cli("mine-topics", data, "--output", output)[2]
    assert "is the input" in cli("mine-topics", data, "--output", data, "--overwrite")[2]


def test_unlabelled_texts_alone_are_not_mixed_with_the_bundled_set(cli, tmp_path):
    data = write_tickets(tmp_path / "tickets.csv")
    status, stdout, stderr = cli("mine-topics", "--unlabelled", data)
    assert status == 0, stderr
    assert "账单" in stdout and "业务需求" not in stdout
    assert stdout == cli("mine-topics", data)[1]


def test_varied_ticket_wording_makes_no_topic():
    rng = Random(0)
    openings = ["客户来电反映", "用户致电咨询", "市民进线要求核实"]
    texts = [
        rng.choice(openings) + "，".join(rng.sample(each, 2)) for each in [*SUBJECTS.values()] * 50
    ]
    assignments = tpner.discover_topics(texts, topics=3).assignments
    assert len(set(assignments)) == 3 and assignments == assignments[:3] * 50


def test_a_word_repeated_only_in_identical_texts_counts():
    result = tpner.discover_topics(["账单有误"] * 5 + ["密码错误"] * 3 + ["快递丢失"] * 2)
    assert result.assignments == [1] * 5 + [2] * 3 + [3] * 2
