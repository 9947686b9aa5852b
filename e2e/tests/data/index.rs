//! `task.index` finds few rows in a large table, and still changes each of them once.

use tb_e2e::*;

use crate::common::*;

/// Counters with an indexed `score`, which is `value` of their id.
fn ranked(db: &Db, rows: u64, value: &str) {
    db.exec(&format!(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, n INT NOT NULL DEFAULT 0, score INT);
         CREATE INDEX by_score ON t (score);
         INSERT INTO t (id, score) SELECT i, {value} FROM {}",
        db.series(rows)
    ));
    db.analyze("t");
}

fn by_score(condition: &str, set: &str) -> Manifest {
    Manifest::update("t", condition, set).with("task.index", "by_score")
}

on_each! {
    fn work_follows_the_matching_rows_and_not_the_table(db: Db) {
        ranked(&db, 200_000, "i * 7919 % 200000");
        let batch = by_score("score BETWEEN 100000 AND 100499", "n = n + 1").with("shards", 2);
        let examined = rows_examined(&db, |tb| {
            assert_eq!(tb.run(&batch).completed().rows_done(), 500);
        });
        assert!(examined < 10_000, "{examined} rows examined for 500");
        db.assert_once("t WHERE score BETWEEN 100000 AND 100499");
    }

    fn equal_and_null_entries_are_all_found(db: Db) {
        ranked(&db, 60, "NULLIF(i % 3, 0)");
        run_in_steps(&db, &by_score("score IS NULL OR score = 2", "n = n + 1"), 13).completed();
        db.assert_once("t WHERE id % 3 <> 1");
        assert_eq!(changed(&db), 40);
    }

    fn a_task_that_moves_its_rows_ahead_does_not_meet_them_again(db: Db) {
        ranked(&db, 60, "i");
        run_in_steps(&db, &by_score("score > 0", "n = n + 1, score = score + 10"), 25).completed();
        db.assert_once("t");
    }

    fn rows_that_move_in_the_index_mid_run_change_once(db: Db) {
        ranked(&db, 100, "i");
        let (tb, batch) = (Tb::new(&db.url), by_score("score < 1000", "n = n + 1").with("budget.maxChunkRows", 5));
        tb.call("run --no-wait", &batch.with("budget.maxRows", 50)).in_phase("Suspended");
        // Finished rows move ahead of any cursor, and waiting ones behind it.
        db.exec("UPDATE t SET score = CASE WHEN n = 1 THEN score + 500 ELSE -score END");
        tb.run(&batch).completed();
        db.assert_once("t");
    }

    fn rows_that_keep_moving_in_the_index_change_once(db: Db) {
        ranked(&db, 3000, "i");
        let tb = Tb::new(&db.url);
        let running = tb.start("run", &by_score("score >= 0", "n = n + 1").with("budget.maxChunkRows", 50).with("shards", 2));
        let mut random = fastrand::Rng::with_seed(1);
        eventually("the run ends", || {
            for _ in 0..50 {
                db.exec(&format!("UPDATE t SET score = {} WHERE id = {}", random.u32(..3000), random.u32(1..=3000)));
            }
            !running.is_running()
        });
        running.wait().completed();
        db.assert_once("t");
    }
}
