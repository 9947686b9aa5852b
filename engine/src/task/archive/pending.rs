//! Copies on another server whose rows may or may not have been deleted, and how they are settled.
//!
//! Each lease of a range has one slot on the archive's server. A copy commits only together with
//! its slot, which lists the keys that it inserted. The source commits a receipt with its deletes.
//! Once the lease is void the receipt is final, and says which of those copies to withdraw.
//!
//! The table is always in the archive's own schema, so that every batch that fills it sees the same slots.

use std::collections::HashSet;

use super::route::UTC;
use crate::{
    Cause, Check, Error, Result,
    catalog::{Index, Table},
    db::{Connection, Dialect, Row, Script},
    keys::{Key, KeyShape},
    sql::TableName,
    state::{Range, Receipt, Store, create_tables},
};

const NAME: &str = "throttled_batch_pending";

pub struct Pending {
    dialect: Dialect,
    archive: TableName,
    /// Quoted.
    pub table: String,
}

/// A row of the table.
pub struct Slot {
    run: i64,
    pub range: i64,
    pub epoch: u64,
    /// Counts the copies made under this lease.
    chunk: u64,
    key_columns: String,
    keys: Vec<Key>,
}

impl Slot {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            run: row.number(0)?,
            range: row.number(1)?,
            epoch: row.number(2)?,
            chunk: row.number(3)?,
            key_columns: row.text(4).into(),
            keys: row
                .optional(5)
                .map(Key::parse_list)
                .transpose()?
                .unwrap_or_default(),
        })
    }

    /// The copies whose rows were not deleted. Where that cannot be known, none.
    fn unwanted(&self, receipt: Option<&Receipt>) -> Vec<Key> {
        let Some(receipt) = receipt else {
            return Vec::new();
        };
        match (receipt.epoch, receipt.chunk).cmp(&(self.epoch, self.chunk)) {
            std::cmp::Ordering::Less => self.keys.clone(),
            std::cmp::Ordering::Equal => {
                let left: HashSet<&Key> = receipt.left.iter().collect();
                self.keys
                    .iter()
                    .filter(|key| left.contains(key))
                    .cloned()
                    .collect()
            }
            // A later chunk inserted nothing, or the archive has been restored from a backup.
            std::cmp::Ordering::Greater => Vec::new(),
        }
    }
}

impl Pending {
    /// `archive` has its schema.
    pub fn beside(archive: &TableName, dialect: Dialect) -> Self {
        let table = TableName {
            schema: archive.schema.clone(),
            name: NAME.into(),
        };
        Self {
            dialect,
            archive: archive.clone(),
            table: table.sql(dialect),
        }
    }

    /// A condition.
    pub fn exists(&self) -> String {
        match self.dialect {
            Dialect::Postgres => format!(
                "(to_regclass({}) IS NOT NULL)",
                self.dialect.text(&self.table)
            ),
            _ => format!(
                "EXISTS (SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = {} AND TABLE_NAME = '{NAME}')",
                self.dialect.text_or_null(self.archive.schema.as_deref())
            ),
        }
    }

    pub fn definition(&self) -> String {
        let (text, options) = match self.dialect {
            Dialect::Postgres => ("text", ""),
            _ => ("LONGTEXT", " ENGINE = InnoDB CHARACTER SET utf8mb4"),
        };
        format!(
            "CREATE TABLE IF NOT EXISTS {} (\n  run BIGINT NOT NULL,\n  range_id BIGINT NOT NULL,\n  \
             epoch BIGINT NOT NULL,\n  chunk BIGINT NOT NULL DEFAULT 0,\n  batch {text},\n  archive {text},\n  \
             key_columns {text},\n  key_list {text},\n  PRIMARY KEY (run, range_id, epoch)\n){options}",
            self.table
        )
    }

    pub async fn ensure(&self, connection: &mut Connection) -> Result<()> {
        let advice = "Let the archive's account create tables beside the archive, or apply";
        create_tables(
            connection,
            self.archive.schema.as_deref(),
            &self.table,
            &[self.definition()],
            advice,
        )
        .await
    }

    /// Opens a transaction whose commit outlives a crash. MySQL's settings were vetted instead.
    pub fn begin(&self) -> Script {
        let mut script = Script::begin(self.dialect);
        if self.dialect.is_postgres() {
            script.push("SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'");
        }
        script
    }

    /// The lease must be proved after this: whoever voids it from then on will find the slot.
    pub async fn open(
        &self,
        connection: &mut Connection,
        store: &Store,
        range: &Range,
        key: &KeyShape,
        chunk: u64,
    ) -> Result<()> {
        let insert = format!(
            "INSERT INTO {} (run, range_id, epoch, chunk, batch, archive, key_columns) VALUES ({}, {}, {}, {chunk}, {}, {}, {})",
            self.table,
            range.run,
            range.id,
            range.epoch,
            store.batch_literal(),
            self.dialect.text(&self.archive.name),
            self.dialect.text(&key_columns(key))
        );
        connection.query(insert).await.map(drop)
    }

    /// Puts `keys` in the place of those of the last chunk, which stay for good.
    /// Fails with `Check::Fence` if someone has settled the slot.
    pub fn record(&self, script: &mut Script, range: &Range, chunk: u64, keys: &[Key]) {
        let update = format!(
            "UPDATE {} SET chunk = {chunk}, key_list = '{}' WHERE run = {} AND range_id = {} AND epoch = {} AND chunk < {chunk}",
            self.table,
            Key::list(keys),
            range.run,
            range.id,
            range.epoch
        );
        script.require_affected(Check::Fence, &update, 1);
    }

