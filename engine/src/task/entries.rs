//! Locks on the entries of InnoDB's secondary indexes.
//!
//! An online transaction that locks a row through an index takes the entry first and then waits for
//! the row. If we held the row and went on to need the entry, the server would roll back the lighter
//! side, which is the online one. So a row counts as locked only with every entry that the write touches.

use super::Target;
use crate::{
    Result,
    catalog::{Column, Index},
    db::{Connection, Lock},
    sql::Fragment,
};

const ALIAS: &str = "tb_entry";

/// Conditions to follow a locking read's own, each starting with `AND`.
pub async fn locks(
    connection: &mut Connection,
    target: &Target,
    changed: Option<&[String]>,
) -> Result<String> {
    if target.dialect.is_postgres() {
        return Ok(String::new());
    }
    let table = &target.table;
    let changed = changed.map(|columns| changed_with(target, columns));
    let touched = |index: &&Index| {
        index.name != target.key.index
            && !index.primary
            && index.columns.iter().any(|column| {
                changed
                    .as_ref()
                    .is_none_or(|changed| changed.contains(column))
            })
    };
    let row_id = table
        .indexes
        .iter()
        .find(|index| index.primary)
        .map_or(&target.key.columns, |index| &index.columns);
    let mut locks = String::new();
    for index in table.indexes.iter().filter(touched) {
        let lock = entry_lock(target, index, row_id);
        if index.unique || seeks_one_entry(connection, target, &lock, index, row_id).await? {
            locks += &format!(" AND {lock}");
        }
    }
    Ok(locks)
}

/// The columns that change when `columns` are written, as the catalog spells them.
pub fn changed_with(target: &Target, columns: &[String]) -> Vec<String> {
    let table = &target.table;
    let mut changed: Vec<String> = columns
        .iter()
        .filter_map(|name| Some(table.column(name)?.name.clone()))
        .collect();
    if changed.is_empty() {
        return changed;
    }
    changed.extend(
        table
            .columns
            .iter()
            .filter(|column| column.auto_updated)
            .map(|column| column.name.clone()),
    );
    // A generated column can use only generated columns that come before it.
    for Column {
        name, generated, ..
    } in &table.columns
    {
        let follows = |expression: &String| match Fragment::parse(
            name,
            &expression.replace("\\'", "'"),
            target.syntax,
        ) {
            Ok(expression) => changed.iter().any(|column| expression.mentions(column)),
            Err(_) => true,
        };
        if generated.as_ref().is_some_and(follows) {
            changed.push(name.clone());
        }
    }
    changed
}

fn entry_lock(target: &Target, index: &Index, row_id: &[String]) -> String {
    let (dialect, table) = (target.dialect, target.table_sql());
    let same = |op: &'static str| {
        let table = &table;
        move |column: &String| format!("{ALIAS}.{0} {op} {table}.{0}", dialect.name(column))
    };
    let mut exempt = String::new();
    let terms: Vec<String> = if index.unique {
        // Entries with a NULL are not unique, and cannot be told apart by a seek.
        let nullable = index.columns.iter().filter(|name| {
            target
                .table
                .column(name)
                .is_some_and(|column| column.nullable)
        });
        exempt
            .extend(nullable.map(|column| format!("{table}.{} IS NULL OR ", dialect.name(column))));
        index.columns.iter().map(same("=")).collect()
    } else {
        index
            .columns
            .iter()
            .map(same("<=>"))
            .chain(row_id.iter().map(same("=")))
            .collect()
    };
    format!(
        "({exempt}(SELECT 1 FROM {table} {ALIAS}{} WHERE {} LIMIT 1 {}) IS NOT NULL)",
        dialect.force_index(&index.name),
        terms.join(" AND "),
        dialect.lock_clause(Lock::Delete)
    )
}

/// An entry ends in its row's key, but the planner does not use that part of a very long index.
/// Without it, the read would lock every entry with the same value.
async fn seeks_one_entry(
    connection: &mut Connection,
    target: &Target,
    lock: &str,
    index: &Index,
    row_id: &[String],
) -> Result<bool> {
    let explain = format!(
        "EXPLAIN FORMAT=TRADITIONAL SELECT 1 FROM {} WHERE {lock}",
        target.table_sql()
    );
    let reply = connection
        .query(explain)
        .await
        .map_err(|error| error.into_refusal("locking the table's rows"))?;
    let at = |name: &str| {
        reply
            .columns
            .iter()
            .position(|column| column == name)
            .unwrap_or(usize::MAX)
    };
    let parts = index.columns.len()
        + row_id
            .iter()
            .filter(|column| !index.columns.contains(column))
            .count();
    let step = reply.rows.iter().find(|row| row.text(at("table")) == ALIAS);
    let seeks = step
        .and_then(|row| row.optional(at("ref")))
        .is_some_and(|refs| refs.split(',').count() >= parts);
    if !seeks {
        tracing::warn!(
            index = index.name,
            "the entries of this index cannot be locked one by one"
        );
    }
    Ok(seeks)
}
