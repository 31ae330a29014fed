"""Times every page on 28 days of traffic with long tails, beside DuckDB, and prints the tables. Run
it as `cargo bench --bench peers -- pages`. It exits with 1 if an answer differs from DuckDB's or a
request fails.

The pages are timed while today's calls go on arriving, and after late calls for a closed day.
"""

import argparse
import html
import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode

import pages_table
import yardstick
from catalog import live_files
from processes import bytes_read, cpu_seconds, peak_mib, running
from results import save, saved
from serve import Serve, serving
from timing import progress, timed
from workload import LongTails

DESIGN_CALLS_A_SECOND = 58
LATE_CALLS = 1000
READERS = 10
PROJECT = "/projects/default"
API = f"/api/v1{PROJECT}"
PAGES = [
    "overview",
    "adoption",
    "tools",
    "clients",
    "errors",
    "writes",
    "sessions",
    "calls",
    "quality",
]
# The busiest tool and client, and a tenant with about 0.3% of the users.
FILTERS = {
    "none": {},
    "tool": {"tool": "demo_tool_0"},
    "client": {"client": "Claude"},
    "tenant": {"tenant": "tenant-40"},
}
STEPS = ["load", "yardstick", "pages", "readers"]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    for name in "--uptake", "--sender", "--scratch":
        add(name, type=lambda text: Path(text).absolute(), required=True)
    add("--sizes", type=int, nargs="+", default=[500_000, 5_000_000], help="calls [%(default)s]")
    add("--days", type=int, default=28, help="days of traffic, counting today [%(default)s]")
    add("--runs", type=int, default=3, help="timed runs after one warm-up [%(default)s]")
    add(
        "--steps",
        choices=STEPS,
        nargs="*",
        default=STEPS,
        help="the others show their last results",
    )
    return parser.parse_args()


