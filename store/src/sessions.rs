//! Sign-in sessions. Every web node reads the same log, so signing out takes effect on all of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uptake_schemas::{Principal, ProjectId, Timestamp};

use crate::log::State;
use crate::tokens::{hash_of, new_secret};
use crate::{Store, StoreError};

/// Who a session belongs to.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    Person {
        name: String,
        principals: Vec<Principal>,
        /// The provider said that the person is in groups, and did not name them.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        lacks_groups: bool,
    },
    Token {
        project: ProjectId,
        id: String,
    },
    /// The holder of the site's admin token, for as long as the token has this fingerprint.
    SiteAdmin {
        fingerprint: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Session {
    identity: Identity,
    began: Timestamp,
    expires: Timestamp,
}

/// The sessions, keyed by the hash of their secret.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sessions(BTreeMap<String, Session>);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Begin { hash: String, session: Session },
    End { hash: String },
}

impl State for Sessions {
    type Change = Change;

    fn apply(&mut self, change: Change) {
        match change {
            Change::Begin { hash, session } => {
                self.0.retain(|_, other| other.expires > session.began);
                self.0.insert(hash, session);
            }
            Change::End { hash } => drop(self.0.remove(&hash)),
        }
    }
}

impl Store {
    /// Starts a session and returns its secret, which is not stored.
    pub async fn begin_session(
        &self,
        identity: Identity,
        began: Timestamp,
        expires: Timestamp,
    ) -> Result<String, StoreError> {
        let (secret, session) = (new_secret(), Session { identity, began, expires });
        let begin = Change::Begin { hash: hash_of(&secret), session };
        self.sessions.change(|_| Some(begin.clone())).await?;
        Ok(secret)
    }

    pub async fn session(
        &self,
        secret: &str,
        now: Timestamp,
    ) -> Result<Option<Identity>, StoreError> {
        let sessions = self.sessions.head().await?.state;
        let live = sessions.0.get(&hash_of(secret)).filter(|session| now < session.expires);
        Ok(live.map(|session| session.identity.clone()))
    }

    pub async fn end_session(&self, secret: &str) -> Result<(), StoreError> {
        let hash = hash_of(secret);
        let end =
            |all: &Sessions| all.0.contains_key(&hash).then(|| Change::End { hash: hash.clone() });
        self.sessions.change(end).await
    }
}
