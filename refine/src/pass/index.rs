//! Finds the rows of a file by trace or session, so that a pass decodes only those.
//!
//! An index is built from the key column on first use and kept in memory. Files never change, so
//! it never goes stale.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::AsArray;
use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use uptake_schemas::Row;
use uptake_store::{DataFile, FileId, StoreError, TableSnapshot};

use crate::pass::tables::FILE_ROWS;

const CACHE_BYTES: u64 = 192 << 20;
/// How long an unused index stays cached. Spans rarely arrive later than this, and an index is
/// quick to rebuild.
const KEPT_UNUSED: Duration = Duration::from_mins(2);
const NEARBY: usize = 64;
const ROW_BITS: u32 = FILE_ROWS.ilog2() + 1;
const ROW_MASK: u64 = (1 << ROW_BITS) - 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Trace,
    Session,
}

/// Sorted entries, each the high bits of a key's hash above a row number.
type Index = Arc<[u64]>;

/// Finds the position of a hash's first entry by interpolation search. Hashes are evenly spread, so
/// two guesses land within a few entries, with far fewer cache misses than binary search.
fn start_of(hash: u64, index: &[u64]) -> usize {
    let place = |entry: u64| ((u128::from(entry) * index.len() as u128) >> u64::BITS) as usize;
    let Some(&met) = index.get(place(hash)) else { return 0 };
    let guess = (2 * place(hash)).saturating_sub(place(met)).min(index.len());
    let near = guess.saturating_sub(NEARBY)..index.len().min(guess + NEARBY);
    match index[near.clone()].partition_point(|&entry| entry < hash) {
        inside if 0 < inside && inside < near.len() => near.start + inside,
        _ => index.partition_point(|&entry| entry < hash),
    }
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<(FileId, Key), (Index, Instant)> for ByBytes {
    fn weight(&self, _: &(FileId, Key), (index, _): &(Index, Instant)) -> u64 {
        size_of_val(&**index) as u64 + 64
    }
}

pub(crate) fn hash(key: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(key) & !ROW_MASK
}

/// A cache of file indexes, each with the time of its last use.
pub(crate) struct Indexes(Cache<(FileId, Key), (Index, Instant), ByBytes>);

impl Default for Indexes {
    fn default() -> Self {
        Self(Cache::with_weighter(1024, CACHE_BYTES, ByBytes))
    }
}

impl Indexes {
    /// Returns the rows whose key has one of these [`hash`]es, with their row numbers. A hash
    /// collision can add a row with a different key.
    pub async fn find<R: Row>(
        &mut self,
        tables: &TableSnapshot,
        file: &DataFile,
        key: Key,
        hashes: Vec<u64>,
    ) -> Result<Vec<(usize, R)>, StoreError> {
        if hashes.is_empty() {
            return Ok(Vec::new());
        }
        let index = self.index(tables, file, key).await?;
        let mut numbers = Vec::new();
        for hash in hashes {
            let entries = index[start_of(hash, &index)..].iter();
            let matching = entries.take_while(|&&entry| entry & !ROW_MASK == hash);
            numbers.extend(matching.map(|entry| (entry & ROW_MASK) as usize));
        }
        if numbers.is_empty() {
            return Ok(Vec::new());
        }
        numbers.sort_unstable();
        numbers.dedup();
        let rows = tables.read(file, Some(&numbers)).await?;
        Ok(numbers.into_iter().zip(rows).collect())
    }

    /// Frees the indexes of files that have been replaced, or that no pass has needed of late.
    pub fn keep_only(&mut self, files: &[Arc<DataFile>]) {
        let live: foldhash::HashSet<_> = files.iter().map(|file| file.id).collect();
        self.0.retain(|(file, _), (_, used)| live.contains(file) && used.elapsed() < KEPT_UNUSED);
    }

    async fn index(
        &mut self,
        tables: &TableSnapshot,
        file: &DataFile,
        key: Key,
    ) -> Result<Index, StoreError> {
        if let Some(mut known) = self.0.get_mut(&(file.id, key)) {
            known.1 = Instant::now();
            return Ok(known.0.clone());
        }
        let column = match key {
            Key::Trace => "trace_id",
            Key::Session => "session_id",
        };
        let chunks = tables.read_columns(file, &[column], None).await?;
        let keys = chunks.iter().flat_map(|chunk| chunk.column(0).as_string::<i32>());
        let entry = |(row, key): (usize, Option<&str>)| Some(hash(key?.as_bytes()) | row as u64);
        let mut entries: Vec<_> = keys.enumerate().filter_map(entry).collect();
        entries.sort_unstable();
        let index = Index::from(entries);
        self.0.insert((file.id, key), (index.clone(), Instant::now()));
        Ok(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guessing_finds_what_halving_does() {
        let of = |key: usize| hash(&key.to_le_bytes());
        // The last two have keys with hundreds of rows, and so are far from even.
        for (rows, keys) in [(0, 1), (1, 1), (90, 90), (20_000, 7000), (5000, 9), (500, 1)] {
            let mut index = Vec::from_iter((0..rows).map(|row| of(row % keys) | row as u64));
            index.sort_unstable();
            for hash in (0..2 * keys).map(of).chain([0, !ROW_MASK]) {
                assert_eq!(start_of(hash, &index), index.partition_point(|&it| it < hash));
            }
        }
    }
}
