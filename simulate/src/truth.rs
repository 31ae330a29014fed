//! The true counts of the simulated traffic, for tests to compare with Uptake's figures.

use std::collections::{BTreeMap, BTreeSet};

/// The numbers of calls, failed calls and writes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub calls: u64,
    pub errors: u64,
    pub writes: u64,
}

/// The true counts of the calls that were simulated.
#[derive(Debug, Default)]
pub struct Truth {
    pub by_tool: BTreeMap<&'static str, Counts>,
    pub by_client_name: BTreeMap<&'static str, Counts>,
    pub by_user: BTreeMap<String, Counts>,
    /// The sessions that made at least one call.
    pub sessions: BTreeSet<u64>,
}

impl Counts {
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.errors += other.errors;
        self.writes += other.writes;
    }
}

impl Truth {
    pub(crate) fn record(&mut self, call: &crate::simulator::Call) {
        let counts =
            Counts { calls: 1, errors: call.fault.is_some().into(), writes: call.writes.into() };
        self.by_tool.entry(call.tool).or_default().add(counts);
        self.by_client_name.entry(call.visit.client).or_default().add(counts);
        if !call.visit.is_anonymous {
            self.by_user.entry(call.visit.user_id()).or_default().add(counts);
        }
        self.sessions.insert(call.session);
    }

    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        self.by_tool.values().for_each(|counts| total.add(*counts));
        total
    }
}
