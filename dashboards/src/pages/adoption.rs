//! Who uses the server, whether they come back, and how widely use is spread.

use chrono::Days;
use serde_json::json;
use uptake_analytics::Measure::{Calls, ErrorRate, Sessions, Tenants, Users};
use uptake_analytics::explore::adoption::{Arrivals, NewAndReturning, new_and_returning};
use uptake_analytics::explore::quality::unjudged_calls;
use uptake_analytics::{
    Active, CallerTotals, Cohort, Figures, SegmentRow, active_callers, breadth_of, cohorts_of,
    segments_of,
};
use uptake_query::{Dimension, Period, QueryError};
use uptake_schemas::{count, plural};

use super::overview::{NO_USERS, PLAIN};
use super::start::{note_unjudged_calls, start_compared_view};
use crate::view::Unit::*;
use crate::view::chart::Series;
use crate::view::{
    Breakdown, Field, PageRequest, Table, View, field, figures_by_period, measure_column,
    styled_as, tiles,
};

const NO_TENANTS: &str = "To count tenants, set the tenant.id attribute on your spans.";
const NEW_AND_RETURNING: [Series; 2] =
    [Series { name: "Returning", class: "ok" }, Series { name: "New", class: "write" }];

/// Why new users cannot be told from returning ones, if they cannot.
fn first_calls_unknown(request: &PageRequest) -> Option<String> {
    let day = request.snapshot.calls_expired_before()?.utc_day();
    Some(format!(
        "The calls before {day} have expired, so a user's first call is unknown. New users, returning \
         users and retention are withheld."
    ))
}

/// The chart of new and returning users, or of all users where those cannot be told apart.
async fn users_chart(
    request: &PageRequest<'_>,
    arrivals: Option<&Arrivals>,
) -> Result<Table<Period>, QueryError> {
    const ID: &str = "users_over_time";
    let Some(arrivals) = arrivals else {
        let unknown =
            |name, heading| Count.of(Field::new(name, |_: &Figures| None::<u64>), heading);
        let columns = [
            measure_column(Users),
            unknown("returning_users", "Returning").link_by_period("first_to"),
            unknown("new_users", "New").link_by_period("first_from"),
        ];
        let periods = figures_by_period(request, &[Users]).await?;
        return Ok(Table::chart(request, ID, "Users per", &periods, &PLAIN, columns));
    };
    let columns = [
        Count.of(field!(NewAndReturning.returning_users), "Returning").link_by_period("first_to"),
        Count.of(field!(NewAndReturning.new_users), "New").link_by_period("first_from"),
    ];
    Ok(Table::chart(request, ID, "Users per", &arrivals.by_period, &NEW_AND_RETURNING, columns))
}

async fn retention(request: &PageRequest<'_>) -> Result<Table<Cohort>, QueryError> {
    let cohorts =
        cohorts_of(&request.selection, request.snapshot.calendar.day_of(request.end())).await?;
    let later_weeks = cohorts.iter().map(|cohort| cohort.retained.len()).max().unwrap_or(0);
    let monday = |week: usize| {
        Field::new("monday", move |cohort: &Cohort| cohort.week + Days::new(7 * week as u64))
    };
    let column = |week: usize| {
        let retained = move |cohort: &Cohort| cohort.retained.get(week - 1).copied();
        let column = match week {
            0 => Count.of(field!(Cohort.users), "Users"),
            _ => Heat.of(Field::new(&format!("week_{week}"), retained), &format!("+{week}")),
        };
        let of_cohort = column.link_by("first_from", monday(0)).link_by("first_to", monday(1));
        of_cohort.link_by("from", monday(week)).link_by("to", monday(week + 1))
    };
    let about = "Each row is the users whose first call was in one week. The columns show the share of them \
                 who called again 1, 2, 3 and more weeks later. The rows are the last 10 weeks of the range.";
    let no_cohorts =
        "Retention needs the user.id attribute on your spans, and a whole week of calls.";
    Ok(Table::new("retention", "Retention", cohorts)
        .columns([Text.of(Field::new("cohort", |cohort: &Cohort| cohort.week), "First week")])
        .columns((0..=later_weeks).map(column))
        .about(about)
        .if_empty(first_calls_unknown(request).unwrap_or(no_cohorts.into()))
        .wide())
}

