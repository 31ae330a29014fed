//! One tool: its use, what it depends on, and what each change did to it.

use uptake_analytics::Dimension;

use super::overview::{PLAIN, error_rate_chart};
use super::{Viewed, errors};
use crate::view::Unit::*;
use crate::view::{PageRequest, Table, breakdown, calls_over_time, figure};

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let (name, selection) = (request.subject()?, &request.selection);
    let (mut view, totals) =
        request.begin(&["calls", "users", "error_rate", "p50_ms", "p95_ms", "p99_ms"]).await?;
    request.compare(&mut view).await?;
    view.title = name.into();
    view.lead = selection.describe_tool(name);
    view.note_lack(
        (totals.calls_with_duration, totals.calls),
        "a duration",
        "a span around the handler",
    );

    let (calls, periods) = calls_over_time(request, &["p50_ms", "p95_ms", "p99_ms"]).await?;
    let (changes, all_changes) = selection.around_changes(name, request.now).await?;
    let latest = if all_changes > changes.len() {
        format!(" These are the latest {} of {all_changes}.", changes.len())
    } else {
        String::new()
    };
    let pair = |key: &str, heading: &str| {
        let side = |side: &str, [from, to]: [&str; 2]| {
            let column = figure(key).keyed(&format!("{key}_{side}")).by("from", from).by("to", to);
            column.headed(if side == "before" { heading } else { side })
        };
        [side("before", ["from", "time"]), side("after", ["time", "to"])]
    };
    let latency = Table::chart(
        request,
        ("latency_over_time", "Latency, p95, per"),
        &periods,
        &PLAIN,
        ["p95_ms", "p50_ms", "p99_ms"].map(figure),
    );
    view.tables = vec![
        calls.wide(),
        if totals.calls_with_duration == 0 { latency.withheld("No call in this range has a duration.") } else { latency },
        error_rate_chart(request, &periods),
        Table::new("changes", "Before and after each change", changes)
            .columns([Prose.of("change", "Change"), Text.of("environment", "Environment").beside(), Time.of("time", "First seen").below(), Text.of("server", "Server").unseen()])
            .scope(&["server", "environment"])
            .columns([Milliseconds.of("compared_ms", "Each side").unlinked()])
            .columns([pair("calls", "Calls before"), pair("error_rate", "Error rate before"), pair("p95_ms", "p95 before")].into_iter().flatten())
            .about(format!("Up to 7 days on each side of a release, or of a new description or schema, and no further than the next change.{latest}"))
            .if_empty("No change in this range; All shows the earlier ones. Releases come from service.version, and descriptions from tool listings.")
            .wide(),
        Table::new("dependencies", "Downstream", selection.dependencies().await?)
            .columns([
                Name.of("dependency", "Dependency"),
                figure("calls"),
                Milliseconds.of("mean_ms", "Mean time"),
                Count.of("errors", "Errors caused").by("failed_dependency", "dependency"),
            ])
            .scope(&["dependency"])
            .barred("calls")
            .if_empty("No outgoing span is under these calls. Instrument the server's HTTP and database clients to see them."),
        breakdown(request, ("clients", "Clients"), &[Dimension::Client, Dimension::Audience], &["calls", "error_rate", "users"]).await?,
        errors::groups(request, ("errors", "Errors"), &selection.error_groups().await?),
    ];
    Ok(view)
}
