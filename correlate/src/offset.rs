//! Estimates the clock offset when no id has paired anything. The estimate is the time gap at which
//! the most records have a call.

use itertools::Itertools;
use uptake_query::QueryError;

use crate::fit::{Fit, Gap, MILLISECOND, Point, SECOND};
use crate::names::Names;
use crate::pairing::Pairing;

/// The largest clock offset to search for. `AROUND_GIVEN` applies instead if the user gave one.
pub(crate) const SOUGHT: i64 = 300 * SECOND;
const AROUND_GIVEN: i64 = 2 * SECOND;
const AGREEMENT: i64 = 100 * MILLISECOND;
const SAMPLES: usize = 500;
const MAX_GAPS: usize = 10_000_000;
/// The peak widths to try. The narrowest that holds half of the samples is used.
const WIDTHS_MS: [i64; 4] = [20, 100, 500, 2500];
/// A second peak of this height, relative to the first, makes the first unreliable.
const RIVAL: f64 = 0.6;

/// A record of the sample, and a call of its tool.
struct Near {
    gap: Gap,
    sample: u16,
    /// The call does not outlast the request.
    is_possible: bool,
    is_alike: bool,
}

struct Peak {
    time: i64,
    width: i64,
    gaps: usize,
    /// What any stretch of this width has by chance.
    usual: f64,
}

impl Peak {
    /// The highest peak of this width in the sorted `times`. A tie goes to the one nearest `hint`.
    fn highest(
        times: &[i64],
        width: i64,
        (hint, reach): (i64, i64),
        counts: impl Fn(i64) -> bool,
    ) -> Option<Self> {
        let (mut end, usual) =
            (0, times.len() as f64 * width as f64 / (2 * reach).max(width) as f64);
        let from = |(start, time): (usize, &i64)| {
            end += times[end..].iter().take_while(|it| **it <= time + width).count();
            Self { time: times[(start + end) / 2], width, gaps: end - start, usual }
        };
        times
            .iter()
            .enumerate()
            .map(from)
            .filter(|it| counts(it.time))
            .max_by_key(|it| (it.gaps, -(it.time - hint).abs()))
    }

    fn excess(&self) -> f64 {
        self.gaps as f64 - self.usual
    }
}

/// Samples the records. Isolated ones are preferred, because those in a burst fit many offsets.
fn samples(mut points: Vec<Point>) -> Vec<Point> {
    points.sort_unstable_by_key(|it| (it.tool, it.at));
    let bursts =
        points.chunk_by(|one, next| one.tool == next.tool && next.at - one.at < SECOND / 4);
    let alone = bursts.filter_map(|burst| burst.iter().exactly_one().ok().copied()).collect_vec();
    let all = if alone.len() >= 20 { alone } else { points };
    all.iter()
        .copied()
        .step_by(all.len() / SAMPLES + 1)
        .sorted_unstable_by_key(|it| it.at)
        .collect()
}

/// Picks the peak that gives the offset, and says whether others fit equally well. `gaps` must be
/// sorted.
fn believed(gaps: &[&Near], samples: usize, step: i64, range: (i64, i64)) -> Option<(Peak, bool)> {
    let (times, sampled) = (gaps.iter().map(|it| it.gap.time).collect_vec(), samples as f64);
    let mut peaks = WIDTHS_MS
        .iter()
        .filter_map(|ms| Peak::highest(&times, ms * MILLISECOND + step, range, |_| true))
        .collect_vec();
    let clearness = |peak: &Peak| peak.excess() / (peak.usual + 1.0).sqrt();
    let clearest =
        || peaks.iter().position_max_by(|one, other| clearness(one).total_cmp(&clearness(other)));
    let peak = peaks
        .swap_remove(peaks.iter().position(|it| it.excess() >= 0.5 * sampled).or_else(clearest)?);

    let rival =
        Peak::highest(&times, peak.width, range, |time| (time - peak.time).abs() > 3 * peak.width);
    let (rival_gaps, rival_excess) = rival.map_or((0, 0.0), |it| (it.gaps, it.excess()));
    let is_highest = peak.gaps > rival_gaps;
    let is_whole = peak.excess() >= 0.9 * sampled && peak.gaps >= samples;
    let stands_out = rival_excess < RIVAL * peak.excess() && peak.excess() >= 0.05 * sampled;
    let agrees_within = |reach| (peak.time - range.0).abs() <= reach + step;
    let is_believed = match is_highest {
        true => {
            (agrees_within(2 * SECOND) && peak.excess() >= 0.3 * sampled)
                || (peak.gaps >= 3 && (stands_out || is_whole))
        }
        // Evenly spaced calls fit at many offsets, but rarely fit the expected one by chance.
        false => agrees_within(AGREEMENT) && peak.gaps >= samples,
    };
    is_believed.then_some((peak, !is_highest))
}

