//! Refuses an archive whose copies would not outlive the rows: the source itself, or one that forgets.

use crate::{
    Cause, Error, Result,
    db::{Connection, Dialect},
    sql::TableName,
};

/// For an archive in the source's own database.
pub async fn beside(
    connection: &mut Connection,
    source: &TableName,
    archive: &TableName,
) -> Result<()> {
    let shared = if connection.dialect().is_postgres() {
        let query = format!("{} INTERSECT {}", tree(source), tree(archive));
        !connection.query(query).await?.rows.is_empty()
    } else {
        source == archive
    };
    if shared {
        return Err(is_source(
            archive,
            "is the source table itself, or shares a partition with it",
        ));
    }
    lasting(connection, archive).await
}

/// For an archive behind another connection, which may well lead to the same server.
pub async fn elsewhere(
    (origin, source): (&mut Connection, &TableName),
    (connection, archive): (&mut Connection, &TableName),
) -> Result<()> {
    let dialect = connection.dialect();
    let mut together = origin.server().id.is_same(&connection.server().id);
    if together && dialect.is_postgres() {
        let query = "SELECT current_database()";
        together = origin.query(query).await?.row()?.0 == connection.query(query).await?.row()?.0;
    }
    if together {
        beside(connection, source, archive).await?;
        untouched(origin, source, archive).await?;
    } else {
        lasting(connection, archive).await?;
    }
    let settings = connection.query(match dialect {
        Dialect::Postgres => "SELECT current_setting('transaction_read_only')::bool, current_setting('fsync')::bool",
        _ => "SELECT @@read_only + 0 > 0, @@innodb_flush_log_at_trx_commit IN (1, 3) AND (@@sync_binlog = 1 OR NOT @@log_bin)",
    });
    let settings = settings.await?;
    if settings.row()?.flag(0) {
        let message = "The archive's server is read-only, as a replica is. Point task.archive.database at a writable \
                       server that does not follow the source.";
        return Err(Error::refused("ReadOnly", message));
    }
    if !settings.row()?.flag(1) {
        let cure = match dialect {
            Dialect::Postgres => "fsync = on",
            _ => "innodb_flush_log_at_trx_commit = 1 and, with a binary log, sync_binlog = 1",
        };
        let message = format!(
            "A crash of the archive's server could undo a copy after its row has been deleted. Set {cure} there."
        );
        return Err(Error::refused("ArchiveNotDurable", message));
    }
    if together || dialect.is_postgres() || !source.name.eq_ignore_ascii_case(&archive.name) {
        return Ok(());
    }
    let same_schema = source.schema.as_ref().map(|name| name.to_lowercase())
        == archive.schema.as_ref().map(|name| name.to_lowercase());
    let cluster = cluster(connection).await?;
    if same_schema && !cluster.is_empty() && cluster == self::cluster(origin).await? {
        return Err(is_source(
            archive,
            "is the source table on another member of its cluster",
        ));
    }
    not_a_replica(connection, archive, same_schema).await
}

/// Refuses a trigger that would change a copy when its row is deleted, after the two were compared.
pub async fn untouched(
    connection: &mut Connection,
    source: &TableName,
    archive: &TableName,
) -> Result<()> {
    let dialect = connection.dialect();
    let query = if dialect.is_postgres() {
        format!(
            "SELECT tgname, prosrc FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid IN {} AND tgtype & 8 <> 0",
            tree(source)
        )
    } else {
        format!(
            "SELECT TRIGGER_NAME, ACTION_STATEMENT FROM information_schema.TRIGGERS WHERE EVENT_MANIPULATION = 'DELETE' \
             AND EVENT_OBJECT_SCHEMA = {} AND EVENT_OBJECT_TABLE = {}",
            dialect.text_or_null(source.schema.as_deref()),
            dialect.text(&source.name)
        )
    };
    let names_archive = |body: &str| {
        body.split(|c: char| !(c.is_alphanumeric() || c == '_'))
            .any(|word| word.eq_ignore_ascii_case(&archive.name))
    };
    match connection
        .query(query)
        .await?
        .rows
        .iter()
        .find(|trigger| names_archive(trigger.text(1)))
    {
        None => Ok(()),
        Some(trigger) => {
            let message = format!(
                "Trigger {} on {source} reaches into {archive} when a row is deleted, and could change or remove its \
                 copy. Drop the trigger, or archive into another table.",
                trigger.text(0)
            );
            Err(Error::refused("ArchiveTrigger", message))
        }
    }
}

