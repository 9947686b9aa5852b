//! Numbers for people.

pub fn count(number: impl Into<f64>) -> String {
    let digits = format!("{:.0}", number.into().max(0.0));
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",")
}

/// `1 window`, `3 windows`.
pub fn several(number: usize, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number as f64),
        if number == 1 { "" } else { "s" }
    )
}

pub fn percent(share: f64) -> String {
    let decimals = if share > 0.0 && share < 0.01 { 2 } else { 1 };
    format!("{:.decimals$}%", share * 100.0)
}

pub fn bytes(bytes: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB")];
    let (size, unit) = units
        .into_iter()
        .find(|(size, _)| bytes >= *size)
        .unwrap_or((1e3, "kB"));
    format!("{:.1} {unit}", bytes / size)
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.0} s"),
        ..36_000.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{} h", count(seconds / 3600.0)),
    }
}
