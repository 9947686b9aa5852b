//! Finds the quotas that select each batch, and writes their status.
//!
//! Like a batch itself, quotas are read afresh and never from a watch: no grant is given on an old
//! reading, which might hide a freeze.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, Patch, PatchParams},
    core::{DeserializeGuard, Selector, SelectorExt},
};
use serde_json::json;
use tb_crd::{BatchQuota, QuotaStatus, ThrottledBatch};
use tb_engine::throttle::{Quota, Quotas};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use crate::api::{ApiError, Cluster};

const FRESH: Duration = Duration::from_secs(1);
const STATUS_EVERY: Duration = Duration::from_secs(2);

type Labels = BTreeMap<String, String>;

pub struct Catalog {
    cluster: Cluster,
    reading: Mutex<Option<Reading>>,
}

struct Reading {
    at: Instant,
    entries: Vec<Entry>,
    /// The labels of those namespaces that were asked about.
    namespaces: BTreeMap<String, Labels>,
}

#[derive(Clone)]
struct Entry {
    quota: Arc<Quota>,
    namespaces: Selector,
    batches: Selector,
    generation: i64,
    status: Option<QuotaStatus>,
}

impl Entry {
    /// A selector that cannot be understood selects everything, so that a slip fails closed.
    fn new(found: DeserializeGuard<BatchQuota>) -> Self {
        let name = found.meta().name.clone().unwrap_or_default();
        let generation = found.meta().generation.unwrap_or_default();
        let (spec, status, mut invalid) = match found.0 {
            Ok(quota) => (quota.spec, quota.status, None),
            Err(invalid) => (Default::default(), None, Some(invalid.error)),
        };
        let mut parse = |selector: &Option<LabelSelector>| {
            Selector::try_from(selector.clone().unwrap_or_default()).unwrap_or_else(|error| {
                invalid = Some(error.to_string());
                Selector::default()
            })
        };
        let (namespaces, batches) = (parse(&spec.namespace_selector), parse(&spec.selector));
        Self {
            quota: Arc::new(Quota {
                name,
                spec,
                invalid,
            }),
            namespaces,
            batches,
            generation,
            status,
        }
    }
}

impl Catalog {
    pub fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            reading: Mutex::default(),
        }
    }

    pub async fn selecting(&self, batch: &ThrottledBatch) -> Result<Vec<Arc<Quota>>, ApiError> {
        let mut reading = self.reading.lock().await;
        let Reading {
            entries,
            namespaces,
            ..
        } = self.refresh(&mut reading).await?;
        let name = batch.namespace().unwrap_or_default();
        let mut quotas = Vec::new();
        for entry in entries
            .iter()
            .filter(|entry| entry.batches.matches(batch.labels()))
        {
            if !entry.namespaces.selects_all() && !namespaces.contains_key(&name) {
                let api = Api::<Namespace>::all(self.cluster.client.clone());
                let namespace = self.cluster.call(|| api.get_metadata(&name)).await?;
                namespaces.insert(name.clone(), namespace.labels().clone());
            }
            if namespaces
                .get(&name)
                .is_none_or(|labels| entry.namespaces.matches(labels))
            {
                quotas.push(entry.quota.clone());
            }
        }
        Ok(quotas)
    }

    /// Never returns.
    pub async fn keep_status(&self, ledger: &Quotas) {
        loop {
            if let Err(error) = self.write_status(ledger).await {
                tracing::warn!("cannot update the status of quotas: {error}");
            }
            sleep(STATUS_EVERY).await;
        }
    }

    async fn write_status(&self, ledger: &Quotas) -> Result<(), ApiError> {
        let entries = self
            .refresh(&mut *self.reading.lock().await)
            .await?
            .entries
            .clone();
        for entry in entries {
            let status = QuotaStatus {
                observed_generation: entry.generation,
                ..ledger.status(&entry.quota)
            };
            if entry.status.as_ref() != Some(&status) {
                let (api, params) = (self.api(), PatchParams::default());
                let patch = Patch::Merge(json!({"status": status}));
                self.cluster
                    .call(|| api.patch_status(&entry.quota.name, &params, &patch))
                    .await?;
            }
        }
        Ok(())
    }

    async fn refresh<'a>(
        &self,
        reading: &'a mut Option<Reading>,
    ) -> Result<&'a mut Reading, ApiError> {
        if let Some(fresh) = reading
            .take()
            .filter(|reading| reading.at.elapsed() < FRESH)
        {
            return Ok(reading.insert(fresh));
        }
        let (api, params) = (self.api(), ListParams::default());
        let list = self.cluster.call(|| api.list(&params)).await?;
        let entries = list.items.into_iter().map(Entry::new).collect();
        Ok(reading.insert(Reading {
            at: Instant::now(),
            entries,
            namespaces: BTreeMap::new(),
        }))
    }

    fn api(&self) -> Api<DeserializeGuard<BatchQuota>> {
        Api::all(self.cluster.client.clone())
    }
}
