-- The functions that let DuckDB run the same queries as ClickHouse.

-- name: attribute
CREATE MACRO attribute(attributes, key) AS coalesce(attributes[key], '');

-- name: to_number
CREATE MACRO to_number(text) AS TRY_CAST(text AS BIGINT);

-- name: day_of
-- In UTC. A cast would go through the time zone library for each row.
CREATE MACRO day_of(moment) AS DATE '1970-01-01' + (epoch_ns(moment) // 86400000000000)::INTEGER;

-- name: percentiles
CREATE MACRO percentiles(x) AS quantile_disc(x, [0.5, 0.95, 0.99]);
