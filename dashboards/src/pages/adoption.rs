//! Who uses the server, whether they come back, and how widely use is spread.

use chrono::Days;
use serde_json::json;
use uptake_analytics::{Dimension, QueryError, Record, record};

use super::Viewed;
use super::overview::PLAIN;
use crate::chart::Series;
use crate::view::Unit::*;
use crate::view::{PageRequest, Table, breakdown, figure, known};

const NO_USERS: &str = "It takes user.id on the calls.";
const NEWNESS: [Series; 2] =
    [Series { name: "Returning", class: "ok" }, Series { name: "New", class: "write" }];

/// Why new users cannot be told from returning ones, if they cannot.
fn first_calls_unknown(request: &PageRequest) -> Option<String> {
    let day = request.snapshot.calls_expired_before()?.utc_day();
    Some(format!(
        "The calls before {day} have expired, so a user's first call is unknown. New users, returning users and retention are withheld."
    ))
}

/// New and returning users, or all users where those cannot be told apart.
async fn users_over_time(request: &PageRequest<'_>) -> Result<Table, QueryError> {
    let (unit, name) = (request.periods().0, ("users_over_time", "Users per"));
    let mut columns = vec![
        Count.of("returning_users", "Returning").by("first_to", "period_start"),
        Count.of("new_users", "New").by("first_from", "period_start"),
    ];
    if first_calls_unknown(request).is_none() {
        return Ok(Table::chart(
            request,
            name,
            &request.selection.newcomers_by(unit).await?,
            &NEWNESS,
            columns,
        ));
    }
    let rows = request.selection.showing(&["users"]).by(&[unit]).await?;
    let unknown = || record(json!({"returning_users": null, "new_users": null}));
    let rows =
        Vec::from_iter(rows.iter().map(|row| known(row).into_iter().chain(unknown()).collect()));
    columns.insert(0, figure("users"));
    Ok(Table::chart(request, name, &rows, &PLAIN, columns))
}

async fn retention(request: &PageRequest<'_>) -> Result<Table, QueryError> {
    let cohorts =
        request.selection.cohorts(request.snapshot.calendar.day_of(request.end())).await?;
    let later = cohorts.iter().map(|it| it.retained.len()).max().unwrap_or(0);
    let rows = cohorts.iter().map(|cohort| {
        let mut row = record(json!({"cohort": cohort.week, "users": cohort.users}));
        row.extend(
            (1..).zip(&cohort.retained).map(|(week, share)| (format!("week_{week}"), json!(share))),
        );
        row.extend((0..=later + 1).map(|week| {
            (format!("start_{week}"), json!(cohort.week + Days::new(7 * week as u64)))
        }));
        row
    });
    let column = |week: usize| {
        let column = if week == 0 {
            Count.of("users", "Users")
        } else {
            Heat.of(&format!("week_{week}"), &format!("+{week}"))
        };
        let column = column.by("first_from", "start_0").by("first_to", "start_1");
        column.by("from", &format!("start_{week}")).by("to", &format!("start_{}", week + 1))
    };
    Ok(Table::new("retention", "Retention", rows)
        .columns([Text.of("cohort", "First week")].into_iter().chain((0..=later).map(column)))
        .about("Of the users whose first call was in one week, the share that called in each whole week after it. These are the 10 weeks up to the end of the range.")
        .if_empty(first_calls_unknown(request).unwrap_or("It takes user.id on the calls, and a whole week of them.".into()))
        .wide())
}

async fn active(request: &PageRequest<'_>) -> Result<Table, QueryError> {
    let rows = request.selection.active(request.now).await?.into_iter().map(|active| {
        let (end, mut row) = (active.last_day + Days::new(1), record(&active));
        let period = if active.days == 1 {
            active.last_day.to_string()
        } else {
            format!("{} days to {}", active.days, active.last_day)
        };
        let to = request.filter.to.map_or(json!(end), |to| json!(to.to_utc()));
        row.extend(record(
            json!({"period": period, "from": end - Days::new(active.days), "to": to}),
        ));
        row
    });
    Ok(Table::new("active", "Active", rows)
        .columns([Text.of("period", "In"), figure("users"), figure("tenants"), figure("sessions")])
        .scope(&["from", "to"]))
}

