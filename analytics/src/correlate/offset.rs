//! The clock offset, where no id has paired anything: the gap at which most records have a call.

use itertools::Itertools;

use super::fit::{Fit, Gap, MILLISECOND, Point, SECOND};
use super::pairing::{Pairing, State};
use crate::QueryError;

/// How far off the gateway's clock may be, and how far from an offset that was given.
pub(super) const SOUGHT: i64 = 300 * SECOND;
const AROUND_GIVEN: i64 = 2 * SECOND;
const SAMPLES: usize = 500;
const MOST_GAPS: usize = 10_000_000;
/// Of the peak. The narrowest that holds half of the samples is taken.
const WIDTHS_MS: [i64; 4] = [20, 100, 500, 2500];
/// A second peak this high casts doubt on the first.
const RIVAL: f64 = 0.6;

struct Peak {
    time: i64,
    width: i64,
    gaps: usize,
    /// What any stretch of this width has by chance.
    usual: f64,
}

impl Peak {
    /// Of equal ones, the nearest to `hint`. `times` are sorted.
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

/// Records in a burst fit at many offsets, so those that stand alone go first.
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

impl Pairing<'_> {
    pub async fn find_offset(&mut self, given: Option<i64>) -> Result<(), QueryError> {
        let step = self.log.precision;
        let (hint, reach) = given.map_or((0, SOUGHT), |it| (it, AROUND_GIVEN + step));
        let open = self.open_records().collect_vec();
        self.learn_tools(&open, reach).await?;
        let (failed, answered): (Vec<Point>, Vec<_>) =
            open.iter().map(|&it| self.record(it)).partition(|it| it.outcome.is_failure());
        let has_answered = !answered.is_empty();
        let samples = samples(if has_answered { answered } else { failed });

        let (calls, mut gaps) =
            (self.ours.calls(self.around(reach))?.filter(self.ours.scope.may_hold())?, Vec::new());
        let visit = |call: &Point, names: &super::names::Names| {
            let first = samples.partition_point(|it| it.at.saturating_sub(call.at) < hint - reach);
            let near = samples
                .iter()
                .enumerate()
                .skip(first)
                .take_while(|it| it.1.at.saturating_sub(call.at) <= hint + reach);
            let alike = near
                .filter(|it| names.agree(it.1.tool, call.tool))
                .map(|(sample, it)| (Gap::between(it, call), sample as u32));
            gaps.extend(alike.take(MOST_GAPS - gaps.len()));
        };
        self.ours.each(calls, &mut self.names, visit).await?;
        if gaps.len() == MOST_GAPS {
            let advice = "too many of our calls are near the records to find the clock offset; give --tenant or --clock-offset-ms";
            return Err(QueryError::Unanswerable(advice.into()));
        }
        let has_neighbours = !gaps.is_empty();
        // A call cannot outlast its request by much.
        gaps.retain(|(gap, _)| gap.added_ms.is_none_or(|it| it > -50.0));
        gaps.sort_unstable_by_key(|it| it.0.time);
        let times = gaps.iter().map(|it| it.0.time).collect_vec();
        let sampled = samples.len() as f64;
        let peaks = WIDTHS_MS
            .iter()
            .filter_map(|ms| {
                Peak::highest(&times, ms * MILLISECOND + step, (hint, reach), |_| true)
            })
            .collect_vec();
        let clearness = |peak: &&Peak| peak.excess() / (peak.usual + 1.0).sqrt();
        let clearest =
            || peaks.iter().max_by(|one, other| clearness(one).total_cmp(&clearness(other)));
        let peak =
            peaks.iter().find(|it| it.excess() >= 0.5 * sampled).or_else(clearest).filter(|peak| {
                let rival = Peak::highest(&times, peak.width, (hint, reach), |time| {
                    (time - peak.time).abs() > 3 * peak.width
                });
                let (rival_gaps, rival_excess) =
                    rival.map_or((0, 0.0), |it| (it.gaps, it.excess()));
                let agrees_within = |reach| (peak.time - hint).abs() <= reach + step;
                let (is_highest, is_whole) = (
                    peak.gaps > rival_gaps,
                    peak.excess() >= 0.9 * sampled && peak.gaps >= samples.len(),
                );
                let stands_out =
                    rival_excess < RIVAL * peak.excess() && peak.excess() >= 0.05 * sampled;
                // Calls at a steady beat fit at many offsets, and then clocks that agree are likeliest.
                let is_plain = peak.excess() >= 0.3 * sampled
                    && agrees_within(if is_highest { 2 * SECOND } else { SECOND / 4 });
                is_plain || (peak.gaps >= 3 && (stands_out || (is_highest && is_whole)))
            });

        self.knows_offset = peak.is_some() || given.is_some();
        if let Some(&Peak { time, width, .. }) = peak {
            let close = gaps.iter().filter(|it| (it.0.time - time).abs() <= 3 * width);
            let nearest = close.sorted_by_key(|it| (it.0.time - time).abs()).unique_by(|it| it.1);
            self.fit = Fit::learnt(&nearest.map(|it| it.0).collect_vec(), step);
        } else if given.is_none() && has_neighbours && has_answered {
            self.notes.push("No id is shared, and no clock offset within 5 minutes stands out, so nothing is matched by time. \
                             Check the log's time zone, or give --clock-offset-ms.".into());
            for record in
                open.into_iter().filter(|&it| !self.theirs[it as usize].outcome.is_failure())
            {
                self.records[record as usize] = State::Doubtful;
            }
        }
        Ok(())
    }
}
