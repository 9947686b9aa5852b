//! Whether one column can hold every value of another.
//!
//! This only tells a person early. Each copy is compared with its row whatever is decided here.

use crate::{catalog::Column, db::Dialect};

/// What a type can hold, as far as types can be compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Room {
    Integer {
        least: i128,
        most: i128,
    },
    Decimal {
        whole: u64,
        scale: u64,
    },
    Float {
        bytes: u8,
    },
    /// A date or a time, with the digits after its seconds.
    Clock {
        digits: u64,
    },
    Text {
        chars: u64,
        bytes: u64,
    },
    Bytes {
        most: u64,
    },
    Other,
}

const UNLIMITED: u64 = u64::MAX;

impl Room {
    pub fn of(column: &Column, dialect: Dialect) -> Self {
        let sizes = sizes(column);
        let size = sizes.first().copied();
        let integer = |bits: u32| match is_unsigned(column) {
            true => Self::Integer {
                least: 0,
                most: (1 << bits) - 1,
            },
            false => Self::Integer {
                least: -(1 << (bits - 1)),
                most: (1 << (bits - 1)) - 1,
            },
        };
        let large = |kind: &str| match kind.get(..kind.len() - 4) {
            Some("tiny") => (1 << 8) - 1,
            Some("medium") => (1 << 24) - 1,
            Some("long") => (1 << 32) - 1,
            _ => (1 << 16) - 1,
        };
        match (dialect.is_postgres(), column.base_type.as_str()) {
            (false, "tinyint") => integer(8),
            (false, "smallint") | (true, "int2") => integer(16),
            (false, "mediumint") => integer(24),
            (false, "int") | (true, "int4") => integer(32),
            (false, "bigint") | (true, "int8") => integer(64),
            (false, "decimal") | (true, "numeric") => match sizes[..] {
                [digits, scale] => Self::Decimal {
                    whole: digits.saturating_sub(scale),
                    scale,
                },
                [] => Self::Decimal {
                    whole: UNLIMITED,
                    scale: UNLIMITED,
                },
                _ => Self::Other,
            },
            (false, "float") | (true, "float4") => Self::Float { bytes: 4 },
            (false, "double") | (true, "float8") => Self::Float { bytes: 8 },
            (false, "date" | "time" | "datetime" | "timestamp") => Self::Clock {
                digits: size.unwrap_or(0),
            },
            (true, "date" | "time" | "timetz" | "timestamp" | "timestamptz") => Self::Clock {
                digits: size.unwrap_or(6),
            },
            (false, "char" | "varchar") => {
                let chars = size.unwrap_or(1);
                Self::Text {
                    chars,
                    bytes: chars * char_bytes(column),
                }
            }
            (true, "bpchar" | "varchar" | "text") => Self::Text {
                chars: size.unwrap_or(UNLIMITED),
                bytes: UNLIMITED,
            },
            (false, kind @ ("tinytext" | "text" | "mediumtext" | "longtext")) => Self::Text {
                chars: large(kind),
                bytes: large(kind),
            },
            (false, "binary" | "varbinary") => Self::Bytes {
                most: size.unwrap_or(1),
            },
            (false, kind @ ("tinyblob" | "blob" | "mediumblob" | "longblob")) => {
                Self::Bytes { most: large(kind) }
            }
            _ => Self::Other,
        }
    }
}

pub fn fits(source: &Column, archive: &Column, dialect: Dialect) -> bool {
    let (from, to) = (source.base_type.as_str(), archive.base_type.as_str());
    let same_type = from == to && modifier(source) == modifier(archive);
    let keeps_sign = is_unsigned(source) || !is_unsigned(archive);
    match (Room::of(source, dialect), Room::of(archive, dialect)) {
        (
            Room::Integer { least, most },
            Room::Integer {
                least: low,
                most: high,
            },
        ) => low <= least && most <= high,
        (Room::Integer { most, .. }, Room::Decimal { whole, .. }) => {
            keeps_sign && u64::from(most.ilog10()) < whole
        }
        (
            Room::Decimal { whole, scale },
            Room::Decimal {
                whole: room,
                scale: places,
            },
        ) => keeps_sign && whole <= room && scale <= places,
        (Room::Float { bytes }, Room::Float { bytes: room }) => {
            keeps_sign && (same_type || (bytes <= room && modifier(archive).is_empty()))
        }
        (Room::Clock { digits }, Room::Clock { digits: room }) => from == to && digits <= room,
        (
            Room::Text { chars, bytes },
            Room::Text {
                chars: room,
                bytes: space,
            },
        ) => {
            let needed = match source.charset == archive.charset {
                true => bytes,
                false => chars.saturating_mul(3).min(large_enough(archive, space)),
            };
            // CHAR drops trailing spaces.
            let keeps_spaces = from == to || !matches!(to, "char" | "bpchar");
            keeps_spaces && keeps_characters(source, archive) && chars <= room && needed <= space
        }
        // BINARY pads.
        (Room::Bytes { most }, Room::Bytes { most: room }) => {
            same_type || (to != "binary" && most <= room)
        }
        _ if dialect.is_postgres() => same_type || (from == to && modifier(archive).is_empty()),
        _ => match (from, to) {
            ("enum", "enum") | ("set", "set") => {
                let labels = source.full_type.trim_end_matches(')');
                keeps_characters(source, archive) && archive.full_type.starts_with(labels)
            }
            ("enum" | "set", "text" | "mediumtext" | "longtext") => {
                keeps_characters(source, archive)
            }
            ("json", "longtext") => archive.charset.as_deref() == Some("utf8mb4"),
            ("bit", "bit") => sizes(source) <= sizes(archive),
            ("year", "year") => true,
            _ => same_type,
        },
    }
}

