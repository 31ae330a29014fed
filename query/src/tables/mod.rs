//! DataFusion table providers over a snapshot's Parquet files.

pub(crate) mod calls;
pub(crate) mod columns;
pub(crate) mod listings;
mod parquet_reader;
mod reading;
pub(crate) mod scan;
pub(crate) mod shared;
mod shared_files;
