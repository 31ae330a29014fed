"""DuckDB's time for the overview's figures, and whether Uptake's answers agree with DuckDB's."""

import math
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from catalog import live_files
from peer_duckdb import DuckDB
from queries import Rows, statements
from serve import Serve
from timing import clocked, progress, timed

# The most calls that are exported, and that have their lists checked. With more, an export would
# double the disk space, so DuckDB reads the stored files of `calls`, which hold the same rows.
MOST_EXPORTED = 10_000_000
# `level` of the yardstick's rows.
TOTAL, BY_TOOL, BY_DAY = 0b111, 0b011, 0b110
OF_TENANTS = ["one tenant", "busiest tenants"]


def export_calls(uptake: Path, folder: Path) -> list[Path]:
    export = folder / "export"
    shutil.rmtree(export, ignore_errors=True)
    command = [str(uptake), "export", str(export), "--data=data"]
    subprocess.run(command, cwd=folder, env={}, capture_output=True, check=True)
    return sorted(export.glob("calls/*/*.parquet"))


def open_calls(folder: Path, files: list[Path]) -> closing[DuckDB]:
    return closing(DuckDB(folder / "spill", {"calls": files}, limit_gib=16, limit_seconds=3600))


@contextmanager
def stopwatch(uptake: Path, folder: Path, calls: int) -> Iterator[Callable[[], float] | None]:
    """A function that times the yardstick once more. A shared machine's speed can halve from one
    minute to the next, so a page is compared with the runs just before and after it. There is
    none for a size at which a run takes minutes."""
    if calls > MOST_EXPORTED:
        yield None
        return
    with open_calls(folder, export_calls(uptake, folder)) as duckdb:
        ask = partial(duckdb.run, statements("yardstick.sql")["yardstick"])
        ask()
        yield lambda: clocked(ask)[0]
    shutil.rmtree(folder / "export")


def measure(uptake: Path, folder: Path, calls: int, runs: int) -> dict[str, Any]:
    """Nothing may be committing meanwhile."""
    queries = statements("yardstick.sql")
    sources = {"stored": live_files(folder / "data")["calls"]}
    if calls <= MOST_EXPORTED:
        sources["exported"] = export_calls(uptake, folder)
    result: dict[str, Any] = {}
    for source, files in sources.items():
        with open_calls(folder, files) as duckdb:
            ask = partial(duckdb.run, queries["yardstick"])
            if calls <= MOST_EXPORTED:
                timing = timed(f"DuckDB on the {source} calls", ask, runs)
                seconds, result["figures"] = timing["seconds"], timing["answer"]
            else:
                seconds, result["figures"] = clocked(ask)
                progress(f"DuckDB on the {source} calls: {seconds:.1f} s")
            result[source] = result["seconds"] = seconds
            result |= {name: duckdb.run(queries[name]) for name in OF_TENANTS}
            if source == "exported":
                result |= {
                    name: duckdb.run(queries[name]) for name in ("sessions", "busiest hours")
                }
    shutil.rmtree(folder / "export", ignore_errors=True)
    return result


def differences(what: str, ours: dict[str, Any], theirs: dict[str, Any]) -> Iterator[str]:
    for name in ("calls", "errors", "users", "tenants", "p95_ms"):
        if not math.isclose(ours[name], theirs[name], rel_tol=0.005 * (name == "p95_ms")):
            yield f"{name} of {what}: {ours[name]} against DuckDB's {theirs[name]}"


def of_tenants(serve: Serve, duckdb: dict[str, Any], dates: dict[str, str]) -> Iterator[str]:
    metrics = serve.get("metrics", dates | {"by": "tool", "tenant": "tenant-40"})
    ours = {row["tool"]: row for row in metrics["rows"]}
    for row in duckdb["one tenant"]:
        yield from differences(f"one tenant's {row['tool']}", ours[row["tool"]], row)
    tenants = serve.get("pages/adoption", dates | {"table": "tenants"})["tables"]["tenants"]["rows"]
    fields = ("tenant", "calls", "users")
    if [{name: row[name] for name in fields} for row in tenants] != duckdb["busiest tenants"]:
        yield "the busiest tenants differ from DuckDB's"


def disagreements(serve: Serve, duckdb: dict[str, Any], dates: dict[str, str]) -> Iterator[str]:
    figures: Rows = duckdb["figures"]
    for level, key in (BY_TOOL, "tool"), (BY_DAY, "day"):
        metrics = serve.get("metrics", dates | {"by": key})
        ours = {row[key]: row for row in metrics["rows"]}
        for row in figures:
            if row["level"] == level:
                yield from differences(str(row[key]), ours[str(row[key])], row)
            elif row["level"] == TOTAL:
                yield from differences("all calls", metrics["totals"], row)
    yield from of_tenants(serve, duckdb, dates)
    if "sessions" not in duckdb:
        return
    tables = serve.get("pages/sessions", dates)["tables"]
    sessions = {
        "sessions": tables["sessions"]["total_rows"],
        "looping": tables["looping"]["total_rows"],
        "repeats": tables["looping"]["rows"][0]["repeats"],
    }
    if [sessions] != duckdb["sessions"]:
        yield f"sessions: {sessions} against DuckDB's {duckdb['sessions']}"
    hours = serve.get("pages/writes", dates)["tables"]["callers"]["rows"][:100]
    if [{"caller": it["caller"], "writes": it["writes"]} for it in hours] != duckdb[
        "busiest hours"
    ]:
        yield "the busiest hours differ from DuckDB's"
