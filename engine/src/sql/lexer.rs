//! Splits SQL where the server would.
//!
//! A general SQL parser accepts too little of each dialect, and does not know the server's modes.

use crate::db::Dialect;

/// The settings that decide where a string ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syntax {
    pub postgres: bool,
    backslash_escapes: bool,
    ansi_quotes: bool,
}

impl Syntax {
    /// `mode` is `sql_mode`, or PostgreSQL's `standard_conforming_strings`.
    pub fn of(dialect: Dialect, mode: &str) -> Self {
        let postgres = dialect.is_postgres();
        Self {
            postgres,
            backslash_escapes: if postgres {
                mode == "off"
            } else {
                !mode.contains("NO_BACKSLASH_ESCAPES")
            },
            ansi_quotes: postgres || mode.contains("ANSI_QUOTES"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// White space or a comment.
    Space,
    /// A keyword, a bare name or a number.
    Word,
    QuotedName,
    String,
    /// `:name`
    Param,
    Symbol,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub kind: Kind,
    pub text: String,
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(text)
    }

    /// The name that this token stands for, if it can be one.
    pub fn name(&self, syntax: Syntax) -> Option<String> {
        match self.kind {
            Kind::Word if syntax.postgres => Some(self.text.to_ascii_lowercase()),
            Kind::Word => Some(self.text.clone()),
            Kind::QuotedName => {
                let quote = &self.text[..1];
                Some(self.text[1..self.text.len() - 1].replace(&quote.repeat(2), quote))
            }
            _ => None,
        }
    }
}

/// Comments come out as white space, so none can swallow what follows the fragment.
pub fn tokens(mut rest: &str, syntax: Syntax) -> Result<Vec<Token>, &'static str> {
    if rest.contains('\0') {
        return Err("contains a NUL character");
    }
    let mut tokens: Vec<Token> = Vec::new();
    while !rest.is_empty() {
        let (kind, length) = next(rest, syntax)?;
        let text = if kind == Kind::Space {
            " "
        } else {
            &rest[..length]
        };
        if kind != Kind::Space || tokens.last().is_some_and(|last| last.kind != Kind::Space) {
            tokens.push(Token {
                kind,
                text: text.into(),
            });
        }
        rest = &rest[length..];
    }
    Ok(tokens)
}

fn next(text: &str, syntax: Syntax) -> Result<(Kind, usize), &'static str> {
    let Syntax {
        postgres,
        backslash_escapes,
        ansi_quotes,
    } = syntax;
    let line = || {
        text.find(|c| c == '\n' || (postgres && c == '\r'))
            .unwrap_or(text.len())
    };
    Ok(match text.as_bytes() {
        [c, ..] if is_blank(*c) => (Kind::Space, 1),
        [b'-', b'-', after @ ..]
            if postgres
                || after
                    .first()
                    .is_none_or(|c| *c == b' ' || c.is_ascii_control()) =>
        {
            (Kind::Space, line())
        }
        [b'#', ..] if !postgres => (Kind::Space, line()),
        [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] if !postgres => {
            return Err(
                "contains a /*! comment, which only some servers run; write its content out",
            );
        }
        [b'/', b'*', ..] => (Kind::Space, comment(text.as_bytes(), postgres)?),
        [b'\'', ..] => (Kind::String, quoted(text.as_bytes(), backslash_escapes)?),
        [b'e' | b'E', b'\'', ..] if postgres => {
            (Kind::String, 1 + quoted(&text.as_bytes()[1..], true)?)
        }
        [b'"', ..] if ansi_quotes => (Kind::QuotedName, quoted(text.as_bytes(), false)?),
        [b'"', ..] => (Kind::String, quoted(text.as_bytes(), backslash_escapes)?),
        [b'`', ..] if !postgres => (Kind::QuotedName, quoted(text.as_bytes(), false)?),
        [b'$', ..] if postgres => (Kind::String, dollar_quoted(text)?),
        [b':', b':', ..] => (Kind::Symbol, 2),
        [b':', c, ..] if c.is_ascii_alphabetic() || *c == b'_' => {
            (Kind::Param, 1 + word(&text[1..]))
        }
        // In PostgreSQL a number ends at its last digit, and `1e'…'` or `1$$…$$` may follow it.
        [c, ..] if postgres && c.is_ascii_digit() => (
            Kind::Word,
            text.bytes().take_while(u8::is_ascii_digit).count(),
        ),
        _ => match word(text) {
            0 => (Kind::Symbol, 1),
            length => (Kind::Word, length),
        },
    })
}

fn is_blank(c: u8) -> bool {
    c.is_ascii_whitespace() || c == 0x0b
}

fn word(text: &str) -> usize {
    text.bytes()
        .take_while(|c| c.is_ascii_alphanumeric() || matches!(c, b'_' | b'$' | 0x80..))
        .count()
}

fn quoted(text: &[u8], backslash_escapes: bool) -> Result<usize, &'static str> {
    let quote = text[0];
    let mut at = 1;
    while let Some(&c) = text.get(at) {
        at += match c {
            b'\\' if backslash_escapes => 2,
            _ if c != quote => 1,
            _ if text.get(at + 1) == Some(&quote) => 2,
            _ => return Ok(at + 1),
        };
    }
    Err("has a quote that is never closed")
}

fn dollar_quoted(text: &str) -> Result<usize, &'static str> {
    let tag = text[1..].find('$').map(|end| &text[..end + 2]);
    let tag = tag.filter(|tag| word(tag) == tag.len() && !tag.as_bytes()[1].is_ascii_digit());
    let tag = tag.ok_or("has a $ placeholder; use :name and params")?;
    let body = text[tag.len()..]
        .find(tag)
        .ok_or("has a dollar quote that is never closed")?;
    Ok(body + 2 * tag.len())
}

fn comment(text: &[u8], nests: bool) -> Result<usize, &'static str> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        let (deeper, length) = match text
            .get(at..at + 2)
            .ok_or("has a comment that is never closed")?
        {
            b"*/" => (-1, 2),
            b"/*" if nests => (1, 2),
            _ => (0, 1),
        };
        depth += deeper;
        at += length;
    }
    Ok(at)
}
