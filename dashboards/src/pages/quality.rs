//! What the figures rest on, and how to supply what is missing.

use chrono::NaiveDate;
use itertools::Itertools;
use uptake_analytics::explore::quality::merges;
use uptake_analytics::{Diagnosis, Emitter, FieldCoverage, diagnose_at};
use uptake_query::QueryError;
use uptake_schemas::plural;

use crate::view::Unit::*;
use crate::view::{Field, PageRequest, Table, View, field, tiles};

/// The page's headline counts.
struct Counts {
    calls: u64,
    merged_spans: u64,
    /// Duplicate reports from a second source.
    set_aside: u64,
    sampled: u64,
    rejected_spans: u64,
}

/// The spans that the collector rejected on one UTC day.
struct Rejections {
    day: NaiveDate,
    spans: u64,
    reason: String,
}

/// The rejections in the request's range, newest first.
fn rejections(request: &PageRequest) -> Vec<Rejections> {
    let (first, last) = request.days();
    let is_in_range = |day: NaiveDate| {
        (request.filter.from.is_none() || day >= first)
            && (request.filter.to.is_none() || day <= last)
    };
    let by_day =
        request.snapshot.metadata.rejections.iter().rev().filter(|(day, _)| is_in_range(**day));
    by_day
        .map(|(&day, rejected)| Rejections {
            day,
            spans: rejected.spans,
            reason: rejected.reason.clone(),
        })
        .collect()
}

/// The doctor's fixes, and then a sentence for each count that may need one.
fn advice(diagnosis: &Diagnosis, counts: &Counts) -> Vec<String> {
    let mut advice = diagnosis.fixes.clone();
    let mut add = |number: u64, noun: &str, rest: &str| {
        advice.extend((number > 0).then(|| format!("{} {rest}", plural(number, noun))));
    };
    add(
        counts.sampled,
        "call",
        "came by sampling. To record every call, use the sampler in docs/instrumenting.md.",
    );
    add(
        counts.rejected_spans,
        "span",
        "could not be stored. The table of rejected spans below says what to fix in the exporter.",
    );
    add(
        diagnosis.dropped_spans,
        "span",
        "could not be delivered by `uptake wrap` or `uptake proxy`. Check that it can reach Uptake.",
    );
    add(
        counts.set_aside,
        "report",
        "came from a second source of the same call. Each call counts once with the facts of both, so keep both sources.",
    );
    add(
        counts.merged_spans,
        "span",
        "described a call that another span describes too. Each call counts once, so this needs no fix.",
    );
    advice
}

fn fields_table(fields: Vec<FieldCoverage>, calls: u64) -> Table<FieldCoverage> {
    let fix = |field: &FieldCoverage| {
        let checks = field.checks.iter().map(|id| format!("the `{id}` check"));
        let limited = field.figures.iter().cloned().chain(checks).join(", ");
        if field.supplied_since.is_some() {
            return Some("The latest calls carry it.".into());
        }
        (!limited.is_empty()).then(|| match field.cannot_be_supplied {
            true => format!(
                "Calls over stdio have no token, which is needed for {limited}. To do without it, \
                 waive `token_id` under `[audit_trail.waived]` in the plan."
            ),
            false => format!("Supply {}, which is needed for {limited}.", field.attribute),
        })
    };
    let name = || field!(FieldCoverage.field);
    Table::new("fields", "Fields", fields)
        .columns([
            Id.of(name(), "Field"),
            Share.of(field!(FieldCoverage.share), "Of calls").link_by("has", name()),
            Share
                .of(field!(FieldCoverage.share_of_writes), "Of writes")
                .link_by("has", name())
                .link_only("is", "write"),
            Count
                .of(
                    Field::new("lacking", move |field: &FieldCoverage| calls - field.calls),
                    "Calls without",
                )
                .link_by("lacks", name()),
            Advice.of(Field::new("fix", fix), "Fix"),
        ])
        .with_bars(field!(FieldCoverage.share))
        .about("The share of calls whose spans carry each field.")
        .wide()
        .showing(20)
}

fn emitters_table(emitters: Vec<Emitter>) -> Table<Emitter> {
    Table::new("emitters", "Emitters", emitters)
        .columns([
            Name.of(field!(Emitter.emitter), "Emitter"),
            Text.of(field!(Emitter.server), "Server").beside(),
            Count.of(field!(Emitter.calls), "Calls"),
            Count.of(field!(Emitter.set_aside), "Duplicates").link_only("show", "set_aside"),
            Count
                .of(field!(Emitter.client_side), "Seen only by a client")
                .link_only("show", "client_side"),
            Time.of(field!(Emitter.last_seen), "Last seen"),
        ])
        .rows_are_about([field!(Emitter.emitter), field!(Emitter.server)])
        .with_bars(field!(Emitter.calls))
        .about("An emitter is the library that made the spans, such as an SDK.")
        .wide()
}

fn rejections_table(rejections: Vec<Rejections>) -> Table<Rejections> {
    Table::new("rejections", "Spans rejected", rejections)
        .columns([
            Text.of(field!(Rejections.day), "Day, UTC"),
            Count.of(field!(Rejections.spans), "Spans").unlinked(),
            Prose.of(field!(Rejections.reason), "The last reason"),
        ])
        .about("A rejected span is not stored, so these counts are for the whole project. Only the range applies to them.")
        .if_empty("The collector has rejected no span in this range.")
        .wide()
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let diagnosis = diagnose_at(&request.selection, request.now).await?;
    let merges = merges(&request.selection).await?;
    let rejections = rejections(request);
    let counts = Counts {
        calls: diagnosis.calls,
        merged_spans: merges.merged_spans,
        set_aside: diagnosis.emitters.iter().map(|emitter| emitter.set_aside).sum(),
        sampled: merges.sampled,
        rejected_spans: rejections.iter().map(|rejected| rejected.spans).sum(),
    };
    let columns = [
        Count.of(field!(Counts.calls), "Calls"),
        Count.of(field!(Counts.merged_spans), "Spans merged").link_only("is", "merged"),
        Count.of(field!(Counts.set_aside), "Duplicate reports").link_only("show", "set_aside"),
        Count.of(field!(Counts.sampled), "Sampled").link_only("is", "sampled"),
        Count.of(field!(Counts.rejected_spans), "Spans rejected").unlinked(),
    ];
    let mut view = View::new("Data quality");
    view.lead = Some("This page counts the calls that Uptake received. Other pages scale sampled calls up to an estimate.".into());
    view.has_no_calls = diagnosis.calls == 0 && !request.filter.conditions.is_empty();
    view.say(match diagnosis.fixes.len() {
        _ if view.has_no_calls => "No call matches this range and these filters.".to_owned(),
        0 => "The latest calls carry every field that the figures need.".into(),
        _ => "The latest calls lack some fields that figures or checks need.".into(),
    });
    view.tiles = tiles(columns, Some(&counts), None);
    let fixes = Table::new(
        "fixes",
        "What to do",
        advice(&diagnosis, &counts).into_iter().filter(|_| !view.has_no_calls),
    );
    let fix = Advice.of(Field::new("fix", String::clone), "Most useful first");
    view.add(fixes.columns([fix]).if_empty("Nothing is missing.").wide());
    view.add(fields_table(diagnosis.fields, diagnosis.calls));
    view.add(emitters_table(diagnosis.emitters));
    view.add(rejections_table(rejections));
    Ok(View { notes: diagnosis.notes, ..view })
}
