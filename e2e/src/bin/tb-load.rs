//! The online load generator's command line.

use std::{thread, time::Duration};

use clap::{Parser, Subcommand};
use tb_e2e::load::{self, Load, Options, Second};

/// Open-loop online load on the table t_task_item.
#[derive(Parser)]
struct Cli {
    /// A mysql:// or postgres:// URL.
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    database_url: String,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Create and fill the table.
    Seed {
        #[arg(long, default_value_t = 1_000_000)]
        rows: u64,
        /// The share of rows that are PENDING.
        #[arg(long, default_value_t = 36, value_parser = clap::value_parser!(u8).range(..=100))]
        pending_percent: u8,
    },
    /// Run the load, printing a line each second.
    Run(Options),
}

fn main() -> anyhow::Result<()> {
    let Cli {
        database_url,
        command,
    } = Cli::parse();
    match command {
        Command::Seed {
            rows,
            pending_percent,
        } => load::seed(&database_url, rows, pending_percent),
        Command::Run(options) => {
            let rate = options.rate as usize;
            Load::start(&database_url, options).map(|load| watch(load, rate))
        }
    }
}

fn watch(load: Load, rate: usize) {
    println!("second committed p50_ms p99_ms rolled_back failed");
    let mut printed = 0;
    while load.is_running() {
        // Only once its slowest transactions are in.
        let second = load.second(printed);
        if second.latencies.len() >= rate {
            print(printed, &second);
            printed += 1;
        } else {
            thread::sleep(Duration::from_millis(100));
        }
    }
    let report = load.wait();
    for (index, second) in report.seconds.iter().enumerate().skip(printed) {
        print(index, second);
    }
    print("total", &report.total());
}

fn print(label: impl std::fmt::Display, second: &Second) {
    let [p50, p99] = [0.5, 0.99].map(|q| second.quantile(q).as_secs_f64() * 1000.0);
    let Second {
        rolled_back,
        failed,
        ..
    } = second;
    println!(
        "{label:>6} {:>9} {p50:>6.2} {p99:>6.2} {rolled_back:>11} {failed:>6}",
        second.committed()
    );
}
