//! The built-in signals. They cover a whole server, so most of these tests start their own.

use std::thread;

use tb_e2e::load::{self, Load, Options};

use super::*;

fn latency(kind: Kind) -> &'static str {
    if kind == Kind::MySql {
        "onlineP99"
    } else {
        "probeLatency"
    }
}

on_each! {
    fn alone_on_a_server_a_batch_reads_as_idle_and_beside_traffic_it_takes_a_baseline(kind: Kind) {
        let server = Server::new(kind);
        let db = server.db();
        load::seed(&db.url, 1000, 100).unwrap();
        // A hundred commits a second, none of which may pass for online traffic.
        let batch = endless(&db).without("guards").with("shards", 4).with("budget", json!({"rowsPerSecond": 100, "maxChunkRows": 1}));
        let tb = Tb::new(&db.url);
        let run = Watched::start(&db, &tb, &batch);
        let status = run.until("it is well under way at its budget", |status| {
            status["progress"]["rowsDone"].as_u64() > Some(300) && status["throttle"]["limitedBy"] == "Budget"
        });
        assert_eq!(signal(&status, latency(kind))["reading"], "idle", "{status}");
        assert_eq!(signal(&status, "lockWaits")["reading"], "idle");
        assert!(signal(&status, "redoBytesPerSecond")["value"].as_f64() > Some(0.0));
        for measured in ["diskReadsPerSecond", "activeThreads", kind.pick("historyListLength", "replicaLag")] {
            assert!(signal(&status, measured)["value"].is_number(), "{measured} in {status}");
        }
        assert!(status["conditions"].is_null() || !status["conditions"].to_string().contains("GuardsDegraded"));
        assert_eq!(signal(&status, "onlineP99").is_null(), kind != Kind::MySql);

        let _load = Load::start(&db.url, Options::new(100, 300)).unwrap();
        run.until("it has a baseline", |status| signal(status, latency(kind))["baseline"].as_f64() > Some(0.0));
    }

    fn online_sessions_that_pile_up_on_a_lock_pause_it(kind: Kind) {
        let server = Server::new(kind);
        let db = server.db();
        db.counters("hot", 1);
        let tb = Tb::new(&db.url);
        let run = Watched::start(&db, &tb, &endless(&db).with("guards.lockWaits.max", 2));
        run.limited_by("Budget");
        let mut holder = db.session();
        holder.exec("BEGIN; UPDATE hot SET n = 1");
        thread::scope(|scope| {
            for mut waiter in (0..4).map(|_| db.session()) {
                scope.spawn(move || waiter.try_rows("UPDATE hot SET n = n + 1"));
            }
            let mut holder = holder;
            run.paused("GuardBreached", "lockWaits is 4 against a limit of 2");
            holder.exec("COMMIT");
        });
        run.until("it goes on", |status| status["throttle"]["rowsPerSecond"].as_u64() > Some(0));
    }

    fn deadlocks_are_counted_by_the_side_that_lost(kind: Kind) {
        let server = Server::new(kind);
        let db = server.db();
        db.counters("pair", 200);
        let tb = Tb::new(&db.url);
        let run = Watched::start(&db, &tb, &endless(&db).without("guards"));
        run.limited_by("Budget");
        // InnoDB rolls back the lighter side. A real batch gives it no deadlock, so one is staged.
        let ours = "/* throttled-batch */";
        let staged = [("unrelated", "", ""), ("online", "", ours), ("batch", ours, "")];
        for (side, light_tag, heavy_tag) in kind.pick(&staged[..], &[("online", "", "")]) {
            let (mut light, mut heavy) = (db.session(), db.session());
            light.exec("BEGIN; UPDATE pair SET n = n + 1 WHERE id = 1");
            heavy.exec("BEGIN; UPDATE pair SET n = n + 1 WHERE id > 1");
            thread::scope(|scope| {
                for (mut session, tag, id) in [(light, light_tag, 2), (heavy, heavy_tag, 1)] {
                    scope.spawn(move || session.try_rows(&format!("{tag} UPDATE pair SET n = 0 WHERE id = {id}")));
                }
            });
            run.until(&format!("it counts one as {side}"), |status| status["throttle"]["deadlocks"][side] == 1);
        }
    }

    fn a_measured_signal_becomes_a_guard_when_given_a_max(db: Db) {
        let (tb, batch) = (Tb::new(&db.url), endless(&db));
        let run = Watched::start(&db, &tb, &batch.with("guards.redoBytesPerSecond.max", 1));
        assert_eq!(run.paused("GuardBreached", "MB/s")["throttle"]["limitedBy"], "redoBytesPerSecond");
        let splits = batch.named("splits").with("runId", "2").with("guards.pageSplitsPerSecond.max", 1);
        tb.run(&splits).refused().says(db.kind.pick("innodb_monitor_enable", "no such signal"));
    }
}

