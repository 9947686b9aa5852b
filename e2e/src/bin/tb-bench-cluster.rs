//! Measures the operator and its pods on the local cluster, which nothing else should be using.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use clap::Parser;
use tb_e2e::{
    Kind, Value, eventually, eventually_within, json, kubectl,
    scene::{Scene, container_id, items, name, operator, operator_pods, signal},
};

#[derive(Parser)]
enum Scenario {
    /// One batch at 6,000 rows/s over 8 pods: start, pacing, memory, failover and kill.
    Shards,
    /// Many batches, 20 of them running: memory, reaction and API writes.
    Fleet {
        #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(100..=5000))]
        batches: u16,
    },
}

fn main() {
    match Scenario::parse() {
        Scenario::Shards => shards(),
        Scenario::Fleet { batches } => fleet(batches.into()),
    }
}

fn shards() {
    const RATE: f64 = 6000.0;
    const SECONDS: u32 = 60;
    let mut scene = Scene::with_rows(Kind::MySql, 1_000_000);
    scene.batch = scene
        .batch
        .with("shards", 8)
        .with("budget.rowsPerSecond", RATE as u32);
    let applied = scene.now();
    scene.apply();
    scene.await_phase("Running");
    let pods = scene.await_pods();
    // Past the slow start, and with no queries of ours meanwhile.
    let from = scene.now().ceil() + 15.0;
    thread::sleep(Duration::from_secs((SECONDS + 17).into()));
    println!(
        "worker, peak resident:       {:.1} MB",
        peak_megabytes(&pods)
    );
    println!(
        "operator, peak resident:     {:.1} MB",
        peak_megabytes(&operator_pods())
    );

    // Frozen and not killed, since its own container would be back before a standby could take over.
    let holder = operator(&[
        "get",
        "lease/throttled-batch",
        "--output=jsonpath={.spec.holderIdentity}",
    ])
    .unwrap();
    let leader = operator_pods()
        .into_iter()
        .find(|pod| name(pod) == holder)
        .unwrap();
    signal(&leader, "STOP");
    let lost = scene.now();
    thread::sleep(Duration::from_secs(8));
    scene.await_writes();
    signal(&leader, "KILL");
    thread::sleep(Duration::from_secs(2));
    let killed = scene.now();
    kubectl(&["tb", "kill", "--all", "-A"]);
    scene.await_no_pods();

    let time = |aggregate: &str, after: f64, before: f64| {
        let sql = format!(
            "SELECT {aggregate}(changed_at) FROM t WHERE changed_at BETWEEN {after} AND {before}"
        );
        scene.db.text(&sql).parse::<f64>().unwrap()
    };
    let end = scene.now();
    println!(
        "apply to first row:          {:.1} s",
        time("MIN", applied, end) - applied
    );
    let mut per_second = [0.0; SECONDS as usize];
    for row in scene.db.column(&format!(
        "SELECT CONCAT(s, ' ', COUNT(*)) FROM (SELECT CAST(FLOOR(changed_at - {from}) AS SIGNED) s FROM t) x
         WHERE s >= 0 AND s < {SECONDS} GROUP BY s"
    )) {
        let (second, rows) = row.split_once(' ').unwrap();
        per_second[second.parse::<usize>().unwrap()] = rows.parse().unwrap();
    }
    for (label, span) in [("10 s means", 10), ("single seconds", 1)] {
        let errors = per_second
            .windows(span)
            .map(|rows| 100.0 * (rows.iter().sum::<f64>() / span as f64 / RATE - 1.0));
        let (least, most) = errors.fold((f64::MAX, f64::MIN), |(least, most), error| {
            (least.min(error), most.max(error))
        });
        println!(
            "{:<28} {least:+.2}% to {most:+.2}% of the budget",
            format!("{label}:")
        );
    }
    // No grant outlasts the leader by this long, and no successor is elected so soon.
    let quiet = lost + 7.0;
    println!(
        "leader lost to last write:   {:.1} s",
        time("MAX", applied, quiet) - lost
    );
    println!(
        "leader lost to next write:   {:.1} s",
        time("MIN", quiet, end) - lost
    );
    println!(
        "kill --all -A to last write: {:.2} s",
        time("MAX", applied, end) - killed
    );
}

