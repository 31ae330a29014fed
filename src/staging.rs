//! A folder that appears only once it is whole, so that half a copy is never taken for one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use uptake_store::Location;

pub struct NewFolder {
    staging: TempDir,
    target: PathBuf,
}

impl NewFolder {
    pub fn begin(target: &Path, data: &Location) -> Result<Self> {
        ensure!(
            !target.to_string_lossy().contains("://"),
            "{} is no folder on this machine",
            target.display()
        );
        let (shown, target) = (target.display(), std::path::absolute(target)?);
        let is_free =
            target.read_dir().map_or(!target.exists(), |mut entries| entries.next().is_none());
        ensure!(is_free, "{shown} is in use; name a new or empty folder");
        ensure!(
            !data.contains(&Location::Disk(target.clone())),
            "{shown} is inside the data; name a folder outside it"
        );
        // A mount point cannot be renamed over.
        let place = if target.exists() { &target } else { target.parent().unwrap_or(&target) };
        let staging = std::fs::create_dir_all(place)
            .and_then(|()| tempfile::Builder::new().prefix(".unfinished").tempdir_in(place));
        Ok(Self { staging: staging.with_context(|| format!("cannot write {shown}"))?, target })
    }

    pub fn path(&self) -> &Path {
        self.staging.path()
    }

    pub fn finish(self) -> Result<()> {
        let finish = || {
            std::os::unix::fs::DirBuilderExt::mode(&mut std::fs::DirBuilder::new(), 0o700)
                .recursive(true)
                .create(&self.target)?;
            for entry in self.path().read_dir()? {
                let entry = entry?;
                std::fs::rename(entry.path(), self.target.join(entry.file_name()))?;
            }
            self.target
                .ancestors()
                .take(2)
                .try_for_each(|folder| std::fs::File::open(folder)?.sync_all())
        };
        finish().with_context(|| format!("cannot write {}", self.target.display()))
    }
}
