//! The server's versions, and whether one is worse than another.

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt};
use uptake_analytics::Measure::{Calls, ErrorRate, Errors};
use uptake_analytics::{
    BareVerdict, Figures, JudgedSide, NewError, ReleaseChoice, ReleaseVerdict, Releases,
    ToolChange, TraceExample, VersionUse, figures_by,
};
use uptake_gates::{Direction, Estimate, ReleaseCheck, ReleaseCheckId, Verdict};
use uptake_query::{Dimension, Filter, QueryError};
use uptake_schemas::percent;

use crate::view::Unit::*;
use crate::view::{
    Column, Field, Page, PageRequest, QueryParams, ReleaseCard, Table, View, field, measure_column,
    styled_as,
};

/// The list has a verdict for this many of the newest versions. Any other is judged when it is opened.
const MAX_JUDGED: usize = 8;
const JUDGED_AT_ONCE: usize = 3;

struct VersionRow {
    server_version: String,
    first_seen: DateTime<Utc>,
    last_seen: DateTime<Utc>,
    figures: Figures,
    verdict: Option<Verdict>,
    baseline: Option<String>,
}

impl AsRef<Figures> for VersionRow {
    fn as_ref(&self) -> &Figures {
        &self.figures
    }
}

/// The filters that leave the calls which releases are judged on, as far as a URL can say them.
fn judged_calls(filter: &Filter) -> QueryParams {
    let params =
        QueryParams::default().with("server", filter.server.as_deref().unwrap_or_default());
    match &filter.environments[..] {
        [only] => params.with("environment", &format!("={only}")),
        _ => params,
    }
    .with("exclude_test", "true")
}

/// The versions that have calls in the page's range, newest first. The one that the page shows in full
/// is left without a verdict.
async fn version_rows(
    request: &PageRequest<'_>,
    releases: &Releases<'_>,
    shown: Option<&str>,
) -> Result<Vec<VersionRow>, QueryError> {
    let in_range =
        Filter { from: request.filter.from, to: request.filter.to, ..releases.filter().clone() };
    let figures =
        figures_by(&request.snapshot.select(in_range)?, &[Dimension::ServerVersion], &[]).await?;
    let row = |VersionUse { version, time }| {
        let own = figures.iter().find(|row| row.key(Dimension::ServerVersion) == Some(&version))?;
        Some(VersionRow {
            server_version: version,
            first_seen: time.first.to_utc(),
            last_seen: time.last.to_utc(),
            figures: own.figures.clone(),
            verdict: None,
            baseline: None,
        })
    };
    let mut rows = Vec::from_iter(releases.versions().into_iter().filter_map(row));
    let mut judging = Vec::new();
    for row in rows.iter_mut().take(MAX_JUDGED).filter(|row| Some(&*row.server_version) != shown) {
        judging.push(async {
            let verdict = releases.verdict_on(&row.server_version).await;
            verdict.map(|verdict| row.take_verdict(verdict))
        });
    }
    futures::stream::iter(judging).buffer_unordered(JUDGED_AT_ONCE).try_collect::<()>().await?;
    Ok(rows)
}

impl VersionRow {
    /// The first version has nothing to be compared with, and gets no verdict.
    fn take_verdict(&mut self, BareVerdict { verdict, baseline }: BareVerdict) {
        self.verdict = baseline.is_some().then_some(verdict);
        self.baseline = baseline;
    }
}

fn versions_table(rows: Vec<VersionRow>) -> Table<VersionRow> {
    Table::new("versions", "Versions", rows)
        .columns([
            Name.of(field!(VersionRow.server_version), "Version")
                .link_to(Page::Releases)
                .link_by("candidate", field!(VersionRow.server_version)),
            State.of(field!(VersionRow.verdict), "Verdict"),
            Text.of(field!(VersionRow.baseline), "Against"),
            Time.of(field!(VersionRow.first_seen), "First call"),
            Time.of(field!(VersionRow.last_seen), "Last call"),
        ])
        .columns([Calls, uptake_analytics::Measure::Share, ErrorRate].map(measure_column))
        .rows_are_about([field!(VersionRow.server_version)])
        .about("The calls, shares and error rates are those of this range. Choose a version to see its verdict in full.")
        .if_empty("No call in this range names a version.")
        .wide()
}

