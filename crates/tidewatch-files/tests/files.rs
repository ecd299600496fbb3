//! Files into a struct: as people save them, through crashes, and as they grow.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tidewatch::checkpoint::Checkpoints;
use tidewatch::connector::{Collector, FileSink, Source, Unreadable};
use tidewatch::testing::Simulation;
use tidewatch::{EventTime, Job, Watermarks};
use tidewatch_files::FileSource;
use tidewatch_services::eventually;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: String,
    at: Option<EventTime>,
    cents: u32,
}

fn write(folder: &TempDir, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    std::fs::write(folder.path().join(name), bytes).unwrap();
    folder.path().join(name)
}

fn orders(path: &Path) -> FileSource<Order> {
    FileSource::new([path], |order: &Order| order.at)
}

/// A job that gives each order as `id at cents`, and each unreadable record as `line N: reason`.
fn describing(job: Job, source: impl Source<Record = Result<Order, Unreadable>>) -> (Job, Collector<String>) {
    let lines = Collector::new();
    let describe = |record: Result<Order, Unreadable>| match record {
        Ok(Order { id, at, cents }) => format!("{id} {} {cents}", at.unwrap().unix_millis()),
        Err(unreadable) => unreadable.to_string().split_once(", ").unwrap().1.to_owned(),
    };
    job.source("orders", source, Watermarks::in_order()).map(describe).sink("lines", lines.clone());
    (job, lines)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let folder = TempDir::new().unwrap();
    let (job, lines) = describing(Job::new(), orders(&write(&folder, "orders", bytes)));
    job.run().map(|_| lines.take()).map_err(|error| error.to_string())
}

#[test]
fn every_usual_form_gives_the_same_records() {
    let csv = "id,at,cents\n007,1,5\né,2,6\n";
    let utf16 = Vec::from_iter(
        format!("\u{feff}{}", csv.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes),
    );
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(csv.as_bytes()).unwrap();
    let texts = [
        csv,
        "\u{feff}Orders of May\r\n\r\nCents; ID ;note;At\r\n5;007;\"a;\r\nb\";1\r\n;;;\r\n 6 ;\"é\";;2",
        "id,at,cents\n007,1,5\nid,at,cents\né,2,6,,\n",
        "007,1,5\né,2,6\n",
        "{\"id\":\"007\",\"at\":1,\"cents\":5}\n\n{\"cents\":6,\"at\":2,\"id\":\"\\u00e9\",\"more\":[]}",
        "[\n  {\"id\": \"007\", \"at\": 1, \"cents\": 5},\n  {\"id\": \"é\", \"at\": 2, \"cents\": 6}\n]\n",
    ];
    for bytes in texts.map(Vec::from).into_iter().chain([utf16, gzip.finish().unwrap()]) {
        assert_eq!(read(&bytes).unwrap(), ["007 1 5", "é 2 6"], "{}", String::from_utf8_lossy(&bytes));
    }
    assert_eq!(["", "id,at,cents\n"].map(read), [Ok(vec![]), Ok(vec![])]);
}

#[test]
fn a_record_that_does_not_fit_or_has_no_time_is_unreadable_and_costs_no_other() {
    let rows = read(b"id,at,cents\na,,5\nb,1,x\nc,1\nd,1,2,3\n\xff,1,2\nf,\"1,2\ng,9,9\n").unwrap();
    let expected = [
        "line 2: it has no time",
        "line 3: column `cents`: `x` is not a whole number that fits u32",
        "line 4: column `cents`: the row ends before it",
        "line 5: 3 fields are expected, and the row has 4",
        "line 6: it is not valid text in the file's encoding",
        "line 7: it has a quote that is never closed",
        "g 9 9",
    ];
    assert_eq!(rows, expected);
    // With no header, the first rows show the table's width.
    assert!(read("a,1,5\nc,3,1,000\n").unwrap_err().contains("4 columns for the 3 fields"));
    let unheaded = read("a,1,5\n".repeat(50_000) + "c,3,1,000\n").unwrap();
    assert_eq!(unheaded[50_000], "line 50001: 3 fields are expected, and the row has 4");
    let lines = read("{\"id\":\"a\",\"cents\":1}\n{\"id\":\n{\"id\":\"g\",\"at\":9,\"cents\":9}").unwrap();
    assert!(
        lines[0] == "line 1: it has no time" && lines[1].starts_with("line 2: ") && lines[2] == "g 9 9",
        "{lines:?}"
    );
}

/// Each row of a table as `T`, or why it is unreadable.
fn rows<T: serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static>(text: &str) -> Vec<String> {
    let (folder, job, rows) = (TempDir::new().unwrap(), Job::new().with_workers(1), Collector::new());
    let source = FileSource::new([write(&folder, "rows", text)], |_: &T| EventTime::from_unix_millis(0));
    job.source("rows", source, Watermarks::in_order())
        .map(|row| row.map_or_else(|it| it.reason, |row| format!("{row:?}")))
        .sink("rows out", rows.clone());
    job.run().unwrap();
    rows.take()
}

