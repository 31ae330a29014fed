"""The peer of the correlate benchmark: `python correlate_duckdb.py LOG FILE,FILE [--tenant ID]`.

It reads the calls once, keeps the same columns for each row as Uptake does, and sums them up in the
same ways. It relies on each trace having one call, and does not look for gaps in the telemetry.
"""

import json
import sys
import time

import duckdb

LOG = """
    CREATE TEMP TABLE log AS
    SELECT row_number() OVER () + 1 AS line, time AS gateway_time, tool AS gateway_tool,
           status AS gateway_status, duration_ms AS gateway_ms, trace_id
    FROM read_csv($log)"""

CALLS = """
    CREATE TEMP TABLE ours AS
    SELECT time::TIMESTAMPTZ AS time, tool, status, server_outcome, cause, error_type,
           duration_ms, downstream_ms,
           trace_id, span_id, request_id, session_id, jsonrpc_id, tenant_id, user_id
    FROM read_parquet($files)
    WHERE kind = 'call' AND NOT set_aside AND vantage <> 'client'
      AND (trace_id IN (SELECT trace_id FROM log) {or_tenant})"""

ROWS = """
    CREATE TEMP TABLE rows AS
    SELECT *, CASE WHEN line IS NULL THEN 'server_only' WHEN span_id IS NULL THEN 'gateway_only'
                   ELSE 'matched' END AS class,
           gateway_status >= 400 AND status = 'ok' AS outcome_mismatch,
           CASE WHEN status <> 'ok' THEN 'server' WHEN gateway_status = 403 THEN 'gateway_policy'
                WHEN gateway_status >= 400 THEN 'network' END AS side,
           CASE WHEN gateway_status < 400 THEN gateway_ms - duration_ms END AS added_ms
    FROM log FULL JOIN ours USING (trace_id)"""

SPAN = """
    CREATE TEMP VIEW compared AS
    WITH clock AS (SELECT median(epoch_us(gateway_time) - epoch_us(time)) AS skew,
                          epoch_us(min(gateway_time)) AS first, epoch_us(max(gateway_time)) AS last
                   FROM rows)
    SELECT rows.*, coalesce(epoch_us(time), epoch_us(gateway_time) - skew) // 3600e6 AS hour
    FROM rows, clock WHERE line IS NOT NULL OR epoch_us(time) + skew BETWEEN first AND last"""

GROUPS = """
    CREATE TEMP TABLE groups AS
    SELECT coalesce(tool, gateway_tool) AS tool, floor(hour) AS hour, class, outcome_mismatch, side,
           count(*) AS n
    FROM compared GROUP BY ALL"""

COUNTS = """
    sum(n) FILTER (class = 'matched'), sum(n) FILTER (outcome_mismatch),
    sum(n) FILTER (class = 'gateway_only'), sum(n) FILTER (class = 'server_only')"""

LATENCY = """
    SELECT quantile_disc(added_ms, [0.5, 0.95]), quantile_disc(gateway_ms, [0.5, 0.95]),
           quantile_disc(duration_ms, [0.5, 0.95]), quantile_disc(downstream_ms, [0.5, 0.95])
    FROM rows WHERE added_ms IS NOT NULL"""


def main(log: str, files: str, *scope: str) -> None:
    started, database = time.perf_counter(), duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    database.execute(LOG, {"log": log})
    tenant = {"tenant": scope[1]} if scope else {}
    calls = CALLS.format(or_tenant="OR tenant_id = $tenant" if scope else "")
    database.execute(calls, {"files": files.split(","), **tenant})
    for statement in (ROWS, SPAN, GROUPS):
        database.execute(statement)
    for key in ("tool", "hour", "side"):
        database.execute(f"SELECT {key}, {COUNTS} FROM groups GROUP BY 1").fetchall()
    counts = database.execute(f"SELECT {COUNTS} FROM groups").fetchall()[0]
    added = database.execute(LATENCY).fetchall()[0][0]
    names = ["matched", "outcome_mismatch", "gateway_only", "server_only"]
    summary = dict(zip([*names, "added_p50_ms", "added_p95_ms"], [*counts, *added], strict=True))
    print(json.dumps({"summary": summary, "seconds": time.perf_counter() - started}))


if __name__ == "__main__":
    main(*sys.argv[1:])
