//! What the load's transactions took.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::SqlError;

/// The transactions that were due in one second, or in several taken together.
#[derive(Clone, Debug, Default)]
pub struct Second {
    /// Of all of them, failed or not.
    pub latencies: Vec<Duration>,
    /// Chosen as the victim of a deadlock.
    pub rolled_back: u64,
    /// Failed in any other way.
    pub failed: u64,
}

impl Second {
    /// By nearest rank; zero if there were no transactions.
    pub fn quantile(&self, q: f64) -> Duration {
        nearest_rank(self.latencies.clone(), q)
    }

    pub fn p99(&self) -> Duration {
        self.quantile(0.99)
    }

    pub fn committed(&self) -> u64 {
        self.latencies.len() as u64 - self.rolled_back - self.failed
    }
}

#[derive(Clone, Debug)]
pub struct Report {
    pub seconds: Vec<Second>,
}

impl Report {
    pub fn total(&self) -> Second {
        Second {
            latencies: self
                .seconds
                .iter()
                .flat_map(|second| &second.latencies)
                .copied()
                .collect(),
            rolled_back: self.seconds.iter().map(|second| second.rolled_back).sum(),
            failed: self.seconds.iter().map(|second| second.failed).sum(),
        }
    }

    /// The median of each second's P99, which one stall of the machine does not move.
    pub fn median_p99(&self) -> Duration {
        nearest_rank(self.seconds.iter().map(Second::p99).collect(), 0.5)
    }
}

fn nearest_rank(mut values: Vec<Duration>, q: f64) -> Duration {
    values.sort_unstable();
    let rank = (values.len() as f64 * q).ceil() as usize;
    values
        .get(rank.saturating_sub(1))
        .copied()
        .unwrap_or_default()
}

pub(super) struct Record {
    seconds: Mutex<Vec<Second>>,
    latency: Histogram,
    rolled_back: Counter,
    registry: Registry,
}

impl Record {
    pub fn new() -> Self {
        let latency = Histogram::new(exponential_buckets(0.000_25, 1.25, 48)); // to about 9 s
        let rolled_back = Counter::default();
        let mut registry = Registry::default();
        registry.register(
            "task_update_seconds",
            "Latency from the scheduled time",
            latency.clone(),
        );
        registry.register(
            "task_update_rolled_back",
            "Deadlock victims",
            rolled_back.clone(),
        );
        Self {
            seconds: Mutex::default(),
            latency,
            rolled_back,
            registry,
        }
    }

    fn seconds(&self) -> MutexGuard<'_, Vec<Second>> {
        self.seconds.lock().expect("the load's record")
    }

    pub fn add(&self, due: Duration, latency: Duration, result: &Result<(), SqlError>) {
        self.latency.observe(latency.as_secs_f64());
        let (index, mut seconds) = (due.as_secs() as usize, self.seconds());
        if seconds.len() <= index {
            seconds.resize_with(index + 1, Second::default);
        }
        let second = &mut seconds[index];
        second.latencies.push(latency);
        match result {
            Ok(()) => {}
            Err(error) if error.is_deadlock() => {
                second.rolled_back += 1;
                self.rolled_back.inc();
            }
            Err(_) => second.failed += 1,
        }
    }

    pub fn second(&self, index: usize) -> Second {
        self.seconds().get(index).cloned().unwrap_or_default()
    }

    pub fn report(&self) -> Report {
        Report {
            seconds: self.seconds().clone(),
        }
    }

    pub fn metrics(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("writing to a string");
        text
    }
}
