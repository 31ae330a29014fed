//! The stored tables, and the conversion between row structs and Arrow batches.

use std::borrow::Borrow;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Table {
    Spans,
    Calls,
    Contexts,
    /// Summaries of files of `Calls`, which can be made again at any time.
    #[serde(rename = "tallies")]
    #[strum(serialize = "tallies")]
    Rollups,
}

impl Table {
    /// The table's columns. Those of rollups differ from file to file, so none are given.
    pub fn schema(self) -> SchemaRef {
        match self {
            Self::Spans => crate::Span::schema(),
            Self::Calls => crate::Call::schema(),
            Self::Contexts => crate::Context::schema(),
            Self::Rollups => arrow::datatypes::Schema::empty().into(),
        }
    }
}

/// A row of a stored table, or some of its columns.
pub trait Row: Sized + Send + Sync {
    const TABLE: Table;

    fn schema() -> SchemaRef;
    fn to_batch(rows: &[impl Borrow<Self>]) -> Result<RecordBatch, ArrowError>;
    fn from_batch(batch: &RecordBatch) -> Result<Vec<Self>, ArrowError>;
}

/// Declares a struct whose fields are the columns of a table.
macro_rules! row {
    ($(#[$meta:meta])* $name:ident in $table:ident {
        $($(#[$field_meta:meta])* $field:ident: $type:ty),+ $(,)?
    }) => {
        $(#[$meta])*
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type),+
        }

        impl $crate::Row for $name {
            const TABLE: $crate::Table = $crate::Table::$table;

            fn schema() -> arrow::datatypes::SchemaRef {
                use $crate::column::Column;
                static SCHEMA: std::sync::LazyLock<arrow::datatypes::SchemaRef> =
                    std::sync::LazyLock::new(|| {
                        let fields = vec![$(<$type>::field(stringify!($field))),+];
                        arrow::datatypes::Schema::new(fields).into()
                    });
                SCHEMA.clone()
            }

            fn to_batch(
                rows: &[impl std::borrow::Borrow<Self>],
            ) -> Result<arrow::array::RecordBatch, arrow::error::ArrowError> {
                use $crate::column::Column;
                let columns = vec![$(<$type>::write(rows.iter().map(|row| &row.borrow().$field))?),+];
                arrow::array::RecordBatch::try_new(Self::schema(), columns)
            }

            fn from_batch(
                batch: &arrow::array::RecordBatch,
            ) -> Result<Vec<Self>, arrow::error::ArrowError> {
                use $crate::column::{Column, unreadable};
                $(let mut $field = batch
                    .column_by_name(stringify!($field))
                    .and_then(|array| <$type>::read(array))
                    .ok_or_else(|| unreadable(stringify!($field)))?;)+
                let mut rows = Vec::with_capacity(batch.num_rows());
                for _ in 0..batch.num_rows() {
                    rows.push(Self {
                        $($field: $field.next().flatten().ok_or_else(|| unreadable(stringify!($field)))?),+
                    });
                }
                Ok(rows)
            }
        }
    };
}
