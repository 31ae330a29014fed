SELECT local_day(time) AS day, plan_tool AS tool, tier, kind, rank, set_aside AS is_doubtful_duplicate, server_outcome, approval, dry_run,
       selected.tool AS called_as,
       reached_tool,
       coalesce(sent_write, false) AS sent_write,
       coalesce(cause = 'denied', false) AS is_denied,
       coalesce(cause = 'caller', false) AS is_mistake,
       is_dry_by_hearsay AS is_dry_run_unconfirmed,
       is_sampled,
       transport = 'pipe' AS is_piped,
       server_version AS version,
       coalesce(protocol_version >= '2026-07-28', false) AS is_stateless,
       emitter = 'fastmcp' AND has_user AS may_be_application,
       client IS NOT NULL AS has_client,
       has_user OR has_token OR erased AS has_caller,
       has_token OR had_token AS has_token_id,
       has_session, has_arguments, has_arguments_hash, has_request_id, incidents_before,
       sum(seen) AS seen, CAST(min(time) AS BIGINT) AS first, max(trace_id) AS trace_id
FROM selected WHERE kind <> 'request' AND coalesce(twin, '') <> 'duplicate'
GROUP BY ALL
