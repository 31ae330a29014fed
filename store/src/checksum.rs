//! Parquet as we write it has no checksum, so a flipped bit could read as another number. Each file's
//! name ends with one, as in `NAME.1a2b3c4d.parquet`.

use object_store::path::Path;

use crate::StoreError;

pub(crate) fn of(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

pub(crate) fn name(stem: impl std::fmt::Display, checksum: u32) -> String {
    format!("{stem}.{checksum:08x}.parquet")
}

/// The stem, and the checksum.
pub(crate) fn parts(name: &str) -> Option<(&str, u32)> {
    let (stem, digits) = name.strip_suffix(".parquet")?.rsplit_once('.')?;
    Some((stem, u32::from_str_radix(digits, 16).ok()?))
}

/// A name that has no checksum passes.
pub(crate) fn check(path: &Path, found: u32) -> Result<(), StoreError> {
    match path.filename().and_then(parts) {
        Some((_, stated)) if stated != found => {
            Err(StoreError::damaged(path, "its checksum is wrong"))
        }
        _ => Ok(()),
    }
}
