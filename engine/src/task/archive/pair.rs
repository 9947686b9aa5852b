//! A column of the source with its column in the archive, and the one form in which both are compared.
//!
//! That form is exact: it depends on no collation, time zone or display width.

use super::fit::Room;
use crate::{Error, Result, catalog::Column, db::Dialect};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Source,
    Archive,
}

#[derive(Clone, Debug)]
pub struct Pair {
    pub dialect: Dialect,
    pub source: Column,
    pub archive: Column,
}

/// How a MySQL value is written down.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Integer,
    Decimal {
        scale: u64,
    },
    Float,
    /// Seconds since 1970, with 0 for the zero date.
    Instant,
    /// As the server prints it.
    Printed,
    Bytes,
}

/// A value that can be no longer than this is not measured.
const SHORT_BYTES: u64 = 256;

impl Pair {
    pub fn name(&self, side: Side) -> String {
        self.dialect.name(match side {
            Side::Source => &self.source.name,
            Side::Archive => &self.archive.name,
        })
    }

    /// Whether it is a MySQL `TIMESTAMP`, which statements read and write in local time.
    pub fn is_instant(&self) -> bool {
        !self.dialect.is_postgres() && self.form() == Form::Instant
    }

    fn form(&self) -> Form {
        match (
            Room::of(&self.archive, self.dialect),
            self.archive.base_type.as_str(),
        ) {
            (Room::Integer { .. }, _) | (_, "bit" | "year") => Form::Integer,
            (Room::Decimal { scale, .. }, _) => Form::Decimal { scale },
            (Room::Float { .. }, _) => Form::Float,
            (_, "timestamp") => Form::Instant,
            (Room::Clock { .. }, _) | (_, "uuid" | "inet4" | "inet6") => Form::Printed,
            _ => Form::Bytes,
        }
    }

    /// The exact form of `value`, which is this column of `side`. On PostgreSQL it is text, and
    /// exact only under `route::PRINTING`.
    pub fn exact(&self, side: Side, value: &str) -> String {
        let rooms = (
            Room::of(&self.source, self.dialect),
            Room::of(&self.archive, self.dialect),
        );
        let widened = side == Side::Source && rooms.0 != rooms.1;
        if self.dialect.is_postgres() {
            return match rooms.1 {
                Room::Float { .. } if widened => format!("{value}::float8::text"),
                Room::Decimal {
                    scale: scale @ ..=1000,
                    ..
                } if widened => {
                    format!("round({value}::numeric, {scale})::text")
                }
                _ => format!("{value}::text"),
            };
        }
        match (self.form(), rooms) {
            (Form::Integer, _) => format!("({value} + 0)"),
            (Form::Decimal { scale }, _) => format!("CAST({value} AS DECIMAL(65, {scale}))"),
            // A FLOAT prints only six digits.
            (Form::Float, _) => format!("CONCAT({value} * 1e0)"),
            (Form::Instant, _) => {
                format!("CAST(COALESCE(UNIX_TIMESTAMP({value}), 0) AS DECIMAL(20, 6))")
            }
            (Form::Printed, (Room::Clock { digits }, Room::Clock { digits: more })) if widened => {
                let point = if digits == 0 { "." } else { "" };
                format!(
                    "CONCAT({value}, '{point}{}')",
                    "0".repeat((more - digits) as usize)
                )
            }
            (Form::Printed, _) => format!("CONCAT({value})"),
            (Form::Bytes, _) => {
                let column = if side == Side::Source {
                    &self.source
                } else {
                    &self.archive
                };
                // One sql_mode pads a CHAR as it is read.
                let value = if column.base_type == "char" {
                    format!("RTRIM({value})")
                } else {
                    value.into()
                };
                match self
                    .archive
                    .charset
                    .as_ref()
                    .filter(|_| column.charset != self.archive.charset)
                {
                    Some(charset) => format!("CAST(CONVERT({value} USING {charset}) AS BINARY)"),
                    None => format!("CAST({value} AS BINARY)"),
                }
            }
        }
    }

    /// On MySQL, this column's part of a row's digest: no other value gives the same, and it is short.
    pub fn mark(&self, side: Side) -> String {
        let name = self.name(side);
        let exact = self.exact(side, &name);
        let mark = match (self.form(), self.is_long()) {
            (Form::Bytes, true) => format!("SHA2({exact}, 256)"),
            (Form::Bytes, false) => format!("HEX({exact})"),
            _ => format!("CONCAT({exact})"),
        };
        format!("IF({name} <=> NULL, 'null', {mark})")
    }

    /// The most bytes that the source's value can have, if that is few.
    pub fn short_bytes(&self) -> Option<u64> {
        let most = match (
            Room::of(&self.source, self.dialect),
            self.source.base_type.as_str(),
        ) {
            (Room::Text { chars, bytes }, _) => bytes.min(chars.saturating_mul(4)),
            (Room::Bytes { most }, _) => most,
            (Room::Decimal { whole, scale }, _) => whole.saturating_add(scale),
            (Room::Other, "bool" | "uuid" | "year" | "inet" | "inet4" | "inet6") => 20,
            (Room::Other, "bit" | "enum") if !self.dialect.is_postgres() => 20,
            (Room::Other, _) => return None,
            _ => 20,
        };
        (most <= SHORT_BYTES).then_some(most)
    }

    pub fn is_long(&self) -> bool {
        self.short_bytes().is_none()
    }

    /// About how many bytes the source's value has.
    pub fn length(&self) -> String {
        let name = self.name(Side::Source);
        let length = match (self.dialect, self.source.base_type.as_str()) {
            (Dialect::Postgres, "bytea") => format!("octet_length({name})::bigint"),
            (Dialect::Postgres, _) => format!("octet_length({name}::text)::bigint"),
            (_, "json") => format!("JSON_STORAGE_SIZE({name})"),
            _ => format!("LENGTH({name})"),
        };
        format!("COALESCE({length}, 0)")
    }

    /// The source's value as text that `literal` takes.
    pub fn printed(&self) -> String {
        let name = self.name(Side::Source);
        let exact = self.exact(Side::Source, &name);
        match self.form() {
            _ if self.dialect.is_postgres() => exact,
            Form::Bytes => format!("HEX({exact})"),
            Form::Instant => format!("IF({name} <=> NULL, NULL, {exact})"),
            _ => exact,
        }
    }

    /// SQL for a value that was `printed`.
    pub fn literal(&self, printed: Option<&str>) -> Result<String> {
        let Some(text) = printed else {
            return Ok("NULL".into());
        };
        let made_of = |allowed: fn(&u8) -> bool| match text.as_bytes().iter().all(allowed) {
            true => Ok(text),
            false => Err(Error::failed(format!(
                "column {} was not printed as its type is",
                self.source.name
            ))),
        };
        let number = || made_of(|c| c.is_ascii_digit() || b"-.".contains(c));
        Ok(match self.form() {
            _ if self.dialect.is_postgres() => self.dialect.text(text),
            Form::Float | Form::Printed => self.dialect.text(text),
            Form::Integer | Form::Decimal { .. } => number()?.into(),
            Form::Instant if text.trim_matches(['0', '.']).is_empty() => "0".into(),
            Form::Instant => format!("FROM_UNIXTIME({})", number()?),
            Form::Bytes => format!("_{} X'{}'", self.charset(), made_of(u8::is_ascii_hexdigit)?),
        })
    }

    /// On MySQL, that of the bytes in the exact form.
    pub fn charset(&self) -> &str {
        match &self.archive.charset {
            Some(charset) => charset,
            None if self.archive.base_type == "json" => "utf8mb4",
            None => "binary",
        }
    }
}
