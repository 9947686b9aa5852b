//! What `kubectl-tb` adds to the engine: its sources of Secrets, its signals and its exit codes.

use std::{
    fs,
    io::Write,
    process::{Command, Output, Stdio},
};

use tb_e2e::{Db, Kind, Manifest, Signal, Tb, binary, free_address, json};

fn counters() -> (Db, Manifest) {
    let db = Db::new(Kind::Postgres);
    db.counters("t", 1000);
    (db, Manifest::increment("t"))
}

fn secret(url: &str) -> String {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"url": url}}).to_string()
}

/// Runs `kubectl-tb run -f -` on these documents.
fn run(documents: &[String], flags: &[&str], database_url: &str) -> (Option<i32>, String) {
    let mut child = Command::new(binary("kubectl-tb"))
        .args(["run", "-f", "-"])
        .args(flags)
        .env("DATABASE_URL", database_url)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(documents.join("\n---\n").as_bytes())
        .unwrap();
    let Output {
        status,
        stdout,
        stderr,
    } = child.wait_with_output().unwrap();
    assert!(stdout.is_empty(), "without -o, stdout is left alone");
    (status.code(), String::from_utf8(stderr).unwrap())
}

#[test]
fn the_url_goes_before_the_secret_folder_and_that_before_the_manifest() {
    let [(inline, batch), (in_dir, _), (given, _)] = [(); 3].map(|()| counters());
    let documents = [secret(&inline.url), batch.to_string()];
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("db")).unwrap();
    fs::write(dir.path().join("db/url"), format!("{}\n", in_dir.url)).unwrap();
    let with_dir = ["--secret-dir", dir.path().to_str().unwrap()];
    let done = || [&given, &in_dir, &inline].map(|db| db.count("t WHERE n = 1"));

    let (code, said) = run(&documents, &with_dir, &given.url);
    assert_eq!((code, done()), (Some(0), [1000, 0, 0]), "{said}");
    assert!(said.contains("in place of Secret db"), "{said}");
    assert_eq!(
        (run(&documents, &with_dir, "").0, done()),
        (Some(0), [1000, 1000, 0])
    );
    assert_eq!((run(&documents, &[], "").0, done()), (Some(0), [1000; 3]));
}

#[test]
fn of_several_batches_only_the_one_named_runs() {
    let (db, batch) = counters();
    let documents = [
        Manifest::delete("t", "true").named("purge").to_string(),
        batch.to_string(),
    ];
    let (code, said) = run(&documents, &[], &db.url);
    assert!(code == Some(2) && said.contains("purge, batch"), "{said}");
    assert_eq!(run(&documents, &["batch"], &db.url).0, Some(0));
    db.assert_once("t");
}

#[test]
fn what_cannot_start_exits_with_2_and_writes_nothing() {
    let (db, batch) = counters();
    let tb = Tb::new(&db.url);
    tb.run(&batch.with("budget.maxRow", 1))
        .refused()
        .says("spec.budget.maxRow: unknown field");
    tb.call("run --run-id=", &batch).refused().says("--run-id");
    Tb::without_url().run(&batch).refused().says("no Secret db");
    Tb::new(&db.url_at(free_address()))
        .run(&batch)
        .refused()
        .because("DatabaseUnreachable");
    let mut elsewhere = batch.clone();
    elsewhere.0["metadata"]["namespace"] = "shop".into();
    tb.call("run -n other", &elsewhere)
        .refused()
        .says("namespace shop");
    assert_eq!(db.count("pg_tables WHERE schemaname = 'public'"), 1);
    assert_eq!(db.count("t WHERE n > 0"), 0);
}

#[test]
fn a_signal_is_a_kill_and_only_retry_leaves_it() {
    for signal in [Signal::INT, Signal::TERM] {
        let (db, batch) = counters();
        let tb = Tb::new(&db.url);
        let running = tb.start("run", &batch.with("budget.rowsPerSecond", 5));
        running.until("rows change", || db.count("t WHERE n > 0") > 0);
        running.end_with(signal).halted().because("Killed");
        tb.run(&batch).halted().because("Killed");
        let cooling = batch.with("failurePolicy.cooldown", "1h");
        tb.call("run --retry --no-wait", &cooling)
            .exits(3)
            .in_phase("CoolingDown");
        tb.run(&batch).completed();
        db.assert_once("t");
    }
}

#[test]
fn a_signal_while_waiting_is_no_kill() {
    let (db, batch) = counters();
    let tb = Tb::new(&db.url);
    let hour = db.int("SELECT EXTRACT(HOUR FROM now() AT TIME ZONE 'UTC')::int");
    let at = |later| format!("{}:00", (hour + later) % 24);
    let waiting = tb.start(
        "run",
        &batch.with("window", json!({"start": at(5), "end": at(6)})),
    );
    waiting.until("it waits", || waiting.stderr().contains("WaitingForWindow"));
    waiting
        .end_with(Signal::INT)
        .exits(3)
        .in_phase("WaitingForWindow");
    tb.run(&batch).completed();
}

#[test]
fn commands_reach_a_run_in_another_process() {
    let (db, batch) = counters();
    let tb = Tb::new(&db.url);
    let running = tb.start("run", &batch.with("budget.rowsPerSecond", 5));
    running.until("rows change", || db.count("t WHERE n > 0") > 0);
    tb.call("status -o yaml", &batch)
        .exits(0)
        .says("phase: Running");
    tb.call("retry", &batch).refused().says("declined");
    tb.call("suspend", &batch).exits(0).says("accepted");
    running.wait().exits(3).in_phase("Suspended");
    tb.call("resume", &batch).exits(0);
    tb.run(&batch).completed();
    db.assert_once("t");
    tb.call("run --run-id second", &batch).completed();
    assert_eq!(db.count("t WHERE n = 2"), 1000);
}
