//! What ships beside the binary.

use std::process::Command;

use crate::harness::{Folder, finish};
use crate::peers::ROOT;

#[test]
fn bash_completes_commands_and_their_values() {
    let folder = Folder::new();
    folder.write("uptake.bash", folder.succeed(&["completions", "bash"]).stdout);
    let offered = |typed: &str| {
        let script = format!(
            "source uptake.bash; COMP_WORDS=({typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _uptake uptake \"${{COMP_WORDS[COMP_CWORD]}}\" \"${{COMP_WORDS[COMP_CWORD - 1]}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        finish(Command::new("bash").args(["-c", &script]).current_dir(folder.path())).stdout
    };
    assert_eq!(offered("uptake gat"), "gates\n");
    assert_eq!(offered("uptake serve --role w"), "web worker\n");
}

#[test]
fn the_compose_files_configuration_is_accepted() {
    let folder = Folder::new();
    let mut command =
        folder.command(&["project", "list", "--config", &format!("{ROOT}/deploy/cluster.toml")]);
    finish(&mut command).assert_error("UPTAKE_CLUSTER_SECRET");
    assert_eq!(finish(command.env("UPTAKE_CLUSTER_SECRET", crate::node::SECRET)).code, 0);
}
