-- Interim rounds, each with the time of the next round of the same server, tool and caller.
SELECT * FROM (
    SELECT time, local_day(time) AS day, plan_tool, kind, trace_id,
           -- The error -32042 asks the user to open a URL, which is not a request for approval.
           CASE WHEN attributes['rpc.response.status_code'] = '-32042' THEN false
                ELSE attributes['uptake.approval_requested'] = 'true' END AS asks_user,
           lead(time) OVER (
               PARTITION BY server, tool, coalesce(user_id, token_id) ORDER BY time, kind DESC
           ) AS next_time
    FROM selected WHERE kind IN ('call', 'interim') AND NOT set_aside
)
WHERE kind = 'interim'
