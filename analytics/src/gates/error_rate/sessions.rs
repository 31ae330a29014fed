//! How much evidence a window's calls are. Failures cluster, since an expired key fails a whole session,
//! so the evidence is counted in sessions and not in calls.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use datafusion::prelude::not;
use serde::Deserialize;
use uptake_schemas::Plan;

use crate::gates::Window;
use crate::gates::binomial::Trials;
use crate::gates::evidence::is_excluded;
use crate::sql::collect;
use crate::{Filter, QueryError, Snapshot};

/// A window is long enough once a server with this part of the limit would pass on it.
const HEALTHY_SHARE_OF_LIMIT: f64 = 0.2;

/// The sizes of some sessions. `sessions.sql` says what counts as one.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(super) struct Sizes {
    pub sessions: u64,
    /// Weighted by sampling.
    pub calls: f64,
    /// The sum of each session's calls, squared.
    pub squares: f64,
    /// Calls with no session and no caller, each of which counts as a session.
    pub lone_calls: u64,
}

impl Sizes {
    /// Kish's effective sample size: it is the number of sessions if all are equally long, and less if a
    /// few long or heavily weighted ones carry the rate.
    pub fn effective(self) -> f64 {
        if self.sessions == 0 { 0.0 } else { self.calls * self.calls / self.squares }
    }

    pub fn trials(self, rate: f64) -> Trials {
        Trials { failures: rate * self.effective(), total: self.effective() }
    }

    fn and(self, other: &Self) -> Self {
        Self {
            sessions: self.sessions + other.sessions,
            calls: self.calls + other.calls,
            squares: self.squares + other.squares,
            lone_calls: self.lone_calls + other.lone_calls,
        }
    }
}

/// The sessions of the calls that `error_rate` judges, by day.
#[derive(Default)]
pub(in crate::gates) struct Sessions(pub(super) BTreeMap<NaiveDate, Sizes>);

impl Sessions {
    /// Those of the window. If they are too few, also those before it, back to `earliest`.
    pub async fn gather(
        snapshot: &Snapshot,
        plan: &Plan,
        window: Window,
        earliest: Option<NaiveDate>,
    ) -> Result<Self, QueryError> {
        let mut sessions = Self::between(snapshot, plan, Some(window.from), window.to).await?;
        let is_short = sessions.within(window).effective() < enough(plan.thresholds.error_rate);
        if is_short && earliest < Some(window.from) {
            sessions.0.extend(Self::between(snapshot, plan, earliest, window.from).await?.0);
        }
        Ok(sessions)
    }

    async fn between(
        snapshot: &Snapshot,
        plan: &Plan,
        from: Option<NaiveDate>,
        to: NaiveDate,
    ) -> Result<Self, QueryError> {
        #[derive(Deserialize)]
        struct Day {
            day: NaiveDate,
            #[serde(flatten)]
            sizes: Sizes,
        }
        let [from, to] = [from, Some(to)].map(|day| day.map(|it| snapshot.calendar.start_of(it)));
        let real =
            snapshot.select(Filter { from, to, exclude_test: true, ..Filter::of_plan(plan) })?;
        let judged = real.calls()?.filter(not(is_excluded(plan)))?;
        let days: Vec<Day> =
            collect(real.query(judged, include_str!("sessions.sql")).await?).await?;
        Ok(Self(days.into_iter().map(|it| (it.day, it.sizes)).collect()))
    }

    pub(super) fn within(&self, window: Window) -> Sizes {
        self.0
            .range(window.from..window.to)
            .map(|(_, sizes)| sizes)
            .fold(Sizes::default(), Sizes::and)
    }

    /// The window, with as many earlier days as it takes to have enough sessions. The days depend on
    /// the number of sessions alone, and never on their errors, which would let a team wait for luck.
    pub fn lengthen(&self, mut window: Window, earliest: Option<NaiveDate>, limit: f64) -> Window {
        let (mut sizes, enough) = (self.within(window), enough(limit));
        for (&day, more) in self.0.range(..window.from).rev() {
            if sizes.effective() >= enough || Some(day) < earliest {
                break;
            }
            sizes = sizes.and(more);
            window.from = day;
        }
        window
    }
}

/// The effective sessions that a window should have.
fn enough(limit: f64) -> f64 {
    Trials::needed_to_pass(HEALTHY_SHARE_OF_LIMIT * limit, limit) as f64
}
