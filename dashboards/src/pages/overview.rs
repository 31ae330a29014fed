//! Are we growing, who uses us, what is failing, and can we move on?

use uptake_analytics::{Key, Record, notes_on_coverage};
use uptake_schemas::exact_percent;

use super::{Viewed, readiness};
use crate::chart::Series;
use crate::view::{Asked, Table, breakdown, calls_over_time, figure};

const ERRORS: [Series; 1] = [Series { name: "", class: "bad" }];
pub(super) const PLAIN: [Series; 1] = [Series { name: "", class: "ok" }];

pub(super) fn error_rate_chart(asked: &Asked, periods: &[Record]) -> Table {
    let limit = asked.thresholds().error_rate;
    let columns = [figure("error_rate").against(limit), figure("errors"), figure("calls")];
    Table::chart(asked, ("error_rate_over_time", "Error rate per"), periods, &ERRORS, columns)
        .about(format!("The dashed line is the limit, {}.", exact_percent(limit)))
}

pub(super) async fn view(asked: &Asked<'_>) -> Viewed {
    let figures = ["calls", "users", "tenants", "error_rate", "write_share", "p95_ms"];
    asked.selection.fold(&[Key::Tool, Key::Client, Key::Audience], &figures).await?;
    let (mut view, totals) = asked.begin(&figures).await?;
    asked.compare(&mut view).await?;
    view.title = match (&asked.filter.server, &asked.snapshot.servers()[..]) {
        (Some(server), _) | (None, [server]) => server.clone(),
        (None, _) => "All servers".into(),
    };
    // The gate looks further back than the page, so it may meet a damaged file that the page does not.
    view.gate = Some(match readiness::gate(asked).await {
        Err(error) if error.damage().is_some() => {
            asked.snapshot.suspect(&error);
            Err(error.to_string())
        }
        gate => gate?,
    });
    asked.note_unreal(&mut view, totals.calls).await?;
    view.notes.extend(notes_on_coverage(&totals));
    view.notes.extend(asked.selection.notes_on_rows_apart().await?);

    let (calls, periods) = calls_over_time(asked, &["users"]).await?;
    let users = Table::chart(
        asked,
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
        breakdown(asked, ("tools", "Tools"), &[Key::Tool], &["calls", "error_rate", "p95_ms"])
            .await?,
        breakdown(
            asked,
            ("clients", "Clients"),
            &[Key::Client, Key::Audience],
            &["calls", "share", "users"],
        )
        .await?,
        users,
        error_rate_chart(asked, &periods),
        super::errors::groups(
            asked,
            ("errors", "What fails most"),
            &asked.selection.error_groups().await?,
        )
        .showing(5),
    ];
    Ok(view)
}
