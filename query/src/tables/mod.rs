//! DataFusion table providers over a snapshot's Parquet files.

pub(crate) mod calls;
pub(crate) mod listings;
pub(crate) mod one_caller;
mod parquet_reader;
pub(crate) mod rollup_cache;
pub(crate) mod scan;