async fn active(request: &PageRequest<'_>, totals: &Figures) -> Result<Table<Active>, QueryError> {
    let period = |active: &Active| match active.days {
        1 => active.last_day.to_string(),
        days => format!("{days} days to {}", active.last_day),
    };
    let range_end = request.filter.to.map(|to| json!(to.to_utc()));
    let from = |active: &Active| active.last_day + Days::new(1) - Days::new(active.days);
    let to =
        move |active: &Active| range_end.clone().unwrap_or(json!(active.last_day + Days::new(1)));
    let rows = active_callers(&request.selection, totals, request.now).await?;
    Ok(Table::new("active", "Active", rows)
        .columns([
            Text.of(Field::new("period", period), "In"),
            styled_as(Users, Field::new("users", |active: &Active| active.distinct.users)),
            styled_as(Tenants, Field::new("tenants", |active: &Active| active.distinct.tenants)),
            styled_as(Sessions, Field::new("sessions", |active: &Active| active.distinct.sessions)),
        ])
        .rows_are_about([Field::new("from", from), Field::new("to", to)]))
}

/// The share of all calls that the busiest user, tenant or tool has.
struct TopShare {
    name: &'static str,
    share: Option<f64>,
    /// The value of the `top` filter that leaves those calls.
    top: &'static str,
}

async fn breadth(callers: &CallerTotals<'_>) -> Result<Table<TopShare>, QueryError> {
    let breadth = breadth_of(callers).await?;
    let rows = [
        TopShare { name: "Top user", share: breadth.top_user, top: "user" },
        TopShare { name: "Top 10 users", share: breadth.top_10_users, top: "10_users" },
        TopShare { name: "Top tenant", share: breadth.top_tenant, top: "tenant" },
        TopShare { name: "Top tool", share: breadth.top_tool, top: "tool" },
    ];
    Ok(Table::new("breadth", "Breadth", rows)
        .columns([
            Name.of(field!(TopShare.name), "Made by"),
            Share.of(field!(TopShare.share), "Share of all calls"),
        ])
        .rows_are_about([field!(TopShare.top)])
        .with_bars(field!(TopShare.share))
        .about("High shares mean that a few callers or one tool carry the traffic."))
}

/// `users` is the number of all selected users.
pub(super) async fn segments(
    request: &PageRequest<'_>,
    users: Option<u64>,
) -> Result<Table<SegmentRow>, QueryError> {
    let no_segments = "To compare groups of users or tenants, such as free and paid, add a [segments.NAME] table \
                       to the plan. Its labels come from an attribute or a CSV file.";
    Ok(Table::new("segments", "Segments", segments_of(&request.selection, users).await?)
        .columns([
            Name.of(field!(SegmentRow.label), "Label"),
            Text.of(field!(SegmentRow.segment), "Segment").beside(),
            Share.of(field!(SegmentRow.call_share), "Share of calls"),
            Count.of(field!(SegmentRow.users), "Users"),
            Share.of(field!(SegmentRow.user_share), "Share of users"),
        ])
        .rows_are_about([field!(SegmentRow.segment), field!(SegmentRow.label)])
        .with_bars(field!(SegmentRow.call_share))
        .if_empty(no_segments)
        .showing(24))
}

/// Adds the tiles of new and returning users. With no start to the range, everyone would be new.
fn add_new_user_tiles(
    request: &PageRequest,
    view: &mut View,
    totals: &Figures,
    arrivals: Option<&Arrivals>,
) {
    let Some(from) = request.filter.from.map(|from| from.to_utc().to_rfc3339()) else { return };
    let users =
        arrivals.map(|it| &it.total).filter(|_| totals.users > Some(0) || totals.calls == 0);
    let columns = [
        Count.of(field!(NewAndReturning.new_users), "New users").link_only("first_from", &from),
        Count
            .of(field!(NewAndReturning.returning_users), "Returning users")
            .link_only("first_to", &from),
    ];
    view.tiles.splice(1..1, tiles(columns, users, None));
}

