//! `uptake completions` prints a shell's completion script.

use anyhow::Result;
use clap_complete::Shell;

use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(mut command: clap::Command, Arguments { shell }: Arguments) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "uptake", &mut script);
    output::print(&String::from_utf8(script)?)
}
