//! The server's CPU time under a batch that does next to nothing, with and without default guards.

use std::{fs, thread::sleep, time::Duration};

use tb_e2e::{Kind, load};

use crate::{Batch, archive_job, server};

const WATCHED: Duration = Duration::from_secs(10);

pub fn run(kinds: &[Kind]) {
    println!("| Server | No guards, % of a core | Default guards | Sampling |");
    println!("| --- | --- | --- | --- |");
    for &kind in kinds {
        let server = server(kind);
        let db = server.db();
        load::seed(&db.url, 1000, 100).expect("a table");
        let pid_file = db.text(kind.pick(
            "SELECT @@pid_file",
            "SELECT current_setting('data_directory') || '/postmaster.pid'",
        ));
        let pid = fs::read_to_string(pid_file).expect("the server's pid");
        let pid = pid.lines().next().expect("a pid");
        let [without, with] = [false, true].map(|defaults| {
            let job = archive_job(kind, defaults.into(), 1)
                .with("shards", 1)
                .with("guards.defaults", defaults);
            let batch = Batch::start(&db, &job);
            sleep(Duration::from_secs(2));
            let before = cpu_seconds(pid);
            sleep(WATCHED);
            let share = (cpu_seconds(pid) - before) / WATCHED.as_secs_f64();
            batch.stop();
            share * 100.0
        });
        println!(
            "| {kind:?} | {without:.2} | {with:.2} | {:.2} |",
            with - without
        );
    }
}

/// Of a process's living threads and children.
fn cpu_seconds(pid: &str) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let of_thread = |thread: fs::DirEntry| {
        let read = |name| fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        let nanos: f64 = read("schedstat")
            .split(' ')
            .next()
            .and_then(|ran| ran.parse().ok())
            .unwrap_or_default();
        nanos / 1e9
            + read("children")
                .split_whitespace()
                .map(cpu_seconds)
                .sum::<f64>()
    };
    threads.map(of_thread).sum()
}
