"""The number of threads that this process should compute with."""

import os


def count_usable_cores() -> int:
    """Return the CPUs allowed by affinity and the cgroup quota, at most `OMP_NUM_THREADS`."""
    # OpenMP accepts a list with one count for each nesting level; the first is the outermost.
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    thread_limit = int(requested) if requested.isdecimal() else 0
    if thread_limit == 1:
        return 1

    from loky import cpu_count

    core_count: int = cpu_count()
    return min(core_count, thread_limit or core_count)
