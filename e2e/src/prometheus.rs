//! The shared Prometheus, or a private one that a test may stop.

use std::{fs, net::SocketAddr, path::PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Process, free_address, process::scratch_dir, script, session::runtime, setting, unique_name,
};

pub struct Prometheus {
    pub url: String,
    targets: PathBuf,
    private: Option<Private>,
}

struct Private {
    process: Option<Process>,
    address: SocketAddr,
    dir: TempDir,
}

/// Is scraped until dropped.
pub struct ScrapeTarget {
    /// The value of the `test` label on its series.
    pub label: String,
    file: PathBuf,
}

impl Prometheus {
    pub fn shared() -> Self {
        Self {
            url: setting("PROMETHEUS_URL"),
            targets: setting("PROMETHEUS_TARGETS").into(),
            private: None,
        }
    }

    pub fn private() -> Self {
        Self::private_at(free_address())
    }

    /// For an address that the operator's Helm values already name.
    pub fn private_at(address: SocketAddr) -> Self {
        let dir = scratch_dir();
        let mut prometheus = Self {
            url: format!("http://{address}"),
            targets: dir.path().join("targets"),
            private: Some(Private {
                process: None,
                address,
                dir,
            }),
        };
        prometheus.start();
        prometheus
    }

    pub fn stop(&mut self) {
        self.private.as_mut().expect("a private Prometheus").process = None;
    }

    pub fn start(&mut self) {
        let Private { address, dir, .. } = self.private.as_ref().expect("a private Prometheus");
        let process = Process::spawn(
            script("prometheus.sh")
                .arg(dir.path())
                .args([address.ip().to_string(), address.port().to_string()]),
        );
        process.await_ready(|| self.value("vector(1)").is_some());
        self.private.as_mut().expect("a private Prometheus").process = Some(process);
    }

    /// Scrapes `address` each second, from about five seconds on.
    pub fn scrape(&self, address: SocketAddr) -> ScrapeTarget {
        let label = unique_name("t");
        let file = self.targets.join(format!("{label}.json"));
        let target = json!([{"targets": [address.to_string()], "labels": {"test": label}}]);
        fs::write(&file, target.to_string()).expect("a target file");
        ScrapeTarget { label, file }
    }

    /// The value of the query's first series, if it has one.
    pub fn value(&self, query: &str) -> Option<f64> {
        #[expect(deprecated, reason = "reqwest wants a provider even for plain HTTP")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let body = runtime().block_on(async {
            let client = reqwest::Client::builder().no_proxy().build()?;
            let request = client
                .get(format!("{}/api/v1/query", self.url))
                .query(&[("query", query)]);
            request.send().await?.text().await
        });
        let reply: Value = serde_json::from_str(&body.ok()?).ok()?;
        reply["data"]["result"][0]["value"][1]
            .as_str()?
            .parse()
            .ok()
    }
}

impl Drop for ScrapeTarget {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.file);
    }
}
