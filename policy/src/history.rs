//! A run's history: a bounded list of points that grow coarser with age and keep their totals.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tb_crd::{BatchStatus, Deadlocks, Phase};

use crate::control::Unit;

pub const MOST_POINTS: usize = 720;
const POINTS_AFTER_THINNING: usize = 540;
/// The newest points are never merged, so that a live view stays sharp.
pub const SHARP_POINTS: usize = 120;
/// Nothing is claimed about a longer time between two looks.
const LONGEST_LOOK_SECONDS: f64 = 30.0;

pub const ONLINE_P99: &str = "onlineP99";
pub const PROBE_LATENCY: &str = "probeLatency";
pub const LOCK_WAITS: &str = "lockWaits";
/// What limits a batch during a timed hold.
pub const HOLD: &str = "Hold";

/// A stretch of a run. It is stored as JSON, so its names are part of the state's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub from: Timestamp,
    pub until: Timestamp,
    /// How many rollovers came before it.
    pub window: u32,
    pub rows: u64,
    /// The run's totals at its end.
    pub rows_done: u64,
    pub ranges_done: u64,
    /// Seconds under each limit.
    pub limits: BTreeMap<String, f64>,
    pub paused_seconds: f64,
    pub signals: BTreeMap<String, Level>,
    pub deadlocks: Deadlocks,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Level {
    pub mean: f64,
    pub peak: f64,
    pub limit: Option<f64>,
}

/// A batch at one moment.
#[derive(Clone, Debug)]
pub struct Look {
    pub at: Timestamp,
    pub status: BatchStatus,
    pub ranges_done: u64,
}

impl Point {
    /// `None` unless signals were being read at the first look.
    pub fn between(before: &Look, after: &Look) -> Option<Self> {
        let seconds = after.at.duration_since(before.at).as_secs_f64();
        let (old, new) = (&before.status, &after.status);
        let throttle = old
            .throttle
            .as_ref()
            .filter(|_| seconds > 0.0 && seconds < LONGEST_LOOK_SECONDS)?;
        let latest = new.throttle.as_ref().unwrap_or(throttle);
        let signals = latest.signals.iter().filter_map(|signal| {
            let mean = signal.value.filter(|value| value.is_finite())?;
            Some((
                signal.name.clone(),
                Level {
                    mean,
                    peak: mean,
                    limit: signal.limit,
                },
            ))
        });
        let is_paused = old.phase == Phase::Paused;
        let limit = format!(
            "{}{}",
            throttle.limited_by,
            if is_paused { " (paused)" } else { "" }
        );
        Some(Self {
            from: before.at,
            until: after.at,
            window: old.rollovers,
            rows: new
                .progress
                .rows_done
                .saturating_sub(old.progress.rows_done),
            rows_done: new.progress.rows_done,
            ranges_done: after.ranges_done,
            limits: BTreeMap::from([(limit, seconds)]),
            paused_seconds: if is_paused { seconds } else { 0.0 },
            signals: signals.collect(),
            deadlocks: by_victim(latest.deadlocks, throttle.deadlocks, u64::saturating_sub),
        })
    }

    /// The time that it accounts for, which leaves out any gap within it.
    pub fn seconds(&self) -> f64 {
        self.limits.values().sum()
    }

    pub fn held_seconds(&self) -> f64 {
        self.limits.get(HOLD).copied().unwrap_or(0.0)
    }

    pub fn mean(&self, signal: &str) -> Option<f64> {
        self.signals.get(signal).map(|level| level.mean)
    }

    pub fn rows_per_second(&self) -> f64 {
        self.rows as f64 / self.seconds()
    }

    pub fn absorb(&mut self, later: &Self) {
        let weight = later.seconds() / (self.seconds() + later.seconds());
        for (name, new) in &later.signals {
            let level = self.signals.entry(name.clone()).or_insert(*new);
            level.mean += (new.mean - level.mean) * weight;
            (level.peak, level.limit) = (level.peak.max(new.peak), new.limit);
        }
        for (limit, seconds) in &later.limits {
            *self.limits.entry(limit.clone()).or_default() += seconds;
        }
        self.rows += later.rows;
        self.paused_seconds += later.paused_seconds;
        self.deadlocks = by_victim(self.deadlocks, later.deadlocks, u64::saturating_add);
        (self.until, self.rows_done, self.ranges_done) =
            (later.until, later.rows_done, later.ranges_done);
    }
}

fn by_victim(a: Deadlocks, b: Deadlocks, combine: fn(u64, u64) -> u64) -> Deadlocks {
    Deadlocks {
        online: combine(a.online, b.online),
        batch: combine(a.batch, b.batch),
        unrelated: combine(a.unrelated, b.unrelated),
    }
}

