//! The files in `examples/` do what they say.

use tb_e2e::*;

fn example(name: &str) -> Manifest {
    let text = std::fs::read_to_string(format!(
        "{}/../examples/{name}.yaml",
        env!("CARGO_MANIFEST_DIR")
    ));
    // The tests' server is crowded, and guards would rightly wait for it.
    Manifest(serde_saphyr::from_str(&text.unwrap()).unwrap()).with("guards.defaults", false)
}

fn shop(kind: Kind) -> (Db, Tb) {
    let db = Db::new(kind);
    db.exec(&format!(
        "CREATE TABLE customer (id INT PRIMARY KEY, country CHAR(2));
         CREATE TABLE orders (id INT PRIMARY KEY, customer_id INT, country CHAR(2), closed_at DATE);
         CREATE TABLE erasure_request (customer_id INT PRIMARY KEY);
         INSERT INTO customer VALUES (0, 'DE'), (1, 'FR'), (2, 'IT');
         INSERT INTO erasure_request VALUES (1);
         INSERT INTO orders SELECT i, i % 3, NULL, CASE WHEN i <= 100 THEN DATE '2024-06-01' END FROM {}",
        db.series(1200)
    ));
    let tb = Tb::new(&db.url);
    (db, tb)
}

#[test]
fn the_nightly_purge_waits_and_then_deletes_only_old_sessions() {
    let (db, tb) = shop(Kind::MySql);
    db.exec(
        "CREATE TABLE login_session (id INT PRIMARY KEY, expires_at DATETIME);
         INSERT INTO login_session VALUES (1, NOW() - INTERVAL 91 DAY), (2, NOW() - INTERVAL 89 DAY)",
    );
    let batch = example("purge-sessions");
    tb.call("run --no-wait", &batch)
        .exits(3)
        .in_phase("Scheduled");
    tb.run(&batch.without("schedule").without("window"))
        .completed();
    assert_eq!(db.column("SELECT id FROM login_session"), ["2"]);
}

#[test]
fn the_backfill_stops_at_a_thousand_rows() {
    let (db, tb) = shop(Kind::Postgres);
    let filled =
        || db.count("orders o JOIN customer c ON c.id = customer_id AND c.country = o.country");
    let batch = example("backfill-country");
    tb.run(&batch).exits(3);
    assert_eq!(filled(), 1000);
    tb.run(&batch.without("budget.maxRows")).completed();
    assert_eq!(filled(), 1200);
}

#[test]
fn the_erasure_takes_a_customer_with_its_orders() {
    let (db, tb) = shop(Kind::MariaDb);
    tb.run(&example("erase-customers")).completed();
    assert_eq!(
        (
            db.count("customer"),
            db.count("orders"),
            db.count("orders WHERE customer_id = 1")
        ),
        (2, 800, 0)
    );
}

#[test]
fn the_archive_moves_closed_orders() {
    let (db, tb) = shop(Kind::MySql);
    db.exec("CREATE TABLE orders_archive LIKE orders");
    tb.run(&example("archive-orders")).completed();
    assert_eq!(
        (db.count("orders"), db.count("orders_archive")),
        (1100, 100)
    );
}
