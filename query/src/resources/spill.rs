//! Disk space for the rows that do not fit in a query's memory. The rows are plain telemetry, so
//! the files have no name: nobody else can open them, and the system frees them however the process
//! ends.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;

use super::budget::Budget;

/// The size of the files that spills share. A query may keep thousands of spills, and a file for
/// each would use up the process's file descriptors.
const SEGMENT_BYTES: usize = 64 << 20;
/// The most that is written or read at once.
const EXTENT_BYTES: usize = 128 << 10;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Where spill files are created.
#[derive(Clone)]
pub(crate) enum SpillDir {
    /// The configuration's `queries.spill_dir`.
    Configured(PathBuf),
    /// The folder `spill` in this data directory, or the system's if that cannot be written, as in a
    /// read-only backup.
    InData(PathBuf),
    /// The system's temporary directory.
    System,
}

impl SpillDir {
    fn create_unnamed_file(&self) -> io::Result<File> {
        let create_in = |folder: &Path| {
            std::fs::create_dir_all(folder)?;
            tempfile::tempfile_in(folder)
        };
        match self {
            Self::Configured(folder) => create_in(folder),
            Self::InData(data) if data.is_dir() => {
                create_in(&data.join("spill")).or_else(|_| tempfile::tempfile())
            }
            Self::InData(_) | Self::System => tempfile::tempfile(),
        }
    }
}

/// One file on disk. It lasts for as long as any spill has a part in it.
struct Segment {
    file: Mutex<File>,
    bytes: AtomicUsize,
    budget: Budget,
}

impl Segment {
    fn file_at(&self, offset: u64) -> io::Result<MutexGuard<'_, File>> {
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(offset))?;
        Ok(file)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        self.budget.give_back(*self.bytes.get_mut());
    }
}

/// A run of one spill's bytes.
#[derive(Clone)]
struct Extent {
    segment: Arc<Segment>,
    offset: u64,
    length: usize,
}

impl Extent {
    fn read(&self) -> Result<Bytes> {
        let mut bytes = vec![0; self.length];
        self.segment.file_at(self.offset)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// The spills of one snapshot's queries.
#[derive(Clone)]
pub(crate) struct SpillSpace {
    budget: Budget,
    dir: SpillDir,
    newest: Arc<Mutex<Weak<Segment>>>,
}

impl SpillSpace {
    pub fn new(budget: Budget, dir: SpillDir) -> Self {
        Self { budget, dir, newest: Arc::default() }
    }

    fn segment_with_room(&self) -> io::Result<Arc<Segment>> {
        let mut newest = lock(&self.newest);
        if let Some(segment) = newest.upgrade().filter(|it| it.bytes.load(Relaxed) < SEGMENT_BYTES)
        {
            return Ok(segment);
        }
        let file = self.dir.create_unnamed_file()?.into();
        let segment = Arc::new(Segment { file, bytes: 0.into(), budget: self.budget.clone() });
        *newest = Arc::downgrade(&segment);
        Ok(segment)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<Extent> {
        let segment = self.segment_with_room()?;
        if !self.budget.try_take(bytes.len()) {
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, self.budget.used_up()));
        }
        let offset = segment.bytes.fetch_add(bytes.len(), Relaxed) as u64;
        segment.file_at(offset)?.write_all(bytes)?;
        Ok(Extent { segment, offset, length: bytes.len() })
    }
}

impl TempFileFactory for SpillSpace {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(Spill { space: self.clone(), extents: Arc::default() }))
    }
}

#[derive(Clone)]
struct Spill {
    space: SpillSpace,
    extents: Arc<Mutex<Vec<Extent>>>,
}

impl Write for Spill {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(EXTENT_BYTES)];
        let extent = self.space.append(part)?;
        lock(&self.extents).push(extent);
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillFile for Spill {
    fn size(&self) -> Option<u64> {
        Some(lock(&self.extents).iter().map(|extent| extent.length as u64).sum())
    }

    /// A repartition reads a spill while it grows, so each extent is looked up only when it is due.
    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let extents = self.extents.clone();
        let due = (0..).map_while(move |index| lock(&extents).get(index).cloned());
        Ok(Box::pin(futures::stream::iter(due.map(|extent: Extent| extent.read()))))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Buffered(BufWriter::new(self.clone()))))
    }
}

struct Buffered(BufWriter<Spill>);

impl Write for Buffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl SpillWriter for Buffered {
    fn finish(&mut self) -> Result<()> {
        Ok(self.flush()?)
    }
}
