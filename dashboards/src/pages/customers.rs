//! Every customer, with those that need attention first.

use itertools::Itertools;
use uptake_analytics::Measure::{Calls, ErrorRate, Users};
use uptake_analytics::explore::customers::{Customer, MAX_CUSTOMERS, customers};
use uptake_findings::CustomerState;
use uptake_query::QueryError;
use uptake_schemas::{count, plural};

use crate::view::Unit::*;
use crate::view::{Column, Field, Page, PageRequest, Table, View, field, styled_as, tiles};

fn table(rows: Vec<Customer>, has_deprecated: bool) -> Table<Customer> {
    let error_rate = |row: &Customer| (row.calls > 0).then(|| row.errors as f64 / row.calls as f64);
    let change = |row: &Customer| {
        Some(row.last_week as f64 / row.week_before.filter(|&calls| calls > 0)? as f64 - 1.0)
    };
    let deprecated = Count.of(field!(Customer.deprecated), "Deprecated tools").unlinked();
    Table::new("customers", "Tenants", rows)
        .columns([
            Name.of(field!(Customer.tenant), "Tenant").link_to_own(Page::Tenant),
            State.of(field!(Customer.state), "State"),
            styled_as(Calls, field!(Customer.calls)),
            Change.of(Field::new("change", change), "Week on week").unlinked(),
            styled_as(Users, field!(Customer.users)),
            styled_as(ErrorRate, Field::new("error_rate", error_rate)),
            if has_deprecated { deprecated } else { deprecated.hide() },
            Time.of(field!(Customer.last_call), "Last call"),
            Time.of(field!(Customer.first_call), "First call").hide(),
            Column::hidden(field!(Customer.errors)),
            Column::hidden(field!(Customer.last_week)),
            Column::hidden(field!(Customer.week_before)),
        ])
        .rows_are_about([field!(Customer.tenant)])
        .with_bars(field!(Customer.calls))
        .about("Each tenant's state compares it with its own past, whatever the filters. With several servers, it is the worst state on any of them. “Week on week” is its calls in the last 7 whole days against the 7 before.")
        .wide()
        .showing(50)
}

fn answer(states: &[CustomerState]) -> Option<String> {
    use CustomerState::{Fading, Failing, Silent};
    let troubled = [Failing, Silent, Fading].into_iter().filter_map(|state| {
        let tenants = states.iter().filter(|it| **it == state).count() as u64;
        (tenants > 0).then(|| {
            format!("{} {} {state}", count(tenants), if tenants == 1 { "is" } else { "are" })
        })
    });
    let troubled = Some(troubled.format(", ").to_string()).filter(|it| !it.is_empty());
    let troubled = troubled.unwrap_or("none was found to be failing, silent or fading".into());
    (!states.is_empty())
        .then(|| format!("Of {}, {troubled}.", plural(states.len() as u64, "tenant")))
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    use CustomerState::*;
    let search = request.params.get("q").unwrap_or_default();
    let rows = customers(&request.selection, search, request.end()).await?;
    let mut view = View::new(request.page.title());
    if rows.len() == MAX_CUSTOMERS {
        view.notes.push(format!(
            "Only the {} tenants with the most calls are listed. Search for any other.",
            count(MAX_CUSTOMERS as u64)
        ));
    }
    let states = rows.iter().map(|row| row.state).collect_vec();
    let tile = |(state, heading): (CustomerState, &str)| {
        let counted =
            move |states: &Vec<CustomerState>| states.iter().filter(|it| **it == state).count();
        Count.of(Field::new(&state.to_string(), counted), heading).unlinked()
    };
    let headings = [
        (Failing, "Failing"),
        (Silent, "Silent"),
        (Fading, "Fading"),
        (New, "New"),
        (Growing, "Growing"),
        (Steady, "Steady"),
    ];
    view.tiles = tiles(headings.map(tile), Some(&states), None);
    view.say(answer(&states));
    view.has_no_calls = rows.is_empty() && !request.filter.conditions.is_empty();
    let mut planned = request.snapshot.plan.iter().flat_map(|plan| plan.tools.values());
    let none = match search.trim() {
        "" => "No call names a tenant. To list your customers, set the tenant.id attribute on your spans.".into(),
        search => format!("No tenant's id contains “{search}”."),
    };
    view.add(table(rows, planned.any(|tool| tool.deprecated.is_some())).if_empty(none));
    Ok(view)
}
