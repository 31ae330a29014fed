"""Uptake's side: loading, pages and queries, rebuilding, and the lag late in a full day."""

import math
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from catalog import live_files
from measure_files import open_files, some_traces
from processes import cpu_seconds, peak_mib, running
from queries import statements
from serve import Serve, serving
from timing import progress, timed, timed_each
from workload import FILTERS, PAGES, RANGE, START, Workload, filters_of

LATE_SPANS_A_SECOND = 2000


def store_plan(uptake: Path, folder: Path, plan: str) -> None:
    (folder / "plan.toml").write_text(plan)
    command = [str(uptake), "plan", "push", "--plan=plan.toml", "--data=data"]
    subprocess.run(command, cwd=folder, env={}, stdout=subprocess.DEVNULL, check=True)


def count_calls(uptake: Path, data: Path) -> int:
    command = [str(uptake), "sql", "--format=csv", "SELECT count(*) FROM calls", f"--data={data}"]
    return int(subprocess.check_output(command, cwd=data, env={}).split()[-1])


def fill(serve: Serve, sender: Path, workload: Workload) -> dict[str, Any]:
    sent = workload.send(sender, serve.otlp)
    progress(f"{sent['spans']:,} spans acknowledged")
    serve.wait_until_idle()
    cpu, peak = cpu_seconds(serve.process.pid), peak_mib(serve.process.pid)
    progress(f"idle after {cpu:.1f} s of CPU, with a peak of {peak:.0f} MiB")
    return {"sent": sent, "cpu_seconds": cpu, "peak_mib": peak}


def load(uptake: Path, folder: Path, sender: Path, workload: Workload) -> dict[str, Any]:
    store_plan(uptake, folder, workload.plan(sender))
    with serving(uptake, folder) as serve:
        loaded = fill(serve, sender, workload)
    tables = live_files(folder / "data")
    sizes = {table: sum(file.stat().st_size for file in files) for table, files in tables.items()}
    return loaded | {"bytes": sizes, "calls": count_calls(uptake, folder / "data")}


def ask(uptake: Path, folder: Path, runs: int) -> dict[str, Any]:
    with closing(open_files(folder)) as duckdb:
        traces = some_traces(duckdb)
    timings: dict[str, Any] = {}
    with serving(uptake, folder) as serve:

        def measure(name: str, route: str, parameters: dict[str, str]) -> None:
            timings[name] = timed(f"Uptake, {name}", partial(serve.get, route, parameters), runs)

        def spans_of(trace: str) -> list[str]:
            rows = serve.get("pages/trace", {"trace": trace})["tables"]["spans"]["rows"]
            return sorted(row["span_id"] for row in rows)

        serve.wait_until_idle()
        for page in PAGES:
            for label in filters_of(page):
                measure(f"{page}, {label}", f"pages/{page}", RANGE | FILTERS[label][0])
        measure("metrics", "metrics", RANGE | {"by": "tool"})
        measure("counts", "metrics", RANGE | {"by": "tool", "no_distinct": "true"})
        for name, query in statements("ad_hoc.sql").items():
            measure(name, "sql", {"query": query})
        timings["trace"] = timed_each("Uptake, trace", spans_of, traces)
        peak = peak_mib(serve.process.pid)
        # The gate shows verdicts, so the peers' figures for it are checked against these.
        daily = {by: serve.get("metrics", RANGE | {"by": by})["rows"] for by in ("day", "day,tool")}
    return {"timings": timings, "daily": daily, "peak_mib": peak}


def rebuild(uptake: Path, folder: Path) -> dict[str, Any]:
    """On a copy, so that the store stays as `serve` left it. No file changes, so links will do."""
    copy, log, peak = folder / "rebuilt", folder / "rebuild.log", 0.0
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(folder / "data", copy, copy_function=os.link)
    with running([str(uptake), "rebuild", f"--data={copy}"], log) as process:
        # The peak that `wait4` gives would include this process's own, from before the exec.
        while process.poll() is None:
            peak = max(peak, peak_mib(process.pid))
            time.sleep(0.01)
    if process.returncode != 0:
        raise RuntimeError(f"rebuild failed: {log.read_text()}")
    progress(f"rebuilt, with a peak of {peak:.0f} MiB")
    calls = count_calls(uptake, copy)
    shutil.rmtree(copy)
    return {"peak_mib": peak, "calls": calls}


def lags(serve: Serve, sender: Path, workload: Workload) -> tuple[dict[str, int], list[float]]:
    """An inbox file appears before its acknowledgement and goes after its commit."""
    appeared: dict[str, float] = {}
    seconds: list[float] = []
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(workload.send, sender, serve.otlp)
        while not sending.done() or appeared or serve.unrefined():
            if serve.process.poll() is not None:
                raise RuntimeError("serve ended while it was being sent spans")
            present, now = set(serve.unrefined()), time.monotonic()
            seconds += [now - appeared.pop(name) for name in appeared.keys() - present]
            appeared |= dict.fromkeys(present - appeared.keys(), now)
            time.sleep(0.005)
    return sending.result(), sorted(seconds)


def full_day(
    uptake: Path, folder: Path, sender: Path, workload: Workload, seconds: int
) -> dict[str, Any]:
    store_plan(uptake, folder, workload.plan(sender))
    with serving(uptake, folder) as serve:
        loaded = fill(serve, sender, replace(workload, hours=23))
        spans_a_call = loaded["sent"]["spans"] / loaded["sent"]["calls"]
        late = replace(
            workload,
            calls=round(LATE_SPANS_A_SECOND * seconds / spans_a_call),
            start=START + timedelta(hours=23),
            hours=0.5,
            batch=200,
            spans_per_second=LATE_SPANS_A_SECOND,
        )
        sent, waits = lags(serve, sender, late)
        peak = peak_mib(serve.process.pid)
    p99 = waits[math.ceil(0.99 * len(waits)) - 1]
    progress(f"{len(waits)} inbox files: median {waits[len(waits) // 2]:.2f} s, p99 {p99:.2f} s")
    counted = count_calls(uptake, folder / "data")
    return loaded | {"late": sent, "p99_seconds": p99, "peak_mib": peak, "calls": counted}