impl Pairing<'_> {
    async fn neighbours(
        &mut self,
        samples: &[Point],
        (hint, reach): (i64, i64),
    ) -> Result<Vec<Near>, QueryError> {
        let (calls, mut all) =
            (self.ours.calls(self.around(reach))?.filter(self.ours.scope.may_hold())?, Vec::new());
        let visit = |call: &Point, names: &Names| {
            let first = samples.partition_point(|it| it.at.saturating_sub(call.at) < hint - reach);
            let near = (0..)
                .zip(samples)
                .skip(first)
                .take_while(|it| it.1.at.saturating_sub(call.at) <= hint + reach);
            let alike =
                near.filter(|it| names.agree(it.1.tool, call.tool)).map(|(sample, record)| {
                    let (gap, gave_up) = (Gap::between(record, call), record.gave_up_on(call));
                    let lasts = |test: fn(f32) -> bool| gap.added_ms.is_none_or(test) || gave_up;
                    let is_alike = lasts(|it| (-2.0..50.0).contains(&it))
                        && (gave_up || record.disagrees_with(call) != Some(true));
                    Near { gap, sample, is_possible: lasts(|it| it > -50.0), is_alike }
                });
            all.extend(alike.filter(|it| it.is_possible).take(MAX_GAPS - all.len()));
        };
        self.ours.each(calls, &mut self.names, visit).await?;
        if all.len() == MAX_GAPS {
            let advice = "too many of our calls are near the records to find the clock offset; give --tenant or --clock-offset-ms";
            return Err(QueryError::InvalidRequest(advice.into()));
        }
        all.sort_unstable_by_key(|it| it.gap.time);
        Ok(all)
    }

    pub async fn find_offset(&mut self, given: Option<i64>) -> Result<(), QueryError> {
        let step = self.log.precision;
        let range = given.map_or((0, SOUGHT), |it| (it, AROUND_GIVEN + step));
        let passed_on =
            self.open_records().filter(|&it| !self.record(it).was_stopped()).collect_vec();
        self.learn_tools(&passed_on, range.1).await?;
        let (failed, answered): (Vec<Point>, Vec<_>) =
            passed_on.iter().map(|&it| self.record(it)).partition(|it| it.outcome.is_failure());
        let samples = samples(if answered.is_empty() { failed } else { answered });
        let all = self.neighbours(&samples, range).await?;

        // Pairs with similar outcome and duration help to separate evenly spaced calls, so try
        // those first.
        let alike = all.iter().filter(|it| it.is_alike).collect_vec();
        let found = believed(&alike, samples.len(), step, range)
            .filter(|it| it.0.excess() >= 0.7 * samples.len() as f64);
        let found = found.or_else(|| {
            believed(&all.iter().collect_vec(), samples.len(), step, range).filter(|it| !it.1)
        });
        self.knows_offset = found.is_some() || given.is_some();
        if let Some((Peak { time, width, .. }, is_assumed)) = found {
            let close = all.iter().filter(|it| (it.gap.time - time).abs() <= 3 * width);
            let nearest =
                close.sorted_by_key(|it| (it.gap.time - time).abs()).unique_by(|it| it.sample);
            self.fit = Fit::learnt(&nearest.map(|it| it.gap).collect_vec(), step);
            self.notes.extend((is_assumed && given.is_none()).then(|| {
                "The records fit our calls at several clock offsets. The matches assume that the clocks agree; if not, give --clock-offset-ms.".into()
            }));
        } else if given.is_none() && !passed_on.is_empty() {
            self.notes.push("No id is shared, and no clock offset within 5 minutes stands out, so nothing is matched by time. \
                             Check the log's time zone, or give --clock-offset-ms.".into());
            self.doubt((passed_on, Vec::new()));
        }
        Ok(())
    }
}
