//! A folder that appears only once it is whole, so that half a copy is never taken for one.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;
use uptake_server::stop_signal;
use uptake_store::{Location, create_private_directory, open_directory};

const PREFIX: &str = "uptake-unfinished-";
/// The start of the name under which the first release hid its unfinished copies.
const HIDDEN_PREFIX: &str = ".unfinished";
const RANDOM_LETTERS: usize = 6;

#[derive(Debug)]
pub struct NewFolder {
    staging: TempDir,
    /// Tells other processes that the copy is under way, for as long as this one lives.
    _lock: File,
    target: PathBuf,
}

/// The error after a signal. It owns the folder, so the folder is removed only after the last write
/// has ended.
#[derive(Debug)]
struct Stopped(NewFolder);

impl std::fmt::Display for Stopped {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "stopped; nothing is left of the copy for {}", self.0.target.display())
    }
}

/// Removes the copies that killed processes left. They hold plain telemetry that no erasure
/// reaches.
fn remove_abandoned_copies(place: &Path) -> Result<()> {
    for entry in place.read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().into_owned();
        let random = [PREFIX, HIDDEN_PREFIX].iter().find_map(|prefix| name.strip_prefix(prefix));
        let is_ours = random.is_some_and(|it| {
            it.len() == RANDOM_LETTERS && it.bytes().all(|it| it.is_ascii_alphanumeric())
        });
        if is_ours
            && entry.file_type()?.is_dir()
            && open_directory(&path).is_ok_and(|it| it.try_lock().is_ok())
        {
            std::fs::remove_dir_all(&path)
                .with_context(|| format!("cannot remove the unfinished copy {}", path.display()))?;
            eprintln!(
                "note: removed {}, an unfinished copy from a run that was killed",
                path.display()
            );
        }
    }
    Ok(())
}

impl NewFolder {
    pub fn begin(target: &Path, data: &Location) -> Result<Self> {
        ensure!(
            !target.to_string_lossy().contains("://"),
            "{} is not a folder on this machine",
            target.display()
        );
        let shown = target.display();
        let target = std::path::absolute(target)?;
        ensure!(
            !data.contains(&Location::Disk(target.clone())),
            "{shown} is inside the data; name a folder outside it"
        );
        target.ancestors().take(2).try_for_each(remove_abandoned_copies)?;
        let is_free =
            target.read_dir().map_or(!target.exists(), |mut entries| entries.next().is_none());
        ensure!(is_free, "{shown} is in use; name a new or empty folder");

        // A mount point cannot be renamed over.
        let place = if target.exists() { &target } else { target.parent().unwrap_or(&target) };
        let create = || {
            std::fs::create_dir_all(place)?;
            let staging = tempfile::Builder::new()
                .prefix(PREFIX)
                .rand_bytes(RANDOM_LETTERS)
                .tempdir_in(place)?;
            let lock = open_directory(staging.path())?;
            // Some network file systems cannot lock a folder. Nobody can take it for abandoned then.
            _ = lock.try_lock();
            std::io::Result::Ok((staging, lock))
        };
        let (staging, _lock) = create().with_context(|| format!("cannot write {shown}"))?;
        Ok(Self { staging, _lock, target })
    }

    /// Has `write` fill the folder, and then gives it its name. Ctrl-C or SIGTERM removes it instead.
    pub async fn fill<T>(self, write: impl AsyncFnOnce(&Path) -> Result<T>) -> Result<T> {
        let written = tokio::select! {
            () = stop_signal()? => None,
            written = write(self.staging.path()) => Some(written?),
        };
        let Some(written) = written else { return Err(anyhow!(Stopped(self))) };
        self.publish().with_context(|| format!("cannot write {}", self.target.display()))?;
        Ok(written)
    }

    fn publish(&self) -> std::io::Result<()> {
        create_private_directory(&self.target)?;
        for entry in self.staging.path().read_dir()? {
            let entry = entry?;
            std::fs::rename(entry.path(), self.target.join(entry.file_name()))?;
        }
        self.target.ancestors().take(2).try_for_each(|folder| open_directory(folder)?.sync_all())
    }
}
