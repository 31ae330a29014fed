//! `uptake sql`.

use serde_json::json;

use crate::harness::Folder;
use crate::spans::*;

#[test]
fn json_is_an_array_of_row_objects_with_the_promised_columns() {
    let mut only = call("get").with("user.id", "u1").with("uptake.request.id", "r1");
    (only.span.trace_id, only.span.span_id) = (vec![0xab; 16], vec![0xcd; 8]);
    let query = "SELECT time, server, environment, tool, status, error_type, duration_ms, \
                 client_name, user_id, tenant_id, session_id, request_id, trace_id, span_id, \
                 vantage, weight FROM calls";
    let expected = json!([{
        "time": NOON, "server": "acme-mcp", "environment": "production", "tool": "get",
        "status": "ok", "error_type": null, "duration_ms": 100.0, "client_name": null,
        "user_id": "u1", "tenant_id": null, "session_id": null, "request_id": "r1",
        "trace_id": "ab".repeat(16), "span_id": "cd".repeat(8), "vantage": "server", "weight": 1.0,
    }]);
    assert_eq!(Folder::with([only]).succeed(&["sql", "--format", "json", query]).json(), expected);
}

#[test]
fn distinct_texts_are_counted_by_group() {
    let by = |tool, user: &str| call(tool).with("user.id", user);
    let calls = [by("get", "a"), by("get", "a"), by("get", "b").failed("no"), by("put", "a")];
    let folder = Folder::with(calls.into_iter().chain([call("get"), call("idle")]));
    let query = "SELECT tool, count(*), count(DISTINCT user_id), count(user_id) AS named,
                        count(DISTINCT user_id) FILTER (WHERE status = 'ok') AS served
                 FROM calls GROUP BY ROLLUP (tool) HAVING count(DISTINCT tool) > 0
                 ORDER BY count(DISTINCT user_id), 2";
    let expected =
        json!([["idle", 1, 0, 0, 0], ["put", 1, 1, 1, 1], ["get", 4, 2, 3, 1], [null, 6, 2, 4, 1]]);
    assert_eq!(folder.sql(query), expected);
}

#[test]
fn calls_join_their_spans() {
    let parent = call("get");
    let folder = Folder::with([span("SELECT").outgoing().under(&parent), parent]);
    let query = "SELECT tool, name, resource['service.version'] FROM calls JOIN spans \
                 ON spans.trace_id = calls.trace_id AND parent_span_id = calls.span_id";
    assert_eq!(folder.sql(query), json!([["get", "SELECT", "1.0.0"]]));
    assert_eq!(folder.sql("SELECT * FROM calls WHERE false"), json!([]));
}

#[test]
fn sql_cannot_write_read_a_file_or_change_a_setting() {
    let folder = Folder::with([call("get")]);
    folder.write("other.csv", "a\n1\n");
    for query in [
        "DROP TABLE calls",
        "CREATE TABLE copy AS SELECT * FROM calls",
        "COPY (SELECT 1) TO 'out.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO 'out.csv'",
        "CREATE EXTERNAL TABLE other STORED AS CSV LOCATION 'other.csv'",
        "SET datafusion.execution.batch_size = 1",
    ] {
        folder.run(&["sql", query]).assert_error("read-only");
    }
    folder.run(&["sql", "SELECT * FROM 'other.csv'"]).assert_error("not found");
    assert!(!folder.path().join("out.csv").exists());
}

#[test]
fn a_missing_file_is_an_error_and_never_a_smaller_number() {
    let folder = Folder::with([call("get"), call("get").later(DAY)]);
    let is_calls = |path: &std::path::PathBuf| path.iter().any(|part| part == "calls");
    std::fs::remove_file(folder.files().into_iter().find(is_calls).unwrap()).unwrap();
    folder.run(&["metrics"]).assert_error(".parquet");
    folder.succeed(&["rebuild"]);
    assert_eq!(folder.sql("SELECT count(*) FROM calls"), json!([[2]]));
}
