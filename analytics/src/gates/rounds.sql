-- Requests for approval that no later round followed, and that have had their 15 minutes.
SELECT local_day(time) AS day, tool, CAST(time AS BIGINT) AS time, trace_id, asks_user FROM (
    SELECT time, plan_tool AS tool, kind, trace_id, max(time) OVER () AS newest,
           -- The error -32042 asks the user to open a URL, which is no request for approval.
           CASE WHEN attributes['rpc.response.status_code'] = '-32042' THEN false
                ELSE attributes['uptake.approval_requested'] = 'true' END AS asks_user,
           lead(time) OVER (PARTITION BY tool, coalesce(user_id, token_id) ORDER BY time, kind DESC) AS next
    FROM selected WHERE kind IN ('call', 'interim') AND NOT set_aside
)
WHERE kind = 'interim' AND time + INTERVAL '15 minutes' < coalesce(next, newest)
