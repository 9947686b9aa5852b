//! An archive on another server, which shares no transaction with the source.
//!
//! A chunk is copied first, with no lock on the source. Its transaction then deletes only the rows
//! that still have their copy's digest. `pending` deals with the copies of the others.

use std::collections::{HashMap, HashSet};

use futures::future::BoxFuture;
use tb_policy::record::ServerId;

use super::{
    at_archive,
    carry::{Carrier, Parcel, changed, printing},
    pair::{Pair, Side},
    pending::Pending,
    route::{PRINTING, Route, UTC, VERBATIM, list},
    source::Source,
};
use crate::{
    Cause, Check, Error, Result,
    db::{Connection, Link, Reply, Script, Slot},
    keys::Key,
    state::{Range, Receipt},
    task::{Action, Lease, Target},
};

pub struct Remote {
    source: Source,
    link: Link,
    copier: Copier,
    /// The range and epoch whose slot is ours.
    slot: Option<(i64, u64)>,
    /// The chunk in hand, with the digest of each row's committed copy.
    chunk: u64,
    digests: HashMap<Key, String>,
}

/// Writes copies on the archive's server.
pub struct Copier {
    pub target: Target,
    pub route: Route,
    pub pending: Pending,
    /// The server that was vetted.
    pub server: ServerId,
}

impl Remote {
    pub fn new(source: Source, link: Link, copier: Copier) -> Self {
        Self {
            source,
            link,
            copier,
            slot: None,
            chunk: 0,
            digests: HashMap::new(),
        }
    }

    async fn copy(&mut self, mut lease: Lease<'_>, keys: &[Key]) -> Result<()> {
        let (copier, range) = (&self.copier, lease.range);
        self.digests.clear();
        self.chunk += 1;
        if self.slot != Some((range.id, range.epoch)) {
            let (store, archive) = (lease.store, copier.connect(&mut self.link).await?);
            copier
                .pending
                .open(archive, store, range, &copier.target.key, self.chunk - 1)
                .await
                .map_err(at_archive)?;
            self.slot = Some((range.id, range.epoch));
            match lease.renew().await {
                Err(error @ Error::Unmet(_)) => return self.close(lease).await.and(Err(error)),
                other => other?,
            }
        }
        let carrier = Carrier {
            target: &copier.target,
            route: &copier.route,
        };
        self.digests = match (carrier.parcels(lease.connection, keys).await?, keys) {
            (Some(parcels), _) => {
                let delivery = async {
                    copier
                        .deliver(
                            copier.connect(&mut self.link).await?,
                            range,
                            self.chunk,
                            &parcels,
                        )
                        .await
                        .map_err(at_archive)
                };
                lease.during(delivery).await?;
                parcels
                    .into_iter()
                    .map(|parcel| (parcel.key, parcel.digest))
                    .collect()
            }
            (None, [key]) => {
                let freight = carrier.freight(lease.connection, key).await?;
                let archive = copier.connect(&mut self.link).await?;
                let shipment = async {
                    if lease
                        .during(copier.copies(archive, keys, &[&freight.digest]))
                        .await?
                        .is_empty()
                    {
                        archive.run(copier.pending.begin()).await?;
                        let parcel = carrier.ship(&mut lease, archive, &freight).await?;
                        let script = copier.insert(
                            Script::new(archive.dialect()),
                            range,
                            self.chunk,
                            &[&parcel],
                        )?;
                        lease.during(archive.run(script)).await?;
                    }
                    Ok(())
                };
                let shipped: Result<()> = shipment.await;
                // This frees the pieces, and ends a transaction that a failure at the source left open.
                self.link.close();
                shipped?;
                [(freight.key, freight.digest)].into()
            }
            (None, _) => return Err(changed()),
        };
        Ok(())
    }

