//! What a project keeps beside its telemetry. It has its own log, so that a change here never
//! races a refine pass.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::log::State;
use crate::{Project, StoreError};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Records {
    hash_key: Option<HashKey>,
    /// The text of the plan that applies when no file is given.
    pub plan: Option<String>,
    /// The project holds the demo's traffic.
    pub simulated: bool,
}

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
}

impl State for Records {
    type Change = Record;

    fn apply(&mut self, record: Record) {
        match record {
            Record::HashKey(key) => drop(self.hash_key.get_or_insert(key)),
            Record::Plan(text) => self.plan = Some(text),
            Record::Simulated => self.simulated = true,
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

    async fn record(&self, record: impl Fn() -> Record) -> Result<(), StoreError> {
        loop {
            match self.records.commit(&self.records.head().await?, record()).await {
                Err(StoreError::Conflict | StoreError::Overtaken) => continue,
                result => return result.map(drop),
            }
        }
    }
}
