//! Pairing by a shared id. Each kind of id needs one join of the log's distinct ids with the
//! server's calls, so an id that thousands of calls share costs no more than thousands of ids.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use datafusion::prelude::Expr;
use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;
use uptake_gateway_logs::{Outcome, Text};
use uptake_query::{QueryError, is_among};

use crate::fit::{Fit, Gap, SECOND};
use crate::names::REQUEST;
use crate::pairing::{By, Pairing, State};

/// The clock offsets to allow for: first ordinary skew, then a log in the wrong time zone.
const MARGINS: [i64; 2] = [15 * 60 * SECOND, 26 * 3600 * SECOND];
/// How far apart a request and the only call with its id may be, and still match.
const LENIENCE: i64 = 60 * SECOND;
const GAPS_MEASURED: usize = 50_000;

/// Records and calls that share an id, where the id alone is not enough to pair them.
pub(crate) struct Group {
    by: By,
    records: Vec<u32>,
    calls: Vec<u32>,
}

impl By {
    /// The log fields and call columns that make up this key. A session id without a JSON-RPC id is
    /// not unique, but it narrows the search by time.
    pub(crate) fn fields(self) -> &'static [(Text, &'static str)] {
        match self {
            Self::Trace => &[(Text::TraceId, "trace_id")],
            Self::RequestId => &[(Text::RequestId, "request_id")],
            Self::Session => &[(Text::SessionId, "session_id"), (Text::JsonrpcId, "jsonrpc_id")],
            Self::Time => &[(Text::SessionId, "session_id")],
        }
    }
}

impl<'a> Pairing<'a> {
    pub fn id(&self, record: u32, by: By) -> Option<[&'a str; 2]> {
        let mut id = [""; 2];
        for (part, &(text, _)) in id.iter_mut().zip(by.fields()) {
            *part = self.text(record, text)?;
        }
        // A short number is a counter, not a unique id: every client counts from 1.
        let is_counter =
            by == By::RequestId && id[0].len() < 7 && id[0].bytes().all(|it| it.is_ascii_digit());
        (!is_counter).then_some(id)
    }

    /// Pairs the records that an id identifies uniquely, and learns the clock offset from those
    /// pairs. Returns the remaining groups, with the most specific kind of id first.
    pub async fn by_ids(&mut self) -> Result<Vec<Group>, QueryError> {
        let (mut groups, assumed) = (Vec::new(), self.fit.offset);
        for margin in MARGINS {
            groups = self.by_each_id(margin).await?;
            if !groups.is_empty() || self.pairs().next().is_some() {
                break;
            }
        }
        self.learn_from_pairs();
        // With so large an offset, the first search missed the calls at one end of the log.
        if self.fit.offset.abs_diff(assumed) > MARGINS[0] as u64 / 2 {
            groups = self.by_each_id(MARGINS[0]).await?;
        }
        self.part_the_unlikely();
        groups.sort_by_key(|it| {
            [By::RequestId, By::Session, By::Trace, By::Time].iter().position(|by| *by == it.by)
        });
        Ok(groups)
    }

    /// Reads the server's calls once, keeps those with an id that is in the log, and joins them
    /// with the log on each key in turn.
    async fn by_each_id(&mut self, margin: i64) -> Result<Vec<Group>, QueryError> {
        let has_id = |by: By| {
            let ids = self.open_records().filter_map(|record| Some(self.id(record, by)?[0]));
            is_among(by.fields()[0].1, ids, self.theirs.len())
        };
        let Some(mut is_wanted) =
            [By::Trace, By::RequestId, By::Time].into_iter().filter_map(has_id).reduce(Expr::or)
        else {
            return Ok(Vec::new());
        };
        let (time, mut groups) = (self.around(margin), Vec::new());
        if self.ours.scope.names_someone() && margin == MARGINS[0] {
            (is_wanted, self.ours.whole) = (self.ours.scope.holds().or(is_wanted), Some(time));
        }
        self.ours
            .hold(self.ours.calls(time)?.filter(is_wanted)?, &mut self.names, |_, _| true)
            .await?;
        for by in [By::Trace, By::RequestId, By::Session, By::Time] {
            self.by_id(by, &mut groups).await?;
        }
        Ok(groups)
    }

