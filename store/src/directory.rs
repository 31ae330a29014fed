//! The operations on a local directory that differ between operating systems.

use std::fs::{DirBuilder, File};
use std::io;
use std::path::Path;

/// Creates a directory that only its owner can read, with any missing parents. On Windows it gets
/// the permissions of its parent.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Opens a directory, in order to sync or lock it.
#[cfg(unix)]
pub fn open_directory(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Opens a directory, in order to sync or lock it.
#[cfg(windows)]
pub fn open_directory(path: &Path) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;
    // Without this flag, Windows opens only files. Syncing needs the right to write.
    const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
    File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}
