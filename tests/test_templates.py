from pathlib import Path

import pytest

from tpner.config import read_toml
from tpner.errors import ConfigError
from tpner.lda.topics import read_topics
from tpner.registry import resolve_settings
from tpner.templates.schema import PartialSchema, complete_schema, read_schema
from tpner.templates.template import fill_template, read_default_templates

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("language", ["zh", "en"])
def test_three_positive_templates_and_one_has_the_topic_first(language):
    positive = read_default_templates(language).positive
    assert [t.index("{topic}") < t.index("{label}") for t in positive] == [False, False, True]


def test_filling():
    template = read_default_templates("zh").positive[0]
    assert fill_template(template, wording="业务需求", topic="申请") == (
        "",
        "是一个业务需求类型的实体，与申请相关",
    )
    assert fill_template(template, wording="业务需求") == ("", "是一个业务需求类型的实体")
    assert fill_template("The {span}: {label}, {topic}", wording="{topic}[x]") == (
        "The ",
        ": {topic}[x], {topic}[x]",
    )


@pytest.mark.parametrize(
    ("positive", "negative", "cause"),
    [
        ("it is a {label}", "{span} no", r"no \{span\} slot"),
        ("{span} is it", "{span} no", r"no \{label\} slot"),
        ("{span} [{label} {topic}]", "{span} no", r"no \{label\} slot"),
        ("{span} {label} {type}", "{span} no", r"cannot have a \{type\} slot"),
        ("{span} {label} {span}", "{span} no", "several"),
        ("{span} {label}", "nothing", r"no \{span\} slot"),
    ],
)
def test_bad_templates_are_refused(tmp_path, positive, negative, cause):
    path = tmp_path / "schema.toml"
    path.write_text(f'[templates]\npositive = ["{positive}"]\nnegative = "{negative}"')
    with pytest.raises(ConfigError, match=rf"schema\.toml.*{cause}"):
        read_schema(path)


def test_a_schema_saved_on_chinese_windows(tmp_path):
    path = tmp_path / "schema.toml"
    for encoding in "utf-8-sig", "gbk", "utf-16":
        path.write_bytes('[types]\r\nFEE = { wording = "电价电费和账户余额" }\r\n'.encode(encoding))
        assert read_schema(path).types["FEE"].wording == "电价电费和账户余额"


def test_without_a_schema_a_label_is_its_own_wording():
    schema = complete_schema(PartialSchema(), {"Restaurant_Name"}, "en")
    assert schema.types["Restaurant_Name"].wording == "restaurant name"
    assert schema.templates == read_default_templates("en")


def test_a_label_that_the_schema_lacks_is_refused():
    given = PartialSchema.model_validate({"types": {"FEE": {"wording": "费用"}}})
    with pytest.raises(ConfigError, match="lacks: DEV"):
        complete_schema(given, {"FEE", "DEV"}, "zh")


def test_shipped_files_are_valid():
    schemas = [read_schema(path) for path in (ROOT / "templates").glob("*.toml")]
    assert len(schemas) > 5 and all(schema.types for schema in schemas)
    assert resolve_settings("tpner", read_toml(ROOT / "lda/power.toml")).lda.stop_words
    power = read_schema(ROOT / "templates/power.toml")
    assert read_topics(ROOT / "lda/power-topics.json").keys() == power.types.keys()
