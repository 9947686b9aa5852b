//! Single faults, each aimed at one moment of a chunk. `ledger` throws them at random.

use std::sync::{
    Arc, Mutex, OnceLock,
    atomic::{AtomicUsize, Ordering::SeqCst},
    mpsc,
};

use tb_e2e::*;

use crate::common::*;

/// In clear text, so that the proxy can tell a chunk from other requests.
fn increment() -> Manifest {
    Manifest::increment("t")
        .with("database.tls.mode", "Disable")
        .with("budget.maxChunkRows", 10)
}

fn is_chunk(request: &Request) -> bool {
    request.contains("n = n + 1") && request.contains("throttled_batch_range")
}

/// Lets the first chunks through and gives the next `count` this fate.
fn completes_despite(db: &Db, fate: Fate, count: usize) {
    db.counters("t", 100);
    let chunks = Arc::new(AtomicUsize::new(0));
    let seen = chunks.clone();
    let proxy = Proxy::new(db, move |request| {
        let is_hit = is_chunk(&request) && (2..2 + count).contains(&seen.fetch_add(1, SeqCst));
        if is_hit { fate } else { Fate::Deliver }
    });
    assert_eq!(
        Tb::new(&proxy.url)
            .run(&increment())
            .completed()
            .rows_done(),
        100
    );
    db.assert_once("t");
    assert!(chunks.load(SeqCst) > 2 + count);
}

/// Holds back the first request that `is_wanted`, until `gate` is dropped.
struct Freeze {
    proxy: Proxy,
    gate: mpsc::Sender<()>,
    sql: Arc<OnceLock<String>>,
}

impl Freeze {
    fn at(db: &Db, is_wanted: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        let ((gate, thaw), sql) = (mpsc::channel(), Arc::new(OnceLock::new()));
        let (thaw, held) = (Mutex::new(thaw), sql.clone());
        let proxy = Proxy::new(db, move |request| {
            if held.get().is_none() && is_wanted(&request) {
                let text =
                    String::from_utf8_lossy(&request.bytes[request.position("/* ").unwrap()..]);
                if held.set(text.trim_end_matches('\0').into()).is_ok() {
                    let _ = thaw.lock().unwrap().recv();
                }
            }
            Fate::Deliver
        });
        Self { proxy, gate, sql }
    }

    fn await_frozen(&self, running: &Running) {
        running.until("a request is frozen", || self.sql.get().is_some());
    }

    /// Sends the chunk on a new connection, since the server may have closed the silent one.
    #[track_caller]
    fn assert_too_late(&self, db: &Db) {
        let result = db.session().try_rows(self.sql.get().unwrap());
        let error = result.expect_err("the late chunk must not commit");
        assert_eq!(
            error.code,
            db.kind.pick("1690", "22P02"),
            "a failed check, and not: {error}"
        );
    }
}

fn unlocked(session: &mut Session) -> usize {
    session
        .rows("BEGIN; SELECT id FROM t FOR UPDATE SKIP LOCKED; COMMIT")
        .len()
}

