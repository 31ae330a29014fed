//! Merging and changing an overlay's files. Only the row groups and columns that change are encoded again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::compute::{filter_record_batch, interleave_record_batch};
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use uptake_schemas::{Interval, Row};

use crate::format::{FileWriter, Projection};
use crate::splice::{Source, Splicer};
use crate::{DataFile, FileId, Overlay, StoreError, Summary};

/// The fewest rows for a file to be merged without re-encoding. Smaller row groups compress badly,
/// and slow every scan.
const SPLICED_ROWS: usize = 12 * 1024;

impl Overlay {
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
                let mut batches = self.reader(file).read(file.table, Projection::default()).await?;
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

    /// Replaces a file with one in which the numbered rows have new values in `columns`, and
    /// returns the new file. The columns must not be nested.
    pub async fn set_columns<R: Row>(
        &mut self,
        file: &Arc<DataFile>,
        columns: &[&str],
        changes: &BTreeMap<usize, R>,
    ) -> Result<Arc<DataFile>, StoreError> {
        let (source, mut splicer) =
            (Source::new(self.bytes(file).await?)?, Splicer::new(R::TABLE)?);
        let is_changed = |&place: &usize| columns.contains(&&**R::schema().field(place).name());
        let places = Vec::from_iter((0..R::schema().fields().len()).filter(is_changed));
        let schema = Arc::new(R::schema().project(&places).map_err(StoreError::encoding)?);
        for (group, numbers) in source.groups().enumerate() {
            if changes.range(numbers.clone()).next().is_none() {
                splicer.copy_group(&source, group)?;
                continue;
            }
            let (mut writer, mut next) = (FileWriter::of_one_group(schema.clone())?, numbers.start);
            let part =
                Projection { group: Some(group), columns: Some(columns), ..Projection::default() };
            let mut batches = self.reader(file).read(R::TABLE, part).await?;
            while let Some(old) = batches.try_next().await? {
                let (mut new, mut picks) = (Vec::new(), Vec::new());
                for row in 0..old.num_rows() {
                    let changed = changes.get(&(next + row));
                    picks.push(if changed.is_some() { (1, new.len()) } else { (0, row) });
                    new.extend(changed);
                }
                next += old.num_rows();
                let mixed = R::to_batch(&new).and_then(|new| {
                    interleave_record_batch(&[&old, &new.project(&places)?], &picks)
                });
                writer.write(&mixed.map_err(StoreError::encoding)?)?;
            }
            splicer.mix_group(&source, group, Some(&Source::new(writer.finish()?)?))?;
        }
        self.remove(file).await?;
        let changed = DataFile { id: FileId::now_v7(), ..DataFile::clone(file) };
        self.keep(splicer.finish()?, changed).await
    }

    /// Replaces a file with one that lacks the numbered rows, and has the given time and summary.
    /// At least one row must remain.
    pub async fn drop_rows(
        &mut self,
        file: &Arc<DataFile>,
        dropped: &BTreeSet<usize>,
        (time, summary): (Interval, Summary),
    ) -> Result<(), StoreError> {
        let (source, mut splicer) =
            (Source::new(self.bytes(file).await?)?, Splicer::new(file.table)?);
        for (group, mut numbers) in source.groups().enumerate() {
            if dropped.range(numbers.clone()).next().is_none() {
                splicer.copy_group(&source, group)?;
                continue;
            }
            let mut writer = FileWriter::new(file.table)?;
            let part = Projection { group: Some(group), ..Projection::default() };
            let mut batches = self.reader(file).read(file.table, part).await?;
            while let Some(old) = batches.try_next().await? {
                let stays = numbers.by_ref().take(old.num_rows()).map(|it| !dropped.contains(&it));
                let left = filter_record_batch(&old, &BooleanArray::from(Vec::from_iter(stays)));
                writer.write(&left.map_err(StoreError::encoding)?)?;
            }
            splicer.copy_file(writer.finish()?)?;
        }
        let (id, rows) = (FileId::now_v7(), file.rows - dropped.len());
        let smaller = DataFile { id, rows, time, summary, ..DataFile::clone(file) };
        self.remove(file).await?;
        self.keep(splicer.finish()?, smaller).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use uptake_schemas::{Context, Table, Timestamp};

    use super::*;
    use crate::{Project, Transaction};

    fn row(number: usize) -> Context {
        let time = Timestamp(number as i64);
        let (user_id, session_id) =
            (Some(format!("u{}", number % 7).into()), number.to_string().into());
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
        let mut transaction = Transaction::begin(&Project::in_memory()).await.unwrap();
        let (mut all, time) = (Vec::new(), Interval::at(Timestamp(0)));
        for rows in [3, 2, SPLICED_ROWS, 1, SPLICED_ROWS, 2] {
            let new = Vec::from_iter((all.len()..all.len() + rows).map(row));
            transaction.add(&Vec::from_iter(&new), time, Summary::default()).await.unwrap();
            all.extend(new);
        }
        transaction.commit(Timestamp(0)).await.unwrap();
        let files =
            |transaction: &Transaction| Vec::from_iter(transaction.files(Table::Contexts).cloned());
        let small = files(&transaction);
        transaction.merge(&small).await.unwrap();
        let merged = files(&transaction).remove(0);

        // The fifth row ends a group, and the one after the first large file is a group by itself.
        let changes = BTreeMap::from([4, 8000, 6 + SPLICED_ROWS].map(|it| (it, row(it + 1))));
        let changed =
            transaction.set_columns(&merged, &["user_id", "time"], &changes).await.unwrap();
        for (number, new) in changes {
            (all[number].user_id, all[number].time) = (new.user_id, new.time);
        }
        let dropped = BTreeSet::from([9000, 5 + SPLICED_ROWS]);
        transaction.drop_rows(&changed, &dropped, (time, Summary::default())).await.unwrap();
        dropped.into_iter().rev().for_each(|number| _ = all.remove(number));
        let [file] = &files(&transaction)[..] else { panic!("one file is left") };
        assert!(
            file.rows == all.len() && transaction.read::<Context>(file, None).await.unwrap() == all
        );
        let numbers = [4, 9000, all.len() - 3];
        assert_eq!(
            transaction.read::<Context>(file, Some(&numbers)).await.unwrap(),
            numbers.map(|it| all[it].clone())
        );
    }
}
