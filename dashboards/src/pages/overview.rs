//! Are we growing, who uses us, what is failing, and can we move on?

use uptake_analytics::{Dimension, Record, notes_on_coverage};
use uptake_schemas::exact_percent;

use super::{Viewed, readiness};
use crate::chart::Series;
use crate::view::{PageRequest, Table, breakdown, calls_over_time, figure};

const ERRORS: [Series; 1] = [Series { name: "", class: "bad" }];
pub(super) const PLAIN: [Series; 1] = [Series { name: "", class: "ok" }];

pub(super) fn error_rate_chart(request: &PageRequest, periods: &[Record]) -> Table {
    let limit = request.thresholds().error_rate;
    let columns = [figure("error_rate").against(limit), figure("errors"), figure("calls")];
    Table::chart(request, ("error_rate_over_time", "Error rate per"), periods, &ERRORS, columns)
        .about(format!("The dashed line is the limit, {}.", exact_percent(limit)))
}

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let figures = ["calls", "users", "tenants", "error_rate", "write_share", "p95_ms"];
    request
        .selection
        .fold(&[Dimension::Tool, Dimension::Client, Dimension::Audience], &figures)
        .await?;
    let (mut view, totals) = request.begin(&figures).await?;
    request.compare(&mut view).await?;
    view.title = match (&request.filter.server, &request.snapshot.servers()[..]) {
        (Some(server), _) | (None, [server]) => server.clone(),
        (None, _) => "All servers".into(),
    };
    // The gate looks further back than the page, so it may meet a damaged file that the page does not.
    view.gate = Some(match readiness::gate(request).await {
        Err(error) if error.damage().is_some() => {
            request.snapshot.suspect(&error);
            Err(error.to_string())
        }
        gate => gate?,
    });
    request.note_unreal(&mut view, totals.calls).await?;
    view.notes.extend(notes_on_coverage(&totals));
    view.notes.extend(request.selection.notes_on_rows_apart().await?);

    let (calls, periods) = calls_over_time(request, &["users"]).await?;
    let users = Table::chart(
        request,
        ("users_over_time", "Active users per"),
        &periods,
        &PLAIN,
        [figure("users")],
    );
    let users = if totals.users == Some(0) {
        users.withheld("It takes user.id on the calls.")
    } else {
        users
    };
    view.tables = vec![
        calls.wide(),
        breakdown(
            request,
            ("tools", "Tools"),
            &[Dimension::Tool],
            &["calls", "error_rate", "p95_ms"],
        )
        .await?,
        breakdown(
            request,
            ("clients", "Clients"),
            &[Dimension::Client, Dimension::Audience],
            &["calls", "share", "users"],
        )
        .await?,
        users,
        error_rate_chart(request, &periods),
        super::errors::groups(
            request,
            ("errors", "What fails most"),
            &request.selection.error_groups().await?,
        )
        .showing(5),
    ];
    Ok(view)
}
