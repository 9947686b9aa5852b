//! What the law is told about each guard.

use std::time::Duration;

/// One guard and its latest reading.
#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    /// Identifies the guard from tick to tick, and names it in `status`.
    pub name: String,
    pub unit: Unit,
    pub threshold: Threshold,
    pub role: Role,
    /// How long a change of rate takes to show fully in the reading.
    pub delay: Duration,
    pub reading: Reading,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Value(f64),
    /// There is no online traffic to harm.
    Idle,
    /// Unreadable, and why. Never taken for healthy.
    Unknown(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Steers the rate. Each reading is already an average, and is believed as it stands.
    Averaged,
    /// Steers the rate. Each reading covers one tick, so no single one is believed.
    Sampled,
    /// Stop or go. For a backlog, whose size says little about the present rate.
    Gate,
}

/// With both parts, the lower applies. With neither, the signal is only measured.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Threshold {
    pub max: Option<f64>,
    pub relative: Option<Relative>,
}

/// `ratio` times the baseline, but at least `noise_floor` above it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Relative {
    pub ratio: f64,
    pub noise_floor: f64,
}

impl Threshold {
    pub fn max(max: f64) -> Self {
        Self {
            max: Some(max),
            relative: None,
        }
    }

    pub fn relative(ratio: f64, noise_floor: f64) -> Self {
        Self {
            max: None,
            relative: Some(Relative { ratio, noise_floor }),
        }
    }

    pub(super) fn limit(&self, baseline: Option<f64>) -> Option<f64> {
        let relative = self.relative.zip(baseline);
        let relative = relative.map(|(r, base)| (base * r.ratio).max(base + r.noise_floor));
        self.max.into_iter().chain(relative).reduce(f64::min)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Count,
    PerSecond,
    BytesPerSecond,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Seconds if value < 1.0 => format!("{}ms", rounded(value * 1e3)),
            Self::Seconds => format!("{}s", rounded(value)),
            Self::Count => rounded(value),
            Self::PerSecond => format!("{}/s", rounded(value)),
            Self::BytesPerSecond => format!("{}MB/s", rounded(value / 1e6)),
        }
    }
}

/// Three significant digits, or the whole number if that is longer.
fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 9.0);
    let scale = 10f64.powf(decimals);
    ((value * scale).round() / scale).to_string()
}

/// A reading beside the limit that it was judged by.
#[derive(Clone, Debug, PartialEq)]
pub struct Evidence {
    pub guard: String,
    pub unit: Unit,
    pub value: f64,
    pub limit: f64,
}

impl std::fmt::Display for Evidence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (value, limit) = (self.unit.show(self.value), self.unit.show(self.limit));
        write!(f, "{} is {value} against a limit of {limit}", self.guard)
    }
}
