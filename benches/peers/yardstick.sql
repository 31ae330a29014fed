-- DuckDB's side of `pages.py`. `calls` has the calls of the range.

-- name: yardstick
-- The overview's figures in one query.
SELECT grouping(tool, client_name, day) AS level, tool, client_name, day,
       count(*) AS calls, count(*) FILTER (WHERE status <> 'ok') AS errors,
       count(DISTINCT user_id) AS users, count(DISTINCT tenant_id) AS tenants,
       quantile_disc(duration_ms, 0.95) AS p95_ms
FROM (SELECT *, day_of(time) AS day FROM calls)
GROUP BY GROUPING SETS ((), (tool), (client_name), (day));

-- name: sessions
SELECT count(*) AS sessions, count(*) FILTER (WHERE repeats > 0) AS looping, max(repeats) AS repeats
FROM (SELECT count(*) - count(DISTINCT (day_of(time), tool, arguments_hash)) AS repeats FROM calls GROUP BY session_id);

-- name: busiest hours
SELECT user_id AS caller, max(writes) AS writes
FROM (
    SELECT user_id, count(*) OVER (
        PARTITION BY user_id ORDER BY epoch_ns(time) RANGE BETWEEN CURRENT ROW AND 3599999999999 FOLLOWING
    ) AS writes
    FROM calls WHERE substring(tool, 11)::INTEGER % 4 = 3
)
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 100;

-- name: one tenant
SELECT tool, count(*) AS calls, count(*) FILTER (WHERE status <> 'ok') AS errors,
       count(DISTINCT user_id) AS users, 1 AS tenants, quantile_disc(duration_ms, 0.95) AS p95_ms
FROM calls WHERE tenant_id = 'tenant-40' GROUP BY tool;

-- name: busiest tenants
SELECT tenant_id AS tenant, count(*) AS calls, count(DISTINCT user_id) AS users
FROM calls GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 1000;
