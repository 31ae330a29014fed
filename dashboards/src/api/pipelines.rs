//! Routes for deployment pipelines: Flagger's hooks, and the results of golden prompts.

use axum::http::{Method, StatusCode};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use uptake_analytics::{CompareRequest, GoldenResults, ReleaseVerdict, Request};
use uptake_gates::Verdict;
use uptake_schemas::GoldenRun;

use super::{PROJECT, Seen, parameters};
use crate::problem::Problem;
use crate::routes::route;
use crate::{RequiredAccess, Route};

/// What Flagger posts to a hook. Its other fields are ignored.
#[derive(Deserialize, JsonSchema)]
struct FlaggerHook {
    /// The parameters of `compare`, of which `candidate` is required.
    #[serde(default)]
    metadata: Map<String, Value>,
}

/// Succeeds only on this verdict, since Flagger goes by the status alone.
async fn hook(
    wanted: Verdict,
    Extension(visit): Seen,
    body: FlaggerHook,
) -> Result<Json<ReleaseVerdict>, Problem> {
    let question: CompareRequest = parameters::from_object(body.metadata)?;
    // Flagger asks before the canary has had a call. The newest version is then the release before it.
    if question.candidate.is_none() {
        return Err(Problem::invalid(
            "the hook's `metadata` needs `candidate`, the canary's version",
        ));
    }
    let release = question.answer(&visit.acknowledged(visit.plan().await?).await?).await?;
    if release.verdict != wanted {
        let message =
            format!("the verdict is {}, and not {wanted}. {}", release.verdict, release.summary);
        return Err(Problem::new(StatusCode::PRECONDITION_FAILED, message));
    }
    Ok(Json(release))
}

async fn submit(
    Extension(visit): Seen,
    Json(results): Json<GoldenResults>,
) -> Result<Json<GoldenRun>, Problem> {
    let run = results.into_run().map_err(Problem::invalid)?;
    visit.project.store_golden_run(&run).await?;
    Ok(Json(run))
}

pub(super) fn routes() -> [Route; 3] {
    let flagger = |name: &str, wanted: Verdict, summary| {
        let handler =
            async move |visit: Seen, Json(body): Json<FlaggerHook>| hook(wanted, visit, body).await;
        route(Method::POST, &format!("{PROJECT}/flagger/{name}"), RequiredAccess::Viewer, handler)
            .gives::<ReleaseVerdict>(summary)
            .takes::<FlaggerHook>()
    };
    [
        flagger(
            "promote",
            Verdict::Pass,
            "For Flagger's confirm-promotion hook: 200 if the release passes, else 412",
        ),
        flagger(
            "rollback",
            Verdict::Fail,
            "For Flagger's rollback hook: 200 if the release fails, else 412",
        ),
        route(Method::POST, &format!("{PROJECT}/golden"), RequiredAccess::Admin, submit)
            .gives::<GoldenRun>("Stores the results of a run of golden prompts")
            .takes::<GoldenResults>(),
    ]
}
