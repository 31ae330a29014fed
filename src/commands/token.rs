//! `uptake token` manages a project's tokens.

use anyhow::{Context, Result, anyhow};
use reqwest::Method;
use uptake_dashboards::NewToken;
use uptake_schemas::Scope;
use uptake_store::{Token, TokenRequest, project_of_token};

use crate::options::{Options, author};
use crate::output::{self, Format};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new token for the project, which is created if needed
    Create {
        /// What the token may do: ingest, read or admin
        #[arg(long, value_parser = Scope::from_typed)]
        scope: Scope,
        /// A note on what the token is for
        #[arg(long)]
        name: Option<String>,
        /// For an ingest token: the environment of spans that name none
        #[arg(long, value_name = "NAME")]
        environment: Option<String>,
    },
    /// List the project's tokens, without their secrets
    List {
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
    },
    /// Revoke a token. This takes effect at once
    Revoke {
        /// The token's id from `uptake token list`, or the token itself
        id: String,
    },
}

pub async fn run(options: &Options, command: Command) -> Result<()> {
    let mut options = options.clone();
    if let Command::Revoke { id } = &command {
        options.project = options.project.or(project_of_token(id.trim()));
    }
    let remote = options.remote()?;
    output::print(&match command {
        Command::Create { scope, name, environment } => {
            let request =
                TokenRequest { scope, name, environment }.checked().map_err(|it| anyhow!(it))?;
            let secret = match remote {
                Some(remote) => {
                    let body = Some(serde_json::to_value(request)?);
                    remote.call::<NewToken>(Method::POST, &["tokens"], body).await?.secret
                }
                None => options.create().await?.create_token(request, &author()).await?.1,
            };
            secret + "\n"
        }
        Command::List { format } => {
            let tokens = match remote {
                Some(remote) => remote.get(&["tokens"]).await?,
                None => options.existing().await?.metadata().await?.tokens(),
            };
            output::list(
                &["id", "scope", "name", "environment", "created", "revoked"],
                &tokens,
                format,
            )?
        }
        Command::Revoke { id } => {
            // Whoever finds a leaked token has the token itself, which must not go into a URL.
            let id = Token::id_of(&id);
            let token: Token = match remote {
                Some(remote) => remote.call(Method::DELETE, &["tokens", &id], None).await?,
                None => (options.existing().await?.revoke_token(&id, &author()).await?)
                    .context("the project has no token with that id")?,
            };
            format!("The {} token {} is revoked.\n", token.scope, token.id)
        }
    })
}
