//! Which events a followed table's rows and changes give.

use serde_json::json;
use tidewatch_services::Postgres;

use super::{BY_COLUMNS, ORDERS, PROMPTLY, Shop, await_outcome};

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_time_column_gives_its_event_once_and_a_delete_cancels() {
    let shop = Shop::followed(Postgres::shared(), ORDERS);
    shop.sql("INSERT INTO orders (id) VALUES (1), (2); INSERT INTO orders (id, paid_at) VALUES (3, now())");
    let mut job = shop.start(&format!(
        "deadline DB/orders {BY_COLUMNS} --cancel-time @deleted_at --within 1h --repeat {PROMPTLY}"
    ));
    shop.sql(
        "INSERT INTO orders (id) VALUES (4), (5), (6);
         UPDATE orders SET note = 'touched', updated_at = now();
         UPDATE orders SET paid_at = now() WHERE id IN (1, 4);
         UPDATE orders SET note = 'again';
         DELETE FROM orders WHERE id = 2;
         UPDATE orders SET id = 7 WHERE id = 5;
         BEGIN; UPDATE orders SET paid_at = now() WHERE id = 6; ROLLBACK;
         TRUNCATE orders;
         INSERT INTO orders (id, paid_at) VALUES (9, now())",
    );
    let expected = ["cancelled 2", "cancelled 5", "completed 1", "completed 3", "completed 4", "completed 9"];
    assert_eq!(await_outcome(&mut job, "completed 9"), expected);
    assert!(
        job.notices().contains("has been truncated") && !job.notices().contains("matches none"),
        "{}",
        job.notices()
    );
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_condition_gives_its_event_when_a_row_comes_to_meet_it() {
    let shop = Shop::followed(Postgres::shared(), ORDERS);
    let rule = "--key id --time updated_at --start status=new --end status=paid|shipped --within 1h";
    let mut job = shop.start(&format!("deadline DB/orders {rule} --cancel-time @deleted_at {PROMPTLY}"));
    let paid_at = shop.sql(
        "INSERT INTO orders (id) VALUES (1), (2);
         UPDATE orders SET updated_at = now();
         UPDATE orders SET status = 'paid', updated_at = now() WHERE id = 1
            RETURNING to_char(updated_at AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS.MS\"Z\"');
         SELECT FROM pg_sleep(0.01);
         UPDATE orders SET updated_at = now();
         UPDATE orders SET status = 'shipped', updated_at = now() WHERE id = 1;
         INSERT INTO orders (id, updated_at) VALUES (3, NULL);
         UPDATE orders SET note = 'still no time' WHERE id = 3;
         DELETE FROM orders WHERE id = 2",
    );
    assert_eq!(await_outcome(&mut job, "cancelled 2"), ["cancelled 2", "completed 1", "rejected 3"]);
    let line = |outcome: &str| job.lines().into_iter().find(|line| line["outcome"] == outcome).unwrap();
    assert_eq!(line("completed")["end"], paid_at);
    assert_eq!(line("rejected")["position"]["table"], "orders");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_running_total_adds_up_and_a_new_promise_extends() {
    let tables = format!(
        "{ORDERS}; ALTER TABLE orders ADD total numeric DEFAULT 10, ADD paid numeric, ADD promised timestamptz"
    );
    let shop = Shop::followed(Postgres::shared(), &tables);
    let rule = "--amount total --end-amount paid --due promised --extend status=new --within 1h";
    let mut job = shop.start(&format!("deadline DB/orders {BY_COLUMNS} {rule} {PROMPTLY}"));
    shop.sql(
        "BEGIN; INSERT INTO orders (id, promised) VALUES (1, NULL), (2, now() + '1 s'), (3, now() + '2 s');
         UPDATE orders SET promised = now() + '1 h' WHERE id = 2; COMMIT;
         UPDATE orders SET paid = 6, paid_at = now() WHERE id = 1;
         UPDATE orders SET note = 'touched' WHERE id = 1;
         UPDATE orders SET paid = 9, paid_at = now() + '0.01 s' WHERE id = 1;
         UPDATE orders SET paid = 10, paid_at = now() + '0.02 s' WHERE id = 1",
    );
    await_outcome(&mut job, "completed 1");
    assert_eq!(
        await_outcome(&mut job, "timed_out 3"),
        ["completed 1", "partial 1", "partial 1", "timed_out 3"]
    );
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn only_a_new_time_is_a_sign_of_life() {
    let shop = Shop::followed(Postgres::shared(), ORDERS);
    shop.sql("INSERT INTO orders (id) VALUES (1), (2), (3)");
    let mut by_column = shop.start(&format!(
        "silence DB/orders --key id --time updated_at --within 1s --only silent,recovered {PROMPTLY}"
    ));
    let mut by_commit =
        shop.start(&format!("silence DB/orders --key id --within 1s --only silent,recovered {PROMPTLY}2"));
    assert_eq!(by_column.await_lines(3).len() + by_commit.await_lines(3).len(), 6);
    shop.sql("UPDATE orders SET note = 'renamed' WHERE id = 1; DELETE FROM orders WHERE id = 2");
    shop.sql("UPDATE orders SET updated_at = now() WHERE id = 3");
    for (job, expected) in
        [(&mut by_column, &["recovered 3"][..]), (&mut by_commit, &["recovered 1", "recovered 3"])]
    {
        let mut lines = await_outcome(job, "recovered 3");
        lines.retain(|line| line.starts_with("recovered"));
        assert_eq!(lines, expected);
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_row_reads_the_same_in_the_snapshot_and_in_a_change_with_large_values_and_new_columns() {
    let tables = "CREATE DOMAIN price AS numeric(8, 2); CREATE DOMAIN cost AS price; CREATE TYPE mood AS ENUM ('ok');
        CREATE TABLE orders (id int, created_at timestamp, paid_at timestamptz, state text, doc jsonb, cost cost, mood mood,
            wait interval, tags text[], gift bool, twice int GENERATED ALWAYS AS (id * 2) STORED);
        ALTER TABLE orders ALTER doc SET STORAGE EXTERNAL";
    let shop = Shop::followed(Postgres::shared(), tables);
    let insert = |id| {
        shop.sql(&format!(
            "INSERT INTO orders VALUES ({id}, '2026-03-01 10:00:00.25', NULL, 'new',
                jsonb_build_object('ref', 'r{id}', 'text', repeat('é', 9000)), 1.5, 'ok', '1 day 02:00', '{{a,b}}', true)"
        ))
    };
    insert(1);
    let rule = "--key doc.ref --start-time created_at --end-time paid_at --within 1s";
    // By default, cases that were due so long ago would be forgotten at once.
    let command = format!("deadline DB/orders {rule} {PROMPTLY} --remember 36500d");
    shop.run(&command).assert_stopped(2, "Give --time-zone Asia/Tokyo");
    shop.run(&format!("deadline DB/orders {rule}")).assert_stopped(2, "Give --time-zone Asia/Tokyo");
    let mut job = shop.start(&format!("{command} --time-zone UTC"));
    insert(2);
    await_outcome(&mut job, "timed_out r2");
    shop.sql("ALTER TABLE orders ADD channel text DEFAULT 'web', DROP state; UPDATE orders SET paid_at = '2026-03-01 11:00Z'");
    job.await_lines(4);
    for line in job.lines() {
        let id = line["event"]["id"].as_i64().unwrap();
        let mut expected = json!({
            "id": id, "created_at": "2026-03-01T10:00:00.25", "paid_at": null, "state": "new", "cost": 1.5, "mood": "ok",
            "doc": { "ref": format!("r{id}"), "text": "é".repeat(9000) }, "wait": "1d2h", "tags": "{a,b}", "gift": true,
        });
        if line["outcome"] == "completed_late" {
            (expected["paid_at"], expected["channel"]) = ("2026-03-01T11:00:00Z".into(), "web".into());
            expected.as_object_mut().unwrap().remove("state");
        }
        assert_eq!(line["event"], expected, "{}", line["outcome"]);
    }
    shop.sql("ALTER TABLE orders RENAME paid_at TO settled_at");
    assert_eq!(job.await_status(), 1);
    assert!(job.notices().contains("no longer has the column paid_at"), "{}", job.notices());
    let follow = |key: &str| shop.run(&format!("silence DB/orders --key {key} --within 1s --follow"));
    follow("twice").assert_stopped(2, "is a generated column");
    follow("di").assert_stopped(2, "is not a column of the table");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_row_that_moves_to_another_partition_is_not_deleted() {
    let tables =
        "CREATE TABLE orders (id int, status text, created_at timestamptz DEFAULT now(), paid_at timestamptz)
            PARTITION BY LIST (status);
        CREATE TABLE fresh PARTITION OF orders FOR VALUES IN ('new');
        CREATE TABLE held (paid_at timestamptz, created_at timestamptz, status text, id int);
        ALTER TABLE orders ATTACH PARTITION held FOR VALUES IN ('held');
        ALTER TABLE fresh REPLICA IDENTITY FULL; ALTER TABLE held REPLICA IDENTITY FULL;
        INSERT INTO orders VALUES (1, 'new'), (2, 'held'), (3, 'new')";
    let shop = Shop::followed(Postgres::shared(), tables);
    let command = format!("deadline DB/orders {BY_COLUMNS} --cancel-time @deleted_at --within 1h {PROMPTLY}");
    let mut job = shop.start(&command);
    shop.sql(
        "UPDATE orders SET status = 'held' WHERE id = 1;
         BEGIN; DELETE FROM orders WHERE id = 3; INSERT INTO orders VALUES (4, 'new'); COMMIT;
         DELETE FROM orders WHERE id = 2;
         UPDATE orders SET paid_at = now() + '0.01 s'",
    );
    assert_eq!(job.await_lines(4).len(), 4);
    assert_eq!(
        await_outcome(&mut job, "completed 4"),
        ["cancelled 2", "cancelled 3", "completed 1", "completed 4"]
    );

    // A new partition doesn't inherit the replica identity.
    shop.sql("CREATE TABLE other PARTITION OF orders (PRIMARY KEY (id)) DEFAULT; INSERT INTO orders VALUES (5, 'odd')");
    job.await_notice("can end this job, until an administrator has run: ALTER TABLE public.other");
    shop.sql("UPDATE orders SET paid_at = now() WHERE id = 5");
    assert_eq!(job.await_status(), 1);
    assert!(job.notices().contains("didn't have REPLICA IDENTITY FULL"), "{}", job.notices());
    shop.run(&command).assert_stopped(1, "ALTER TABLE public.other REPLICA IDENTITY FULL;");
    shop.sql("ALTER TABLE other REPLICA IDENTITY FULL");
    await_outcome(&mut shop.spawn(&format!("{command} --skip-lost")), "completed 5");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn an_amount_that_falls_and_grows_again_counts_once() {
    let tables = format!("{ORDERS}; ALTER TABLE orders ADD total numeric DEFAULT 10, ADD paid numeric");
    let shop = Shop::followed(Postgres::shared(), &tables);
    let mut job = shop.start(&format!(
        "deadline DB/orders {BY_COLUMNS} --amount total --end-amount paid --within 1s {PROMPTLY}"
    ));
    shop.sql(
        "BEGIN; INSERT INTO orders (id, paid, paid_at) VALUES (1, 6, now()), (2, 6, now());
         UPDATE orders SET paid = 0 WHERE id = 1; UPDATE orders SET paid = NULL, paid_at = NULL WHERE id = 2;
         UPDATE orders SET paid = 6, paid_at = now() + (id - 1) * interval '0.01 s'; COMMIT",
    );
    job.await_lines(8);
    let last = Vec::from_iter(
        job.lines()[6..].iter().map(|it| format!("{} {}", it["outcome"], it["received"]).replace('"', "")),
    );
    assert_eq!(last, ["timed_out 6", "timed_out 6"], "{:?}", job.lines());
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_delete_in_a_partitioned_queue_is_an_end_whatever_is_inserted_next() {
    let tables = "CREATE TABLE orders (id int, lane int, name text, created_at timestamptz DEFAULT now(), PRIMARY KEY (id, lane))
            PARTITION BY LIST (lane);
        CREATE TABLE even PARTITION OF orders FOR VALUES IN (0); CREATE TABLE odd PARTITION OF orders DEFAULT;
        ALTER TABLE even REPLICA IDENTITY FULL; ALTER TABLE odd REPLICA IDENTITY FULL;
        INSERT INTO orders VALUES (1, 0, 'next'), (2, 0, 'moved'), (3, 0, 'same'), (4, 0, 'last')";
    let shop = Shop::followed(Postgres::shared(), tables);
    let rule = "--key name --start-time created_at --end-time @deleted_at --within 1h --only completed";
    let mut job = shop.start(&format!("deadline DB/orders {rule} {PROMPTLY}"));
    shop.sql(
        "BEGIN; DELETE FROM orders WHERE id = 1; INSERT INTO orders VALUES (5, 1, 'next');
         DELETE FROM orders WHERE id = 3; INSERT INTO orders VALUES (3, 0, 'same');
         UPDATE orders SET lane = 1 WHERE id = 2; COMMIT;
         SELECT FROM pg_sleep(0.01); DELETE FROM orders WHERE id = 4",
    );
    assert_eq!(
        await_outcome(&mut job, "completed last"),
        ["completed last", "completed next", "completed same"]
    );
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_row_that_one_transaction_deletes_and_inserts_again_is_a_new_case() {
    let shop = Shop::followed(Postgres::shared(), ORDERS);
    let rule = format!("deadline DB/orders {BY_COLUMNS} --cancel-time @deleted_at --repeat --within 2s");
    let mut job = shop.start(&format!("{rule} {PROMPTLY}"));
    shop.sql(
        "INSERT INTO orders (id) VALUES (1); SELECT FROM pg_sleep(0.01);
         BEGIN; DELETE FROM orders; INSERT INTO orders (id) VALUES (1); SELECT FROM pg_sleep(0.01); COMMIT",
    );
    job.await_lines(2);
    assert_eq!(super::outcomes(&job), ["cancelled 1", "timed_out 1"]);
    shop.run(&rule).assert_stopped(2, "needs a PostgreSQL table and --follow");
}
