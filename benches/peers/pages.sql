-- Each page's tables, as PAGE.TABLE, with the names that Uptake's JSON has. `label` tells rows apart.

-- name: overview.totals
SELECT count(*) AS calls, count(DISTINCT user_id) AS users, count(DISTINCT tenant_id) AS tenants,
       avg(failed::INTEGER) AS error_rate, avg((tool IN ($write_tools))::INTEGER) AS write_share,
       percentiles(duration_ms) AS latency
FROM calls;

-- name: overview.days
SELECT day AS label, count(*) AS calls, count(*) FILTER (WHERE failed) AS errors,
       count(DISTINCT user_id) AS users
FROM calls GROUP BY 1;

-- name: overview.tools
SELECT tool AS label, count(*) AS calls, avg(failed::INTEGER) AS error_rate,
       percentiles(duration_ms) AS latency
FROM calls GROUP BY 1;

-- name: overview.clients
SELECT client_name AS label, count(*) AS calls, count(DISTINCT user_id) AS users
FROM calls GROUP BY 1;

-- name: overview.failures
SELECT error_type, error_code, error_message, count(*) AS errors, count(DISTINCT tool) AS tools,
       count(DISTINCT user_id) AS users, min(day) AS first_seen, max(day) AS last_seen
FROM calls WHERE failed GROUP BY 1, 2, 3;

-- name: tools.tools
SELECT tool AS label, count(*) AS calls, count(DISTINCT user_id) AS users,
       count(*) FILTER (WHERE failed) AS errors, percentiles(duration_ms) AS latency,
       coalesce(sum(downstream_ms), 0) / sum(duration_ms) AS downstream_share,
       sum(result_bytes) / 4 AS result_tokens
FROM calls GROUP BY 1;

-- name: clients.clients
SELECT client_name AS label, count(*) AS calls, count(DISTINCT user_id) AS users,
       avg(failed::INTEGER) AS error_rate, avg((tool IN ($write_tools))::INTEGER) AS write_share,
       percentiles(duration_ms) AS latency, count(DISTINCT session_id) AS called
FROM calls GROUP BY 1;

-- name: clients.funnel
SELECT client_name AS label, count(*) FILTER (WHERE method = 'initialize') AS connections,
       count(*) FILTER (WHERE method = 'tools/list') AS listings,
       count(DISTINCT CASE WHEN method = 'tools/list' THEN session_id END) AS listed
FROM requests GROUP BY 1;

-- name: clients.mixes
-- Four tables from one pass over the calls. Each row has the key of one of them.
SELECT audience, client_name, client_version, protocol_version, transport,
       sum(made) AS calls, count(DISTINCT user_id) AS users
FROM (
    SELECT $audience AS audience, client_name, client_version, protocol_version, transport, user_id,
           count(*) AS made
    FROM calls GROUP BY client_name, client_version, protocol_version, transport, user_id
) AS callers
GROUP BY GROUPING SETS ((audience), (client_name, client_version), (protocol_version), (transport));

-- name: clients.apps
SELECT client_name AS label, count(*) FILTER (WHERE shows_ui) AS with_ui,
       count(*) FILTER (WHERE shows_ui AND NOT failed) AS finished_with_ui,
       count(*) FILTER (WHERE NOT shows_ui) AS text_only
FROM calls WHERE tool = 'demo_get_report' GROUP BY 1;

-- name: readiness.tool_days
SELECT day AS label, tool AS sublabel, count(*) AS calls, count(*) FILTER (WHERE failed) AS errors,
       count(DISTINCT user_id) AS users
FROM calls GROUP BY 1, 2;

-- name: readiness.caller_days
-- Summed up for each day, so that fetching a million rows is not what is timed.
SELECT day AS label, sum(made) AS calls, count(*) AS users, max(made) AS busiest_caller
FROM (SELECT day, user_id, count(*) AS made FROM calls GROUP BY 1, 2) AS callers GROUP BY 1;
