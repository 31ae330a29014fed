//! How much evidence a window's calls are. Failures cluster, since an expired key fails a whole session,
//! so the evidence is counted in sessions and not in calls.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use serde::Deserialize;

use crate::statistics::binomial::Trials;
use crate::window::Window;

/// A window has enough sessions once a server whose error rate is this share of the limit would
/// pass on it.
const HEALTHY_SHARE_OF_LIMIT: f64 = 0.2;

/// The sizes of some sessions. `sessions.sql` says what counts as one.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct SessionSizes {
    pub sessions: u64,
    /// The calls in those sessions, weighted by sampling.
    pub calls: f64,
    /// The sum of each session's calls, squared.
    pub squares: f64,
    /// Calls with no session and no caller, each of which counts as a session.
    pub calls_without_session: u64,
}

impl SessionSizes {
    /// Kish's effective sample size: it is the number of sessions if all are equally long, and less if a
    /// few long or heavily weighted ones carry the rate.
    pub fn effective(self) -> f64 {
        if self.sessions == 0 { 0.0 } else { self.calls * self.calls / self.squares }
    }

    pub(crate) fn trials(self, rate: f64) -> Trials {
        Trials { failures: rate * self.effective(), total: self.effective() }
    }

    fn and(self, other: &Self) -> Self {
        Self {
            sessions: self.sessions + other.sessions,
            calls: self.calls + other.calls,
            squares: self.squares + other.squares,
            calls_without_session: self.calls_without_session + other.calls_without_session,
        }
    }
}

/// The sessions of the calls that `error_rate` judges, by day.
#[derive(Debug, Default)]
pub struct SessionsByDay(pub BTreeMap<NaiveDate, SessionSizes>);

impl SessionsByDay {
    pub(crate) fn within(&self, window: Window) -> SessionSizes {
        self.0
            .range(window.from..window.to)
            .map(|(_, sizes)| sizes)
            .fold(SessionSizes::default(), SessionSizes::and)
    }

    /// Whether the window has enough sessions to judge an error rate against `limit`.
    pub fn are_enough(&self, window: Window, limit: f64) -> bool {
        self.within(window).effective() >= enough(limit)
    }

    /// The window, with as many earlier days as it takes to have enough sessions. The days depend on
    /// the number of sessions alone, and never on their errors, which would let a team wait for luck.
    pub fn lengthen(&self, mut window: Window, earliest: Option<NaiveDate>, limit: f64) -> Window {
        let mut sizes = self.within(window);
        let enough = enough(limit);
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
