//! Every value arrives as it was.

use tb_e2e::*;

use crate::site::*;

/// Makes a row of NULLs, and a row for each of the longest list's values. Shorter lists repeat.
fn assert_types_survive(
    site: &Site,
    before: &str,
    types: &[(&str, &[&str])],
    show: impl Fn(&str, &str) -> String,
) {
    let each = |sql: &dyn Fn(String, &str, &[&str]) -> String| {
        let columns = types
            .iter()
            .enumerate()
            .map(|(at, (kind, values))| sql(format!("c{at}"), kind, values));
        columns.collect::<Vec<_>>().join(", ")
    };
    site.tables(&format!(
        "id INT PRIMARY KEY, {}",
        each(&|name, kind, _| format!("{name} {kind} NULL"))
    ));
    let mut session = site.source.session();
    session.exec(&format!("{before}; INSERT INTO t (id) VALUES (-1)"));
    for row in 0..types.iter().map(|(_, values)| values.len()).max().unwrap() {
        let values = each(&|_, _, values| values[row % values.len()].into());
        session.exec(&format!("INSERT INTO t VALUES ({row}, {values})"));
    }
    site.assert_moves(&format!(
        "{before}; SELECT id, {} FROM $table",
        each(&|name, kind, _| show(&name, kind))
    ));
}

const TEXTS: &[&str] = &[
    "''",
    "'NULL'",
    "'a  '",
    "'it''s \"\t\n\\\\ \\\\N ;-- ?'",
    "'é😀'",
];

