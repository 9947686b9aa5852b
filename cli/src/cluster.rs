//! Finds the cluster, and batches in it, as kubectl does.

use std::{path::PathBuf, time::Duration};

use kube::{
    Api, Client, Config,
    api::ListParams,
    config::{KubeConfigOptions, Kubeconfig},
    core::{ApiResource, DynamicObject},
};
use tb_crd::{BatchStatus, Interval, ThrottledBatch};

use crate::{
    Common,
    exit::{Outcome, refused},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The kubeconfig file.
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use.
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig's cluster to use.
    #[arg(long, global = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig's user to use.
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,
    /// The address of the API server.
    #[arg(short, long, global = true, value_name = "URL")]
    server: Option<String>,
    /// A user to impersonate.
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate; may be repeated.
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// How long to wait for one request; 0s waits for ever.
    #[arg(long, global = true, value_name = "TIME", default_value = "30s")]
    request_timeout: Interval,
}

#[derive(clap::Args)]
pub struct Selection {
    /// Pick batches by label.
    #[arg(short = 'l', long, value_name = "LABELS", conflicts_with = "names", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub selector: Option<String>,
    /// Pick every batch in the namespace.
    #[arg(long, conflicts_with_all = ["names", "selector"])]
    pub all: bool,
    /// Look in every namespace.
    #[arg(short = 'A', long, conflicts_with = "names")]
    all_namespaces: bool,
}

/// A batch as the cluster has it. Its spec is left unread, so that a broken one can still be killed.
pub struct Found {
    pub namespace: String,
    pub name: String,
    /// Its manifest, for one with no cluster.
    pub file: Option<String>,
    pub status: BatchStatus,
}

impl From<DynamicObject> for Found {
    fn from(mut batch: DynamicObject) -> Self {
        Self {
            namespace: batch.metadata.namespace.unwrap_or_default(),
            name: batch.metadata.name.unwrap_or_default(),
            file: None,
            status: serde_json::from_value(batch.data["status"].take()).unwrap_or_default(),
        }
    }
}

pub struct Cluster {
    pub client: Client,
    namespace: String,
}

impl Cluster {
    pub async fn connect(common: &Common) -> Outcome<Self> {
        let config = common.cluster.config().await.map_err(|error| {
            refused(format!(
                "cannot find the cluster: {error}. For a batch with no cluster, give -f FILE."
            ))
        })?;
        Ok(Self {
            namespace: common
                .namespace
                .clone()
                .unwrap_or(config.default_namespace.clone()),
            client: config.try_into()?,
        })
    }

    pub fn batches(&self, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &resource())
    }

    /// With no names, all that `selection` picks.
    pub async fn find(&self, names: &[String], selection: &Selection) -> Outcome<Vec<Found>> {
        let batches = match selection.all_namespaces {
            true => Api::all_with(self.client.clone(), &resource()),
            false => self.batches(&self.namespace),
        };
        let mut found = Vec::new();
        for name in names {
            let name = name
                .split_once('/')
                .map_or(name.as_str(), |(_kind, name)| name);
            let missing = || {
                refused(format!(
                    "there is no ThrottledBatch {name} in namespace {}",
                    self.namespace
                ))
            };
            found.push(batches.get_opt(name).await?.ok_or_else(missing)?);
        }
        if names.is_empty() {
            let labels = ListParams::default().labels(selection.selector.as_deref().unwrap_or(""));
            found = batches.list(&labels).await?.items;
        }
        Ok(found.into_iter().map(Found::from).collect())
    }
}

fn resource() -> ApiResource {
    ApiResource::erase::<ThrottledBatch>(&())
}

impl ClusterFlags {
    async fn config(&self) -> anyhow::Result<Config> {
        let choice = KubeConfigOptions {
            context: self.context.clone(),
            cluster: self.cluster.clone(),
            user: self.user.clone(),
        };
        let mut config = match &self.kubeconfig {
            Some(path) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &choice).await?
            }
            None if self.context.is_none() && self.cluster.is_none() && self.user.is_none() => {
                Config::infer().await?
            }
            None => Config::from_kubeconfig(&choice).await?,
        };
        if let Some(server) = &self.server {
            config.cluster_url = server.parse()?;
        }
        if self.as_user.is_some() || !self.as_group.is_empty() {
            config.auth_info.impersonate = self.as_user.clone();
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        let timeout = Some(self.request_timeout.0).filter(|timeout| *timeout != Duration::ZERO);
        (config.connect_timeout, config.read_timeout) = (timeout, timeout);
        Ok(config)
    }
}
