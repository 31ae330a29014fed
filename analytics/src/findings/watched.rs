//! The calls of one server that findings are looked for in, and what every kind of finding needs of them.

use std::time::Duration;

use chrono::{DateTime, Days, Utc};
use datafusion::prelude::*;
use serde::Deserialize;
use tokio::sync::OnceCell;
use uptake_findings::{Finding, FindingKind, FindingState, Rise, Slice};
use uptake_gates::GateRequest;
use uptake_query::{Filter, QueryError, Selection, Snapshot};
use uptake_schemas::{DAY, Plan, Timestamp, count};

use super::FindingsScope;
use crate::gates::judged_plan;
use crate::metrics::{Measure, total_figures};
use crate::volume::Volume;

/// The whole days before today in which changes are looked for.
pub(super) const HISTORY_DAYS: u64 = 14;
/// What needs single calls is looked for in this many of the latest, and for this long at most.
const LATEST_CALLS: u64 = 300_000;
const LATEST_TIME: Duration = DAY.saturating_mul(7);
/// The most failed calls that are read. Beyond that, only some sessions' are.
const MAX_FAILURES: u64 = 1_500_000;
/// Sessions are taken to be no longer than this, since a longer one does not fail as a whole.
const MAX_CALLS_PER_SESSION: f64 = 20.0;
pub(super) const HOUR: Duration = Duration::from_hours(1);

/// One call that shows a finding.
#[derive(Clone, Deserialize)]
pub(super) struct Example {
    pub time: DateTime<Utc>,
    pub trace_id: String,
}

pub(super) struct Watched<'a> {
    /// The calls of the history, less test traffic.
    pub history: Selection<'a>,
    pub plan: Plan,
    pub start: Timestamp,
    pub now: Timestamp,
    pub lately: Duration,
    /// It is found when first asked for, while other queries run.
    calls_per_session: OnceCell<f64>,
    volume: Volume,
}

/// The mean number of calls in a session, or else of a user, in the last days that have calls.
async fn calls_per_session(history: &Selection<'_>, volume: &Volume) -> Result<f64, QueryError> {
    let Some(day) = volume.0.iter().rev().take(3).next_back() else { return Ok(1.0) };
    let calendar = history.snapshot.calendar;
    let from = volume.start_of_latest(LATEST_CALLS).unwrap_or_default().max(day.first.into());
    let days = history.during(Some(calendar.start_of(calendar.day_of(from))), history.filter.to)?;
    let figures = total_figures(&days, &[Measure::Sessions]).await?;
    let (named, units) = match 2 * figures.calls_with_session >= figures.calls {
        true => (figures.calls_with_session, figures.sessions),
        false => (figures.calls_with_user, total_figures(&days, &[Measure::Users]).await?.users),
    };
    let weight = figures.calls as f64 / figures.calls_seen.max(1) as f64;
    let mean = units.filter(|&units| units > 0).map_or(weight, |units| named as f64 / units as f64);
    Ok(mean.min(MAX_CALLS_PER_SESSION * weight).max(1.0))
}

impl<'a> Watched<'a> {
    pub async fn new(
        snapshot: &'a Snapshot,
        server: &str,
        scope: &FindingsScope,
    ) -> Result<Self, QueryError> {
        let FindingsScope { environment, now, lately, .. } = scope.clone();
        let plan = judged_plan(
            snapshot,
            &GateRequest { server: Some(server.into()), environment, ..GateRequest::default() },
        )?;
        let start =
            snapshot.calendar.start_of(snapshot.calendar.day_of(now) - Days::new(HISTORY_DAYS));
        let history = snapshot.select(Filter {
            from: Some(start),
            to: Some(now),
            exclude_test: true,
            ..Filter::of_plan(&plan)
        })?;
        let volume = Volume::of(&history).await?;
        Ok(Self { history, plan, start, now, lately, calls_per_session: OnceCell::new(), volume })
    }

    pub async fn calls_per_session(&self) -> Result<f64, QueryError> {
        let find = || calls_per_session(&self.history, &self.volume);
        self.calls_per_session.get_or_try_init(find).await.copied()
    }

    /// The number of calls in the history, not weighted by sampling.
    pub fn calls_seen(&self) -> u64 {
        self.volume.0.iter().map(|day| day.calls).sum()
    }

    pub async fn has_history(&self) -> Result<bool, QueryError> {
        const MIN_SESSIONS: f64 = 20.0;
        Ok(self.calls_seen() as f64 >= (MIN_SESSIONS * self.calls_per_session().await?).max(100.0))
    }

    /// Like [`Self::calls_seen`], for those that failed.
    pub fn failures_seen(&self) -> u64 {
        self.volume.0.iter().map(|day| day.failures).sum()
    }

    /// The failures of one session in so many are read.
    pub fn sessions_per_sample(&self) -> u64 {
        self.failures_seen().div_ceil(MAX_FAILURES).max(1)
    }

