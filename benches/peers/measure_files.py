"""DuckDB on Uptake's own live files."""

import re
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from catalog import live_files
from peer_duckdb import DuckDB
from queries import answer, statements, tables_of
from timing import LIMIT_SECONDS, Timing, timed, timed_each
from workload import FILTERS, PAGES, TRACE_TIMES, filters_of


def open_files(folder: Path) -> DuckDB:
    files = live_files(folder / "data")
    duckdb = DuckDB(folder / "spill", {"stored_calls": files["calls"], "spans": files["spans"]})
    for name, select in statements("from_calls.sql").items():
        duckdb.run(f"CREATE VIEW {name} AS {select}")
    return duckdb


def some_traces(duckdb: DuckDB) -> list[str]:
    traces = []
    for start in TRACE_TIMES:
        [row] = duckdb.run(
            f"""SELECT arg_min(trace_id, time) AS id FROM calls
                WHERE time BETWEEN '{start}' AND '{start + timedelta(days=1)}'"""
        )
        traces.append(row["id"])
    return traces


def narrowed(duckdb: DuckDB, page: str, condition: str) -> tuple[dict[str, str], dict[str, str]]:
    """A page's temporary tables and its queries.

    Under a filter, the matching calls are read once, with only the columns that the page uses.
    The gate takes no such filter.
    """
    tables, gate = tables_of(page), tables_of("readiness")
    own = {name: select for name, select in tables.items() if name not in gate}
    if not condition or not own:
        return {}, tables
    words = set(re.findall(r"\w+", " ".join(own.values())))
    columns = [row["column_name"] for row in duckdb.run("DESCRIBE calls")]
    used = ", ".join(column for column in columns if column in words)
    for name, select in own.items():
        select = select.replace("FROM requests", f"FROM requests WHERE {condition}")
        tables[name] = select.replace("FROM calls", "FROM matching")
    return {"matching": f"SELECT {used} FROM calls WHERE {condition}"}, tables


def ask(folder: Path, runs: int) -> dict[str, Any]:
    timings: dict[str, Timing] = {}
    with closing(open_files(folder)) as duckdb:

        def spans_of(trace: str) -> list[str]:
            rows = duckdb.run(
                f"SELECT * REPLACE (epoch_ns(time) AS time) FROM spans WHERE trace_id = '{trace}'"
            )
            return sorted({row["span_id"] for row in rows})

        for page in PAGES:
            for label in filters_of(page):
                name, condition = f"{page}, {label}", FILTERS[label][1]
                compute = partial(answer, duckdb, *narrowed(duckdb, page, condition), LIMIT_SECONDS)
                timings[name] = timed(f"DuckDB on Uptake's files, {name}", compute, runs)
        # Uptake's SQL sees every server and all time.
        traces = some_traces(duckdb)
        duckdb.run(
            """CREATE OR REPLACE VIEW calls AS
               SELECT * FROM stored_calls WHERE kind = 'call' AND NOT set_aside"""
        )
        for name, query in statements("ad_hoc.sql").items():
            compute_rows = partial(duckdb.run, query)
            timings[name] = timed(f"DuckDB on Uptake's files, {name}", compute_rows, runs)
        timings["trace"] = timed_each("DuckDB on Uptake's files, trace", spans_of, traces)
    return timings
