//! Which of a table's keys to walk.

use super::{KeyShape, part::Part};
use crate::{
    Error, Result,
    catalog::{Index, Table},
    db::Dialect,
};

impl KeyShape {
    /// The key with the columns `wanted`, or else the primary key, or else the narrowest that will do.
    pub fn choose(table: &Table, wanted: Option<&[String]>, dialect: Dialect) -> Result<Self> {
        let mut candidates: Vec<&Index> =
            table.indexes.iter().filter(|index| index.unique).collect();
        candidates.sort_by_key(|index| (!index.primary, index.columns.len()));
        let mut why = String::from("it has no primary key or unique index");
        let mut named = None;
        if let Some(wanted) = wanted {
            let known = |name: &String| {
                table
                    .column(name)
                    .map(|column| column.name.clone())
                    .ok_or_else(|| {
                        Error::refused(
                            "ColumnNotFound",
                            format!(
                                "task.key names {name}, which is not a column of {}.",
                                table.name
                            ),
                        )
                    })
            };
            let wanted = wanted.iter().map(known).collect::<Result<Vec<_>>>()?;
            candidates.retain(|index| {
                index.columns.len() == wanted.len()
                    && index.columns.iter().all(|column| wanted.contains(column))
            });
            why = format!(
                "no unique index has exactly the columns of task.key, ({})",
                wanted.join(", ")
            );
            named = Some(wanted);
        }
        let shapes: Vec<_> = candidates
            .into_iter()
            .map(|index| {
                Self::of(
                    table,
                    index,
                    named.as_ref().unwrap_or(&index.columns),
                    dialect,
                )
            })
            .collect();
        if let Some(Err(flaw)) = shapes.first() {
            why.clone_from(flaw);
        }
        shapes.into_iter().flatten().next().ok_or_else(|| {
            let message = format!(
                "{} has no key that a batch can walk: {why}. It needs a unique index on NOT NULL columns.",
                table.name
            );
            Error::refused("NoUsableKey", message)
        })
    }

    fn of(
        table: &Table,
        index: &Index,
        named: &[String],
        dialect: Dialect,
    ) -> Result<Self, String> {
        if !index.ordered {
            return Err(format!(
                "index {} is partial, or has a prefix, an expression or an order of its own",
                index.name
            ));
        }
        let part = |(name, &reversed): (&String, &bool)| match table.column(name) {
            None => Err(format!("column {name} cannot be read")),
            Some(column) if column.nullable => {
                Err(format!("column {name} of index {} may be NULL", index.name))
            }
            Some(column) => Part::of(column, reversed, dialect).ok_or_else(|| {
                format!(
                    "column {name} of index {} is {}, which cannot be sought exactly",
                    index.name, column.full_type
                )
            }),
        };
        let parts = index
            .columns
            .iter()
            .zip(&index.reversed)
            .map(part)
            .collect::<Result<Vec<_>, _>>()?;
        // In InnoDB the row past a range must be the next key, which partitions do not ensure.
        let in_key_order = dialect.is_postgres() || (index.primary && !table.partitioned);
        let takes_ranges = in_key_order && matches!(&parts[..], [only] if only.is_integer());
        Ok(Self {
            dialect,
            index: index.name.clone(),
            columns: index.columns.clone(),
            parts,
            named: named
                .iter()
                .filter_map(|name| index.columns.iter().position(|column| column == name))
                .collect(),
            takes_ranges,
        })
    }
}
