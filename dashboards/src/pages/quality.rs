//! What the figures rest on, and how to mend what is missing.

use serde_json::json;
use uptake_analytics::record;
use uptake_schemas::plural;

use super::Viewed;
use crate::view::Unit::*;
use crate::view::{PageRequest, Table, View};

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let (diagnosis, merges) =
        (request.selection.diagnose_at(request.now).await?, request.selection.merges().await?);
    let (first, last) = request.days();
    let rejections = request.snapshot.metadata.rejections.iter().rev().filter(|(day, _)| {
        (request.filter.from.is_none() || **day >= first)
            && (request.filter.to.is_none() || **day <= last)
    });
    let rejections: Vec<_> = rejections
        .map(|(day, it)| json!({"day": day, "spans": it.spans, "reason": it.reason}))
        .collect();
    let rejected: u64 = rejections.iter().filter_map(|it| it["spans"].as_u64()).sum();
    let set_aside: u64 = diagnosis.emitters.iter().map(|it| it.set_aside).sum();

    let of_merges = |key: &str| merges[key].as_u64().unwrap_or_default();
    let findings = [
        (
            of_merges("sampled"),
            "call",
            "came by sampling. To record every call, use the sampler in docs/instrumenting.md.",
        ),
        (rejected, "span", "met a rejection. Mend the exporter, by the reasons below."),
        (diagnosis.dropped_spans, "span", "never left a tap. See that it can reach the collector."),
        (
            set_aside,
            "report",
            "came from a second source of the same call. Each call counts once with the facts of both, so keep both sources.",
        ),
        (
            of_merges("merged_spans"),
            "span",
            "repeated another of the same call. Each call counts once, so this needs no fix.",
        ),
    ];
    let findings = findings
        .iter()
        .filter(|it| it.0 > 0)
        .map(|(number, noun, rest)| format!("{} {rest}", plural(*number, noun)));
    let fixes = diagnosis.fixes.iter().cloned().chain(findings).map(|fix| json!({"fix": fix}));
    let fields = diagnosis.fields.iter().map(|it| {
        let limits: Vec<_> = it
            .figures
            .iter()
            .cloned()
            .chain(it.checks.iter().map(|id| format!("the `{id}` check")))
            .collect();
        let fix = (!limits.is_empty())
            .then(|| format!("Supply {}, for {}.", it.attribute, limits.join(", ")));
        let mut row = record(it);
        row.extend(record(json!({"lacking": diagnosis.calls - it.calls, "fix": fix})));
        row
    });

    let mut view = View::new("Data quality");
    view.lead = Some(
        "Counts here are of the calls really received, and are not weighted for sampling.".into(),
    );
    view.figures = record(
        json!({"calls": diagnosis.calls, "set_aside": set_aside, "rejected_spans": rejected}),
    );
    view.figures.extend(merges.clone());
    view.tiles = vec![
        Count.of("calls", "Calls"),
        Count.of("merged_spans", "Spans merged").only("is", "merged"),
        Count.of("set_aside", "Set aside").only("show", "set_aside"),
        Count.of("sampled", "Sampled").only("is", "sampled"),
        Count.of("rejected_spans", "Spans rejected").unlinked(),
    ];
    view.tables = vec![
        Table::new("fixes", "What to do", fixes)
            .columns([Advice.of("fix", "Most useful first")])
            .if_empty("Nothing is missing.")
            .wide(),
        Table::new("fields", "Fields", fields)
            .columns([
                Id.of("field", "Field"),
                Share.of("share", "Of calls").by("has", "field"),
                Share.of("share_of_writes", "Of writes").by("has", "field").only("is", "write"),
                Count.of("lacking", "Calls without").by("lacks", "field"),
                Advice.of("fix", "Fix"),
            ])
            .barred("share")
            .wide()
            .showing(20),
        Table::new("emitters", "Emitters", &diagnosis.emitters)
            .columns([
                Name.of("emitter", "Emitter"),
                Text.of("server", "Server").beside(),
                Count.of("calls", "Calls"),
                Count.of("set_aside", "Set aside").only("show", "set_aside"),
                Count.of("client_side", "Seen only by a client").only("show", "client_side"),
                Time.of("last_seen", "Last seen"),
            ])
            .scope(&["emitter", "server"])
            .barred("calls")
            .wide(),
        Table::new("rejections", "Spans rejected", rejections)
            .columns([
                Text.of("day", "Day, UTC"),
                Count.of("spans", "Spans").unlinked(),
                Prose.of("reason", "The last reason"),
            ])
            .about(
                "For the whole project: a rejected span is not stored, so only the range applies.",
            )
            .if_empty("The collector has rejected no span in this range.")
            .wide(),
    ];
    Ok(View { notes: diagnosis.notes, ..view })
}
