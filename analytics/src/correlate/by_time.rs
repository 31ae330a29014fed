//! Pairing by tool and time. A pair is a match only if neither of the two fits anything else.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use datafusion::prelude::*;
use itertools::Itertools;
use serde::Deserialize;

use super::fit::{Fit, Point};
use super::names::{Names, REQUEST, UNNAMED};
use super::pairing::{By, Pairing, State};
use crate::QueryError;
use crate::sql::collect;

/// With more neighbours in time than this, none is believed. It keeps a burst from being quadratic.
const MOST_NEIGHBOURS: usize = 1024;
/// An id has proved itself once it has paired this share of the answered records that have it.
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
    if is_within(start + MOST_NEIGHBOURS) {
        return Found::Several;
    }
    let mut fitting = (start..).take_while(|&it| is_within(it)).filter(|&it| fits(it));
    match (fitting.next(), fitting.next()) {
        (None, _) => Found::None,
        (Some(only), None) => Found::One(only),
        _ => Found::Several,
    }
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

    /// Pairs those that fit each other alone, takes them off the lists, and returns the others that
    /// fit anything.
    pub fn pair_lone(
        &mut self,
        records: &mut Vec<u32>,
        calls: &mut Vec<u32>,
        reach: i64,
        by: By,
        fits: impl Fn(&Self, u32, u32) -> bool,
    ) -> (Vec<u32>, Vec<u32>) {
        self.keep_open(records, calls);
        records.sort_unstable_by_key(|&it| self.record(it).at);
        calls.sort_unstable_by_key(|&it| self.call(it).at);
        let theirs = records.iter().map(|&it| self.fit.ours(self.record(it))).collect_vec();
        let ours = calls.iter().map(|&it| self.call(it).at).collect_vec();
        let of_records = (records.iter().zip(&theirs))
            .map(|(&record, &time)| search(&ours, time, reach, |it| fits(self, record, calls[it])))
            .collect_vec();
        let of_calls = (calls.iter().zip(&ours))
            .map(|(&call, &time)| search(&theirs, time, reach, |it| fits(self, records[it], call)))
            .collect_vec();
        for (place, found) in of_records.iter().enumerate() {
            if let &Found::One(call) = found
                && of_calls[call] == Found::One(place)
                && self.knows_offset
            {
                self.pair(records[place], calls[call], by);
            }
        }
        let fitting = |all: &[u32], found: Vec<Found>| {
            all.iter().zip(found).filter(|it| it.1 != Found::None).map(|it| *it.0).collect()
        };
        let mut doubted = (fitting(records, of_records), fitting(calls, of_calls));
        self.keep_open(&mut doubted.0, &mut doubted.1);
        self.keep_open(records, calls);
        doubted
    }

    /// The open records, but for failures that a proven id shows never to have arrived.
    pub fn left_to_time(&self) -> Vec<u32> {
        let is_proven = |&by: &By| {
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
            all >= 3.0 && paired >= PROVEN * all
        };
        let proven =
            [By::Trace, By::RequestId, By::Session].into_iter().filter(is_proven).collect_vec();
        let is_settled = |&record: &u32| {
            self.record(record).outcome.is_failure()
                && proven.iter().any(|&by| self.id(record, by).is_some())
        };
        self.open_records().filter(|it| !is_settled(it)).collect()
    }

    /// A prefix can be undone only once all our tools are known.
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
        let (fit, mut records) = (self.fit, self.left_to_time());
        self.learn_tools(&records, fit.wide).await?;
        let (mut sought, mut doubted) = (records.clone(), Default::default());
        for (reach, test) in
            [(fit.near, Fit::is_near as fn(&_, &_, &_) -> _), (fit.wide, Fit::is_possible)]
        {
            self.hold_fitting(&sought, reach, test).await?;
            let mut calls =
                (0..).zip(&self.ours.held).filter(|it| !it.1.is_foreign).map(|it| it.0).collect();
            doubted =
                self.pair_lone(&mut records, &mut calls, reach, By::Time, |it, record, call| {
                    test(&fit, it.record(record), it.call(call)) && it.agree(record, call)
                });
            doubted.0.sort_unstable();
            sought = records
                .iter()
                .copied()
                .filter(|&it| {
                    !self.record(it).outcome.is_failure() && doubted.0.binary_search(&it).is_err()
                })
                .collect();
        }
        self.doubt(doubted);
        Ok(())
    }

    /// A join on slices of time finds the calls near the records.
    async fn hold_fitting(
        &mut self,
        records: &[u32],
        reach: i64,
        test: fn(&Fit, &Point, &Point) -> bool,
    ) -> Result<(), QueryError> {
        if records.is_empty() {
            return Ok(());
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
        let calls =
            self.ours.calls(self.around(reach + longest))?.filter(self.ours.scope.may_hold())?;
        let fits_any = |call: &Point, names: &Names| {
            let fits = |it: usize| {
                test(&fit, &points[it], call)
                    && (call.tool == REQUEST || names.agree(points[it].tool, call.tool))
            };
            search(&times, call.at, reach, fits) != Found::None
        };
        self.ours
            .hold(
                self.ours.joined(calls, vec![slices], vec![time / lit(width)])?,
                &mut self.names,
                fits_any,
            )
            .await?;
        Ok(())
    }
}