    async fn by_id(&mut self, by: By, groups: &mut Vec<Group>) -> Result<(), QueryError> {
        let open = || self.open_records().filter_map(|record| Some((self.id(record, by)?, record)));
        let (mut numbers, mut ids) = (HashMap::with_capacity(open().count()), Vec::new());
        let mut number = |id| {
            *numbers.entry(id).or_insert_with(|| {
                ids.push(id);
                ids.len() as u32 - 1
            })
        };
        let mut records = open().map(|(id, record)| (number(id), record)).collect_vec();
        if records.is_empty() {
            return Ok(());
        }
        let part = |place: usize| {
            Arc::new(StringArray::from_iter_values(ids.iter().map(|id| id[place]))) as ArrayRef
        };
        let (keys, columns): (_, Vec<_>) =
            by.fields().iter().enumerate().map(|(place, field)| (part(place), field.1)).unzip();
        drop((numbers, ids));
        let mut calls = self.ours.held_with(keys, &columns).await?;
        calls.retain(|it| self.state_of(it.1).is_open());

        records.sort_unstable();
        calls.sort_unstable();
        // If another tenant uses the same ids as the customer, exclude that tenant's calls.
        let is_foreign = |it: &(u32, u32)| self.ours.held[it.1 as usize].is_foreign;
        if calls
            .iter()
            .tuple_windows()
            .any(|(one, next)| one.0 == next.0 && is_foreign(one) != is_foreign(next))
        {
            calls.retain(|it| !is_foreign(it));
        }
        self.shares_sessions |= matches!(by, By::Session | By::Time) && !calls.is_empty();
        let [records, calls] =
            [&records, &calls].map(|all| all.chunk_by(|one, other| one.0 == other.0));
        for both in records
            .merge_join_by(calls, |records, calls| records[0].0.cmp(&calls[0].0))
            .filter_map(|it| it.both())
        {
            match both {
                (&[(_, record)], &[(_, call)])
                    if by != By::Time && self.may_be_one(record, call) =>
                {
                    self.pair(record, call, by)
                }
                (records, calls) => {
                    let [records, calls] =
                        [records, calls].map(|all| all.iter().map(|it| it.1).collect());
                    groups.push(Group { by, records, calls });
                }
            }
        }
        Ok(())
    }

    /// Whether the tools of a record and a call that share an id are compatible. An unknown tool
    /// name is accepted, because a gateway may rename a tool beyond recognition.
    fn may_be_one(&self, record: u32, call: u32) -> bool {
        let (theirs, ours) = (self.record(record), self.call(call));
        let is_renamed = self.names.is_strange(theirs.tool) && theirs.outcome != Outcome::Denied;
        self.agree(record, call) || (is_renamed && ours.tool != REQUEST)
    }

    fn learn_from_pairs(&mut self) {
        let some = self.pairs().step_by(self.pairs().count() / GAPS_MEASURED + 1);
        let some =
            some.map(|(record, call, _)| (*self.record(record), *self.call(call))).collect_vec();
        let (failed, answered): (Vec<_>, Vec<_>) =
            some.into_iter().partition(|it| it.0.outcome.is_failure());
        answered.iter().for_each(|(record, call)| self.names.learn(record.tool, call.tool));
        let is_telling = failed.len() >= 3
            || failed.iter().any(|(record, call)| {
                record.outcome != Outcome::Denied || call.outcome.is_failure()
            });
        let measured = if answered.is_empty() && is_telling { failed } else { answered };
        if !measured.is_empty() {
            let gaps =
                measured.iter().map(|(record, call)| Gap::between(record, call)).collect_vec();
            (self.fit, self.knows_offset) = (Fit::learnt(&gaps, self.log.precision), true);
        }
    }

    /// Undoes or doubts the pairs whose times are implausible. Different requests sometimes share
    /// an id, and only their times reveal it.
    fn part_the_unlikely(&mut self) {
        let judge = |(record, call, by): (u32, u32, By)| {
            let (theirs, ours) = (self.record(record), self.call(call));
            let (distance, length) =
                (self.fit.distance(theirs, ours), (theirs.ms.unwrap_or(0.0) * 1e6) as i64);
            let ran_anyway = theirs.was_stopped()
                && !ours.outcome.is_failure()
                && distance > self.fit.near + length;
            let state = match by {
                _ if ran_anyway
                    && theirs.ms.zip(ours.ms).is_some_and(|(theirs, ours)| theirs < ours) =>
                {
                    State::Free
                }
                By::Session if distance > self.fit.wide + length => State::Free,
                _ if ran_anyway && theirs.outcome == Outcome::Denied => State::Doubtful,
                _ if distance > self.fit.wide.max(LENIENCE) + length => State::Doubtful,
                _ => return None,
            };
            Some((record, call, state))
        };
        for (record, call, state) in self.pairs().filter_map(judge).collect_vec() {
            self.records[record as usize] = state;
            self.set_state(call, state);
        }
    }

