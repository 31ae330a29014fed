//! The overview: what needs attention, is use growing, who calls, what fails, and is the next stage earned?

use uptake_analytics::Measure::{
    Calls, ErrorRate, Errors, P50, P95, P99, Share, Tenants, Users, WriteShare,
};
use uptake_analytics::explore::ByPeriod;
use uptake_analytics::explore::errors::error_groups;
use uptake_analytics::explore::quality::unjudged_calls;
use uptake_analytics::{Figures, notes_on_coverage, notes_on_excluded_rows};

use uptake_query::{Dimension, Period, QueryError};
use uptake_schemas::exact_percent;

use super::start::{note_unjudged_calls, start_compared_view};
use super::{answer, errors, findings, readiness};
use crate::view::chart::Series;
use crate::view::{
    Breakdown, Page, PageRequest, Table, View, calls_chart, figures_by_period, measure_column,
    weigh_figures,
};

const ERRORS: [Series; 1] = [Series { name: "", class: "bad" }];
const LATENCIES: [Series; 2] =
    [Series { name: "p95", class: "ok" }, Series { name: "p50", class: "teal" }];
/// The one series of a chart that needs no legend.
pub(super) const PLAIN: [Series; 1] = [Series { name: "", class: "ok" }];
pub(super) const NO_USERS: &str = "To count users, set the user.id attribute on your spans.";

pub(super) fn error_rate_chart(
    request: &PageRequest,
    periods: &[ByPeriod<Figures>],
) -> Table<Period> {
    let limit = request.snapshot.thresholds().error_rate;
    let columns =
        [measure_column(ErrorRate).against(limit), measure_column(Errors), measure_column(Calls)];
    Table::chart(request, "error_rate_over_time", "Error rate per", periods, &ERRORS, columns)
        .about(format!("The dotted line is the gate's limit, {}.", exact_percent(limit)))
}

/// `periods` must have their percentiles.
pub(super) fn latency_chart(
    request: &PageRequest,
    periods: &[ByPeriod<Figures>],
    totals: &Figures,
) -> Table<Period> {
    Table::chart(
        request,
        "latency_over_time",
        "Latency per",
        periods,
        &LATENCIES,
        [P95, P50, P99].map(measure_column),
    )
    .withheld_if(totals.calls_with_duration == 0, "No call in this range has a duration.")
}

/// The gate and the findings look further back than the page, so they may meet a damaged file that the page
/// does not. The inner error then says so.
fn unless_damaged<T>(
    request: &PageRequest,
    result: Result<T, QueryError>,
) -> Result<Result<T, String>, QueryError> {
    match result {
        Err(error) if error.damage().is_some() => {
            request.snapshot.suspect(&error);
            Ok(Err(error.to_string()))
        }
        result => result.map(Ok),
    }
}

/// The tiles and the notes.
async fn headline(request: &PageRequest<'_>) -> Result<(View, Figures), QueryError> {
    let measures = [Calls, Users, Tenants, ErrorRate, WriteShare, P95];
    let ((mut view, totals), on_excluded_rows, unjudged) = futures::try_join!(
        start_compared_view(request, &measures),
        notes_on_excluded_rows(&request.selection),
        unjudged_calls(&request.selection),
    )?;
    view.title = match (&request.filter.server, &request.snapshot.servers()[..]) {
        (Some(server), _) | (None, [server]) => server.clone(),
        (None, _) => "All servers".into(),
    };
    note_unjudged_calls(request, &mut view, &unjudged, totals.calls);
    view.notes.extend(notes_on_coverage(&totals));
    view.notes.extend(on_excluded_rows);
    Ok((view, totals))
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let tools = Breakdown {
        id: "tools",
        title: "Tools",
        by: &[Dimension::Tool],
        measures: &[Calls, ErrorRate, P95],
    };
    let clients = Breakdown {
        id: "clients",
        title: "Clients",
        by: &[Dimension::Client, Dimension::Audience],
        measures: &[Calls, Share, Users],
    };
    let gate =
        async { unless_damaged(request, readiness::gate(request).await).map(Result::flatten) };
    let defers_findings = findings::are_deferred(request);
    let found = async {
        match request.params.get("table") {
            Some(_) => Ok(None),
            None if defers_findings => Ok(None),
            None => unless_damaged(request, findings::findings(request).await).map(Some),
        }
    };
    let (gate, (mut view, totals), found, periods, tools, clients, failures) = futures::try_join!(
        gate,
        headline(request),
        found,
        figures_by_period(request, &[Users]),
        tools.table(request),
        clients.table(request),
        error_groups(&request.selection),
    )?;
    weigh_figures(request, &mut view, &periods).await?;
    view.say(answer::on_use(&view, &totals));
    view.say(clients.driver());
    view.say(answer::on_errors(&view, &totals));
    view.gate = Some(gate);
    view.deferred_findings = defers_findings
        .then(|| request.link(Page::Findings, &request.params.main().with("show", "first")));
    match found {
        Some(Err(reason)) => view.notes.push(format!("Findings cannot be searched for: {reason}.")),
        found => view.findings = found.and_then(Result::ok),
    }
    let users = Table::chart(
        request,
        "users_over_time",
        "Active users per",
        &periods,
        &PLAIN,
        [measure_column(Users)],
    );
    view.add(calls_chart(request, &periods));
    view.add(tools);
    view.add(clients);
    view.add(users.withheld_if(totals.users == Some(0), NO_USERS));
    view.add(error_rate_chart(request, &periods));
    view.add(errors::table(request, "errors", "What fails most", failures).showing(5));
    Ok(view)
}
