"""Keeps the C allocator from returning each step's tensors to the system."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MIB = 1 << 20


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """Without this, glibc has every gradient paged in anew: a quarter of a step on a CPU."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 * _MIB)
    libc.mallopt(_M_TRIM_THRESHOLD, 2000 * _MIB)
    try:
        yield
    finally:
        libc.mallopt(_M_TRIM_THRESHOLD, 64 * _MIB)  # Where glibc's own adjustment would stop.
        libc.malloc_trim(0)
