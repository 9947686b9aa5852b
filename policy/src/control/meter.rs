//! Turns counters into rates.

use std::collections::VecDeque;
use std::time::Duration;

/// The growth per second of a counter over a sliding window.
#[derive(Clone, Debug)]
pub struct Meter {
    window: Duration,
    points: VecDeque<(Duration, f64)>,
}

impl Meter {
    pub fn new(window: Duration) -> Self {
        Self {
            window,
            points: VecDeque::new(),
        }
    }

    /// `None` for the first point, and after the counter was reset.
    pub fn rate(&mut self, now: Duration, total: f64) -> Option<f64> {
        if self.points.back().is_some_and(|&(_, last)| total < last) {
            self.points.clear();
        }
        while self
            .points
            .get(1)
            .is_some_and(|&(at, _)| at + self.window <= now)
        {
            self.points.pop_front();
        }
        self.points.push_back((now, total));
        let &(then, before) = self.points.front()?;
        (now > then).then(|| (total - before) / (now - then).as_secs_f64())
    }
}

/// What the batch did with its grant over the last second or so, all in means per second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub granted: f64,
    pub used: f64,
    /// How many chunk transactions were open at once.
    pub concurrency: f64,
}

impl Usage {
    /// Whether a higher rate would be used.
    pub fn hungry(&self) -> bool {
        self.granted > 0.0 && self.used >= 0.7 * self.granted
    }
}
