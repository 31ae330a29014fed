//! `uptake member` manages a project's members.

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::json;
use uptake_schemas::{Principal, Role};
use uptake_store::Member;

use crate::options::{Options, author};
use crate::output::{self, Format};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a member to the project, or change a member's role
    Add {
        /// An e-mail address, or group:NAME
        who: Principal,
        /// viewer or admin
        #[arg(long, default_value = "viewer", value_parser = Role::from_typed)]
        role: Role,
    },
    /// Remove a member. This takes effect at once
    Remove { who: Principal },
    /// List the members and their roles
    List {
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
    },
}

pub async fn run(options: &Options, command: Command) -> Result<()> {
    let format = match command {
        Command::Add { who, role } => {
            let is_demoted = |member: &Member| member.who == who && member.role > role;
            if members(options).await?.iter().any(is_demoted) {
                eprintln!(
                    "warning: {who} was an admin, and becomes a {role}. To undo that, give --role admin"
                );
            }

            set(options, &who, Some(role)).await.map(|()| Format::Table)?
        }
        Command::Remove { who } => set(options, &who, None).await.map(|()| Format::Table)?,
        Command::List { format } => format,
    };
    output::print(&output::list(&["who", "role"], &members(options).await?, format)?)
}

async fn members(options: &Options) -> Result<Vec<Member>> {
    match options.remote()? {
        Some(remote) => remote.get(&["members"]).await,
        None => Ok(options.existing().await?.metadata().await?.members()),
    }
}

async fn set(options: &Options, who: &Principal, role: Option<Role>) -> Result<()> {
    if let Some(remote) = options.remote()? {
        let method = if role.is_some() { Method::PUT } else { Method::DELETE };
        let body = role.map(|role| json!({"role": role}));
        return remote
            .call::<Vec<Member>>(method, &["members", &who.to_string()], body)
            .await
            .map(drop);
    }
    let was_found = options.existing().await?.set_role(who, role, &author()).await?;
    ensure!(was_found, "the project has no member {who}");
    Ok(())
}
