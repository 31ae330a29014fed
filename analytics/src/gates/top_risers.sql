-- The daily calls of the three callers who rose most, by the slope of their calls over time.
-- A table of WITH is computed anew for each use, so `callers` has only one.
WITH dated AS (
    SELECT coalesce(user_id, lone_token_id) AS caller, local_day(time) AS day, weight FROM selected
), callers AS (
    SELECT caller, sum(weight) AS calls, sum(weight * CAST(day AS INT)) AS moment,
           min(CAST(day AS INT)) AS first, max(CAST(day AS INT)) AS last
    FROM dated GROUP BY caller
), slopes AS (
    SELECT caller, moment - calls * (min(first) OVER () + max(last) OVER ()) / 2.0 AS slope
    FROM callers
), risers AS (
    SELECT caller FROM slopes WHERE caller IS NOT NULL ORDER BY slope DESC, caller LIMIT 3
)
SELECT day, sum(weight) AS calls FROM risers JOIN dated ON dated.caller = risers.caller GROUP BY 1
