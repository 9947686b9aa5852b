//! An archive on another server, stopped at each step between a copy and its settlement.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use tb_e2e::*;

use crate::site::*;

/// A proxy that holds back the first request of a kind, and then gives it a fate.
struct Gate {
    proxy: Proxy,
    reached: Arc<AtomicBool>,
    open: Arc<AtomicBool>,
    /// Whether a worker has given up a lease, as it does after any chunk that failed.
    released: Arc<AtomicBool>,
}

impl Gate {
    fn new(db: &Db, text: &'static str, fate: Fate) -> Self {
        Self::after(0, db, text, fate)
    }

    /// Lets that many such requests pass first.
    fn after(passing: usize, db: &Db, text: &'static str, fate: Fate) -> Self {
        let [reached, open, released] = [(); 3].map(|()| Arc::new(AtomicBool::new(false)));
        let (flags, seen) = (
            (reached.clone(), open.clone(), released.clone()),
            AtomicUsize::new(0),
        );
        let proxy = Proxy::new(db, move |request| {
            flags
                .2
                .fetch_or(request.contains("epoch = epoch + 1"), SeqCst);
            if !request.contains(text) || seen.fetch_add(1, SeqCst) != passing {
                return Fate::Deliver;
            }
            flags.0.store(true, SeqCst);
            eventually("the gate opens", || flags.1.load(SeqCst));
            fate
        });
        Self {
            proxy,
            reached,
            open,
            released,
        }
    }

    /// At the transaction that deletes the first chunk, whose copies have committed.
    fn at_delete(site: &Site, fate: Fate) -> (Self, Tb) {
        let gate = Self::new(&site.source, "SET receipt", fate);
        let tb = Tb::new(&gate.proxy.url);
        tb.secret("archive", "url", &site.archive().url);
        (gate, tb)
    }

    fn start(&self, tb: &Tb, batch: &Manifest) -> Running {
        let running = tb.start("run", batch);
        running.until("the request is held back", || self.reached.load(SeqCst));
        running
    }

    fn open(&self) {
        self.open.store(true, SeqCst);
    }
}

fn ten_rows(kind: Kind) -> (Site, Manifest) {
    let site = Site::apart(kind);
    site.notes(10);
    let batch = site.batch().with("task.where", "v <> 'live'");
    (site, batch)
}

/// Row 2 gets a new value, row 3 stops matching and row 4 goes.
fn change_online(site: &Site) {
    site.source.exec("UPDATE t SET v = 'new' WHERE id = 2; UPDATE t SET v = 'live' WHERE id = 3; DELETE FROM t WHERE id = 4");
}

#[track_caller]
fn assert_no_stale_or_ghost_copy(site: &Site) {
    assert_eq!(
        site.archive()
            .column("SELECT v FROM a WHERE id IN (2, 3, 4)"),
        ["new"]
    );
    site.assert_counts(1, 8);
}

/// Leaves ten copies pending, of which the source has heard nothing.
fn crash_after_the_copy(site: &Site, batch: &Manifest) {
    let (gate, tb) = Gate::at_delete(site, Fate::CutBefore);
    gate.start(&tb, batch).end_with(Signal::KILL);
    gate.open();
    assert_eq!(
        (site.source.count("t"), site.archive().count("a")),
        (10, 10)
    );
}

fn await_no_sessions(db: &Db) {
    let others = db.kind.pick(
        "information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()",
        "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'",
    );
    eventually("its connections end", || db.count(others) == 0);
}

