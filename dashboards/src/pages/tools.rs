//! Every tool's use and cost, the tools that nobody calls, and those that agents only wish for.

use itertools::Itertools;
use serde_json::json;
use uptake_analytics::{Dimension, record};

use super::{Page, Viewed};
use crate::view::Unit::*;
use crate::view::{PageRequest, Table, attempt_flags, figure, known};

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let ((mut view, totals), selection) = (request.begin(&[]).await?, &request.selection);
    let figures = [
        "calls",
        "share",
        "users",
        "errors",
        "error_rate",
        "p50_ms",
        "p95_ms",
        "p99_ms",
        "downstream_share",
    ];
    let all = selection.showing(&figures).by(&[Dimension::Tool]).await?;
    let (attempts, real): (Vec<_>, Vec<_>) = all.iter().partition(|row| row.is_attempt());
    let (unused, used): (Vec<_>, Vec<_>) = real.into_iter().partition(|row| row.figures.calls == 0);
    let tool = || Name.of("tool", "Tool").narrows(Page::Tool);

    let tiers = selection.showing(&[]).by(&[Dimension::Tool, Dimension::Tier]).await?;
    let used = used.into_iter().map(|row| {
        let own = tiers.iter().filter(|it| it.key(Dimension::Tool) == row.key(Dimension::Tool));
        let tier = own.filter_map(|it| it.key(Dimension::Tier)).join(", ");
        let mut row = known(row);
        row.insert("tier".into(), json!(tier));
        row
    });
    let used = Table::new("tools", "Use", used).columns([tool(), Text.of("tier", "Tier").beside()]);

    let last_calls = if unused.is_empty() { Vec::new() } else { selection.last_calls().await? };
    let unused = unused.iter().map(|row| {
        let name = json!(row.key(Dimension::Tool));
        let last = last_calls.iter().find(|it| it["tool"] == name).map(|it| &it["last_call"]);
        json!({"tool": name, "last_call": last, "never_called": last.is_none() && request.snapshot.calls_expired_before().is_none()})
    });
    let names =
        attempts.iter().map(|row| row.key(Dimension::Tool).unwrap_or_default()).collect_vec();
    let attempts =
        attempts.iter().zip(selection.nearest_tools(&names).await?).map(|(row, nearest)| {
            let mut row = known(row);
            row.insert("nearest".into(), json!(nearest));
            row
        });
    let costs = selection.token_costs().await?;
    let has_listing = costs.iter().any(|row| row.contains_key("listing_tokens"));
    let sized = costs.iter().filter_map(|row| row.get("calls_with_size")?.as_u64()).sum::<u64>();
    if !has_listing {
        view.notes.push("No tool listing has been seen, so its cost and the tools outside the plan are unknown. \
                         Put the tap in front of the server, or emit uptake.tools.listing.".into());
    }
    view.note_lack((sized, totals.calls), "a result's size", "uptake.result_bytes");
    let sum = |key| costs.iter().filter_map(|row| row.get(key)?.as_f64()).sum1::<f64>();
    view.figures.extend(record(
        json!({"listing_tokens": sum("listing_tokens"), "result_tokens": sum("result_tokens")}),
    ));
    let result_tokens = |heading| Count.of("result_tokens", heading).only("has", "result_bytes");
    view.tiles = vec![
        figure("calls"),
        figure("unclassified"),
        Count.of("listing_tokens", "Tokens in the list").unlinked(),
        result_tokens(if (1..totals.calls).contains(&sized) {
            "Tokens in results, at least"
        } else {
            "Tokens in results"
        }),
    ];
    let costs = costs.iter().sorted_by_key(|row| {
        row.get("result_tokens").and_then(|it| it.as_f64()).map_or(1, |it| -it as i64)
    });

    view.tables = vec![
        used.columns(figures.map(figure)).scope(&["tool"]).barred("calls").wide().showing(40),
        Table::new("unused", "Not called", unused)
            .columns([tool(), Flag.of("never_called", "never called"), Time.of("last_call", "Last call")])
            .about("Planned or listed, with no call in this range and these filters. Each still costs tokens in the list.")
            .if_empty(if has_listing || request.snapshot.plan.is_some() { "Every known tool was called." } else { "It takes a plan or a tool listing." }),
        Table::new("attempts", "Names that never worked", attempts)
            .columns([Name.of("tool", "Name")].into_iter().chain(attempt_flags()))
            .columns([Text.of("nearest", "Nearest tool").opens(Page::Tool).by("tool", "nearest")])
            .columns(["calls", "users"].map(figure))
            .scope(&["tool"])
            .about("These are in no plan or listing. For “no such tool” the server said so, and an alias may be worth adding. “Never succeeded” is a broken tool or an agent's typo: the spans do not tell which.")
            .if_empty("No agent asked for a tool that is not there."),
        Table::new("tokens", "Token cost", costs)
            .columns([
                tool(),
                Count.of("listing_tokens", "In the list").unlinked(),
                Count.of("tokens_per_result", "Per result").only("has", "result_bytes"),
                result_tokens("All results"),
                Count.of("calls_with_size", "Calls measured").only("has", "result_bytes"),
            ])
            .scope(&["tool"])
            .barred("result_tokens")
            .about("Estimated at 4 bytes a token. A model reads the list in every conversation.")
            .if_empty("It takes a tool listing, or the sizes of results.")
            .wide()
            .showing(20),
    ];
    Ok(view)
}
