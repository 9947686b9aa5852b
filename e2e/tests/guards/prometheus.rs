use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    process::Command,
    sync::{Arc, Mutex},
};

use super::*;

/// Poses as Prometheus, with whatever answer it was last given. With none it never answers.
struct Fake {
    stub: HttpStub,
    answer: Arc<Mutex<Option<(u16, String)>>>,
}

impl Fake {
    fn new() -> Self {
        let answer = Arc::new(Mutex::new(None));
        let given = Arc::clone(&answer);
        let reply = move || {
            let answer = given.lock().unwrap().clone();
            answer.unwrap_or_else(|| {
                std::thread::sleep(Duration::from_secs(30));
                (500, String::new())
            })
        };
        Self {
            stub: HttpStub::serve(free_address(), reply).unwrap(),
            answer,
        }
    }

    fn tb(&self, db: &Db) -> Tb {
        Tb::new(&db.url).flag("--prometheus-url", &format!("http://{}", self.stub.address))
    }

    fn answers(&self, answer: Option<(u16, String)>) {
        *self.answer.lock().unwrap() = answer;
    }
}

fn series(values: &[&str]) -> Option<(u16, String)> {
    let result: Vec<_> = values
        .iter()
        .map(|value| json!({"metric": {}, "value": [1, value]}))
        .collect();
    Some((
        200,
        json!({"status": "success", "data": {"resultType": "vector", "result": result}})
            .to_string(),
    ))
}

fn guarded(db: &Db, query: &str) -> Manifest {
    endless(db).with(
        "guards.onlineP99",
        json!({"max": "10ms", "prometheus": {"query": query, "delay": "1s"}}),
    )
}

#[test]
fn an_answer_that_is_no_number_pauses_with_that_reason_and_nothing_is_written() {
    let (db, fake) = (Db::new(Kind::Postgres), Fake::new());
    let tb = fake.tb(&db);
    let run = Watched::start(&db, &tb, &guarded(&db, "p99"));
    let partial = json!({"data": {"resultType": "scalar", "result": [1, "0.001"]}, "warnings": ["a store is down"]});
    for (answer, words) in [
        (None, "no answer from Prometheus"),
        (series(&["NaN"]), "returned NaN"),
        (series(&["0.001", "+Inf"]), "returned +Inf"),
        (series(&[]), "no series"),
        (Some((502, "<html>Bad Gateway</html>".into())), "HTTP 502"),
        (
            Some((200, "<html>Log in</html>".into())),
            "not in Prometheus's format",
        ),
        (Some((200, partial.to_string())), "a store is down"),
        (Some((200, " ".repeat(2 << 20))), "over 1 MiB"),
    ] {
        fake.answers(answer);
        assert_eq!(
            run.paused("SignalUnknown", words)["throttle"]["limitedBy"],
            "onlineP99"
        );
    }
    assert_eq!(db.count("t WHERE n > 0"), 0);
    fake.answers(series(&["0.002"]));
    run.limited_by("Budget");
}

#[test]
fn the_worst_series_counts_in_either_order() {
    let (db, fake) = (Db::new(Kind::MySql), Fake::new());
    let tb = fake.tb(&db);
    fake.answers(series(&["0.002"]));
    let run = Watched::start(&db, &tb, &guarded(&db, "p99"));
    for both in [["0.002", "0.06"], ["0.06", "0.002"]] {
        run.until("it runs", |status| {
            status["throttle"]["rowsPerSecond"].as_u64() > Some(0)
        });
        fake.answers(series(&both));
        run.paused("GuardBreached", "onlineP99 is 60ms against a limit of 10ms");
        fake.answers(series(&["0.002"]));
    }
}

#[test]
fn a_breach_that_outlasts_the_stop_is_not_blamed_on_the_batch() {
    let (db, fake) = (Db::new(Kind::MariaDb), Fake::new());
    let tb = fake.tb(&db);
    fake.answers(series(&["0.002"]));
    let batch = guarded(&db, "p99")
        .without("guards.onlineP99.max")
        .with("guards.onlineP99.maxRatio", 2);
    let run = Watched::start(&db, &tb, &batch);
    assert_eq!(
        signal(&run.limited_by("Budget"), "onlineP99")["limit"],
        0.004
    );
    fake.answers(series(&["0.05"]));
    assert_eq!(
        run.paused("GuardBreached", "not the batch's")["throttle"]["harm"],
        "NotOwn"
    );
    // The baseline has followed as far as it may, and a new attempt does not start it afresh.
    run.until("the baseline has doubled", |status| {
        signal(status, "onlineP99")["baseline"] == 0.004
    });
    run.running.end_with(Signal::INT);
    let run = Watched {
        running: tb.start("run --retry", &batch),
        db: &db,
        name: batch.name().into(),
    };
    run.paused("GuardBreached", "50ms against a limit of 8ms");
}