/// On a writable replica every row has an identical twin, which the delete then follows and removes.
async fn not_a_replica(
    connection: &mut Connection,
    archive: &TableName,
    same_schema: bool,
) -> Result<()> {
    let privilege = replica_privilege(connection.dialect());
    let query = match connection.dialect() {
        Dialect::MariaDb => "SHOW ALL SLAVES STATUS",
        _ if connection.server().version < [8, 0, 22] => "SHOW SLAVE STATUS",
        _ => "SHOW REPLICA STATUS",
    };
    match connection.query(query).await {
        Ok(channels) if channels.rows.is_empty() => Ok(()),
        Ok(_) => Err(is_source(
            archive,
            "has the source's name on a server that replicates, so it may be its replica",
        )),
        Err(error) if error.cause() != Some(Cause::Privilege) => Err(error),
        Err(_) if !same_schema => Ok(()),
        Err(_) => {
            let message = format!(
                "{archive} has the source's name, and the account cannot see whether its server is a replica of the \
                 source. GRANT {privilege} ON *.* to it there."
            );
            Err(Error::refused("MissingPrivilege", message))
        }
    }
}

pub fn replica_privilege(dialect: Dialect) -> &'static str {
    if dialect == Dialect::MariaDb {
        "SLAVE MONITOR"
    } else {
        "REPLICATION CLIENT"
    }
}

/// The names of the group or Galera cluster that a server is in.
async fn cluster(connection: &mut Connection) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for query in [
        "SHOW GLOBAL VARIABLES LIKE 'group_replication_group_name'",
        "SHOW GLOBAL STATUS LIKE 'wsrep_cluster_state_uuid'",
    ] {
        names.extend(
            connection
                .query(query)
                .await?
                .rows
                .iter()
                .map(|row| row.text(1).to_string()),
        );
    }
    names.retain(|name| !name.is_empty());
    Ok(names)
}

/// What the catalog has not already refused.
async fn lasting(connection: &mut Connection, archive: &TableName) -> Result<()> {
    if !connection.dialect().is_postgres() {
        return Ok(());
    }
    let tree = tree(archive);
    let reply = connection
        .query(format!(
            "SELECT (SELECT min(relname) FROM pg_class WHERE oid IN ({tree}) AND (relpersistence <> 'p' OR relkind = 'f')), \
             EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid IN ({tree}))"
        ))
        .await?;
    if let Some(partition) = reply.row()?.optional(0) {
        let message = format!(
            "Partition {partition} of {archive} is unlogged or foreign, so a copy might not outlive its row. \
             Make it an ordinary table, or detach it."
        );
        return Err(Error::refused("Unlogged", message));
    }
    if reply.row()?.flag(1) {
        return Err(is_source(
            archive,
            "is filled by a subscription, so it may be a replica of the source",
        ));
    }
    Ok(())
}

/// Selects a PostgreSQL table and its partitions.
fn tree(table: &TableName) -> String {
    let oid = format!(
        "{}::regclass",
        Dialect::Postgres.text(&table.sql(Dialect::Postgres))
    );
    format!("(SELECT {oid} UNION SELECT relid FROM pg_partition_tree({oid}))")
}

fn is_source(archive: &TableName, why: &str) -> Error {
    let message = format!(
        "The archive {archive} {why}. Deleting a row would delete its copy: name another table."
    );
    Error::refused("ArchiveIsSource", message)
}
