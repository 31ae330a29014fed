//! A project's settings page: its plan, tokens, members, and the log of changes to them.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use serde::Deserialize;
use uptake_schemas::{PlanFiles, Role, Scope};
use uptake_store::{LogEntry, Member, Token, TokenRequest};

use crate::api::manage;
use crate::guard::Visit;
use crate::page::{Frame, render};
use crate::problem::Problem;

const ENTRIES_SHOWN: usize = 100;

#[derive(Template)]
#[template(path = "settings.html")]
struct Settings {
    frame: Frame,
    shown: Shown,
    plan: String,
    /// A file on the server goes before the stored plan.
    is_plan_overridden: bool,
    has_provider: bool,
    tokens: Vec<Token>,
    members: Vec<Member>,
    /// Newest first.
    log: Vec<LogEntry>,
}

/// What only the reply to a form shows.
#[derive(Default)]
struct Shown {
    secret: Option<String>,
    mistake: Option<String>,
    /// The plan as it was typed, so that a mistake loses nothing.
    draft: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(crate) enum Change {
    PushPlan {
        text: String,
    },
    /// `seen` is the number of tokens when the form was shown, so that a reload makes no second one.
    CreateToken {
        scope: Scope,
        name: Option<String>,
        environment: Option<String>,
        seen: Option<String>,
    },
    RevokeToken {
        id: String,
    },
    SetMember {
        who: String,
        role: Option<Role>,
    },
}

async fn page(visit: Visit, mut shown: Shown) -> Result<Response, Problem> {
    let records = visit.project.records().await?;
    let status = if shown.mistake.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    let stored = records.plan.as_ref().map(|plan| plan.text.clone());
    let page = Settings {
        plan: shown.draft.take().or(stored).unwrap_or_default(),
        is_plan_overridden: visit.site.plan_source(visit.project.id()).path().is_some(),
        has_provider: visit.site.provider.is_some(),
        tokens: records.tokens(),
        members: records.members(),
        log: records.log.iter().rev().take(ENTRIES_SHOWN).cloned().collect(),
        frame: visit.frame,
        shown,
    };
    Ok(render(status, &page))
}

pub(crate) async fn show(Extension(visit): Extension<Visit>) -> Result<Response, Problem> {
    page(visit, Shown::default()).await
}

pub(crate) async fn change(
    Extension(visit): Extension<Visit>,
    Form(change): Form<Change>,
) -> Result<Response, Problem> {
    let mut shown = Shown::default();
    match apply(&visit, change, &mut shown).await {
        Ok(()) if shown.secret.is_none() => {
            return Ok(Redirect::to(&format!("{}/settings", visit.frame.base())).into_response());
        }
        Ok(()) => {}
        Err(problem) if problem.status.is_client_error() => shown.mistake = Some(problem.message),
        Err(problem) => return Err(problem),
    }
    page(visit, shown).await
}

async fn apply(visit: &Visit, change: Change, shown: &mut Shown) -> Result<(), Problem> {
    match change {
        Change::PushPlan { text } => {
            let text = shown.draft.insert(text.replace("\r\n", "\n")).clone();
            let stored = visit.project.records().await?.plan.clone().unwrap_or_default();
            manage::push_plan(visit, PlanFiles { text, ..stored }).await?;
        }
        Change::CreateToken { scope, name, environment, seen } => {
            let tokens = visit.project.records().await?.tokens().len();
            if seen.is_some_and(|seen| seen != tokens.to_string()) {
                return Err(Problem::invalid(
                    "No token was created: the list had changed since that form was shown.",
                ));
            }
            let request = TokenRequest { scope, name, environment };
            shown.secret = Some(manage::create_token(visit, request).await?.secret);
        }
        Change::RevokeToken { id } => drop(manage::revoke_token(visit, &id).await?),
        Change::SetMember { who, role } => drop(manage::set_member(visit, &who, role).await?),
    }
    Ok(())
}
