use tb_e2e::load::{self, Load, Options};

use super::*;

fn granted(status: &Value) -> f64 {
    status["throttle"]["rowsPerSecond"]
        .as_f64()
        .unwrap_or_default()
}

on_each! {
    fn batches_share_the_multiple_and_their_own_commits_do_not_feed_it(kind: Kind) {
        let server = Server::new(kind);
        let db = server.db();
        load::seed(&db.url, 1000, 100).unwrap();
        // One commit for each row: counted as online, they would triple the rate over and over.
        let budget = json!({"onlineTpsMultiple": 3, "idleRowsPerSecond": 30, "maxChunkRows": 1});
        let batch = endless(&db).with("budget", budget);
        let tb = Tb::new(&db.url);
        let first = Watched::start(&db, &tb, &batch);
        let status = first.until("it has worked for a while at its floor", |status| {
            status["progress"]["rowsDone"].as_u64() > Some(180) && status["throttle"]["onlineTps"].as_u64() < Some(5)
        });
        assert_eq!(status["throttle"]["limitedBy"], "idleRowsPerSecond");
        assert_eq!(granted(&status), 30.0);
        drop(first);

        let _load = Load::start(&db.url, Options::new(100, 300)).unwrap();
        let roomy = batch.with("budget.maxChunkRows", 100);
        let equals = ["a", "b", "c"].map(|name| Watched::start(&db, &tb, &roomy.named(name).with("runId", name)));
        for run in &equals {
            run.until("it has a third of 3 × 100", |status| {
                message(status).contains("shared by 3") && (80.0..120.0).contains(&granted(status))
            });
        }
        let urgent = Watched::start(&db, &tb, &roomy.named("d").with("runId", "d").with("priority", 1));
        urgent.until("it has all of it", |status| (250.0..350.0).contains(&granted(status)));
        equals[0].until("it has yielded", |status| granted(status) < 30.0);
    }
}

#[test]
fn online_tps_may_come_from_prometheus_and_then_fails_closed() {
    let db = Db::new(Kind::Postgres);
    let tb = Tb::new(&db.url).flag("--prometheus-url", &Prometheus::shared().url);
    let budget =
        |query| json!({"onlineTpsMultiple": 2, "onlineTps": {"prometheus": {"query": query}}});
    let batch = endless(&db);
    let unknown = Watched::start(
        &db,
        &tb,
        &batch
            .named("unknown")
            .with("runId", "2")
            .with("budget", budget("absent_metric")),
    );
    let run = Watched::start(&db, &tb, &batch.with("budget", budget("vector(150)")));
    unknown.paused("SignalUnknown", "onlineTps cannot be read");
    run.until("it has 2 × 150", |status| {
        granted(status) == 300.0 && status["throttle"]["limitedBy"] == "onlineTpsMultiple"
    });
}
