//! What a batch does to its rows.

use kube::KubeSchema;
use serde::{Deserialize, Serialize};

/// The rows to work on, and exactly one thing to do with them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Task {
    /// The table, as `name` or `schema.name`, written as in SQL.
    pub table: String,
    /// One SQL condition that picks the rows. `"true"` means every row.
    #[serde(rename = "where")]
    pub condition: String,
    /// The columns of a unique NOT NULL key. Required with `sql`; found by itself otherwise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Vec<String>>,
    /// An index that finds the matching rows, so that the whole table need not be walked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<String>,
    /// Updates the rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update: Option<Update>,
    /// Deletes the rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delete: Option<Delete>,
    /// Runs statements of your own on each chunk of rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql: Option<Sql>,
}

/// An `UPDATE` of each matching row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Update {
    /// The assignments, as after `SET`. They may not change the key.
    pub set: String,
}

/// A `DELETE` of each matching row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Delete {
    /// Allows foreign keys to delete or change other rows in turn. The budget does not count those.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_cascade: bool,
}

/// Several statements per chunk, in one transaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Sql {
    /// `INSERT`, `UPDATE` or `DELETE` statements, in which `:keys` stands for the rows just locked.
    pub statements: Vec<String>,
}