fn interval(estimate: Option<Estimate>) -> Option<String> {
    estimate.map(|it| format!("{} to {}", percent(it.lower, None), percent(it.upper, None)))
}

/// The column of an estimate, with its interval below it.
fn estimate_columns<T: 'static>(
    name: &str,
    heading: &str,
    of: fn(&T) -> Option<Estimate>,
) -> [Column<T>; 4] {
    let end = |end: &str, value: fn(Estimate) -> f64| {
        Column::hidden(Field::new(&format!("{name}_{end}"), move |row: &T| of(row).map(value)))
    };
    [
        Share.of(Field::new(name, move |row: &T| of(row).map(|it| it.value)), heading).unlinked(),
        Text.of(
            Field::new(&format!("{name}_interval"), move |row: &T| interval(of(row))),
            "95% interval",
        )
        .below(),
        end("lower", |it| it.lower),
        end("upper", |it| it.upper),
    ]
}

fn sides_table(sides: Vec<JudgedSide>) -> Table<JudgedSide> {
    let count = |name, of: fn(&JudgedSide) -> u64| Field::new(name, of);
    Table::new("sides", "Side by side", sides)
        .columns([
            Name.of(field!(JudgedSide.version), "Version"),
            Text.of(field!(JudgedSide.side), "Side").beside(),
            Time.of(field!(JudgedSide.from), "From"),
            Time.of(field!(JudgedSide.to), "Before"),
            Count.of(count("sessions", |it| it.figures.sessions), "Sessions").unlinked(),
            styled_as(Calls, count("calls", |it| it.figures.calls)).unlinked(),
            styled_as(Errors, count("errors", |it| it.figures.errors)).unlinked(),
        ])
        .columns(estimate_columns("error_rate", "Error rate", |it: &JudgedSide| {
            it.figures.error_rate
        }))
        .columns([Milliseconds
            .of(Field::new("median_ms", |it: &JudgedSide| it.figures.median_ms), "Median latency")
            .unlinked()])
        .about("These are the calls that were judged. Under each error rate is its 95% interval.")
        .wide()
}

fn checks_table(checks: Vec<ReleaseCheck>) -> Table<ReleaseCheck> {
    let of_what = |check: &ReleaseCheck| check.tool.clone().unwrap_or("All tools".into());
    let measure = |check: &ReleaseCheck| {
        if check.id == ReleaseCheckId::Latency { "latency" } else { "error rate" }
    };
    Table::new("checks", "Checks", checks)
        .columns([
            Name.of(Field::new("of", of_what), "Of"),
            Text.of(Field::new("measure", measure), "Measure").below(),
            Column::hidden(field!(ReleaseCheck.id)),
            Column::hidden(field!(ReleaseCheck.tool)),
            State.of(field!(ReleaseCheck.verdict), "Verdict"),
            Prose.of(field!(ReleaseCheck.reason), "Why"),
        ])
        .wide()
        .showing(6)
}

fn new_errors_table(errors: Vec<NewError>) -> Table<NewError> {
    let text = |name, of: fn(&NewError) -> &Option<String>| {
        Field::new(name, move |it: &NewError| of(it).clone())
    };
    Table::new("new_errors", "Errors that only the candidate has", errors)
        .columns([
            Name.of(text("tool", |it| &it.kind.tool), "Tool"),
            Text.of(text("error_type", |it| &it.kind.error_type), "Error"),
            Text.of(text("error_code", |it| &it.kind.error_code), "Code").beside(),
            Prose.of(text("error_message", |it| &it.kind.error_message), "Message").below(),
            styled_as(Errors, field!(NewError.errors)).unlinked(),
            Time.of(field!(NewError.first_seen), "First seen")
                .link_to_trace(field!(NewError.trace_id), field!(NewError.first_seen)),
        ])
        .if_empty("The candidate has no kind of error that the baseline never had.")
        .wide()
}

