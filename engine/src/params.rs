//! `params`: evaluated once by the database, and kept as literals of the same type.

use std::{collections::BTreeMap, time::Duration};

use mysql_async::consts::ColumnType;
use tb_policy::record::Param;

use crate::{
    Cause, Error, Result,
    db::{Connection, Script},
    sql::Fragment,
};

pub type Params = BTreeMap<String, Param>;

const DEADLINE: Duration = Duration::from_secs(60);
const MAX_LITERAL_BYTES: usize = 16 * 1024;

/// The spec's params and `batch_ts`. One that is in `known` with the same expression keeps its value.
pub async fn evaluate(
    connection: &mut Connection,
    expressions: &BTreeMap<String, String>,
    known: &Params,
) -> Result<Params> {
    let built_in = ("batch_ts".to_string(), "now()".to_string());
    let mut params = Params::new();
    for (name, expression) in expressions.iter().chain([(&built_in.0, &built_in.1)]) {
        let field = format!("params.{name}");
        let param = match known
            .get(name)
            .filter(|param| param.expression == expression.trim())
        {
            Some(param) => param.clone(),
            None => one(connection, &field, expression.trim())
                .await
                .map_err(|error| error.into_refusal(&field))?,
        };
        params.insert(name.clone(), param);
    }
    Ok(params)
}

/// The SQL with its params' values in place.
pub fn bind(fragment: &Fragment, params: &Params) -> Result<String> {
    fragment.render(|name| Some(params.get(name)?.literal.clone()))
}

async fn one(connection: &mut Connection, field: &str, expression: &str) -> Result<Param> {
    let fragment = Fragment::expression(field, expression, connection.server().syntax)?;
    let sql = fragment
        .render(|_| None)
        .map_err(|_| fragment.invalid("uses another param; write its expression out"))?;
    let value = if fragment.is_string() {
        // It takes its type from where it stands, as it would if it were typed there.
        Ok((sql.clone(), sql.trim_matches('\'').into()))
    } else if connection.dialect().is_postgres() {
        postgres_value(connection, &sql).await
    } else {
        mysql_value(connection, &sql).await
    };
    let (literal, shown) = value.map_err(|error| match error.cause() {
        Some(Cause::ReadOnly) => fragment.invalid("writes or locks; a param may only read"),
        _ => error,
    })?;
    if literal.len() > MAX_LITERAL_BYTES {
        return Err(
            fragment.invalid("gives a value over 16 KiB; put it in a table and use a subquery")
        );
    }
    Ok(Param {
        expression: expression.into(),
        literal,
        shown: shown.chars().take(200).collect(),
    })
}

async fn postgres_value(connection: &mut Connection, sql: &str) -> Result<(String, String)> {
    let dialect = connection.dialect();
    let mut script = Script::read_only(dialect, DEADLINE);
    // Text that reads back the same under any settings. The order of day and month is left alone.
    script.push("SET LOCAL DateStyle = ISO");
    script.push("SET LOCAL extra_float_digits = 3");
    let value = script.push(format!(
        "SELECT value::text, format_type(pg_typeof(value), -1) FROM (SELECT ({sql}) AS value OFFSET 0) param"
    ));
    let replies = connection.run(script.rollback()).await?;
    let row = value.of(&replies).row()?;
    let literal = format!(
        "({}::{})",
        dialect.text_or_null(row.optional(0)),
        row.text(1)
    );
    Ok((literal, row.optional(0).unwrap_or("NULL").into()))
}

async fn mysql_value(connection: &mut Connection, sql: &str) -> Result<(String, String)> {
    use ColumnType::{
        MYSQL_TYPE_DATE, MYSQL_TYPE_DATETIME, MYSQL_TYPE_DOUBLE, MYSQL_TYPE_FLOAT, MYSQL_TYPE_JSON,
        MYSQL_TYPE_TIME, MYSQL_TYPE_TIMESTAMP,
    };
    let dialect = connection.dialect();
    connection.run(Script::read_only(dialect, DEADLINE)).await?;
    let value = connection
        .typed_value(&format!("SELECT ({sql})"), DEADLINE)
        .await;
    let ended = connection.run(Script::new(dialect).rollback()).await;
    let (kind, binary, bytes) = value?;
    ended?;
    let Some(bytes) = bytes else {
        return Ok(("NULL".into(), "NULL".into()));
    };
    let shown = String::from_utf8_lossy(&bytes).into_owned();
    let text = dialect.text(&shown);
    let literal = match kind {
        MYSQL_TYPE_DATE => format!("DATE{text}"),
        MYSQL_TYPE_TIME => format!("TIME{text}"),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => format!("TIMESTAMP{text}"),
        MYSQL_TYPE_JSON => format!("JSON_EXTRACT({text}, '$')"),
        MYSQL_TYPE_DOUBLE | MYSQL_TYPE_FLOAT => format!("({text} + 0e0)"),
        _ if kind.is_numeric_type() => {
            shown
                .parse::<f64>()
                .map_err(|_| Error::failed(format!("{shown:?} is not a number")))?;
            // A bare number reads as a number even after LIMIT; a sign needs keeping apart.
            if shown.starts_with('-') {
                format!("({shown})")
            } else {
                shown.clone()
            }
        }
        _ if binary => {
            let literal = format!("X'{}'", hex::encode(&bytes));
            return Ok((literal.clone(), literal));
        }
        _ => text,
    };
    Ok((literal, shown))
}
