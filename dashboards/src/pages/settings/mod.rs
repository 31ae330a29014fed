//! A project's settings page: its plan, tokens, members, and the log of changes to them.
//!
//! The whole page is one form, so the typed plan comes along with every button and is never lost.

mod actions;
mod form;
mod plans;

use std::time::Duration;

use askama::Template;
use axum::extract::{DefaultBodyLimit, FromRequest, Query, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use serde::Deserialize;
use uptake_schemas::Calendar;
use uptake_store::{AlertFailure, LogEntry, Member, Token, new_secret};

use crate::auth::visit::ProjectAccess;
use crate::problem::Problem;
use crate::view::frame::{Frame, render};
use actions::{Done, Outcome, Question};
use form::{Fields, TypedPlan};
use plans::EarlierVersion;

const ENTRIES_SHOWN: usize = 100;
/// The most that is read of a form whose sender failed the access check.
const MAX_REFUSED_FORM_BYTES: usize = 1 << 20;
const LONGEST_REFUSED_FORM: Duration = Duration::from_secs(10);

#[derive(Template)]
#[template(path = "settings.html")]
struct Settings {
    frame: Frame,
    calendar: Calendar,
    reply: Reply,
    plan: TypedPlan,
    has_unsaved_plan: bool,
    /// Whether a plan file on the server overrides the stored plan.
    is_plan_overridden: bool,
    has_provider: bool,
    /// Makes a form that is sent twice create one token.
    nonce: String,
    tokens: Vec<Token>,
    members: Vec<Member>,
    /// Newest first, as is the log.
    earlier_plans: Vec<EarlierVersion>,
    log: Vec<LogEntry>,
    alert_failure: Option<AlertFailure>,
    alerts_waiting: usize,
}

/// What only the reply to a form shows.
#[derive(Default)]
struct Reply {
    done: Option<Done>,
    secret: Option<String>,
    question: Option<Question>,
    problem: Option<Problem>,
    /// From the plan that someone else has stored meanwhile, to the typed one.
    conflict: Option<String>,
    /// `None` if the stored plan was not edited.
    typed_plan: Option<TypedPlan>,
}

/// The typed plan alone, for when the settings cannot be shown.
#[derive(Template)]
#[template(path = "unsaved_plan.html")]
struct UnsavedPlan {
    frame: Frame,
    problem: Problem,
    plan: TypedPlan,
}

async fn page(visit: ProjectAccess, mut reply: Reply) -> Response {
    let typed_plan = reply.typed_plan.take();
    let metadata = match visit.project.metadata().await {
        Ok(metadata) => metadata,
        Err(error) => return unsaved(visit.frame, error.into(), typed_plan),
    };
    let status = reply.problem.as_ref().map_or(StatusCode::OK, |problem| problem.status);
    // This is the page that mends a broken plan, so it must open without one.
    let zone = visit.plan().await.ok().flatten().map_or(chrono_tz::UTC, |plan| plan.timezone);
    let page = Settings {
        calendar: Calendar(zone),
        has_unsaved_plan: typed_plan.is_some(),
        plan: typed_plan.unwrap_or_else(|| TypedPlan::as_stored(metadata.plan.as_ref())),
        is_plan_overridden: visit.app.plan_source(visit.project.id()).path().is_some(),
        has_provider: visit.app.provider.is_some(),
        nonce: new_secret(),
        tokens: metadata.tokens(),
        members: metadata.members(),
        earlier_plans: plans::earlier_versions(&metadata),
        log: metadata.log.iter().rev().take(ENTRIES_SHOWN).cloned().collect(),
        alert_failure: metadata.last_alert_failure.clone(),
        alerts_waiting: metadata.undelivered_alerts.len(),
        frame: visit.frame,
        reply,
    };
    render(status, &page)
}

fn unsaved(frame: Frame, problem: Problem, plan: Option<TypedPlan>) -> Response {
    match plan {
        Some(plan) => render(problem.status, &UnsavedPlan { frame, problem, plan }),
        None => problem.into_response(),
    }
}

/// Shows the typed plan again when a form fails the access check, as it does once the session has
/// expired.
pub(crate) async fn keep_typed_plan(
    mut request: Request,
    problem: Problem,
    frame: Frame,
) -> Response {
    if request.method().is_safe() {
        return problem.into_response();
    }
    DefaultBodyLimit::max(MAX_REFUSED_FORM_BYTES).apply(&mut request);
    let form =
        tokio::time::timeout(LONGEST_REFUSED_FORM, Form::<Fields>::from_request(request, &()));
    let typed_plan = form.await.ok().and_then(|form| form.ok()?.edited_plan());
    unsaved(frame, problem, typed_plan)
}

#[derive(Deserialize)]
pub(crate) struct AfterChange {
    done: Option<Done>,
}

pub(crate) async fn show(
    Extension(visit): Extension<ProjectAccess>,
    Query(AfterChange { done }): Query<AfterChange>,
) -> Response {
    page(visit, Reply { done, ..Reply::default() }).await
}

pub(crate) async fn change(
    Extension(visit): Extension<ProjectAccess>,
    Form(fields): Form<Fields>,
) -> Response {
    let mut reply = Reply { typed_plan: fields.edited_plan(), ..Reply::default() };
    match actions::perform(&visit, &fields).await {
        // After a redirect, a reload repeats nothing. But it would lose an unsaved plan.
        Ok(Outcome::Done(done)) if done == Done::PlanSaved || reply.typed_plan.is_none() => {
            let path = format!("{}/settings?done={}", visit.frame.base(), done.as_ref());
            return Redirect::to(&path).into_response();
        }
        Ok(Outcome::Done(done)) => reply.done = Some(done),
        Ok(Outcome::NewToken(secret)) => reply.secret = Some(secret),
        Ok(Outcome::Ask(question)) => reply.question = Some(question),
        Ok(Outcome::Nothing) => {}
        Ok(Outcome::Conflict { message, stored }) => {
            reply.problem = Some(Problem::new(StatusCode::CONFLICT, message));
            // They have now seen the other plan, so saving again replaces it.
            reply.typed_plan = reply.typed_plan.map(|typed| typed.over(&stored));
            reply.conflict =
                reply.typed_plan.as_ref().map(|it| plans::diff(&stored.text, &it.text));
        }
        Err(problem) => reply.problem = Some(problem),
    }
    page(visit, reply).await
}
