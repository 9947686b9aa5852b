//! Breaks chunks at random steps while online writers change the same rows.
//!
//! The writers keep a ledger in memory of what they committed. It is the judge, and not anything
//! that the batch recorded. `TB_FAULTS` is the number of faults per test.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use fastrand::Rng;
use tb_e2e::*;

use crate::{common::knob, tasks::sql_task};

const ROWS: u64 = 1200;
const WRITERS: u64 = 3;
const COLUMNS: &str = "id BIGINT PRIMARY KEY, version INT NOT NULL DEFAULT 0, wanted INT NOT NULL DEFAULT 1, n INT NOT NULL DEFAULT 0";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Task {
    Update,
    Delete,
    Sql,
    Archive,
    ArchiveElsewhere,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Network(Fate),
    /// Holds one request back.
    Freeze(Duration),
    /// Stops the whole process, supervisor and all.
    Stop(Duration),
    /// Kills the process, with the request delivered or not.
    Kill(Fate),
}

impl Fault {
    fn draw(random: &mut Rng) -> Self {
        // The long pause outlasts every lease and grant.
        let pause = Duration::from_millis(if random.u8(..6) == 0 {
            12_000
        } else {
            random.u64(50..1500)
        });
        match random.u8(..20) {
            0..3 => Self::Network(Fate::CutBefore),
            3..5 => Self::Network(Fate::CutHalfway),
            5..9 => Self::Network(Fate::CutAfter),
            9..14 => Self::Network(Fate::LoseReply),
            14..17 => Self::Freeze(pause),
            17 => Self::Stop(pause),
            18 => Self::Kill(Fate::CutBefore),
            _ => Self::Kill(Fate::Deliver),
        }
    }
}

/// Decides the fate of each request to any of the databases.
struct Saboteur {
    random: Rng,
    remaining: u64,
    done: BTreeMap<String, u64>,
    target: Option<Running>,
}

type Shared = Arc<Mutex<Saboteur>>;

fn sabotage(saboteur: &Shared) -> Fate {
    let signal = |signal| {
        saboteur
            .lock()
            .unwrap()
            .target
            .iter()
            .for_each(|target| target.signal(signal))
    };
    let fault = {
        let Saboteur {
            random,
            remaining,
            done,
            ..
        } = &mut *saboteur.lock().unwrap();
        if *remaining == 0 || random.u8(..40) != 0 {
            return Fate::Deliver;
        }
        *remaining -= 1;
        let fault = Fault::draw(random);
        let name = match fault {
            Fault::Network(fate) => format!("{fate:?}"),
            Fault::Freeze(_) => "Freeze".into(),
            Fault::Stop(_) => "SIGSTOP".into(),
            Fault::Kill(_) => "SIGKILL".into(),
        };
        *done.entry(name).or_default() += 1;
        fault
    };
    match fault {
        Fault::Network(fate) => return fate,
        Fault::Freeze(pause) => thread::sleep(pause),
        Fault::Stop(pause) => {
            signal(Signal::STOP);
            thread::sleep(pause);
            signal(Signal::CONT);
        }
        Fault::Kill(fate) => {
            signal(Signal::KILL);
            return fate;
        }
    }
    Fate::Deliver
}

/// What the writers know of one row.
#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    version: u64,
    /// Its `n` at the moment that a writer made it stop matching.
    withdrawn_at: Option<u64>,
}

/// Changes this writer's share of the rows, mostly those that the batch is about to reach.
fn write_online(db: &Db, writer: u64, seed: u64, stop: &AtomicBool) -> BTreeMap<u64, Entry> {
    let (mut session, mut random, mut ledger) =
        (db.session(), Rng::with_seed(seed + writer), BTreeMap::new());
    while !stop.load(SeqCst) {
        let next =
            session.int("SELECT COALESCE(MIN(id), 1) FROM t WHERE wanted = 1 AND n = 0") as u64;
        let near = if random.bool() {
            next + random.u64(..60)
        } else {
            random.u64(1..=ROWS)
        };
        let id = near - near % WRITERS + writer;
        if let [n] = &session.column(&format!(
            "BEGIN; SELECT n FROM t WHERE id = {id} FOR UPDATE"
        ))[..]
        {
            let entry: &mut Entry = ledger.entry(id).or_default();
            entry.version += 1;
            if id.is_multiple_of(5) && random.u8(..3) == 0 {
                entry.withdrawn_at.get_or_insert(n.parse().unwrap());
            }
            let wanted = u8::from(entry.withdrawn_at.is_none());
            session.exec(&format!(
                "UPDATE t SET version = version + 1, wanted = {wanted} WHERE id = {id}"
            ));
            thread::sleep(Duration::from_millis(random.u64(..15)));
        }
        session.exec("COMMIT");
        thread::sleep(Duration::from_millis(15));
    }
    ledger
}

fn manifest(task: Task) -> Manifest {
    let archive =
        |archive| Manifest::new(json!({"table": "t", "where": "wanted = 1", "archive": archive}));
    let batch = match task {
        Task::Update => Manifest::update("t", "wanted = 1", "n = n + 1"),
        Task::Delete => Manifest::delete("t", "wanted = 1"),
        Task::Sql => {
            let statements = [
                "INSERT INTO moved SELECT * FROM t WHERE id IN (:keys)",
                "DELETE FROM t WHERE id IN (:keys)",
            ];
            sql_task("t", &["id"], "wanted = 1", &statements)
        }
        Task::Archive => archive(json!({"table": "moved"})),
        Task::ArchiveElsewhere => {
            archive(json!({"table": "moved", "database": {"secretRef": {"name": "archive"}}}))
        }
    };
    batch
        .with("shards", 3)
        .with_yaml("budget", "{rowsPerSecond: 600, maxChunkRows: 8}")
}

