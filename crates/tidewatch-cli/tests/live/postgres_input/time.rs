//! What holds a followed table's time.

use tidewatch_services::Postgres;

use super::{BY_COLUMNS, ORDERS, PROMPTLY, Shop, await_outcome, outcomes};
use crate::running::pause_ms;

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_transaction_that_commits_late_causes_no_false_timeout() {
    let shop = Shop::followed(Postgres::shared(), ORDERS);
    let command = format!(
        "deadline DB/orders {BY_COLUMNS} --within 1s --only completed,completed_late,timed_out {PROMPTLY} --output out"
    );
    let mut job = shop.start(&command);
    let (mut payer, mut others) = (shop.server.session(&shop.name), shop.server.session(&shop.name));
    let mut ids = 100..;
    let mut others_go_on = || {
        for id in ids.by_ref().take(15) {
            others.run(&format!("INSERT INTO orders (id, paid_at) VALUES ({id}, now())"));
            pause_ms(100);
        }
    };
    // Order 1 is paid in time, by a transaction that first writes nothing, is then prepared, and outlives the job.
    payer.run("INSERT INTO orders (id) VALUES (1), (2); BEGIN");
    others_go_on();
    payer
        .run(&format!("UPDATE orders SET paid_at = now() WHERE id = 1; PREPARE TRANSACTION '{}'", shop.name));
    others_go_on();
    drop(job);
    job = shop.spawn(&command);
    job.await_notice("Watching");
    others_go_on();
    payer.run(&format!("COMMIT PREPARED '{}'", shop.name));
    job.until(|_| shop.output().lines().count() >= 47);
    let mut lines = crate::running::brief(&crate::running::parse_lines(&shop.output()));
    lines.retain(|line| line.split(' ').nth(1).unwrap().len() == 1 || line.contains("late"));
    assert!(
        lines.len() == 2 && lines[0] == "completed 1" && lines[1].starts_with("timed_out 2"),
        "{lines:?}"
    );
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_transaction_in_another_database_holds_nothing_up() {
    let shop = Shop::followed(Postgres::shared(), ORDERS);
    let mut job = shop.start(&format!("deadline DB/orders {BY_COLUMNS} --within 1s {PROMPTLY}"));
    let mut elsewhere = shop.server.session("postgres");
    elsewhere.run("BEGIN; SELECT 1");
    shop.sql("SET synchronous_commit = off; INSERT INTO orders (id) VALUES (1)");
    assert_eq!(await_outcome(&mut job, "timed_out 1"), ["timed_out 1"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_snapshot_of_a_log_in_no_order_gives_the_outcomes_of_a_file() {
    let tables = "CREATE TABLE orders (id int, type text, at timestamptz);
        INSERT INTO orders SELECT n, type, now() - interval '1 minute' * (2100 - n - after)
        FROM generate_series(1, 2000) n, (VALUES ('create', 0), ('pay', 5)) e(type, after) WHERE after = 0 OR n % 100 <> 1";
    let shop = Shop::followed(Postgres::shared(), tables);
    let rule = format!(
        "deadline DB/orders {} --within 10m --only timed_out,completed_late,duplicate",
        crate::running::RULE
    );
    let mut job = shop.start(&format!("{rule} {PROMPTLY}"));
    let expected = Vec::from_iter(
        shop.run(&rule).outcomes().into_iter().map(|line| line.rsplit_once(' ').unwrap().0.to_owned()),
    );
    assert_eq!(expected.len(), 20);
    job.await_lines(20);
    assert_eq!(outcomes(&job), expected);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn old_rows_that_are_written_as_the_snapshot_ends_do_not_keep_time_in_the_past() {
    let shop = Shop::followed(Postgres::shared(), ORDERS);
    shop.sql("INSERT INTO orders (id, created_at) VALUES (1, now() - interval '2 hours')");
    let mut importer = shop.server.session(&shop.name);
    let mut job =
        shop.spawn(&format!("deadline DB/orders {BY_COLUMNS} --within 1h --only timed_out {PROMPTLY}"));
    let mut ids = 2..;
    job.until(|job| {
        for id in ids.by_ref().take(5) {
            let then = "now() - interval '300 days'";
            importer
                .run(&format!("INSERT INTO orders (id, created_at, paid_at) VALUES ({id}, {then}, {then})"));
        }
        !job.lines().is_empty()
    });
    assert_eq!(outcomes(&job), ["timed_out 1"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_server_that_is_down_is_an_outage() {
    let shop = Shop::followed(Postgres::private(), ORDERS);
    let mut job = shop
        .start(&format!("deadline DB/orders {BY_COLUMNS} --within 2s --follow --max-delay 0s --grace 4s"));
    shop.sql("INSERT INTO orders (id) VALUES (1), (2)");
    shop.server.kill();
    job.await_notice("can't be reached");
    pause_ms(2_000);
    shop.server.start();
    job.await_notice("is reached again");
    // The shop writes the payment that it took while its database was down.
    pause_ms(700);
    shop.sql("UPDATE orders SET paid_at = created_at + '1 s' WHERE id = 1");
    assert_eq!(await_outcome(&mut job, "timed_out 2"), ["completed 1", "timed_out 2"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_quiet_table_comes_to_the_present_and_a_cancel_with_no_time_is_in_time() {
    let shop = Shop::followed(Postgres::shared(), ORDERS);
    shop.sql(
        "INSERT INTO orders (id, status, created_at) VALUES
         (1, 'cancelled', now() - interval '2 days'), (2, 'new', now() - interval '1 day'), (3, 'new', now() - interval '31 min')",
    );
    let command =
        format!("deadline DB/orders {BY_COLUMNS} --cancel status=cancelled --within 30m {PROMPTLY}");
    assert_eq!(
        await_outcome(&mut shop.start(&command), "timed_out 3"),
        ["cancelled 1", "timed_out 2", "timed_out 3"]
    );

    let mut imported = shop.start(&format!(
        "deadline DB/orders {BY_COLUMNS} --within 30m --no-quiet {PROMPTLY}2 --slot {}",
        shop.name
    ));
    await_outcome(&mut imported, "timed_out 2");
    shop.sql(
        "UPDATE orders SET paid_at = created_at + '1 min' WHERE id = 3; INSERT INTO orders (id) SELECT generate_series(4, 9)",
    );
    await_outcome(&mut imported, "completed 3");
}
