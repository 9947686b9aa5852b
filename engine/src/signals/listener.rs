//! Reads a batch's signals while it does no work, and steers nothing.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tb_crd::BatchSpec;

use super::{Panel, Readings, Setting};
use crate::{Result, db::Connection, secrets::Secrets, throttle::Shared};

pub(crate) struct Listener(Panel);

impl Listener {
    pub async fn new(
        connection: &mut Connection,
        spec: &BatchSpec,
        secrets: &Arc<dyn Secrets>,
        shared: &Shared,
    ) -> Result<Self> {
        let server = connection.server().clone();
        let setting = Setting {
            spec,
            server: &server,
            secrets,
            prometheus: &shared.prometheus,
        };
        Panel::new(connection, &setting).await.map(Self)
    }

    pub async fn read(
        &mut self,
        connection: &mut Connection,
        now: Timestamp,
        probe: Option<Duration>,
    ) -> Result<Readings> {
        self.0
            .read(connection, now.as_duration().unsigned_abs(), probe, 0.0)
            .await
    }

    pub fn probes(&self) -> bool {
        self.0.probes()
    }

    pub fn degraded(&self) -> Option<String> {
        self.0.degraded.clone()
    }
}
