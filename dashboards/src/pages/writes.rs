//! What agents changed, who approved it, and what cannot be traced to anyone.

use uptake_analytics::Measure::{Unclassified, Writes};
use uptake_analytics::explore::busiest_hours::{BusiestHour, busiest_hours};
use uptake_analytics::explore::writes::{
    AuditRow, Unattributed, WriteCounts, audit_log, unattributed_writes, write_counts,
    write_counts_by_tool,
};
use uptake_query::{Extract, PagedRows, QueryError};
use uptake_schemas::{count, plural};

use super::start::start_view;
use crate::view::Unit::*;
use crate::view::chart::Series;
use crate::view::{
    Column, Field, Page, PageRequest, Table, View, field, figures_by_period, measure_column,
    styled_as, tiles,
};

const SERIES: [Series; 2] =
    [Series { name: "Writes", class: "write" }, Series { name: "Tier unknown", class: "unknown" }];

fn count_columns() -> [Column<WriteCounts>; 7] {
    let of_writes = |field, heading| Count.of(field, heading).link_only("is", "write");
    [
        styled_as(Writes, field!(WriteCounts.writes)),
        of_writes(field!(WriteCounts.dry_runs), "Dry runs").link_only("is", "dry_run"),
        of_writes(field!(WriteCounts.approved), "Approved").link_only("approval", "approved"),
        of_writes(field!(WriteCounts.declined), "Declined").link_only("approval", "declined"),
        of_writes(field!(WriteCounts.timed_out), "Timed out").link_only("approval", "timeout"),
        of_writes(field!(WriteCounts.approval_failed), "Approval failed")
            .link_only("approval", "error"),
        of_writes(field!(WriteCounts.unattributed), "Unattributed").link_only("is", "unattributed"),
    ]
}

fn tools_table(rows: Vec<WriteCounts>) -> Table<WriteCounts> {
    Table::new("tools", "Approvals and dry runs", rows)
        .columns([
            Name.of(field!(WriteCounts.tool), "Tool").link_to_own(Page::Tool),
            Tier.of(field!(WriteCounts.tier), "Tier").beside(),
        ])
        .columns(count_columns())
        .rows_are_about([field!(WriteCounts.tool), field!(WriteCounts.tier)])
        .with_bars(field!(WriteCounts.writes))
        .wide()
}

fn unattributed_table(rows: Vec<Unattributed>) -> Table<Unattributed> {
    Table::new("unattributed", "Unattributed writes", rows)
        .columns([
            Name.of(field!(Unattributed.client), "Client"),
            Text.of(field!(Unattributed.lacks), "Lacking"),
            styled_as(Writes, field!(Unattributed.writes)).link_only("is", "unattributed"),
            Time.of(field!(Unattributed.last_seen), "Last"),
        ])
        .rows_are_about([field!(Unattributed.client)])
        .about("Writes that ran, and whose spans do not name their client, caller or session.")
}

fn callers_table(rows: PagedRows<BusiestHour>, runaway: u32) -> Table<BusiestHour> {
    Table::paged("callers", "Busiest hour of each caller", rows)
        .columns([
            Name.of(field!(BusiestHour.caller), "Caller").link_to_own(Page::Writes),
            Flag.of(field!(BusiestHour.runaway), "runaway"),
            Time.of(field!(BusiestHour.from), "From"),
            styled_as(Writes, field!(BusiestHour.writes)).link_only("is", "live"),
        ])
        .rows_are_about([field!(BusiestHour.caller), field!(BusiestHour.from), field!(BusiestHour.to)])
        .about(format!(
            "A caller is marked as a runaway at {runaway} writes in 60 minutes. To change that, set \
             thresholds.runaway_writes in the plan."
        ))
        .narrow()
}

