//! Over random schemas, keys and conditions, a batch equals one plain statement on a copy.

use fastrand::Rng;
use tb_e2e::*;

use crate::common::knob;

/// A column type, and a source of literals that collide and sort awkwardly.
type Column = (&'static str, fn(&mut Rng) -> String);

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn text(random: &mut Rng) -> String {
    let pieces = [
        "a", "A", "b", "Z", "é", "ß", "ss", " ", "''", "%", "_", "0", "\t",
    ];
    format!(
        "'{}'",
        (0..random.usize(..4))
            .map(|_| pick(random, &pieces))
            .collect::<String>()
    )
}

fn bytes(random: &mut Rng) -> String {
    (0..random.usize(..4))
        .map(|_| pick(random, &["00", "20", "27", "5c", "80", "ff"]))
        .collect()
}

fn moment(random: &mut Rng) -> String {
    format!(
        "'2026-0{}-28 23:59:59.{:06}'",
        random.u8(1..4),
        pick(random, &[0, 1, 2, 500_000, 999_999])
    )
}

fn letter(random: &mut Rng) -> String {
    pick(random, &["'z'", "'a'", "'2'", "'1'"]).into()
}

fn key_types(kind: Kind) -> Vec<Column> {
    let mut types: Vec<Column> = vec![
        ("SMALLINT", |r| r.i8(-5..5).to_string()),
        ("INT", |r| r.i16(..).to_string()),
        ("BIGINT", |r| {
            (pick(r, &[i64::MIN, -1, 1 << 53, i64::MAX - 9]) + r.i64(0..10)).to_string()
        }),
        ("DECIMAL(30, 20)", |r| {
            format!("{}.{:020}", r.i8(-1..2), r.u8(..20))
        }),
        ("DATE", |r| {
            format!(
                "'{}-02-0{}'",
                pick(r, &[1000, 1969, 2038, 9999]),
                r.u8(1..10)
            )
        }),
        ("BOOLEAN", |r| r.bool().to_string()),
        ("CHAR(6)", text),
        ("VARCHAR(8)", text),
    ];
    let mysql: Vec<Column> = vec![
        ("BIGINT UNSIGNED", |r| (u64::MAX - r.u64(..50)).to_string()),
        ("VARCHAR(8) COLLATE utf8mb4_bin", text),
        ("VARCHAR(8) COLLATE utf8mb4_unicode_ci", text),
        ("VARCHAR(8) COLLATE latin1_german2_ci", text),
        ("VARCHAR(8) COLLATE utf16_general_ci", text),
        ("VARBINARY(4)", |r| format!("x'{}'", bytes(r))),
        ("BINARY(4)", |r| format!("x'{}'", bytes(r))),
        ("DATETIME(6)", moment),
        ("TIMESTAMP(6) DEFAULT '2000-01-01'", moment),
        ("ENUM('z', 'a', '2', '1')", letter),
    ];
    let postgres: Vec<Column> = vec![
        ("CITEXT", text),
        ("BYTEA", |r| format!("'\\x{}'", bytes(r))),
        ("UUID", |r| format!("'{:032x}'", r.u128(..))),
        ("TIMESTAMP", moment),
        ("TIMESTAMPTZ", moment),
        ("letter", letter),
    ];
    types.extend(kind.pick(mysql, postgres));
    types
}

fn condition(random: &mut Rng, first_key: &Column, depth: u8) -> String {
    let side = |random: &mut Rng| condition(random, first_key, depth - 1);
    let compare = pick(random, &["<", "<=", "<>", ">=", ">", "="]);
    match random.u8(..if depth == 0 { 5 } else { 9 }) {
        0 => format!("a {compare} {}", random.u8(..10)),
        1 => format!("k0 {compare} {}", first_key.1(random)),
        2 => format!("serial_no % {} <> 0", random.u8(2..6)),
        3 => pick(random, &["a IS NULL", "a IS NOT NULL", "true"]).into(),
        4 => format!("a IN (SELECT a FROM picked WHERE a > {})", random.u8(..8)),
        5 => format!("NOT ({})", side(random)),
        6 => format!("({}) AND ({})", side(random), side(random)),
        _ => format!("{} OR {}", side(random), side(random)),
    }
}

/// Creates `t` and `copy` alike, and returns the key's columns.
fn create_tables(db: &Db, random: &mut Rng) -> Vec<Column> {
    let types = key_types(db.kind);
    let key: Vec<_> = (0..random.usize(1..=3))
        .map(|_| pick(random, &types))
        .collect();
    let names = key_names(&key).join(", ");
    let columns: String = key
        .iter()
        .enumerate()
        .map(|(i, (sql, _))| format!("k{i} {sql} NOT NULL, "))
        .collect();
    let directions = key_names(&key)
        .into_iter()
        .map(|name| name + pick(random, &["", " DESC"]));
    let unique = format!("({})", directions.collect::<Vec<_>>().join(", "));
    let is_primary = random.bool();
    let row = |serial| {
        let key: String = key.iter().map(|(_, value)| value(random) + ", ").collect();
        let a = if random.u8(..5) == 0 {
            "NULL".into()
        } else {
            random.u8(..10).to_string()
        };
        format!("({key}{serial}, {a}, 0)")
    };
    let rows = (0..150).map(row).collect::<Vec<_>>().join(", ");
    let (ignore, on_conflict) = db.kind.pick(("IGNORE", ""), ("", "ON CONFLICT DO NOTHING"));
    for table in ["t", "copy"] {
        let add_key = if is_primary {
            format!("ALTER TABLE {table} ADD PRIMARY KEY ({names})")
        } else {
            format!("CREATE UNIQUE INDEX {table}_key ON {table} {unique}")
        };
        db.exec(&format!(
            "DROP TABLE IF EXISTS {table};
             CREATE TABLE {table} ({columns} serial_no INT, a INT, n INT);
             {add_key};
             CREATE INDEX {table}_a ON {table} (a);
             INSERT {ignore} INTO {table} VALUES {rows} {on_conflict}"
        ));
    }
    key
}

fn key_names(key: &[Column]) -> Vec<String> {
    (0..key.len()).map(|i| format!("k{i}")).collect()
}

fn check(db: &Db, seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let key = create_tables(db, random);
    let (condition, set) = (condition(random, &key[0], 2), "n = n + 1, a = 9 - a");
    let update = format!("UPDATE copy SET {set} WHERE {condition}");
    let (batch, plain) = match random.u8(..3) {
        0 => (
            Manifest::delete("t", &condition),
            format!("DELETE FROM copy WHERE {condition}"),
        ),
        1 => (Manifest::update("t", &condition, set), update),
        _ => {
            let names = key_names(&key);
            let statement = format!("UPDATE t SET {set} WHERE ({}) IN (:keys)", names.join(", "));
            let task = json!({"table": "t", "key": names, "where": condition, "sql": {"statements": [statement]}});
            (Manifest::new(task), update)
        }
    };
    let batch = batch
        .with("runId", format!("seed-{seed}"))
        .with("shards", random.u8(1..=4))
        .with("budget.maxChunkRows", pick(random, &[1, 2, 7, 1000]));
    let batch = if condition.contains("a ") && random.bool() {
        batch.with("task.index", "t_a")
    } else {
        batch
    };
    let types: Vec<_> = key.iter().map(|(sql, _)| sql).collect();
    println!(
        "TB_SEED={seed} TB_CASES=1: key {types:?}, {}",
        batch.0["spec"]
    );

    let matching = db.count(&format!("copy WHERE {condition}")) as u64;
    db.exec(&plain);
    let tb = Tb::new(&db.url);
    if random.bool() {
        tb.call(
            "run --no-wait",
            &batch.with("budget.maxRows", random.u64(1..=matching.max(1))),
        );
    }
    assert_eq!(tb.run(&batch).completed().rows_done(), matching);
    let content = |table| {
        db.rows(&format!(
            "SELECT serial_no, a, n FROM {table} ORDER BY serial_no"
        ))
    };
    assert_eq!(content("t"), content("copy"));
}

on_each! {
    fn a_batch_equals_one_plain_statement(db: Db) {
        db.exec("CREATE TABLE picked (a INT); INSERT INTO picked VALUES (1), (4), (5), (9)");
        if db.kind.is_postgres() {
            db.exec("CREATE EXTENSION citext; CREATE TYPE letter AS ENUM ('z', 'a', '2', '1')");
        }
        let first = knob("TB_SEED", 0);
        (first..first + knob("TB_CASES", 15)).for_each(|seed| check(&db, seed));
    }
}
