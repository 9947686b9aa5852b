use super::*;

on_each! {
    fn idle_replication_runs_while_lag_or_a_cut_pauses(kind: Kind) {
        let primary = Server::new(kind);
        let mut replica = primary.replica();
        let db = primary.db();
        let tb = Tb::new(&db.url);
        tb.secret("replica", "url", &replica.url);
        let guard = json!({"max": "2s", "replicas": [{"secretRef": {"name": "replica"}}]});
        let batch = endless(&db).with("guards.replicaLag", guard);
        let mut runs = vec![Watched::start(&db, &tb, &batch)];
        if kind.is_postgres() {
            let own_view = batch.named("own-view").with("runId", "2").without("guards.replicaLag.replicas");
            runs.push(Watched::start(&db, &tb, &own_view));
        }
        let all_run = || runs.iter().for_each(|run| _ = run.limited_by("Budget"));
        all_run();

        let mut session = replica.session();
        session.exec(kind.pick("FLUSH TABLES WITH READ LOCK", "SELECT pg_wal_replay_pause()"));
        runs.iter().for_each(|run| _ = run.paused("GuardBreached", "against a limit of 2s"));
        session.exec(kind.pick("UNLOCK TABLES", "SELECT pg_wal_replay_resume()"));
        all_run();

        if kind.is_postgres() {
            session.exec("ALTER SYSTEM SET primary_conninfo = ''");
            session.exec("SELECT pg_reload_conf()");
            runs[1].paused("SignalUnknown", "0 of 1 replicas");
        } else {
            session.exec("STOP REPLICA IO_THREAD");
        }
        runs[0].paused("SignalUnknown", "replication is not running");
        replica.stop();
        runs[0].paused("SignalUnknown", &replica.address.ip().to_string());
    }

    fn a_primary_listed_as_a_replica_is_never_taken_for_healthy(db: Db) {
        let tb = Tb::new(&db.url);
        tb.secret("replica", "url", &db.url);
        let guard = json!({"max": "2s", "replicas": [{"secretRef": {"name": "replica"}}]});
        Watched::start(&db, &tb, &endless(&db).with("guards.replicaLag", guard)).paused("SignalUnknown", "not a replica");
    }
}
