//! The kit's own instruments, where a fault would let other tests pass for nothing.

use tb_e2e::{
    load::{self, Load, Options, Pattern},
    *,
};

on_each! {
    fn the_kit_reports_an_error_in_a_later_statement(db: Db) {
        assert!(db.try_rows("SELECT 1; SELECT * FROM missing").is_err());
        assert!(db.try_rows("CREATE TABLE t (n INT); INSERT INTO missing VALUES (1)").is_err());
        assert_eq!(db.column("SELECT 1; SELECT 2"), ["1", "2"]);
    }

    fn the_load_counts_what_it_committed(db: Db) {
        load::seed(&db.url, 2345, 36).unwrap();
        assert_eq!(db.count(load::TABLE), 2345);
        let mut touches = 0;
        for (pattern, rows) in [(Pattern::SingleRow, 1), (Pattern::TwoRows, 2), (Pattern::ThroughIndex, 1)] {
            let options = Options { pattern, connections: 2, ..Options::new(100, 600) };
            let load = Load::start(&db.url, options).unwrap();
            eventually("some commit", || load.second(0).committed() > 5);
            touches += rows * load.stop().total().committed() as i64;
        }
        assert_eq!(db.int("SELECT SUM(touches) FROM t_task_item"), touches);
    }

    fn a_private_server_restarts_and_replicates(kind: Kind) {
        let mut server = Server::with_tls(kind);
        let db = server.db();
        db.counters("t", 10);
        server.restart();
        let replica = server.replica();
        eventually("the replica has the rows", || {
            Session::try_connect(&db.url_at(replica.address))
                .and_then(|mut session| session.try_rows("SELECT * FROM t"))
                .is_ok_and(|rows| rows.len() == 10)
        });
    }
}

#[test]
fn prometheus_scrapes_the_loads_latency() {
    let db = Db::new(Kind::MySql);
    load::seed(&db.url, 100, 36).unwrap();
    let (prometheus, address) = (Prometheus::private(), free_address());
    let _load = Load::start(
        &db.url,
        Options {
            listen: Some(address),
            ..Options::new(50, 600)
        },
    )
    .unwrap();
    let _target = prometheus.scrape(address);
    let p99 = "histogram_quantile(0.99, rate(task_update_seconds_bucket[5s]))";
    eventually("there is a P99", || {
        prometheus.value(p99).is_some_and(|seconds| seconds > 0.0)
    });
}
