//! DataFusion table providers over a snapshot's Parquet files.

pub(crate) mod calls;
pub(crate) mod columns;
pub(crate) mod listings;
mod parquet_reader;
pub(crate) mod scan;
