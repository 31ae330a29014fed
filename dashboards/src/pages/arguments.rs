//! Where agents struggle: wrong arguments, what they do after an error, and the paths that they take.

use uptake_analytics::explore::steps::{MAX_CALLS, Recovery, Sequence, steps};
use uptake_analytics::{ArgumentMistake, ArgumentMistakes, argument_mistakes};
use uptake_query::QueryError;
use uptake_schemas::count;

use crate::view::Unit::*;
use crate::view::{Better, Column, Field, Page, PageRequest, Table, View, field, tiles};

fn mistakes_table(rows: Vec<ArgumentMistake>, has_judged: bool) -> Table<ArgumentMistake> {
    let hint = |row: &ArgumentMistake| {
        let nearest = row.nearest.as_ref().map(|name| format!("The real name is `{name}`."));
        nearest.or(row.expected.as_ref().map(|types| format!("The schema asks for {types}.")))
    };
    let none = match has_judged {
        true => "Every call that could be judged fits its tool's schema.",
        false => "No call in this range could be judged.",
    };
    Table::new("mistakes", "Argument mistakes", rows)
        .columns([
            Id.of(field!(ArgumentMistake.path), "Argument"),
            Advice.of(Field::new("hint", hint), "Hint").below(),
            State.of(field!(ArgumentMistake.problem), "Problem"),
            Name.of(field!(ArgumentMistake.tool), "Tool").link_to_own(Page::Tool),
            Names.of(field!(ArgumentMistake.clients), "Clients").below(),
            Count.of(field!(ArgumentMistake.calls), "Calls").unlinked(),
            Count.of(field!(ArgumentMistake.errors), "Of those, failed").unlinked(),
            Time.of(field!(ArgumentMistake.first_seen), "First in this range"),
            Time.of(field!(ArgumentMistake.last_seen), "Last seen").hide(),
            Column::hidden(field!(ArgumentMistake.nearest)),
            Column::hidden(field!(ArgumentMistake.expected)),
        ])
        .about("Each call is compared with the input schema that its tool had at the time. A call that did not fail may still have had the wrong result, as when a misspelt filter is ignored.")
        .if_empty(none)
        .wide()
        .showing(15)
}

fn recoveries_table(rows: Vec<Recovery>) -> Table<Recovery> {
    let outcome = |field, heading| Count.of(field, heading).unlinked();
    Table::new("recoveries", "After an error", rows)
        .columns([
            Name.of(field!(Recovery.error_type), "Error"),
            Text.of(field!(Recovery.error_code), "Code").beside(),
            Text.of(field!(Recovery.cause), "Cause").beside(),
            Name.of(field!(Recovery.client), "Client"),
            outcome(field!(Recovery.attempts), "Times"),
            outcome(field!(Recovery.corrected), "Corrected"),
            outcome(field!(Recovery.repeated), "Repeated"),
            outcome(field!(Recovery.retried), "Retried"),
            outcome(field!(Recovery.switched), "Switched tool"),
            outcome(field!(Recovery.gave_up), "Gave up"),
            outcome(field!(Recovery.wasted), "Calls wasted"),
        ])
        .about(
            "What an agent did next in its session. “Corrected” means that it succeeded with other arguments, and \
             “repeated” that it sent the same ones again. “Retried” means that the spans do not say which. A wasted \
             call is one that failed.",
        )
        .if_empty("No call that names a session or a user has failed in this range.")
        .wide()
}

fn sequences_table(
    id: &'static str,
    title: &str,
    rows: Vec<Sequence>,
    sessions: u64,
) -> Table<Sequence> {
    Table::new(id, title, rows)
        .columns([
            Prose.of(
                Field::new("sequence", |row: &Sequence| row.tools.join(" → ")),
                "Tools, in order",
            ),
            Count.of(field!(Sequence.sessions), "Sessions").unlinked(),
            Share
                .of(
                    Field::new("share", move |row: &Sequence| {
                        row.sessions as f64 / sessions as f64
                    }),
                    "Share",
                )
                .unlinked(),
        ])
        .if_empty("No session in this range has such a sequence.")
}

fn answer(mistakes: &ArgumentMistakes) -> String {
    let [judged, wrong] = [mistakes.calls_judged, mistakes.calls_with_mistakes].map(count);
    match mistakes.rows.iter().max_by_key(|row| row.calls) {
        _ if mistakes.calls_judged == 0 => {
            "No call could be compared with its tool's schema.".into()
        }
        None => format!("No argument mistake was found. Calls judged: {judged}."),
        Some(ArgumentMistake { path, tool, .. }) => {
            format!(
                "Agents made a mistake in {wrong} of the {judged} calls judged, most often in the argument {path} of {tool}."
            )
        }
    }
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let selection = &request.selection;
    let (mistakes, steps) =
        futures::try_join!(argument_mistakes(selection), steps(selection, request.now))?;
    let mut view = View::new(request.page.title());
    let columns = [
        Count.of(field!(ArgumentMistakes.calls_judged), "Calls judged").unlinked(),
        Count
            .of(field!(ArgumentMistakes.calls_with_mistakes), "With a mistake")
            .unlinked()
            .better(Better::Lower),
    ];
    view.tiles = tiles(columns, Some(&mistakes).filter(|it| it.calls_judged > 0), None);
    view.say(answer(&mistakes));
    view.notes = mistakes.notes;
    view.notes.extend(steps.read_from.map(|from| {
        format!(
            "What agents did after an error, and their sequences, are counted in about the last {} calls, from {}. To see earlier ones, end the range sooner.",
            count(MAX_CALLS),
            from.to_utc().with_timezone(&request.snapshot.calendar.0).format("%-d %b %Y, %R")
        )
    }));
    let [pairs, triples] = steps.sequences;
    view.add(mistakes_table(mistakes.rows, mistakes.calls_judged > 0));
    view.add(recoveries_table(steps.recoveries));
    view.add(sequences_table("pairs", "Commonest sequences of two tools", pairs, steps.sessions));
    view.add(sequences_table(
        "triples",
        "Commonest sequences of three tools",
        triples,
        steps.sessions,
    ));
    Ok(view)
}