#[test]
fn a_real_prometheus_is_understood() {
    let db = Db::new(Kind::Postgres);
    let tb = Tb::new(&db.url).flag("--prometheus-url", &Prometheus::shared().url);
    let batch = guarded(&db, "vector(0.002) + 0 * scalar(vector(1))");
    Watched::start(&db, &tb, &batch).limited_by("Budget");
    for (name, query, words) in [
        ("scalar", "1 / 0", "+Inf"),
        ("matrix", "vector(1)[1m:10s]", "not an instant vector"),
        ("typo", "rate(", "parse error"),
    ] {
        let batch = batch
            .named(name)
            .with("runId", name)
            .with("guards.onlineP99.prometheus.query", query);
        Watched::start(&db, &tb, &batch).paused("SignalUnknown", words);
    }
}

#[test]
fn a_query_with_no_prometheus_is_refused() {
    let db = Db::new(Kind::Postgres);
    Tb::new(&db.url)
        .run(&guarded(&db, "p99"))
        .refused()
        .says("--prometheus-url");
}

fn with_endpoint(db: &Db, dir: &std::path::Path, endpoint: Value) -> Tb {
    let file = dir.join("endpoints.yaml");
    fs::write(&file, json!({"default": endpoint}).to_string()).unwrap();
    Tb::new(&db.url).flag("--prometheus-endpoints", file.to_str().unwrap())
}

#[test]
fn a_token_and_headers_are_sent_and_never_shown() {
    let (db, dir) = (Db::new(Kind::Postgres), tempfile::tempdir().unwrap());
    let listener = TcpListener::bind(free_address()).unwrap();
    let endpoint = json!({
        "url": format!("http://{}/prefix/", listener.local_addr().unwrap()), "headers": {"X-Org": "shop"},
        "secretName": "login", "bearerTokenKey": "token", "headerKeys": {"X-Key": "key"},
    });
    let tb = with_endpoint(&db, dir.path(), endpoint);
    tb.secret("login", "token", "hunter2\n");
    tb.secret("login", "key", "hunter3");
    let run = Watched::start(&db, &tb, &guarded(&db, "a&b"));
    let lines = BufReader::new(listener.accept().unwrap().0)
        .lines()
        .map(Result::unwrap);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    drop(listener);
    assert!(
        request[0].starts_with("GET /prefix/api/v1/query?query=a%26b&"),
        "{request:?}"
    );
    for header in [
        "authorization: Bearer hunter2",
        "x-org: shop",
        "x-key: hunter3",
    ] {
        assert!(request.iter().any(|line| line == header), "{request:?}");
    }
    let status = run.paused("SignalUnknown", "cannot reach Prometheus");
    assert!(!format!("{status}{}", run.running.stderr()).contains("hunter"));
}

#[test]
fn a_password_and_a_private_ca_open_a_protected_prometheus() {
    let (db, dir) = (Db::new(Kind::Postgres), tempfile::tempdir().unwrap());
    let address = free_address();
    certificates(dir.path(), address.ip());
    // The hash is that of "hunter2".
    let web = "tls_server_config: {cert_file: server.crt, key_file: server.key}\n\
               basic_auth_users: {batch: '$2b$04$abcdefghijklmnopqrstuuV3duMsC0HpUex6N9qapiuOHHWkwRXVm'}";
    fs::write(dir.path().join("web.yml"), web).unwrap();
    fs::write(dir.path().join("prometheus.yml"), "").unwrap();
    let mut command = Command::new("prometheus");
    for (flag, file) in [
        ("web.config.file", "web.yml"),
        ("config.file", "prometheus.yml"),
        ("storage.tsdb.path", "data"),
    ] {
        command.arg(format!("--{flag}={}", dir.path().join(file).display()));
    }
    command.arg(format!("--web.listen-address={address}"));
    let _prometheus = Process::spawn(&command);

    let endpoint = json!({
        "url": format!("https://{address}"), "username": "batch",
        "secretName": "login", "passwordKey": "password", "caKey": "ca.crt",
    });
    let tb = with_endpoint(&db, dir.path(), endpoint);
    let pem = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    tb.secret("login", "ca.crt", &pem("server.crt"));
    tb.secret("login", "password", "wrong");
    let run = Watched::start(&db, &tb, &guarded(&db, "vector(0.002)"));
    run.paused("SignalUnknown", "certificate");
    tb.secret("login", "ca.crt", &pem("ca.crt"));
    run.paused("SignalUnknown", "HTTP 401");
    tb.secret("login", "password", "hunter2");
    run.limited_by("Budget");
}
