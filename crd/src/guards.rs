//! Signals that hold a batch's rate below its budget.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The guards of a batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Guards {
    /// False drops the built-in guards that are not listed here.
    pub defaults: bool,
}

impl Default for Guards {
    fn default() -> Self {
        Self { defaults: true }
    }
}
