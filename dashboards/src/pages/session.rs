//! One session, step by step.

use uptake_analytics::explore::timeline::{Step, one_session, timeline};
use uptake_analytics::figures_by;
use uptake_query::{Dimension, PagedRows, QueryError};
use uptake_schemas::{count, plural};

use crate::view::Unit::*;
use crate::view::{Column, Page, PageRequest, Table, Timing, View, dimension_field, field};

/// The most steps that the page reads. It shows fewer rows, since a loop takes only two.
const MAX_STEPS: usize = 5000;

fn timeline_table(steps: PagedRows<Step>) -> Table<Step> {
    let trace = || field!(Step.trace_id);
    Table::paged("timeline", "Timeline", steps)
        .columns([
            Name.of(field!(Step.step), "Step").link_to_trace(trace(), field!(Step.time)),
            Flag.of(field!(Step.repeat), "repeat"),
            Text.of(field!(Step.role), "Role").beside(),
            Names.of(field!(Step.dependencies), "Downstream").below(),
            Time.of(field!(Step.time), "Time"),
            State.of(field!(Step.status), "Status"),
            Prose.of(field!(Step.error_message), "Error").below(),
            Milliseconds
                .of(field!(Step.duration_ms), "Took")
                .link_to_trace(trace(), field!(Step.time)),
            Milliseconds
                .of(field!(Step.downstream_ms), "Downstream")
                .link_to_trace(trace(), field!(Step.time)),
            Offset.of(field!(Step.offset_ms), "When"),
            Column::hidden(trace()),
        ])
        .with_timeline(|step| Timing {
            name: step.step.clone().unwrap_or_default(),
            offset_ms: step.offset_ms,
            duration_ms: step.duration_ms.unwrap_or_default(),
            has_failed: step.status != "ok",
            depth: 0,
        })
        .about("This is the whole session, whatever the filters. Choose a step to see its spans.")
        .if_empty("No call or request has this session id.")
        .showing(100)
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let id = request.subject()?;
    // Two servers may give out the same id. But a search also leads here, for a session of any server.
    let mut found = one_session(request.snapshot, request.filter.server.clone(), id).await?;
    if found.is_none() && request.filter.server.is_some() {
        found = one_session(request.snapshot, None, id).await?;
    }
    let dimensions = [Dimension::Server, Dimension::Client, Dimension::User, Dimension::Tenant];
    let (callers, steps) = match &found {
        Some(session) => futures::try_join!(
            figures_by(session, &dimensions, &[]),
            timeline(session, request.row_range("timeline", MAX_STEPS))
        )?,
        None => Default::default(),
    };
    let callers = Table::new("callers", "Who called", callers).columns([
        Text.of(dimension_field(Dimension::Server), "Server"),
        Text.of(dimension_field(Dimension::Client), "Client"),
        Text.of(dimension_field(Dimension::User), "User"),
        Text.of(dimension_field(Dimension::Tenant), "Tenant").link_to_own(Page::Tenant),
    ]);
    let mut view = View::new(format!("Session {id}"));
    let [calls, errors] = callers.items().iter().fold([0, 0], |[calls, errors], row| {
        [calls + row.figures.calls, errors + row.figures.errors]
    });
    view.say((calls > 0).then(|| {
        format!("The session made {}, of which {} failed.", plural(calls, "call"), count(errors))
    }));
    view.add(callers.if_empty("The session made no call.").wide());
    view.add(timeline_table(steps));
    Ok(view)
}
