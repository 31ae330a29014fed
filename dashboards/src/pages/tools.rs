//! Every tool's use and cost, the tools that nobody calls, and the names that agents only guess.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use uptake_analytics::Measure::{
    self, Calls, DownstreamShare, ErrorRate, Errors, P50, P95, P99, Unclassified, Users,
};
use uptake_analytics::explore::tools::{TokenCost, last_calls, nearest_tools, token_costs};
use uptake_analytics::{BreakdownRow, Figures, figures_by};
use uptake_query::{Dimension, QueryError};
use uptake_schemas::plural;

use super::answer;
use super::overview::latency_chart;
use super::start::start_view;
use crate::view::Unit::*;
use crate::view::{
    Changes, Field, Page, PageRequest, Table, View, attempt_flags, dimension_field, field,
    figures_by_period, measure_column, measure_field, mix_chart, tiles,
};

const MEASURES: [Measure; 9] =
    [Calls, Measure::Share, Users, Errors, ErrorRate, P50, P95, P99, DownstreamShare];

/// A planned or listed tool with no call in the range.
struct UnusedTool {
    tool: String,
    last_call: Option<DateTime<Utc>>,
    never_called: bool,
}

fn tool_of(row: &BreakdownRow) -> &str {
    row.key(Dimension::Tool).unwrap_or_default()
}

async fn used_table(
    request: &PageRequest<'_>,
    rows: Vec<BreakdownRow>,
) -> Result<Table<BreakdownRow>, QueryError> {
    // Tools of one name on two servers may have different tiers.
    let by_tier = figures_by(&request.selection, &[Dimension::Tool, Dimension::Tier], &[]).await?;
    let tiers = by_tier
        .iter()
        .filter_map(|row| Some((tool_of(row).to_owned(), row.key(Dimension::Tier)?.to_owned())))
        .into_group_map();
    let tier = move |row: &BreakdownRow| tiers.get(tool_of(row)).into_iter().flatten().join(", ");
    Ok(Table::new("tools", "Use", rows)
        .columns([
            Name.of(dimension_field(Dimension::Tool), "Tool").link_to_own(Page::Tool),
            Tier.of(Field::new("tier", tier), "Tier").beside(),
        ])
        .columns(MEASURES.map(measure_column))
        .rows_are_about([dimension_field(Dimension::Tool)])
        .with_bars(measure_field(Calls))
        .wide()
        .showing(40))
}

async fn unused_table(
    request: &PageRequest<'_>,
    rows: &[BreakdownRow],
    has_listing: bool,
) -> Result<Table<UnusedTool>, QueryError> {
    let last_calls =
        if rows.is_empty() { Default::default() } else { last_calls(&request.selection).await? };
    let has_all_calls = request.snapshot.calls_expired_before().is_none();
    let unused = |row| {
        let last_call = last_calls.get(tool_of(row)).copied();
        UnusedTool {
            tool: tool_of(row).into(),
            last_call,
            never_called: last_call.is_none() && has_all_calls,
        }
    };
    let none = match has_listing || request.snapshot.plan.is_some() {
        _ if request.params.get("tool").is_some() => {
            "Remove the tool filter to see which tools were not called."
        }
        true => "Every known tool was called.",
        false => "To find unused tools, Uptake needs a plan or the server's tool list.",
    };
    Ok(Table::new("unused", "Not called", rows.iter().map(unused))
        .columns([
            Name.of(field!(UnusedTool.tool), "Tool").link_to_own(Page::Tool),
            Flag.of(field!(UnusedTool.never_called), "never called"),
            Time.of(field!(UnusedTool.last_call), "Last call"),
        ])
        .about("These tools are planned or listed, and have no call under these filters. Each still costs tokens in the tool list.")
        .if_empty(none))
}

async fn attempts_table(
    request: &PageRequest<'_>,
    rows: Vec<BreakdownRow>,
) -> Result<Table<BreakdownRow>, QueryError> {
    let names = rows.iter().map(tool_of).collect_vec();
    let nearest = nearest_tools(&request.selection, &names).await?;
    let nearest: HashMap<String, _> = names.into_iter().map_into().zip(nearest).collect();
    let nearest = Field::new("nearest", move |row: &BreakdownRow| nearest[tool_of(row)].clone());
    let about = "Agents called these names, which are in no plan or tool list. “No such tool” means that the server \
                 said so, and an alias may be worth adding. “Never succeeded” means that the spans do not tell a \
                 broken tool from an agent's typo.";
    Ok(Table::new("attempts", "Names that never worked", rows)
        .columns([Name.of(dimension_field(Dimension::Tool), "Name")])
        .columns(attempt_flags())
        .columns([Text
            .of(nearest.clone(), "Nearest tool")
            .link_to(Page::Tool)
            .link_by("tool", nearest)])
        .columns([Calls, Users].map(measure_column))
        .rows_are_about([dimension_field(Dimension::Tool)])
        .about(about)
        .if_empty("No agent asked for a tool that is not there."))
}

