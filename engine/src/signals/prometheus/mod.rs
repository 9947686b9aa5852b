//! PromQL as a source of readings.

mod endpoint;
mod reply;

use std::{sync::Arc, time::Duration};

use tb_crd::PrometheusQuery;
use tb_policy::control::{Reading, Role, Threshold, Unit};

use endpoint::Endpoint;
pub use endpoint::Endpoints;

use super::{
    Moment, Setting, Watch,
    background::{Background, Source},
};
use crate::Result;

/// For a query with no range: Prometheus's customary scrape interval.
const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
const LONGEST_DELAY: Duration = Duration::from_secs(600);

pub(super) struct Query {
    endpoint: Arc<Endpoint>,
    client: Option<reqwest::Client>,
    text: String,
    delay: Duration,
    /// Picks the worse of two series.
    worst: fn(f64, f64) -> f64,
}

impl Query {
    pub fn new(
        setting: &Setting,
        spec: &PrometheusQuery,
        worst: fn(f64, f64) -> f64,
    ) -> Result<Self> {
        let delay = spec
            .delay
            .map_or_else(|| delay_of(&spec.query), |delay| delay.0);
        Ok(Self {
            endpoint: setting.prometheus.find(spec.endpoint.as_deref())?,
            client: None,
            text: spec.query.clone(),
            delay: delay.clamp(Duration::from_secs(1), LONGEST_DELAY),
            worst,
        })
    }
}

impl Source for Query {
    async fn sample(&mut self) -> Result<f64, String> {
        // Built anew after a failure, which may have been a CA that has since rotated.
        let client = match self.client.take() {
            Some(client) => client,
            None => self.endpoint.client().await?,
        };
        let (status, body) = self.endpoint.ask(&client, &self.text).await?;
        self.client = Some(client);
        let values = reply::values(status, &body)?;
        values
            .into_iter()
            .reduce(self.worst)
            .ok_or_else(|| "Prometheus returned no series".into())
    }

    fn rest(&self, _: Duration) -> Duration {
        (self.delay / 20).clamp(Duration::from_millis(500), Duration::from_secs(5))
    }
}

pub(super) fn watch(
    setting: &Setting,
    name: &str,
    spec: &PrometheusQuery,
    unit: Unit,
    threshold: Threshold,
    reading: fn(f64) -> Reading,
) -> Result<Watch> {
    let query = Query::new(setting, spec, f64::max)?;
    let delay = query.delay;
    let mut source = Background::new(query);
    let read = move |_: &Moment| Ok(source.latest()?.map(|sample| reading(sample.value)));
    Ok(Watch::new(name, unit, threshold, read)
        .role(Role::Averaged, delay)
        .listed(true))
}

/// The longest range in a query, and a quarter more: a range usually spans four scrapes.
fn delay_of(query: &str) -> Duration {
    let ranges = query.split('[').skip(1).filter_map(|rest| {
        let range: tb_crd::Interval = rest.split([']', ':']).next()?.trim().parse().ok()?;
        Some(range.0.min(LONGEST_DELAY))
    });
    ranges.max().map_or(SCRAPE_INTERVAL, |range| range * 5 / 4)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_follows_the_longest_range() {
        let seconds = |query| delay_of(query).as_secs();
        assert_eq!(seconds("rate(a[20s]) / rate(b{c=~'[0-9]'}[1m])"), 75);
        assert_eq!(seconds("max_over_time(a[2m:10s])"), 150);
        assert_eq!(seconds("up"), 15);
    }
}