/// Runs the batch to its end. Only the saboteur's own SIGKILL may call for a retry.
fn run_sabotaged(tb: &Tb, batch: &Manifest, saboteur: &Shared) -> Outcome {
    loop {
        let target = || saboteur.lock().unwrap();
        target().target = Some(tb.start("run --retry", batch));
        let has_ended = || {
            !target()
                .target
                .as_ref()
                .is_some_and(|running| running.is_running())
        };
        eventually_within(Duration::from_secs(500), "the run ends", has_ended);
        let outcome = target().target.take().unwrap().wait();
        // It gives up at once on a database that it has never reached.
        let never_connected = outcome.code == Some(2) && outcome.reason() == "DatabaseUnreachable";
        if outcome.code.is_some() && !never_connected {
            return outcome.completed();
        }
    }
}

fn audit(task: Task, source: &Db, archive: &Db, ledger: &BTreeMap<u64, Entry>, rows_done: u64) {
    let (mut kept, mut moved, mut done) = (Vec::new(), Vec::new(), 0);
    for id in 1..=ROWS {
        let Entry {
            version,
            withdrawn_at,
        } = ledger.get(&id).copied().unwrap_or_default();
        let row = |wanted, n| format!("id {id} version {version} wanted {wanted} n {n}");
        done += withdrawn_at.unwrap_or(1);
        match (withdrawn_at, task) {
            (Some(n), _) => kept.push(row(0, n)),
            (None, Task::Update) => kept.push(row(1, 1)),
            (None, Task::Delete) => {}
            (None, _) => moved.push(row(1, 0)),
        }
    }
    for (db, table, expected) in [(source, "t", kept), (archive, "moved", moved)] {
        let found = db.column(&format!(
            "SELECT CONCAT('id ', id, ' version ', version, ' wanted ', wanted, ' n ', n) FROM {table} ORDER BY id"
        ));
        let first_difference = found
            .iter()
            .zip(&expected)
            .find(|(found, expected)| found != expected);
        assert_eq!(
            (first_difference, found.len()),
            (None, expected.len()),
            "{table} against the ledger"
        );
    }
    assert_eq!(rows_done, done);
}

fn survives_faults(source: &Db, task: Task) {
    let other_server = (task == Task::ArchiveElsewhere).then(|| Server::new(source.kind));
    let elsewhere = other_server.as_ref().map(Server::db);
    let archive = elsewhere.as_ref().unwrap_or(source);
    source.exec(&format!("CREATE TABLE t ({COLUMNS})"));
    archive.exec(&format!("CREATE TABLE moved ({COLUMNS})"));

    let seed = knob("TB_SEED", 0) * 1000 + source.kind as u64 * 100 + task as u64 * 10;
    let saboteur = Arc::new(Mutex::new(Saboteur {
        random: Rng::with_seed(seed),
        remaining: knob("TB_FAULTS", 10),
        done: BTreeMap::new(),
        target: None,
    }));
    let [to_source, to_archive] = [source, archive].map(|db| {
        let saboteur = saboteur.clone();
        Proxy::new(db, move |_| sabotage(&saboteur))
    });
    let tb = Tb::new(&to_source.url);
    tb.secret("archive", "url", &to_archive.url);

    for round in (0..).take_while(|_| saboteur.lock().unwrap().remaining > 0) {
        archive.exec("DELETE FROM moved");
        source.exec(&format!(
            "DELETE FROM t; INSERT INTO t (id) SELECT i FROM {}",
            source.series(ROWS)
        ));
        let batch = manifest(task).with("runId", format!("round-{round}"));
        let stop = &AtomicBool::new(false);
        let (outcome, ledger) = thread::scope(|scope| {
            let writers: Vec<_> = (0..WRITERS)
                .map(|writer| scope.spawn(move || write_online(source, writer, seed + round, stop)))
                .collect();
            let outcome = scope.spawn(|| run_sabotaged(&tb, &batch, &saboteur)).join();
            stop.store(true, SeqCst);
            (
                outcome.unwrap(),
                writers
                    .into_iter()
                    .flat_map(|writer| writer.join().unwrap())
                    .collect(),
            )
        });
        audit(task, source, archive, &ledger, outcome.rows_done());
    }
    for (fault, count) in &saboteur.lock().unwrap().done {
        println!("survived {count} {fault}");
    }
}

on_each! {
    fn update_survives_faults(db: Db) {
        survives_faults(&db, Task::Update);
    }

    fn delete_survives_faults(db: Db) {
        survives_faults(&db, Task::Delete);
    }

    fn sql_survives_faults(db: Db) {
        survives_faults(&db, Task::Sql);
    }

    fn archive_survives_faults(db: Db) {
        survives_faults(&db, Task::Archive);
    }

    fn archive_to_another_server_survives_faults(db: Db) {
        survives_faults(&db, Task::ArchiveElsewhere);
    }
}
