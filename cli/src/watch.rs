//! `status --watch`: the status screen, kept fresh, with sparklines.

use std::time::Duration;

use console::{Term, style, truncate_str};
use tb_crd::Phase;
use tb_policy::{history::Point, words::duration};
use tokio::time::sleep;

use crate::{
    Common, Target,
    curves::{Curve, curves},
    exit::{Exit, Outcome},
    output::{Sheet, note, show},
    screen,
    subject::{Feed, Subject},
};

const EVERY: Duration = Duration::from_secs(1);

/// Until the run is over. In a pipe it prints each screen that differs from the last.
pub async fn watch(target: Target, common: &Common) -> Outcome<Exit> {
    let mut feed = Feed::new(Subject::find(&target, common).await?);
    let (terminal, mut shown) = (Term::stdout(), None);
    loop {
        let batch = match feed.poll().await {
            Ok(batch) => batch,
            Err(failure) if shown.is_none() => return Err(failure),
            Err(failure) => {
                note(format!("This is stale: {}", failure.message));
                sleep(EVERY * 3).await;
                continue;
            }
        };
        let mut sheet = screen::describe(&batch);
        let cells = usize::from(terminal.size().1).saturating_sub(46).max(10);
        sparklines(
            &mut sheet,
            &feed.points[feed.points.len().saturating_sub(cells)..],
        );
        if feed.is_coarse() {
            sheet.row(
                "",
                "The database is out of reach from here, so curves come from status, every 10 s.",
            );
        }
        let text = sheet.finish();
        match common.output {
            _ if shown.as_ref() == Some(&text) => {}
            Some(format) => format.print(&batch.status),
            None if terminal.is_term() => {
                let _ = terminal.clear_screen();
                show(&clip(&text, terminal.size()));
            }
            None => show(&format!("{text}\n")),
        }
        if matches!(batch.status.phase, Phase::Completed | Phase::Aborted) {
            return Ok(Exit::Done);
        }
        shown = Some(text);
        sleep(EVERY).await;
    }
}

/// What fits with the cursor below it, so that the top lines do not scroll away.
fn clip(text: &str, (rows, columns): (u16, u16)) -> String {
    let lines = text.lines().take(usize::from(rows).saturating_sub(1));
    let lines: Vec<_> = lines
        .map(|line| truncate_str(line, columns.into(), "…"))
        .collect();
    lines.join("\n")
}

fn sparklines(sheet: &mut Sheet, points: &[Point]) {
    if points.is_empty() {
        return;
    }
    sheet.gap();
    for curve in curves(points) {
        let figures = match curve.values.last().copied().flatten() {
            Some(now) => format!(
                "{}, most {}",
                curve.unit.show(now),
                curve.unit.show(curve.highest())
            ),
            None => "no reading".into(),
        };
        sheet.styled(
            &format!("{:<14}", curve.title),
            [format!("{} {figures}", style(sparkline(&curve)).cyan())],
        );
    }
    let seconds = points.iter().map(Point::seconds).sum();
    sheet.styled(
        "",
        [format!("     the last {} on record", duration(seconds))],
    );
}

fn sparkline(curve: &Curve) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let top = curve.highest().max(f64::MIN_POSITIVE);
    let bar =
        |value: &Option<f64>| value.map_or(' ', |value| BARS[(value / top * 7.0).round() as usize]);
    curve.values.iter().map(bar).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_screen_too_large_for_the_terminal_keeps_its_top() {
        assert_eq!(
            clip("Batch\nPhase Running\nWhy\nNext", (3, 8)),
            "Batch\nPhase R…"
        );
    }
}
