"""Timing a question, and the limits that the peers answer it under."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypedDict

THREADS = len(os.sched_getaffinity(0))
LIMIT_SECONDS = 120
LIMIT_GIB = 8
# After a warm-up this long, one more run is enough.
SLOW_SECONDS = 10

STARTED = time.monotonic()


class OverLimit(Exception):
    """A query ran out of time or memory, which is a result and no fault of the benchmark."""


class Timing(TypedDict, total=False):
    seconds: float
    warm_up_seconds: float
    answer: Any
    # In place of all the others.
    failure: str


def progress(message: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - STARTED), 60)
    print(f"{minutes:3}:{seconds:02} {message}", file=sys.stderr, flush=True)


def clocked(ask: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    answer = ask()
    return time.perf_counter() - started, answer


def timed(name: str, ask: Callable[[], Any], runs: int) -> Timing:
    """The median of the runs after a warm-up."""
    try:
        warm_up, answer = clocked(ask)
        times = [clocked(ask)[0] for _ in range(1 if warm_up > SLOW_SECONDS else runs)]
    except OverLimit as reason:
        progress(f"{name}: {reason}")
        return {"failure": str(reason)}
    return reported(name, warm_up, times, answer)


def timed_each(name: str, ask: Callable[[str], Any], subjects: Sequence[str]) -> Timing:
    """The median over subjects that are each asked for once. The first is the warm-up."""
    try:
        times, answers = zip(*(clocked(partial(ask, it)) for it in subjects), strict=True)
    except OverLimit as reason:
        progress(f"{name}: {reason}")
        return {"failure": str(reason)}
    return reported(name, times[0], times[1:], list(answers))


def reported(name: str, warm_up: float, times: Sequence[float], answer: Any) -> Timing:
    seconds = statistics.median(times)
    progress(f"{name}: {seconds:.3f} s, after a warm-up of {warm_up:.3f} s")
    return {"seconds": seconds, "warm_up_seconds": warm_up, "answer": answer}
