"""The labelling page, in headless Chromium."""

import json

import pytest
from browser_fixtures import MARKUP
from browser_fixtures import browser as browser
from browser_fixtures import page as page
from labelling_sessions import serve_session
from playwright.sync_api import expect
from servers import find_free_port, run_command

from tpner.records import Record
from tpner.templates.schema import PartialSchema

TEXT = "👍🏽招行的年费太高了"
LOCATE_OFFSET = """async ([offset, isEnd]) => {
  const { convertToPosition } = await import("./static/text-geometry.js");
  const range = new Range();
  range.setStart(...convertToPosition(document.getElementById("text"), offset, isEnd));
  const box = range.getBoundingClientRect();
  return [box.left + (isEnd ? -2 : 2), box.top + box.height / 2];
}"""


@pytest.fixture
def output(tmp_path):
    return tmp_path / "labels.jsonl"


def read_labels(output):
    """Offsets are applied in Python, so they are checked independently of the page."""
    rows = map(json.loads, output.read_text(encoding="utf-8").splitlines())
    return {
        row["text"]: [(row["text"][e["start"] : e["end"]], e["label"]) for e in row["entities"]]
        for row in rows
    }


def wait_until_ready(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def open_page(page, url):
    page.goto(url)
    wait_until_ready(page)


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)
        wait_until_ready(page)


def drag_to(page, offset, *, is_end):
    page.mouse.down()
    page.mouse.move(*page.evaluate(LOCATE_OFFSET, [offset, is_end]), steps=3)
    page.mouse.up()


def select_text(page, start, end):
    page.mouse.move(*page.evaluate(LOCATE_OFFSET, [start, False]))
    drag_to(page, end, is_end=True)


def expect_marks(page, *marks):
    expect(page.locator("#text mark")).to_have_text(list(marks))


def test_mark_retype_drag_and_remove_with_the_mouse(page, output):
    record = Record(TEXT, fields={"工单号": "A1", "客户原话": TEXT})
    with serve_session(output, [record]) as url:
        open_page(page, url)
        expect_marks(page, "招行银行")
        expect(page.locator("#columns")).to_have_text("工单号: A1")

        select_text(page, 5, 6)
        press_keys(page, "2")
        expect_marks(page, "招行银行", "年费用")
        page.locator(".active > .handle.end").hover()
        drag_to(page, 8, is_end=True)
        expect_marks(page, "招行银行", "年费太费用")
        select_text(page, 5, 7)
        select_text(page, 8, 9)
        expect_marks(page, "招行银行", "年费费用", "高费用")
        page.get_by_role("button", name="删除 高").click()
        page.get_by_role("button", name="接受").click()
        expect(page.locator("#task-state")).to_contain_text("所有文本都已处理")

    assert read_labels(output) == {TEXT: [("招行", "银行"), ("年费", "费用")]}
    assert json.loads(output.read_text(encoding="utf-8"))["工单号"] == "A1"


def test_keyboard_alone_in_a_narrow_window_in_english(page, output):
    text = f"{TEXT} {MARKUP}"
    page.set_viewport_size({"width": 320, "height": 600})
    with serve_session(output, [text]) as url:
        open_page(page, url)
        press_keys(page, "Shift+Tab Shift+Tab Shift+Tab Enter")
        expect(page.get_by_role("button", name="Accept")).to_be_visible()
        expect(page.locator("#text")).to_contain_text(MARKUP)

        press_keys(page, "Shift+ArrowRight 2")
        expect_marks(page, "👍🏽费用", "招行银行")
        press_keys(page, "Delete ArrowDown ArrowRight Shift+ArrowRight Shift+ArrowRight 1")
        expect_marks(page, "招行银行", "的年银行")
        press_keys(page, "Shift+ArrowRight BracketRight 2")
        expect_marks(page, "招行银行", "年费费用")
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        press_keys(page, "Enter")

    assert read_labels(output) == {text: [("招行", "银行"), ("年费", "费用")]}


def test_undo_reverts_edits_and_then_decisions(page, output):
    with serve_session(output, ["招行年费", "招行利息"]) as url:
        open_page(page, url)
        press_keys(page, "ArrowDown Delete z")
        expect_marks(page, "招行银行")
        press_keys(page, "ArrowDown 2 Enter s")
        expect(page.locator("#progress")).to_have_text("已接受 1 · 已跳过 1 · 待标注 0")
        assert list(read_labels(output).values()) == [[("招行", "费用")]]

        page.reload()
        wait_until_ready(page)
        press_keys(page, "z z")
        expect(page.locator("#progress")).to_have_text("已接受 0 · 已跳过 0 · 待标注 2")
        expect_marks(page, "招行费用")
        assert read_labels(output) == {}


