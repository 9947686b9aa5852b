//! A piece of the user's SQL that is known to stay in its place.

use super::TableName;
use super::lexer::{Kind, Syntax, Token, tokens};
use crate::{Error, Result};

/// Words that would end a `SET` list and start another clause.
const CLAUSES: [&str; 5] = ["WHERE", "FROM", "ORDER", "LIMIT", "RETURNING"];

#[derive(Clone, Debug)]
pub struct Fragment {
    field: String,
    syntax: Syntax,
    tokens: Vec<Token>,
}

impl Fragment {
    /// One statement or part of one, with balanced parentheses. `field` names it in messages.
    pub fn parse(field: &str, text: &str, syntax: Syntax) -> Result<Self> {
        let mut fragment = Self {
            field: field.into(),
            syntax,
            tokens: Vec::new(),
        };
        fragment.tokens = tokens(text, syntax).map_err(|why| fragment.invalid(why))?;
        while fragment
            .tokens
            .pop_if(|last| last.kind == Kind::Space || last.is(";"))
            .is_some()
        {}
        if fragment.tokens.is_empty() {
            return Err(fragment.invalid("is empty"));
        }
        if fragment.tokens.iter().any(|token| token.is(";")) {
            return Err(
                fragment.invalid("has a ; outside quotes, but must not start another statement")
            );
        }
        if !syntax.postgres && fragment.tokens.iter().any(|token| token.is("?")) {
            return Err(fragment.invalid("has a ? placeholder; use :name and params"));
        }
        let depths: Vec<i32> = fragment.depths().map(|(depth, _)| depth).collect();
        if depths.iter().any(|depth| *depth < 0) || depths.last() != Some(&0) {
            return Err(fragment.invalid("has unbalanced parentheses"));
        }
        Ok(fragment)
    }

    /// One expression. It is safe in parentheses.
    pub fn expression(field: &str, text: &str, syntax: Syntax) -> Result<Self> {
        let fragment = Self::parse(field, text, syntax)?;
        if fragment.starts_with(&["WHERE"]) {
            return Err(fragment.invalid("starts with WHERE; give only the condition"));
        }
        Ok(fragment)
    }

    /// An assignment list, as after `SET`.
    pub fn assignments(field: &str, text: &str, syntax: Syntax) -> Result<Self> {
        let fragment = Self::parse(field, text, syntax)?;
        if fragment.starts_with(&["SET"]) {
            return Err(fragment.invalid("starts with SET; give only the assignments"));
        }
        if let Some(at) = clause(&fragment.significant()) {
            let word = &fragment.significant()[at].1.text;
            return Err(fragment.invalid(&format!(
                "has a {word} clause, but must be only assignments. Use a subquery, task.where or a sql task"
            )));
        }
        Ok(fragment)
    }

    /// The columns that an assignment list writes.
    pub fn assigned_columns(&self) -> Vec<String> {
        self.targets(&self.significant())
    }

    /// The columns of `table` that a statement may assign, in any of its updates, upserts or merges.
    pub fn columns_updated_in(&self, table: &str) -> Vec<String> {
        let tokens = self.significant();
        let is = |at: usize, word: &str| tokens.get(at).is_some_and(|(_, token)| token.is(word));
        let follows =
            |at: usize, words: &[&str]| words.iter().any(|word| is(at.wrapping_sub(1), word));
        let mut columns = Vec::new();
        let (mut names, mut in_head) = (Vec::new(), false);
        for (at, (depth, token)) in tokens.iter().enumerate() {
            let name = |at: usize| {
                tokens
                    .get(at)?
                    .1
                    .name(self.syntax)
                    .filter(|_| !is(at, "SET"))
            };
            let upsert = is(at, "UPDATE") && follows(at, &["KEY", "DO", "THEN"]);
            if is(at, "INTO") || (is(at, "UPDATE") && !upsert && !follows(at, &["FOR"])) {
                (names, in_head) = (Vec::new(), true);
            } else if (is(at, "SET") && !follows(at, &["CHARACTER"]))
                || (upsert && follows(at, &["KEY"]))
            {
                in_head = false;
                let list = tokens[at + 1..]
                    .iter()
                    .take_while(|(inner, _)| inner >= depth);
                let list: Vec<_> = list.map(|(inner, token)| (inner - depth, *token)).collect();
                let assignments = list[..clause(&list).unwrap_or(list.len())]
                    .split(|(depth, token)| *depth == 0 && token.is(","));
                for targets in assignments.map(|assignment| self.targets(assignment)) {
                    // `other.id = …` writes another table's column.
                    let qualified = !self.syntax.postgres && targets.len() > 1;
                    if !names.is_empty()
                        && (!qualified || names.contains(&targets[targets.len() - 2]))
                    {
                        columns.extend(targets);
                    }
                }
            } else if ["SELECT", "VALUES", "USING"]
                .iter()
                .any(|word| token.is(word))
                && *depth == 0
                && !self.starts_with(&["UPDATE"])
            {
                in_head = false;
            } else if in_head
                && name(at).is_some_and(|name| name.eq_ignore_ascii_case(table))
                && !is(at + 1, ".")
            {
                // The table's name, and the alias that may follow it.
                names.extend(
                    [at, at + 1 + usize::from(is(at + 1, "AS"))]
                        .into_iter()
                        .filter_map(name),
                );
            }
        }
        columns
    }

