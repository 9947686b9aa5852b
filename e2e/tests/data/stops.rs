//! A stop sticks, and every way on from it leaves each row changed once.

use tb_e2e::*;

use crate::common::*;

/// Counters of which rows 17 and 60 cannot be incremented.
fn with_bad_rows(db: &Db) -> (Tb, Manifest) {
    db.counters("t", 100);
    db.exec("ALTER TABLE t ADD CONSTRAINT frozen_rows CHECK (n = 0 OR id NOT IN (17, 60))");
    (
        Tb::new(&db.url),
        Manifest::increment("t").with("budget.maxChunkRows", 10),
    )
}

on_each! {
    fn an_error_halts_until_a_person_retries(db: Db) {
        let (tb, batch) = with_bad_rows(&db);
        tb.run(&batch).halted().says("frozen_rows");
        let done = changed(&db);
        db.exec("ALTER TABLE t DROP CONSTRAINT frozen_rows");
        tb.run(&batch).halted();
        tb.run(&batch.with("runId", "other")).halted();
        assert_eq!(changed(&db), done);
        retry_to_the_end(&tb, &db, &batch);
    }

    fn skip_rows_leaves_out_only_the_offending_rows(db: Db) {
        let (tb, batch) = with_bad_rows(&db);
        let mut outcome = tb.run(&batch).halted();
        for _ in 0..2 {
            if outcome.phase() == "Halted" {
                tb.call("skip-rows", &batch).exits(0);
                outcome = tb.run(&batch);
            }
        }
        let outcome = outcome.completed().because("CompletedWithSkips");
        assert_eq!((outcome.rows_done(), &outcome.status["progress"]["rowsSkipped"]), (98, &json!(2)));
        db.assert_once("t WHERE id NOT IN (17, 60)");
    }

    fn rows_that_stay_busy_halt_the_run(db: Db) {
        db.counters("t", 50);
        let holder = hold(&db, 7);
        let (tb, batch) = (Tb::new(&db.url), Manifest::increment("t"));
        let running = tb.start("run", &batch);
        eventually("it halts", || {
            // Half an hour of visits.
            let _ = db.try_rows("UPDATE throttled_batch_range SET visits = 1000000 WHERE visits > 0");
            !running.is_running()
        });
        running.wait().halted().because("RowsBusy").says("id = 7");
        drop(holder);
        retry_to_the_end(&tb, &db, &batch);
    }

    fn an_aborted_run_stays_over(db: Db) {
        let (tb, batch) = with_bad_rows(&db);
        tb.run(&batch).halted();
        let done = changed(&db);
        db.exec("ALTER TABLE t DROP CONSTRAINT frozen_rows");
        tb.call("abort", &batch).exits(0);
        tb.call("run --retry", &batch).in_phase("Aborted");
        assert_eq!(changed(&db), done);
    }

    fn a_kill_stops_every_shard_and_a_retry_waits_for_the_cooldown(db: Db) {
        db.counters("t", MANY);
        let (tb, batch) = (Tb::new(&db.url), Manifest::increment("t").with("shards", 3));
        let cautious = batch.with("failurePolicy.cooldown", "30m");
        let running = start_slowly(&tb, &db, &cautious);
        tb.call("kill", &cautious).exits(0);
        running.wait().halted().because("Killed");
        let done = changed(&db);
        tb.call("retry", &cautious).exits(0);
        tb.call("run --no-wait", &cautious).exits(3).in_phase("CoolingDown");
        assert_eq!(changed(&db), done);
    }

    fn a_crash_is_a_kill_and_the_shards_may_change_after_it(db: Db) {
        db.counters("t", MANY);
        let (tb, batch) = (Tb::new(&db.url), Manifest::increment("t"));
        start_slowly(&tb, &db, &batch.with("shards", 5)).end_with(Signal::KILL);
        tb.run(&batch).halted().because("Killed");
        tb.call("run --retry --no-wait", &batch.with("shards", 8).with("budget.maxRows", 5000)).in_phase("Suspended");
        retry_to_the_end(&tb, &db, &batch.with("shards", 2));
    }

    fn a_second_runner_starts_nothing(db: Db) {
        db.counters("t", MANY);
        let (tb, batch) = (Tb::new(&db.url), Manifest::increment("t"));
        let running = start_slowly(&tb, &db, &batch);
        tb.call("run --no-wait", &batch).because("OwnedElsewhere");
        await_more(&running, &db);
        finish(running, &tb, &db, &batch);
    }

    fn an_edited_task_halts_and_can_go_on_from_the_checkpoint(db: Db) {
        db.counters("t", 100);
        let (tb, batch) = (Tb::new(&db.url), Manifest::increment("t"));
        tb.call("run --no-wait", &batch.with("budget.maxRows", 40)).in_phase("Suspended");
        let edited = batch.with("task.update.set", "n = n + :step").with("params.step", "100");
        tb.run(&edited).halted().because("TaskChanged").says("--from-checkpoint").says("runId");
        tb.call("run --retry", &edited).because("TaskChanged");
        assert_eq!(changed(&db), 40);
        tb.call("run --retry --from-checkpoint", &edited).completed();
        assert_eq!((db.count("t WHERE n = 1"), db.count("t WHERE n = 100")), (40, 60));
    }

    fn an_edited_task_starts_over_under_a_new_run_id(db: Db) {
        db.counters("t", 100);
        let (tb, batch) = (Tb::new(&db.url), Manifest::increment("t"));
        tb.call("run --no-wait", &batch.with("budget.maxRows", 40)).in_phase("Suspended");
        let edited = batch.with("task.update.set", "n = 7");
        tb.run(&edited).because("TaskChanged");
        tb.run(&edited.with("runId", "second")).completed();
        assert_eq!(db.count("t WHERE n = 7"), 100);
    }

    fn a_checkpoint_is_never_carried_to_another_table(db: Db) {
        db.counters("t", 100);
        db.counters("other", 100);
        let (tb, batch) = (Tb::new(&db.url), Manifest::increment("t"));
        tb.call("run --no-wait", &batch.with("budget.maxRows", 40)).in_phase("Suspended");
        tb.run(&Manifest::increment("other")).because("TaskChanged");
        tb.call("run --retry --from-checkpoint", &Manifest::increment("other")).in_phase("Halted").says("runId");
        assert_eq!(db.count("other WHERE n > 0"), 0);
    }

    fn a_server_that_turns_read_only_is_an_error(kind: Kind) {
        let server = Server::new(kind);
        let db = server.db();
        db.counters("t", MANY);
        let user = owner(&db, "pw");
        let read_only = |on: &str| {
            db.exec(&kind.pick(format!("SET GLOBAL read_only = {on}"), format!("ALTER SYSTEM SET default_transaction_read_only = {on}")));
            db.exec(kind.pick("DO 1", "SELECT pg_reload_conf()"));
        };
        let (tb, batch) = (Tb::new(&db.url_as(&user, "pw")), Manifest::increment("t"));
        let running = start_slowly(&tb, &db, &batch);
        read_only("on");
        running.wait().exits(1).says("read-only");
        read_only("off");
        tb.run(&batch).halted();
        retry_to_the_end(&tb, &db, &batch);
    }

    fn a_server_restart_is_an_error(kind: Kind) {
        let mut server = Server::new(kind);
        let db = server.db();
        db.counters("t", MANY);
        let (tb, batch) = (Tb::new(&db.url), Manifest::increment("t").with("shards", 2));
        let running = start_slowly(&tb, &db, &batch);
        server.restart();
        running.wait().halted().says("restart");
        retry_to_the_end(&tb, &db, &batch);
    }
}
