-- What each page needs from raw spans, as PAGE.TABLE, for both ClickHouse and DuckDB.
--
-- A span that was sent twice must count once, and only a session's `initialize` names the client.
-- Beyond that they rely on this workload: each call has one handler span, which names its user.
-- They name no service, as there is only one, and rotel drops it from a request that it splits.

-- name: overview.calls
SELECT day, tool, failed, duration_ms, user_id, tenant_id, error_type, error_code, error_message,
       client_name
FROM (
    SELECT DISTINCT ON (TraceId, SpanId)
           day_of(Timestamp) AS day, substring(SpanName, 12) AS tool, Duration / 1e6 AS duration_ms,
           attribute(SpanAttributes, 'error.type') AS error_type,
           attribute(SpanAttributes, 'rpc.response.status_code') AS error_code,
           StatusMessage AS error_message,
           StatusCode = 'Error' OR error_type <> '' OR error_code <> '' AS failed,
           attribute(SpanAttributes, 'user.id') AS user_id,
           attribute(SpanAttributes, 'tenant.id') AS tenant_id,
           attribute(SpanAttributes, 'mcp.session.id') AS session_id
    FROM otel_traces
    WHERE SpanName LIKE 'tools/call %' AND Timestamp >= $start AND Timestamp < $end
) AS handlers
LEFT JOIN (
    SELECT attribute(SpanAttributes, 'mcp.session.id') AS session_id,
           any_value(attribute(SpanAttributes, 'mcp.client.name')) AS client_name
    FROM otel_traces WHERE SpanName = 'initialize' GROUP BY 1
) AS sessions USING (session_id);

-- name: tools.calls
SELECT tool, failed, duration_ms, user_id, result_bytes, downstream_ms
FROM (
    SELECT DISTINCT ON (TraceId, SpanId)
           TraceId, SpanId, substring(SpanName, 12) AS tool, Duration / 1e6 AS duration_ms,
           StatusCode = 'Error' OR attribute(SpanAttributes, 'error.type') <> ''
               OR attribute(SpanAttributes, 'rpc.response.status_code') <> '' AS failed,
           attribute(SpanAttributes, 'user.id') AS user_id,
           to_number(attribute(SpanAttributes, 'uptake.result_bytes')) AS result_bytes
    FROM otel_traces
    WHERE SpanName LIKE 'tools/call %' AND Timestamp >= $start AND Timestamp < $end
) AS handlers
LEFT JOIN (
    -- A call makes one request at most, so `max` is enough to drop the copies.
    SELECT TraceId, max(Duration) / 1e6 AS downstream_ms
    FROM otel_traces WHERE SpanKind = 'Client' GROUP BY 1
) AS downstream USING (TraceId);

-- name: clients.requests
SELECT method, session_id,
       max(sent_name) OVER (PARTITION BY session_id) AS client_name,
       max(sent_version) OVER (PARTITION BY session_id) AS client_version
FROM (
    SELECT DISTINCT ON (TraceId, SpanId)
           SpanName AS method, attribute(SpanAttributes, 'mcp.session.id') AS session_id,
           attribute(SpanAttributes, 'mcp.client.name') AS sent_name,
           attribute(SpanAttributes, 'mcp.client.version') AS sent_version
    FROM otel_traces
    WHERE SpanName IN ('initialize', 'tools/list')
      AND Timestamp >= $start AND Timestamp < $end
) AS once;

-- name: clients.calls
SELECT tool, failed, duration_ms, user_id, session_id, protocol_version, transport, shows_ui,
       client_name, client_version
FROM (
    SELECT DISTINCT ON (TraceId, SpanId)
           substring(SpanName, 12) AS tool, Duration / 1e6 AS duration_ms,
           StatusCode = 'Error' OR attribute(SpanAttributes, 'error.type') <> ''
               OR attribute(SpanAttributes, 'rpc.response.status_code') <> '' AS failed,
           attribute(SpanAttributes, 'user.id') AS user_id,
           attribute(SpanAttributes, 'mcp.session.id') AS session_id,
           attribute(SpanAttributes, 'mcp.protocol.version') AS protocol_version,
           attribute(SpanAttributes, 'network.transport') AS transport,
           attribute(SpanAttributes, 'uptake.client.ui') = 'true' AS shows_ui
    FROM otel_traces
    WHERE SpanName LIKE 'tools/call %' AND Timestamp >= $start AND Timestamp < $end
) AS handlers
LEFT JOIN (
    SELECT session_id, client_name, client_version FROM requests WHERE method = 'initialize'
) AS sessions USING (session_id);

-- name: readiness.calls
SELECT DISTINCT ON (TraceId, SpanId)
       day_of(Timestamp) AS day, substring(SpanName, 12) AS tool,
       StatusCode = 'Error' OR attribute(SpanAttributes, 'error.type') <> ''
           OR attribute(SpanAttributes, 'rpc.response.status_code') <> '' AS failed,
       attribute(SpanAttributes, 'user.id') AS user_id
FROM otel_traces
WHERE SpanName LIKE 'tools/call %' AND Timestamp >= $start AND Timestamp < $end;
