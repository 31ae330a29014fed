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

/// `cargo install --git URL` gives up on a repository in which several packages have a binary. It
/// finds them as this does: by every `Cargo.toml` outside hidden folders.
#[test]
fn cargo_install_from_git_finds_one_package_with_binaries() {
    let is_searched = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "target" || name == "node_modules")
    };
    let entries = walkdir::WalkDir::new(ROOT).into_iter().filter_entry(is_searched).flatten();
    let has_binary = |manifest: &walkdir::DirEntry| {
        std::fs::read_to_string(manifest.path()).unwrap().contains("[[bin]]")
            || ["src/main.rs", "src/bin"]
                .iter()
                .any(|it| manifest.path().with_file_name(it).exists())
    };
    let found = entries.filter(|entry| entry.file_name() == "Cargo.toml").filter(has_binary);
    let found = Vec::from_iter(found.map(walkdir::DirEntry::into_path));
    assert_eq!(found, [std::path::Path::new(ROOT).join("Cargo.toml")]);
}
