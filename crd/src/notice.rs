//! What receivers have been told of a halt, or have yet to be.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One halt, for one receiver. It stays until the receiver knows that the halt is over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Notice {
    /// Its name in the chart's values.
    pub receiver: String,
    /// Identifies the halt, so that a receiver can drop repeats.
    pub key: String,
    /// The reason of the halt.
    pub reason: String,
    /// The message of the halt.
    pub message: String,
    /// Whether the receiver has accepted news of the halt.
    pub delivered: bool,
    /// Whether the halt has ended.
    pub over: bool,
    /// Why the last delivery failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}