    pub fn starts_with(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.tokens[0].is(word))
    }

    /// Whether `name` occurs as a word or a quoted name.
    pub fn mentions(&self, name: &str) -> bool {
        let mut names = self
            .tokens
            .iter()
            .filter_map(|token| token.name(self.syntax));
        names.any(|found| found.to_lowercase() == name.to_lowercase())
    }

    /// Every name before a statement's columns, values or conditions. The tables that it writes are among them.
    pub fn leading_names(&self) -> Vec<TableName> {
        let ends = ["(", "SET", "WHERE", "SELECT", "VALUES", "ON"];
        let verbs = ["INSERT", "REPLACE", "UPDATE", "DELETE"];
        let is_verb =
            |(depth, token): &(i32, &Token)| *depth == 0 && verbs.iter().any(|verb| token.is(verb));
        let tokens = self
            .significant()
            .into_iter()
            .skip_while(|token| !is_verb(token))
            .map(|(_, token)| token);
        let head: Vec<&Token> = tokens
            .take_while(|token| !ends.iter().any(|end| token.is(end)))
            .collect();
        let table = |dotted: &[&Token]| {
            let mut names: Vec<String> = dotted
                .iter()
                .filter_map(|token| token.name(self.syntax))
                .collect();
            let name = names.pop()?;
            Some(TableName {
                schema: names.pop(),
                name,
            })
        };
        head.chunk_by(|a, b| a.is(".") || b.is("."))
            .filter_map(table)
            .collect()
    }

    /// The tables that it plainly names, each with the privilege that its place calls for.
    pub fn tables(&self) -> Vec<(&'static str, TableName)> {
        let tokens: Vec<&Token> = self
            .significant()
            .into_iter()
            .map(|(_, token)| token)
            .collect();
        let word = |at: usize, text: &str| tokens.get(at).is_some_and(|token| token.is(text));
        let name = |at: usize| tokens.get(at)?.name(self.syntax);
        // Whether each open parenthesis holds a query, and not a call such as EXTRACT(DAY FROM t).
        let mut in_query = vec![self.starts_with(&[
            "INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "WITH", "SELECT",
        ])];
        let mut tables = Vec::new();
        for at in 0..tokens.len() {
            if word(at, "(") {
                in_query.push(
                    ["SELECT", "INSERT", "UPDATE", "DELETE"]
                        .iter()
                        .any(|verb| word(at + 1, verb)),
                );
            } else if word(at, ")") {
                in_query.pop();
            }
            let after = |text: &str| word(at.wrapping_sub(1), text);
            let privileges: &[&str] = match () {
                () if in_query.last() != Some(&true) || after("DISTINCT") => &[],
                () if word(at, "FROM") && after("DELETE") => &["SELECT", "DELETE"],
                () if word(at, "FROM") || word(at, "JOIN") || word(at, "USING") => &["SELECT"],
                () if word(at, "INTO") && after("REPLACE") => &["INSERT", "DELETE"],
                () if word(at, "INTO") && self.mentions("UPDATE") => {
                    &["SELECT", "INSERT", "UPDATE"]
                }
                () if word(at, "INTO") => &["INSERT"],
                () if word(at, "UPDATE") && (at == 0 || after("(") || after(")")) => {
                    &["SELECT", "UPDATE"]
                }
                () => &[],
            };
            let (schema, end) = if word(at + 2, ".") {
                (name(at + 1), at + 3)
            } else {
                (None, at + 1)
            };
            let is_call = word(end + 1, "(") && !word(at, "INTO");
            if let Some(name) = name(end).filter(|_| !is_call) {
                let table = TableName { schema, name };
                tables.extend(
                    privileges
                        .iter()
                        .map(|privilege| (*privilege, table.clone())),
                );
            }
        }
        tables
    }

    pub fn uses_param(&self, name: &str) -> bool {
        self.tokens
            .iter()
            .any(|token| token.kind == Kind::Param && &token.text[1..] == name)
    }

    /// Whether all of it is one quoted string.
    pub fn is_string(&self) -> bool {
        matches!(&self.tokens[..], [only] if only.kind == Kind::String)
    }

    /// The SQL with each `:name` replaced.
    pub fn render(&self, value: impl Fn(&str) -> Option<String>) -> Result<String> {
        let mut sql = String::new();
        let mut brackets = 0;
        for token in &self.tokens {
            brackets += i32::from(token.is("[")) - i32::from(token.is("]"));
            match (token.kind == Kind::Param).then(|| value(&token.text[1..])) {
                Some(Some(value)) => sql += &value,
                // Within brackets it can be the end of an array slice, `a[1:n]`.
                Some(None) if brackets == 0 => {
                    return Err(
                        self.invalid(&format!("uses {}, which is not in params", token.text))
                    );
                }
                _ => sql += &token.text,
            }
        }
        Ok(sql)
    }

    /// The SQL without its comments and layout.
    pub fn essence(&self) -> String {
        let word = |(_, token): (i32, &Token)| match token.kind {
            Kind::Word => token.text.to_lowercase(),
            _ => token.text.clone(),
        };
        self.significant()
            .into_iter()
            .map(word)
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn invalid(&self, why: &str) -> Error {
        Error::refused("InvalidSql", format!("{} {why}.", self.field))
    }

    /// Each token with the nesting that follows it.
    fn depths(&self) -> impl Iterator<Item = (i32, &Token)> {
        self.tokens.iter().scan(0, |depth, token| {
            *depth += i32::from(token.is("(") || token.is("["))
                - i32::from(token.is(")") || token.is("]"));
            Some((*depth, token))
        })
    }

    fn significant(&self) -> Vec<(i32, &Token)> {
        self.depths()
            .filter(|(_, token)| token.kind != Kind::Space)
            .collect()
    }

    /// Every name left of an `=`: that covers `t.a`, `a[1]`, `a.field` and `(a, b)`.
    fn targets(&self, tokens: &[(i32, &Token)]) -> Vec<String> {
        let assignments = tokens.split(|(depth, token)| *depth == 0 && token.is(","));
        assignments
            .flat_map(|tokens| {
                tokens
                    .iter()
                    .take_while(|(_, token)| !token.is("=") && !token.is("["))
            })
            .filter_map(|(_, token)| token.name(self.syntax))
            .collect()
    }
}