on_each! {
    fn a_chunk_cut_off_before_its_commit_is_done_once(db: Db) {
        completes_despite(&db, Fate::CutBefore, 2);
    }

    fn a_chunk_cut_off_during_its_commit_is_done_once(db: Db) {
        completes_despite(&db, Fate::CutAfter, 2);
    }

    fn a_commit_whose_reply_is_lost_is_not_repeated(db: Db) {
        completes_despite(&db, Fate::LoseReply, 2);
    }

    fn a_call_that_is_never_answered_meets_its_deadline(db: Db) {
        completes_despite(&db, Fate::GoSilent, 1);
    }

    fn a_thawed_worker_cannot_repeat_what_another_has_done(db: Db) {
        db.counters("t", 100);
        let freeze = Freeze::at(&db, is_chunk);
        let tb = Tb::new(&freeze.proxy.url);
        let running = tb.start("run", &slow(&increment()).with("shards", 2));
        freeze.await_frozen(&running);
        // A held row keeps the run, and with it the grant, alive: only the lease can stop the late chunk.
        let holder = hold(&db, 100);
        running.until("its range is taken over", || changed(&db) >= 99);
        freeze.assert_too_late(&db);
        drop((freeze.gate, holder));
        running.wait().completed();
        db.assert_once("t");
    }

    fn a_chunk_that_arrives_after_a_kill_changes_nothing(db: Db) {
        db.counters("t", 100);
        let freeze = Freeze::at(&db, is_chunk);
        let tb = Tb::new(&freeze.proxy.url);
        let running = tb.start("run", &increment());
        freeze.await_frozen(&running);
        tb.call("kill", &increment()).exits(0);
        freeze.assert_too_late(&db);
        assert_eq!(changed(&db), 0);
    }

    fn a_chunk_that_outlives_its_grant_changes_nothing(db: Db) {
        db.counters("t", 100);
        let freeze = Freeze::at(&db, is_chunk);
        let tb = Tb::new(&freeze.proxy.url);
        let running = tb.start("run", &increment());
        freeze.await_frozen(&running);
        running.end_with(Signal::KILL);
        let now = db.kind.pick("UNIX_TIMESTAMP(NOW(3))", "extract(epoch FROM now())");
        eventually("the grant lapses", || db.count(&format!("throttled_batch WHERE grant_until > {now} * 1000")) == 0);
        freeze.assert_too_late(&db);
        assert_eq!(changed(&db), 0);
    }

    fn a_row_that_stops_matching_between_scan_and_lock_is_left_alone(db: Db) {
        db.counters("t", 100);
        let freeze = Freeze::at(&db, is_chunk);
        let tb = Tb::new(&freeze.proxy.url);
        let running = tb.start("run", &increment().with("task.where", "n = 0"));
        freeze.await_frozen(&running);
        db.exec("UPDATE t SET n = 5 WHERE id = 1");
        drop(freeze.gate);
        assert_eq!(running.wait().completed().rows_done(), 99);
        assert_eq!(db.int("SELECT n FROM t WHERE id = 1"), 5);
    }

    fn the_server_frees_the_rows_of_a_frozen_worker(db: Db) {
        db.counters("t", 100);
        // A busy row makes the chunk take two round trips, with locks held between them.
        let holder = hold(&db, 3);
        let probe = Mutex::new(db.session());
        let freeze = Freeze::at(&db, move |request| is_chunk(request) && unlocked(&mut probe.lock().unwrap()) < 99);
        let tb = Tb::new(&freeze.proxy.url);
        let running = tb.start("run", &increment());
        freeze.await_frozen(&running);
        running.signal(Signal::STOP);
        let mut probe = db.session();
        eventually_within(std::time::Duration::from_secs(30), "its rows are free", || unlocked(&mut probe) == 99);
        drop((freeze.gate, holder));
        running.signal(Signal::CONT);
        running.wait().completed();
        db.assert_once("t");
    }

    /// The proxy points each `SELECT` outside a transaction at a stale copy, as a read splitter would.
    fn reads_from_a_lagging_replica_lose_no_row(db: Db) {
        db.counters("on_primary", 100);
        db.counters("on_replica", 60);
        db.exec("DELETE FROM on_replica WHERE id % 4 = 0");
        let open = Mutex::new(std::collections::HashSet::new());
        let proxy = Proxy::new(&db, move |request| {
            let mut open = open.lock().unwrap();
            if request.contains("BEGIN") || request.contains("START TRANSACTION") {
                open.insert(request.connection);
            }
            let is_plain = !open.contains(&request.connection) && request.contains("SELECT");
            if request.contains("COMMIT") || request.contains("ROLLBACK") {
                open.remove(&request.connection);
            }
            while let Some(at) = request.position("on_primary").filter(|_| is_plain) {
                request.bytes[at..][..10].copy_from_slice(b"on_replica");
            }
            Fate::Deliver
        });
        Tb::new(&proxy.url).run(&increment().with("task.table", "on_primary")).completed();
        db.assert_once("on_primary");
    }
}
