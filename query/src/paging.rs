//! Parts of a long result.

/// Which rows of a long result are wanted.
#[derive(Clone, Copy)]
pub struct RowRange {
    pub skip: usize,
    pub most: usize,
}

/// Some rows of a result, and how many the whole result has.
pub struct PagedRows<T> {
    pub rows: Vec<T>,
    pub total: usize,
}

impl<T> Default for PagedRows<T> {
    fn default() -> Self {
        Self { rows: Vec::new(), total: 0 }
    }
}
