"""How many threads are worth starting."""

import os


def usable_cores() -> int:
    """`OMP_NUM_THREADS` prevails, since Ray and Spark tell a worker its share that way."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
