-- Questions that no page answers. Uptake and DuckDB are given the same text.

-- name: busiest tenants
SELECT tenant_id, count(*) AS calls, count(DISTINCT user_id) AS users
FROM calls WHERE vantage = 'server' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20;

-- name: errors by tool and type
SELECT tool, coalesce(error_type, '') AS kind_of_error, count(*) AS errors
FROM calls WHERE vantage = 'server' AND status <> 'ok' GROUP BY 1, 2 ORDER BY 1, 2;

-- name: latency by an attribute
SELECT attributes['account.plan'] AS plan, count(*) AS calls, avg(duration_ms) AS mean_ms
FROM calls WHERE vantage = 'server' GROUP BY 1 ORDER BY 1;

-- name: slowest calls
SELECT tool, user_id, session_id, duration_ms
FROM calls WHERE vantage = 'server' ORDER BY duration_ms DESC, session_id LIMIT 20;
