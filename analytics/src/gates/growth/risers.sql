-- The daily calls of the three callers who rose most, by the slope of their calls over time.
WITH daily AS (
    SELECT coalesce(user_id, token_id) AS caller, local_day(time) AS day, sum(weight) AS calls
    FROM selected GROUP BY 1, 2
), middle AS (
    SELECT (min(CAST(day AS INT)) + max(CAST(day AS INT))) / 2.0 AS day FROM daily
), risers AS (
    SELECT caller FROM daily CROSS JOIN middle WHERE caller IS NOT NULL GROUP BY caller
    ORDER BY sum(calls * (CAST(daily.day AS INT) - middle.day)) DESC, caller LIMIT 3
)
SELECT day, daily.caller IS NULL AS is_unknown, sum(calls) AS calls
FROM daily LEFT JOIN risers ON daily.caller = risers.caller
WHERE daily.caller IS NULL OR risers.caller IS NOT NULL GROUP BY 1, 2
