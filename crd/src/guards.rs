//! Signals that hold a batch's rate below its budget.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Database, Interval, MAX_SQL_LENGTH, SecretRef, Tls};

/// The guards of a batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Guards {
    /// False drops the built-in guards that are not listed here.
    #[serde(default = "yes")]
    pub defaults: bool,
    /// The 99th percentile of online latency: from `prometheus`, or else estimated by MySQL itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub online_p99: Option<OnlineP99>,
    /// How long a tiny transaction of ours takes. Built in where there is no online P99.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe_latency: Option<ProbeLatency>,
    /// How many sessions wait for a lock, on average.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock_waits: Option<Limit>,
    /// InnoDB's backlog of old row versions. The built-in limit is 1,000,000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history_list_length: Option<Limit>,
    /// How far replicas are behind. It stops the batch, and does not steer it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica_lag: Option<ReplicaLag>,
    /// Bytes of redo log or WAL that the whole server writes per second.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redo_bytes_per_second: Option<Limit>,
    /// InnoDB index pages split per second.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page_splits_per_second: Option<Limit>,
    /// Pages per second that the server reads from outside its own cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk_reads_per_second: Option<Limit>,
    /// How many sessions are running a statement, on average, the batch's among them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active_threads: Option<Limit>,
    /// Any other number that must stay low.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    #[x_kube(
        validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))")
            .message("each custom guard needs a name of its own")
    )]
    pub custom: Vec<CustomGuard>,
}

fn yes() -> bool {
    true
}

impl Default for Guards {
    fn default() -> Self {
        Self {
            defaults: true,
            online_p99: None,
            probe_latency: None,
            lock_waits: None,
            history_list_length: None,
            replica_lag: None,
            redo_bytes_per_second: None,
            page_splits_per_second: None,
            disk_reads_per_second: None,
            active_threads: None,
            custom: Vec::new(),
        }
    }
}

/// With both limits the lower applies. With neither, the built-in ratio does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OnlineP99 {
    /// A limit that never moves, such as `5ms`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<Interval>,
    /// A limit as a multiple of the baseline, which is measured with every batch still.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1.05, max = 1000))]
    pub max_ratio: Option<f64>,
    /// A query whose result is in seconds. Exactly 0 means that there is no traffic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<PrometheusQuery>,
}

/// With both limits the lower applies. With neither, the built-in ratio does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ProbeLatency {
    /// A limit that never moves, such as `10ms`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<Interval>,
    /// A limit as a multiple of the baseline, which is measured with every batch still.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1.05, max = 1000))]
    pub max_ratio: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Limit {
    /// The highest acceptable reading.
    #[schemars(range(min = 0))]
    pub max: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PrometheusQuery {
    /// PromQL. Of several series the worst counts; none, `NaN` or an infinity pauses the batch.
    #[schemars(length(min = 1, max = 4096))]
    pub query: String,
    /// One of the endpoints in the chart's values. By default the one named `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub endpoint: Option<String>,
    /// How long a change takes to show in the result. By default the query's longest range and a quarter more, or 15s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delay: Option<Interval>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReplicaLag {
    /// The highest acceptable lag, such as `5s`.
    pub max: Interval,
    /// The replicas to ask. Without them, PostgreSQL's own view of its replicas is used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub replicas: Vec<Replica>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Replica {
    /// The Secret with the replica's whole URL (key `url`).
    pub secret_ref: SecretRef,
    /// Encryption of the connection. It takes the place of the URL's own setting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
}

impl Replica {
    pub fn database(&self) -> Database {
        Database {
            url: None,
            secret_ref: self.secret_ref.clone(),
            tls: self.tls.clone(),
            state_schema: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(
    validation = Rule::new("has(self.prometheus) != has(self.sql)")
        .message("a custom guard needs exactly one of prometheus and sql")
)]
pub struct CustomGuard {
    /// Names it in `status`, after `custom/`.
    #[schemars(length(max = 63), pattern(r"^[a-zA-Z0-9][-_a-zA-Z0-9]*$"))]
    pub name: String,
    /// Reads the number from Prometheus.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<PrometheusQuery>,
    /// A query of one numeric column, run read-only on the batch's database for at most 5 seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_SQL_LENGTH))]
    pub sql: Option<String>,
    /// The highest acceptable reading.
    pub max: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OnlineTps {
    /// A query for online write transactions per second. Of several series the lowest counts.
    pub prometheus: PrometheusQuery,
}