on_each! {
    [mysql, mariadb]
    fn every_mysql_type_arrives_unchanged(kind: Kind) {
        let bytes = &["X''", "X'00'", "X'FF00275C20'"][..];
        let point = "ST_GeomFromText('POINT(1.1 2.2)', 4326)";
        let shapes = [point, "ST_GeomFromText('POLYGON((0 0,1 0,1 1,0 0))')"];
        let mut types: Vec<(&str, &[&str])> = vec![
            ("TINYINT", &["-128", "127"]),
            ("INT(5) ZEROFILL", &["7"]),
            ("BIGINT", &["-9223372036854775808"]),
            ("BIGINT UNSIGNED", &["18446744073709551615"]),
            ("DECIMAL(65,30)", &["-12345678901234567890123456789012345.123456789012345678901234567890", "0"]),
            ("FLOAT", &["1.2345678", "3.402823466e38", "1e-45", "-0e0", "16777217"]),
            ("FLOAT(7,2)", &["1.1"]),
            ("DOUBLE", &["0.1e0 + 0.2e0", "1.7976931348623157e308", "5e-324", "-0e0"]),
            ("BIT(64)", &["0", "X'FFFFFFFFFFFFFFFF'"]),
            ("YEAR", &["0", "2155"]),
            ("DATE", &["'0000-00-00'", "'2020-00-00'", "'2021-02-31'", "'9999-12-31'"]),
            ("TIME(6)", &["'-838:59:59'", "'-00:00:00.000001'"]),
            ("DATETIME(6)", &["'0000-00-00'", "'2026-03-08 02:30:00.999999'"]),
            ("TIMESTAMP(6)", &["0", "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999999'"]),
            ("CHAR(30)", TEXTS),
            ("VARCHAR(300)", TEXTS),
            ("LONGTEXT", TEXTS),
            ("VARCHAR(30) CHARACTER SET utf16", TEXTS),
            ("TEXT CHARACTER SET latin1", &["'é€'", "X'8100'"]),
            ("BINARY(6)", bytes),
            ("VARBINARY(6)", bytes),
            ("BLOB", bytes),
            ("ENUM('z', '1', 'it''s', '')", &["1", "2", "3", "4"]),
            ("SET('b', '1', 'a')", &["0", "2", "7"]),
            ("JSON", &["'null'", r#"'{"b": [1, 1.0, 0.1, 18446744073709551615], "a": "é😀\\n"}'"#]),
            ("GEOMETRY", &shapes),
        ];
        if kind == Kind::MariaDb {
            types.extend([("UUID", &["UUID()"][..]), ("INET6", &["'::ffff:1.2.3.4'"])]);
        }
        let show = |name: &str, kind: &str| match kind {
            "FLOAT" => format!("CAST({name} AS DOUBLE)"),
            _ => format!("HEX(CONCAT({name}))"),
        };
        in_both_places(kind, |site| assert_types_survive(site, "SET sql_mode = 'ALLOW_INVALID_DATES'", &types, show));
    }

    fn key_0_stays_0_and_the_highest_key_moves_too(kind: Kind) {
        in_both_places(kind, |site| {
            site.tables("id INT AUTO_INCREMENT PRIMARY KEY, v INT");
            site.source.exec("INSERT INTO t (v) VALUES (1), (2), (3); UPDATE t SET id = 0 WHERE v = 1");
            site.assert_moves("SELECT * FROM $table");
        });
    }

    fn an_invisible_column_is_archived_too(kind: Kind) {
        in_both_places(kind, |site| {
            site.tables("id INT PRIMARY KEY, v INT INVISIBLE");
            site.source.exec("INSERT INTO t (id, v) VALUES (1, 7)");
            site.assert_moves("SELECT id, v FROM $table");
        });
    }

    /// The source is in New York, where 1793511000 and an hour later are both 01:30.
    fn an_instant_in_the_repeated_hour_stays_that_instant(kind: Kind) {
        let server = Server::with_flags(kind, &["--default-time-zone=America/New_York", "--sql-mode="]);
        for site in [Site::new(server.db(), None), Site::new(server.db(), Some(Db::new(kind))), Site::new(Db::new(kind), Some(server.db()))] {
            for (key, precision) in [("id", 0), ("id", 3), ("ts, id", 0)] {
                let columns = |precision| format!("id INT, ts TIMESTAMP({precision}) NOT NULL, PRIMARY KEY ({key})");
                site.unlike_tables(&columns(0), &columns(precision));
                site.source.session().exec(&format!(
                    "SET time_zone = '+00:00'; INSERT INTO t SELECT i % 2 * 100 + i, FROM_UNIXTIME(1793503800 + i * 1800) FROM {}",
                    site.source.series(10)
                ));
                site.assert_moves("SELECT id, FLOOR(UNIX_TIMESTAMP(ts)) FROM $table");
            }
            site.unlike_tables("id INT PRIMARY KEY, ts TIMESTAMP NULL", "id INT PRIMARY KEY, ts TIMESTAMP NULL, moved DATETIME DEFAULT NOW()");
            site.source.exec("INSERT INTO t VALUES (1, FROM_UNIXTIME(1e9))");
            site.assert_moves("SELECT id, UNIX_TIMESTAMP(ts) FROM $table");
            assert_eq!(site.archive().count("a WHERE ABS(TIMESTAMPDIFF(HOUR, moved, NOW())) < 2"), 1, "a default keeps local time");
        }
    }
}

on_each! {
    [postgres]
    fn every_postgres_type_arrives_unchanged_whatever_the_servers_print(kind: Kind) {
        let floats = &["'NaN'", "'-0'", "'-Infinity'", "0.1::float8 + 0.2", "1.2345678"][..];
        let types: &[(&str, &[&str])] = &[
            ("int8", &["-9223372036854775808"]),
            ("numeric", &["'NaN'", "1.500", "1e100"]),
            ("float4", floats),
            ("float8", floats),
            ("money", &["1234.56"]),
            ("bool", &["true", "false"]),
            ("text", TEXTS),
            ("char(30)", TEXTS),
            ("\"char\"", &["'a'"]),
            ("bytea", &["''", "'\\x00ff275c'"]),
            ("date", &["'infinity'", "'0044-03-02 BC'", "'2026-01-02'"]),
            ("timetz", &["'24:00:00+05:30'"]),
            ("timestamp", &["'2026-01-02 03:04:05.678901'"]),
            ("timestamptz", &["'2026-11-01 05:30+00'", "'2026-11-01 06:30+00'", "'1800-01-02 00:00+00'"]),
            ("interval", &["'-1 day -02:00'", "'1 year -3 days'"]),
            ("uuid", &["gen_random_uuid()"]),
            ("json", &[r#"'{"a":1,  "a":2.50}'"#, "'null'"]),
            ("jsonb", &[r#"'{"a": [2.50, "é\n"]}'"#]),
            ("xml", &["'a<b/>'"]),
            ("inet", &["'10.0.0.1'", "'::1/64'"]),
            ("macaddr", &["'08:00:2b:01:02:03'"]),
            ("varbit", &["B''", "B'010'"]),
            ("point", &["point(0.1::float8 + 0.2, 2)"]),
            ("polygon", &["'((0,0),(1,0),(1,1))'"]),
            ("tsvector", &["'a:1 b:2B'"]),
            ("tstzrange", &["'empty'", "'[2026-01-02 00:00+00,)'"]),
            ("int4[]", &["'{}'", "'[0:1][2:2]={{1},{NULL}}'"]),
            ("text[]", &["ARRAY['NULL', NULL, '', 'a,\"b']"]),
            ("mood", &["'ok'"]),
            ("mood[]", &["'{ok,sad}'"]),
            ("spot", &["ROW(NULL, NULL)", "ROW(1, '')"]),
            ("positive", &["1"]),
        ];
        in_both_places(kind, |site| {
            let settings = [
                ["TimeZone = 'America/New_York'", "DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard", "extra_float_digits = -3"],
                ["TimeZone = 'Asia/Kolkata'", "DateStyle = 'German, MDY'", "bytea_output = escape", "xmloption = document"],
            ];
            for (db, settings) in [&site.source, site.archive()].into_iter().zip(settings).take(1 + usize::from(site.is_apart())) {
                db.exec("CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TYPE spot AS (x int, y text); CREATE DOMAIN positive AS int CHECK (VALUE > 0)");
                for setting in settings {
                    db.exec(&format!("ALTER DATABASE {} SET {setting}", db.name));
                }
            }
            let plain = "SET TimeZone = UTC; SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres; SET extra_float_digits = 1; SET bytea_output = hex";
            assert_types_survive(site, plain, types, |name, _| name.into());
            site.tables("at timestamptz, id int, PRIMARY KEY (at, id)");
            site.source.exec("INSERT INTO t SELECT '2026-11-01 04:00+00'::timestamptz + i * interval '30 min', 9 - i FROM generate_series(1, 12) i");
            site.assert_moves("SELECT extract(epoch FROM at), id FROM $table");
        });
    }

    fn an_identity_column_keeps_its_values(kind: Kind) {
        in_both_places(kind, |site| {
            site.tables("id INT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v INT");
            site.source.exec("INSERT INTO t OVERRIDING SYSTEM VALUE VALUES (0, 1), (70, 2)");
            site.assert_moves("SELECT * FROM $table");
        });
    }
}

on_each! {
    fn a_generated_value_is_kept_in_a_generated_or_a_plain_column(kind: Kind) {
        let twice = "INT GENERATED ALWAYS AS (id * 2) STORED";
        in_both_places(kind, |site| {
            site.unlike_tables(&format!("id INT PRIMARY KEY, g {twice}, p {twice}"), &format!("id INT PRIMARY KEY, g {twice}, p INT"));
            site.source.exec("INSERT INTO t (id) VALUES (1), (2)");
            site.assert_moves("SELECT * FROM $table");
        });
    }

    fn columns_are_matched_by_name_and_may_be_wider(kind: Kind) {
        let (time, latin1) = kind.pick(("DATETIME", "CHARACTER SET latin1"), ("TIMESTAMP", ""));
        in_both_places(kind, |site| {
            site.unlike_tables(
                &format!("id INT PRIMARY KEY, d DECIMAL(5,1), f FLOAT4, w {time}(0), s VARCHAR(5) {latin1}"),
                &format!("s TEXT, w {time}(3), f FLOAT8, d DECIMAL(9,3), extra INT DEFAULT 7, id BIGINT PRIMARY KEY"),
            );
            site.source.exec("INSERT INTO t VALUES (1, 1.5, 0.1, '2026-01-02 03:04:05', 'é ')");
            site.assert_moves("SELECT id, CAST(d AS DECIMAL(9,3)), ROUND(CAST(f AS DECIMAL(20,12)), 5), CAST(w AS TIME(0)), s FROM $table");
        });
    }

    fn any_key_finds_its_copy_even_where_it_is_not_unique(kind: Kind) {
        in_both_places(kind, |site| {
            site.unlike_tables("k VARCHAR(9), id INT, v INT, PRIMARY KEY (k, id)", "k VARCHAR(9), id INT, v INT");
            site.archive().exec("CREATE INDEX by_key ON a (id, k, v)");
            site.source.exec(&format!("INSERT INTO t SELECT CONCAT('k''', i % 7), i, i FROM {}", site.source.series(300)));
            site.archive().exec("INSERT INTO a VALUES ('k''1', 1, 1)");
            site.assert_moves("SELECT * FROM $table");
        });
    }

    fn a_value_of_50_mb_arrives_whole(kind: Kind) {
        let (columns, bytes) = kind.pick(
            ("b LONGBLOB, s LONGTEXT", "UNHEX(REPEAT(CONCAT(SHA2('x', 256), '00'), 1590000))"),
            ("b bytea, s text", "decode(repeat(md5('x') || '00', 3100000), 'hex')"),
        );
        let show = kind.pick("SELECT id, LENGTH(b), SHA2(b, 256), SHA2(s, 256) FROM $table", "SELECT id, length(b), md5(b), md5(s) FROM $table");
        in_both_places(kind, |site| {
            site.tables(&format!("id INT PRIMARY KEY, {columns}"));
            site.source.exec(&format!("INSERT INTO t VALUES (1, '', 'a'), (2, {bytes}, ''), (3, NULL, REPEAT('é''😀', 1000000))"));
            site.assert_moves(show);
        });
    }

    fn a_chunk_is_bounded_in_bytes(kind: Kind) {
        in_both_places(kind, |site| {
            site.tables(kind.pick("id INT PRIMARY KEY, v LONGTEXT", "id INT PRIMARY KEY, v TEXT"));
            site.source.exec(&format!("INSERT INTO t SELECT i, REPEAT('x', 400000) FROM {}", site.source.series(20)));
            site.assert_moves("SELECT id, LENGTH(v) FROM $table");
            assert!(site.source.int("SELECT chunks FROM throttled_batch_run") >= 10);
        });
    }
}
