//! The time from the onset of harm to the batch's last write, under default guards.
//!
//! The harm is a transaction that keeps locking a fifth of the online rows for 100 ms.

use std::{thread::sleep, time::Duration};

use tb_e2e::{
    Db, Kind, eventually,
    load::{self, Load, Options, TABLE},
    measure::{CpuClock, Spread},
};

use crate::{Batch, archive_job, server};

const ROWS: u64 = 200_000;
const ONLINE_ROWS: u64 = 1000;
const HARM_ROUNDS: u32 = 40;

pub fn run(kinds: &[Kind], rounds: usize) {
    println!("| Server | Onset to last write, s | Stopped by | Steal |");
    println!("| --- | --- | --- | --- |");
    for &kind in kinds {
        let server = server(kind);
        let db = server.db();
        load::seed(&db.url, ROWS, 100).expect("a table");
        let clock = CpuClock::start();
        let (times, mut guards): (Vec<f64>, Vec<String>) =
            (0..rounds).map(|round| measure(&db, round)).unzip();
        guards.sort();
        guards.dedup();
        println!(
            "| {kind:?} | {} | {} | {:.0}% |",
            Spread::of(times),
            guards.join(", "),
            clock.steal_percent()
        );
    }
}

fn measure(db: &Db, round: usize) -> (f64, String) {
    let first_id = ROWS - ONLINE_ROWS;
    let _load = Load::start(
        &db.url,
        Options {
            first_id,
            ..Options::new(500, 180)
        },
    )
    .expect("online load");
    let batch = Batch::start(db, &archive_job(db.kind, round, 2000));
    eventually("it reaches its budget", || {
        batch.status()["throttle"]["limitedBy"] == "Budget"
    });
    // Anywhere between two ticks.
    sleep(Duration::from_millis(fastrand::u64(1000..2000)));

    let seconds = |time: &str| -> f64 {
        let seconds = db.kind.pick(
            format!("UNIX_TIMESTAMP({time})"),
            format!("extract(epoch FROM {time})"),
        );
        db.text(&format!("SELECT {seconds}"))
            .parse()
            .expect("a time")
    };
    let (mut hog, onset) = (db.session(), seconds(db.kind.pick("NOW(6)", "now()")));
    for _ in 0..HARM_ROUNDS {
        hog.exec(&format!(
            "BEGIN; SELECT id FROM {TABLE} WHERE id > {} FOR UPDATE",
            ROWS - ONLINE_ROWS / 5
        ));
        sleep(Duration::from_millis(100));
        hog.exec("COMMIT");
    }
    let guard = batch.status()["throttle"]["limitedBy"]
        .as_str()
        .unwrap_or_default()
        .into();
    let last_write = seconds(&format!("(SELECT MAX(modified_at) FROM {TABLE})"));
    batch.stop();
    (last_write - onset, guard)
}