on_each! {
    [mysql, mariadb]

    fn an_old_snapshot_lengthens_the_history_list_until_it_pauses(kind: Kind) {
        let server = Server::with_flags(kind, &["--innodb-monitor-enable=index_page_splits"]);
        let db = server.db();
        let guards = json!({"defaults": false, "historyListLength": {"max": 100}, "pageSplitsPerSecond": {"max": 1e6}});
        let batch = endless(&db).with("guards", guards).with("budget.maxChunkRows", 2);
        let mut reader = db.session();
        reader.exec("START TRANSACTION WITH CONSISTENT SNAPSHOT");
        let tb = Tb::new(&db.url);
        let run = Watched::start(&db, &tb, &batch);
        let status = run.paused("GuardBreached", "against a limit of 100");
        assert_eq!(status["throttle"]["limitedBy"], "historyListLength");
        assert!(signal(&status, "pageSplitsPerSecond")["value"].is_number());
    }

    fn an_account_that_can_read_no_signal_is_refused_with_grants_that_work(db: Db) {
        let user = db.account("secret");
        db.exec(&format!("GRANT ALL ON {}.* TO {user}", db.name));
        let (tb, batch) = (Tb::new(&db.url_as(&user, "secret")), endless(&db).without("guards"));
        let refusal = tb.run(&batch).refused().says("GRANT PROCESS");
        assert_eq!(db.count("t WHERE n > 0"), 0);
        db.exec(printed_grants(message(&refusal.status)));
        let status = Watched::start(&db, &tb, &batch).until("it reads", |status| !signal(status, "lockWaits").is_null());
        assert!(!signal(&status, latency(db.kind)).is_null() && degraded(&status).is_none(), "{status}");
    }
}

on_each! {
    [mysql, postgres]

    fn an_unreadable_default_degrades_the_guards_until_it_is_granted(db: Db) {
        let user = db.account("secret");
        let batch = endless(&db).without("guards");
        db.exec(&db.kind.pick(
            format!("GRANT ALL ON {}.* TO {user}; GRANT PROCESS ON *.* TO {user}", db.name),
            format!("GRANT ALL ON t TO {user}; GRANT ALL ON SCHEMA public TO {user}"),
        ));
        let tb = Tb::new(&db.url_as(&user, "secret"));
        let run = Watched::start(&db, &tb, &batch);
        let status = run.until("it works, degraded", |status| {
            degraded(status).is_some() && status["progress"]["rowsDone"].as_u64() > Some(0)
        });
        let why = degraded(&status).unwrap();
        assert!(why.contains(db.kind.pick("onlineP99", "replicaLag")), "{why}");
        assert!(!signal(&status, "probeLatency").is_null());
        db.exec(printed_grants(why));
        if db.kind.is_postgres() {
            run.until("it is whole", |status| degraded(status).is_none() && !signal(status, "replicaLag").is_null());
        }
    }
}

fn degraded(status: &Value) -> Option<&str> {
    let mut conditions = status["conditions"].as_array()?.iter();
    conditions.find(|condition| condition["type"] == "GuardsDegraded")?["message"].as_str()
}

fn printed_grants(message: &str) -> &str {
    &message[message.find("GRANT").unwrap()..message.rfind(';').unwrap()]
}

#[test]
fn mysql_estimates_online_p99_from_its_own_histogram() {
    let server = Server::new(Kind::MySql);
    let db = server.db();
    let tb = Tb::new(&db.url);
    let run = Watched::start(&db, &tb, &endless(&db).with("guards.onlineP99.max", "20ms"));
    run.limited_by("Budget");
    let mut session = db.session();
    let (stop, stopped) = std::sync::mpsc::channel::<()>();
    let slow = thread::spawn(move || {
        while stopped.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
            session.exec("DO 1; DO 1; DO 1; DO SLEEP(0.05)");
        }
    });
    let status = run.paused("GuardBreached", "against a limit of 20ms");
    assert_eq!(status["throttle"]["limitedBy"], "onlineP99");
    drop(stop);
    slow.join().unwrap();
    run.limited_by("Budget");
}

#[test]
fn a_total_stall_of_online_traffic_is_a_breach_and_not_an_idle_server() {
    let server = Server::new(Kind::MySql);
    let db = server.db();
    db.counters("online", 1);
    let tb = Tb::new(&db.url);
    let run = Watched::start(
        &db,
        &tb,
        &endless(&db).with("guards.onlineP99.max", "100ms"),
    );
    run.limited_by("Budget");
    for mut client in (0..6).map(|_| db.session()) {
        // Each ends with the server.
        thread::spawn(move || while client.try_rows("SELECT SLEEP(0.15) FROM online").is_ok() {});
    }
    run.paused("GuardBreached", "against a limit of 100ms");
    let mut holder = db.session();
    holder.exec("LOCK TABLES online WRITE");
    let status = run.until("it reads the age of the stall", |status| {
        signal(status, "onlineP99")["value"].as_f64() > Some(4.0)
    });
    assert_eq!(status["phase"], "Paused");
}
