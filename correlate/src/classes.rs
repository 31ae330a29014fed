//! Classifies each record and call, and decides which side caused each failure.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use datafusion::prelude::col;
use foldhash::HashSet;
use itertools::Itertools;
use uptake_gateway_logs::Outcome;
use uptake_query::QueryError;
use uptake_schemas::{Interval, Timestamp};

use crate::names::REQUEST;
use crate::pairing::{By, Pairing, State};
use crate::server_calls::Held;
use crate::watched::{Seconds, Watched};

/// A timeout is the server's fault if the call took at least this share of the gateway's wait.
const MOSTLY: f32 = 0.5;
/// A client that hangs up after waiting this long has timed out.
const LONG_WAIT_MS: f32 = 10_000.0;

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Class {
    Matched,
    GatewayOnly,
    ServerOnly,
    Unobserved,
    Ambiguous,
    Retried,
}

/// One row of the result.
pub(crate) struct Line {
    /// The time by the server's clock.
    pub time: i64,
    pub class: Class,
    pub record: Option<u32>,
    pub call: Option<u32>,
    pub by: Option<By>,
    /// The gateway retried the request, so its duration covers more than this one call.
    pub was_retried: bool,
    /// The row is known to belong to the customer.
    pub is_shareable: bool,
}

pub(crate) struct Classed {
    pub lines: Vec<Line>,
    /// The number of records that turned out not to be relevant tool calls, by reason.
    pub skipped: BTreeMap<String, u64>,
    pub knows_server_only: bool,
    /// As far as is known, the log covers only one customer.
    pub is_own: bool,
}

