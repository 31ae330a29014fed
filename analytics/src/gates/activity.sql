SELECT local_day(time) AS day, plan_tool AS tool, tier, kind, rank, set_aside, server_outcome, approval, dry_run,
       coalesce(cause = 'denied', false) AS is_denied,
       coalesce(cause = 'caller', false) AS is_mistake,
       coalesce(attributes['uptake.dry_run_unconfirmed'] = 'true', false) AS is_dry_by_hearsay,
       weight > 1 AS is_sampled,
       coalesce(transport = 'pipe', false) AS is_piped,
       coalesce(protocol_version >= '2026-07-28', false) AS is_stateless,
       emitter = 'fastmcp' AND user_id IS NOT NULL AS may_be_application,
       client IS NOT NULL AS has_client,
       user_id IS NOT NULL OR token_id IS NOT NULL AS has_caller,
       session_id IS NOT NULL AS has_session,
       arguments IS NOT NULL AS has_arguments,
       arguments_hash IS NOT NULL AS has_arguments_hash,
       token_id IS NOT NULL AS has_token_id,
       request_id IS NOT NULL AS has_request_id,
       incidents_before,
       count(*) AS seen, CAST(min(time) AS BIGINT) AS first, max(trace_id) AS trace_id
FROM selected WHERE kind <> 'request'
GROUP BY ALL