fn changes_table(changes: Vec<ToolChange>) -> Table<ToolChange> {
    let what = |it: &ToolChange| match it.description == it.description_before {
        true => "New schema".to_owned(),
        false => format!("New description: {}", it.description),
    };
    let finding = |it: &ToolChange| match it.chosen.direction {
        Direction::More => "More often",
        Direction::Less => "Less often",
        Direction::Unclear => "No clear change",
    };
    Table::new("changes", "Changed tools", changes)
        .columns([
            Name.of(field!(ToolChange.tool), "Tool").link_to_own(Page::Tool),
            Prose.of(Field::new("change", what), "Change").below(),
        ])
        .columns(estimate_columns("baseline", "Baseline", |it: &ToolChange| it.chosen.baseline))
        .columns(estimate_columns("candidate", "Candidate", |it: &ToolChange| it.chosen.candidate))
        .columns([Text.of(Field::new("chosen", finding), "Chosen")])
        .about("Each share is that of the sessions which call the tool.")
        .if_empty("No tool is known to have a new description or schema.")
        .wide()
}

fn examples_table(examples: Vec<TraceExample>) -> Table<TraceExample> {
    Table::new("examples", "Example traces", examples)
        .columns([
            Time.of(field!(TraceExample.time), "Time")
                .link_to_trace(field!(TraceExample.trace_id), field!(TraceExample.time)),
            Name.of(field!(TraceExample.tool), "Tool"),
            Id.of(field!(TraceExample.check), "Check"),
            Column::hidden(field!(TraceExample.trace_id)),
        ])
        .if_empty("A check that fails gets an example here.")
        .wide()
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let mut view = View::new(request.page.title());
    let lead = "A release is judged against the version that served most calls before it. The verdict uses the \
                Server and Environment filters and the end of the range, and leaves out test traffic.";
    view.lead = Some(lead.into());
    let Filter { server, environment, to, .. } = request.filter.clone();
    let releases =
        match Releases::of(request.snapshot, server, environment, request.params.get("to").and(to))
            .await
        {
            Err(QueryError::InvalidRequest(why)) => {
                view.notes.push(format!("No release can be judged: {why}. Open Filter to choose."));
                return Ok(view);
            }
            releases => releases?,
        };
    let [candidate, baseline, change] =
        ["candidate", "baseline", "change"].map(|name| request.value(name).map(str::to_owned));
    let versions = Vec::from_iter(releases.versions().into_iter().map(|it| it.version));
    // The comparison in full is also the list's verdict, if it is against the usual baseline.
    let listed = candidate
        .clone()
        .or(versions.first().cloned())
        .filter(|_| baseline.is_none() && change.is_none());
    let choice = ReleaseChoice { candidate, baseline, change, from: None };
    let (compared, mut rows) = futures::try_join!(
        releases.compare(&choice),
        version_rows(request, &releases, listed.as_deref())
    )?;
    if let Some(row) = rows.iter_mut().find(|row| Some(&row.server_version) == listed.as_ref()) {
        row.take_verdict(BareVerdict {
            verdict: compared.verdict,
            baseline: compared.baseline.clone(),
        });
    }

    let range = request.params.keeping(|name, _| ["days", "last", "from", "to"].contains(&name));
    let within = range
        .pairs()
        .fold(judged_calls(releases.filter()), |all, (name, value)| all.with(name, value));
    view.add(versions_table(rows).link_within(within));
    let ReleaseVerdict {
        verdict,
        candidate,
        baseline,
        summary,
        next,
        sides,
        checks,
        new_errors,
        changes,
        examples,
        notes,
        ..
    } = compared;
    view.notes.extend(notes);
    view.release = Some(ReleaseCard { verdict, candidate, baseline, summary, next, versions });
    if !sides.is_empty() {
        view.add(sides_table(sides));
        view.add(checks_table(checks));
        view.add(new_errors_table(new_errors));
        view.add(changes_table(changes));
        view.add(examples_table(examples));
    }
    Ok(view)
}
