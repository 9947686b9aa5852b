//! Tells the chart's receivers of a batch's halts.
//!
//! What is owed is kept in `status.notices`, and written there before it is sent, so that another
//! leader carries on. Sending happens in the background, since it is never worth a late grant.

mod receiver;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::FutureExt;
pub use receiver::{Receiver, Receivers};
use tb_crd::{BatchStatus, Notice};
use tb_policy::notices;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

use crate::reconciler::Key;

const LOOK_AGAIN: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// For a deleted batch, which has no status to keep what is owed.
const LAST_EFFORT: Duration = Duration::from_mins(30);

pub struct Notifier {
    receivers: Arc<Receivers>,
    key: Key,
    notices: Vec<Notice>,
    lines: BTreeMap<String, Line>,
}

#[derive(Default)]
struct Line {
    sending: Option<JoinHandle<Result<(), receiver::Failure>>>,
    failures: u32,
    not_before: Option<Instant>,
}

impl Notifier {
    pub fn new(receivers: Arc<Receivers>, key: Key, notices: Vec<Notice>) -> Self {
        Self {
            receivers,
            key,
            notices,
            lines: BTreeMap::new(),
        }
    }

    /// Puts what is owed into `status`.
    pub fn review(&mut self, status: &mut BatchStatus) {
        for (name, line) in &mut self.lines {
            let Some(ended) = line
                .sending
                .as_mut()
                .and_then(|sending| sending.now_or_never())
            else {
                continue;
            };
            let result = ended.unwrap_or_else(|panic| Err(panic.to_string().into()));
            let failures = std::mem::take(line).failures;
            if let Err(failure) = &result {
                tracing::warn!(
                    receiver = name,
                    "a notification failed: {}",
                    failure.message
                );
                let wait = Duration::from_secs(1 << failures.min(8))
                    .max(failure.wait)
                    .min(LONGEST_WAIT);
                (line.failures, line.not_before) = (failures + 1, Some(Instant::now() + wait));
            }
            notices::settle(
                &mut self.notices,
                name,
                result.map_err(|failure| failure.message),
            );
        }
        notices::update(
            &mut self.notices,
            status,
            &self.key.uid,
            &self.receivers.names(),
        );
        status.notices.clone_from(&self.notices);
    }

    /// Call it once that status is stored. Returns how soon to review again, if anything is owed.
    pub fn send(&mut self) -> Option<Duration> {
        let mut waits = Vec::new();
        for name in self.receivers.names() {
            let Some(notice) = notices::due(&self.notices, name) else {
                continue;
            };
            let line = self.lines.entry(name.into()).or_default();
            let wait = line
                .not_before
                .map_or(Duration::ZERO, |at| at.duration_since(Instant::now()));
            if wait.is_zero() && line.sending.is_none() {
                let (receivers, key, notice) =
                    (self.receivers.clone(), self.key.clone(), notice.clone());
                line.sending = Some(tokio::spawn(
                    async move { receivers.send(&key, &notice).await },
                ));
            }
            waits.push(wait.max(LOOK_AGAIN));
        }
        waits.into_iter().min()
    }

    /// The batch is gone, and its halt with it.
    pub async fn close(mut self) {
        let deadline = Instant::now() + LAST_EFFORT;
        while Instant::now() < deadline {
            self.review(&mut BatchStatus::default());
            let Some(wait) = self.send() else { return };
            sleep(wait).await;
        }
    }
}
