//! The four curves that tell whether a batch is doing harm.

use tb_policy::{
    control::Unit,
    history::{self, LOCK_WAITS, Point},
};

pub struct Curve {
    pub title: &'static str,
    pub unit: Unit,
    /// One for each point; `None` where nothing was read.
    pub values: Vec<Option<f64>>,
    /// The signal that it draws, which may have peaks and a limit.
    pub signal: Option<&'static str>,
}

impl Curve {
    pub fn highest(&self) -> f64 {
        self.values.iter().flatten().copied().fold(0.0, f64::max)
    }
}

pub fn curves(points: &[Point]) -> [Curve; 4] {
    let curve = |title, unit, signal, value: &dyn Fn(&Point) -> Option<f64>| Curve {
        title,
        unit,
        signal,
        values: points.iter().map(value).collect(),
    };
    let (latency, title) = history::latency(points);
    let deadlocks = |point: &Point| {
        let all = point.deadlocks.online + point.deadlocks.batch + point.deadlocks.unrelated;
        (all > 0 || point.mean("deadlocks").is_some()).then(|| all as f64 / point.seconds())
    };
    [
        curve(title, Unit::Seconds, Some(latency), &|point| {
            point.mean(latency)
        }),
        curve("Rows", Unit::PerSecond, None, &|point| {
            Some(point.rows_per_second())
        }),
        curve("Deadlocks", Unit::PerSecond, None, &deadlocks),
        // The mean number of sessions that wait is the seconds waited in each second.
        curve(
            "Lock wait, s",
            Unit::PerSecond,
            Some(LOCK_WAITS),
            &|point| point.mean(LOCK_WAITS),
        ),
    ]
}
