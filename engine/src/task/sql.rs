//! `task.sql`.

use super::{Action, Target};
use crate::{
    Error, Result, catalog,
    db::{Connection, Script, Slot},
    keys::Key,
    params::Params,
    sql::Fragment,
};

const KEYS: &str = "keys";
/// Anything else could commit, or change the session, in the middle of a chunk.
const VERBS: [&str; 6] = ["INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "WITH"];

pub struct Sql {
    statements: Vec<Fragment>,
    params: Params,
}

impl Sql {
    pub async fn prepare(
        connection: &mut Connection,
        target: &Target,
        spec: &tb_crd::Sql,
        params: &Params,
    ) -> Result<Self> {
        let parse = |(at, text): (usize, &String)| {
            let statement = Fragment::parse(&field(at), text, target.syntax)?;
            if !statement.starts_with(&VERBS) {
                return Err(
                    statement.invalid("must be an INSERT, UPDATE, DELETE, REPLACE or MERGE")
                );
            }
            if !statement.uses_param(KEYS) {
                return Err(statement.invalid(
                    "does not use :keys, so it would run on all its rows for every chunk",
                ));
            }
            target.keep_key(
                &field(at),
                &statement.columns_updated_in(&target.table.name.name),
            )?;
            Ok(statement)
        };
        let statements = spec.statements.iter().enumerate().map(parse);
        let statements: Vec<Fragment> = statements.collect::<Result<_>>()?;
        for (at, statement) in statements.iter().enumerate() {
            if let Some(table) =
                catalog::without_transactions(connection, &statement.leading_names()).await?
            {
                let message = format!(
                    "{} writes {table}, which cannot be rolled back with the chunk. Convert it to InnoDB.",
                    field(at)
                );
                return Err(Error::refused("NotTransactional", message));
            }
        }
        Ok(Self {
            statements,
            params: params.clone(),
        })
    }

    fn render(&self, keys: &str) -> Result<Vec<String>> {
        let value = |name: &str| {
            if name == KEYS {
                Some(keys.into())
            } else {
                Some(self.params.get(name)?.literal.clone())
            }
        };
        self.statements
            .iter()
            .map(|statement| statement.render(value))
            .collect()
    }
}

fn field(at: usize) -> String {
    format!("task.sql.statements[{at}]")
}

impl Action for Sql {
    fn write(&self, script: &mut Script, target: &Target, keys: &[Key]) -> Result<Vec<Slot>> {
        Ok(self
            .render(&target.key.literals(keys)?)?
            .iter()
            .map(|statement| script.push(target.dialect.impatient(statement)))
            .collect())
    }

    fn samples(&self, target: &Target) -> Result<Vec<(String, String)>> {
        Ok((0..)
            .map(field)
            .zip(self.render(&target.key.null_literal())?)
            .collect())
    }

    fn unrepeatable(&self) -> Option<String> {
        Some(
            self.statements
                .iter()
                .map(Fragment::essence)
                .collect::<Vec<_>>()
                .join(";"),
        )
    }

    fn fans_out(&self) -> bool {
        true
    }
}
