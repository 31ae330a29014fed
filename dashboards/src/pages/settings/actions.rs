//! What each button of the settings page does.

use serde::Deserialize;
use uptake_schemas::{PlanFiles, Principal, Role};
use uptake_store::{ProjectMetadata, TokenRequest, new_secret};

use super::form::{Fields, base_of, with_plain_line_breaks};
use crate::api::manage;
use crate::auth::visit::ProjectAccess;
use crate::problem::Problem;

/// The shortest nonce that is accepted. A new token is derived from the form's nonce, so that must
/// be as random as a token.
const MIN_NONCE_LENGTH: usize = 32;

pub(super) enum Outcome {
    Done(Done),
    /// A token was created, with this secret.
    NewToken(String),
    /// The change needs confirming, and nothing has changed yet.
    Ask(Question),
    /// Someone else has stored a plan since the page was shown, so nothing has changed.
    Conflict {
        message: String,
        stored: PlanFiles,
    },
    Nothing,
}

#[derive(Clone, Copy, PartialEq, Deserialize, strum::AsRefStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(super) enum Done {
    PlanSaved,
    PlanRestored,
    TokenRevoked,
    MemberSaved,
    MemberRemoved,
}

impl Done {
    pub fn message(self) -> &'static str {
        match self {
            Self::PlanSaved => "The plan is saved.",
            Self::PlanRestored => "The earlier plan is restored.",
            Self::TokenRevoked => "The token is revoked.",
            Self::MemberSaved => "The member is saved.",
            Self::MemberRemoved => "The member is removed.",
        }
    }
}

/// A request to confirm a change that takes access away.
pub(super) struct Question {
    pub text: String,
    /// The label and the action of the button that confirms.
    pub label: &'static str,
    pub action: String,
}

pub(super) async fn perform(visit: &ProjectAccess, fields: &Fields) -> Result<Outcome, Problem> {
    let (action, subject) = fields.action.split_once(' ').unwrap_or((&fields.action, ""));
    let metadata = visit.project.metadata().await?;
    let is_typed =
        |text: &Option<String>| text.as_ref().is_some_and(|text| !text.trim().is_empty());
    match action {
        "push_plan" => {
            let text = with_plain_line_breaks(fields.text.as_deref().unwrap_or_default());
            // A segment that was commented out gets its file back.
            let mut files = metadata.unused_plan_files.clone();
            files.extend(metadata.plan.iter().flat_map(|plan| plan.files.clone()));
            store_plan(visit, fields, PlanFiles { text, files }, Done::PlanSaved).await
        }
        "restore_plan" => {
            let earlier = metadata.earlier_plans.iter().find(|earlier| earlier.id() == subject);
            let earlier =
                earlier.ok_or(Problem::invalid("That version of the plan is no longer kept."))?;
            store_plan(visit, fields, earlier.plan.clone(), Done::PlanRestored).await
        }

        "create_token" => create_token(visit, fields).await,
        "ask_to_revoke" => ask_to_revoke(&metadata, subject),
        "revoke_token" => {
            let id = if subject.is_empty() { &fields.id } else { subject };
            manage::revoke_token(visit, id).await.map(|_| Outcome::Done(Done::TokenRevoked))
        }

        "add_member" => add_member(visit, &metadata, fields).await,
        "ask_to_remove" => {
            Ok(ask_to_remove(&metadata, &subject.parse().map_err(Problem::invalid)?))
        }
        "remove_member" => set_member(visit, subject, None).await,
        "make_viewer" => set_member(visit, subject, Some(Role::Viewer)).await,
        "set_member" => set_member(visit, &fields.who, fields.role).await,

        // The Enter key presses the form's first button, whichever field it was pressed in.
        "enter" if !fields.who.trim().is_empty() => add_member(visit, &metadata, fields).await,
        "enter" if is_typed(&fields.name) || is_typed(&fields.environment) => {
            create_token(visit, fields).await
        }
        "enter" | "cancel" => Ok(Outcome::Nothing),
        _ => Err(Problem::invalid(format!("`{action}` is not an action of this page."))),
    }
}

