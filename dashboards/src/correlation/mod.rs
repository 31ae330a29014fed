//! A gateway correlation as tables, which the page, the customer's file and the command all show.

mod file;
mod tables;

pub(crate) use file::standalone;
pub use file::{CorrelationFormat, Shaping};
pub use tables::correlation_grids;
pub(crate) use tables::{
    class_name, classes_table, count_columns, lead, problems_table, rows_table, tables,
};
