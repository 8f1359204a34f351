"""The prediction page and the error report, in headless Chromium."""

import csv
import json

from browser_fixtures import MARKUP
from browser_fixtures import browser as browser
from browser_fixtures import page as page
from playwright.sync_api import expect
from samples import POWER, build_record
from servers import run_app

import tpner
from tpner.serving.app import create_app
from tpner.templates.schema import PartialSchema

LABEL = "<b>标记</b>"


def submit_texts(page, texts):
    page.locator("#texts").fill(texts)
    page.locator("#texts").press("Control+Enter")


def test_the_page_highlights_explains_and_translates(page, model):
    rules = PartialSchema.parse({"types": {LABEL: {"patterns": ["<script>"]}}}, source="")
    with run_app(create_app(model.with_rules(rules))) as url:
        page.goto(url)
        page.get_by_label("输入或粘贴文本").fill(f"查电费\n\n👍🏽{MARKUP}\n好的谢谢，没别的事了")
        page.get_by_role("button", name="识别实体").click()
        first, second, third = (page.locator("#results > li").nth(n) for n in range(3))

        score = model.predict(["查电费"])[0].entities[0].score
        expect(first).to_have_text(f"查电费FEE {score:.2f}")
        expect(second).to_contain_text(f"👍🏽<script>{LABEL} 1.00")
        expect(third).to_contain_text("未发现实体")
        first.get_by_role("button").press("Enter")
        expect(first.locator(".own-type").first).to_contain_text("电费是一个fee类型的实体")
        expect(first.locator(".topics")).to_contain_text("主题词：电费")

        page.get_by_role("button", name="English").click()
        expect(first.locator(".topics")).to_contain_text("Topic words: 电费")
        second.get_by_role("button", name="<script>").click()
        expect(second).to_contain_text("Matched by the dictionary or a pattern.")


def test_the_page_names_types_and_downloads_results(page, model):
    texts = ["查电费", '=1+"电表"']
    expected = model.with_types(["FEE", "BIZ"]).predict(texts)
    with run_app(create_app(model)) as url:
        page.goto(url)
        page.get_by_label("实体类型").fill("FEE，BIZ")
        submit_texts(page, "\n".join(texts))
        expect(page.locator("#types li")).to_have_text(["FEE", "BIZ"])

        def download_lines(button):
            with page.expect_download() as download:
                page.get_by_role("button", name=button).click()
            return download.value.path().read_text(encoding="utf-8-sig").splitlines()

        assert list(map(json.loads, download_lines("JSONL"))) == [r.to_dict() for r in expected]
        rows = list(csv.DictReader(download_lines("CSV")))
    assert ("查电费", "电费", "FEE") in [(row["text"], row["entity"], row["label"]) for row in rows]
    assert rows[-1]["text"] == '\'=1+"电表"'


def test_the_page_reports_failures_and_keeps_the_text(page, model):
    with run_app(create_app(model, api_key="secret", max_characters=10)) as url:
        page.goto(url)
        expect(page.get_by_role("alert")).to_contain_text("API 密钥")
        page.get_by_label("API 密钥").fill("secret")
        submit_texts(page, "查电费")
        expect(page.locator(".entity")).to_contain_text("电费")
        expect(page.get_by_role("alert")).to_be_empty()

        submit_texts(page, "电" * 11)
        expect(page.get_by_role("alert")).to_contain_text("11 字，每次最多 1000 条、10 字")
        expect(page.locator("#texts")).to_have_value("电" * 11)
    submit_texts(page, "电表坏了")
    expect(page.get_by_role("alert")).to_contain_text("无法连接服务")
    expect(page.locator("#texts")).to_have_value("电表坏了")
    expect(page.locator(".entity")).to_contain_text("电费")


def test_nested_and_crossing_entities_render_each_character_once(page, model):
    render = """async () => {
      const { createElement, renderEntities } = await import("./static/common.js");
      const spans = [[1, 3, "inner"], [1, 5, "outer"], [4, 6, "crossing"]];
      const entities = spans.map(([start, end, label]) => ({ start, end, label }));
      const createMark = ({ label }, children) =>
        createElement("span", {}, "[", ...children, `|${label}]`);
      const nodes = renderEntities("😀电表校验费用", entities, createMark);
      return createElement("p", {}, ...nodes).textContent;
    }"""
    with run_app(create_app(model)) as url:
        page.goto(url)
        assert page.evaluate(render) == "😀[[电表|inner]校[验|crossing]|outer][费|crossing]用"


def test_the_report_sorts_types_and_filters_mistakes(page, cli, tmp_path):
    text = f"{MARKUP}电表开关坏了查电费"
    gold = build_record(text, ("<script>", LABEL), ("电表", "设备"), ("电费", "费用"))
    ours = build_record(text, ("电表开关", "设备"), ("坏", "设备"), ("电费", "设备"))
    tpner.write([gold, POWER[0]], tmp_path / "gold.jsonl")
    tpner.write([ours, POWER[0]], tmp_path / "ours.jsonl")
    report = tmp_path / "report.html"
    arguments = "evaluate", tmp_path / "gold.jsonl", "--predictions", tmp_path / "ours.jsonl"
    assert cli(*arguments, "--report", report)[0] == 0
    assert "already exists" in cli(*arguments, "--report", report)[2]

    page.goto(report.as_uri())

    expect(page.locator("#missed mark")).to_have_text([f"<script>{LABEL}"])
    expect(page.locator("#spurious mark")).to_have_text(["坏设备"])
    expect(page.locator("#wrong-type mark")).to_have_text(["电费费用", "电费设备"])
    expect(page.locator("#wrong-boundary mark")).to_have_text(["电表设备", "电表开关设备"])
    expect(page.locator("#wrong-type td").first).to_contain_text("电表开关坏了查")
    expect(page.locator("#scores tbody th")).to_have_text([LABEL, "设备", "费用", "FEE"])
    expect(page.locator("#scores tfoot td")).to_have_text(["25.0", "25.0", "25.0", "4", ""])
    rows = [row.locator("th, td").all_inner_texts() for row in page.locator("#confusion tr").all()]
    assert rows == [
        ["", LABEL, "设备", "费用", "FEE", "wrong boundary", "missed"],
        [LABEL, "", "", "", "", "", "1"],
        ["设备", "", "", "", "", "1", ""],
        ["费用", "", "1", "", "", "", ""],
        ["FEE", "", "", "", "1", "", ""],
        ["spurious", "", "1", "", "", "", ""],
    ]

    visible_marks = page.locator("mark:visible")
    page.locator("#scores").get_by_role("button", name="费用").click()
    expect(visible_marks).to_have_text(["电费费用", "电费设备"])
    page.get_by_title("spurious → 设备").click()
    expect(visible_marks).to_have_text(["坏设备"])
    page.get_by_role("button", name="Show all").click()
    expect(visible_marks).to_have_count(6)
