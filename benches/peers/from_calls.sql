-- Uptake's `calls` files as the pages' queries expect them, for DuckDB.

-- name: calls
SELECT *, day_of(time) AS day, status <> 'ok' AS failed,
       attributes['uptake.client.ui'] = 'true' AS shows_ui
FROM stored_calls
WHERE kind = 'call' AND NOT set_aside AND vantage = 'server'
  AND server = $server AND time >= $start AND time < $end;

-- name: requests
SELECT * FROM stored_calls
WHERE kind = 'request' AND NOT set_aside AND vantage = 'server'
  AND server = $server AND time >= $start AND time < $end;
