//! The user's SQL runs in the server's time zone, and keys survive its clock changes.

use tb_e2e::*;

use crate::common::*;

fn server_in(kind: Kind, zone: &str) -> Server {
    Server::with_flags(
        kind,
        &[&format!(
            "--{}={zone}",
            kind.pick("default-time-zone", "timezone")
        )],
    )
}

on_each! {
    fn a_fresh_row_survives_a_purge_west_of_utc(kind: Kind) {
        let server = server_in(kind, kind.pick("-08:00", "Etc/GMT+8"));
        let db = server.db();
        db.exec(&format!("CREATE TABLE t (id INT PRIMARY KEY, at {})", kind.pick("DATETIME", "TIMESTAMP")));
        let conditions = ["at < NOW() - INTERVAL '1' HOUR", "at < :cutoff", "at < :batch_ts - INTERVAL '1' HOUR"];
        for (run, condition) in conditions.into_iter().enumerate() {
            db.exec("DELETE FROM t; INSERT INTO t VALUES (1, NOW()), (2, NOW() - INTERVAL '2' HOUR)");
            let batch = Manifest::delete("t", condition).with("params.cutoff", "NOW() - INTERVAL '1' HOUR");
            Tb::new(&db.url).run(&batch.with("runId", format!("r{run}"))).completed();
            assert_eq!(db.column("SELECT id FROM t"), ["1"], "{condition}");
        }
    }

    fn a_timestamp_key_crosses_the_autumn_clock_change(kind: Kind) {
        let server = server_in(kind, "America/New_York");
        let db = server.db();
        // Every ten minutes from 00:10 to 03:00 New York time, so 01:00 to 01:50 come twice.
        db.session().exec(&format!(
            "{}; CREATE TABLE t (ts {}, id INT, n INT DEFAULT 0, PRIMARY KEY (ts, id));
             INSERT INTO t (ts, id) SELECT TIMESTAMP '2026-11-01 04:00:00' + {}, i % 2 FROM {}",
            kind.pick("SET time_zone = '+00:00'", "SET timezone = 'UTC'"),
            kind.pick("TIMESTAMP NOT NULL DEFAULT '2000-01-01'", "TIMESTAMPTZ"),
            kind.pick("INTERVAL i * 10 MINUTE", "i * INTERVAL '10 minutes'"),
            db.series(24),
        ));
        assert_eq!(run_in_steps(&db, &Manifest::increment("t"), 5).completed().rows_done(), 24);
        db.assert_once("t");
    }
}
