//! Resource reads and prompts.

use uptake_analytics::explore::reads::{ReadCounts, Reads, read_counts, read_counts_by, reads_by};
use uptake_query::QueryError;
use uptake_schemas::{count, plural};

use crate::view::Unit::*;
use crate::view::chart::Series;
use crate::view::{Better, Column, Field, PageRequest, Table, View, field, tiles};

const SERIES: [Series; 2] =
    [Series { name: "Resource reads", class: "ok" }, Series { name: "Prompts", class: "write" }];

fn count_columns() -> [Column<ReadCounts>; 3] {
    [
        Count
            .of(field!(ReadCounts.resource_reads), "Resource reads")
            .link_only("show", "resource_reads"),
        Count.of(field!(ReadCounts.prompts), "Prompts").link_only("show", "prompts"),
        Count.of(field!(ReadCounts.errors), "Failed").unlinked().better(Better::Lower),
    ]
}

/// `name` is the key and the heading of the first column.
fn table(id: &'static str, title: &str, name: [&str; 2], rows: Vec<Reads>) -> Table<Reads> {
    Table::new(id, title, rows)
        .columns([Name.of(Field::new(name[0], |row: &Reads| row.name.clone()), name[1])])
        .columns((id == "clients").then(|| Text.of(field!(Reads.method), "Method").beside()))
        .columns([
            Count.of(field!(Reads.requests), "Requests").unlinked(),
            Count.of(field!(Reads.errors), "Failed").unlinked(),
            Count.of(field!(Reads.users), "Users").unlinked(),
            Milliseconds.of(field!(Reads.p95_ms), "p95").unlinked(),
            Time.of(field!(Reads.last_seen), "Last seen"),
        ])
        .with_bars(field!(Reads.requests))
        .wide()
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let selection = &request.selection;
    let (counts, periods, targets, clients) = futures::try_join!(
        read_counts(selection),
        read_counts_by(selection, request.unit()),
        reads_by(selection, "target"),
        reads_by(selection, "client"),
    )?;
    let (prompts, resources) = targets.into_iter().partition(|row| row.method == "prompts/get");
    let lead = "Besides calling tools, a client can read a server's resources and get its prompts. Those requests are not calls, so no other page counts them.";
    let mut view = View { lead: Some(lead.into()), ..View::new(request.page.title()) };
    view.say(match counts.resource_reads + counts.prompts {
        0 => "No resource was read, and no prompt was asked for.".into(),
        _ => format!(
            "Clients made {} and {}, of which {} failed.",
            plural(counts.resource_reads, "resource read"),
            plural(counts.prompts, "prompt request"),
            count(counts.errors)
        ),
    });
    view.tiles = tiles(count_columns(), Some(&counts), None);
    view.add(
        Table::chart(
            request,
            "requests_over_time",
            "Requests per",
            &periods,
            &SERIES,
            count_columns(),
        )
        .wide(),
    );
    let resources = table("resources", "Resources", ["resource", "Resource"], resources)
        .about("The parts of a URI that look like ids are masked. Through uptake wrap or uptake proxy, only its scheme is known.");
    view.add(resources.if_empty("No resource was read in this range."));
    view.add(
        table("prompts", "Prompts", ["prompt", "Prompt"], prompts)
            .if_empty("No prompt was asked for in this range."),
    );
    view.add(table("clients", "By client", ["client", "Client"], clients));
    Ok(view)
}
