//! The list of projects, where a site's admin also creates one.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{Redirect, Response};
use axum::{Extension, Form};
use serde::Deserialize;
use uptake_schemas::{Principal, ProjectId, Role};

use crate::AppState;
use crate::auth::caller::Caller;
use crate::problem::Problem;
use crate::view::frame::{Frame, render};

#[derive(Template)]
#[template(path = "projects.html")]
struct Projects {
    frame: Frame,
    projects: Vec<(ProjectId, Role)>,
    may_lack_some: bool,
    may_create: bool,
    has_admin_token: bool,
    /// The address and groups that the provider vouched for.
    known_as: Vec<Principal>,
}

#[derive(Deserialize)]
pub(crate) struct NewProject {
    name: String,
}

pub(crate) async fn show(
    State(app): State<Arc<AppState>>,
    Extension(caller): Extension<Caller>,
    Extension(frame): Extension<Frame>,
) -> Result<Response, Problem> {
    let found = caller.projects(&app).await?;
    let own = found.own.into_iter();
    let may_lack_some = found.may_lack_some;
    let has_admin_token = app.admin_token.is_some();
    let projects = own.map(|(project, role)| (project.id().clone(), role)).collect();
    let may_create = caller.is_site_admin();
    let known_as =
        if let Caller::Person { principals, .. } = caller { principals } else { Vec::new() };
    Ok(render(
        StatusCode::OK,
        &Projects { frame, projects, may_lack_some, may_create, has_admin_token, known_as },
    ))
}

pub(crate) async fn create(
    State(app): State<Arc<AppState>>,
    Extension(caller): Extension<Caller>,
    Form(NewProject { name }): Form<NewProject>,
) -> Result<Redirect, Problem> {
    let id = name.trim().parse().map_err(Problem::invalid)?;
    if app.store.find(&id).await?.is_some() {
        return Err(Problem::invalid(format!("the project `{id}` exists already")));
    }
    app.store.create(&id, &caller.name()).await?;
    Ok(Redirect::to(&format!("{}/projects/{id}/settings", app.root())))
}
