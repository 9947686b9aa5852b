//! Writes copies on the archive's server, and proves them identical before they commit.

use std::collections::HashSet;

use super::{
    carry::{Parcel, printing},
    pair::{Pair, Side},
    pending::Pending,
    route::{PRINTING, Route, UTC, VERBATIM, list},
};
use crate::{
    Cause, Check, Error, Result,
    db::{Connection, Script},
    keys::{Key, KeyShape},
    state::Range,
};

/// For one chunk.
pub struct Copier<'a> {
    pub key: &'a KeyShape,
    pub route: &'a Route,
    pub pending: &'a Pending,
    pub range: &'a Range,
    pub chunk: u64,
}

impl Copier<'_> {
    /// After this, each parcel has an identical copy that has committed, and that only we may withdraw.
    pub async fn deliver(&self, archive: &mut Connection, parcels: &[Parcel]) -> Result<()> {
        let mut absent: Vec<&Parcel> = parcels.iter().collect();
        match self.insert(archive, self.pending.begin(), &absent).await {
            Err(Error::Unmet(Check::Rows)) => {}
            // Another batch's copy may have arrived between our look for the key and our insert.
            Err(error) if error.cause() == Some(Cause::Data) => {}
            other => return other,
        }
        let digests: Vec<&String> = parcels.iter().map(|parcel| &parcel.digest).collect();
        let present = self.copies(archive, &keys_of(&absent), &digests).await?;
        absent.retain(|parcel| !present.contains(&parcel.digest));
        if absent.is_empty() {
            return Ok(());
        }
        self.insert(archive, self.pending.begin(), &absent).await
    }

    /// Continues `script` to its commit. Fails with `Check::Rows` if the archive has any of the keys.
    pub async fn insert(
        &self,
        archive: &mut Connection,
        script: Script,
        parcels: &[&Parcel],
    ) -> Result<()> {
        let settings = if self.route.dialect.is_postgres() {
            &PRINTING[1..]
        } else {
            &[VERBATIM]
        };
        match archive
            .run(self.insertion(script, parcels, settings)?)
            .await
        {
            // Local time cannot name an instant in an hour that is repeated. It is tried first,
            // since the archive's own defaults may use the time zone.
            Err(error)
                if error.cause() == Some(Cause::Data)
                    && self.route.pairs.iter().any(Pair::is_instant) =>
            {
                archive
                    .run(self.insertion(self.pending.begin(), parcels, &[VERBATIM, UTC])?)
                    .await
            }
            other => other,
        }
        .map(drop)
    }

    fn insertion(
        &self,
        mut script: Script,
        parcels: &[&Parcel],
        settings: &[(&str, &str)],
    ) -> Result<Script> {
        let (route, keys) = (self.route, keys_of(parcels));
        self.pending
            .record(&mut script, self.range, self.chunk, &keys);
        if !route.unique {
            self.pending.take_turn(&mut script);
        }
        let (digest, rows) = (route.digest(Side::Archive), self.rows(&keys)?);
        route.require_found(&mut script, Check::Rows, &rows, 0)?;
        script.with_settings(settings, |script| {
            let tuples: Vec<&str> = parcels.iter().map(|parcel| parcel.tuple.as_str()).collect();
            Ok(script.push(format!("{} VALUES {}", route.insert(), tuples.join(","))))
        })?;
        route.run_triggers(&mut script);
        let expected = list(parcels, |parcel| format!("'{}'", parcel.digest));
        let identical = match route.unique {
            true => format!("{rows} AND {digest} IN ({expected})"),
            false => format!(
                "FROM (SELECT DISTINCT {digest} AS digest {rows}) tb_copy WHERE digest IN ({expected})"
            ),
        };
        script.with_settings(printing(route.dialect), |script| {
            route.require_found(script, Check::Copied, &identical, keys.len() as u64)
        })?;
        Ok(script.commit())
    }

    /// The digests of the archive's rows with these keys. Each is there for good, and is `expected`.
    pub async fn copies(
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
        let settings = [printing(self.route.dialect), self.route.finding()].concat();
        let found = script.with_settings(&settings, |script| Ok(script.push(query)))?;
        let found = found.take(&mut archive.run(script.commit()).await?).rows;
        let (slots, copies): (Vec<_>, Vec<_>) =
            found.iter().partition(|row| row.optional(0).is_some());
        if !copies.is_empty()
            && slots
                .iter()
                .any(|slot| Pending::may_list(slot, self.key, keys))
        {
            return Err(Check::Settled.into());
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
            self.key.any_of(keys)?
        ))
    }
}

fn keys_of(parcels: &[&Parcel]) -> Vec<Key> {
    parcels.iter().map(|parcel| parcel.key.clone()).collect()
}
