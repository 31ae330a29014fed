//! Findings of broken telemetry: calls that stop, fields that go missing, and spans that are rejected.

use chrono::{NaiveDate, NaiveTime};
use uptake_findings::{
    CarriedField, Finding, FindingKind, LostField, Slice, Traffic, server_silence,
};
use uptake_query::QueryError;
use uptake_schemas::{Timestamp, percent, plural};

use super::watched::{HISTORY_DAYS, Watched};
use crate::coverage::newest_request;

/// What the summary of a silent server starts with, after the server's name.
pub(crate) const FALLEN_SILENT: &str = "has fallen silent";

fn finding(watched: &Watched, since: Timestamp, until: Option<Timestamp>) -> Finding {
    watched.finding(FindingKind::Telemetry, Slice::default(), since, until)
}

fn silence(watched: &Watched, since: Timestamp, until: Option<Timestamp>) -> Finding {
    let server = &watched.plan.server;
    let text = |time| watched.history.snapshot.calendar.format_time(time);
    let summary = match until {
        None => format!("{server} {FALLEN_SILENT}: its last call was at {}.", text(since)),
        Some(until) => format!(
            "{server} had no call from {} to {}, though it is usually busy then.",
            text(since),
            text(until)
        ),
    };
    Finding {
        summary,
        next: "Check that the server is running, and that its exporter can reach Uptake.".into(),
        link: watched.link_around("calls", [], since),
        ..finding(watched, since, until)
    }
}

/// The finding for a server that has had calls, but none in the whole history.
pub(super) async fn long_silence(watched: &Watched<'_>) -> Result<Vec<Finding>, QueryError> {
    let Some(last) = newest_request(&watched.history.during(None, Some(watched.start))?).await?
    else {
        return Ok(Vec::new());
    };
    let mut finding = silence(watched, last.into(), None);
    finding.beside.push(format!(
        "Findings cover the last {HISTORY_DAYS} days. To search earlier calls, run `uptake findings --as-of {}`.",
        last.format("%FT%TZ")
    ));
    Ok(vec![finding])
}

fn lost_field(watched: &Watched, lost: &LostField) -> Finding {
    let attribute = match lost.field {
        CarriedField::Client => "mcp.client.name",
        CarriedField::User => "user.id",
        CarriedField::Tenant => "tenant.id",
        CarriedField::Session => "mcp.session.id",
    };
    let [share, usual] = [lost.share, lost.usual].map(|share| percent(share, None));
    let from = lost.since.to_utc().format("%FT%TZ").to_string();
    Finding {
        summary: format!(
            "Only {share} of calls named their {}, against {usual} before.",
            lost.field
        ),
        next: format!(
            "Check that the spans still carry `{attribute}`. Until they do, figures by {} are too low.",
            lost.field
        ),
        link: watched.link("quality", [("from", from.as_str())]),
        ..finding(watched, lost.since, lost.until)
    }
}

/// The spans that the collector has rejected yesterday and today, if they are many and that is new.
fn rejections(watched: &Watched) -> Option<Finding> {
    const MIN_SPANS: u64 = 20;
    let rejections = &watched.history.snapshot.metadata.rejections;
    let (today, usual_calls) = (watched.now.utc_day(), watched.calls_seen() / HISTORY_DAYS);
    let is_many =
        |day| rejections.get(&day).is_some_and(|it| it.spans >= MIN_SPANS.max(usual_calls / 100));
    let latest = [Some(today), today.pred_opt()].into_iter().flatten().find(|&day| is_many(day))?;
    let days = Vec::from_iter(
        std::iter::successors(Some(latest), NaiveDate::pred_opt).take_while(|&day| is_many(day)),
    );
    let since = days.last()?.and_time(NaiveTime::MIN).and_utc().into();
    let spans = plural(days.iter().map(|day| rejections[day].spans).sum(), "span");
    (days.len() <= HISTORY_DAYS as usize).then(|| Finding {
        summary: format!("The collector rejected {spans} of this project, so calls may be missing from the figures."),
        beside: vec![format!("The last reason was: {}.", rejections[&latest].reason)],
        next: "Fix the exporter that sends them.".into(),
        link: watched.link("quality", []),
        ..finding(watched, since, None)
    })
}

pub(super) fn find(watched: &Watched, traffic: &Traffic, lost: &[LostField]) -> Vec<Finding> {
    let silent = server_silence(traffic, watched.now - watched.lately)
        .map(|(since, until)| silence(watched, since, until));
    let mut lost =
        lost.iter().filter(|it| watched.is_listed(it.until)).map(|it| lost_field(watched, it));
    // Fields that go missing together have one cause.
    let mut first = lost.next();
    let apart = Vec::from_iter(lost.filter_map(|other| match &mut first {
        Some(first) if (first.since - other.since).abs().num_hours() < 1 => {
            first.beside.push(other.summary);
            None
        }
        _ => Some(other),
    }));
    silent.into_iter().chain(first).chain(apart).chain(rejections(watched)).collect()
}
