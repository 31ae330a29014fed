//! A table as plain text, for a terminal or a file that has no links.

use uptake_schemas::{Calendar, count};

use super::style::Place;
use super::table_data::{Row, TableData};

pub struct Grid {
    pub title: String,
    pub headings: Vec<String>,
    pub is_number: Vec<bool>,
    pub rows: Vec<Vec<String>>,
}

impl TableData {
    pub fn into_grid(self, calendar: Calendar) -> Grid {
        let columns =
            || self.columns.iter().enumerate().filter(|(_, column)| column.place != Place::Nowhere);
        let texts = |row: &Row| {
            columns()
                .map(|(index, column)| column.text(&row.cells[index].value, calendar))
                .collect()
        };
        let shown = self.rows.len();
        let title = match self.total.filter(|&total| total != shown) {
            Some(total) => format!(
                "{}: the first {} of {}",
                self.title,
                count(shown as u64),
                count(total as u64)
            ),
            None => self.title.clone(),
        };
        Grid {
            title,
            headings: columns().map(|(_, column)| column.heading.clone()).collect(),
            is_number: columns().map(|(_, column)| column.unit.is_number()).collect(),
            rows: self.rows.iter().map(texts).collect(),
        }
    }
}
