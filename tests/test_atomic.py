"""Staged output, when other writers and failures interfere."""

from pathlib import Path

import pytest

from tpner.atomic import stage_directory, stage_file
from tpner.errors import DataError


def test_two_writers_of_one_file_both_keep_their_result(tmp_path):
    target = tmp_path / "found.csv"
    with (
        pytest.raises(DataError, match="appeared during this run"),
        stage_file(target, overwrite=False) as first,
    ):
        first.write_text("first")
        with stage_file(target, overwrite=False) as second:
            second.write_text("second")
    assert target.read_text() == "second"
    assert [path.read_text() for path in tmp_path.iterdir() if path != target] == ["first"]


def test_a_replaced_file_keeps_its_mode_and_a_killed_runs_draft_is_removed(tmp_path):
    target = tmp_path / "found.csv"
    target.touch(0o600)
    (tmp_path / ".found.csv.killed.draft").mkdir()
    (tmp_path / ".found.csv.killed.draft/output").touch()
    with stage_file(target, overwrite=True) as draft:
        draft.write_text("new")
    assert (target.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o600, [target])


def test_a_failed_move_restores_every_replaced_file(tmp_path, monkeypatch):
    files, rename = [tmp_path / "a", tmp_path / "b"], Path.rename
    for file in files:
        file.write_text("old")

    def fail_on_last(source, destination):
        if source.parts[-2:] == ("output", "b"):
            raise OSError
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", fail_on_last)
    with pytest.raises(OSError), stage_directory(tmp_path, lambda: files) as draft:
        for name in "ab":
            (draft / name).write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "b": "old"}
