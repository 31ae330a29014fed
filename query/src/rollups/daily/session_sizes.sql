-- For each day, the sizes of its clusters of calls. A cluster is a session, else a caller, else the call
-- alone. One that lasts over an hour counts once for each clock hour.
WITH hours AS (
    SELECT local_day(time) AS day, cluster_hash AS unit,
           CAST(time AS BIGINT) / 3600000000000 AS hour,
           count(*) AS seen, sum(weight) AS calls, sum(weight * weight) AS squares,
           min(CAST(time AS BIGINT)) AS first, max(CAST(time AS BIGINT)) AS last
    FROM selected GROUP BY 1, 2, 3
), units AS (
    SELECT day, unit, sum(seen) AS seen, sum(calls) AS calls, sum(squares) AS squares_of_calls,
           count(*) AS hours, sum(calls * calls) AS squares_of_hours,
           max(last) - min(first) > 3600000000000 AS is_long
    FROM hours GROUP BY day, unit
)
SELECT day, sum(calls) AS calls,
       sum(CASE WHEN unit IS NULL THEN seen WHEN is_long THEN hours ELSE 1 END) AS sessions,
       sum(CASE WHEN unit IS NULL THEN squares_of_calls WHEN is_long THEN squares_of_hours ELSE calls * calls END) AS squares,
       sum(CASE WHEN unit IS NULL THEN seen ELSE 0 END) AS calls_without_session
FROM units GROUP BY day