#[test]
fn cells_are_read_as_spreadsheets_write_them_unless_that_is_ambiguous() {
    #[derive(Debug, Deserialize)]
    #[expect(dead_code)]
    struct Row {
        paid: bool,
        price: f64,
        count: u32,
    }
    let text =
        "paid;price;count\nTRUE;59,90;1.0\nno;-0,125;2,00\n1;1,250;1\n1;1;1.000\n1;NaN;1\n1;1;1.5\nx;1;1\n";
    let doubt = "may have decimals or thousands: export it with no separator for thousands";
    let expected = [
        "Row { paid: true, price: 59.9, count: 1 }",
        "Row { paid: false, price: -0.125, count: 2 }",
        &format!("column `price`: `1,250` {doubt}"),
        &format!("column `count`: `1.000` {doubt}"),
        "column `price`: `NaN` is not a number",
        "column `count`: `1.5` is not a whole number that fits u32",
        "column `paid`: `x` is not true or false",
    ];
    assert_eq!(rows::<Row>(text), expected);
    assert_eq!(
        rows::<(String, u32, u32)>("a,1,5\nc,3,1,000\n"),
        [r#"("a", 1, 5)"#, "3 fields are expected, and the row has more"]
    );
    assert_eq!(rows::<Row>("paid,price\ntrue,1\n"), ["missing field `count`"]);
}

#[test]
fn a_table_is_read_into_a_tagged_enum() {
    #[derive(Debug, Deserialize)]
    #[serde(tag = "type", rename_all = "lowercase")]
    #[expect(dead_code)]
    enum Event {
        Create { order: String, cents: u64 },
        Pay { order: String },
    }
    let expected = [r#"Create { order: "A1", cents: 5 }"#, r#"Pay { order: "007" }"#];
    assert_eq!(rows::<Event>("type,order,cents\ncreate,A1,5\npay,007,\n"), expected);
}

#[test]
fn a_table_whose_columns_are_in_doubt_is_refused() {
    for (text, cause) in [
        ("order,time,total\na,1,2\n", "none of `id`, `at`, `cents`"),
        ("a,1,2,3\n", "no header, and 4 columns"),
        ("id,at,cents\na,1,2\nid,cents,at\nb,2,1\n", "another order"),
    ] {
        assert!(read(text).unwrap_err().contains(cause), "{:?}", read(text));
    }
}

fn many_orders(count: u32) -> String {
    let rows = (0..count).map(|number| format!("order-{number:0>40},{number},1\n"));
    "id,at,cents\n".to_owned() + &String::from_iter(rows)
}

#[test]
fn crashes_lose_and_repeat_nothing() {
    let folder = TempDir::new().unwrap();
    let path = write(&folder, "orders", many_orders(9000));
    let simulation = Simulation::new(|job, world| {
        let (orders, unreadable) = job.source("orders", orders(&path), Watermarks::in_order()).split_errors();
        unreadable.discard();
        let some = orders.filter(|order| order.id.ends_with("00"));
        some.sink_exactly_once(
            "ids",
            world.file("ids", |it: &Order, line| Ok(line.write_all(it.id.as_bytes())?)),
        );
    });
    (0..20).for_each(|seed| assert_eq!(simulation.run(seed).unwrap().lines, 90));
}

#[test]
fn a_changed_file_is_refused_and_json_lines_are_written_once() {
    let (folder, text) = (TempDir::new().unwrap(), many_orders(2));
    let run = |text: &str| {
        let job = Job::new().with_checkpoints(Checkpoints::open(folder.path().join("state")).unwrap());
        let source = orders(&write(&folder, "orders", text));
        let (orders, unreadable) = job.source("orders", source, Watermarks::in_order()).split_errors();
        unreadable.discard();
        orders
            .map(|it| (it.at, "a\nb"))
            .sink_exactly_once("out", FileSink::json_lines(folder.path().join("out")));
        job.run().map(drop).map_err(|error| error.to_string())
    };
    run(&text).unwrap();
    for changed in
        [text.replace(",1\n", ",2\n"), text.replace("at,cents", "cents,at"), many_orders(1), many_orders(3)]
    {
        assert!(run(&changed).unwrap_err().contains("has changed"));
    }
    run(&text).unwrap();
    assert_eq!(std::fs::read_to_string(folder.path().join("out")).unwrap(), "[0,\"a\\nb\"]\n[1,\"a\\nb\"]\n");
}

#[test]
fn a_followed_file_goes_on_where_it_was_and_a_stray_quote_hides_nothing() {
    let folder = TempDir::new().unwrap();
    let path = write(&folder, "orders.csv", "");
    let runs: [(&str, &[&str]); 2] = [
        ("cents,id,at\n5,a,1\n6,b,", &["a 1 5"]),
        ("2\n7,\"c,3\n8,d,4\n", &["b 2 6", "line 4: it has a quote that is never closed", "d 4 8"]),
    ];
    for (added, expected) in runs {
        let job = Job::new().with_checkpoints(Checkpoints::open(folder.path().join("state")).unwrap());
        let (job, lines) = describing(job, orders(&path).follow().unwrap());
        let (running, mut found) = (job.spawn().unwrap(), Vec::new());
        std::fs::File::options().append(true).open(&path).unwrap().write_all(added.as_bytes()).unwrap();
        eventually(|| {
            found.extend(lines.take());
            found.len() >= expected.len()
        });
        running.stop_blocking().unwrap();
        assert_eq!(found, expected);
    }
}
