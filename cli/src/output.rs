//! Results go to stdout and everything else to stderr.
//!
//! A closed pipe is ignored: a run must not die, which is a kill, because its reader did.

use std::io::{Write, stderr, stdout};

use serde::Serialize;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, value: &impl Serialize) {
        let text = match self {
            Self::Json => serde_json::to_string_pretty(value).expect("plain data") + "\n",
            Self::Yaml => serde_saphyr::to_string(value).expect("plain data"),
        };
        let _ = stdout().write_all(text.as_bytes());
    }
}

pub fn print(text: impl AsRef<str>) {
    let _ = writeln!(stdout(), "{}", printable(text.as_ref()));
}

pub fn note(text: impl AsRef<str>) {
    let _ = writeln!(stderr(), "{}", printable(text.as_ref()));
}

/// A server's message may quote a row, which must not drive the terminal.
fn printable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() && !matches!(c, '\n' | '\t'),
        "\u{fffd}",
    )
}
