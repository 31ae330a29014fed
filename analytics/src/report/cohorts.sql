WITH active AS (SELECT DISTINCT user_id, local_week(time) AS week FROM selected WHERE user_id IS NOT NULL)
SELECT cohort, week, count(*) AS users
FROM (SELECT week, min(week) OVER (PARTITION BY user_id) AS cohort FROM active)
GROUP BY 1, 2
