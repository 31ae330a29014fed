//! Tracks which alerts were delivered to the webhook, and which are still waiting.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::metadata::MetadataChange;
use crate::{Project, ProjectMetadata, StoreError};

const MAX_DELIVERED_KEYS: usize = 1000;
const MAX_UNDELIVERED: usize = 100;

/// A message for the project's webhook.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alert {
    /// Identifies the event, and stays the same for as long as the event does. It contains no ids.
    pub key: String,
    /// The whole message in a sentence or two, without the link.
    pub text: String,
    /// A heading of a few words.
    pub title: String,
    /// Further paragraphs.
    pub details: Vec<String>,
    /// The URL of the page that shows it.
    pub link: Option<String>,
    /// The finding or the digest, for programs. An alert that has one may name tenants.
    pub data: Option<serde_json::Value>,
}

impl Alert {
    /// What it is about, such as `gate` or `finding`.
    pub fn event(&self) -> &str {
        self.key.split(' ').next().unwrap_or_default()
    }
}

/// A failed attempt to deliver an alert to the webhook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertFailure {
    pub time: DateTime<Utc>,
    /// Why delivery failed. This never includes the webhook's URL, which is a secret.
    pub reason: String,
}

impl ProjectMetadata {
    pub(crate) fn mark_alerted(&mut self, key: String) {
        self.undelivered_alerts.retain(|alert| alert.key != key);
        self.alerts.push(key);
        self.alerts.drain(..self.alerts.len().saturating_sub(MAX_DELIVERED_KEYS));
    }

    pub(crate) fn keep_alerts(&mut self, failure: AlertFailure, mut undelivered: Vec<Alert>) {
        undelivered.drain(..undelivered.len().saturating_sub(MAX_UNDELIVERED));
        (self.last_alert_failure, self.undelivered_alerts) = (Some(failure), undelivered);
    }
}

impl Project {
    pub async fn mark_alerted(&self, key: &str) -> Result<(), StoreError> {
        self.record(|| MetadataChange::Alert(key.to_owned())).await
    }

    /// Records a failed delivery. `undelivered` lists all alerts that are now waiting, oldest
    /// first.
    pub async fn store_alert_failure(
        &self,
        failure: &AlertFailure,
        undelivered: &[Alert],
    ) -> Result<(), StoreError> {
        let record = || MetadataChange::AlertFailure {
            failure: failure.clone(),
            undelivered: undelivered.into(),
        };
        self.record(record).await
    }
}
