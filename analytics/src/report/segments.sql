-- An attribute with a value for each customer must neither list them all nor name one.
WITH labelled AS (
    SELECT weight, user_id,
           CASE WHEN label = user_id OR label = tenant_id OR label LIKE '%@%' THEN '(ids)' ELSE label END AS name
    FROM selected
), ranked AS (
    SELECT name, row_number() OVER (ORDER BY sum(weight) DESC, name) AS place
    FROM labelled WHERE name IS NOT NULL GROUP BY name
)
SELECT label, sum(weight) / sum(sum(weight)) OVER () AS call_share, count(DISTINCT user_id) AS users
FROM (SELECT CASE WHEN place > 10 THEN '(other)' ELSE labelled.name END AS label, weight, user_id
      FROM labelled LEFT JOIN ranked ON labelled.name = ranked.name)
GROUP BY label ORDER BY 2 DESC, 1
