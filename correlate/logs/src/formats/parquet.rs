//! Parquet, read as the JSON records that its rows would be.

use arrow::json::writer::{LineDelimited, WriterBuilder};
use bytes::Bytes;
use itertools::Itertools;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;

use super::json::rows_of;
use crate::Unreadable;
use crate::reader::Reader;

pub(super) fn read(bytes: &Bytes, reader: &mut Reader) -> Result<(), Unreadable> {
    let file = ParquetRecordBatchReaderBuilder::try_new(bytes.clone()).map_err(Unreadable::of)?;
    let columns = file
        .parquet_schema()
        .columns()
        .iter()
        .map(|it| it.path().string().replace(".list.element", ""));
    let each = reader.choose(&columns.collect_vec(), None)?.preset.each.as_deref();
    let (mut number, mut size) = (0, 0);
    for batch in file.build().map_err(Unreadable::of)? {
        let mut writer = WriterBuilder::new().build::<_, LineDelimited>(Vec::new());
        batch.and_then(|batch| writer.write(&batch)).map_err(Unreadable::of)?;
        let text = writer.into_inner();
        size += text.len();
        if size > super::MAX_BYTES {
            return Err(Unreadable::of("its rows are over 1 GiB; split it by time"));
        }
        for record in serde_json::Deserializer::from_slice(&text).into_iter::<Value>() {
            number += 1;
            for cells in rows_of(record.map_err(Unreadable::of)?, each) {
                reader.named_row(number, cells.iter().map(|(name, text)| (&**name, &**text)))?;
            }
        }
    }
    Ok(())
}
