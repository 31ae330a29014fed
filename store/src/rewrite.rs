//! Merging and changing a draft's files. Only the row groups that must be are encoded again.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::compute::interleave_record_batch;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use uptake_schemas::{Interval, Row};

use crate::format::{FileWriter, Part};
use crate::splice::{Source, Splicer};
use crate::{DataFile, Draft, FileId, StoreError, Summary};

/// Smaller row groups compress badly, and slow every scan.
const SPLICED_ROWS: usize = 12 * 1024;

/// By row number, what takes the row's place. `None` removes it.
pub type Changes<R> = BTreeMap<usize, Option<R>>;

impl Draft {
    async fn bytes(&self, file: &DataFile) -> Result<Bytes, StoreError> {
        let (objects, path) = self.locate(file);
        match self.is_in_memory(file) {
            true => Ok(objects.get(&path).await?.bytes().await?),
            false => {
                self.project.read_whole(&path).await?.ok_or_else(|| StoreError::missing(&path))
            }
        }
    }

    /// Replaces files of one table and day by one that holds their rows in the order given.
    pub async fn merge(&mut self, files: &[Arc<DataFile>]) -> Result<(), StoreError> {
        let Some(first) = files.first() else { return Ok(()) };
        let mut merged = DataFile { id: FileId::now_v7(), rows: 0, ..DataFile::clone(first) };
        let mut splicer = Splicer::new(merged.table)?;
        for run in files.chunk_by(|one, next| one.rows.max(next.rows) < SPLICED_ROWS) {
            if let [file] = run {
                splicer.copy_file(self.bytes(file).await?)?;
                continue;
            }
            let mut writer = FileWriter::new(merged.table)?;
            for file in run {
                let mut batches = self.reader(file).read(file.table, Part::default()).await?;
                while let Some(batch) = batches.try_next().await? {
                    writer.write(&batch)?;
                }
            }
            splicer.copy_file(writer.finish()?)?;
        }
        for file in files {
            merged.rows += file.rows;
            merged.time = merged.time.hull(file.time);
            merged.summary.absorb(&file.summary);
            self.remove(file).await?;
        }
        self.keep(splicer.finish()?, merged).await.map(drop)
    }

    /// Replaces a file by one with these changes, and this time and summary. A row must be left.
    pub async fn patch<R: Row>(
        &mut self,
        file: &Arc<DataFile>,
        changes: &Changes<R>,
        (time, summary): (Interval, Summary),
    ) -> Result<(), StoreError> {
        let (source, mut splicer) =
            (Source::new(self.bytes(file).await?)?, Splicer::new(R::TABLE)?);
        let mut next = 0;
        for (group, rows) in source.groups().enumerate() {
            if changes.range(next..next + rows).next().is_none() {
                splicer.copy_group(&source, group)?;
                next += rows;
                continue;
            }
            let mut writer = FileWriter::new(R::TABLE)?;
            let part = Part { group: Some(group), ..Part::default() };
            let mut batches = self.reader(file).read(R::TABLE, part).await?;
            while let Some(old) = batches.try_next().await? {
                let (mut new, mut picks) = (Vec::new(), Vec::new());
                for row in 0..old.num_rows() {
                    match changes.get(&(next + row)) {
                        None => picks.push((0, row)),
                        Some(None) => {}
                        Some(Some(changed)) => {
                            picks.push((1, new.len()));
                            new.push(changed);
                        }
                    }
                }
                next += old.num_rows();
                if new.is_empty() && picks.len() == old.num_rows() {
                    writer.write(&old)?;
                } else {
                    let mixed = R::to_batch(&new)
                        .and_then(|new| interleave_record_batch(&[&old, &new], &picks));
                    writer.write(&mixed.map_err(StoreError::encoding)?)?;
                }
            }
            splicer.copy_file(writer.finish()?)?;
        }
        let rows = file.rows - changes.values().filter(|it| it.is_none()).count();
        let patched =
            DataFile { id: FileId::now_v7(), rows, time, summary, ..DataFile::clone(file) };
        self.remove(file).await?;
        self.keep(splicer.finish()?, patched).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use uptake_schemas::{Context, Table, Timestamp};

    use super::*;
    use crate::Project;

    fn row(number: usize) -> Context {
        let time = Timestamp(number as i64);
        let (user_id, session_id) = (Some(format!("u{}", number % 7)), number.to_string());
        let (client_name, client_version, tenant_id) = (None, None, None);
        Context {
            server: "a".into(),
            session_id,
            client_name,
            client_version,
            user_id,
            tenant_id,
            time,
            last_time: time,
        }
    }

    #[tokio::test]
    async fn copied_and_encoded_row_groups_keep_their_order_and_numbers() {
        let mut draft = Draft::open(&Project::in_memory()).await.unwrap();
        let (mut all, time) = (Vec::new(), Interval::at(Timestamp(0)));
        for rows in [3, 2, SPLICED_ROWS, 1, SPLICED_ROWS, 2] {
            let new = Vec::from_iter((all.len()..all.len() + rows).map(row));
            draft.add(&Vec::from_iter(&new), time, Summary::default()).await.unwrap();
            all.extend(new);
        }
        draft.commit(Timestamp(0)).await.unwrap();
        let files = |draft: &Draft| Vec::from_iter(draft.files(Table::Contexts).cloned());
        draft.merge(&files(&draft)).await.unwrap();

        // The fifth row ends a group, and the one after the first large file is a group by itself.
        let changes = Changes::from([(4, Some(row(0))), (9000, None), (5 + SPLICED_ROWS, None)]);
        draft.patch(&files(&draft)[0], &changes, (time, Summary::default())).await.unwrap();
        for (&number, change) in changes.iter().rev() {
            all.splice(number..=number, change.clone());
        }
        let [file] = &files(&draft)[..] else { panic!("one file is left") };
        assert!(file.rows == all.len() && draft.read::<Context>(file, None).await.unwrap() == all);
        let numbers = [4, 9000, all.len() - 3];
        assert_eq!(
            draft.read::<Context>(file, Some(&numbers)).await.unwrap(),
            numbers.map(|it| all[it].clone())
        );
    }
}
