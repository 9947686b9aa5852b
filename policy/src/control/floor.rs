//! A level close to a fixed limit that a signal keeps whatever the rate. Slowing down for it would
//! help nobody.

use std::time::Duration;

/// A reading that has not changed at all for this many delays is not following anything.
const STEADY_DELAYS: u32 = 10;
/// Nor is one that a rate this many times lower has not eased.
const FUTILE_CUT: f64 = 3.0;
/// Below this share of the limit, the ordinary measure of pressure leaves room enough.
const CLOSE: f64 = 0.8;

#[derive(Clone, Debug, Default)]
pub(super) struct Floor {
    level: Option<f64>,
    /// The latest reading, and since when it has been just that.
    steady: Option<(f64, Duration)>,
    /// The rate at which the present series of trims began.
    trimmed_from: Option<f64>,
}

impl Floor {
    pub fn observe(&mut self, now: Duration, value: f64, delay: Duration) {
        self.steady.take_if(|(steady, _)| *steady != value);
        let (_, since) = *self.steady.get_or_insert((value, now));
        if now >= since + delay * STEADY_DELAYS {
            self.level = Some(value);
        }
    }

    /// The signal reads `value` with every batch still.
    pub fn rests_at(&mut self, value: f64) {
        self.level = Some(value);
    }

    /// The rate is being trimmed from `rate`, or is not, for a reading of `value`.
    pub fn trimmed(&mut self, rate: Option<f64>, value: f64) {
        self.trimmed_from = rate.map(|rate| self.trimmed_from.unwrap_or(rate));
        if rate
            .zip(self.trimmed_from)
            .is_some_and(|(rate, from)| rate <= (from / FUTILE_CUT).max(1.0))
        {
            self.level = Some(value);
        }
    }

    /// Whether a mean of `value`, give or take `error`, is no more than the floor.
    pub fn explains(&mut self, value: f64, error: f64, max: f64) -> bool {
        let close = max - (1.0 - CLOSE) * max.abs()..=max;
        self.level
            .take_if(|level| !close.contains(level) || value < *level - 0.1 * max.abs());
        self.level
            .is_some_and(|level| value <= max.min(level + 0.02 * max.abs() + 2.0 * error))
    }
}
