//! `suspend --for` and `--until`: a hold that ends by itself, and what latency did meanwhile.

use std::time::Duration;

use serde_json::json;
use tb_crd::{Command, Interval, Phase};
use tb_policy::history::{self, Point};
use tokio::time::{Instant, sleep};

use crate::{
    Common, Target, control,
    exit::{Exit, Outcome},
    output::{note, print},
    subject::{Feed, Subject},
};

#[derive(clap::Args)]
pub struct Options {
    /// Go on after this long, such as 2m. For one batch, wait and print P99 before and during the hold.
    #[arg(long = "for", value_name = "TIME", conflicts_with = "until")]
    length: Option<Interval>,
    /// Go on when the window next opens.
    #[arg(long, value_parser = ["next-window"], value_name = "WHEN")]
    until: Option<String>,
    /// With --for: return as soon as the hold is accepted.
    #[arg(long, requires = "length")]
    no_wait: bool,
    #[command(flatten)]
    pub target: Target,
}

pub async fn suspend(
    Options {
        length,
        until,
        no_wait,
        target,
    }: Options,
    common: &Common,
) -> Outcome<Exit> {
    let term = length
        .map(|length| format!(";for={length}"))
        .or(until.map(|until| format!(";until={until}")));
    let term = term.unwrap_or_default();
    // Standard input can be read only once.
    let is_one = target
        .filename
        .as_ref()
        .map_or(target.names.len() == 1, |file| file.as_os_str() != "-");
    if length.is_none() || no_wait || !is_one {
        return control::send(Command::Suspend, &term, &target, common).await;
    }
    let mut feed = Feed::new(Subject::find(&target, common).await?);
    let running = feed.subject.status().await?.status;
    let exit = control::send(Command::Suspend, &term, &target, common).await?;
    if exit != Exit::Done {
        return Ok(exit);
    }
    note("Watching latency until the hold ends. Ctrl-C leaves the hold as it is.");
    let start = Instant::now();
    let (mut earlier, mut during) = (None, Vec::<Point>::new());
    loop {
        let status = feed.poll().await?.status;
        let at_work = feed
            .points
            .iter()
            .rposition(|point| point.held_seconds() == 0.0);
        let (worked, held) = feed.points.split_at(at_work.map_or(0, |at| at + 1));
        earlier.get_or_insert_with(|| worked[worked.len().saturating_sub(10)..].to_vec());
        if !held.is_empty() {
            during = held.to_vec();
        }
        let is_held = status.phase == Phase::Suspended && status.resumes_at.is_some();
        // It is pending until its supervisor has heard of the hold.
        let may_be_held =
            status.phase == Phase::Pending && Some(Interval(start.elapsed())) < length;
        if !is_held && !may_be_held {
            break;
        }
        sleep(Duration::from_millis(500)).await;
    }

    let earlier = earlier.unwrap_or_default();
    let (signal, title) = history::latency(&[&earlier[..], &during].concat());
    let signals = running
        .throttle
        .iter()
        .flat_map(|throttle| &throttle.signals);
    let last_reading = signals
        .filter(|reading| reading.name == signal)
        .find_map(|reading| reading.value);
    let before = running
        .throttle
        .as_ref()
        .and(history::median(&earlier, signal).or(last_reading));
    // The first half is left for the server to settle, and for a slow signal to follow.
    let during = history::median(&during[during.len() / 2..], signal);
    match common.output {
        Some(format) => format
            .print(&json!({"signal": signal, "beforeSeconds": before, "duringSeconds": during})),
        None => print(compare(title, before, during)),
    }
    Ok(Exit::Done)
}

fn compare(title: &str, before: Option<f64>, during: Option<f64>) -> String {
    let show = |value: Option<f64>| {
        value.map_or("not read".into(), |value| {
            history::unit(history::ONLINE_P99).show(value)
        })
    };
    let verdict = match before.zip(during) {
        Some((before, during)) if before > 1.25 * during => {
            "It fell with the batch stopped, so the batch is a likely cause."
        }
        Some(_) => "It did not fall by a fifth, so the batch is an unlikely cause.",
        None => "A reading takes a batch at work, a latency guard and online traffic.",
    };
    format!(
        "{title}: {} before the hold, {} during it. {verdict}",
        show(before),
        show(during)
    )
}