fn fleet(total: usize) {
    const RUNNING: usize = 20;
    let scene = Scene::with_rows(Kind::Postgres, 1);
    let create = |numbers: std::ops::Range<usize>| {
        let batch = |number| {
            let table = if number < RUNNING {
                format!("t{number}")
            } else {
                "t".into()
            };
            if number < RUNNING {
                scene.db.counters(&table, 20_000);
            }
            let batch = tb_e2e::Manifest::delete(&table, "true").named(&format!("b{number}"));
            batch
                .with("budget.rowsPerSecond", 10)
                .with("suspend", number >= RUNNING)
                .0
        };
        scene.ns.apply(json!({"apiVersion": "v1", "kind": "List", "items": numbers.map(batch).collect::<Value>()}));
    };
    create(0..total);
    eventually_within(Duration::from_secs(300), "all have settled", || {
        thread::sleep(Duration::from_secs(2));
        let phases = scene.ns.kubectl(&["get", "tb", "--no-headers"]);
        phases.matches(" Running ").count() >= RUNNING
            && !phases.contains("Pending")
            && phases
                .lines()
                .all(|line| line.contains("Running") || line.contains("Suspended"))
    });
    let versions = || {
        let batches = items(scene.ns.get("tb"))
            .into_iter()
            .filter(|batch| batch["spec"]["suspend"] == true);
        batches
            .map(|mut batch| batch["metadata"]["resourceVersion"].take())
            .collect::<Vec<_>>()
    };
    let (before, writes_before) = (versions(), status_writes());
    thread::sleep(Duration::from_secs(70));
    let writes = (status_writes() - writes_before) as f64;
    let rewritten = before
        .into_iter()
        .zip(versions())
        .filter(|(old, new)| old != new)
        .count();

    let mut reactions: Vec<_> = (0..100)
        .map(|edit| reaction(&scene, &format!("b{}", edit % total), total + edit))
        .collect();
    reactions.sort();
    println!("{total} batches, {RUNNING} running");
    println!(
        "  operator, peak resident:          {:.1} MB",
        peak_megabytes(&operator_pods())
    );
    println!("  waiting batches written in 70 s:  {rewritten}");
    println!(
        "  seconds between running's writes: {:.1}",
        70.0 * RUNNING as f64 / writes
    );
    println!(
        "  edit to status, kubectl included: median {:.0?}, P99 {:.0?}",
        reactions[49], reactions[98]
    );
}

fn reaction(scene: &Scene, batch: &str, mark: usize) -> Duration {
    let patch = format!(r#"--patch={{"spec": {{"budget": {{"maxChunkRows": {mark}}}}}}}"#);
    let start = Instant::now();
    let generation = scene.ns.kubectl(&[
        "patch",
        "tb",
        batch,
        "--type=merge",
        &patch,
        "--output=jsonpath={.metadata.generation}",
    ]);
    eventually("the edit is seen", || {
        scene.ns.status(batch)["observedGeneration"].as_u64() == generation.parse().ok()
    });
    start.elapsed()
}

/// By the API server's own count.
fn status_writes() -> u64 {
    let labels = [
        r#"resource="throttledbatches""#,
        r#"subresource="status""#,
        "apiserver_request_total",
    ];
    let metrics = kubectl(&["get", "--raw=/metrics"]);
    let lines = metrics
        .lines()
        .filter(|line| labels.iter().all(|label| line.contains(label)));
    lines
        .filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok())
        .sum()
}

/// The highest resident size that any of these pods' processes has reached.
fn peak_megabytes(pods: &[Value]) -> f64 {
    let peak = |process: fs::DirEntry| {
        let cgroup = fs::read_to_string(process.path().join("cgroup")).ok()?;
        pods.iter().find(|pod| cgroup.contains(container_id(pod)))?;
        let status = fs::read_to_string(process.path().join("status")).ok()?;
        status
            .split_once("VmHWM:")?
            .1
            .split_whitespace()
            .next()?
            .parse::<u64>()
            .ok()
    };
    let kibibytes = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(peak)
        .max();
    kibibytes.expect("a process in one of the pods") as f64 * 1024.0 / 1e6
}
