//! Commands that go straight to the database, for a batch that runs with no cluster.

use std::sync::Arc;

use tb_crd::{BatchSpec, BatchStatus, CommandReceipt, Order};

use crate::{
    BatchId, Error, Result,
    db::Link,
    secrets::Secrets,
    state::{Tables, new_id},
    supervisor::{AWAITING_LEASE, Input, Role, Supervisor},
    task::archive::Elsewhere,
};

pub async fn command(
    batch: &BatchId,
    spec: &BatchSpec,
    secrets: Arc<dyn Secrets>,
    order: Order,
) -> Result<CommandReceipt> {
    let mut supervisor = bystander(batch, secrets, Role::Command);
    let input = Input {
        spec: spec.clone(),
        orders: vec![order.clone()],
        fleet: None,
    };
    loop {
        let step = supervisor.settle(&input).await?;
        match step.status.last_command {
            Some(receipt) if receipt.token == order.token => return Ok(receipt),
            _ if step.status.reason == AWAITING_LEASE => tokio::time::sleep(step.wake_in).await,
            _ => {
                return Err(Error::failed(
                    "another command arrived at the same moment; look at the status",
                ));
            }
        }
    }
}

/// Writes nothing.
pub async fn status(
    batch: &BatchId,
    spec: &BatchSpec,
    secrets: Arc<dyn Secrets>,
) -> Result<BatchStatus> {
    let input = Input {
        spec: spec.clone(),
        orders: Vec::new(),
        fleet: None,
    };
    Ok(bystander(batch, secrets, Role::Watch)
        .settle(&input)
        .await?
        .status)
}

/// The state tables' DDL and the grants that the batch needs, as a script for a DBA.
pub async fn schema(spec: &BatchSpec, secrets: Arc<dyn Secrets>) -> Result<String> {
    let (mut connection, database) = Link::new(spec.database.clone(), secrets.clone())
        .lobby()
        .await?;
    let tables = Tables::new(&connection, &spec.database)?;
    let enter = |name: String| format!("USE {}", connection.dialect().name(&name));
    let mut statements = Vec::from_iter(database.map(enter));
    statements.extend(tables.definitions());
    statements.extend(crate::grants::needed(&mut connection, spec, &tables).await?);
    let script = |statements: Vec<String>| -> String {
        statements
            .iter()
            .map(|statement| format!("{statement};\n"))
            .collect()
    };
    let mut text = script(statements);
    // In comments, so that the whole script can be applied to the source.
    if let Some(archive) = spec.task.distant_archive() {
        text += "-- On the archive's server:\n";
        text.extend(
            script(Elsewhere::schema(&archive, &secrets).await?)
                .lines()
                .map(|line| format!("-- {line}\n")),
        );
    }
    Ok(text)
}

fn bystander(batch: &BatchId, secrets: Arc<dyn Secrets>, role: Role) -> Supervisor {
    let mut supervisor = Supervisor::new(
        batch.clone(),
        format!("{:x}", new_id()),
        secrets,
        Arc::default(),
        None,
    );
    supervisor.role = role;
    supervisor
}
