//! The way from the source table into the archive: which columns go where, and how a copy is found.

use super::{
    fit::{Room, fits},
    pair::{Pair, Side},
};
use crate::{
    Check, Error, Result,
    catalog::{Column, Index, Table},
    db::{Dialect, Script},
    sql::identifier,
    task::Target,
};

/// MySQL settings under which an insert keeps key 0 and the dates that an older mode let in.
pub const VERBATIM: (&str, &str) = (
    "sql_mode",
    "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES",
);
/// No hour is repeated there.
pub const UTC: (&str, &str) = ("time_zone", "+00:00");
/// PostgreSQL settings under which every server prints a value alike, and in full. Reading it back
/// needs all but the first.
pub const PRINTING: [(&str, &str); 8] = [
    ("TimeZone", "UTC"),
    ("DateStyle", "ISO"),
    ("IntervalStyle", "postgres"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("lc_monetary", "C"),
    ("xmloption", "content"),
    ("array_nulls", "on"),
];

pub struct Route {
    pub dialect: Dialect,
    pub table: Table,
    pub pairs: Vec<Pair>,
    /// Those of the key, in its order.
    pub key: Vec<Pair>,
    /// The archive's index that finds a key.
    pub index: String,
    /// Whether the archive can hold a key only once.
    pub unique: bool,
}

impl Route {
    /// Refuses an archive that would lose a column or a value, or that has to be scanned.
    pub fn new(target: &Target, table: Table, wanted: Option<&[String]>) -> Result<Self> {
        let pair = |column: &Column| pair(target, &table, column);
        let pairs = copied(target, wanted)?
            .into_iter()
            .map(pair)
            .collect::<Result<Vec<_>>>()?;
        let key = target
            .key
            .columns
            .iter()
            .map(|name| key_pair(&table, &pairs, name))
            .collect::<Result<Vec<_>>>()?;
        let index = finding_index(target.dialect, &table, &key)?;
        Ok(Self {
            dialect: target.dialect,
            index: index.name.clone(),
            unique: index.unique && index.columns.len() == key.len(),
            table,
            pairs,
            key,
        })
    }

    pub fn table_sql(&self) -> String {
        self.table.name.sql(self.dialect)
    }

    pub fn by_key(&self) -> String {
        format!(
            "{}{}",
            self.table_sql(),
            self.dialect.force_index(&self.index)
        )
    }

    /// A generated column computes its own value, which is then compared like any other.
    pub fn written(&self) -> impl Iterator<Item = &Pair> {
        self.pairs
            .iter()
            .filter(|pair| pair.archive.generated.is_none())
    }

    /// To be followed by the values of `written`.
    pub fn insert(&self) -> String {
        let identity = if self.dialect.is_postgres() {
            " OVERRIDING SYSTEM VALUE"
        } else {
            ""
        };
        format!(
            "INSERT INTO {} ({}){identity}",
            self.table_sql(),
            names(self.written(), Side::Archive)
        )
    }

    /// `Script::require_found`, under settings in which no two keys look alike.
    pub fn require_found(
        &self,
        script: &mut Script,
        check: Check,
        source: &str,
        rows: u64,
    ) -> Result<()> {
        script.with_settings(self.finding(), |script| {
            script.require_found(check, source, rows);
            Ok(())
        })
    }

    pub fn finding(&self) -> &'static [(&'static str, &'static str)] {
        if self.key.iter().any(Pair::is_instant) {
            &[UTC]
        } else {
            &[]
        }
    }

    /// Has deferred triggers do now whatever they would do to the copies at commit.
    pub fn run_triggers(&self, script: &mut Script) {
        if self.dialect.is_postgres() {
            script.push("SET CONSTRAINTS ALL IMMEDIATE");
        }
    }

    /// About how many bytes a row of the source has.
    pub fn weight(&self) -> String {
        let short: u64 = self.pairs.iter().filter_map(Pair::short_bytes).sum();
        let long = self.pairs.iter().filter(|pair| pair.is_long());
        long.fold(short.to_string(), |sum, pair| {
            format!("{sum} + {}", pair.length())
        })
    }

    /// A row's SHA-256, which is the same on both sides exactly if the rows are identical.
    pub fn digest(&self, side: Side) -> String {
        if self.dialect.is_postgres() {
            let values = list(&self.pairs, |pair| pair.exact(side, &pair.name(side)));
            return format!("encode(sha256(convert_to(ROW({values})::text, 'UTF8')), 'hex')");
        }
        // Unlike CONCAT_WS, this gives NULL if any part could not be computed.
        format!(
            "SHA2(CONCAT({}), 256)",
            list(&self.pairs, |pair| format!("{}, ','", pair.mark(side)))
        )
    }
}

pub fn list<T>(items: impl IntoIterator<Item = T>, sql: impl FnMut(T) -> String) -> String {
    items.into_iter().map(sql).collect::<Vec<_>>().join(", ")
}

