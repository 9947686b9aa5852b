//! One batch, from a file or a cluster, with the way to its database.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use tb_crd::{BatchStatus, ThrottledBatch};
use tb_engine::{
    admin::{self, Onlooker},
    secrets::Secrets,
};
use tb_policy::history::{Look, Point, SHARP_POINTS};
use tokio::time::timeout;

use crate::{
    Common, Target,
    cluster::{Cluster, Found},
    exit::{Outcome, refused},
    local::{self, LocalBatch},
};

pub struct Subject {
    pub batch: LocalBatch,
    /// Unless it came from a file.
    pub cluster: Option<Cluster>,
    file: Option<String>,
}

impl Subject {
    pub async fn find(target: &Target, common: &Common) -> Outcome<Self> {
        if let Some(path) = &target.filename {
            let batch = local::load(path, &target.names, &target.file, common)?;
            return Ok(Self {
                batch,
                cluster: None,
                file: Some(path.display().to_string()),
            });
        }
        if target.names.len() != 1 {
            return Err(refused("this takes one batch: give its NAME, or -f FILE"));
        }
        let cluster = Cluster::connect(common).await?;
        let found = cluster
            .find(&target.names, &target.selection)
            .await?
            .remove(0);
        let (client, namespace) = (&cluster.client, &found.namespace);
        let batch = Api::<ThrottledBatch>::namespaced(client.clone(), namespace)
            .get(&found.name)
            .await?;
        let secrets = Arc::new(ClusterSecrets(Api::namespaced(client.clone(), namespace)));
        let batch = local::with_secrets(
            batch,
            found.namespace,
            Default::default(),
            Some(secrets),
            &target.file,
        );
        Ok(Self {
            batch,
            cluster: Some(cluster),
            file: None,
        })
    }

    pub async fn status(&self) -> Outcome<Found> {
        let LocalBatch { id, spec, secrets } = &self.batch;
        Ok(match &self.cluster {
            Some(cluster) => cluster.batches(&id.namespace).get(&id.name).await?.into(),
            None => Found {
                namespace: id.namespace.clone(),
                name: id.name.clone(),
                file: self.file.clone(),
                status: admin::status(id, spec, secrets.clone()).await?,
            },
        })
    }

    pub fn onlooker(&self) -> Onlooker {
        Onlooker::new(&self.batch.id, &self.batch.spec, self.batch.secrets.clone())
    }
}

struct ClusterSecrets(Api<Secret>);

impl Secrets for ClusterSecrets {
    fn get<'a>(&'a self, name: &'a str, key: &'a str) -> BoxFuture<'a, Result<String, String>> {
        Box::pin(async move {
            let secret = self.0.get(name).await.map_err(|error| {
                format!("cannot read Secret {name} ({error}); give DATABASE_URL or --secret-dir in its place")
            })?;
            let value = secret.data.unwrap_or_default().remove(key);
            value
                .and_then(|value| String::from_utf8(value.0).ok())
                .ok_or_else(|| format!("Secret {name} has no text under key {key}"))
        })
    }
}

/// A batch's latest points: from its database or, if that is out of reach, from its statuses.
pub struct Feed {
    pub subject: Subject,
    pub points: Vec<Point>,
    onlooker: Option<Onlooker>,
    last: Option<Look>,
}

impl Feed {
    pub fn new(subject: Subject) -> Self {
        Self {
            onlooker: Some(subject.onlooker()),
            subject,
            points: Vec::new(),
            last: None,
        }
    }

    pub fn is_coarse(&self) -> bool {
        self.onlooker.is_none()
    }

    pub async fn poll(&mut self) -> Outcome<Found> {
        const PATIENCE: Duration = Duration::from_secs(3);
        let found = self.subject.status().await?;
        let run_id = found.status.run.as_ref().map_or("", |run| &run.id);
        if let Some(onlooker) = &mut self.onlooker {
            match timeout(PATIENCE, onlooker.history(run_id, SHARP_POINTS)).await {
                Ok(Ok(points)) => self.points = points,
                _ if self.subject.cluster.is_some() => self.onlooker = None,
                _ => {}
            }
        }
        if self.is_coarse() {
            self.observe(&found.status);
        }
        Ok(found)
    }

    fn observe(&mut self, status: &BatchStatus) {
        if self
            .last
            .as_ref()
            .is_some_and(|last| last.status == *status)
        {
            return;
        }
        let look = Look {
            at: Timestamp::now(),
            status: status.clone(),
            ranges_done: 0,
        };
        // The first status was already old when it was seen, so its rows took longer than they seem to.
        let point = self
            .last
            .as_ref()
            .and_then(|last| Point::between(last, &look));
        self.points.extend(point.map(|point| Point {
            rows: (status.progress.rows_per_second as f64 * point.seconds()) as u64,
            ..point
        }));
        self.points
            .drain(..self.points.len().saturating_sub(SHARP_POINTS));
        self.last = Some(look);
    }
}