fn answer(
    request: &PageRequest,
    view: &View,
    totals: &Figures,
    arrivals: Option<&Arrivals>,
) -> Option<String> {
    let Some(users) = totals.users.filter(|&users| users > 0) else {
        return (totals.calls > 0)
            .then(|| "No call names its user, so adoption is unknown.".into());
    };
    let new =
        arrivals.filter(|_| request.filter.from.is_some()).map(|it| match it.total.new_users {
            0 => " None was new.".into(),
            1 => " One was new.".into(),
            new => format!(" {} were new.", count(new)),
        });
    Some(format!(
        "{} called{}.{}",
        plural(users, "user"),
        view.trend_of(Users),
        new.unwrap_or_default()
    ))
}

async fn arrivals(request: &PageRequest<'_>) -> Result<Option<Arrivals>, QueryError> {
    if first_calls_unknown(request).is_some() {
        return Ok(None);
    }
    new_and_returning(&request.selection, request.unit()).await.map(Some)
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let tenants = Breakdown {
        id: "tenants",
        title: "Tenants",
        by: &[Dimension::Tenant],
        measures: &[Calls, Users, ErrorRate],
    };
    let users = Breakdown {
        id: "users",
        title: "Users",
        by: &[Dimension::User],
        measures: &[Calls, Sessions, ErrorRate],
    };
    // Each query holds many ids, so only a few run at once.
    let of_callers = async {
        let callers = CallerTotals::of(&request.selection).await?;
        futures::try_join!(
            tenants.table_of_callers(request, &callers),
            users.table_of_callers(request, &callers),
            breadth(&callers),
            retention(request),
        )
    };
    let of_totals = async {
        let ((view, totals), arrivals) = futures::try_join!(
            start_compared_view(request, &[Users, Tenants, Sessions]),
            arrivals(request),
        )?;
        let tables = futures::try_join!(
            active(request, &totals),
            segments(request, totals.users),
            figures_by_period(request, &[Tenants]),
        )?;
        Ok((view, totals, arrivals, tables))
    };
    let (of_callers, of_totals) = futures::try_join!(of_callers, of_totals)?;
    let (tenants, users, breadth, retention) = of_callers;
    let (mut view, totals, arrivals, (active, segments, periods)) = of_totals;

    let [has_users, has_tenants, has_sessions] =
        [totals.users, totals.tenants, totals.sessions].map(|count| count > Some(0));
    note_unjudged_calls(
        request,
        &mut view,
        &unjudged_calls(&request.selection).await?,
        totals.calls,
    );
    view.note_missing(totals.calls_with_user, totals.calls, "a user", "user.id");
    if !has_tenants {
        view.note_missing(0, totals.calls, "a tenant", "tenant.id");
    }
    view.notes.extend(first_calls_unknown(request).filter(|_| has_users));
    add_new_user_tiles(request, &mut view, &totals, arrivals.as_ref());

    view.say(answer(request, &view, &totals, arrivals.as_ref()));
    let tenants_chart = Table::chart(
        request,
        "tenants_over_time",
        "Tenants per",
        &periods,
        &PLAIN,
        [measure_column(Tenants)],
    );
    view.add(users_chart(request, arrivals.as_ref()).await?.withheld_if(!has_users, NO_USERS));
    view.add(tenants_chart.withheld_if(!has_tenants, NO_TENANTS));
    view.add(retention);
    view.add(tenants.withheld_if(!has_tenants, NO_TENANTS));
    view.add(users.withheld_if(!has_users, NO_USERS));
    view.add(active.withheld_if(!(has_users || has_tenants || has_sessions), NO_USERS));
    view.add(breadth);
    view.add(segments.wide());
    Ok(view)
}
