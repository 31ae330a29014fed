//! `uptake pseudonym` prints the pseudonyms of user ids.

use anyhow::{Context, Result};

use crate::options::Options;
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The user ids, exactly as your server sends them
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
}

pub fn run(options: &Options, Arguments { ids }: Arguments) -> Result<()> {
    let key = options
        .config()?
        .collector()?
        .pseudonyms
        .context("give the --config that has privacy.pseudonym_key")?;
    output::print(&ids.iter().map(|id| key.of(id) + "\n").collect::<String>())
}
