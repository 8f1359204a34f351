"""Reading and writing Excel workbooks."""

import datetime

import pytest
from openpyxl import load_workbook
from sample_files import create_record, list_mentions, read_texts, write_workbook

import tpner
from tpner import Record
from tpner.errors import DataError
from tpner.formats import writer


def test_cells_are_read_as_displayed(tmp_path):
    day = datetime.date(2024, 1, 2)
    rows = [["工单"], [], ["户号", "内容", "日期"], [123, "一_x000D_\n二_xD83D__xDE00_", day]]
    path = write_workbook(tmp_path, 封面=[["请勿外传"]], 数据=[*rows, [4.0, "=_=停电"], [5, 95598]])
    book = load_workbook(path)
    book["数据"]["A4"].number_format = "000000"
    book.save(path)

    records = tpner.read(path, labelled=False)

    assert [record.text for record in records] == ["一\r\n二😀", "=_=停电", "95598"]
    assert [record.fields["户号"] for record in records] == ["000123", 4, 5]
    assert records[0].fields["日期"] == day


def test_long_number_gets_no_invented_digits(tmp_path, caplog):
    path = write_workbook(tmp_path, a=[["text"], [1.10101199003078e17]])
    assert read_texts(path) == ["1.10101199003078e+17"]
    assert "over 15 digits" in caplog.text


def test_merged_cells_and_a_two_row_header(tmp_path):
    rows = [
        ["一月工单"],
        ["日期", "客户", None, "客户原话"],
        [None, "姓名", "电话", None],
        ["周一", "甲", 1, "查电费"],
        [None, "乙", 2, "停电了"],
        [None, "丙", 3, "销户"],
    ]
    path = write_workbook(tmp_path, ["A1:D1", "A2:A3", "B2:C2", "D2:D3", "A4:A5"], a=rows)
    records = tpner.read(path, labelled=False)
    assert records[1].fields == {"日期": "周一", "姓名": "乙", "电话": 2, "客户原话": "停电了"}
    assert [record.fields["日期"] for record in records] == ["周一", "周一", None]


def test_one_token_a_row(tmp_path):
    rows = [["word", "tag"], ["电", "B-X"], ["费", "I-X"], [], [5, "B-X"], ["元", "O"]]
    records = tpner.read(write_workbook(tmp_path, a=rows))
    assert ([r.text for r in records], list_mentions(records)) == (
        ["电费", "5元"],
        ["电费/X", "5/X"],
    )


def test_legend_sheet_never_wins_over_the_data(tmp_path):
    legend = [["字段", "内容"], ["编号", "工单的编号"], ["原话", "客户说的话"]]
    data = [["编号", "原话"], [1, "查电费"]]
    assert read_texts(write_workbook(tmp_path, 说明=legend, 工单=data), text_column="原话") == [
        "查电费"
    ]
    for sheets in {"a": legend, "b": data}, {"a": legend, "b": [["text"], ["甲"]]}:
        path = write_workbook(tmp_path, **sheets)
        with pytest.raises(DataError, match=r"--sheet.*'a', 'b'"):
            read_texts(path)
    assert read_texts(path, sheet="b") == ["甲"]


def test_written_values_keep_their_meaning(tmp_path):
    fields = {
        "户号": "00123",
        "公式": "=1+1",
        "错误": "#N/A",
        "卡号": 6222020200112233445,
        "次数": 2,
    }
    fields |= {"日期": datetime.datetime(2024, 1, 2, 3), "生日": datetime.date(1899, 5, 6)}
    tpner.write([Record("=😀", (), fields | {"x": float("nan")})], tmp_path / "a.xlsx")
    cells = load_workbook(tmp_path / "a.xlsx").active[2][:9]
    assert "".join(cell.data_type for cell in cells) == "ssssndsns"
    expected = fields | {
        "卡号": "6222020200112233445",
        "生日": "1899-05-06",
        "x": None,
        "text": "=😀",
    }
    assert tpner.read(tmp_path / "a.xlsx")[0].fields == expected


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (Record("电" * 40_000), "32,767 characters"),
        (Record("电", (), dict.fromkeys(map(str, range(16_384)))), "16,384 columns"),
    ],
)
def test_limits_of_excel_are_errors(tmp_path, record, message):
    with pytest.raises(DataError, match=message):
        tpner.write([record], tmp_path / "a.xlsx")


def test_editable_workbook_has_widths_and_wrapping(tmp_path):
    record = create_record("请问电费" * 20, ("电费", "FEE"), id=1)
    with (tmp_path / "a.xlsx").open("wb") as file:
        writer.write_marked_table(file, [record], "xlsx")
    sheet = load_workbook(tmp_path / "a.xlsx").active
    assert [round(sheet.column_dimensions[letter].width, -1) for letter in "ABC"] == [10, 60, 60]
    assert [bool(cell.alignment.wrap_text) for cell in sheet[2]] == [False, True, True]


def test_several_tables_become_sheets(tmp_path):
    with (tmp_path / "a.xlsx").open("wb") as file:
        tables = {"a": [{"share": 0.5}], "b": [{"x": 1}, {"y": 2}]}
        writer.write_tables(file, tables, "xlsx", number_formats={"share": "0.0%"})
    book = load_workbook(tmp_path / "a.xlsx")
    assert book["a"]["A2"].number_format == "0.0%"
    assert list(book["b"].values) == [("x", "y"), (1, None), (None, 2)]
