//! Pairing by tool and time. A record and a call match only if neither fits anything else.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use datafusion::prelude::*;
use itertools::Itertools;
use serde::Deserialize;
use uptake_gateway_logs::{Outcome, Text};
use uptake_query::{QueryError, collect};

use crate::fit::{Fit, Point};
use crate::names::{Names, REQUEST, UNNAMED};
use crate::pairing::{By, Pairing, State};

/// With more neighbours in time than this, the match is ambiguous. The limit keeps a burst from
/// taking quadratic time.
const MAX_NEIGHBOURS: usize = 1024;
/// A kind of id is trusted once it has paired this share of the answered records that have it.
const PROVEN: f64 = 0.9;

#[derive(Clone, Copy, PartialEq)]
enum Found {
    None,
    One(usize),
    Several,
}

/// Which of the sorted `times` within `reach` of `time` fit.
fn search(times: &[i64], time: i64, reach: i64, fits: impl Fn(usize) -> bool) -> Found {
    let start = times.partition_point(|&it| it < time.saturating_sub(reach));
    let is_within =
        |place: usize| times.get(place).is_some_and(|&it| it <= time.saturating_add(reach));
    if is_within(start + MAX_NEIGHBOURS) {
        return Found::Several;
    }
    let mut fitting = (start..).take_while(|&it| is_within(it)).filter(|&it| fits(it));
    match (fitting.next(), fitting.next()) {
        (None, _) => Found::None,
        (Some(only), None) => Found::One(only),
        _ => Found::Several,
    }
}

fn with_any(found: Vec<(u32, Found)>) -> Vec<u32> {
    found.into_iter().filter(|it| it.1 != Found::None).map(|it| it.0).collect()
}

