//! Writes a batch's status and events, sparingly.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::ObjectReference, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp,
};
use kube::{
    Resource,
    api::{Patch, PatchParams},
    core::{DeserializeGuard, error_boundary::InvalidObject},
    runtime::events::{Event, EventType, Recorder},
};
use serde_json::{Value, json};
use tb_crd::{BatchStatus, Phase, ThrottledBatch};
use tb_policy::conditions::conditions;
use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    api::ApiError,
    reconciler::{Context, Key},
};

const PROGRESS_EVERY: Duration = Duration::from_secs(10);
const NEW_CAUSE_EVERY: Duration = Duration::from_secs(2);
const LONGEST_NOTE: usize = 1024;

pub struct Publisher {
    context: Arc<Context>,
    key: Key,
    /// What the API server holds.
    stored: BatchStatus,
    written_at: Option<Instant>,
}

impl Publisher {
    pub fn new(context: Arc<Context>, key: Key) -> Self {
        Self {
            context,
            key,
            stored: BatchStatus::default(),
            written_at: None,
        }
    }

    pub fn found(&mut self, status: BatchStatus) {
        self.stored = status;
    }

    /// Returns how soon to call again, if a change was held back.
    pub async fn publish(
        &mut self,
        batch: &ThrottledBatch,
        mut status: BatchStatus,
    ) -> Result<Option<Duration>, ApiError> {
        self.complete(&mut status, batch.metadata.generation);
        self.context.metrics.observe(&self.key, &status);
        // As JSON, in which the times of conditions have lost their fractions.
        if json!(status) == json!(self.stored) {
            return Ok(None);
        }
        let since = self.written_at.map_or(Duration::MAX, |at| at.elapsed());
        let wait = spacing(&self.stored, &status).saturating_sub(since);
        if !wait.is_zero() {
            return Ok(Some(wait));
        }
        self.write([json!({"op": "add", "path": "/status", "value": status})])
            .await?;
        self.announce(&status);
        self.stored = status;
        Ok(None)
    }

    /// For a resource that the schema let through and we cannot read. Its witness must survive.
    pub async fn publish_invalid(&mut self, invalid: &InvalidObject) -> Result<(), ApiError> {
        let mut status = BatchStatus {
            phase: Phase::Halted,
            reason: "InvalidSpec".into(),
            message: format!(
                "The resource cannot be read: {}. Correct it to go on.",
                invalid.error
            ),
            ..self.stored.clone()
        };
        status.conditions.clear();
        self.complete(&mut status, invalid.metadata.generation);
        self.context.metrics.observe(&self.key, &status);
        if json!(status) == json!(self.stored) {
            return Ok(());
        }
        let fields = json!(status);
        let fields = ["phase", "reason", "message", "observedGeneration", "conditions"]
            .map(|field| json!({"op": "add", "path": format!("/status/{field}"), "value": fields[field]}));
        self.write(fields).await?;
        self.announce(&status);
        self.stored = status;
        Ok(())
    }

    fn complete(&self, status: &mut BatchStatus, generation: Option<i64>) {
        status.observed_generation = generation;
        status.conditions = conditions(status, &self.stored.conditions, &Time(Timestamp::now()));
    }

    async fn write(&mut self, operations: impl IntoIterator<Item = Value>) -> Result<(), ApiError> {
        let Key {
            namespace,
            name,
            uid,
        } = &self.key;
        // The name may have passed to a new resource.
        let same_resource = json!({"op": "test", "path": "/metadata/uid", "value": uid});
        let patch = std::iter::once(same_resource).chain(operations).collect();
        let patch = Patch::<()>::Json(serde_json::from_value(patch).expect("a JSON patch"));
        let cluster = &self.context.cluster;
        let (batches, options) = (
            cluster.api::<DeserializeGuard<ThrottledBatch>>(namespace),
            PatchParams::default(),
        );
        cluster
            .call(|| batches.patch_status(name, &options, &patch))
            .await?;
        self.written_at = Some(Instant::now());
        Ok(())
    }

    fn announce(&self, status: &BatchStatus) {
        let receipt = status.last_command.as_ref();
        if let Some(receipt) = receipt.filter(|_| status.last_command != self.stored.last_command) {
            let reason = if receipt.accepted {
                "CommandAccepted"
            } else {
                "CommandDeclined"
            };
            self.event(
                !receipt.accepted,
                reason,
                format!("{}: {}", receipt.command, receipt.message),
            );
        }
        if (status.phase, &status.reason) != (self.stored.phase, &self.stored.reason) {
            let note = format!("{}: {}", status.reason, status.message);
            self.event(
                status.phase == Phase::Halted,
                &status.phase.to_string(),
                note,
            );
        }
    }

    /// In the background, since an event is never worth a late grant.
    fn event(&self, is_warning: bool, reason: &str, mut note: String) {
        tracing::info!(reason, "{note}");
        note.truncate(note.floor_char_boundary(LONGEST_NOTE));
        let event = Event {
            type_: if is_warning {
                EventType::Warning
            } else {
                EventType::Normal
            },
            reason: reason.into(),
            action: "Supervise".into(),
            note: Some(note),
            secondary: None,
        };
        let Key {
            namespace,
            name,
            uid,
        } = self.key.clone();
        let batch = ObjectReference {
            api_version: Some(ThrottledBatch::api_version(&()).into()),
            kind: Some(ThrottledBatch::kind(&()).into()),
            namespace: Some(namespace),
            name: Some(name),
            uid: Some(uid),
            ..ObjectReference::default()
        };
        let context = self.context.clone();
        let send = async move {
            // A recorder of its own, or a second halt would be folded into the first and show its note.
            let recorder = Recorder::new(context.cluster.client.clone(), context.reporter.clone());
            if let Err(error) = context
                .cluster
                .call(|| recorder.publish(&event, &batch))
                .await
            {
                tracing::debug!("an event was lost: {error}");
            }
        };
        tokio::spawn(send.in_current_span());
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.context.metrics.forget(&self.key);
    }
}

/// How long after the last write the change from `old` to `new` deserves another.
fn spacing(old: &BatchStatus, new: &BatchStatus) -> Duration {
    let headline = |s: &BatchStatus| {
        (
            s.observed_generation,
            s.phase,
            s.reason.clone(),
            s.last_command.clone(),
            s.notices.clone(),
        )
    };
    let is_at_work = matches!(new.phase, Phase::Running | Phase::Paused);
    if headline(old) != headline(new) {
        Duration::ZERO
    } else if old.message != new.message && !is_at_work {
        NEW_CAUSE_EVERY
    } else {
        PROGRESS_EVERY
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_waits_its_turn_and_news_does_not() {
        let old = BatchStatus {
            phase: Phase::Running,
            ..BatchStatus::default()
        };
        let after = |change: fn(&mut BatchStatus)| {
            let mut new = old.clone();
            change(&mut new);
            spacing(&old, &new)
        };
        assert_eq!(after(|new| new.progress.rows_done = 1), PROGRESS_EVERY);
        assert_eq!(after(|new| new.message = "faster".into()), PROGRESS_EVERY);
        assert_eq!(after(|new| new.phase = Phase::Paused), Duration::ZERO);
        assert_eq!(
            after(|new| new.observed_generation = Some(2)),
            Duration::ZERO
        );
    }
}
