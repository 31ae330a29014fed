//! The overview: is use growing, who calls, what fails, and is the next stage earned?

use uptake_analytics::Measure::{Calls, ErrorRate, Errors, P95, Share, Tenants, Users, WriteShare};
use uptake_analytics::explore::ByPeriod;
use uptake_analytics::explore::errors::error_groups;
use uptake_analytics::{Figures, notes_on_coverage, notes_on_excluded_rows};
use uptake_gates::Gate;
use uptake_query::{Dimension, Period, QueryError};
use uptake_schemas::exact_percent;

use super::start::{note_unjudged_calls, start_compared_view};
use super::{errors, readiness};
use crate::view::chart::Series;
use crate::view::{
    Breakdown, PageRequest, Table, View, calls_chart, figures_by_period, measure_column,
};

const ERRORS: [Series; 1] = [Series { name: "", class: "bad" }];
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
        .about(format!("The dashed line is the gate's limit, {}.", exact_percent(limit)))
}

/// The gate, or why there is none.
async fn gate(request: &PageRequest<'_>) -> Result<Result<Gate, String>, QueryError> {
    // The gate looks further back than the page, so it may meet a damaged file that the page does not.
    match readiness::gate(request).await {
        Err(error) if error.damage().is_some() => {
            request.snapshot.suspect(&error);
            Ok(Err(error.to_string()))
        }
        gate => gate,
    }
}

/// The tiles and the notes.
async fn headline(request: &PageRequest<'_>) -> Result<(View, Figures), QueryError> {
    let measures = [Calls, Users, Tenants, ErrorRate, WriteShare, P95];
    let (mut view, totals) = start_compared_view(request, &measures).await?;
    view.title = match (&request.filter.server, &request.snapshot.servers()[..]) {
        (Some(server), _) | (None, [server]) => server.clone(),
        (None, _) => "All servers".into(),
    };
    note_unjudged_calls(request, &mut view, totals.calls).await?;
    view.notes.extend(notes_on_coverage(&totals));
    view.notes.extend(notes_on_excluded_rows(&request.selection).await?);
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
    let ((mut view, totals), gate, periods, tools, clients, failures) = futures::try_join!(
        headline(request),
        gate(request),
        figures_by_period(request, &[Users]),
        tools.table(request),
        clients.table(request),
        error_groups(&request.selection),
    )?;
    view.gate = Some(gate);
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