async fn breadth(request: &PageRequest<'_>) -> Result<Table, QueryError> {
    let breadth = request.selection.breadth().await?;
    let rows = [
        ("Top user", breadth.top_user, "user"),
        ("Top 10 users", breadth.top_10_users, "10_users"),
        ("Top tenant", breadth.top_tenant, "tenant"),
        ("Top tool", breadth.top_tool, "tool"),
    ];
    let rows = rows.map(|(name, share, top)| json!({"name": name, "share": share, "top": top}));
    Ok(Table::new("breadth", "Breadth", rows)
        .columns([Name.of("name", "Made by"), Share.of("share", "Share of all calls")])
        .scope(&["top"])
        .barred("share"))
}

pub(super) async fn segments(
    request: &PageRequest<'_>,
    users: Option<u64>,
) -> Result<Table, QueryError> {
    Ok(Table::new("segments", "Segments", request.selection.segments(users).await?)
        .columns([
            Name.of("label", "Label"),
            Text.of("segment", "Segment").beside(),
            Share.of("call_share", "Share of calls"),
            Count.of("users", "Users"),
            Share.of("user_share", "Share of users"),
        ])
        .scope(&["segment", "label"])
        .barred("call_share")
        .if_empty("Label users or tenants with a [segments.NAME] table in the plan, from an attribute or a CSV file.")
        .showing(24))
}

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let ((mut view, totals), selection) =
        (request.begin(&["users", "tenants", "sessions"]).await?, &request.selection);
    request.compare(&mut view).await?;
    request.note_unreal(&mut view, totals.calls).await?;
    view.note_lack((totals.calls_with_user, totals.calls), "a user", "user.id");
    if totals.tenants == Some(0) {
        view.note_lack((0, totals.calls), "a tenant", "tenant.id");
    }
    view.notes.extend(first_calls_unknown(request).filter(|_| totals.users > Some(0)));
    // With no start to the range, everyone is new.
    if let Some(from) = request.filter.from {
        let from = from.to_utc().to_rfc3339();
        if first_calls_unknown(request).is_none() && (totals.users > Some(0) || totals.calls == 0) {
            view.figures.extend(selection.newcomers().await?);
        }
        let new = Count.of("new_users", "New users").only("first_from", &from);
        view.tiles.splice(
            1..1,
            [new, Count.of("returning_users", "Returning users").only("first_to", &from)],
        );
    }

    let unit = request.periods().0;
    let users = users_over_time(request).await?;
    let periods: Vec<Record> =
        selection.showing(&["tenants"]).by(&[unit]).await?.iter().map(known).collect();
    let tenants = Table::chart(
        request,
        ("tenants_over_time", "Tenants per"),
        &periods,
        &PLAIN,
        [figure("tenants")],
    );
    let [has_users, has_tenants] = [totals.users, totals.tenants].map(|it| it > Some(0));
    let unless = |is_there: bool, table: Table, text: &str| {
        if is_there { table } else { table.withheld(text) }
    };
    let no_tenants = "It takes tenant.id on the calls.";
    let by_tenant = breakdown(
        request,
        ("tenants", "Tenants"),
        &[Dimension::Tenant],
        &["calls", "users", "error_rate"],
    )
    .await?;
    let by_user = breakdown(
        request,
        ("users", "Users"),
        &[Dimension::User],
        &["calls", "sessions", "error_rate"],
    )
    .await?;
    view.tables = vec![
        unless(has_users, users, NO_USERS),
        unless(has_tenants, tenants, no_tenants),
        retention(request).await?,
        unless(has_tenants, by_tenant, no_tenants),
        unless(has_users, by_user, NO_USERS),
        unless(
            has_users || has_tenants || totals.sessions > Some(0),
            active(request).await?,
            NO_USERS,
        ),
        breadth(request).await?,
        segments(request, totals.users).await?.wide(),
    ];
    Ok(view)
}
