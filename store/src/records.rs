//! What a project keeps beside its telemetry. It has its own log, so that a change here never
//! races a refine pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uptake_schemas::{ProbeStep, Timestamp};

use crate::log::State;
use crate::{Project, StoreError};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Records {
    hash_key: Option<HashKey>,
    /// The text of the plan that applies when no file is given.
    pub plan: Option<String>,
    /// The project holds the demo's traffic.
    pub simulated: bool,
    /// Oldest first, as are the next two.
    pub probes: Vec<Probe>,
    pub gate_history: Vec<GateRun>,
    /// The keys of the latest alerts that were delivered.
    pub alerts: Vec<String>,
}

/// What `uptake auth check` found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub time: Timestamp,
    pub server: Option<String>,
    pub url: String,
    pub steps: Vec<ProbeStep>,
}

/// A gate as `serve` evaluated it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateRun {
    pub date: String,
    pub stage: u8,
    pub verdict: String,
    pub recommendation: String,
    pub plan_hash: String,
    /// Each check's verdict.
    pub checks: BTreeMap<String, String>,
}

const ALERTS_KEPT: usize = 1000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct HashKey(#[serde(with = "hex")] [u8; 32]);

impl std::fmt::Debug for HashKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("HashKey")
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    HashKey(HashKey),
    Plan(String),
    Simulated,
    Probe(Probe),
    GateRun(GateRun),
    Alert(String),
}

impl State for Records {
    type Change = Record;

    fn apply(&mut self, record: Record) {
        match record {
            Record::HashKey(key) => drop(self.hash_key.get_or_insert(key)),
            Record::Plan(text) => self.plan = Some(text),
            Record::Simulated => self.simulated = true,
            Record::Probe(probe) => self.probes.push(probe),
            Record::GateRun(run) if self.gate_history.last() == Some(&run) => {}
            Record::GateRun(run) => self.gate_history.push(run),
            Record::Alert(key) => {
                self.alerts.push(key);
                self.alerts.drain(..self.alerts.len().saturating_sub(ALERTS_KEPT));
            }
        }
    }
}

impl Project {
    pub async fn records(&self) -> Result<Arc<Records>, StoreError> {
        Ok(self.records.head().await?.state)
    }

    /// The key of payload hashes. The first caller creates it.
    pub async fn hash_key(&self) -> Result<[u8; 32], StoreError> {
        loop {
            if let Some(key) = &self.records().await?.hash_key {
                return Ok(key.0);
            }
            self.record(|| Record::HashKey(HashKey(rand::random()))).await?;
        }
    }

    pub async fn store_plan(&self, text: &str) -> Result<(), StoreError> {
        self.record(|| Record::Plan(text.to_owned())).await
    }

    pub async fn mark_simulated(&self) -> Result<(), StoreError> {
        self.record(|| Record::Simulated).await
    }

    pub async fn store_probe(&self, probe: &Probe) -> Result<(), StoreError> {
        self.record(|| Record::Probe(probe.clone())).await
    }

    pub async fn store_gate_run(&self, run: &GateRun) -> Result<(), StoreError> {
        self.record(|| Record::GateRun(run.clone())).await
    }

    pub async fn mark_alerted(&self, key: &str) -> Result<(), StoreError> {
        self.record(|| Record::Alert(key.to_owned())).await
    }

    async fn record(&self, record: impl Fn() -> Record) -> Result<(), StoreError> {
        loop {
            match self.records.commit(&self.records.head().await?, record()).await {
                Err(StoreError::Conflict | StoreError::Overtaken) => continue,
                result => return result.map(drop),
            }
        }
    }
}
