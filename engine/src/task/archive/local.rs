//! An archive on the source's own server: copy, compare and delete in the chunk's transaction.

use super::{
    pair::{Pair, Side},
    route::{Route, UTC, VERBATIM, list, names},
    source::Source,
};
use crate::{
    Check, Result,
    db::{Script, Slot},
    keys::Key,
    task::{Action, Target},
};

pub struct Local {
    pub source: Source,
    pub route: Route,
}

impl Local {
    /// With `fresh`, fails with `Check::Rows` if the archive has any of the keys, which saves
    /// looking for each.
    fn archive(
        &self,
        script: &mut Script,
        target: &Target,
        keys: &[Key],
        fresh: bool,
    ) -> Result<Vec<Slot>> {
        let (route, selection) = (&self.route, target.key.any_of(keys)?);
        self.source.require_unaltered(script);
        script.with_settings(&self.settings(), |script| {
            if fresh {
                route.require_absent(script, target, keys)?;
            }
            script.push(self.copy(target, &selection, fresh));
            route.run_triggers(script);
            script.require_found(Check::Copied, &self.without_copy(target, &selection), 0);
            Ok(())
        })?;
        if self.source.keep {
            return Ok(Vec::new());
        }
        self.source.remove(script, target, keys)?;
        // A trigger on the source may mirror its deletes into the archive.
        let mut copies = format!("FROM {} WHERE {selection}", route.by_key());
        if !route.unique {
            copies = format!(
                "FROM (SELECT DISTINCT {} {copies}) tb_copy",
                names(&route.key, Side::Archive)
            );
        }
        let settings = if route.key.iter().any(Pair::is_instant) {
            &[UTC][..]
        } else {
            &[]
        };
        script.with_settings(settings, |script| {
            script.require_found(Check::Copied, &copies, keys.len() as u64);
            Ok(Vec::new())
        })
    }

    /// The time zone is left alone where it can be, since the archive's own defaults may use it.
    fn settings(&self) -> Vec<(&str, &str)> {
        let Route {
            dialect,
            key,
            pairs,
            ..
        } = &self.route;
        let converted =
            |pair: &Pair| pair.is_instant() && pair.source.full_type != pair.archive.full_type;
        match key.iter().any(Pair::is_instant) || pairs.iter().any(converted) {
            _ if dialect.is_postgres() => Vec::new(),
            true => vec![VERBATIM, UTC],
            false => vec![VERBATIM],
        }
    }

    fn copy(&self, target: &Target, selection: &str, fresh: bool) -> String {
        let route = &self.route;
        let (values, rows) = (names(route.written(), Side::Source), rows(target));
        let copy = format!(
            "{} SELECT {values} FROM {rows} WHERE {selection}",
            route.insert()
        );
        if fresh {
            return copy;
        }
        format!(
            "{copy} AND (SELECT 1 {} LIMIT 1) IS NULL",
            self.copies_of_row()
        )
    }

    /// The archive's rows with the key of `tb_row`.
    fn copies_of_row(&self) -> String {
        let Route {
            dialect,
            index,
            key,
            ..
        } = &self.route;
        let same_key = all(key, |pair| match &pair.archive.collation {
            Some(collation) if dialect.is_postgres() => {
                format!("{} = {} COLLATE {collation}", copy(pair), row(pair))
            }
            _ => format!("{} = {}", copy(pair), row(pair)),
        });
        format!(
            "FROM {} tb_copy{} WHERE {same_key}",
            self.route.table_sql(),
            dialect.force_index(index)
        )
    }

    /// The rows that have no copy, or one that differs.
    fn without_copy(&self, target: &Target, selection: &str) -> String {
        let (route, rows) = (&self.route, rows(target));
        if route.dialect.is_postgres() {
            // This operator compares bytes, and takes types that have no equality.
            let identical = format!(
                "ROW({})::record *= ROW({})::record",
                list(&route.pairs, |pair| format!(
                    "{}::{}",
                    row(pair),
                    pair.archive.full_type
                )),
                list(&route.pairs, copy)
            );
            return format!(
                "FROM {rows} WHERE {selection} AND (SELECT bool_and({identical}) {}) IS NOT TRUE",
                self.copies_of_row()
            );
        }
        // A join is cheaper here than a subquery. The new names keep `selection` unambiguous.
        let renamed = |pair: &Pair| {
            let place = route
                .pairs
                .iter()
                .position(|other| other.source.name == pair.source.name);
            format!("tb_value_{}", place.unwrap_or_default())
        };
        format!(
            "FROM {rows} LEFT JOIN (SELECT {} FROM {}) tb_copy ON {} WHERE {selection} AND ({}) IS NOT TRUE",
            list(&route.pairs, |pair| format!(
                "{} AS {}",
                pair.name(Side::Archive),
                renamed(pair)
            )),
            route.by_key(),
            all(&route.key, |pair| format!(
                "{} = {}",
                renamed(pair),
                row(pair)
            )),
            all(&route.pairs, |pair| pair.same(&row(pair), &renamed(pair)))
        )
    }
}

fn rows(target: &Target) -> String {
    format!(
        "{} tb_row{}",
        target.table_sql(),
        target.dialect.force_index(&target.key.index)
    )
}

fn row(pair: &Pair) -> String {
    format!("tb_row.{}", pair.name(Side::Source))
}

fn copy(pair: &Pair) -> String {
    format!("tb_copy.{}", pair.name(Side::Archive))
}

fn all(pairs: &[Pair], condition: impl Fn(&Pair) -> String) -> String {
    pairs
        .iter()
        .map(condition)
        .collect::<Vec<_>>()
        .join(" AND ")
}

impl Action for Local {
    fn write(&self, script: &mut Script, target: &Target, keys: &[Key]) -> Result<Vec<Slot>> {
        self.archive(script, target, keys, false)
    }

    fn write_hopefully(
        &self,
        script: &mut Script,
        target: &Target,
        keys: &[Key],
    ) -> Result<Vec<Slot>> {
        self.archive(script, target, keys, true)
    }

    fn samples(&self, target: &Target) -> Result<Vec<(String, String)>> {
        let compare = format!("SELECT 1 {}", self.without_copy(target, "1 = 0"));
        let own =
            [self.copy(target, "1 = 0", false), compare].map(|sql| (super::FIELD.into(), sql));
        Ok(self.source.samples(target).into_iter().chain(own).collect())
    }

    fn changed_columns(&self) -> Option<&[String]> {
        self.source.changed_columns()
    }

    fn weight(&self) -> Option<String> {
        Some(self.route.weight())
    }
}
