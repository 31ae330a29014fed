//! Changes to a project, for the API and the settings page alike.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_analytics::validate_custom_checks;
use uptake_schemas::{PlanFiles, ProjectId, Role};
use uptake_store::{Member, TableSnapshot, Token, TokenRequest};

use crate::AppState;
use crate::auth::caller::Caller;
use crate::auth::visit::ProjectAccess;
use crate::problem::Problem;

#[derive(Serialize, JsonSchema)]
pub(super) struct Access {
    name: ProjectId,
    /// The caller's role in the project.
    role: Role,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ProjectInfo {
    pub name: ProjectId,
    /// The caller's.
    pub role: Role,
    /// The number of the last commit.
    pub data_version: u64,
    /// The hash of the plan in force. A plan file on the server overrides the stored plan.
    pub plan_hash: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    /// The token itself, which cannot be read again.
    pub secret: String,
    #[serde(flatten)]
    pub token: Token,
}

fn not_found(what: String) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, format!("the project has no {what}"))
}

pub(super) async fn projects(
    State(app): State<Arc<AppState>>,
    Extension(caller): Extension<Caller>,
) -> Result<Json<Vec<Access>>, Problem> {
    let own = caller.projects(&app).await?.own.into_iter();
    Ok(Json(own.map(|(project, role)| Access { name: project.id().clone(), role }).collect()))
}

pub(super) async fn info(visit: &ProjectAccess) -> Result<ProjectInfo, Problem> {
    Ok(ProjectInfo {
        name: visit.project.id().clone(),
        role: visit.role,
        data_version: TableSnapshot::open(&visit.project).await?.version(),
        plan_hash: visit.plan().await?.map(|plan| plan.hash),
    })
}

pub(super) async fn plan(
    Extension(visit): Extension<ProjectAccess>,
) -> Result<Json<PlanFiles>, Problem> {
    let stored = visit.project.metadata().await?.plan.clone();
    stored.map(Json).ok_or(not_found("stored plan".into()))
}

/// A plan that is fit to be stored, with only the files that it names, and its hash.
pub(crate) async fn checked_plan(mut source: PlanFiles) -> Result<(PlanFiles, String), Problem> {
    let plan = source.parse().map_err(Problem::invalid)?;
    validate_custom_checks(&plan).await?;
    source.files.retain(|name, _| plan.segments.values().any(|it| it.csv.as_ref() == Some(name)));
    Ok((source, plan.hash))
}

pub(super) async fn push_plan(visit: &ProjectAccess, source: PlanFiles) -> Result<(), Problem> {
    let (source, hash) = checked_plan(source).await?;
    Ok(visit.project.store_plan(&source, &hash, &visit.caller.name()).await?)
}

pub(crate) async fn create_token(
    visit: &ProjectAccess,
    request: TokenRequest,
) -> Result<NewToken, Problem> {
    let request = request.checked().map_err(Problem::invalid)?;
    let (token, secret) = visit.project.create_token(request, &visit.caller.name()).await?;
    Ok(NewToken { secret, token })
}

pub(crate) async fn revoke_token(visit: &ProjectAccess, id: &str) -> Result<Token, Problem> {
    let revoked = visit.project.revoke_token(id, &visit.caller.name()).await?;
    revoked.ok_or(not_found("token with that id".into()))
}

/// Gives or removes a role, and returns the members afterwards.
pub(crate) async fn set_member(
    visit: &ProjectAccess,
    who: &str,
    role: Option<Role>,
) -> Result<Vec<Member>, Problem> {
    let who = who.parse().map_err(Problem::invalid)?;
    if !visit.project.set_role(&who, role, &visit.caller.name()).await? {
        return Err(not_found(format!("member {who}")));
    }
    Ok(visit.project.metadata().await?.members())
}
