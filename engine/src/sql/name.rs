//! Names of tables, columns and indexes, as a manifest gives them.

use super::lexer::{Kind, Syntax, Token, tokens};
use crate::{Error, Result, db::Dialect};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    pub fn parse(field: &str, text: &str, syntax: Syntax) -> Result<Self> {
        match parts(text, syntax).as_deref() {
            Some([name]) => Ok(Self {
                schema: None,
                name: name.clone(),
            }),
            Some([schema, name]) => Ok(Self {
                schema: Some(schema.clone()),
                name: name.clone(),
            }),
            _ => Err(invalid(field, text, "name or schema.name")),
        }
    }

    pub fn sql(&self, dialect: Dialect) -> String {
        match &self.schema {
            Some(schema) => format!("{}.{}", dialect.name(schema), dialect.name(&self.name)),
            None => dialect.name(&self.name),
        }
    }
}

impl std::fmt::Display for TableName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// One name, bare or quoted.
pub fn identifier(field: &str, text: &str, syntax: Syntax) -> Result<String> {
    match parts(text, syntax).as_deref() {
        Some([name]) => Ok(name.clone()),
        _ => Err(invalid(field, text, "one name")),
    }
}

fn invalid(field: &str, text: &str, form: &str) -> Error {
    let message = format!(
        "{field} is {text:?}, which is not {form}. Quote an unusual name as you would in SQL."
    );
    Error::refused("InvalidName", message)
}

fn parts(text: &str, syntax: Syntax) -> Option<Vec<String>> {
    let part = |tokens: &[Token]| match tokens {
        [] => None,
        [only] => only.name(syntax),
        // Names such as `2026_orders` and `order-items` can mean only one thing here.
        _ => tokens
            .iter()
            .map(|token| {
                if token.is("-") {
                    Some("-".into())
                } else {
                    token.name(syntax).filter(|_| token.kind == Kind::Word)
                }
            })
            .collect(),
    };
    tokens(text.trim(), syntax)
        .ok()?
        .split(|token| token.is("."))
        .map(part)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(dialect: Dialect, text: &str) -> Result<String> {
        Ok(TableName::parse("task.table", text, Syntax::of(dialect, ""))?.sql(dialect))
    }

    #[test]
    fn a_name_is_read_as_in_sql_and_comes_out_quoted() {
        assert_eq!(
            parse(Dialect::Postgres, "Sales.\"Or\"\"d.ers\"\n").unwrap(),
            r#""sales"."Or""d.ers""#
        );
        assert_eq!(
            parse(Dialect::MySql, "my-shop.`a``b`").unwrap(),
            "`my-shop`.`a``b`"
        );
        assert_eq!(
            parse(Dialect::Postgres, "2026_orders").unwrap(),
            r#""2026_orders""#
        );
    }

    #[test]
    fn anything_more_than_a_name_is_refused() {
        for text in ["", "a.b.c", "a b", "a; DROP TABLE b", "a.", "(SELECT 1)"] {
            assert!(
                parse(Dialect::MySql, text).unwrap_err().is_refusal(),
                "{text}"
            );
        }
    }
}
