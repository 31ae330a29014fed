//! What most pages begin with: tiles of the total figures, and the notes that go with them.

use uptake_analytics::explore::quality::UnjudgedCalls;
use uptake_analytics::{Figures, Measure, note_on_future_calls, note_on_sampling, total_figures};
use uptake_query::{QueryError, why_empty};

use crate::view::{Column, PageRequest, View, measure_column, share, tiles};

/// A view with a tile for each measure, and the totals behind them. The totals have no other distinct
/// counts or percentiles than these measures.
pub(super) async fn start_view(
    request: &PageRequest<'_>,
    measures: &[Measure],
) -> Result<(View, Figures), QueryError> {
    let totals = total_figures(&request.selection, measures).await?;
    let mut view = View::new(request.page.title());
    view.has_no_calls = totals.calls == 0;
    if view.has_no_calls {
        let unmatched =
            "No call matches this range and these filters. Choose All, or remove a filter.";
        view.notes.push(why_empty(&request.selection, 0).await?.unwrap_or(unmatched.into()));
    }
    view.notes.extend(note_on_sampling(&totals));
    view.notes.extend(note_on_future_calls(&request.selection, request.now).await?);
    view.tiles = tiles(tile_columns(request, measures, &totals), Some(&totals), None);
    Ok((view, totals))
}

/// Like [`start_view`], and each tile is compared with the period before, if the data covers that.
pub(super) async fn start_compared_view(
    request: &PageRequest<'_>,
    measures: &[Measure],
) -> Result<(View, Figures), QueryError> {
    let previous = async {
        let Some([from, to]) = request.previous().await? else { return Ok(None) };
        total_figures(&request.selection.during(Some(from), Some(to))?, measures).await.map(Some)
    };
    let ((mut view, totals), previous) =
        futures::try_join!(start_view(request, measures), previous)?;
    if let Some(previous) = previous {
        view.tiles =
            tiles(tile_columns(request, measures, &totals), Some(&totals), Some(&previous));
        view.is_compared = true;
        view.weigh_distinct_counts();
    }
    Ok((view, totals))
}

fn tile_columns(
    request: &PageRequest,
    measures: &[Measure],
    totals: &Figures,
) -> Vec<Column<Figures>> {
    let may_miss_errors = totals.calls_with_errors_visible < totals.calls;
    let tile = |&measure: &Measure| {
        let column = measure_column(measure);
        match measure {
            Measure::Calls if totals.estimated => column.headed("Calls, estimated"),
            Measure::ErrorRate => column
                .against(request.snapshot.thresholds().error_rate)
                .headed(if may_miss_errors { "Error rate, at least" } else { "Error rate" }),
            Measure::P50 => column.headed("Latency, p50"),
            Measure::P95 => column.headed("Latency, p95"),
            Measure::P99 => column.headed("Latency, p99"),
            _ => column,
        }
    };
    measures.iter().map(tile).collect()
}

/// Says how many of the page's `calls` the gate and the report leave out.
pub(super) fn note_unjudged_calls(
    request: &PageRequest<'_>,
    view: &mut View,
    unjudged: &UnjudgedCalls,
    calls: u64,
) {
    let share_of = |some: u64| share(Some(some as f64 / calls as f64));
    if unjudged.test > 0 && request.params.get("audience").is_none() {
        view.notes.push(format!(
            "{} of these calls are test traffic, which the report leaves out. To leave it out here too, \
             open Filter and tick “Leave out test traffic”.",
            share_of(unjudged.test)
        ));
    }
    if unjudged.elsewhere > 0 && request.params.get("environment").is_none() {
        view.notes.push(format!(
            "{} of these calls are from outside the plan's environments, which the report leaves out. To \
             see one environment, open Filter.",
            share_of(unjudged.elsewhere)
        ));
    }
}