    /// The latest calls, which are few enough to read one by one.
    pub fn latest(&self) -> Result<Selection<'a>, QueryError> {
        let by_count = self.volume.start_of_latest(LATEST_CALLS).map(|it| it.min(self.now - HOUR));
        self.between(by_count.unwrap_or_default().max(self.now - LATEST_TIME), self.now)
    }

    /// The calls of the same server from one time to before another.
    pub fn between(&self, from: Timestamp, to: Timestamp) -> Result<Selection<'a>, QueryError> {
        self.history.during(Some(from.min(to)), Some(to))
    }

    /// The single calls just before `end` and not before `since`, as far as they are few enough to read.
    pub fn calls_before(&self, since: Timestamp, end: Timestamp) -> Result<DataFrame, QueryError> {
        let busiest = self.volume.0.iter().map(|day| day.calls).max().unwrap_or(0);
        let length =
            DAY.mul_f64((LATEST_CALLS as f64 / busiest.max(1) as f64).min(HISTORY_DAYS as f64));
        self.between(since.max(end - length), end.min(self.now))?.calls()
    }

    pub fn notes(&self) -> Vec<String> {
        let server = &self.plan.server;
        let sampled = (self.sessions_per_sample() > 1).then(|| {
            format!(
                "{server} has over {} failed calls in {HISTORY_DAYS} days, so the failures of one session in {} were \
                 searched. A small rise may be missed, and more callers are affected than is shown.",
                count(MAX_FAILURES),
                self.sessions_per_sample()
            )
        });
        let latest = self
            .volume
            .start_of_latest(LATEST_CALLS)
            .filter(|&start| start > self.now - self.lately);
        let latest = latest.map(|start| {
            let hours = ((self.now.0 - start.0) / HOUR.as_nanos() as i64).max(1) as u64;
            format!(
                "{server} is busy, so runaway agents and writes that ran twice were looked for only in the last {}.",
                uptake_schemas::plural(hours, "hour")
            )
        });
        sampled.into_iter().chain(latest).collect()
    }

    /// Whether something that ended at this time, if it has, is still listed.
    pub fn is_listed(&self, until: Option<Timestamp>) -> bool {
        until.is_none_or(|until| self.now < until + self.lately)
    }

    /// A look back over more than a day, as in a digest, lists each rise of a slice. Any other lists its latest.
    pub fn lists(&self, rise: &Rise) -> bool {
        self.is_listed(rise.until) && (!rise.is_superseded || self.lately > DAY)
    }

    /// A finding with no words yet.
    pub fn finding(
        &self,
        kind: FindingKind,
        slice: Slice,
        since: Timestamp,
        until: Option<Timestamp>,
    ) -> Finding {
        Finding {
            kind,
            slice,
            since: since.to_utc(),
            until: until.map(Timestamp::to_utc),
            state: FindingState::of(since, until, self.now),
            summary: String::new(),
            server: self.plan.server.clone(),
            callers: 0,
            beside: Vec::new(),
            next: String::new(),
            link: String::new(),
            examples: Vec::new(),
        }
    }

    /// The URL of a page of this server, with these parameters.
    pub fn link<'p>(
        &self,
        page: &str,
        parameters: impl IntoIterator<Item = (&'p str, &'p str)>,
    ) -> String {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        let environment = match &self.plan.environments[..] {
            [only] => Some(("environment", only.as_str())),
            _ => None,
        };
        // A page reads these values as something else, unless an equals sign comes first.
        let is_ambiguous =
            |value: &str| value.is_empty() || value == "(none)" || value.starts_with('=');
        let mut add = |name, value: &str| {
            query.append_pair(
                name,
                &if is_ambiguous(value) { format!("={value}") } else { value.into() },
            );
        };
        parameters.into_iter().for_each(|(name, value)| add(name, value));
        [("server", self.plan.server.as_str())]
            .into_iter()
            .chain(environment)
            .for_each(|(name, value)| add(name, value));
        format!("{}/{page}?{}", self.plan.pages_of(&self.history.snapshot.project), query.finish())
    }

    /// Like [`Self::link`], for a range that shows what began at `since` beside the time before it.
    pub fn link_around<'p>(
        &self,
        page: &str,
        parameters: impl IntoIterator<Item = (&'p str, &'p str)>,
        since: Timestamp,
    ) -> String {
        let length = Duration::from_nanos(self.now.0.abs_diff(since.0));
        let text = |time: Timestamp| time.to_utc().format("%FT%TZ").to_string();
        let calendar = self.history.snapshot.calendar;
        let from = match length < DAY {
            true => text(since - length.max(HOUR)),
            false => calendar.day_of(since - length.max(DAY * 3)).to_string(),
        };
        // A link to the present goes on showing what happens next.
        let to = (self.now + HOUR < Timestamp::now()).then(|| format!("&to={}", text(self.now)));
        format!("{}&from={from}{}", self.link(page, parameters), to.unwrap_or_default())
    }

    /// The URLs of the first few of these calls' traces.
    pub fn links_to(&self, examples: impl IntoIterator<Item = Example>) -> Vec<String> {
        const MAX_EXAMPLES: usize = 3;
        let snapshot = self.history.snapshot;
        let link = |it: Example| {
            self.plan.link_to(
                &snapshot.project,
                &it.trace_id,
                snapshot.calendar.day_of(it.time.into()),
            )
        };
        itertools::Itertools::unique(examples.into_iter().map(link)).take(MAX_EXAMPLES).collect()
    }
}