impl Pairing<'_> {
    pub fn agree(&self, record: u32, call: u32) -> bool {
        match (self.record(record).tool, self.call(call).tool) {
            // A round that stopped for input is logged as a call of its tool.
            (theirs, REQUEST) if theirs != UNNAMED || self.log.records[record as usize].is_call => {
                self.ours.text(call, "kind") == Some("interim")
            }
            (theirs, ours) => self.names.agree(theirs, ours),
        }
    }

    pub fn keep_open(&self, records: &mut Vec<u32>, calls: &mut Vec<u32>) {
        records.retain(|&it| self.records[it as usize].is_open());
        calls.retain(|&it| self.state_of(it).is_open());
    }

    /// For each record and each call, in order of time, finds what fits it on the other side.
    fn search_both(
        &self,
        records: &[u32],
        calls: &[u32],
        reach: i64,
        fits: impl Fn(&Self, u32, u32) -> bool,
    ) -> [Vec<(u32, Found)>; 2] {
        let records =
            records.iter().copied().sorted_unstable_by_key(|&it| self.record(it).at).collect_vec();
        let calls =
            calls.iter().copied().sorted_unstable_by_key(|&it| self.call(it).at).collect_vec();
        let theirs = records.iter().map(|&it| self.fit.ours(self.record(it))).collect_vec();
        let ours = calls.iter().map(|&it| self.call(it).at).collect_vec();
        [
            records
                .iter()
                .zip(&theirs)
                .map(|(&record, &time)| {
                    (record, search(&ours, time, reach, |it| fits(self, record, calls[it])))
                })
                .collect(),
            calls
                .iter()
                .zip(&ours)
                .map(|(&call, &time)| {
                    (call, search(&theirs, time, reach, |it| fits(self, records[it], call)))
                })
                .collect(),
        ]
    }

    /// The records and the calls that fit at least one on the other side.
    fn fitting(
        &self,
        records: &[u32],
        calls: &[u32],
        reach: i64,
        fits: impl Fn(&Self, u32, u32) -> bool,
    ) -> (Vec<u32>, Vec<u32>) {
        self.search_both(records, calls, reach, fits).map(with_any).into()
    }

    /// Pairs the records and calls that fit only each other, and removes them from the lists.
    /// Returns the others that fit anything.
    pub fn pair_lone(
        &mut self,
        records: &mut Vec<u32>,
        calls: &mut Vec<u32>,
        reach: i64,
        by: By,
        fits: impl Fn(&Self, u32, u32) -> bool,
    ) -> (Vec<u32>, Vec<u32>) {
        self.keep_open(records, calls);
        let [of_records, of_calls] = self.search_both(records, calls, reach, fits);
        for (place, &(record, found)) in of_records.iter().enumerate() {
            if let Found::One(call) = found
                && of_calls[call].1 == Found::One(place)
                && self.knows_offset
            {
                self.pair(record, of_calls[call].0, by);
            }
        }
        let mut doubted = (with_any(of_records), with_any(of_calls));
        self.keep_open(&mut doubted.0, &mut doubted.1);
        self.keep_open(records, calls);
        doubted
    }

    /// The kinds of id that have paired some records, each with whether it is trusted (see
    /// [`PROVEN`]).
    fn working_keys(&self) -> Vec<(By, bool)> {
        let judge = |by: By| {
            let answered = (0..self.theirs.len() as u32)
                .filter(|&it| !self.record(it).outcome.is_failure() && self.id(it, by).is_some());
            let (all, paired) = answered.fold((0.0, 0.0), |(all, paired), it| {
                (
                    all + 1.0,
                    paired
                        + f64::from(
                            matches!(self.records[it as usize], State::Paired(_, how) if how == by),
                        ),
                )
            });
            (paired >= 3.0).then_some((by, paired >= PROVEN * all))
        };
        [By::Trace, By::RequestId, By::Session].into_iter().filter_map(judge).collect()
    }

    fn is_another_session(&self, record: u32, call: u32) -> bool {
        self.shares_sessions
            && self
                .text(record, Text::SessionId)
                .zip(self.ours.text(call, "session_id"))
                .is_some_and(|(theirs, ours)| theirs != ours)
    }

    /// Loads the server's tool names if the log has an unknown one. A gateway's prefix can be
    /// stripped only once all the server's tools are known.
    pub async fn learn_tools(&mut self, records: &[u32], margin: i64) -> Result<(), QueryError> {
        #[derive(Deserialize)]
        struct Called {
            tool: Option<String>,
        }
        if records
            .iter()
            .map(|&it| self.record(it).tool)
            .any(|it| it != UNNAMED && !self.names.is_ours(it))
        {
            for Called { tool } in
                collect(self.ours.calls(self.around(margin))?.aggregate(vec![col("tool")], vec![])?)
                    .await?
            {
                self.names.of(tool.as_deref(), true);
            }
            self.names.resolve();
        }
        Ok(())
    }

    pub async fn by_time(&mut self) -> Result<(), QueryError> {
        let (fit, keys, scope) = (self.fit, self.working_keys(), self.ours.scope);
        let keys_of = |it: &Self, record| {
            keys.iter().filter(|key| it.id(record, key.0).is_some()).map(|key| key.1).max()
        };
        // If a trusted id found no call, do not search by time, unless the request was answered and
        // the scope limits the search to the customer's calls.
        let is_left = |&it: &u32| {
            keys_of(self, it) != Some(true)
                || (scope.names_someone() && !self.record(it).outcome.is_failure())
        };
        let mut records = self.open_records().filter(is_left).collect_vec();
        self.learn_tools(&records, fit.wide).await?;
        let is_near = |it: &Self, record, call| {
            fit.is_near(it.record(record), it.call(call))
                && it.agree(record, call)
                && !it.is_another_session(record, call)
        };

        // Under sampling, most records have no call, and would wrongly match someone else's.
        let mut calls =
            self.hold_fitting(&records, scope.may_hold(), fit.near, Fit::is_near).await?;
        calls.retain(|&it| {
            self.ours.held[it as usize].is_in_scope || !self.ours.held[it as usize].is_sampled
        });
        // A refused request seldom runs, so it gets a successful call only if no other request does.
        if records.iter().any(|&it| self.record(it).outcome == Outcome::Denied) {
            self.pair_lone(&mut records, &mut calls, fit.near, By::Time, |it, record, call| {
                let is_likely = it.record(record).outcome != Outcome::Denied
                    || it.call(call).outcome.is_failure();
                is_likely && is_near(it, record, call)
            });
        }
        let doubted = self.pair_lone(&mut records, &mut calls, fit.near, By::Time, is_near);
        self.doubt(doubted);
        records.retain(|&it| {
            self.records[it as usize] == State::Free
                && !self.record(it).outcome.is_failure()
                && keys_of(self, it).is_none()
        });

        // If most remaining records fit other tenants' calls, the gateway serves other tenants too.
        if scope.names_someone() {
            let foreign =
                self.hold_fitting(&records, not(scope.may_hold()), fit.near, Fit::is_near).await?;
            let fitting = self.fitting(&records, &foreign, fit.near, is_near).0;
            if 2 * fitting.len() >= records.len().max(2) {
                let doubted =
                    self.pair_lone(&mut records, &mut foreign.clone(), fit.near, By::Time, is_near);
                self.doubt(doubted);
                self.is_shared = true;
            }
        }
        // A call further away is too uncertain to match but too close to ignore, so it is
        // ambiguous.
        let calls =
            self.hold_fitting(&records, scope.may_hold(), fit.wide, Fit::is_possible).await?;
        self.doubt(self.fitting(&records, &calls, fit.wide, |it, record, call| {
            fit.is_possible(it.record(record), it.call(call))
                && it.agree(record, call)
                && !it.is_another_session(record, call)
        }));
        Ok(())
    }

    /// Loads the unpaired calls near these records, by joining on slices of time.
    async fn hold_fitting(
        &mut self,
        records: &[u32],
        whose: Expr,
        reach: i64,
        test: fn(&Fit, &Point, &Point) -> bool,
    ) -> Result<Vec<u32>, QueryError> {
        if records.is_empty() {
            return Ok(Vec::new());
        }
        let (fit, width) = (self.fit, 2 * reach);
        let points = records
            .iter()
            .map(|&it| *self.record(it))
            .sorted_unstable_by_key(|it| it.at)
            .collect_vec();
        let times = points.iter().map(|it| fit.ours(it)).collect_vec();
        let slices =
            times.iter().flat_map(|time| [-reach, reach].map(|it| time.saturating_add(it) / width));
        let slices: ArrayRef =
            Arc::new(Int64Array::from_iter_values(slices.sorted_unstable().dedup().collect_vec()));
        let mut time = cast(col("time"), DataType::Int64);
        if self.ours.by_end {
            time = time
                + cast(coalesce(vec![col("duration_ms"), lit(0.0)]) * lit(1e6), DataType::Int64);
        }
        let longest = if self.ours.by_end { super::offset::SOUGHT } else { 0 };
        let calls = self.ours.calls(self.around(reach + longest))?.filter(whose)?;
        let fits_any = |call: &Point, names: &Names| {
            let fits = |it: usize| {
                test(&fit, &points[it], call)
                    && (call.tool == REQUEST || names.agree(points[it].tool, call.tool))
            };
            search(&times, call.at, reach, fits) != Found::None
        };
        let found = self
            .ours
            .hold(
                self.ours.joined(calls, vec![slices], vec![time / lit(width)])?,
                &mut self.names,
                fits_any,
            )
            .await?;
        Ok(found.into_iter().filter(|&it| self.state_of(it).is_open()).collect())
    }
}
