//! The note that each active batch leaves for the others that share its state tables.

use std::{collections::BTreeMap, time::Duration};

use serde::{Serialize, de::DeserializeOwned};

use super::{Store, from_json};
use crate::{Result, db::Connection};

impl Store {
    pub async fn post_peer(
        &self,
        connection: &mut Connection,
        at: Duration,
        note: &impl Serialize,
    ) -> Result<()> {
        let (table, note, at) = (&self.tables.batch, self.json(note), at.as_millis());
        let update = format!(
            "UPDATE {table} SET peer = {note}, peer_at = {at} WHERE batch = {}",
            self.batch
        );
        connection.query(update).await.map(drop)
    }

    pub async fn own_peer<T: DeserializeOwned>(
        &self,
        connection: &mut Connection,
    ) -> Result<Option<T>> {
        let own = self
            .peers_where(connection, &format!("batch = {}", self.batch))
            .await?;
        Ok(own.into_values().next())
    }

    /// The notes written after `since`, by batch.
    pub async fn peers<T: DeserializeOwned>(
        &self,
        connection: &mut Connection,
        since: Duration,
    ) -> Result<BTreeMap<String, T>> {
        self.peers_where(connection, &format!("peer_at > {}", since.as_millis()))
            .await
    }

    async fn peers_where<T: DeserializeOwned>(
        &self,
        connection: &mut Connection,
        condition: &str,
    ) -> Result<BTreeMap<String, T>> {
        let query = format!(
            "SELECT batch, peer FROM {} WHERE {condition} AND peer IS NOT NULL",
            self.tables.batch
        );
        let reply = connection.query(query).await?;
        reply
            .rows
            .iter()
            .map(|row| Ok((row.text(0).into(), from_json(row.text(1))?)))
            .collect()
    }
}
