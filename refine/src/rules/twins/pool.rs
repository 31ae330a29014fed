//! Merges twin reports into one call.

use itertools::Itertools;
use uptake_schemas::{
    Attributes, Call, CallKind, Cause, CompactString, Context, ServerOutcome, Status, Twin,
};

/// Builds the pooled call, taking each fact from the first report that has it. `reports` must be in
/// order of rank.
pub(crate) fn pooled(reports: &[&Call]) -> Call {
    let all = || reports.iter().copied();
    let first =
        |fact: fn(&Call) -> &Option<CompactString>| all().find_map(|call| fact(call).clone());
    // Ignore values that a report inherited from its session. The pooled call inherits its own.
    let stated_by = |field: i32| all().filter(move |call| call.session_fields & field == 0);
    let client = stated_by(Context::CLIENT).find(|call| call.client_name.is_some());
    let downstream = all().find(|call| call.dependencies != Attributes::default());
    let lead = reports[0];
    let mut call = Call {
        time: lead.time,
        trace_id: lead.trace_id,
        span_id: lead.span_id,
        server: lead.server.clone(),
        method: lead.method.clone(),
        vantage: lead.vantage,
        emitter: lead.emitter.clone(),
        rank: lead.rank,
        sources: lead.sources.clone(),
        // Only some sources mark a round that stops for input.
        kind: all().map(|call| call.kind).find(|&it| it == CallKind::Interim).unwrap_or(lead.kind),
        twin: Some(Twin::Pooled),
        set_aside: false,
        session_from_wire: None,
        jsonrpc_id_from_wire: None,

        environment: first(|call| &call.environment),
        tool: first(|call| &call.tool),
        user_agent: first(|call| &call.user_agent),
        client_header: first(|call| &call.client_header),
        session_id: first(|call| &call.session_id),
        request_id: first(|call| &call.request_id),
        jsonrpc_id: first(|call| &call.jsonrpc_id),
        token_id: first(|call| &call.token_id),
        arguments: first(|call| &call.arguments),
        arguments_hash: first(|call| &call.arguments_hash),
        server_version: first(|call| &call.server_version),
        protocol_version: first(|call| &call.protocol_version),
        transport: first(|call| &call.transport),
        listing: first(|call| &call.listing),
        kept_arguments: first(|call| &call.kept_arguments),
        target: first(|call| &call.target),
        result_bytes: all().find_map(|call| call.result_bytes),
        attributes: all().flat_map(|call| call.attributes.iter()).collect(),

        client_name: client.and_then(|call| call.client_name.clone()),
        client_version: client.and_then(|call| call.client_version.clone()),
        user_id: stated_by(Context::USER).find_map(|call| call.user_id.clone()),
        tenant_id: stated_by(Context::TENANT).find_map(|call| call.tenant_id.clone()),
        session_fields: 0,

        duration_ms: all().find_map(|call| call.duration_ms),
        downstream_ms: downstream.and_then(|call| call.downstream_ms),
        dependencies: downstream.map(|call| call.dependencies.clone()).unwrap_or_default(),
        sent_write: all().filter_map(|call| call.sent_write).max(),
        approval: all().filter_map(|call| call.approval).max(),
        dry_run: all()
            .find(|call| call.attributes.has("uptake.dry_run"))
            .map_or_else(|| all().any(|call| call.dry_run), |call| call.dry_run),

        weight: all().map(|call| call.weight).fold(f64::INFINITY, f64::min),
        caller_sampling: all().map(|call| call.caller_sampling).min().flatten(),
        reports: all().map(|call| call.reports).sum(),
        errors_visible: all().any(|call| call.errors_visible),
        server_outcome: server_outcome(reports),

        status: Status::Ok,
        error_type: None,
        error_code: None,
        error_message: None,
        cause: None,
        failed_dependency: None,
        failing_dependency: None,
        tool_exists: None,
    };
    if call.kind != CallKind::Interim {
        add_failure(&mut call, reports);
    }
    call.leave_unknowns_to_session();
    call
}

/// The worst outcome among the reports. A report with no failure does not override an unknown
/// outcome, because stock SDK spans end unmarked when their handler is cancelled.
fn server_outcome(reports: &[&Call]) -> ServerOutcome {
    let outcomes = reports.iter().map(|call| call.server_outcome).collect_vec();
    let worst_first = [ServerOutcome::Failed, ServerOutcome::Unknown];
    worst_first.into_iter().find(|it| outcomes.contains(it)).unwrap_or(ServerOutcome::Succeeded)
}

/// Copies the failure details from the reports. Any report of a failure overrides OK.
fn add_failure(call: &mut Call, reports: &[&Call]) {
    let failed = || reports.iter().filter(|report| report.status != Status::Ok);
    let Some(first) = failed().next() else { return };
    let types = || failed().filter_map(|report| report.error_type.as_ref());
    call.status = first.status;
    call.error_type = types().find(|&name| name != "tool_error").or(types().next()).cloned();
    call.error_code = failed().find_map(|report| report.error_code.clone());
    call.error_message = failed().find_map(|report| report.error_message.clone());
    call.tool_exists = reports.iter().filter_map(|report| report.tool_exists).min();

    // From outside, a failed dependency looks like the server's own fault.
    let is_cut_off = |report: &Call| report.server_outcome == ServerOutcome::Unknown;
    let explained = failed().min_by_key(|report| match report.cause {
        // A handler sees the same cancellation whether its caller cancelled, disconnected or timed
        // out.
        Some(Cause::Caller)
            if is_cut_off(first) && is_cut_off(report) && !std::ptr::eq(*first, **report) =>
        {
            3
        }
        Some(Cause::Caller | Cause::Denied | Cause::Downstream) => 0,
        Some(Cause::Server) => 1,
        Some(Cause::Unknown) | None => 2,
    });
    call.cause = explained.and_then(|report| report.cause);
    call.failed_dependency = explained.and_then(|report| report.failed_dependency.clone());

    // A source that would not show a returned `isError` still saw the dependency fail.
    let is_unexplained = matches!(call.cause, Some(Cause::Server | Cause::Unknown));
    let unnoticed = reports.iter().find_map(|report| report.failing_dependency.clone());
    if let Some(dependency) = unnoticed.filter(|_| is_unexplained) {
        call.cause = Some(Cause::Downstream);
        call.failed_dependency = Some(dependency);
    }
}
