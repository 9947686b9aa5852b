//! Shows the checklist the batches and CronJobs of a batch's namespace.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::CronJob;
use kube::{api::ListParams, core::DeserializeGuard};
use tb_crd::ThrottledBatch;
use tb_engine::checklist::Surroundings;
use tb_policy::checklist::Neighbourhood;

use crate::{api::Cluster, reconciler::Key};

/// Of each kind. Many batches may start at once, and ten neighbours are already too many.
const MOST: u32 = 100;

pub fn around(cluster: Cluster, key: Key) -> Surroundings {
    Arc::new(move || {
        let (cluster, key) = (cluster.clone(), key.clone());
        Box::pin(async move {
            let some = ListParams::default().limit(MOST);
            let batches = cluster.api::<DeserializeGuard<ThrottledBatch>>(&key.namespace);
            let batches = cluster.call(|| batches.list(&some)).await.ok();
            let batches = batches.map(|list| {
                list.items
                    .into_iter()
                    .filter_map(|batch| batch.0.ok())
                    .collect()
            });
            let jobs = cluster.api::<CronJob>(&key.namespace);
            let jobs = cluster.call(|| jobs.list(&some)).await.ok();
            Neighbourhood::in_cluster(&key.name, batches, jobs.map(|list| list.items))
        })
    })
}
