//! JSON under `/api/v1`.

mod ask;
pub(crate) mod correlate;
mod documents;
pub(crate) mod manage;
pub(crate) mod mcp;
pub(crate) mod monitor;
mod openapi;
pub(crate) mod parameters;
mod pipelines;
pub(crate) mod ready;
mod report;

use std::sync::Arc;

use axum::extract::Path;
use axum::handler::Handler;
use axum::http::Method;
use axum::{Extension, Json};
use serde::Deserialize;
use uptake_analytics::{
    ArgumentsRequest, CompareRequest, FilterArgs, FindingsRequest, GatesRequest, MetricsRequest,
    Request, SqlRequest,
};
use uptake_schemas::{PlanFiles, Role};
use uptake_store::{GateRun, LogEntry, Member, Token, TokenRequest};

use crate::auth::visit::ProjectAccess;
use crate::problem::Problem;
use crate::routes::route;
use crate::{AppState, RequiredAccess, Route};
pub use ask::NOTE_HEADER;
pub(crate) use ask::with_notes;
pub use documents::StatementFormat;
pub use manage::{NewToken, ProjectInfo};
pub(crate) use openapi::Operation;
pub use report::{ReportFormat, ReportRequest};

const PROJECT: &str = "/api/v1/projects/{project}";

type Seen = Extension<ProjectAccess>;
/// The project's name, and the last part of the path.
type Named = Path<(String, String)>;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct MemberRole {
    role: Role,
}

/// The routes of a request: GET with parameters, and POST with a body that may also hold a plan.
fn question<Q: Request>(summary: &'static str) -> [Route; 2] {
    question_with::<Q, _>(ask::answer::<Q>, summary)
}

fn question_with<Q: Request, T: 'static>(
    handler: impl Handler<T, Arc<AppState>>,
    summary: &'static str,
) -> [Route; 2] {
    [Method::GET, Method::POST].map(|method| {
        route(method, &format!("{PROJECT}/{}", Q::NAME), RequiredAccess::Viewer, handler.clone())
            .gives::<Q::Answer>(summary)
            .asks::<Q>()
    })
}

fn reading() -> Vec<Route> {
    let get = || Method::GET;
    let report = |method| {
        route(method, &format!("{PROJECT}/report"), RequiredAccess::Viewer, report::answer)
            .gives::<serde_json::Map<_, _>>("The readiness report, as JSON, HTML or Markdown")
            .asks::<ReportRequest>()
    };
    let history = async |Extension(visit): Seen| {
        Ok::<_, Problem>(Json(visit.project.metadata().await?.gate_history.clone()))
    };
    let mut routes = vec![
        route(get(), "/api/v1/openapi.json", RequiredAccess::Nothing, openapi::show),
        route(get(), "/api/v1/projects", RequiredAccess::Anyone, manage::projects).gives::<Vec<
            manage::Access,
        >>(
            "The projects that the caller may read",
        ),
        route(get(), PROJECT, RequiredAccess::Viewer, async |Extension(it): Seen| {
            manage::info(&it).await.map(Json)
        })
        .gives::<ProjectInfo>("The versions of the project's data and plan"),
        route(get(), &format!("{PROJECT}/history"), RequiredAccess::Viewer, history)
            .gives::<Vec<GateRun>>("The gate as it was evaluated, oldest first"),
        route(get(), &format!("{PROJECT}/plan"), RequiredAccess::Viewer, manage::plan)
            .gives::<PlanFiles>("The stored plan"),
        report(get()),
        report(Method::POST),
    ];
    routes.extend(question::<MetricsRequest>("What `uptake metrics` prints"));
    routes.extend(question::<GatesRequest>("What `uptake gates` prints; 200 whatever the verdict"));
    routes.extend(question::<CompareRequest>(
        "What `uptake compare` prints; 200 whatever the verdict",
    ));
    routes.extend(question::<FindingsRequest>("What `uptake findings` prints"));
    routes.extend(question::<ArgumentsRequest>("What `uptake arguments` prints"));
    routes.extend(documents::routes());
    routes.extend(question::<FilterArgs>("What `uptake doctor` prints"));
    routes.extend(question_with::<SqlRequest, _>(
        ask::answer_sql,
        "The result of one read-only SQL statement",
    ));
    routes
}

fn managing() -> Vec<Route> {
    let path = |rest: &str| format!("{PROJECT}/{rest}");
    let push_plan = async |Extension(it): Seen, Json(plan): Json<PlanFiles>| {
        manage::push_plan(&it, plan).await?;
        manage::info(&it).await.map(Json)
    };
    let tokens =
        async |Extension(it): Seen| Ok::<_, Problem>(Json(it.project.metadata().await?.tokens()));
    let create_token = async |Extension(it): Seen, Json(request): Json<TokenRequest>| {
        manage::create_token(&it, request).await.map(Json)
    };
    let revoke_token = async |Extension(it): Seen, Path((_, id)): Named| {
        manage::revoke_token(&it, &id).await.map(Json)
    };
    let members =
        async |Extension(it): Seen| Ok::<_, Problem>(Json(it.project.metadata().await?.members()));
    let set_member =
        async |Extension(it): Seen, Path((_, who)): Named, Json(body): Json<MemberRole>| {
            manage::set_member(&it, &who, Some(body.role)).await.map(Json)
        };
    let remove_member = async |Extension(it): Seen, Path((_, who)): Named| {
        manage::set_member(&it, &who, None).await.map(Json)
    };
    let log = async |Extension(it): Seen| {
        Ok::<_, Problem>(Json(it.project.metadata().await?.log.clone()))
    };
    vec![
        route(Method::PUT, &path("plan"), RequiredAccess::Admin, push_plan)
            .gives::<ProjectInfo>("Stores a plan")
            .takes::<PlanFiles>(),
        route(Method::GET, &path("tokens"), RequiredAccess::Admin, tokens)
            .gives::<Vec<Token>>("All tokens, without their secrets"),
        route(Method::POST, &path("tokens"), RequiredAccess::Admin, create_token)
            .gives::<NewToken>("Creates a token")
            .takes::<TokenRequest>(),
        route(Method::DELETE, &path("tokens/{id}"), RequiredAccess::Admin, revoke_token)
            .gives::<Token>("Revokes a token"),
        route(Method::GET, &path("members"), RequiredAccess::Admin, members)
            .gives::<Vec<Member>>("Who has a role"),
        route(Method::PUT, &path("members/{who}"), RequiredAccess::Admin, set_member)
            .gives::<Vec<Member>>("Gives a role to an e-mail address, or to group:NAME")
            .takes::<MemberRole>(),
        route(Method::DELETE, &path("members/{who}"), RequiredAccess::Admin, remove_member)
            .gives::<Vec<Member>>("Takes a role away"),
        route(Method::GET, &path("log"), RequiredAccess::Admin, log)
            .gives::<Vec<LogEntry>>("Each change of the settings with its author, oldest first"),
    ]
}

pub(crate) fn routes() -> impl Iterator<Item = Route> {
    reading().into_iter().chain(correlate::routes()).chain(pipelines::routes()).chain(managing())
}
