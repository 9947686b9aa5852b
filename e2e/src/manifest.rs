//! Builds `ThrottledBatch` manifests as plain JSON, so that a test can also write invalid ones.

use std::fmt;

use serde_json::{Value, json};

/// Starts with the Secret `db`, a high budget, no default guards and no cooldown.
#[derive(Clone, Debug)]
pub struct Manifest(pub Value);

impl Manifest {
    /// A batch named `batch`.
    pub fn new(task: Value) -> Self {
        Self(json!({
            "apiVersion": "throttledbatch.io/v1alpha1",
            "kind": "ThrottledBatch",
            "metadata": {"name": "batch"},
            "spec": {
                "database": {"secretRef": {"name": "db"}},
                "task": task,
                "budget": {"rowsPerSecond": 1_000_000},
                "guards": {"defaults": false},
                "failurePolicy": {"cooldown": "0s"},
            },
        }))
    }

    pub fn update(table: &str, condition: &str, set: &str) -> Self {
        Self::new(json!({"table": table, "where": condition, "update": {"set": set}}))
    }

    pub fn delete(table: &str, condition: &str) -> Self {
        Self::new(json!({"table": table, "where": condition, "delete": {}}))
    }

    /// `n = n + 1` on every row.
    pub fn increment(table: &str) -> Self {
        Self::update(table, "true", "n = n + 1")
    }

    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().expect("a name")
    }

    pub fn named(&self, name: &str) -> Self {
        let mut named = self.clone();
        named.0["metadata"]["name"] = name.into();
        named
    }

    /// A copy with one field of `spec` set, as in `with("budget.maxRows", 10)`.
    pub fn with(&self, path: &str, value: impl Into<Value>) -> Self {
        let mut changed = self.clone();
        *changed.field(path) = value.into();
        changed
    }

    /// Like [`Self::with`], for a value written in YAML.
    pub fn with_yaml(&self, path: &str, yaml: &str) -> Self {
        self.with(
            path,
            serde_saphyr::from_str::<Value>(yaml).expect("valid YAML"),
        )
    }

    pub fn without(&self, path: &str) -> Self {
        let mut changed = self.clone();
        let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
        changed
            .field(parent)
            .as_object_mut()
            .and_then(|fields| fields.remove(name));
        changed
    }

    fn field(&mut self, path: &str) -> &mut Value {
        path.split_terminator('.')
            .fold(&mut self.0["spec"], |value, name| &mut value[name])
    }
}

/// JSON, which is also YAML.
impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}