fn clause(tokens: &[(i32, &Token)]) -> Option<usize> {
    (0..tokens.len()).find(|&at| {
        let (depth, token) = tokens[at];
        let excused = at > 0 && (tokens[at - 1].1.is("DISTINCT") || tokens[at - 1].1.is("."));
        depth == 0 && !excused && CLAUSES.iter().any(|word| token.is(word))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::db::Dialect::{self, MySql, Postgres};

    fn render(dialect: Dialect, mode: &str, text: &str) -> Result<String> {
        let fragment = Fragment::expression("task.where", text, Syntax::of(dialect, mode))?;
        fragment.render(|name| (name == "p").then(|| "P".into()))
    }

    #[test]
    fn params_are_replaced_only_where_the_server_would_see_code() {
        for (dialect, mode, text, expected) in [
            (
                MySql,
                "",
                "a = ':p;?' AND b < :p; -- why\r\n",
                "a = ':p;?' AND b < P",
            ),
            (MySql, "", r"a = 'it\'s :p' # :q", r"a = 'it\'s :p'"),
            (
                MySql,
                "NO_BACKSLASH_ESCAPES",
                r"a = '\' OR b = :p",
                r"a = '\' OR b = P",
            ),
            (MySql, "", "a--1 = :p", "a--1 = P"),
            (
                Postgres,
                "on",
                "a::text = :p::text --:q",
                "a::text = P::text",
            ),
            (
                Postgres,
                "on",
                r"j ? '\' AND a = E'\':p' /* /* ; */ ) */",
                r"j ? '\' AND a = E'\':p'",
            ),
            (
                Postgres,
                "on",
                "a = $x$:p;$$)$x$ AND b[1:n] # c",
                "a = $x$:p;$$)$x$ AND b[1:n] # c",
            ),
        ] {
            assert_eq!(render(dialect, mode, text).unwrap(), expected);
        }
    }

    #[test]
    fn a_condition_cannot_leave_its_parentheses() {
        for text in [
            "a) OR (b",
            "a; DELETE FROM t",
            "a = 'x",
            "a /* b",
            "a /*! ) OR (1 */",
            "a = ?",
            "a = :q",
            " -- x",
        ] {
            assert!(render(MySql, "", text).unwrap_err().is_refusal(), "{text}");
        }
        assert!(render(Postgres, "on", "a = $1").is_err());
        assert!(render(Postgres, "on", "a --\r) OR (true").is_err());
    }

    #[test]
    fn assignments_cannot_start_another_clause() {
        let parse = |text| Fragment::assignments("set", text, Syntax::of(Postgres, "on"));
        for text in ["a = 1 WHERE true", "a = o.a FROM o", "a = 1 RETURNING *"] {
            assert!(parse(text).is_err(), "{text}");
        }
        let set = parse(
            "A = x IS DISTINCT FROM y, (b, \"C\") = (SELECT 1, 2 FROM o), d[1] = ARRAY[id, k]",
        )
        .unwrap();
        assert_eq!(set.assigned_columns(), ["a", "b", "C", "d"]);
    }

    #[test]
    fn a_write_of_the_key_is_seen_in_any_form_of_statement() {
        let writes_id = |dialect, text| {
            Fragment::parse("sql", text, Syntax::of(dialect, ""))
                .unwrap()
                .columns_updated_in("t")
                .contains(&"id".into())
        };
        for (dialect, text) in [
            (MySql, "WITH c AS (SELECT 1) UPDATE t SET n = 1, id = 2"),
            (MySql, "UPDATE o JOIN t AS x ON x.a = o.a SET x.id = 2"),
            (
                MySql,
                "INSERT INTO t SELECT * FROM o ON DUPLICATE KEY UPDATE id = 2",
            ),
            (
                Postgres,
                "WITH u AS (UPDATE t SET id = 2 RETURNING 1) DELETE FROM o",
            ),
            (
                Postgres,
                "INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET id = 2",
            ),
            (
                Postgres,
                "MERGE INTO t USING o ON true WHEN MATCHED THEN UPDATE SET id = 2",
            ),
        ] {
            assert!(writes_id(dialect, text), "{text}");
        }
        for (dialect, text) in [
            (MySql, "UPDATE o JOIN t ON t.a = o.a SET o.id = t.id"),
            (
                MySql,
                "INSERT INTO o SELECT * FROM t ON DUPLICATE KEY UPDATE id = 2",
            ),
            (Postgres, "UPDATE o SET id = t.id FROM t"),
            (Postgres, "UPDATE t SET n = 1 WHERE id = 2"),
        ] {
            assert!(!writes_id(dialect, text), "{text}");
        }
    }

    #[test]
    fn an_update_of_the_table_shows_its_columns() {
        let parse = |text| Fragment::parse("sql", text, Syntax::of(MySql, "")).unwrap();
        assert_eq!(
            parse("UPDATE db.t SET id = 1, n = 2 WHERE a = 1").columns_updated_in("t"),
            ["id", "n"]
        );
        assert!(
            parse("UPDATE other SET id = 1 WHERE t = 1")
                .columns_updated_in("t")
                .is_empty()
        );
    }
}
