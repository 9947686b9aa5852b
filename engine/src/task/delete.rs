//! `task.delete`.

use super::{Action, Target, write_by_key};
use crate::{
    Error, Result,
    db::{Connection, Script, Slot},
    keys::Key,
};

pub struct Delete;

impl Delete {
    pub async fn prepare(
        connection: &mut Connection,
        target: &Target,
        spec: &tb_crd::Delete,
    ) -> Result<Self> {
        if spec.allow_cascade {
            return Ok(Self);
        }
        let children = target.table.cascades(connection).await?;
        if children.is_empty() {
            return Ok(Self);
        }
        let message = format!(
            "Deleting from {} also deletes or changes rows of {}, which the budget cannot count. Delete those \
             first in a sql task, or set task.delete.allowCascade.",
            target.table.name,
            children.join(", ")
        );
        Err(Error::refused("Cascade", message))
    }
}

pub fn sql(target: &Target, condition: &str) -> String {
    // Only the multi-table form takes an index hint on both MySQL and MariaDB.
    let which = if target.dialect.is_postgres() {
        String::new()
    } else {
        target.table_sql()
    };
    format!("DELETE {which} FROM {} WHERE {condition}", target.by_key())
}

impl Action for Delete {
    fn write(&self, script: &mut Script, target: &Target, keys: &[Key]) -> Result<Vec<Slot>> {
        write_by_key(script, target, keys, |condition| sql(target, condition))
    }

    fn samples(&self, target: &Target) -> Result<Vec<(String, String)>> {
        Ok(vec![("task.delete".into(), sql(target, "1 = 0"))])
    }

    fn statement(&self, target: &Target, condition: &str) -> Option<String> {
        Some(sql(target, condition))
    }
}
