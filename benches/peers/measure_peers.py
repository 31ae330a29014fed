"""The peers on raw spans: rotel into ClickHouse, and DuckDB on that table as Parquet."""

import sysconfig
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from adapter import adapting
from peer_clickhouse import ClickHouse
from peer_duckdb import DuckDB
from processes import cpu_seconds, free_port, is_listening, running, wait_for
from queries import Engine, answer, statements, tables_of, under
from timing import LIMIT_SECONDS, Timing, progress, timed, timed_each
from workload import PAGES, TRACE_TIMES, Workload

ROTEL = Path(sysconfig.get_path("platlib")) / "rotel/rotel-agent"


def rotel_command(port: int, clickhouse_port: int) -> list[str]:
    return [
        str(ROTEL),
        "start",
        f"--otlp-grpc-endpoint=127.0.0.1:{free_port()}",
        f"--otlp-http-endpoint=127.0.0.1:{port}",
        "--exporter=clickhouse",
        f"--clickhouse-exporter-endpoint=http://127.0.0.1:{clickhouse_port}",
        "--clickhouse-exporter-compression=none",
        "--clickhouse-exporter-async-insert=false",
    ]


def load(folder: Path, sender: Path, workload: Workload) -> dict[str, Any]:
    data, port = folder / "clickhouse", free_port()
    with closing(ClickHouse(data)) as clickhouse:
        count = partial(clickhouse.number, "SELECT count() FROM otel_traces")
        with (
            adapting(data) as adapter,
            running(rotel_command(port, adapter.server_port), folder / "rotel.log") as rotel,
        ):
            wait_for(partial(is_listening, port), "rotel to listen", rotel, 30)
            before = time.process_time()
            sent = workload.send(sender, f"http://127.0.0.1:{port}/v1/traces")
            # It acknowledges before it writes.
            rows = sent["spans"] + sent["repeated_spans"]
            wait_for(lambda: count() >= rows, f"{rows} rows in ClickHouse", rotel, 120)
            in_adapter = sum(adapter.cpu_seconds)
            cpu = {
                "rotel": cpu_seconds(rotel.pid),
                "adapter": in_adapter,
                "ClickHouse": time.process_time() - before - in_adapter,
            }
        progress(f"{count():,} rows, for " + ", ".join(f"{n} {s:.1f} s" for n, s in cpu.items()))
        stored = clickhouse.bytes_once_merged()
        progress("exporting them for DuckDB")
        clickhouse.export(folder / "parquet")
    return {"sent": sent, "cpu_seconds": cpu, "bytes": stored}


def time_pages(name: str, engine: Engine, runs: int) -> dict[str, Timing]:
    timings = {}
    for page in PAGES:
        temporary = under(page, statements("from_spans.sql"))
        ask = partial(answer, engine, temporary, tables_of(page), LIMIT_SECONDS)
        timings[page] = timed(f"{name} on raw spans, {page}", ask, runs)
    return timings


def time_trace(duckdb: DuckDB) -> Timing:
    def spans_of(trace: str) -> list[str]:
        rows = duckdb.run(
            f"""SELECT SpanId, SpanName, Duration, SpanAttributes FROM otel_traces
                WHERE TraceId = '{trace}'"""
        )
        return sorted({row["SpanId"] for row in rows})

    first_call = """SELECT arg_min(TraceId, Timestamp) AS id FROM otel_traces
                    WHERE SpanName LIKE 'tools/call %' AND Timestamp >= '{}'"""
    traces = [duckdb.run(first_call.format(start))[0]["id"] for start in TRACE_TIMES]
    return timed_each("DuckDB on raw spans, trace", spans_of, traces)


def ask(folder: Path, runs: int) -> dict[str, Any]:
    with closing(ClickHouse(folder / "clickhouse")) as clickhouse:
        clickhouse.bytes_once_merged()
        timings = {"ClickHouse": time_pages("ClickHouse", clickhouse, runs)}
    exported = sorted(folder.glob("parquet/*.parquet"))
    with closing(DuckDB(folder / "spill", {"otel_traces": exported})) as duckdb:
        timings["DuckDB"] = time_pages("DuckDB", duckdb, runs) | {"trace": time_trace(duckdb)}
    return timings