fn costs_table(mut costs: Vec<TokenCost>) -> Table<TokenCost> {
    costs.sort_by_key(|cost| std::cmp::Reverse(cost.result_tokens.map(|tokens| tokens as u64)));
    let of_results = |field, heading| Count.of(field, heading).link_only("has", "result_bytes");
    Table::new("tokens", "Token cost", costs)
        .columns([
            Name.of(field!(TokenCost.tool), "Tool").link_to_own(Page::Tool),
            Count.of(field!(TokenCost.listing_tokens), "In the list").unlinked(),
            of_results(field!(TokenCost.tokens_per_result), "Per result"),
            of_results(field!(TokenCost.result_tokens), "All results"),
            of_results(field!(TokenCost.calls_with_size), "Calls measured"),
        ])
        .rows_are_about([field!(TokenCost.tool)])
        .with_bars(field!(TokenCost.result_tokens))
        .about("The tokens that a model reads, estimated at 4 bytes each. It reads the tool list in every conversation.")
        .if_empty("To estimate tokens, Uptake needs the server's tool list or the sizes of results.")
        .wide()
        .showing(20)
}

/// Adds the tiles, and says what is missing to estimate tokens.
fn summarize(view: &mut View, totals: &Figures, costs: &[TokenCost]) {
    let all = TokenCost {
        listing_tokens: costs.iter().filter_map(|cost| cost.listing_tokens).sum1(),
        result_tokens: costs.iter().filter_map(|cost| cost.result_tokens).sum1(),
        ..TokenCost::default()
    };
    if all.listing_tokens.is_none() {
        let note = "No tool listing has been seen, so Uptake knows neither its cost nor the unused tools outside the plan. \
                    Set `uptake.tools.listing` on your spans, or run the server behind `uptake wrap` or `uptake proxy`.";
        view.notes.push(note.into());
    }
    let calls_with_size = costs.iter().filter_map(|cost| cost.calls_with_size).sum();
    view.note_missing(calls_with_size, totals.calls, "a result's size", "uptake.result_bytes");
    let is_partial = (1..totals.calls).contains(&calls_with_size);
    let results = if is_partial { "Tokens in results, at least" } else { "Tokens in results" };
    let columns = [
        Count.of(field!(TokenCost.listing_tokens), "Tokens in the list").unlinked(),
        Count.of(field!(TokenCost.result_tokens), results).link_only("has", "result_bytes"),
    ];
    view.tiles = tiles([Calls, Unclassified].map(measure_column), Some(totals), None);
    view.tiles.extend(tiles(columns, Some(&all), None));
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let (mut view, totals) = start_view(request, &[]).await?;
    let (all, changes, mix, periods, costs) = futures::try_join!(
        figures_by(&request.selection, &[Dimension::Tool], &MEASURES),
        Changes::of(request, &[Dimension::Tool], Calls, None),
        mix_chart(request, Dimension::Tool),
        figures_by_period(request, &[P50, P95, P99]),
        token_costs(&request.selection),
    )?;
    let (attempts, real): (Vec<_>, Vec<_>) = all.into_iter().partition(BreakdownRow::is_attempt);
    let (unused, mut used): (Vec<_>, Vec<_>) =
        real.into_iter().partition(|row| row.figures.calls == 0);

    let has_listing = costs.iter().any(|cost| cost.listing_tokens.is_some());
    summarize(&mut view, &totals, &costs);
    if totals.calls > 0 && request.params.get("tool").is_none() {
        let idle = if unused.is_empty() {
            String::new()
        } else {
            format!(", and {} had none", unused.len())
        };
        view.say(format!("{} had calls{idle}.", plural(used.len() as u64, "tool")));
    }
    view.say(answer::on_busiest(&used, Dimension::Tool));
    let is_no_attempt =
        |row: &BreakdownRow| attempts.iter().all(|attempt| attempt.keys != row.keys);
    used.extend(
        changes.iter().flat_map(|it| it.gone(request, &used)).filter(is_no_attempt).collect_vec(),
    );
    let used = used_table(request, used).await?.with_changes(Calls, changes);
    view.say(used.driver());
    view.tables.extend(mix.map(Into::into));
    view.add(used);
    view.add(latency_chart(request, &periods, &totals).wide());
    view.add(unused_table(request, &unused, has_listing).await?);
    view.add(attempts_table(request, attempts).await?);
    view.add(costs_table(costs));
    Ok(view)
}
