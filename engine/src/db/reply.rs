//! What a statement returns.

use std::str::FromStr;

use crate::{Error, Result};

/// The result of one statement.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// Column names.
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
    /// Rows that a write matched.
    pub affected: u64,
}

/// Values as the server prints them. Select binary data as hex.
#[derive(Clone, Debug, Default)]
pub struct Row(pub Vec<Option<String>>);

impl Reply {
    /// The first row of a statement that always has one.
    pub fn row(&self) -> Result<&Row> {
        self.rows
            .first()
            .ok_or_else(|| Error::failed("the server returned no row where one was due"))
    }
}

impl Row {
    /// `None` for NULL.
    pub fn optional(&self, column: usize) -> Option<&str> {
        self.0.get(column)?.as_deref()
    }

    /// Empty for NULL.
    pub fn text(&self, column: usize) -> &str {
        self.optional(column).unwrap_or_default()
    }

    pub fn flag(&self, column: usize) -> bool {
        matches!(self.text(column), "1" | "t")
    }

    pub fn number<T: FromStr>(&self, column: usize) -> Result<T> {
        let text = self.text(column);
        text.parse().map_err(|_| {
            Error::failed(format!(
                "the server returned {text:?} where a number was due"
            ))
        })
    }
}
