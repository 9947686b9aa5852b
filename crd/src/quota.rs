//! The `BatchQuota` resource.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::MAX_ROWS_PER_SECOND;

/// Limits that all the selected batches share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "throttledbatch.io",
    version = "v1alpha1",
    kind = "BatchQuota",
    shortname = "bq",
    status = "QuotaStatus",
    derive = "PartialEq",
    doc = "Limits that all the selected batches share.",
    printcolumn = r#"{"name": "Limit", "type": "integer", "jsonPath": ".spec.rowsPerSecond"}"#,
    printcolumn = r#"{"name": "Granted", "type": "integer", "jsonPath": ".status.rowsPerSecond"}"#,
    printcolumn = r#"{"name": "Active", "type": "integer", "jsonPath": ".status.active"}"#,
    printcolumn = r#"{"name": "Queued", "type": "integer", "jsonPath": ".status.queued"}"#,
    printcolumn = r#"{"name": "Frozen", "type": "boolean", "jsonPath": ".status.frozen"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct QuotaSpec {
    /// Selects batches by the labels of their namespace. Empty or left out, it selects all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// Selects batches by their own labels. Empty or left out, it selects all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// Rows changed per second, by all of them together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_ROWS_PER_SECOND))]
    pub rows_per_second: Option<u32>,
    /// How many may have shards at once. The others wait as `Pending`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100_000))]
    pub max_active: Option<u32>,
    /// Connections of the active batches. Each counts one per shard, one for its supervisor and one per SQL guard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 2, max = 100_000))]
    pub max_connections: Option<u32>,
    /// Holds every selected batch at a rate of zero.
    #[serde(default)]
    pub frozen: bool,
    /// Times at which the quota is frozen, by each database's clock.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub blackouts: Vec<Blackout>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("self.start < self.end").message("a blackout must end after it starts"))]
pub struct Blackout {
    /// When it begins, such as `2027-11-26T00:00:00Z`.
    #[schemars(with = "Time")]
    pub start: Timestamp,
    /// When it is over.
    #[schemars(with = "Time")]
    pub end: Timestamp,
    /// Shown in the status of the batches that it pauses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 200))]
    pub reason: Option<String>,
}

/// Who gets what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct QuotaStatus {
    /// The generation of the spec that this describes.
    pub observed_generation: i64,
    /// The sum of the grants.
    pub rows_per_second: u64,
    /// How many batches hold a place.
    pub active: u32,
    /// How many wait for one.
    pub queued: u32,
    /// The connections counted for the active batches.
    pub connections: u32,
    /// Whether `frozen` or a blackout is in force.
    pub frozen: bool,
    /// Why it is frozen, if it is.
    pub message: String,
    /// The first 200 batches that hold a place or wait for one.
    pub batches: Vec<QuotaShare>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct QuotaShare {
    /// Its namespace and name.
    pub batch: String,
    /// Its `spec.priority`.
    pub priority: i32,
    /// False while it waits for a place.
    pub active: bool,
    /// Its grant.
    pub rows_per_second: u64,
    /// The connections that it has, or waits for.
    pub connections: u32,
}
