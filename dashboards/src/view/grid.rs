//! A table as plain text, for a terminal or a file that has no links.

use uptake_schemas::{Calendar, count};

use super::Table;
use super::column::Place;

pub struct Grid {
    pub title: String,
    pub headings: Vec<String>,
    pub is_number: Vec<bool>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn into_grid(self, calendar: Calendar) -> Grid {
        let columns = || self.columns.iter().filter(|it| it.place != Place::Nowhere);
        let [shown, total] =
            [self.rows.len(), self.total.unwrap_or(self.rows.len())].map(|it| count(it as u64));
        Grid {
            title: if shown == total {
                self.title.clone()
            } else {
                format!("{}: the first {shown} of {total}", self.title)
            },
            headings: columns().map(|it| it.heading.clone()).collect(),
            is_number: columns().map(|it| it.unit.is_number()).collect(),
            rows: self
                .rows
                .iter()
                .map(|row| columns().map(|it| it.text(it.value(row), calendar)).collect())
                .collect(),
        }
    }
}