    /// Pairs the records and calls that share an id, using their tools and times.
    pub fn settle(&mut self, Group { by, mut records, mut calls }: Group) {
        let (fit, all_calls) = (self.fit, calls.clone());
        self.keep_open(&mut records, &mut calls);
        if let (&[record], true) = (&records[..], by != By::Time) {
            self.pair_last_attempt(record, &calls, by);
        }
        let is_near = |it: &Self, record, call| {
            it.may_be_one(record, call) && fit.is_near(it.record(record), it.call(call))
        };
        self.pair_lone(&mut records, &mut calls, fit.near, by, is_near);
        // A gateway may renumber its requests, so the JSON-RPC id only breaks ties.
        self.pair_lone(&mut records, &mut calls, fit.near, by, |it, record, call| {
            is_near(it, record, call)
                && it
                    .text(record, Text::JsonrpcId)
                    .is_some_and(|id| it.ours.text(call, "jsonrpc_id") == Some(id))
        });
        self.pair_lone(&mut records, &mut calls, fit.near, by, |it, record, call| {
            by != By::Time
                && is_near(it, record, call)
                && it.record(record).outcome.is_failure() == it.call(call).outcome.is_failure()
        });
        let doubted = self.pair_lone(&mut records, &mut calls, fit.wide, by, |it, record, call| {
            let (theirs, ours) = (it.record(record), it.call(call));
            it.may_be_one(record, call)
                && (fit.is_possible(theirs, ours)
                    || (by != By::Time && fit.distance(theirs, ours) <= fit.near))
        });
        self.doubt(doubted);

        let paired = all_calls.iter().find_map(|&call| match self.state_of(call) {
            State::Paired(record, _) => Some((record, call)),
            _ => None,
        });
        // A request that was answered did arrive, whatever the clocks say.
        records.retain(|&it| {
            self.records[it as usize] == State::Free && !self.record(it).outcome.is_failure()
        });
        match (by, paired) {
            (By::Time | By::Session, _) => {}
            _ if !records.is_empty() && !calls.is_empty() => self.doubt((records, calls)),
            (By::RequestId, Some((record, paired))) => {
                calls.retain(|&it| self.ours.have_one_caller(it, paired));
                calls.into_iter().for_each(|call| self.set_state(call, State::Retried(record)))
            }
            _ => {}
        }
    }

    /// Pairs a record with the last of several attempts, and marks the others as retries. A gateway
    /// that retries logs one request, with the outcome of the last attempt.
    fn pair_last_attempt(&mut self, record: u32, calls: &[u32], by: By) {
        let theirs = self.record(record);
        let unlogged = if by == By::RequestId { LENIENCE } else { 0 };
        let (start, length) =
            (self.fit.ours(theirs), theirs.ms.map_or(unlogged, |ms| (ms * 1e6) as i64));
        let is_inside = |call: &u32| {
            (-self.fit.near..=length).contains(&self.call(*call).at.saturating_sub(start))
                && self.may_be_one(record, *call)
        };
        let attempts = calls
            .iter()
            .copied()
            .filter(is_inside)
            .sorted_by_key(|&it| self.call(it).at)
            .collect_vec();
        let repeat = |name| {
            attempts
                .iter()
                .map(|&it| self.ours.text(it, name))
                .all_equal_value()
                .is_ok_and(|id| id.is_some())
        };
        if let [earlier @ .., last] = &attempts[..]
            && !earlier.is_empty()
            && earlier.iter().all(|&it| self.ours.have_one_caller(it, *last))
            && (repeat("request_id") || repeat("jsonrpc_id"))
        {
            self.pair(record, *last, by);
            earlier.iter().for_each(|&call| self.set_state(call, State::Retried(record)));
        }
    }
}
