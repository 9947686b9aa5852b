//! Samples a source that may be slow, so that no tick waits for it.

use std::{future::Future, time::Duration};

use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

/// The longest that one sample may take.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

pub(super) trait Source: Send + 'static {
    fn sample(&mut self) -> impl Future<Output = Result<f64, String>> + Send;

    /// The rest after a sample that took this long.
    fn rest(&self, took: Duration) -> Duration;
}

pub(super) struct Sample {
    pub value: f64,
    pub age: Duration,
}

#[derive(Clone)]
struct Latest {
    result: Result<f64, String>,
    at: Instant,
    rest: Duration,
}

/// Starts with the first call of [`Self::latest`], and ends when dropped.
pub(super) struct Background<S> {
    source: std::sync::Mutex<Option<S>>,
    running: Option<(JoinHandle<()>, watch::Receiver<Option<Latest>>)>,
}

impl<S: Source> Background<S> {
    pub fn new(source: S) -> Self {
        Self {
            source: Some(source).into(),
            running: None,
        }
    }

    /// `Ok(None)` until the first sample is in.
    pub fn latest(&mut self) -> Result<Option<Sample>, String> {
        if let Some(source) = self.source.get_mut().ok().and_then(Option::take) {
            let (sender, receiver) = watch::channel(None);
            self.running = Some((tokio::spawn(keep_sampling(source, sender)), receiver));
        }
        let latest = self
            .running
            .as_ref()
            .and_then(|(_, latest)| latest.borrow().clone());
        let Some(Latest { result, at, rest }) = latest else {
            return Ok(None);
        };
        let age = at.elapsed();
        if age > rest + PATIENCE * 2 {
            return Err(format!("its last reading is {} s old", age.as_secs()));
        }
        Ok(Some(Sample {
            value: result?,
            age,
        }))
    }
}

impl<S> Drop for Background<S> {
    fn drop(&mut self) {
        if let Some((task, _)) = &self.running {
            task.abort();
        }
    }
}

async fn keep_sampling(mut source: impl Source, sender: watch::Sender<Option<Latest>>) {
    loop {
        let start = Instant::now();
        // A source has `PATIENCE` to give up by itself, which lets it end what it began.
        let result = timeout(PATIENCE + Duration::from_secs(2), source.sample()).await;
        let result =
            result.unwrap_or_else(|_| Err(format!("no answer in {} s", PATIENCE.as_secs())));
        let rest = source.rest(start.elapsed());
        sender.send_replace(Some(Latest {
            result,
            at: Instant::now(),
            rest,
        }));
        sleep(rest).await;
    }
}