    /// Settles every slot of the range. Ours needs no fence: no transaction of ours is in doubt,
    /// since after any that is, the range is leased anew.
    async fn close(&mut self, mut lease: Lease<'_>) -> Result<()> {
        let (copier, range) = (&self.copier, lease.range);
        let ours = self.slot.take() == Some((range.id, range.epoch));
        if !ours && range.epoch == 1 {
            return Ok(());
        }
        let archive = copier.connect(&mut self.link).await?;
        for slot in copier
            .pending
            .slots(archive, range.run, Some(range.id))
            .await
            .map_err(at_archive)?
        {
            let fence = Some(slot.epoch).filter(|epoch| !ours || *epoch != range.epoch);
            let receipt = lease
                .store
                .receipt(lease.connection, range.run, range.id, fence)
                .await?;
            lease
                .during(async {
                    copier
                        .pending
                        .close(archive, &slot, receipt.as_ref())
                        .await
                        .map_err(at_archive)
                })
                .await?;
        }
        Ok(())
    }
}

impl Copier {
    /// Another server, or another life of it, has to be vetted again.
    async fn connect<'a>(&self, link: &'a mut Link) -> Result<&'a mut Connection> {
        let archive = link.connection().await.map_err(at_archive)?;
        if !archive.server().id.is_same(&self.server) {
            return Err(Error::Unmet(Check::Plan));
        }
        Ok(archive)
    }

    /// After this, each parcel has an identical copy that has committed, and that only we may withdraw.
    async fn deliver(
        &self,
        archive: &mut Connection,
        range: &Range,
        chunk: u64,
        parcels: &[Parcel],
    ) -> Result<()> {
        let mut absent: Vec<&Parcel> = parcels.iter().collect();
        // Another batch's copy may arrive between our look for the key and our insert.
        match archive
            .run(self.insert(self.pending.begin(), range, chunk, &absent)?)
            .await
        {
            Err(
                Error::Unmet(Check::Rows)
                | Error::Failed {
                    cause: Cause::Data, ..
                },
            ) => {}
            other => return other.map(drop),
        }
        let digests: Vec<&String> = parcels.iter().map(|parcel| &parcel.digest).collect();
        let present = self.copies(archive, &keys_of(&absent), &digests).await?;
        absent.retain(|parcel| !present.contains(&parcel.digest));
        if absent.is_empty() {
            return Ok(());
        }
        archive
            .run(self.insert(self.pending.begin(), range, chunk, &absent)?)
            .await
            .map(drop)
    }

    /// Ends `script` with the insert, the proof that it is exact, its slot and the commit.
    fn insert(
        &self,
        mut script: Script,
        range: &Range,
        chunk: u64,
        parcels: &[&Parcel],
    ) -> Result<Script> {
        let (route, keys) = (&self.route, keys_of(parcels));
        self.pending.record(&mut script, range, chunk, &keys);
        if !route.unique {
            self.pending.take_turn(&mut script);
        }
        // The time zone is left alone where it can be, since the archive's own defaults may use it.
        let settings = match route.pairs.iter().any(Pair::is_instant) {
            _ if route.dialect.is_postgres() => &PRINTING[1..],
            true => &[VERBATIM, UTC],
            false => &[VERBATIM],
        };
        script.with_settings(settings, |script| {
            route.require_absent(script, &self.target, &keys)?;
            let tuples: Vec<&str> = parcels.iter().map(|parcel| parcel.tuple.as_str()).collect();
            script.push(format!("{} VALUES {}", route.insert(), tuples.join(",")));
            route.run_triggers(script);
            Ok(())
        })?;
        let (digest, rows) = (route.digest(Side::Archive), self.rows(&keys)?);
        let expected = list(parcels, |parcel| format!("'{}'", parcel.digest));
        let identical = match route.unique {
            true => format!("{rows} AND {digest} IN ({expected})"),
            false => format!(
                "FROM (SELECT DISTINCT {digest} AS digest {rows}) tb_copy WHERE digest IN ({expected})"
            ),
        };
        script.with_settings(self.reading(), |script| {
            script.require_found(Check::Copied, &identical, keys.len() as u64);
            Ok(())
        })?;
        Ok(script.commit())
    }

    /// The digests of the archive's rows with these keys. Each is there for good, and is `expected`.
    async fn copies(
        &self,
        archive: &mut Connection,
        keys: &[Key],
        expected: &[&String],
    ) -> Result<HashSet<String>> {
        // One statement, and so one snapshot: no copy is withdrawn between the look at it and at its slot.
        let query = format!(
            "{} UNION ALL SELECT NULL, {} {}",
            self.pending.select_all(),
            self.route.digest(Side::Archive),
            self.rows(keys)?
        );
        let mut script = Script::begin(archive.dialect());
        let found = script.with_settings(self.reading(), |script| Ok(script.push(query)))?;
        let found = found.take(&mut archive.run(script.commit()).await?).rows;
        let (slots, copies): (Vec<_>, Vec<_>) =
            found.iter().partition(|row| row.optional(0).is_some());
        if !copies.is_empty()
            && slots
                .iter()
                .any(|slot| Pending::may_list(slot, &self.target.key, keys))
        {
            return Err(Error::Busy(
                "a copy in the archive is pending, and may yet be withdrawn".into(),
            ));
        }
        let copies: HashSet<String> = copies.iter().map(|row| row.text(1).into()).collect();
        if expected
            .iter()
            .filter(|digest| copies.contains(**digest))
            .count()
            < copies.len()
        {
            return Err(Check::Copied.into());
        }
        Ok(copies)
    }

    fn rows(&self, keys: &[Key]) -> Result<String> {
        Ok(format!(
            "FROM {} WHERE {}",
            self.route.by_key(),
            self.target.key.any_of(keys)?
        ))
    }

    /// The settings for finding copies and computing their digests.
    fn reading(&self) -> &'static [(&'static str, &'static str)] {
        if self.route.key.iter().any(Pair::is_instant) {
            &[UTC]
        } else {
            printing(self.route.dialect)
        }
    }
}