class Run:
    """The steps for one size."""

    def __init__(self, options: argparse.Namespace, calls: int) -> None:
        self.uptake: Path = options.uptake
        self.sender: Path = options.sender
        self.folder: Path = options.scratch / f"pages-{calls}"
        self.runs: int = options.runs
        self.days: int = options.days
        self.calls = calls

    def days_ago(self, days: int) -> datetime:
        """This time of day so many days ago, but not before the first day of traffic."""
        return datetime.now(UTC) - timedelta(days=min(days, self.days - 1))

    def live_traffic(self, serve: Serve) -> AbstractContextManager[object]:
        rate = DESIGN_CALLS_A_SECOND
        day = LongTails(rate * 86_400, datetime.now(UTC), hours=24, batch=rate)
        return running(day.command(self.sender, serve.otlp), self.folder / "sender.log")

    def load(self) -> dict[str, Any]:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        plan = subprocess.check_output([self.sender, "long-tails-plan"])
        (self.folder / "rollout.toml").write_bytes(plan)
        now = datetime.now(UTC)
        start = self.days_ago(self.days).replace(hour=0, minute=0, second=0, microsecond=0)
        # A short inbox is quick to list, and takes little disk.
        (self.folder / "load.toml").write_text("collector.max_backlog_spans = 1_000_000\n")
        with serving(self.uptake, self.folder, "--config=load.toml") as serve:
            hours = (now - start) / timedelta(hours=1)
            LongTails(self.calls, start, hours).send(self.sender, serve.otlp)
            serve.wait_until_idle()
            used = {
                "cpu_seconds": cpu_seconds(serve.process.pid),
                "peak_mib": peak_mib(serve.process.pid),
            }
        tables = live_files(self.folder / "data").items()
        return used | {
            "bytes": {name: sum(it.stat().st_size for it in files) for name, files in tables}
        }

    def yardstick(self) -> dict[str, Any]:
        result = yardstick.measure(self.uptake, self.folder, self.calls, self.runs)
        with serving(self.uptake, self.folder) as serve:
            faults = list(yardstick.disagreements(serve, result, {}))
        return {name: it for name, it in result.items() if isinstance(it, float)} | {
            "faults": faults
        }

    def links(self, serve: Serve) -> dict[str, str]:
        """The links to a session and to a trace of a week ago. They are from noon, because a
        trace at midnight may have spans on two days."""
        day = self.days_ago(7).date()
        page = serve.read(f"{PROJECT}/calls?from={day}&to={day}T12:00:00Z")
        kinds = {"session": r"session\?", "trace": "traces/"}
        return {
            name: html.unescape(re.findall(f'"({PROJECT}/{it}[^"]+)"', page)[0])
            for name, it in kinds.items()
        }

    def requests(self, serve: Serve) -> Iterator[tuple[str, str, str]]:
        """The name, the filter and the path of everything that is timed."""
        for page in [*PAGES, "tool", "tenant"]:
            path = PROJECT if page == "overview" else f"{PROJECT}/{page}"
            for name, parameters in FILTERS.items():
                if name != page:
                    yield page, name, f"{path}?{urlencode(parameters | FILTERS.get(page, {}))}"
        for name in "findings", "customers", "arguments", "resources", "readiness", "releases":
            yield name, "none", f"{PROJECT}/{name}"
        yield "overview, compared", "none", f"{PROJECT}?days=13"
        yield from ((name, "none", path) for name, path in self.links(serve).items())
        yield "report", "none", f"{API}/report?format=html"
        for name, parameters in FILTERS.items():
            yield "metrics", name, f"{API}/metrics?{urlencode(parameters | {'by': 'tool'})}"
        for page in "sessions", "writes":
            yield f"{page}, as JSON", "none", f"{API}/pages/{page}"

    def one_day_reads(self) -> dict[str, int]:
        """The bytes that a new web node reads for one day's SQL and for a linked trace."""
        day = self.days_ago(7).date()
        during = f"time >= '{day}' AND time < '{day + timedelta(days=1)}'"
        sql = f"{API}/sql?" + urlencode(
            {"query": f"SELECT max(duration_ms) FROM calls WHERE {during}"}
        )
        tables = live_files(self.folder / "data")
        files = [
            it for name in ("spans", "calls") for it in tables[name] if it.parent.name == str(day)
        ]
        reads = {"that day's spans and calls": sum(it.stat().st_size for it in files)}
        with serving(self.uptake, self.folder) as serve:
            trace = self.links(serve)["trace"]
        for name, path in ("SQL", sql), ("trace", trace):
            with serving(self.uptake, self.folder, "--role=web") as serve:
                before = bytes_read(serve.process.pid)
                serve.read(path)
                reads[name] = bytes_read(serve.process.pid) - before
        return reads

    def pages(self) -> dict[str, Any]:
        reads, seconds = self.one_day_reads(), dict[str, dict[str, float]]()
        # The yardstick's time beside each page's.
        beside = dict[str, dict[str, float]]()
        with serving(self.uptake, self.folder) as serve:
            LongTails(LATE_CALLS, self.days_ago(3), hours=1 / 6).send(self.sender, serve.otlp)
            serve.wait_until_refined()
            after_late = timed("overview, just after late calls", partial(serve.read, PROJECT), 1)
            serve.wait_until_idle()
            with (
                yardstick.stopwatch(self.uptake, self.folder, self.calls) as time_yardstick,
                self.live_traffic(serve),
            ):
                runs = [time_yardstick()] if time_yardstick else []
                for name, narrowed, path in self.requests(serve):
                    timing = timed(f"{name}, {narrowed}", partial(serve.read, path), self.runs)
                    seconds.setdefault(name, {})[narrowed] = timing["seconds"]
                    if time_yardstick:
                        runs.append(time_yardstick())
                        beside.setdefault(name, {})[narrowed] = statistics.mean(runs[-2:])
            peak = peak_mib(serve.process.pid)
        first = {"first": after_late["warm_up_seconds"], "after_late": after_late["seconds"]}
        return {"seconds": seconds, "beside": beside, "peak_mib": peak, "reads": reads} | first

    def readers(self) -> dict[str, Any]:
        """Each reader loads every page once, in an order of its own."""
        with serving(self.uptake, self.folder) as serve, self.live_traffic(serve):
            paths = [
                path
                for name, narrowed, path in self.requests(serve)
                if name in PAGES and narrowed == "none"
            ]

            def load_all(seed: int) -> list[tuple[int, float]]:
                loads = []
                for path in random.Random(seed).sample(paths, len(paths)):
                    started, status = time.monotonic(), 200
                    try:
                        serve.read(path)
                    except HTTPError as error:
                        status = error.code
                    loads.append((status, time.monotonic() - started))
                return loads

            with ThreadPoolExecutor(READERS) as pool:
                loads = [load for of_one in pool.map(load_all, range(READERS)) for load in of_one]
            return {
                "loads": len(loads),
                "faults": [f"a reader got status {status}" for status, _ in loads if status != 200],
                "slowest": max(seconds for _, seconds in loads),
                "peak_mib": peak_mib(serve.process.pid),
            }


def main() -> None:
    options, results = arguments(), {}
    for calls in options.sizes:
        run = Run(options, calls)
        for step in (step for step in STEPS if step in options.steps):
            progress(f"== {calls:,} calls: {step}")
            result = getattr(run, step)()
            tables = ("seconds", "beside")
            progress(json.dumps({name: it for name, it in result.items() if name not in tables}))
            save(run.folder, step, result)
        results[calls] = saved(run.folder)
    print(pages_table.markdown(results))
    steps = [step for of_size in results.values() for step in of_size.values()]
    if faults := [fault for step in steps for fault in step.get("faults", [])]:
        sys.exit("\n".join(faults[:50]))


if __name__ == "__main__":
    main()
