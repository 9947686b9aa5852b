//! The operator's process: probes, leader election, and the controller while it leads.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::PathBuf,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context as _;
use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use kube::{Client, runtime::events::Reporter};
use kube_lease_manager::LeaseManagerBuilder;
use tb_engine::{
    secrets::SecretDir,
    throttle::{Endpoints, Shared},
};
use tokio::{net::TcpListener, time::timeout};

use crate::{
    api::{Cluster, ClusterSecrets},
    controller,
    job::WorkerDefaults,
    metrics::{self, Metrics},
    notify::{Receiver, Receivers},
    quota::Catalog,
    reconciler::Context,
};

const LEASE_SECONDS: u64 = 15;
const RENEW_WITH_SECONDS_LEFT: u64 = 10;

#[derive(clap::Args)]
pub struct Options {
    /// The image, pull policy, pull Secrets and resources of shard pods, in JSON.
    #[arg(long, value_parser = json::<WorkerDefaults>)]
    worker: WorkerDefaults,
    /// The chart's prometheus.endpoints, in JSON.
    #[arg(long, default_value = "{}", value_parser = json::<serde_json::Value>)]
    prometheus: serde_json::Value,
    /// The folder with the Secrets that those name, as files NAME/KEY.
    #[arg(long, default_value = "/etc/throttled-batch/prometheus")]
    prometheus_secrets: PathBuf,
    /// The chart's notifications.receivers, in JSON. Their Secrets are in the operator's own namespace.
    #[arg(long, default_value = "{}", value_parser = json::<BTreeMap<String, Receiver>>)]
    receivers: BTreeMap<String, Receiver>,
    /// Serve only this namespace. Quotas, which span namespaces, then do not apply.
    #[arg(long)]
    watch_namespace: Option<String>,
    /// The Lease, in the operator's own namespace, that elects the leader.
    #[arg(long, default_value = "throttled-batch")]
    lease: String,
    /// This replica's name.
    #[arg(long, env = "POD_NAME")]
    identity: String,
    /// Where to serve /healthz, /readyz and /metrics.
    #[arg(long, default_value = "0.0.0.0:8080")]
    listen: SocketAddr,
}

fn json<T: serde::de::DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}

pub async fn run(options: Options, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let secrets = Arc::new(SecretDir(options.prometheus_secrets));
    let prometheus = Endpoints::parse(options.prometheus, secrets).map_err(anyhow::Error::msg)?;
    let metrics = Arc::new(Metrics::default());
    let ready = serve_probes(options.listen, metrics.clone()).await?;
    let client = Client::try_default()
        .await
        .context("cannot find the cluster")?;
    let election = LeaseManagerBuilder::new(client.clone(), &options.lease)
        .with_namespace(client.default_namespace())
        .with_identity(&options.identity)
        .with_duration(LEASE_SECONDS)
        .with_grace(RENEW_WITH_SECONDS_LEFT);
    let election = election
        .build()
        .await
        .context("cannot read or create the leader's Lease")?;
    let (mut leading, election) = election.watch().await;
    // A standby is ready too, or a rollout would wait for it for ever.
    ready.store(true, Ordering::Relaxed);

    let mut stop = pin!(stop);
    let elected = tokio::select! {
        () = &mut stop => false,
        elected = leading.wait_for(|leads| *leads) => elected.is_ok(),
    };
    if elected {
        tracing::info!("leading");
        let reporter = Reporter {
            controller: "throttledbatch.io/operator".into(),
            instance: Some(options.identity),
        };
        let namespace = client.default_namespace().into();
        let cluster = Cluster::new(client);
        let secrets = Arc::new(ClusterSecrets {
            cluster: cluster.clone(),
            namespace,
        });
        metrics.leading.store(true, Ordering::Relaxed);
        let context = Arc::new(Context {
            metrics,
            receivers: Arc::new(Receivers::new(options.receivers, secrets)?),
            reporter,
            quotas: options
                .watch_namespace
                .is_none()
                .then(|| Catalog::new(cluster.clone())),
            cluster,
            shared: Arc::new(Shared::new(prometheus)),
            worker: options.worker,
        });
        let keep_quota_status = async {
            match &context.quotas {
                Some(catalog) => catalog.keep_status(&context.shared.quotas).await,
                None => std::future::pending().await,
            }
        };
        let stop_leading = async {
            tokio::select! {
                () = keep_quota_status => {}
                () = stop => tracing::info!("stopping"),
                _ = leading.wait_for(|leads| !leads) => tracing::warn!("no longer the leader; restarting"),
            }
        };
        controller::run(context.clone(), options.watch_namespace, stop_leading).await;
    }
    // This hands the Lease over at once.
    drop(leading);
    let _ = timeout(Duration::from_secs(3), election).await;
    Ok(())
}

async fn serve_probes(
    address: SocketAddr,
    metrics: Arc<Metrics>,
) -> anyhow::Result<Arc<AtomicBool>> {
    let ready = Arc::new(AtomicBool::new(false));
    let is_ready = ready.clone();
    let readiness = async move || match is_ready.load(Ordering::Relaxed) {
        true => StatusCode::OK,
        false => StatusCode::SERVICE_UNAVAILABLE,
    };
    let routes = Router::new()
        .route("/healthz", get(async || StatusCode::OK))
        .route(
            "/metrics",
            get(async move || ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics.render())),
        )
        .route("/readyz", get(readiness));
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}"))?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(ready)
}
