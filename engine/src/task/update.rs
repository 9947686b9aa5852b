//! `task.update`.

use super::{Action, Target, write_by_key};
use crate::{
    Result,
    db::{Script, Slot},
    keys::Key,
    params::{self, Params},
    sql::Fragment,
};

const FIELD: &str = "task.update.set";

pub struct Update {
    set: String,
    essence: String,
    columns: Vec<String>,
}

impl Update {
    pub fn prepare(target: &Target, spec: &tb_crd::Update, params: &Params) -> Result<Self> {
        let set = Fragment::assignments(FIELD, &spec.set, target.syntax)?;
        let columns = set.assigned_columns();
        target.keep_key(FIELD, &columns)?;
        Ok(Self {
            set: params::bind(&set, params)?,
            essence: set.essence(),
            columns,
        })
    }

    fn sql(&self, target: &Target, condition: &str) -> String {
        format!(
            "UPDATE {} SET {} WHERE {condition}",
            target.by_key(),
            self.set
        )
    }
}

impl Action for Update {
    fn write(&self, script: &mut Script, target: &Target, keys: &[Key]) -> Result<Vec<Slot>> {
        write_by_key(script, target, keys, |condition| {
            self.sql(target, condition)
        })
    }

    fn samples(&self, target: &Target) -> Result<Vec<(String, String)>> {
        Ok(vec![(FIELD.into(), self.sql(target, "1 = 0"))])
    }

    fn statement(&self, target: &Target, condition: &str) -> Option<String> {
        Some(self.sql(target, condition))
    }

    fn changed_columns(&self) -> Option<&[String]> {
        Some(&self.columns)
    }

    fn unrepeatable(&self) -> Option<String> {
        Some(self.essence.clone())
    }
}
