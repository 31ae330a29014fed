//! The storage layout: the path of every kind of file.
//!
//! ```text
//! staging/                                  files being written, and probes
//! refiners/UUID.N                           each live refiner's last sign of life
//! unfinished                                a backup into a bucket is under way, or failed
//! sessions/{entries,checkpoints}/N.json     the log of who is signed in
//! projects/NAME/
//!     inbox/UUID_SPANS_FROM_TO.CRC.spans    acknowledged, not yet refined
//!     tables/TABLE/UTC-DAY/UUID.CRC.parquet live only if the catalog says so
//!     tables/manifests/UUID.CRC.json        lists old files, and is live only if the catalog says so
//!     correlations/UUID.{CRC.parquet,json}  a saved correlation, live only if a record names it
//!     catalog/{entries,checkpoints}/N.json  the log of live files
//!     records/{entries,checkpoints}/N.json  the log of the plan, tokens, members and the like
//! ```

use object_store::path::Path;
use uptake_schemas::ProjectId;

use crate::manifest::Manifest;
use crate::{Catalog, DataFile, checksum};

pub(crate) const STAGING: &str = "staging";
pub(crate) const PROJECTS: &str = "projects";
pub(crate) const REFINERS: &str = "refiners";
pub(crate) const UNFINISHED: &str = "unfinished";
const TABLES: &str = "tables";
/// The extensions of the files that hold rows. Format 1 has Parquet in the inbox too.
pub(crate) const PARQUET: &str = "parquet";
pub(crate) const PACKED_SPANS: &str = "spans";

/// Whether a path is that of a file of rows. Only those can be quarantined, unlike a log's files.
pub fn holds_rows(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| [PARQUET, PACKED_SPANS].contains(&extension))
}

pub(crate) fn is_of_a_table(path: &Path) -> bool {
    path.parts().nth(2).is_some_and(|part| part.as_ref() == TABLES)
}

#[derive(Clone, Debug)]
pub(crate) struct Layout(Path);

impl Layout {
    pub fn new(project: &ProjectId) -> Self {
        Self(Path::from(PROJECTS).join(project.to_string()))
    }

    pub fn inbox(&self) -> Path {
        self.0.clone().join("inbox")
    }

    pub fn tables(&self) -> Path {
        self.0.clone().join(TABLES)
    }

    pub fn correlations(&self) -> Path {
        self.0.clone().join("correlations")
    }

    pub fn data_file(&self, file: &DataFile) -> Path {
        let day = file.time.first.utc_day().to_string();
        self.tables().join(file.table.to_string()).join(day).join(checksum::name(
            file.id,
            file.checksum,
            PARQUET,
        ))
    }

    pub fn manifest(&self, Manifest { id, checksum, .. }: &Manifest) -> Path {
        self.tables().join("manifests").join(format!("{id}.{checksum:08x}.json"))
    }

    /// The data files and the manifests that a catalog names.
    pub fn files_of(&self, catalog: &Catalog) -> impl DoubleEndedIterator<Item = Path> {
        let manifests = catalog.manifests.iter().map(|manifest| self.manifest(manifest));
        manifests.chain(catalog.files.iter().map(|file| self.data_file(file)))
    }

    pub fn catalog_log(&self) -> LogLayout {
        LogLayout(self.0.clone().join("catalog"))
    }

    pub fn metadata_log(&self) -> LogLayout {
        LogLayout(self.0.clone().join("records"))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct LogLayout(Path);

impl LogLayout {
    pub fn of_sessions() -> Self {
        Self("sessions".into())
    }

    pub fn entries(&self) -> Path {
        self.0.clone().join("entries")
    }

    pub fn checkpoints(&self) -> Path {
        self.0.clone().join("checkpoints")
    }

    pub fn entry(&self, version: u64) -> Path {
        self.entries().join(format!("{version:020}.json"))
    }

    pub fn checkpoint(&self, version: u64) -> Path {
        self.checkpoints().join(format!("{version:020}.json"))
    }

    pub fn version_of(path: &Path) -> Option<u64> {
        path.filename()?.strip_suffix(".json")?.parse().ok()
    }
}
