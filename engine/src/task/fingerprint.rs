//! Digests that tell whether a task is the same as before. They are stored, so they must not change.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tb_crd::BatchSpec;

use super::Target;
use crate::{params::Params, sql::Fragment};

pub fn digest(value: &impl Serialize) -> String {
    hex::encode(&Sha256::digest(canonical(serde_json::json!(value)).to_string())[..16])
}

/// Of the fields that may not be edited in an unfinished run.
pub fn task_fingerprint(spec: &BatchSpec) -> String {
    digest(&(&spec.task, &spec.params))
}

pub(super) fn work(target: &Target, condition: &Fragment, action: &str, params: &Params) -> String {
    let essence = |text: &str| {
        Fragment::parse("params", text, target.syntax)
            .ok()
            .map(|fragment| fragment.essence())
    };
    let used = |name: &str| condition.uses_param(name) || action.contains(&format!(":{name}"));
    let params: BTreeMap<_, _> = params
        .iter()
        .filter(|(name, _)| used(name))
        .map(|(name, param)| (name, essence(&param.expression)))
        .collect();
    digest(&(
        target.table.name.to_string(),
        condition.essence(),
        action,
        params,
    ))
}

/// Sorts fields, and drops the white space that YAML's styles put around a text.
fn canonical(value: Value) -> Value {
    match value {
        Value::String(text) => text.trim().replace("\r\n", "\n").into(),
        Value::Array(items) => items.into_iter().map(canonical).collect(),
        Value::Object(fields) => {
            let sorted: BTreeMap<_, _> = fields.into_iter().collect();
            sorted
                .into_iter()
                .map(|(name, value)| (name, canonical(value)))
                .collect()
        }
        other => other,
    }
}
