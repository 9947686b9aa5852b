//! Results go to stdout and everything else to stderr.
//!
//! A closed pipe is ignored: a run must not die, which is a kill, because its reader did.

use std::io::{Write, stderr, stdout};

use console::{Alignment, Term, measure_text_width, pad_str};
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
pub fn printable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() && !matches!(c, '\n' | '\t'),
        "\u{fffd}",
    )
}

/// For text that is styled, and whose parts have been made printable.
pub fn show(text: &str) {
    let _ = writeln!(stdout(), "{text}");
}

/// Labelled lines, folded to fit a terminal. In a pipe each stays one line.
pub struct Sheet {
    indent: usize,
    width: usize,
    lines: Vec<String>,
}

impl Sheet {
    pub fn new(indent: usize) -> Self {
        let columns = Term::stdout()
            .size_checked()
            .map(|(_, columns)| usize::from(columns));
        let width = columns.map_or(usize::MAX, |columns| {
            columns.saturating_sub(indent + 1).max(20)
        });
        Self {
            indent,
            width,
            lines: Vec::new(),
        }
    }

    /// An empty text makes no row.
    pub fn row(&mut self, label: &str, text: &str) {
        self.list(label, [text.to_string()]);
    }

    pub fn list(&mut self, label: &str, texts: impl IntoIterator<Item = String>) {
        let mut lines: Vec<String> = Vec::new();
        for text in texts {
            let first = lines.len();
            for word in printable(&text).split_whitespace() {
                match lines[first..].last_mut() {
                    Some(line)
                        if measure_text_width(line) + measure_text_width(word) < self.width =>
                    {
                        *line += &format!(" {word}");
                    }
                    _ => lines.push(word.into()),
                }
            }
        }
        self.styled(label, lines);
    }

    /// Not folded, so that it can be copied.
    pub fn verbatim(&mut self, label: &str, texts: &[String]) {
        self.styled(label, texts.iter().map(|text| printable(text)));
    }

    /// For lines that hold no text from outside.
    pub fn styled(&mut self, mut label: &str, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            let label = pad_str(
                std::mem::take(&mut label),
                self.indent - 1,
                Alignment::Left,
                None,
            );
            self.lines.push(format!("{label} {line}").trim_end().into());
        }
    }

    pub fn gap(&mut self) {
        if self.lines.last().is_some_and(|line| !line.is_empty()) {
            self.lines.push(String::new());
        }
    }

    pub fn finish(self) -> String {
        self.lines.join("\n")
    }
}
