//! The counts of calls that Prometheus reads.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::Status;

/// The upper bounds of the latency histogram's bands, in milliseconds. One more band has no bound.
/// Stored counts follow these bands, so they must not change.
pub const LATENCY_BOUNDS_MS: [f64; 12] =
    [5.0, 10.0, 25.0, 50.0, 100.0, 250.0, 500.0, 1e3, 2.5e3, 5e3, 1e4, 6e4];

/// One tool's calls, weighted by sampling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCounts {
    /// In the order of [`Status`].
    pub by_status: [f64; Status::VARIANTS.len()],
    /// The calls that have a duration, in each band of [`LATENCY_BOUNDS_MS`].
    pub by_latency: [f64; LATENCY_BOUNDS_MS.len() + 1],
    pub total_ms: f64,
}

impl ToolCounts {
    /// The counts of calls that have one status and one band of latency.
    pub fn of(status: Status, band: Option<usize>, calls: f64, total_ms: f64) -> Self {
        let mut counts = Self { total_ms, ..Self::default() };
        counts.by_status[status as usize] = calls;
        band.into_iter().for_each(|band| counts.by_latency[band] = calls);
        counts
    }

    /// The band that a duration is in.
    pub fn band_of(duration_ms: f64) -> usize {
        LATENCY_BOUNDS_MS.partition_point(|&bound| bound < duration_ms)
    }

    /// Joins each count with its like in `other`, as by adding them or taking the greater.
    pub fn combine(&mut self, other: &Self, join: fn(f64, f64) -> f64) {
        let own = self.by_status.iter_mut().chain(&mut self.by_latency).chain([&mut self.total_ms]);
        let others = other.by_status.iter().chain(&other.by_latency).chain([&other.total_ms]);
        own.zip(others).for_each(|(own, &other)| *own = join(*own, other));
    }
}

/// Counts of calls, by server and then by tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallCounters(BTreeMap<String, BTreeMap<String, ToolCounts>>);

impl CallCounters {
    /// Stands for the servers or the tools that have no series of their own.
    pub const OTHER: &str = "(other)";

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str, &ToolCounts)> {
        self.0.iter().flat_map(|(server, tools)| {
            tools.iter().map(move |(tool, counts)| (&**server, &**tool, counts))
        })
    }

    pub fn get(&self, server: &str, tool: &str) -> Option<&ToolCounts> {
        self.0.get(server)?.get(tool)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn entry(&mut self, server: &str, tool: &str) -> &mut ToolCounts {
        self.0.entry(server.into()).or_default().entry(tool.into()).or_default()
    }

    pub fn add(&mut self, server: &str, tool: &str, counts: &ToolCounts) {
        self.entry(server, tool).combine(counts, |one, other| one + other);
    }

    /// Like [`Self::add`]. Once there are `most` tools, any new one counts as [`Self::OTHER`].
    pub fn add_up_to(&mut self, most: usize, server: &str, tool: &str, counts: &ToolCounts) {
        let tools = || self.0.values().map(BTreeMap::len).sum::<usize>();
        if self.get(server, tool).is_some() || tools() < most {
            return self.add(server, tool, counts);
        }
        let server = if self.0.contains_key(server) { server } else { Self::OTHER };
        self.add(server, Self::OTHER, counts);
    }

    /// Raises each count that is lower than in `other`.
    pub fn raise_to(&mut self, other: &Self) {
        for (server, tool, counts) in other.iter() {
            self.entry(server, tool).combine(counts, f64::max);
        }
    }
}