    /// Makes copies take turns, for an archive that would let two of them insert the same key.
    pub fn take_turn(&self, script: &mut Script) {
        let or_lock = match self.dialect {
            Dialect::Postgres => "ON CONFLICT (run, range_id, epoch) DO UPDATE SET",
            _ => "ON DUPLICATE KEY UPDATE",
        };
        script.push(format!(
            "INSERT INTO {} (run, range_id, epoch) VALUES (0, 0, 0) {or_lock} chunk = 0",
            self.table
        ));
    }

    /// Selects `key_columns` and `key_list` of every slot that lists copies in this archive.
    pub fn select_all(&self) -> String {
        format!(
            "SELECT key_columns, key_list FROM {} WHERE archive = {} AND key_list IS NOT NULL",
            self.table,
            self.dialect.text(&self.archive.name)
        )
    }

    /// Whether a row of `select_all` may list any of `keys`.
    pub fn may_list(row: &Row, key: &KeyShape, keys: &[Key]) -> bool {
        let listed: HashSet<&str> = row.text(1).split(' ').collect();
        row.text(0) != key_columns(key) || keys.iter().any(|key| listed.contains(key.as_str()))
    }

    /// Those of a run, or of one of its ranges.
    pub async fn slots(
        &self,
        connection: &mut Connection,
        run: i64,
        range: Option<i64>,
    ) -> Result<Vec<Slot>> {
        let query = format!(
            "SELECT run, range_id, epoch, chunk, key_columns, key_list FROM {} WHERE run = {run} AND archive = {}{}",
            self.table,
            self.dialect.text(&self.archive.name),
            range
                .map(|id| format!(" AND range_id = {id}"))
                .unwrap_or_default()
        );
        match connection.query(query).await {
            Err(error) if error.cause() == Some(Cause::NoSuchTable) => Ok(Vec::new()),
            other => other?.rows.iter().map(Slot::read).collect(),
        }
    }

    /// Withdraws what the receipt does not cover, and removes the slot. The receipt must be final.
    /// Fails with `Check::Fence` if the slot has changed since it was read.
    pub async fn close(
        &self,
        connection: &mut Connection,
        slot: &Slot,
        receipt: Option<&Receipt>,
    ) -> Result<()> {
        let mut script = self.begin();
        let delete = format!(
            "DELETE FROM {} WHERE run = {} AND range_id = {} AND epoch = {} AND chunk = {}",
            self.table, slot.run, slot.range, slot.epoch, slot.chunk
        );
        script.require_affected(Check::Fence, &delete, 1);
        let unwanted = slot.unwanted(receipt);
        if !unwanted.is_empty() {
            // From the archive alone, so that no change to the task or the source stands in the way.
            let table = Table::read(connection, super::FIELD, &self.archive).await?;
            let columns = serde_json::from_str(&slot.key_columns)
                .map_err(|_| Error::failed("a pending slot cannot be read"))?;
            let key = key_in(table, columns, self.dialect)?;
            let settings = if self.dialect.is_postgres() {
                &[][..]
            } else {
                &[UTC]
            };
            let delete = format!(
                "DELETE FROM {} WHERE {}",
                self.archive.sql(self.dialect),
                key.any_of(&unwanted)?
            );
            script.with_settings(settings, |script| Ok(script.push(delete)))?;
        }
        connection.run(script.commit()).await.map(drop)
    }
}

/// The source's key, as it is written for the archive, where it need not be declared as one.
fn key_in(mut table: Table, names: Vec<String>, dialect: Dialect) -> Result<KeyShape> {
    table
        .columns
        .iter_mut()
        .for_each(|column| column.nullable = false);
    table.indexes = vec![Index {
        name: String::new(),
        primary: false,
        unique: true,
        reversed: vec![false; names.len()],
        columns: names,
        ordered: true,
    }];
    KeyShape::choose(&table, None, dialect)
}

fn key_columns(key: &KeyShape) -> String {
    serde_json::json!(key.columns).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unwanted(receipt: Option<(u64, u64, &str)>) -> String {
        let keys = Key::parse_list("1 2 3").unwrap();
        let slot = Slot {
            run: 1,
            range: 1,
            epoch: 2,
            chunk: 5,
            key_columns: String::new(),
            keys,
        };
        let receipt = receipt.map(|(epoch, chunk, left)| Receipt {
            epoch,
            chunk,
            left: Key::parse_list(left).unwrap(),
        });
        Key::list(&slot.unwanted(receipt.as_ref()))
    }

    #[test]
    fn only_copies_of_rows_known_to_be_undeleted_are_withdrawn() {
        assert_eq!(unwanted(Some((2, 4, "1"))), "1 2 3");
        assert_eq!(unwanted(Some((1, 9, "1"))), "1 2 3");
        assert_eq!(unwanted(Some((2, 5, "2 7"))), "2");
        assert_eq!(unwanted(Some((2, 6, "2"))), "");
        assert_eq!(unwanted(Some((3, 1, "2"))), "");
        assert_eq!(unwanted(None), "");
    }
}