/// All of them as one.
pub fn total(points: &[Point]) -> Option<Point> {
    let mut total = points.first()?.clone();
    points[1..].iter().for_each(|point| total.absorb(point));
    Some(total)
}

/// Makes room by merging the neighbours that together are shortest, those of two windows last.
pub fn thin(points: &mut Vec<Point>) {
    while points.len() > POINTS_AFTER_THINNING {
        let cost = |&at: &usize| {
            let (a, b) = (&points[at - 1], &points[at]);
            (a.window != b.window, b.until.duration_since(a.from))
        };
        let at = (1..points.len() - SHARP_POINTS)
            .min_by_key(cost)
            .unwrap_or(1);
        let later = points.remove(at);
        points[at - 1].absorb(&later);
    }
}

/// The signal that stands for online latency in these points, and its name for people.
pub fn latency(points: &[Point]) -> (&'static str, &'static str) {
    let has = |signal| points.iter().any(|point| point.mean(signal).is_some());
    match has(PROBE_LATENCY) && !has(ONLINE_P99) {
        true => (PROBE_LATENCY, "Probe latency"),
        false => (ONLINE_P99, "Online P99"),
    }
}

pub fn unit(signal: &str) -> Unit {
    match signal {
        ONLINE_P99 | PROBE_LATENCY | "replicaLag" => Unit::Seconds,
        "redoBytesPerSecond" => Unit::BytesPerSecond,
        "deadlocks" | "pageSplitsPerSecond" | "diskReadsPerSecond" => Unit::PerSecond,
        _ => Unit::Count,
    }
}

pub fn median<'a>(points: impl IntoIterator<Item = &'a Point>, signal: &str) -> Option<f64> {
    let mut values: Vec<f64> = points
        .into_iter()
        .filter_map(|point| point.mean(signal))
        .collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

/// The three signs that the server cannot keep up with writes, each with the least rise that counts.
pub const WRITE_STRAIN: [(&str, &str, f64); 3] = [
    ("historyListLength", "history list", 300.0),
    ("pageSplitsPerSecond", "page splits", 10.0),
    ("redoBytesPerSecond", "redo", 1e6),
];

/// Their levels at the start and later, if all three doubled in the same eighth of the run.
pub fn write_strain(points: &[Point]) -> Option<[(f64, f64); 3]> {
    let mut parts = points.chunks(points.len().div_ceil(8).max(1));
    let first = parts.next()?;
    parts.find_map(|part| {
        let [a, b, c] = WRITE_STRAIN.map(|(signal, _, least)| {
            let (before, after) = (median(first, signal)?, median(part, signal)?);
            (after >= 2.0 * before && after >= before + least).then_some((before, after))
        });
        Some([a?, b?, c?])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(second: i64, levels: [f64; 3]) -> Point {
        let level = |((signal, ..), mean): ((&str, &str, f64), f64)| {
            (
                signal.into(),
                Level {
                    mean,
                    peak: mean,
                    limit: None,
                },
            )
        };
        Point {
            from: Timestamp::from_second(second).unwrap(),
            until: Timestamp::from_second(second + 2).unwrap(),
            window: (second / 2000) as u32,
            rows: 10,
            limits: BTreeMap::from([("Budget".into(), 2.0)]),
            signals: WRITE_STRAIN.into_iter().zip(levels).map(level).collect(),
            ..Point::default()
        }
    }

    #[test]
    fn a_long_history_stays_bounded_and_keeps_its_totals_and_peaks() {
        let mut points = Vec::new();
        for step in 0..5000 {
            points.push(point(step * 2, [if step == 7 { 99.0 } else { 1.0 }; 3]));
            if points.len() >= MOST_POINTS {
                thin(&mut points);
            }
        }
        assert!(points.len() < MOST_POINTS);
        for window in points.chunk_by(|a, b| a.window == b.window) {
            let window = total(window).unwrap();
            assert_eq!((window.rows, window.seconds()), (10_000, 2000.0));
        }
        assert_eq!(
            total(&points).unwrap().signals["historyListLength"].peak,
            99.0
        );
    }

    #[test]
    fn strain_is_named_only_when_all_three_signs_worsen_together() {
        let run = |later: [f64; 3]| {
            let levels = |step| {
                if step < 40 {
                    [120.0, 40.0, 28e6]
                } else {
                    later
                }
            };
            write_strain(
                &(0..80)
                    .map(|step| point(step * 2, levels(step)))
                    .collect::<Vec<_>>(),
            )
        };
        assert_eq!(run([1400.0, 320.0, 91e6]).unwrap()[0], (120.0, 1400.0));
        assert_eq!(run([130.0, 320.0, 91e6]), None);
        assert_eq!(run([1400.0, 45.0, 91e6]), None);
    }
}
