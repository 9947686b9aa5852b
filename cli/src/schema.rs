//! `schema`: what a DBA applies so that the batch's account needs no right to create tables.

use serde_json::json;
use tb_engine::admin;

use crate::{
    Common,
    exit::{Exit, Outcome},
    local::Source,
    output,
};

pub async fn print(source: Source, common: &Common) -> Outcome<Exit> {
    let batch = source.load(common)?;
    let sql = admin::schema(&batch.spec, batch.secrets).await?;
    match common.output {
        Some(format) => format.print(&json!({"sql": sql})),
        None => output::print(sql.trim_end()),
    }
    Ok(Exit::Done)
}
