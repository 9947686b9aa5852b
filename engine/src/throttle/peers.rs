//! What the batches on one server tell each other.
//!
//! Those of one process meet in memory. Those of different processes meet in the state tables, and
//! so only if they have the same ones.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use tb_policy::{control::Baselines, share::Claim};

use crate::{BatchId, Result, db::Connection, state::Store};

const EXCHANGE_EVERY: Duration = Duration::from_secs(1);
/// A batch that has been silent for this long has stopped.
const SILENCE: Duration = Duration::from_secs(4);

/// It is stored as JSON, so its names are part of the state's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Peer {
    /// By the database's clock.
    pub at: Duration,
    pub claim: Claim,
    pub shares_multiple: bool,
    /// Its budget, while a guard holds it below that.
    pub held_back_from: Option<f64>,
    pub measuring: bool,
    pub commits_per_second: f64,
    /// For its own next attempt.
    pub baselines: Baselines,
    /// Those that hold for the others too.
    pub server_baselines: Baselines,
    /// A fingerprint of the run and the query that the baselines belong to.
    pub subject: String,
}

impl Peer {
    pub fn rival(&self) -> Option<Claim> {
        self.held_back_from.map(|demand| Claim {
            demand,
            ..self.claim
        })
    }

    pub fn stand_still(&mut self) {
        (self.claim, self.measuring, self.held_back_from) = (Claim::default(), false, None);
    }

    /// What the others should hear of at once.
    fn news(&self) -> (bool, bool) {
        (self.claim.held > 0.0, self.measuring)
    }
}

/// The batches of this process, each with the name of its server.
#[derive(Default)]
pub(super) struct Neighbours(Mutex<BTreeMap<BatchId, (String, Peer)>>);

impl Neighbours {
    fn all(&self) -> MutexGuard<'_, BTreeMap<BatchId, (String, Peer)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn post(&self, server: &str, batch: &BatchId, peer: &Peer) {
        self.all()
            .insert(batch.clone(), (server.into(), peer.clone()));
    }

    pub fn remove(&self, batch: &BatchId) {
        self.all().remove(batch);
    }
}

/// The batches in the state tables.
#[derive(Default)]
pub(super) struct Peers {
    stored: BTreeMap<String, Peer>,
    told: Option<(Duration, (bool, bool))>,
    took: Option<Duration>,
}

impl Peers {
    /// Reads the others, and returns what this batch itself last stored.
    pub async fn join(
        &mut self,
        connection: &mut Connection,
        store: &Store,
        now: Duration,
    ) -> Result<Option<Peer>> {
        self.stored = store.peers(connection, now.saturating_sub(SILENCE)).await?;
        store.own_peer(connection).await
    }

    /// Whether it wrote. The write is also the latency probe, and so happens every tick for one.
    pub async fn exchange(
        &mut self,
        connection: &mut Connection,
        store: &Store,
        own: &Peer,
        probes: bool,
    ) -> Result<bool> {
        let due = self
            .told
            .is_none_or(|(at, news)| own.at >= at + EXCHANGE_EVERY || news != own.news());
        if due || probes {
            let start = Instant::now();
            store.post_peer(connection, own.at, own).await?;
            self.took = Some(start.elapsed());
        }
        if due {
            self.stored = store
                .peers(connection, own.at.saturating_sub(SILENCE))
                .await?;
            self.told = Some((own.at, own.news()));
        }
        Ok(due || probes)
    }

    /// How long the last write took.
    pub fn took(&self) -> Option<Duration> {
        self.took
    }

    pub fn others(
        &self,
        neighbours: &Neighbours,
        server: &str,
        own: &BatchId,
        now: Duration,
    ) -> Vec<Peer> {
        let mut all = self.stored.clone();
        let neighbours = neighbours.all();
        let here = neighbours.iter().filter(|(_, (name, _))| name == server);
        all.extend(here.map(|(batch, (_, peer))| (batch.to_string(), peer.clone())));
        all.remove(&own.to_string());
        all.into_values()
            .filter(|peer| now < peer.at + SILENCE)
            .collect()
    }
}
