//! The launch checklist: what a user tells it, and what it finds.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::MAX_SQL_LENGTH;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Impact {
    /// One SQL condition that picks the rows that online traffic is using. Without it, a sample is watched for changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_SQL_LENGTH))]
    pub hot_rows: Option<String>,
    /// How many scheduled jobs share the window that neither the cluster nor the database knows of.
    #[serde(default)]
    #[schemars(range(min = 0, max = 100_000))]
    pub other_scheduled_jobs: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Checklist {
    /// When it was made, by the database's clock.
    #[schemars(with = "Time")]
    pub checked_at: Timestamp,
    /// The worst of its checks.
    pub verdict: Verdict,
    /// About how many rows match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_rows: Option<u64>,
    /// When the run would end at its full budget.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub finishes_at: Option<Timestamp>,
    /// Each check, with its arithmetic.
    pub checks: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// What was checked.
    pub name: String,
    /// `Refuse` keeps the run from starting; `Warn` does not.
    pub verdict: Verdict,
    /// What was found, and what to do about it.
    pub message: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Verdict {
    Pass,
    Warn,
    Refuse,
}
