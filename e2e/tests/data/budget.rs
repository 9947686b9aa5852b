//! The budget is a ceiling. A slow machine only makes these easier to pass.

use std::time::Instant;

use tb_e2e::*;

use crate::{common::*, tasks::sql_task};

fn seconds(work: impl FnOnce() -> Outcome) -> f64 {
    let start = Instant::now();
    work().completed();
    start.elapsed().as_secs_f64()
}

/// Counters that also record when, in seconds, their chunk ran.
fn stamped(db: &Db, rows: u64) -> Manifest {
    db.counters("t", rows);
    db.exec("ALTER TABLE t ADD at DECIMAL(20, 6)");
    let now = db
        .kind
        .pick("UNIX_TIMESTAMP(NOW(6))", "extract(epoch FROM now())");
    Manifest::update("t", "true", &format!("n = n + 1, at = {now}"))
}

on_each! {
    fn no_interval_holds_more_than_the_rate_and_a_chunk_per_shard(db: Db) {
        let batch = stamped(&db, 2000).with("shards", 4).with_yaml("budget", "{rowsPerSecond: 500, maxChunkRows: 20}");
        Tb::new(&db.url).run(&batch).completed();
        let chunks: Vec<[f64; 2]> = db
            .rows("SELECT at, COUNT(*) FROM t GROUP BY at ORDER BY at")
            .iter()
            .map(|row| [0, 1].map(|i| row[i].as_ref().unwrap().parse().unwrap()))
            .collect();
        for (first, [start, _]) in chunks.iter().enumerate() {
            let mut rows = 0.0;
            for [at, size] in &chunks[first..] {
                rows += size;
                // A second chunk each, for one that was paid for in time and reached the server late.
                assert!(rows <= 500.0 * (at - start) + 2.0 * 4.0 * 20.0, "{rows} rows in {} s", at - start);
            }
        }
    }

    fn no_chunk_passes_max_chunk_rows(db: Db) {
        Tb::new(&db.url).run(&stamped(&db, 1000).with("budget.maxChunkRows", 17)).completed();
        assert!(db.int("SELECT MAX(size) FROM (SELECT COUNT(*) AS size FROM t GROUP BY at) c") <= 17);
    }

    fn max_rows_is_exact_across_shards(db: Db) {
        db.counters("t", MANY);
        let (tb, batch) = (Tb::new(&db.url), Manifest::update("t", "id % 3 > 0", "n = n + 1").with("shards", 8));
        for limit in [1, 777, 777, 9001] {
            let outcome = tb.call("run --no-wait", &batch.with("budget.maxRows", limit));
            assert_eq!(outcome.exits(3).in_phase("Suspended").rows_done(), limit);
            assert_eq!(changed(&db), limit as i64);
        }
        tb.run(&batch).completed();
        db.assert_once("t WHERE id % 3 > 0");
    }

    fn rows_of_other_tables_are_charged(db: Db) {
        db.counters("t", 20);
        db.exec(&format!(
            "CREATE TABLE item (parent BIGINT, id INT, PRIMARY KEY (parent, id)); INSERT INTO item SELECT i % 20 + 1, i FROM {}",
            db.series(2000)
        ));
        let batch = sql_task("t", &["id"], "true", &["DELETE FROM item WHERE parent IN (:keys)"])
            .with_yaml("budget", "{rowsPerSecond: 400, maxChunkRows: 1}");
        assert!(seconds(|| Tb::new(&db.url).run(&batch)) >= 1900.0 / 400.0);
        assert_eq!(db.count("item"), 0);
    }

    fn a_scan_that_finds_nothing_is_paced_and_checkpointed(db: Db) {
        db.counters("t", 200_000);
        let tb = Tb::new(&db.url);
        let batch = Manifest::update("t", "n + id = 199999", "n = n + 1");
        let (holder, start) = (hold(&db, 199_999), Instant::now());
        let running = tb.start("run", &batch.with("budget.scanRowsPerSecond", 25_000));
        running.until("most is scanned", || tb.status(&batch)["progress"]["percent"].as_f64() > Some(60.0));
        assert!(start.elapsed().as_secs_f64() > 3.0);
        running.end_with(Signal::INT);
        drop(holder);
        let rest = rows_examined(&db, |tb| {
            tb.call("run --retry", &batch).completed();
        });
        assert!(rest < 350_000, "{rest} rows examined after the restart");
        assert_eq!(db.column("SELECT id FROM t WHERE n > 0"), ["199999"]);
    }
}
