//! One tool: its use, its versions, and what it depends on.

use uptake_analytics::Measure::{self, Calls, ErrorRate, P50, P95, P99, Users};
use uptake_analytics::explore::changes::{Comparison, Comparisons, around_changes};
use uptake_analytics::explore::errors::dated_error_groups;
use uptake_analytics::explore::tools::{Dependency, dependencies, describe_tool};
use uptake_query::{Dimension, QueryError};

use super::overview::{error_rate_chart, latency_chart};
use super::start::start_compared_view;
use super::{answer, errors};
use crate::view::Unit::*;
use crate::view::{
    Breakdown, Column, Field, Layout, Page, PageRequest, Table, View, calls_chart, field,
    figures_by_period, share, styled_as, weigh_figures,
};

/// The two columns of a measure before and after a change.
fn before_and_after(measure: Measure, heading: &str) -> [Column<Comparison>; 2] {
    let name = measure.name();
    let before =
        Field::new(&format!("{name}_before"), move |row: &Comparison| measure.value(&row.before));
    let after =
        Field::new(&format!("{name}_after"), move |row: &Comparison| measure.value(&row.after));
    [
        styled_as(measure, before)
            .headed(heading)
            .link_by("from", field!(Comparison.from))
            .link_by("to", field!(Comparison.time)),
        styled_as(measure, after)
            .headed("after")
            .link_by("from", field!(Comparison.time))
            .link_by("to", field!(Comparison.to)),
    ]
}

/// These rows split the calls by time and not by version, which hides a canary. They are kept for the
/// programs that read them.
fn changes_table(Comparisons { latest, total }: Comparisons) -> Table<Comparison> {
    let mut about = String::from(
        "A change is a release, or a new description or schema of the tool. Each row compares up to 7 days \
         before it with as long after it, and stops at the next change. The rows go by time and not by version, so \
         they hide a canary. The Releases page does not.",
    );
    if total > latest.len() {
        about += &format!(" These are the latest {} of {total}.", latest.len());
    }
    let no_changes = "No change in this range. Choose All to see earlier ones. Uptake reads releases from \
                      service.version, and descriptions from the server's tool list.";
    Table::new("changes", "Before and after each change", latest)
        .columns([
            Prose.of(field!(Comparison.change), "Change"),
            Text.of(field!(Comparison.environment), "Environment").beside(),
            Time.of(field!(Comparison.time), "First seen").below(),
            Column::hidden(field!(Comparison.server)),
            Milliseconds.of(field!(Comparison.compared_ms), "Each side").unlinked(),
        ])
        .columns(before_and_after(Calls, "Calls before"))
        .columns(before_and_after(ErrorRate, "Error rate before"))
        .columns(before_and_after(P95, "p95 before"))
        .rows_are_about([field!(Comparison.server), field!(Comparison.environment)])
        .about(about)
        .if_empty(no_changes)
        .wide()
}

fn dependencies_table(rows: Vec<Dependency>) -> Table<Dependency> {
    Table::new("dependencies", "Downstream", rows)
        .columns([
            Name.of(field!(Dependency.dependency), "Dependency"),
            styled_as(Calls, field!(Dependency.calls)),
            Milliseconds.of(field!(Dependency.mean_ms), "Mean time"),
            Count.of(field!(Dependency.errors), "Errors caused").link_by("failed_dependency", field!(Dependency.dependency)),
        ])
        .rows_are_about([field!(Dependency.dependency)])
        .with_bars(field!(Dependency.calls))
        .if_empty("No outgoing request was seen in these calls. Instrument the server's HTTP and database clients to see them.")
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let name = request.subject()?;
    let selection = &request.selection;
    let (mut view, totals) =
        start_compared_view(request, &[Calls, Users, ErrorRate, P50, P95, P99]).await?;
    view.title = name.into();
    view.lead = describe_tool(selection, name);
    if totals.calls_with_duration < totals.calls {
        let have = share(Some(totals.calls_with_duration as f64 / totals.calls as f64));
        view.notes.push(format!(
            "Only {have} of calls have a duration. To fix that, put a span around the tool's handler, or run the \
             server behind `uptake wrap` or `uptake proxy`."
        ));
    }

    let clients = Breakdown {
        id: "clients",
        title: "Clients",
        by: &[Dimension::Client, Dimension::Audience],
        measures: &[Calls, ErrorRate, Users],
    };
    let versions = Breakdown {
        id: "versions",
        title: "Server versions",
        by: &[Dimension::ServerVersion],
        measures: &[Calls, ErrorRate, P95],
    };
    let changes = async {
        match request.layout != Layout::Html || request.params.get("table") == Some("changes") {
            true => around_changes(selection, name, request.now).await.map(Some),
            false => Ok(None),
        }
    };
    let (periods, versions, changes, dependencies, clients, failures) = futures::try_join!(
        figures_by_period(request, &[P50, P95, P99]),
        versions.table(request),
        changes,
        dependencies(selection),
        clients.table(request),
        dated_error_groups(selection),
    )?;
    weigh_figures(request, &mut view, &periods).await?;
    view.say(answer::on_use(&view, &totals));
    view.say(clients.driver());
    view.say(answer::on_errors(&view, &totals));
    view.add(calls_chart(request, &periods));
    view.add(latency_chart(request, &periods, &totals));
    view.add(error_rate_chart(request, &periods));
    view.add(versions);
    view.tables.extend(changes.map(|changes| changes_table(changes).into()));
    let of_change =
        request.params.main().keeping(|name, _| name != "tool").with("change", &format!("={name}"));
    view.links.push(("Judge its latest description", request.link(Page::Releases, &of_change)));
    view.add(dependencies_table(dependencies));
    view.add(clients);
    view.add(errors::table(request, "errors", "Errors", failures));
    Ok(view)
}