pub fn names<'a>(pairs: impl IntoIterator<Item = &'a Pair>, side: Side) -> String {
    list(pairs, |pair| pair.name(side))
}

fn copied<'a>(target: &'a Target, wanted: Option<&[String]>) -> Result<Vec<&'a Column>> {
    const FIELD: &str = "task.archive.columns";
    let table = &target.table;
    let Some(wanted) = wanted else {
        return Ok(table.columns.iter().collect());
    };
    let known = |name: &String| {
        table
            .column(&identifier(FIELD, name, target.syntax)?)
            .ok_or_else(|| {
                Error::refused(
                    "ColumnNotFound",
                    format!(
                        "{FIELD} names {name}, which is not a column of {}.",
                        table.name
                    ),
                )
            })
    };
    let wanted = wanted.iter().map(known).collect::<Result<Vec<_>>>()?;
    Ok(table
        .columns
        .iter()
        .filter(|column| wanted.contains(column))
        .collect())
}

fn pair(target: &Target, table: &Table, source: &Column) -> Result<Pair> {
    let (name, from) = (&source.name, &target.table.name);
    // PostgreSQL tells names apart by their case.
    let archive = table
        .column(name)
        .filter(|column| !target.dialect.is_postgres() || column.name == *name);
    let Some(archive) = archive else {
        let message = format!(
            "{} has no column {name}, so that column of {from} would be lost. Add it as {}, or leave it out on \
             purpose by listing the others in task.archive.columns.",
            table.name,
            declared(source)
        );
        return Err(Error::refused("ArchiveColumnMissing", message));
    };
    if !fits(source, archive, target.dialect) {
        let message = format!(
            "Column {name} is {} in {from} but {} in {}, which would not keep every value as it is. Give it the \
             source's type there.",
            declared(source),
            declared(archive),
            table.name
        );
        return Err(Error::refused("ArchiveColumnLossy", message));
    }
    Ok(Pair {
        dialect: target.dialect,
        source: source.clone(),
        archive: archive.clone(),
    })
}

/// A key must pick the same row on both sides, or one row's copy could be taken for another's.
fn key_pair(table: &Table, pairs: &[Pair], name: &str) -> Result<Pair> {
    let Some(pair) = pairs.iter().find(|pair| pair.source.name == name) else {
        let message = format!(
            "task.archive.columns leaves out {name}, but a copy is found by its key. Add it."
        );
        return Err(Error::refused("ArchiveColumnMissing", message));
    };
    let Pair {
        dialect,
        source,
        archive,
    } = pair;
    let both = |kinds: [&str; 2]| {
        [source, archive]
            .iter()
            .all(|column| kinds.contains(&column.base_type.as_str()))
    };
    let same_kind = source.base_type == archive.base_type
        || both(["varchar", "text"]) && dialect.is_postgres()
        || matches!(Room::of(archive, *dialect), Room::Integer { .. });
    // PostgreSQL's collations agree on what is equal, unless one was made not to.
    let built_in = |column: &Column| {
        matches!(
            column.collation.as_deref(),
            Some("\"default\"" | "\"C\"" | "\"POSIX\"")
        )
    };
    if same_kind
        && (source.collation == archive.collation || dialect.is_postgres() && built_in(archive))
    {
        return Ok(pair.clone());
    }
    let message = format!(
        "Key column {name} is {} in the source but {} in {}, so the two might not agree on which keys are equal. \
         Give it the source's type and collation there.",
        declared(source),
        declared(archive),
        table.name
    );
    Err(Error::refused("ArchiveKeyDiffers", message))
}

fn finding_index<'a>(dialect: Dialect, table: &'a Table, key: &[Pair]) -> Result<&'a Index> {
    let leads = |index: &&Index| {
        let leading = index.columns.get(..key.len());
        index.ordered
            && leading
                .is_some_and(|leading| key.iter().all(|pair| leading.contains(&pair.archive.name)))
    };
    let best = table
        .indexes
        .iter()
        .filter(leads)
        .min_by_key(|index| (index.columns.len(), !index.unique));
    best.ok_or_else(|| {
        let message = format!(
            "{} has no index that starts with the key, so every chunk would scan it to check its copies. \
             Run: CREATE INDEX {} ON {} ({})",
            table.name,
            dialect.name(&format!("{}_key", table.name.name)),
            table.name.sql(dialect),
            names(key, Side::Archive)
        );
        Error::refused("ArchiveNotIndexed", message)
    })
}

fn declared(column: &Column) -> String {
    match column
        .collation
        .as_ref()
        .filter(|collation| *collation != "\"default\"")
    {
        Some(collation) => format!("{} COLLATE {collation}", column.full_type),
        None => column.full_type.clone(),
    }
}
