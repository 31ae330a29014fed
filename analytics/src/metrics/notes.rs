//! Sentences that say what figures rest on, and how to supply what is missing.

use uptake_query::{Filter, QueryError, Selection};
use uptake_schemas::{Timestamp, count, percent, plural};

use super::breakdown::total_figures;
use super::excluded::{ExcludedCounts, excluded_counts};
use super::figures::Figures;

/// A note if the range reaches back to calls that have expired.
pub fn note_on_expiry(selection: &Selection<'_>) -> Option<String> {
    let end =
        selection.snapshot.calls_expired_before().filter(|&it| selection.filter.from < Some(it))?;
    Some(format!("These figures lack the calls before {}, which have expired.", end.utc_day()))
}

/// A note if the range reaches the present and a sender's clock is ahead.
pub async fn note_on_future_calls(
    selection: &Selection<'_>,
    now: Timestamp,
) -> Result<Option<String>, QueryError> {
    const TOLERATED_MINUTES: u64 = 10;
    let future = now + std::time::Duration::from_mins(TOLERATED_MINUTES);
    let mut files = selection.snapshot.tables.files(uptake_schemas::Table::Calls);
    if selection.filter.to.is_some_and(|to| to < now) || !files.any(|file| file.time.last >= future)
    {
        return Ok(None);
    }
    let calls = total_figures(&selection.during(Some(future), None)?, &[]).await?.calls;
    Ok((calls > 0).then(|| format!("Dated more than {TOLERATED_MINUTES} minutes in the future: {}. A sender's clock is probably ahead. Totals count them only if the range reaches that far, and no chart goes past today.", plural(calls, "call"))))
}

pub async fn notes_on_excluded_rows(selection: &Selection<'_>) -> Result<Vec<String>, QueryError> {
    Ok(notes_on_excluded(&excluded_counts(selection).await?, &selection.filter).collect())
}

pub fn note_on_sampling(totals: &Figures) -> Option<String> {
    totals.estimated.then(|| {
        format!(
            "Counts are estimates from {} sampled; users, tenants and sessions are lower bounds.",
            plural(totals.calls_seen, "call")
        )
    })
}

/// What the figures rest on, and how to supply what is missing.
pub fn notes_on_coverage(totals: &Figures) -> impl Iterator<Item = String> {
    let lacking = |have: u64, lack: &str, advice: &str| {
        let missing = totals.calls.checked_sub(have).filter(|&missing| missing > 0)?;
        let share = percent(missing as f64 / totals.calls as f64, None);
        Some(format!("{lack} for {share} of calls ({}). {advice}", count(missing)))
    };
    let notes = [
        lacking(
            totals.calls_with_errors_visible,
            "A result with isError, or a refused call, would go unseen",
            "The error rate is a lower bound; set error.type on failed calls.",
        ),
        lacking(totals.calls_with_client, "The client is unknown", "Set mcp.client.name."),
        lacking(
            totals.calls_with_user + totals.calls_erased,
            "The user is unknown",
            "Set user.id.",
        ),
        lacking(
            totals.calls.saturating_sub(totals.calls_erased),
            "The caller was erased",
            "Those calls are not counted for any user.",
        ),
        lacking(
            totals.calls.saturating_sub(totals.needing_tier),
            "Whether the tool writes is unknown",
            "Give each tool a tier in the plan.",
        ),
        lacking(
            totals.calls_with_duration,
            "Latency is unknown",
            "Put a span around the tool's handler to measure it.",
        ),
    ];
    notes.into_iter().flatten()
}

pub(super) fn notes_on_excluded(
    excluded: &ExcludedCounts,
    filter: &Filter,
) -> impl Iterator<Item = String> {
    let note = |rows: u64, text: &str| (rows > 0).then(|| format!("{text}: {}.", count(rows)));
    let client_side = if filter.include_client_side { 0 } else { excluded.client_side };
    let notes = [
        note(
            excluded.set_aside,
            "Duplicate reports from a second source, whose calls count once with the facts of both",
        ),
        note(client_side, "Calls left out because only a client or gateway saw them"),
        note(
            if filter.server.is_some() { excluded.no_server } else { 0 },
            "Calls that only a client saw and that name no server, which count only over all servers",
        ),
        note(
            excluded.look_alike,
            "Calls that an earlier release may have counted twice, and whose spans have expired",
        ),
        note(excluded.unanswered, "Requests for input that were not answered, which are not calls"),
    ];
    notes.into_iter().flatten()
}
