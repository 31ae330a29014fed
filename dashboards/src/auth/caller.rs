//! Who is asking, and what they may see.

use std::time::Duration;

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::time::timeout;
use uptake_schemas::{Principal, ProjectId, Role, Scope, Timestamp};
use uptake_store::{Identity, Project, TOKEN_PREFIX, Token, bearer_token, project_of_token};

use crate::AppState;
use crate::auth::cookies;
use crate::problem::Problem;

const LONGEST_ROLE_LOOKUP: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) enum Caller {
    /// No credential, on a site that needs one.
    Anonymous,
    /// No credential, on a site that needs none.
    Local,
    /// The holder of the metrics token.
    Monitor,
    /// The holder of the site's admin token.
    SiteAdmin,
    Token {
        project: ProjectId,
        token: Token,
    },
    Person {
        name: String,
        principals: Vec<Principal>,
        is_site_admin: bool,
        /// The provider did not name their groups.
        lacks_groups: bool,
    },
}

/// The caller's token. A program that can only be given a URL, such as Flagger, sends it as a password.
pub(crate) fn bearer(headers: &HeaderMap) -> Option<String> {
    let value = headers.get(AUTHORIZATION)?.to_str().ok()?;
    let as_password = || {
        let (_, encoded) = value.split_once(' ').filter(|it| it.0.eq_ignore_ascii_case("basic"))?;
        let login = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
        // Any other password is meant for a proxy in front of Uptake.
        Some(login.split_once(':')?.1.to_owned()).filter(|it| project_of_token(it).is_some())
    };
    bearer_token(value).map(Into::into).or_else(as_password)
}

impl Caller {
    /// Identifies the caller. Roles and revocations are read for each request, so a change applies
    /// at once.
    pub async fn of(app: &AppState, headers: &HeaderMap) -> Result<Self, Problem> {
        // Hashes compare in constant time.
        let hash = |text: &str| blake3::hash(text.as_bytes());
        match bearer(headers).as_deref() {
            Some(secret) if app.metrics_token.as_deref().map(hash) == Some(hash(secret)) => {
                return Ok(Self::Monitor);
            }
            Some(secret) if app.is_admin_token(secret) => return Ok(Self::SiteAdmin),
            Some(secret) if secret.starts_with(TOKEN_PREFIX) => {
                let (project, token) = app.store.authenticate(secret).await?.ok_or_else(|| {
                    Problem::new(StatusCode::UNAUTHORIZED, "the token is unknown or revoked")
                })?;
                return Ok(Self::Token { project: project.id().clone(), token });
            }
            _ if !app.requires_auth => return Ok(Self::Local),
            _ => {}
        }
        let Some(secret) = cookies::SESSION.read(headers) else { return Ok(Self::Anonymous) };
        Ok(match app.store.session(&secret, Timestamp::now()).await? {
            Some(Identity::Person { name, principals, lacks_groups }) if app.provider.is_some() => {
                let is_site_admin = principals.iter().any(|it| app.admins.contains(it));
                Self::Person { name, principals, is_site_admin, lacks_groups }
            }
            Some(Identity::Token { project, id }) => {
                let token = app.store.project(&project).metadata().await?.live_token(&id).cloned();
                token.map_or(Self::Anonymous, |token| Self::Token { project, token })
            }
            Some(Identity::SiteAdmin { fingerprint })
                if app.admin_fingerprint().as_ref() == Some(&fingerprint) =>
            {
                Self::SiteAdmin
            }
            _ => Self::Anonymous,
        })
    }

    /// The caller's name in the project's log.
    pub fn name(&self) -> String {
        match self {
            Self::Anonymous | Self::Local => "anonymous".into(),
            Self::Monitor => "the metrics token".into(),
            Self::SiteAdmin => "the site's admin token".into(),
            Self::Token { token, .. } => format!("token {}", token.id),
            Self::Person { name, .. } => name.clone(),
        }
    }

    pub fn is_site_admin(&self) -> bool {
        matches!(self, Self::Local | Self::SiteAdmin | Self::Person { is_site_admin: true, .. })
    }

    pub async fn role_in(&self, project: &Project) -> Result<Option<Role>, Problem> {
        Ok(match self {
            _ if self.is_site_admin() => Some(Role::Admin),
            Self::Person { principals, .. } => project.metadata().await?.role_of(principals),
            Self::Token { project: own, token } if own == project.id() => match token.scope {
                Scope::Admin => Some(Role::Admin),
                Scope::Read => Some(Role::Viewer),
                Scope::Ingest => None,
            },
            _ => None,
        })
    }

    /// The projects that the caller may see. One whose members cannot be read is left out, so that
    /// its damage affects no other team.
    pub async fn projects(&self, app: &AppState) -> Result<Projects, Problem> {
        let all = app.store.projects().await?;
        let roles = all.iter().map(|project| timeout(LONGEST_ROLE_LOOKUP, self.role_in(project)));
        let roles = futures::future::join_all(roles).await;
        let mut found = Projects { own: Vec::new(), may_lack_some: false };
        for (project, role) in all.into_iter().zip(roles) {
            match role {
                Ok(Ok(role)) => found.own.extend(role.map(|role| (project, role))),
                fault => {
                    let reason = fault.ok().and_then(Result::err).map(|problem| problem.message);
                    tracing::error!(project = %project.id(), reason, "cannot read a project's members");
                    found.may_lack_some = true;
                }
            }
        }
        found.own.sort_by_key(|(project, _)| *project.id() != app.home);
        Ok(found)
    }
}

/// The projects that a caller may see.
pub(crate) struct Projects {
    /// The site's home project comes first.
    pub own: Vec<(Project, Role)>,
    /// The members of some project could not be read.
    pub may_lack_some: bool,
}
