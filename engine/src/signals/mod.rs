//! What guards watch. Each signal has a file, which holds its source and its built-in limit.

mod active_threads;
mod background;
mod counters;
mod custom;
mod deadlocks;
mod disk_reads;
mod flow;
mod history_list;
mod listener;
mod lock_waits;
mod online_p99;
mod page_splits;
mod panel;
mod plain;
mod probe;
pub mod prometheus;
mod redo_rate;
mod replica_lag;
mod traffic;
mod write_tps;

use std::{sync::Arc, time::Duration};

use tb_crd::{BatchSpec, Interval};
use tb_policy::control::{Guard, Reading, Role, Threshold, Unit};
use tokio::sync::watch;

use counters::{Counter, Snapshot};
pub(crate) use custom::check as check_custom_guards;
pub(crate) use listener::Listener;
pub(crate) use panel::{FIRST_READING, Panel, Readings};

use crate::{db::Server, secrets::Secrets};

/// How long the median of a signal that is sampled every tick takes to follow a change.
const SAMPLED_DELAY: Duration = Duration::from_secs(1);

/// What signals are made from.
pub(crate) struct Setting<'a> {
    pub spec: &'a BatchSpec,
    pub server: &'a Server,
    pub secrets: &'a Arc<dyn Secrets>,
    pub prometheus: &'a prometheus::Endpoints,
}

/// What is known at one tick.
struct Moment<'a> {
    /// The database's clock.
    now: Duration,
    counters: &'a Snapshot,
    /// Whether the server has online traffic; `None` while that is not known yet.
    traffic: Option<bool>,
    /// How long our own tiny transaction took.
    probe: Option<Duration>,
    /// Deadlocks so far that rolled back an online transaction and may have been our doing.
    online_victims: u64,
}

impl Moment<'_> {
    /// For a signal that means nothing without online traffic.
    fn unless_idle(&self, value: Option<f64>) -> Option<Reading> {
        if self.traffic? {
            value.map(Reading::Value)
        } else {
            Some(Reading::Idle)
        }
    }
}

/// `Ok(None)` until there is a first reading. An error says why the signal is unknown.
type Outcome = Result<Option<Reading>, String>;

/// A signal, and the guard on it.
struct Watch {
    guard: Guard,
    /// Named in the spec, so the batch is refused if it cannot be read.
    listed: bool,
    needs: Vec<Counter>,
    /// For a source whose delay is known only by running it.
    measured_delay: Option<watch::Receiver<Duration>>,
    read: Box<dyn FnMut(&Moment) -> Outcome + Send + Sync>,
}

impl Watch {
    /// A signal that is sampled every tick.
    fn new(
        name: impl Into<String>,
        unit: Unit,
        threshold: Threshold,
        read: impl FnMut(&Moment) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        let guard = Guard {
            name: name.into(),
            unit,
            threshold,
            role: Role::Sampled,
            delay: SAMPLED_DELAY,
            reading: Reading::Idle,
        };
        Self {
            guard,
            listed: false,
            needs: Vec::new(),
            measured_delay: None,
            read: Box::new(read),
        }
    }

    fn listed(self, listed: bool) -> Self {
        Self { listed, ..self }
    }

    fn needs(self, needs: impl Into<Vec<Counter>>) -> Self {
        Self {
            needs: needs.into(),
            ..self
        }
    }

    fn role(mut self, role: Role, delay: Duration) -> Self {
        (self.guard.role, self.guard.delay) = (role, delay);
        self
    }
}

/// The limits of a latency, with `built_in` if the spec gives neither.
fn latency_threshold(max: Option<Interval>, ratio: Option<f64>, built_in: Threshold) -> Threshold {
    /// A ratio that the user chose is taken at its word, down to what can be measured at all.
    const RESOLUTION: f64 = 0.000_1;
    if max.is_none() && ratio.is_none() {
        return built_in;
    }
    Threshold {
        max: max.map(|max| max.0.as_secs_f64()),
        relative: ratio.and_then(|ratio| Threshold::relative(ratio, RESOLUTION).relative),
    }
}