async fn store_plan(
    visit: &ProjectAccess,
    fields: &Fields,
    plan: PlanFiles,
    done: Done,
) -> Result<Outcome, Problem> {
    let (plan, hash) = manage::checked_plan(plan).await?;
    let base = fields.base.as_ref().filter(|base| !base.is_empty());
    let is_unchanged =
        |stored: Option<&PlanFiles>| base.is_none_or(|base| *base == base_of(stored));
    visit.project.store_plan_if(&plan, &hash, &visit.caller.name(), is_unchanged).await?;

    let metadata = visit.project.metadata().await?;
    let Some(stored) = metadata.plan.clone().filter(|stored| *stored != plan) else {
        return Ok(Outcome::Done(done));
    };
    let pushed = metadata.log.iter().rfind(|entry| entry.change.starts_with("pushed the plan"));
    let author = pushed.map_or("someone", |entry| &entry.author);
    let message = format!(
        "Nothing was saved, because {author} stored another plan after you opened this page."
    );
    Ok(Outcome::Conflict { message, stored })
}

async fn create_token(visit: &ProjectAccess, fields: &Fields) -> Result<Outcome, Problem> {
    let scope = fields.scope.ok_or(Problem::invalid("Choose the token's scope."))?;
    let request =
        TokenRequest { scope, name: fields.name.clone(), environment: fields.environment.clone() };
    let request = request.checked().map_err(Problem::invalid)?;
    let nonce =
        fields.nonce.clone().filter(|it| it.len() >= MIN_NONCE_LENGTH).unwrap_or_else(new_secret);
    match visit.project.create_token_once(request, &visit.caller.name(), &nonce).await? {
        (token, _) if token.revoked.is_some() => Err(Problem::invalid(format!(
            "That form created the token {}, which has been revoked since. No new token was created.",
            token.id
        ))),
        (_, secret) => Ok(Outcome::NewToken(secret)),
    }
}

fn ask_to_revoke(metadata: &ProjectMetadata, id: &str) -> Result<Outcome, Problem> {
    let token =
        metadata.live_token(id).ok_or(Problem::invalid("That token is revoked already."))?;
    let name = token.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    Ok(Outcome::Ask(Question {
        text: format!(
            "Revoke the {} token {id}{name}? Whatever uses it is refused at once. This cannot be undone.",
            token.scope
        ),
        label: "Yes, revoke it",
        action: format!("revoke_token {id}"),
    }))
}

fn warning_if_last_admin(metadata: &ProjectMetadata, who: &Principal) -> &'static str {
    let admins = metadata.members().into_iter().filter(|member| member.role == Role::Admin);
    match admins.map(|member| member.who).eq([who.clone()]) {
        true => {
            " They are the project's last admin. Only an admin token or the site's admins could then change these settings."
        }
        false => "",
    }
}

fn ask_to_remove(metadata: &ProjectMetadata, who: &Principal) -> Outcome {
    Outcome::Ask(Question {
        text: format!("Remove {who} from the project?{}", warning_if_last_admin(metadata, who)),
        label: "Yes, remove them",
        action: format!("remove_member {who}"),
    })
}

async fn add_member(
    visit: &ProjectAccess,
    metadata: &ProjectMetadata,
    fields: &Fields,
) -> Result<Outcome, Problem> {
    let who: Principal = fields.who.parse().map_err(Problem::invalid)?;
    let role = fields.role.unwrap_or(Role::Viewer);
    if metadata.role_of(std::slice::from_ref(&who)) <= Some(role) {
        return set_member(visit, &fields.who, Some(role)).await;
    }
    Ok(Outcome::Ask(Question {
        text: format!(
            "{who} is an admin already. Make them a viewer?{}",
            warning_if_last_admin(metadata, &who)
        ),
        label: "Yes, make them a viewer",
        action: format!("make_viewer {who}"),
    }))
}

async fn set_member(
    visit: &ProjectAccess,
    who: &str,
    role: Option<Role>,
) -> Result<Outcome, Problem> {
    manage::set_member(visit, who, role).await?;
    Ok(Outcome::Done(if role.is_some() { Done::MemberSaved } else { Done::MemberRemoved }))
}
