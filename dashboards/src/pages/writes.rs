//! What agents changed, who approved it, and what cannot be traced to anyone.

use uptake_schemas::plural;

use super::{Page, Viewed};
use crate::chart::Series;
use crate::view::Unit::*;
use crate::view::{Column, PageRequest, Table, calls_over_time, figure};

const SERIES: [Series; 2] =
    [Series { name: "Writes", class: "write" }, Series { name: "Tier unknown", class: "unknown" }];

const ANSWERS: [&str; 4] = ["approved", "declined", "timed_out", "approval_failed"];

fn counts() -> [Column; 7] {
    let of_writes =
        |key, heading, name, value| Count.of(key, heading).only("is", "write").only(name, value);
    [
        figure("writes"),
        of_writes("dry_runs", "Dry runs", "is", "dry_run"),
        of_writes("approved", "Approved", "approval", "approved"),
        of_writes("declined", "Declined", "approval", "declined"),
        of_writes("timed_out", "Timed out", "approval", "timeout"),
        of_writes("approval_failed", "Approval failed", "approval", "error"),
        of_writes("unattributed", "Unattributed", "is", "unattributed"),
    ]
}

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let ((mut view, totals), selection) = (request.begin(&[]).await?, &request.selection);
    let is_blind = totals.calls > 0 && totals.unclassified == totals.calls;
    if totals.needing_tier > 0 {
        view.notes.push(format!(
            "Whether the tool writes is unknown for {}, so writes may be missing here. Give each tool a tier in the plan: `uptake init` drafts it.",
            plural(totals.needing_tier, "call")
        ));
    }
    if !is_blind {
        view.figures.extend(selection.write_counts().await?);
    }
    let mut by_tool = selection.write_counts_by_tool().await?;
    let answers = ANSWERS.iter().filter_map(|&it| view.figures.get(it)?.as_u64());
    if totals.writes > 0 && answers.sum::<u64>() == 0 {
        for row in by_tool.iter_mut().chain([&mut view.figures]) {
            row.retain(|key, _| !ANSWERS.contains(&key.as_str()));
        }
        view.notes.push("No write carries an approval. If tools ask the user, set uptake.approval, or put the tap in front of the server.".into());
    }
    view.tiles = counts().into();
    let none = if is_blind { "No tool is known to write." } else { "No write in this range." };

    let (periods, runaway) =
        (calls_over_time(request, &[]).await?.1, request.thresholds().runaway_writes);
    let busiest = selection.busiest_hours(runaway, request.slice("callers", 5)).await?;
    let log = selection.audit_log(request.slice("audit_log", 25)).await?;
    view.tables = vec![
        Table::chart(request, ("writes_over_time", "Writes per"), &periods, &SERIES, ["writes", "unclassified"].map(figure)).wide(),
        Table::new("tools", "Approvals and dry runs", by_tool)
            .columns([Name.of("tool", "Tool").narrows(Page::Tool), Text.of("tier", "Tier").beside()])
            .columns(counts())
            .scope(&["tool", "tier"])
            .barred("writes")
            .if_empty(none)
            .wide(),
        Table::new("unattributed", "Unattributed writes", selection.unattributed_writes().await?)
            .columns([Name.of("client", "Client"), Text.of("lacks", "Lacking"), figure("writes").only("is", "unattributed"), Time.of("last_seen", "Last")])
            .scope(&["client"])
            .about("Writes that ran and do not name their client, caller or session.")
            .if_empty(if totals.writes == 0 { none } else { "Every write that ran is attributed." }),
        Table::of_part("callers", "Busiest hour of each caller", busiest)
            .columns([Name.of("caller", "Caller"), Flag.of("runaway", "runaway"), Time.of("from", "From"), figure("writes").only("is", "live")])
            .scope(&["caller", "from", "to"])
            .about(format!("A runaway caller makes {runaway} writes or more in 60 minutes (thresholds.runaway_writes)."))
            .if_empty(if totals.writes == 0 { none } else { "No write names its caller. Set user.id or uptake.token.id." })
            .narrow(),
        Table::of_part("audit_log", "Audit log", log)
            .columns([
                Time.of("time", "Time").opens_trace(),
                Name.of("tool", "Tool"),
                Flag.of("dry_run", "dry run"),
                Flag.of("in_process", "run by a tool"),
                State.of("status", "Result"),
                Text.of("approval", "Approval").below(),
                Text.of("caller", "Caller"),
                Text.of("client", "Client").below(),
                Id.of("token_id", "Token, and request"),
                Id.of("request_id", "Request").below(),
                Id.of("arguments", "Masked arguments, and their hash"),
                Id.of("arguments_hash", "Argument hash").below(),
            ])
            .columns(["session", "trace_id"].map(|key| Raw.of(key, key).unseen()))
            .about("A dash is a field that the call did not carry.")
            .if_empty(none),
    ];
    Ok(view)
}
