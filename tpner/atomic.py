"""Output that appears only when it is complete, and replaces nothing without permission."""

import glob
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tpner.errors import DataError

_DRAFT_SUFFIX = ".draft"


def check_output_file(target: Path, *, overwrite: bool) -> None:
    """Raise if the file `target` cannot be written, or exists and `overwrite` is false."""
    if target.is_dir():
        raise DataError(f"{target} is a directory. Give the name of a file.")
    if target.is_file() and not overwrite:
        raise DataError(f"{target} already exists. Choose a new name, or pass --overwrite.")
    if target.is_file() or not target.exists():  # A pipe or device needs no writable directory.
        check_writable_directory(target.resolve().parent)


def check_writable_directory(directory: Path) -> None:
    """Raise if `directory` can neither be written to nor be created."""
    directory = directory.absolute()
    existing = next(path for path in [directory, *directory.parents] if os.path.lexists(path))
    try:
        with tempfile.TemporaryDirectory(dir=existing) as probe:
            (probe / directory.relative_to(existing)).resolve().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(f"Cannot write to {directory}: {existing}: {error.strerror}.") from None


def check_not_input(target: Path, inputs: Iterable[Path | None]) -> None:
    """Raise if `target` is one of the files `inputs`, under any name."""
    for path in inputs:
        if path and path.is_file() and target.is_file() and target.samefile(path):
            raise DataError(f"The output {target} is the input {path}. Choose another output.")


@contextmanager
def stage_file(target: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a path for a draft file, which becomes `target` when the block succeeds."""
    target = target.resolve()
    with _create_workspace(target.parent, target.name) as draft:
        yield draft
        try:
            target.touch(exist_ok=overwrite)  # Claims a new name atomically.
        except FileExistsError:
            raise _preserve_draft(draft, target, conflict=target) from None
        shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def stage_directory(target: Path, list_replaced: Callable[[], Iterable[Path]]) -> Iterator[Path]:
    """Yield a draft directory, whose files all move into `target` when the block succeeds.

    Args:
        list_replaced: Returns the files of `target` that the draft supersedes. It is called just
            before they are removed. Every other file in `target` is left as it is.
    """
    target = target.resolve()
    # An existing target may be a mount point, or lie in a read-only directory.
    with _create_workspace(target if target.is_dir() else target.parent, target.name) as draft:
        draft.mkdir()
        yield draft
        names = [file.relative_to(draft) for file in sorted(draft.rglob("*")) if file.is_file()]
        for name in names:  # safetensors ignores the umask.
            (draft / name).chmod(draft.stat().st_mode & 0o666)
        if not target.exists():
            with suppress(OSError):  # Another process created it first.
                draft.rename(target)
                return
        replaced = {file.relative_to(target) for file in list_replaced() if file.is_file()}
        for name in names:
            if name in replaced:
                shutil.copymode(target / name, draft / name)
            elif os.path.lexists(target / name) or not target.is_dir():
                raise _preserve_draft(draft, target, conflict=target / name)
        backup = draft.with_name("replaced")
        _move_files(
            [(target / name, backup / name) for name in sorted(replaced)]
            + [(draft / name, target / name) for name in names]
        )
        for directory in {(target / name).parent for name in replaced} - {target}:
            with suppress(OSError):  # It is not empty.
                directory.rmdir()


def _move_files(moves: Iterable[tuple[Path, Path]]) -> None:
    """Rename every (source, destination) pair, or none."""
    with ExitStack() as rollback:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.rename(destination)
            rollback.callback(destination.rename, source)
        rollback.pop_all()


def _preserve_draft(draft: Path, target: Path, *, conflict: Path) -> DataError:
    """Move a finished draft beside `target`, and return the error that reports both."""
    suffix = draft.parent.stem.rpartition(".")[2]
    preserved = shutil.move(draft, target.with_stem(f"{target.stem}-{suffix}"))
    return DataError(
        f"{conflict} appeared during this run and was left as it is. The result is in {preserved}."
    )


@contextmanager
def _create_workspace(parent: Path, name: str) -> Iterator[Path]:
    """Yield a free path in a private directory, which is locked while this process uses it."""
    from filelock import FileLock, Timeout

    parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{name[:40]}."
    for draft in list(parent.glob(f"{glob.escape(prefix)}*{_DRAFT_SUFFIX}/output")):
        # The lock is free only if its process was killed. A backup is never removed.
        with suppress(Timeout, OSError), FileLock(draft.with_name("lock"), blocking=False):
            if not draft.with_name("replaced").exists():
                shutil.rmtree(draft.parent)
    with (
        tempfile.TemporaryDirectory(_DRAFT_SUFFIX, prefix, parent) as workspace,
        FileLock(Path(workspace, "lock")),
    ):
        yield Path(workspace, "output")
