//! Finds the times at which the server's telemetry was working. A missing call is meaningful only
//! at those times.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::runtime::SpawnedTask;
use datafusion::functions_aggregate::expr_fn::max;
use datafusion::prelude::*;
use foldhash::HashMap;
use uptake_gateway_logs::Outcome;
use uptake_query::QueryError;
use uptake_refine::JOIN_WINDOW;
use uptake_schemas::Interval;

use crate::fit::SECOND;
use crate::pairing::Pairing;

const NEAR_SECONDS: i64 = JOIN_WINDOW.as_secs() as i64;
/// A shorter silence counts as a telemetry outage if it lasts this many seconds and covers this
/// many answered requests.
const OUTAGE: (i64, usize) = (60, 10);

#[derive(Default)]
pub(crate) struct Watched {
    /// The seconds in which the server reported anything, sorted.
    seconds: Vec<i64>,
    sampled: Vec<i64>,
    /// The number of answered but unpaired records in each gap, keyed by the next index in
    /// `seconds`.
    missed: HashMap<usize, usize>,
}

fn is_near(seconds: &[i64], second: i64) -> bool {
    seconds
        .get(seconds.partition_point(|&it| it < second - NEAR_SECONDS))
        .is_some_and(|&it| it <= second + NEAR_SECONDS)
}

/// The query for the seconds that have data. It runs while the records are being paired.
pub(crate) struct Seconds {
    time: Interval,
    query: SpawnedTask<datafusion::error::Result<Vec<RecordBatch>>>,
}

impl Seconds {
    /// Starts the query, with a margin for a clock offset of several minutes.
    pub fn ask(pairing: &Pairing) -> Result<Self, QueryError> {
        let (time, second) = (
            pairing.around(2 * NEAR_SECONDS * SECOND),
            cast(col("time"), DataType::Int64) / lit(SECOND),
        );
        let query = pairing.ours.rows(time)?.aggregate(vec![second], vec![max(col("weight"))])?;
        Ok(Self { time, query: SpawnedTask::spawn(query.collect()) })
    }
}

impl Watched {
    pub async fn read(pairing: &Pairing<'_>, mut asked: Seconds) -> Result<Self, QueryError> {
        let mut watched = Self::default();
        if asked.time.hull(pairing.around(NEAR_SECONDS * SECOND)) != asked.time {
            asked = Seconds::ask(pairing)?;
        }
        for batch in asked.query.await.map_err(|it| QueryError::Engine(it.to_string()))?? {
            let (seconds, weights) = (
                batch.column(0).as_primitive::<Int64Type>().values(),
                batch.column(1).as_primitive::<Float64Type>().values(),
            );
            watched.seconds.extend(seconds);
            watched
                .sampled
                .extend(seconds.iter().zip(weights).filter(|it| *it.1 > 1.0).map(|it| it.0));
        }
        watched.seconds.sort_unstable();
        watched.sampled.sort_unstable();
        for record in pairing
            .open_records()
            .map(|it| pairing.record(it))
            .filter(|it| !it.outcome.is_failure())
        {
            *watched.missed.entry(watched.gap(pairing.fit.ours(record) / SECOND)).or_default() += 1;
        }
        Ok(watched)
    }

    fn gap(&self, second: i64) -> usize {
        self.seconds.partition_point(|&it| it < second)
    }

    /// Whether a call at this time could have gone unrecorded, through an outage or sampling.
    pub fn is_blind(&self, time: i64, outcome: Outcome) -> bool {
        let (second, gap) = (time / SECOND, self.gap(time / SECOND));
        let (before, after) =
            (gap.checked_sub(1).map(|it| self.seconds[it]), self.seconds.get(gap));
        let is_silent =
            before.is_none_or(|it| it < second - 1) && after.is_none_or(|&it| it > second + 1);
        let is_long =
            is_silent && before.zip(after).is_none_or(|(before, after)| after - before >= OUTAGE.0);
        let is_outage = is_long && self.missed.get(&gap).is_some_and(|&it| it >= OUTAGE.1);
        let is_absent = is_outage || !is_near(&self.seconds, second);
        match outcome {
            Outcome::Denied => self.seconds.is_empty(),
            // A server that is down is silent too, so trust the gateway's report that it was
            // unreachable.
            Outcome::Unreachable => self.seconds.is_empty() || is_near(&self.sampled, second),
            _ => is_absent || is_near(&self.sampled, second),
        }
    }
}
