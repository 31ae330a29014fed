//! What fails, and whose fault it is.

use uptake_analytics::Measure::{Calls, ErrorRate, Errors, Users};
use uptake_analytics::explore::errors::{
    ErrorGroup, ErrorsByCause, dated_error_groups, errors_by_cause, errors_by_cause_and,
};
use uptake_query::{Dimension, QueryError};
use uptake_schemas::Cause;

use super::answer;
use super::overview::error_rate_chart;
use super::start::start_compared_view;
use crate::view::Unit::*;
use crate::view::chart::Series;
use crate::view::{
    Better, Breakdown, Column, Field, Page, PageRequest, Table, View, field, figures_by_period,
    share, styled_as, tiles, weigh_figures,
};

/// In the order of [`cause_columns`].
const SERIES: [Series; 5] = [
    Series { name: "Server", class: "bad" },
    Series { name: "Downstream", class: "warn" },
    Series { name: "Caller", class: "ok" },
    Series { name: "Denied", class: "write" },
    Series { name: "Unknown", class: "unknown" },
];

fn cause_columns() -> [Column<ErrorsByCause>; 5] {
    let column = |field: Field<ErrorsByCause>, heading| {
        let cause = field.name.clone();
        Count.of(field, heading).link_only("cause", &cause).better(Better::Lower)
    };
    [
        column(field!(ErrorsByCause.server), "Server"),
        column(field!(ErrorsByCause.downstream), "Downstream"),
        column(field!(ErrorsByCause.caller), "Caller"),
        column(field!(ErrorsByCause.denied), "Denied"),
        column(field!(ErrorsByCause.unknown), "Unknown"),
    ]
}

fn main_cause(errors: &ErrorsByCause) -> Option<String> {
    let causes = [
        (errors.server, "were faults in your server"),
        (errors.downstream, "were faults in a service that it calls"),
        (errors.caller, "were callers' mistakes"),
        (errors.denied, "were denied calls"),
        (errors.unknown, "have no known cause"),
    ];
    let all: u64 = causes.iter().map(|(errors, _)| errors).sum();
    let (most, cause) = causes.into_iter().max().filter(|_| all > 0)?;
    Some(format!("Of the errors, {} {cause}.", share(Some(most as f64 / all as f64))))
}

/// A table of groups of errors. It names their tools, unless the page is about one tool.
pub(super) fn table(
    request: &PageRequest,
    id: &'static str,
    title: &str,
    groups: Vec<ErrorGroup>,
) -> Table<ErrorGroup> {
    let tools =
        request.params.get("tool").is_none().then(|| Names.of(field!(ErrorGroup.tools), "Tools"));
    let first_seen = (request.page != Page::Overview)
        .then(|| Time.of(field!(ErrorGroup.first_seen), "First seen"));
    Table::new(id, title, groups)
        .columns([
            Name.of(field!(ErrorGroup.error_type), "Error"),
            Text.of(field!(ErrorGroup.error_code), "Code").beside(),
            Prose.of(field!(ErrorGroup.error_message), "Message").below(),
            Text.of(field!(ErrorGroup.cause), "Cause"),
        ])
        .columns(tools)
        .columns([
            styled_as(Errors, field!(ErrorGroup.errors)),
            styled_as(Users, field!(ErrorGroup.users)),
        ])
        .columns(first_seen)
        .columns([Time.of(field!(ErrorGroup.last_seen), "Last seen")])
        .rows_are_about([
            field!(ErrorGroup.cause),
            field!(ErrorGroup.error_type),
            field!(ErrorGroup.error_code),
            field!(ErrorGroup.error_message),
        ])
        .if_empty("There are no such errors in this range.")
        .wide()
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let selection = &request.selection;
    let (mut view, totals) = start_compared_view(request, &[ErrorRate]).await?;
    if totals.calls_with_errors_visible < totals.calls {
        let note = "Some errors are missing here, because part of your instrumentation does not report a result with \
                    `isError`, or a refused call. Set `error.type` on failed calls, or run the server behind \
                    `uptake wrap` or `uptake proxy`.";
        view.notes.push(note.into());
    }
    let previous = match request.previous().await? {
        Some([from, to]) => Some(errors_by_cause(&selection.during(Some(from), Some(to))?).await?),
        None => None,
    };
    let current = errors_by_cause(selection).await?;
    view.tiles.extend(tiles(cause_columns(), Some(&current), previous.as_ref()));

    let (mut periods, rates) = futures::try_join!(
        errors_by_cause_and(selection, request.unit()),
        figures_by_period(request, &[])
    )?;
    if let Some(earlier) = request.earlier_calls().await? {
        periods.splice(..0, errors_by_cause_and(&earlier, request.unit()).await?);
    }
    weigh_figures(request, &mut view, &rates).await?;
    view.weigh_changes(request, &periods, cause_columns()).await?;
    view.say(answer::on_errors(&view, &totals));
    view.say(main_cause(&current));
    let chart =
        Table::chart(request, "errors_over_time", "Errors per", &periods, &SERIES, cause_columns());
    view.add(chart.link_only("is", "failed"));
    view.add(error_rate_chart(request, &rates));

    let groups = dated_error_groups(selection).await?;
    let caused_by = |id, title, causes: &[Cause]| {
        let has_cause =
            |group: &&ErrorGroup| group.cause.is_some_and(|cause| causes.contains(&cause));
        table(request, id, title, groups.iter().filter(has_cause).cloned().collect())
    };
    let faults =
        caused_by("faults", "Server and downstream faults", &[Cause::Server, Cause::Downstream]);
    view.add(faults.about("Errors in your server or in a service that it calls."));
    let mistakes =
        caused_by("mistakes", "Caller mistakes and refusals", &[Cause::Caller, Cause::Denied]);
    view.add(mistakes.about("Wrong arguments, unknown tools and denied calls. A clearer description or schema often fixes a mistake."));
    let unknown = caused_by("unknown", "Cause unknown", &[Cause::Unknown]);
    view.add(unknown.about("The spans do not say whose fault these were. To say so, set uptake.error.cause and uptake.error.code."));

    let measures = &[Calls, Errors, ErrorRate];
    let tools = Breakdown { id: "tools", title: "By tool", by: &[Dimension::Tool], measures };
    let clients =
        Breakdown { id: "clients", title: "By client", by: &[Dimension::Client], measures };
    let (tools, clients) =
        futures::try_join!(tools.table_by(request, Errors), clients.table_by(request, Errors))?;
    view.say(tools.driver());
    view.add(tools);
    view.add(clients);
    Ok(view)
}