fn keys_of(parcels: &[&Parcel]) -> Vec<Key> {
    parcels.iter().map(|parcel| parcel.key.clone()).collect()
}

impl Action for Remote {
    fn write(&self, script: &mut Script, target: &Target, keys: &[Key]) -> Result<Vec<Slot>> {
        let copied = keys.iter().filter_map(|key| self.digests.get(key));
        let identical = format!(
            "FROM {} WHERE {} AND {} IN ({})",
            target.by_key(),
            target.key.any_of(keys)?,
            self.copier.route.digest(Side::Source),
            list(copied, |digest| format!("'{digest}'"))
        );
        self.source.require_unaltered(script);
        script.with_settings(printing(target.dialect), |script| {
            script.require_found(Check::Rows, &identical, keys.len() as u64);
            Ok(())
        })?;
        self.source.remove(script, target, keys)?;
        Ok(Vec::new())
    }

    fn samples(&self, target: &Target) -> Result<Vec<(String, String)>> {
        Ok(self.source.samples(target))
    }

    fn changed_columns(&self) -> Option<&[String]> {
        self.source.changed_columns()
    }

    fn weight(&self) -> Option<String> {
        Some(self.copier.route.weight())
    }

    fn stage<'a>(&'a mut self, lease: Lease<'a>, keys: &'a [Key]) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.copy(lease, keys))
    }

    fn recheck(&self, script: &mut Script, target: &Target, keys: &[Key]) -> Result<Option<Slot>> {
        let digest = self.copier.route.digest(Side::Source);
        let query = format!(
            "SELECT {digest} FROM {} WHERE {}",
            target.by_key(),
            target.key.any_of(keys)?
        );
        script.with_settings(printing(target.dialect), |script| {
            Ok(Some(script.push(query)))
        })
    }

    fn stale(&self, recheck: &Reply) -> Vec<&Key> {
        let current: HashSet<&str> = recheck.rows.iter().map(|row| row.text(0)).collect();
        self.digests
            .iter()
            .filter(|(_, digest)| !current.contains(digest.as_str()))
            .map(|(key, _)| key)
            .collect()
    }

    fn receipt(&self, done: &[Key]) -> Option<Receipt> {
        let done: HashSet<&Key> = done.iter().collect();
        let left = self
            .digests
            .keys()
            .filter(|key| !done.contains(key))
            .cloned()
            .collect();
        self.slot
            .filter(|_| !done.is_empty())
            .map(|(_, epoch)| Receipt {
                epoch,
                chunk: self.chunk,
                left,
            })
    }

    fn settle<'a>(&'a mut self, lease: Lease<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.close(lease))
    }
}