def test_an_accepted_mention_is_suggested_in_the_next_text(page, output):
    with serve_session(output, ["年费太高", "年费怎么免"]) as url:
        open_page(page, url)
        expect_marks(page)
        press_keys(page, "2")
        select_text(page, 0, 2)
        press_keys(page, "Enter")
        expect(page.locator("#progress")).to_contain_text("已接受 1")
        expect_marks(page, "年费费用")
        expect(page.locator("#type-counts .count")).to_have_text(["0", "1"])


def test_add_and_rename_types_and_change_an_earlier_text(page, output):
    with serve_session(output, ["招行白金卡", "招行利息"]) as url:
        open_page(page, url)
        press_keys(page, "Enter Enter")
        page.get_by_label("新类型").fill("<b>产品</b>")
        press_keys(page, "Enter")
        page.get_by_label("重命名 银行").fill("机构")
        press_keys(page, "Enter")
        expect(page.locator("#types button")).to_have_text(["1 机构", "2 费用", "3 <b>产品</b>"])

        press_keys(page, "/")
        page.keyboard.type("白金")
        expect(page.locator("#hits li")).to_have_text(["招行机构白金卡"])
        press_keys(page, "Enter End Shift+ArrowLeft Shift+ArrowLeft Shift+ArrowLeft 3 Enter")

    assert read_labels(output) == {
        "招行白金卡": [("招行", "机构"), ("白金卡", "<b>产品</b>")],
        "招行利息": [("招行", "机构")],
    }
    rows = map(json.loads, output.read_text(encoding="utf-8").splitlines())
    assert {row["text"]: len(row["annotated_labels"]) for row in rows} == {
        "招行白金卡": 3,
        "招行利息": 2,
    }


def test_nested_entities_and_more_than_nine_types(page, output):
    types = {f"T{number}": {} for number in range(1, 13)} | {"T1": {"words": ["电表"]}}
    schema = PartialSchema.parse({"types": types}, source="")
    with serve_session(output, ["电表校验"], schema=schema) as url:
        open_page(page, url)
        press_keys(page, "n Shift+End")
        page.keyboard.type("12")
        expect(page.locator("#text mark mark")).to_have_text(["电表T1"])
        press_keys(page, "Enter")
    assert read_labels(output) == {"电表校验": [("电表校验", "T12"), ("电表", "T1")]}


def test_a_second_tab_cannot_overwrite_the_first(page, output):
    with serve_session(output, [TEXT]) as url, page.context.new_page() as other_tab:
        open_page(page, url)
        open_page(other_tab, url)
        press_keys(other_tab, "Enter")

        press_keys(page, "ArrowDown 2 Enter")

        expect(page.get_by_role("alert")).to_contain_text("另一个标签页")
        expect_marks(page, "招行银行")
        assert read_labels(output) == {TEXT: [("招行", "银行")]}
        press_keys(page, "z Enter")
        assert read_labels(output) == {TEXT: [("招行", "费用")]}


def test_a_killed_server_loses_nothing_and_the_page_resumes(page, output, tmp_path):
    (tmp_path / "texts.txt").write_text("fee one\nfee two\nfee six\n", encoding="utf-8")
    arguments = "label", tmp_path / "texts.txt", "--types", "bank,fee", "--output", output
    port = find_free_port()
    with run_command(*arguments, port=port) as (_, url):
        open_page(page, url)
        press_keys(page, "Shift+Control+ArrowRight 2 Enter s")
    assert list(read_labels(output).values()) == [[("fee", "fee")]]

    press_keys(page, "ArrowDown 1 Enter")
    expect(page.get_by_role("alert")).to_contain_text("无法连接服务")
    expect_marks(page, "feebank")

    with run_command(*arguments, port=port):
        press_keys(page, "Enter")
        expect(page.locator("#progress")).to_have_text("已接受 2 · 已跳过 1 · 待标注 0")
    assert list(read_labels(output).values()) == [[("fee", "fee")], [("fee", "bank")]]


def test_an_open_tab_follows_a_new_session_at_the_same_address(page, output):
    port = find_free_port()
    with serve_session(output.with_name("test.jsonl"), ["招行年费"], port=port) as url:
        open_page(page, url)
        press_keys(page, "Enter")
    with serve_session(output, ["利息"], port=port):
        expect(page.locator("#text")).to_have_text("利息")
        wait_until_ready(page)
        press_keys(page, "z Shift+End Enter")
        expect_marks(page, "利息银行")
        expect(page.get_by_role("alert")).to_be_empty()


def test_the_page_asks_for_the_key(page, output):
    with serve_session(output, [TEXT], api_key="secret") as url:
        open_page(page, url)
        expect(page.get_by_role("alert")).to_contain_text("API 密钥")
        page.get_by_label("API 密钥").fill("secret")
        press_keys(page, "Enter")
        expect_marks(page, "招行银行")
