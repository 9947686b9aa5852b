//! A batch that runs at each tick of a schedule.

use tb_e2e::*;

on_each! {
    fn a_schedule_waits_for_its_tick_and_missed_ticks_make_one_run(db: Db) {
        db.counters("t", 50);
        let (tb, batch) = (Tb::new(&db.url), Manifest::increment("t").with("schedule", "0 0 29 2 *"));
        let run = || tb.call("run --no-wait", &batch).exits(3).in_phase("Scheduled");
        run();
        assert_eq!(db.count("t WHERE n = 0"), 50);

        for (runs, century) in [(1, "19"), (2, "18")] {
            // As if nothing had run it for a hundred years.
            db.exec(&format!(r#"UPDATE throttled_batch SET record = REPLACE(record, '"since":"20', '"since":"{century}')"#));
            run();
            let history = &run().status["history"];
            assert_eq!((history.as_array().unwrap().len(), &history[0]["rowsDone"]), (runs, &json!(50)));
            assert_eq!(db.count(&format!("t WHERE n = {runs}")), 50);
        }
    }
}
