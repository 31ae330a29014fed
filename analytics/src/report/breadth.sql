WITH users AS (SELECT sum(weight) AS calls FROM selected WHERE user_id IS NOT NULL GROUP BY user_id ORDER BY 1 DESC LIMIT 10),
     tenants AS (SELECT sum(weight) AS calls FROM selected WHERE tenant_id IS NOT NULL GROUP BY tenant_id),
     tools AS (SELECT sum(weight) AS calls FROM selected WHERE plan_tool IS NOT NULL GROUP BY plan_tool)
SELECT top_user / whole AS top_user, top_10_users / whole AS top_10_users, top_tenant / whole AS top_tenant, top_tool / whole AS top_tool
FROM (SELECT sum(weight) AS whole FROM selected),
     (SELECT max(calls) AS top_user, sum(calls) AS top_10_users FROM users),
     (SELECT max(calls) AS top_tenant FROM tenants),
     (SELECT max(calls) AS top_tool FROM tools)
