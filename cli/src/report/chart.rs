//! The four curves, one above another on one time axis.

use jiff::tz::TimeZone;
use maud::{Markup, html};
use tb_policy::history::Point;

use crate::curves::{Curve, curves};

const LEFT: f64 = 72.0;
const WIDTH: f64 = 860.0;
const PLOT: f64 = 84.0;
const PANEL: f64 = 122.0;
const TICKS: usize = 5;

/// Where each point starts and ends. A gap is cut short, or nights would crowd out the work.
fn places(points: &[Point]) -> Vec<(f64, f64)> {
    let longest_gap = points.iter().map(Point::seconds).sum::<f64>() / 40.0;
    let (mut places, mut x, mut last) = (Vec::new(), 0.0, points[0].from);
    for point in points {
        let start = x + point
            .from
            .duration_since(last)
            .as_secs_f64()
            .clamp(0.0, longest_gap);
        (x, last) = (start + point.seconds(), point.until);
        places.push((start, x));
    }
    let place = |at: f64| ((LEFT + at / x * WIDTH) * 10.0).round() / 10.0;
    places
        .into_iter()
        .map(|(start, end)| (place(start), place(end)))
        .collect()
}

/// `points` is not empty.
pub fn draw(points: &[Point]) -> Markup {
    let places = places(points);
    let ticks = (0..=TICKS).filter_map(|tick| {
        let x = LEFT + WIDTH * tick as f64 / TICKS as f64;
        let (point, (start, end)) = points.iter().zip(&places).find(|(_, (_, end))| *end >= x)?;
        let part = ((x - start) / (end - start).max(0.1)).clamp(0.0, 1.0);
        let at = point.from + point.until.duration_since(point.from).mul_f64(part);
        Some((
            x,
            at.to_zoned_datetime(TimeZone::system())
                .strftime("%a %T")
                .to_string(),
        ))
    });
    html! {
        svg viewBox=(format!("0 0 980 {}", 4.0 * PANEL + 14.0)) role="img" aria-label="Latency, rows, deadlocks and lock waits over time" {
            @for (row, curve) in curves(points).iter().enumerate() {
                g transform=(format!("translate(0 {})", row as f64 * PANEL + 26.0)) { (panel(curve, points, &places)) }
            }
            @for (x, time) in ticks {
                text x=(x) y=(4.0 * PANEL + 6.0) text-anchor="middle" { (time) }
            }
        }
    }
}

fn panel(curve: &Curve, points: &[Point], places: &[(f64, f64)]) -> Markup {
    let levels = || points.iter().map(|point| point.signals.get(curve.signal?));
    let limits: Vec<_> = levels().map(|level| level?.limit).collect();
    // A limit far above the curve would flatten it.
    let near = limits
        .iter()
        .flatten()
        .filter(|limit| **limit < 4.0 * curve.highest());
    let top = near.copied().fold(curve.highest(), f64::max);
    let top = if top > 0.0 { top * 1.1 } else { 1.0 };
    let steps = |values: &[Option<f64>]| {
        let (mut path, mut reached) = (String::new(), None);
        for (value, (start, end)) in values.iter().zip(places) {
            let Some(value) = value.filter(|value| *value <= top) else {
                continue;
            };
            let verb = if reached == Some(start) { 'L' } else { 'M' };
            path += &format!("{verb}{start} {:.1}H{end}", PLOT * (1.0 - value / top));
            reached = Some(end);
        }
        path
    };
    html! {
        text.title x=(LEFT) y="-8" { (curve.title) }
        rect.plot x=(LEFT) width=(WIDTH) height=(PLOT) {}
        @for (point, (start, end)) in points.iter().zip(places) {
            @for (class, seconds) in [("paused", point.paused_seconds), ("held", point.held_seconds())] {
                @if seconds > 0.0 {
                    rect class=(class) x=(start) width=(format!("{:.1}", end - start)) height=(PLOT) opacity=(format!("{:.2}", (seconds / point.seconds()).max(0.3))) {}
                }
            }
        }
        @for pair in places.windows(2).filter(|pair| pair[1].0 > pair[0].1) {
            rect.gap x=(pair[0].1) width=(format!("{:.1}", pair[1].0 - pair[0].1)) height=(PLOT) {}
        }
        @if curve.values.iter().all(Option::is_none) {
            text x=(LEFT + WIDTH / 2.0) y=(PLOT / 2.0) text-anchor="middle" { "No reading: it was not watched, or there was no online traffic" }
        } @else {
            text x=(LEFT - 6.0) y="10" text-anchor="end" { (curve.unit.show(top)) }
            text x=(LEFT - 6.0) y=(PLOT) text-anchor="end" { "0" }
            path.limit d=(steps(&limits)) {}
            path.curve d=(steps(&curve.values)) {}
        }
    }
}