/// LONGTEXT holds more than any statement can carry, whatever a conversion does to the length.
fn large_enough(archive: &Column, space: u64) -> u64 {
    if archive.base_type == "longtext" {
        space
    } else {
        UNLIMITED
    }
}

fn keeps_characters(source: &Column, archive: &Column) -> bool {
    source.charset == archive.charset
        || matches!(
            (source.charset.as_deref(), archive.charset.as_deref()),
            (
                Some("ascii" | "latin1" | "utf8" | "utf8mb3"),
                Some("utf8" | "utf8mb3" | "utf8mb4")
            )
        )
}

fn char_bytes(column: &Column) -> u64 {
    match column.charset.as_deref() {
        Some("ascii" | "latin1") => 1,
        Some("utf8" | "utf8mb3") => 3,
        _ => 4,
    }
}

fn is_unsigned(column: &Column) -> bool {
    column.full_type.contains(" unsigned")
}

/// What stands between the type's parentheses.
fn modifier(column: &Column) -> &str {
    let inside = column
        .full_type
        .split_once('(')
        .and_then(|(_, rest)| rest.rsplit_once(')'));
    inside.map_or("", |(inside, _)| inside)
}

fn sizes(column: &Column) -> Vec<u64> {
    modifier(column)
        .split(',')
        .filter_map(|size| size.parse().ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `type` or `type/charset`.
    fn column(text: &str) -> Column {
        let (full_type, charset) = text
            .split_once('/')
            .map_or((text, None), |(a, b)| (a, Some(b.into())));
        Column {
            name: "c".into(),
            base_type: full_type.split(['(', ' ']).next().unwrap().into(),
            full_type: full_type.into(),
            nullable: true,
            charset,
            collation: None,
            generated: None,
            auto_updated: false,
        }
    }

    fn assert_only_widens(dialect: Dialect, pairs: &[(&str, &str)]) {
        for (narrow, wide) in pairs {
            let (narrow, wide) = (column(narrow), column(wide));
            assert!(
                fits(&narrow, &narrow, dialect) && fits(&wide, &wide, dialect),
                "{narrow:?} {wide:?}"
            );
            assert!(fits(&narrow, &wide, dialect), "{narrow:?} into {wide:?}");
            assert!(!fits(&wide, &narrow, dialect), "{wide:?} into {narrow:?}");
        }
    }

    #[test]
    fn a_column_fits_a_wider_one_and_never_a_narrower() {
        assert_only_widens(
            Dialect::MySql,
            &[
                ("int unsigned", "bigint"),
                ("int(11)", "decimal(10,0)"),
                ("decimal(5,2)", "decimal(7,3)"),
                ("decimal(5,2) unsigned", "decimal(5,2)"),
                ("float", "double"),
                ("double(7,2)", "double"),
                ("datetime", "datetime(3)"),
                ("varchar(4)/utf8mb4", "text/utf8mb4"),
                ("char(4)/utf8mb4", "varchar(4)/utf8mb4"),
                ("varchar(4)/latin1", "varchar(4)/utf8mb4"),
                ("text/latin1", "mediumtext/utf8mb4"),
                ("binary(4)", "varbinary(4)"),
                ("blob", "longblob"),
                ("enum('a')/utf8mb4", "enum('a','b')/utf8mb4"),
                ("json", "longtext/utf8mb4"),
                ("bit(3)", "bit(9)"),
            ],
        );
        assert_only_widens(
            Dialect::Postgres,
            &[
                ("int4", "int8"),
                ("numeric(5,2)", "numeric"),
                ("varchar(4)", "text"),
                ("timestamp(3)", "timestamp"),
                ("varbit(3)", "varbit"),
            ],
        );
    }

    #[test]
    fn a_type_that_means_something_else_does_not_fit() {
        for (one, other) in [
            ("int", "int unsigned"),
            ("datetime", "timestamp"),
            ("bigint", "double"),
        ] {
            assert!(!fits(&column(one), &column(other), Dialect::MySql));
            assert!(!fits(&column(other), &column(one), Dialect::MySql));
        }
    }
}