on_each! {
    fn an_update_between_copy_and_delete_survives(kind: Kind) {
        let (site, batch) = ten_rows(kind);
        let (gate, tb) = Gate::at_delete(&site, Fate::Deliver);
        let running = gate.start(&tb, &batch);
        site.source.exec("UPDATE t SET v = 'Old' WHERE id = 2");
        gate.open();
        running.wait().completed();
        assert_eq!(site.archive().text("SELECT v FROM a WHERE id = 2"), "Old");
        site.assert_counts(0, 10);
    }

    fn a_row_that_stops_matching_or_goes_after_its_copy_leaves_no_ghost(kind: Kind) {
        for fate in [Fate::Deliver, Fate::CutBefore] {
            let (site, batch) = ten_rows(kind);
            let (gate, tb) = Gate::at_delete(&site, fate);
            let running = gate.start(&tb, &batch);
            change_online(&site);
            gate.open();
            running.wait().completed();
            assert_no_stale_or_ghost_copy(&site);
        }
    }

    fn copies_stay_when_the_reply_to_their_delete_is_lost(kind: Kind) {
        for fate in [Fate::LoseReply, Fate::CutAfter] {
            let (site, batch) = ten_rows(kind);
            let (gate, tb) = Gate::at_delete(&site, fate);
            gate.open();
            tb.run(&batch).completed();
            site.assert_counts(0, 10);
        }
    }

    fn a_copy_whose_reply_is_lost_is_made_once(kind: Kind) {
        let (site, batch) = ten_rows(kind);
        let gate = Gate::new(site.archive(), "SET chunk", Fate::LoseReply);
        site.tb.secret("archive", "url", &gate.proxy.url);
        let running = gate.start(&site.tb, &batch);
        change_online(&site);
        gate.open();
        running.wait().completed();
        assert_no_stale_or_ghost_copy(&site);
    }

    fn a_crash_after_the_copy_leaves_no_stale_or_ghost_copy(kind: Kind) {
        let (site, batch) = ten_rows(kind);
        crash_after_the_copy(&site, &batch);
        change_online(&site);
        site.tb.call("run --retry", &batch).completed();
        assert_no_stale_or_ghost_copy(&site);
    }

    fn a_crash_after_the_delete_withdraws_nothing(kind: Kind) {
        let (site, batch) = ten_rows(kind);
        let (gate, tb) = Gate::at_delete(&site, Fate::GoSilent);
        gate.open();
        let running = tb.start("run", &batch);
        running.until("the rows are deleted", || site.source.count("t") == 0);
        running.end_with(Signal::KILL);
        site.tb.call("abort", &batch).exits(0);
        site.assert_counts(0, 10);
    }

    fn an_abort_withdraws_only_our_copies_even_after_the_archive_is_edited(kind: Kind) {
        let (site, batch) = ten_rows(kind);
        site.archive().exec("INSERT INTO a VALUES (5, 'old')");
        crash_after_the_copy(&site, &batch);
        site.tb.call("abort", &batch.without("task.archive.database")).exits(0);
        site.assert_counts(10, 1);
    }

    fn a_new_run_waits_until_the_old_archive_is_settled(kind: Kind) {
        let (site, batch) = ten_rows(kind);
        crash_after_the_copy(&site, &batch);
        site.source.exec("CREATE TABLE a (id BIGINT PRIMARY KEY, v VARCHAR(20))");
        let beside = batch.without("task.archive.database").with("runId", "next");
        Tb::new(&site.source.url).call("run --retry", &beside).refused().says("must be settled first");
        site.tb.run(&beside).completed();
        site.assert_counts(0, 0);
        assert_eq!(site.source.count("a"), 10);
    }

    /// Had the second batch trusted those copies, the first one's abort would lose every row.
    fn another_batch_does_not_take_a_pending_copy_for_its_own(kind: Kind) {
        let (site, batch) = ten_rows(kind);
        crash_after_the_copy(&site, &batch);
        // One comes from afar, and one has the same rows beside the archive.
        site.archive().exec("CREATE TABLE t (id BIGINT PRIMARY KEY, v VARCHAR(20)); INSERT INTO t SELECT * FROM a");
        let beside = Tb::new(&site.archive().url);
        let others = [
            (site.tb.start("run", &batch.named("second")), &site.source),
            (beside.start("run", &batch.without("task.archive.database")), site.archive()),
        ];
        for (running, db) in &others {
            let put_off = || db.try_rows("SELECT 1 FROM throttled_batch_range WHERE visits > 1").is_ok_and(|rows| !rows.is_empty());
            running.until("it has put the rows off", put_off);
            assert_eq!(db.count("t"), 10);
        }
        let [(second, _), third] = others;
        drop(third);
        site.tb.call("abort", &batch).exits(0);
        second.wait().completed();
        site.assert_counts(0, 10);
    }

    fn a_copy_that_arrives_after_the_run_is_over_leaves_no_ghost(kind: Kind) {
        for late in ["(run, range_id, epoch, chunk", "SET chunk"] {
            let (site, batch) = ten_rows(kind);
            let gate = Gate::new(site.archive(), late, Fate::Deliver);
            site.tb.secret("archive", "url", &gate.proxy.url);
            let running = gate.start(&site.tb, &batch);
            running.signal(Signal::STOP);
            site.tb.call("abort", &batch).exits(0);
            gate.open();
            running.signal(Signal::CONT);
            running.wait();
            await_no_sessions(site.archive());
            assert_eq!((site.source.count("t"), site.archive().count("a")), (10, 0));
        }
    }

    fn a_delete_that_arrives_after_its_copies_were_withdrawn_does_nothing(kind: Kind) {
        let (site, batch) = ten_rows(kind);
        let (gate, tb) = Gate::at_delete(&site, Fate::Deliver);
        let second_copy = Gate::after(1, site.archive(), "SET chunk", Fate::Deliver);
        tb.secret("archive", "url", &second_copy.proxy.url);
        let running = gate.start(&tb, &batch.with("shards", 2));
        running.until("another shard has taken over", || second_copy.reached.load(SeqCst));
        gate.open();
        running.until("the late delete is answered", || gate.released.load(SeqCst));
        assert_eq!((site.source.count("t"), site.archive().count("a")), (10, 0));
        second_copy.open();
        running.wait().completed();
        site.assert_counts(0, 10);
    }
}

on_each! {
    [postgres]
    fn copies_outlive_a_crash_of_an_archive_that_commits_lazily(kind: Kind) {
        let mut server = Server::with_flags(kind, &["--synchronous_commit=off", "--wal_writer_delay=10s"]);
        let site = Site::new(Db::new(kind), Some(server.db()));
        site.notes(10);
        site.archive().exec("CHECKPOINT");
        let (gate, tb) = Gate::at_delete(&site, Fate::Deliver);
        let running = gate.start(&tb, &site.batch());
        server.restart();
        gate.open();
        running.wait().completed();
        site.assert_counts(0, 10);
    }
}
