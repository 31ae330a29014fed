//! How a column reads its value from a typed row.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use uptake_query::Record;

/// A named value of rows of type `T`. The name is the key in JSON and the heading in CSV.
pub(crate) struct Field<T> {
    pub name: String,
    read: Arc<dyn Fn(&T) -> Value + Send + Sync>,
}

/// The [`Field`] that is a struct's own field, under the same name, as in `field!(CallRow.time)`.
macro_rules! field {
    ($row:ident . $name:ident) => {
        $crate::view::Field::new(stringify!($name), |row: &$row| serde_json::json!(row.$name))
    };
}
pub(crate) use field;

impl<T> Field<T> {
    pub fn new<V: Serialize>(name: &str, read: impl Fn(&T) -> V + Send + Sync + 'static) -> Self {
        Self { name: name.into(), read: Arc::new(move |row| json!(read(row))) }
    }

    pub(super) fn value(&self, row: &T) -> Value {
        (self.read)(row)
    }
}

impl Field<Record> {
    /// A column of a result whose columns are only known at run time, such as that of a user's SQL.
    pub fn of_record(name: &str) -> Self {
        let key = name.to_owned();
        Self::new(name, move |row| row.get(&key).cloned())
    }
}

impl<T> Clone for Field<T> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), read: self.read.clone() }
    }
}