impl Pairing<'_> {
    /// The unmatched calls in scope, which bypassed the gateway. `None` if they cannot be
    /// determined.
    async fn bypassing(&mut self) -> Result<Option<Vec<u32>>, QueryError> {
        let scope = self.ours.scope;
        if !scope.is_given() {
            self.notes.push("Calls that went around the gateway are not counted. To count them, give --tenant, --user or --matched-sessions.".into());
            return Ok(None);
        } else if !self.knows_offset && self.records.contains(&State::Doubtful) {
            return Ok(None);
        }
        let mut calls = self.ours.calls(self.around(self.fit.near))?;
        if scope.names_someone() {
            calls = calls.filter(scope.holds())?;
        }
        if scope.matched_sessions {
            let sessions = self
                .pairs()
                .filter(|it| it.2 != By::Time)
                .filter_map(|it| self.ours.text(it.1, "session_id"));
            let sessions: ArrayRef =
                Arc::new(StringArray::from_iter_values(sessions.unique().collect_vec()));
            calls = self.ours.joined(calls, vec![sessions], vec![col("session_id")])?;
        }
        let time = self.around(self.fit.near);
        let is_held = !scope.matched_sessions
            && self.ours.whole.is_some_and(|whole| whole.hull(time) == whole);
        let is_theirs = |it: &Held| {
            it.is_in_scope && it.point.tool != REQUEST && time.contains(Timestamp(it.point.at))
        };
        let found = match is_held {
            true => {
                (0..).zip(&self.ours.held).filter(|it| is_theirs(it.1)).map(|it| it.0).collect()
            }
            false => self.ours.hold(calls, &mut self.names, |call, _| call.tool != REQUEST).await?,
        };
        if found.is_empty() {
            self.notes.push("None of our calls in the log's time is in this scope, so those that went around the gateway are unknown. \
                             Check the id, and that the calls carry it.".into());
            return Ok(None);
        }
        Ok(Some(found.into_iter().filter(|&it| self.state_of(it) == State::Free).collect()))
    }

    pub async fn classify(&mut self, seconds: Seconds) -> Result<Classed, QueryError> {
        let (watched, bypassing) = (Watched::read(self, seconds).await?, self.bypassing().await?);
        let held = |call: u32| &self.ours.held[call as usize];
        let is_own = !self.is_shared && !self.pairs().any(|it| held(it.1).is_foreign);
        let sees_requests = self.pairs().any(|it| self.call(it.1).tool == REQUEST);
        let attempts =
            (0..self.ours.held.len() as u32).filter_map(|call| match self.state_of(call) {
                State::Retried(record)
                    if !held(call).is_foreign && self.call(call).tool != REQUEST =>
                {
                    Some((record, call))
                }
                _ => None,
            });
        let attempts = attempts.collect_vec();
        let retried: HashSet<_> = attempts.iter().map(|it| it.0).collect();
        let of_call = |class, call| Line {
            time: self.call(call).at,
            class,
            record: None,
            call: Some(call),
            by: None,
            was_retried: false,
            is_shareable: true,
        };

        let (mut lines, mut skipped) = (Vec::with_capacity(self.theirs.len()), BTreeMap::new());
        for (record, (state, point)) in (0..).zip(self.records.iter().zip(&self.theirs)) {
            let time = self.fit.ours(point);
            let alone = |class| Line {
                time,
                class,
                record: Some(record),
                call: None,
                by: None,
                was_retried: false,
                is_shareable: is_own,
            };
            let is_surely_call = self.log.records[record as usize].is_call;
            let line = match *state {
                State::Paired(call, _) if held(call).is_foreign => Err("outside the scope"),
                State::Paired(call, _) if self.ours.text(call, "kind") == Some("interim") => {
                    Err("a round that asked for input")
                }
                State::Paired(call, _) if self.call(call).tool == REQUEST => {
                    Err("another MCP method")
                }
                State::Paired(call, by) => Ok(Line {
                    record: Some(record),
                    by: Some(by),
                    was_retried: retried.contains(&record),
                    is_shareable: held(call).is_in_scope || (by != By::Time && is_own),
                    ..of_call(Class::Matched, call)
                }),
                _ if watched.is_blind(time, point.outcome) => Ok(alone(Class::Unobserved)),
                State::Doubtful => Ok(alone(Class::Ambiguous)),
                // No handshake or listing has been matched, and this record may be one of those.
                _ if !is_surely_call && !sees_requests && !point.outcome.is_failure() => {
                    Err("answered, of an unknown method")
                }
                _ => Ok(alone(Class::GatewayOnly)),
            };
            match line {
                Ok(line) => lines.push(line),
                Err(why) => *skipped.entry(why.to_owned()).or_default() += 1,
            }
        }
        lines.extend(attempts.into_iter().map(|(record, call)| Line {
            record: Some(record),
            is_shareable: held(call).is_in_scope || is_own,
            ..of_call(Class::Retried, call)
        }));
        // A truncated time may fall on either side of a call, so narrow the range at both ends.
        let (Interval { first, last }, half) = (self.around(0), self.log.precision / 2);
        let matched = self.pairs().map(|it| Interval::at(Timestamp(self.call(it.1).at)));
        let span = matched.fold(
            Interval { first: Timestamp(first.0 + half), last: Timestamp(last.0 - half) },
            Interval::hull,
        );
        let around =
            bypassing.iter().flatten().filter(|&&it| span.contains(Timestamp(self.call(it).at)));
        lines.extend(around.map(|&call| of_call(Class::ServerOnly, call)));
        let lost = lines
            .iter()
            .filter(|it| it.class == Class::GatewayOnly)
            .filter_map(|it| Some(self.record(it.record?)));
        let strange = lost
            .filter(|it| !it.outcome.is_failure() && self.names.is_strange(it.tool))
            .filter_map(|it| self.names.spelling(it.tool));
        let strange = strange.unique().take(5).join(", ");
        self.notes.extend((!strange.is_empty()).then(|| format!("The log has answers from tools that match none of ours: {strange}. They may be another server's, or renamed.")));
        lines.sort_by_key(|it| (it.time, it.record));
        Ok(Classed { lines, skipped, knows_server_only: bypassing.is_some(), is_own })
    }

    pub fn disagree(&self, line: &Line) -> Option<bool> {
        let (record, call) = line.record.zip(line.call).filter(|_| line.class == Class::Matched)?;
        self.record(record).disagrees_with(self.call(call))
    }

    /// The side that caused the row's failure, or `None` if it did not fail.
    pub fn side(&self, line: &Line) -> Option<&'static str> {
        let record = line.record.filter(|_| line.class != Class::Retried).map(|it| self.record(it));
        let told = record.map(|it| it.outcome).filter(|it| it.is_failure());
        let Some(call) = line.call else {
            return Some(match (line.class, told?) {
                (Class::GatewayOnly, Outcome::Denied) => "gateway_policy",
                (Class::GatewayOnly, Outcome::HungUp) => "caller",
                (Class::GatewayOnly, Outcome::Unreachable | Outcome::TimedOut) => "network",
                _ => "unknown",
            });
        };
        let ours = self.call(call);
        let waited = record.and_then(|it| it.ms).zip(ours.ms);
        if told == Some(Outcome::HungUp)
            && record.and_then(|it| it.ms).is_none_or(|ms| ms < LONG_WAIT_MS)
        {
            return Some("caller");
        }
        if record.is_some_and(|it| it.gave_up_on(ours))
            && waited.is_none_or(|(theirs, ours)| ours >= MOSTLY * theirs)
        {
            let below = self.ours.number(call, "downstream_ms").zip(ours.ms);
            return Some(if below.is_some_and(|(below, all)| below as f32 > MOSTLY * all) {
                "downstream"
            } else {
                "server"
            });
        }
        Some(match (ours.outcome.is_failure().then(|| self.ours.text(call, "cause")), told) {
            (Some(Some("downstream")), _) => "downstream",
            (Some(Some("caller" | "denied")), _) => "caller",
            (Some(_), _) => "server",
            (None, Some(Outcome::Denied)) => "gateway_policy",
            (None, Some(_)) => "network",
            (None, None) => return None,
        })
    }
}
