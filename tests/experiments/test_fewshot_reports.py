import json

import pytest
from matplotlib import font_manager
from samples import build_record
from toy_study import MemorizingMethod, run_comparison


@pytest.mark.usefixtures("no_plots")
def test_tables_hold_the_scores_and_escape_users_words(tmp_path):
    label = "a|b_c & 5%\n\\x"
    train = [build_record("查电费", ("电费", label)), build_record("电表坏了", ("电表", "DEV"))]
    test = [
        build_record("电费和电表", ("电费", label), ("电表", label)),
        build_record("水费", ("水费", label)),
    ]
    run_comparison(
        tmp_path, train, test=test, own={"[my]*": MemorizingMethod()}, k=[1, "all"], seeds=2
    )
    markdown = (tmp_path / "results.md").read_text(encoding="utf-8")
    scores = " | ".join(f"{share} ± 0.0" for share in [50.0, 33.3, 40.0, 80.0, 50.0])
    assert rf"| \[my\]\* | 1 | 2 | {scores} |" in markdown
    assert r"| \[my\]\* | 40.0 ± 0.0 | 40.0 ± 0.0 |" in markdown
    assert r"| a\|b\_c \& 5% \\x | 50.0 ± 0.0 |" in markdown
    latex = (tmp_path / "results.tex").read_text(encoding="utf-8")
    assert r"a\textbar{}b\_c \& 5\% \textbackslash{}x & 50.0 $\pm$ 0.0 \\" in latex
    assert "\n{[}my{]}{*} & 1 & 2 & " in latex
    rows = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))["rows"]
    assert rows[1]["k"] == "all" and rows[1]["f1"]["values"] == [0.4, 0.4]


@pytest.mark.usefixtures("no_plots")
def test_without_matplotlib_the_run_ends_and_says_how_to_get_the_plot(tmp_path, caplog):
    run_comparison(tmp_path)
    assert 'pip install ".[experiments]"' in caplog.text
    assert (tmp_path / "results.md").is_file() and not list(tmp_path.glob("*.png"))


@pytest.mark.filterwarnings("error:Glyph")
def test_names_that_no_font_can_draw_are_numbered(tmp_path, monkeypatch, caplog):
    fonts = font_manager.fontManager.ttflist
    plain = [font for font in fonts if font.name.startswith(("DejaVu", "Last Resort"))]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", plain)
    run_comparison(tmp_path, own={r"$\nonsense$": MemorizingMethod(), "词典": MemorizingMethod()})
    assert "in the plot Line 2 is 词典." in caplog.text
    assert (tmp_path / "f1-by-k.png").read_bytes().startswith(b"\x89PNG")
