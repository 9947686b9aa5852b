//! What an archive does to its source, wherever the copies go.

use crate::{
    Check, Error, Result,
    catalog::Table,
    db::{Connection, Dialect, Script},
    keys::Key,
    task::{Target, delete},
};

pub struct Source {
    pub keep: bool,
    /// True for as long as the table has the columns and foreign keys that were planned with.
    unaltered: String,
}

impl Source {
    pub async fn prepare(connection: &mut Connection, target: &Target, keep: bool) -> Result<Self> {
        let table = &target.table;
        // Read first, so that a key added while the rest is checked shows as a change.
        let query = format!(
            "SELECT CONCAT(({}), {})",
            columns_digest(target),
            foreign_keys(target)
        );
        let digest = target
            .dialect
            .text(connection.query(&query).await?.row()?.text(0));
        let children = if keep {
            Vec::new()
        } else {
            table.cascades(connection).await?
        };
        if !children.is_empty() {
            let message = format!(
                "Deleting from {} also deletes or changes rows of {}, which would not be archived. Archive those \
                 rows first and make the foreign key ON DELETE RESTRICT, or set task.archive.keepSource.",
                table.name,
                children.join(", ")
            );
            return Err(Error::refused("Cascade", message));
        }
        if Table::read(connection, "task.table", &table.name)
            .await?
            .columns
            != table.columns
        {
            return Err(Error::Busy(format!("{} is being altered", table.name)));
        }
        Ok(Self {
            keep,
            unaltered: format!("({query}) = {digest}"),
        })
    }

    /// It follows the locking of rows, which keeps the table as it is until the commit.
    pub fn require_unaltered(&self, script: &mut Script) {
        script.require(Check::Plan, &self.unaltered);
    }

    pub fn remove(&self, script: &mut Script, target: &Target, keys: &[Key]) -> Result<()> {
        if self.keep {
            return Ok(());
        }
        for condition in target.key.exactly(keys)? {
            let delete = delete::sql(target, &condition);
            // Only there can a trigger cancel a delete without an error.
            if target.dialect.is_postgres() {
                script.require_affected(Check::Deleted, &delete, keys.len() as u64);
            } else {
                script.push(target.dialect.impatient(&delete));
            }
        }
        Ok(())
    }

    pub fn samples(&self, target: &Target) -> Vec<(String, String)> {
        // MySQL's catalog hides a column that the account may not read. This does not.
        let read = format!("SELECT * FROM {} WHERE 1 = 0", target.table_sql());
        let delete = (!self.keep).then(|| delete::sql(target, "1 = 0"));
        [read]
            .into_iter()
            .chain(delete)
            .map(|sql| ("task.table".into(), sql))
            .collect()
    }

    pub fn changed_columns(&self) -> Option<&[String]> {
        self.keep.then_some(&[])
    }
}

/// An expression that changes when a foreign key comes to cascade from the table.
fn foreign_keys(target: &Target) -> String {
    let (dialect, name) = (target.dialect, &target.table.name);
    match dialect {
        // Each foreign key puts triggers on its parent, and those are indexed by table.
        Dialect::Postgres => format!(
            "(SELECT sum(oid::bigint) FROM pg_trigger WHERE tgrelid = {}::regclass)",
            dialect.text(&target.table_sql())
        ),
        Dialect::MySql => format!(
            "(SELECT COUNT(*) FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE UNIQUE_CONSTRAINT_SCHEMA = {} \
             AND REFERENCED_TABLE_NAME = {} AND DELETE_RULE IN ('CASCADE', 'SET NULL'))",
            dialect.text_or_null(name.schema.as_deref()),
            dialect.text(&name.name)
        ),
        // It would open every table on the server to answer, so there only each new plan looks.
        Dialect::MariaDb => "''".into(),
    }
}

fn columns_digest(target: &Target) -> String {
    let (dialect, name) = (target.dialect, &target.table.name);
    if dialect.is_postgres() {
        return format!(
            "SELECT encode(sha256(convert_to(string_agg(ROW(attname, atttypid, atttypmod)::text, '' ORDER BY attnum), \
             'UTF8')), 'hex') FROM pg_attribute WHERE attrelid = {}::regclass AND attnum > 0 AND NOT attisdropped",
            dialect.text(&target.table_sql())
        );
    }
    // COLUMN_TYPE would cost MariaDB a table on disk. What only it shows, a sign or an enum's labels,
    // changes no exact form.
    format!(
        "SELECT SHA2(GROUP_CONCAT(CONCAT_WS(' ', HEX(COLUMN_NAME), HEX(DATA_TYPE), CHARACTER_MAXIMUM_LENGTH, \
         NUMERIC_PRECISION, NUMERIC_SCALE, DATETIME_PRECISION, HEX(COLLATION_NAME)) \
         ORDER BY ORDINAL_POSITION), 256) FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}",
        dialect.text_or_null(name.schema.as_deref()),
        dialect.text(&name.name)
    )
}
