//! How much of a modest budget a batch reaches under default guards when nothing is wrong.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use tb_e2e::{
    Kind,
    load::{self, Load, Options},
    measure::CpuClock,
};

use crate::{Batch, archive_job, server};

const BUDGET: u32 = 1000;

pub fn run(kind: Kind, seconds: u32, online: u32) {
    let server = server(kind);
    let db = server.db();
    load::seed(&db.url, u64::from(BUDGET * (seconds + 30)), 100).expect("a table");
    let _load = (online > 0)
        .then(|| Load::start(&db.url, Options::new(online, seconds + 60)).expect("online load"));
    let clock = CpuClock::start();
    let batch = Batch::start(&db, &archive_job(kind, 0, BUDGET).with("shards", 2));
    let (start, mut paused) = (Instant::now(), 0);
    while start.elapsed().as_secs() < seconds.into() {
        sleep(Duration::from_secs(1));
        let status = batch.status();
        paused += u32::from(status["phase"] == "Paused");
        if status["throttle"]["limitedBy"] != "Budget" {
            eprintln!("  {:.0?} {}", start.elapsed(), status["message"]);
        }
    }
    let share = batch.stop() as f64 / start.elapsed().as_secs_f64() / f64::from(BUDGET);
    println!(
        "{kind:?}, {online} online transactions/s: {:.1}% of {BUDGET} rows/s over {seconds} s, paused in {paused} s. Steal {:.0}%.",
        share * 100.0,
        clock.steal_percent()
    );
}