fn audit_table(rows: PagedRows<AuditRow>) -> Table<AuditRow> {
    Table::paged("audit_log", "Audit log", rows)
        .columns([
            Time.of(field!(AuditRow.time), "Time")
                .link_to_trace(field!(AuditRow.trace_id), field!(AuditRow.time)),
            Name.of(field!(AuditRow.tool), "Tool"),
            Flag.of(field!(AuditRow.dry_run), "dry run"),
            Flag.of(field!(AuditRow.in_process), "run by a tool"),
            Prose
                .of(Field::new("kept_arguments", AuditRow::kept_in_words), "Arguments kept")
                .below(),
            State.of(field!(AuditRow.status), "Result"),
            Text.of(field!(AuditRow.approval), "Approval").below(),
            Text.of(field!(AuditRow.caller), "Caller").link_to_own(Page::Writes),
            Text.of(field!(AuditRow.client), "Client").below(),
            Id.of(field!(AuditRow.token_id), "Token, and request"),
            Id.of(field!(AuditRow.request_id), "Request").below(),
            Shape.of(field!(AuditRow.arguments), "Masked arguments, and their hash"),
            Id.of(field!(AuditRow.arguments_hash), "Argument hash").below(),
            Id.of(field!(AuditRow.session), "Session").link_to_own(Page::Session),
            Column::hidden(field!(AuditRow.trace_id)),
        ])
        .about("Choose a caller to see only their writes. A dash means that the call's spans did not carry that field.")
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let selection = &request.selection;
    let (mut view, totals) = start_view(request, &[]).await?;
    if totals.needing_tier > 0 {
        view.notes.push(format!(
            "Writes may be missing here: for {}, Uptake does not know whether the tool writes. Give each tool \
             a tier in the plan, which `uptake init` drafts.",
            plural(totals.needing_tier, "call")
        ));
    }
    let knows_no_tier = totals.calls > 0 && totals.unclassified == totals.calls;
    let runaway = request.snapshot.thresholds().runaway_writes;
    let defers_hours = request.defers("callers", Extract::WriteHours, totals.calls_seen);
    let hours = async {
        match totals.writes == 0 || defers_hours {
            true => Ok(PagedRows::default()),
            false => busiest_hours(selection, runaway, request.row_range("callers", 5)).await,
        }
    };
    let (hours, counts, mut by_tool, periods, unattributed, audit_log) = futures::try_join!(
        hours,
        write_counts(selection),
        write_counts_by_tool(selection),
        figures_by_period(request, &[]),
        unattributed_writes(selection),
        audit_log(selection, request.row_range("audit_log", 25)),
    )?;
    let mut counts = Some(counts).filter(|_| !knows_no_tier);
    if totals.writes > 0 && !counts.iter().any(WriteCounts::has_approvals) {
        by_tool.iter_mut().chain(&mut counts).for_each(WriteCounts::forget_approvals);
        let note = "No write carries an approval. If your tools ask the user first, set `uptake.approval` on your \
                    spans, or run the server behind `uptake wrap` or `uptake proxy`.";
        view.notes.push(note.into());
    }
    view.say(match &counts {
        None => "No tool is known to write.".into(),
        Some(counts) if counts.writes == 0 => "No write is known in this range.".into(),
        Some(WriteCounts { writes, unattributed: 0, .. }) => format!(
            "Agents made {}, and every one that ran is attributed.",
            plural(*writes, "write")
        ),
        Some(WriteCounts { writes, unattributed, .. }) => format!(
            "Agents made {}, with {} unattributed.",
            plural(*writes, "write"),
            count(*unattributed)
        ),
    });
    view.tiles = tiles(count_columns(), counts.as_ref(), None);

    let no_writes =
        if knows_no_tier { "No tool is known to write." } else { "No write in this range." };
    let unless_no_writes = |text| if totals.writes == 0 { no_writes } else { text };
    let columns = [Writes, Unclassified].map(measure_column);
    view.add(
        Table::chart(request, "writes_over_time", "Writes per", &periods, &SERIES, columns).wide(),
    );
    view.add(tools_table(by_tool).if_empty(no_writes));
    let all_attributed = unless_no_writes("Every write that ran is attributed.");
    view.add(unattributed_table(unattributed).if_empty(all_attributed));
    let no_hours = if totals.writes > 0 && defers_hours {
        view.link_to_deferred(request, "callers", "Find the busiest hours");
        "This range has too many calls to search while the page loads. Choose “Find the busiest hours”, or a shorter range."
    } else {
        unless_no_writes("No write names its caller. Set user.id or uptake.token.id on your spans.")
    };
    view.add(callers_table(hours, runaway).if_empty(no_hours));
    view.add(audit_table(audit_log).if_empty(no_writes));
    Ok(view)
}
