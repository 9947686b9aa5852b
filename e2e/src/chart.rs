//! Line charts for the docs, as SVG. Labels come from the benchmarks, never from users.

use std::fmt::Write;

const COLOURS: [&str; 4] = ["#1f6feb", "#d1242f", "#8c959f", "#1a7f37"];
const WIDTH: f64 = 240.0;
const HEIGHT: f64 = 180.0;
const MARGIN: f64 = 50.0;

pub struct Panel {
    pub title: String,
    pub x_label: &'static str,
    pub y_label: &'static str,
    /// Each has a name and its points.
    pub lines: Vec<(String, Vec<(f64, f64)>)>,
}

/// The panels side by side. Both axes start at zero.
pub fn svg(panels: &[Panel]) -> String {
    let (step, height) = (WIDTH + 1.5 * MARGIN, HEIGHT + 2.0 * MARGIN);
    let width = step * panels.len() as f64;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="11">
<rect width="100%" height="100%" fill="white"/>
"#
    );
    for (at, panel) in panels.iter().enumerate() {
        let x = MARGIN + step * at as f64;
        let _ = writeln!(
            svg,
            r#"<g transform="translate({x} {MARGIN})">{}</g>"#,
            draw(panel)
        );
    }
    svg + "</svg>\n"
}

fn draw(panel: &Panel) -> String {
    let points = || panel.lines.iter().flat_map(|(_, points)| points);
    let (x_end, y_end) = (
        axis_end(points().map(|point| point.0)),
        axis_end(points().map(|point| point.1)),
    );
    let place = |(x, y): &(f64, f64)| (WIDTH * x / x_end, HEIGHT * (1.0 - y / y_end));
    let text = |x: f64, y: f64, style: &str, text: &str| {
        format!("<text x=\"{x:.0}\" y=\"{y:.0}\" {style}>{text}</text>\n")
    };
    let mut svg = text(0.0, -32.0, r#"font-weight="bold""#, &panel.title);
    svg += &text(0.0, -12.0, "", panel.y_label);
    svg += &text(WIDTH, HEIGHT + 32.0, r#"text-anchor="end""#, panel.x_label);
    for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
        let y = HEIGHT * (1.0 - share);
        svg += &format!(r##"<path d="M0 {y}H{WIDTH}" stroke="#d8dee4"/>"##);
        svg += &text(
            -6.0,
            y + 4.0,
            r#"text-anchor="end""#,
            &(y_end * share).to_string(),
        );
        svg += &text(
            WIDTH * share,
            HEIGHT + 16.0,
            r#"text-anchor="middle""#,
            &(x_end * share).to_string(),
        );
    }
    for (row, ((name, points), colour)) in panel.lines.iter().zip(COLOURS).enumerate() {
        let path: Vec<String> = points
            .iter()
            .map(place)
            .map(|(x, y)| format!("{x:.1},{y:.1}"))
            .collect();
        svg += &format!(
            r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="2"/>"#,
            path.join(" ")
        );
        for (x, y) in points.iter().map(place) {
            svg += &format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3" fill="{colour}"/>"#);
        }
        svg += &text(
            WIDTH,
            -32.0 + 13.0 * row as f64,
            &format!(r#"text-anchor="end" fill="{colour}""#),
            name,
        );
    }
    svg
}

/// A round number, with round quarters, that no value passes.
fn axis_end(values: impl Iterator<Item = f64>) -> f64 {
    let quarter = values.fold(1.0, f64::max) / 4.0;
    let unit = 10f64.powf(quarter.log10().floor()).max(1.0);
    4.0 * unit * (quarter / unit).ceil()
}
