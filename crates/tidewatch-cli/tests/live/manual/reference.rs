//! Runs the commands of the READMEs and the reference, a line at a time, and looks for what the page says that they show.
//!
//! Only addresses are replaced, by those of real servers. A live job runs until its page ends.

use std::path::Path;
use std::process::{Command, Stdio};

use regex::{Captures, Regex};
use tidewatch_services::{Kafka, Postgres, Registry, S3, free_address, unique_name};

use super::page::{blocks, pages, root, with_examples};
use super::terminal::{Errors, Terminal, shell};
use crate::running::Running;
use crate::support::Sandbox;

/// These build, test or measure the project itself.
const OF_THE_PROJECT: [&str; 4] = ["cargo ", "services/run ", "bench/", ".ci/"];
/// Pages mostly wait for their jobs to start, so this many are followed at once.
const READERS: usize = 3;

struct Servers {
    kafka: Kafka,
    postgres: Postgres,
    registry: Registry,
    s3: S3,
}

impl Servers {
    fn readdress(&self, page: &str) -> String {
        let (own, mut topics) = (unique_name("manual"), std::collections::BTreeSet::new());
        let page = Regex::new("(localhost:9092/|@topic=)([a-z]+(?:[,.][a-z]+)*)").unwrap().replace_all(
            page,
            |found: &Captures| {
                let names = Vec::from_iter(found[2].split(',').map(|topic| format!("{own}-{topic}")));
                topics.extend(names.clone());
                found[1].replace("localhost:9092", &self.kafka.address()) + &names.join(",")
            },
        );
        topics.iter().for_each(|topic| _ = crate::broker::Topic::named(&self.kafka, topic.clone(), 1, &[]));
        let page = ["host0:7000", "host1:7000", "host2:7000"]
            .iter()
            .fold(page.into_owned(), |page, host| page.replace(host, &free_address()));
        if page.contains("localhost/shop/orders") {
            self.postgres.psql(&format!(
                "CREATE TABLE {own} AS SELECT 1 AS id, 'paid' AS status, now() AS created_at, now() AS paid_at;
                 ALTER TABLE {own} REPLICA IDENTITY FULL; CREATE PUBLICATION {own} FOR TABLE {own}"
            ));
        }
        page.replace("localhost/shop/orders", &format!("localhost/shop/{own}"))
            .replace("postgres://tidewatch@localhost/shop", &self.postgres.url())
            .replace("http://localhost:8081", &self.registry.url())
            .replace("s3://my-bucket/", &self.s3.url(&format!("{own}/")))
            .replace("listen://127.0.0.1:9000", "listen://127.0.0.1:0")
            .replace("8080", free_address().split_once(':').unwrap().1)
    }

    fn shell(&self, sandbox: &Sandbox, script: &str) -> Command {
        let mut shell = shell(sandbox, script);
        shell.stdin(Stdio::piped());
        shell.env("PGPASSWORD", self.postgres.password()).env("DB_PASSWORD", self.postgres.password());
        shell.env("TIDEWATCH_CLUSTER_SECRET", "a secret for the manual");
        self.s3.configure(&mut shell);
        shell
    }
}

fn is_live(command: &str) -> bool {
    let reads_kafka = Regex::new("^tidewatch (deadline|silence) kafka://").unwrap().is_match(command);
    reads_kafka && !command.contains("--until")
        || command.contains("--follow")
        || command.contains("listen://")
        || command.starts_with("tidewatch run")
}

/// Returns how many commands it ran.
fn follow(page: &Path, servers: &Servers) -> usize {
    let blocks = blocks(&servers.readdress(&std::fs::read_to_string(page).unwrap()));
    let sandbox = with_examples();
    let varying = Regex::new(r"Done in [\d.]+ s| *\r").unwrap();
    let (mut jobs, mut ran) = (Vec::new(), 0);
    for (index, block) in blocks.iter().enumerate() {
        block.save_if_file(&sandbox);
        let shown =
            blocks.get(index + 1).filter(|next| next.language == "text").map_or("", |next| &next.text);
        let script = block.text.replace("\\\n", "");
        let commands = script
            .lines()
            .filter(|line| block.language == "sh" && !line.is_empty() && !line.starts_with('#'));
        let commands = Vec::from_iter(
            commands.filter(|line| !OF_THE_PROJECT.iter().any(|start| line.starts_with(start))),
        );
        let mut screens = String::new();
        for command in &commands {
            if is_live(command) {
                let indexes = if command.contains("$INDEX") { 0..3 } else { 0..1 };
                let start = |index| {
                    Running::spawn(
                        &sandbox,
                        servers.shell(&sandbox, &format!("INDEX={index}; exec {command}")),
                    )
                };
                let mut started = Vec::from_iter(indexes.map(start));
                started.iter_mut().for_each(|job| job.await_notice("Watching"));
                // For its first checkpoint.
                crate::running::pause_ms(2_000);
                jobs.extend(started);
            } else {
                let (status, screen) =
                    Terminal::open(&servers.shell(&sandbox, command), Errors::Shown).finish();
                let expected = if shown.contains("No rule was given") { 2 } else { 0 };
                assert_eq!(status, Some(expected), "{}: {command}\n{screen}", page.display());
                screens += &screen;
            }
        }
        let [shown, screens] = [shown, &screens].map(|text| varying.replace_all(text, "").into_owned());
        assert!(
            commands.is_empty() || screens.contains(&shown),
            "{}: {commands:?} shows\n{screens}",
            page.display()
        );
        ran += commands.len();
    }
    // All at once, since a cluster's last processes would wait for the first.
    jobs.iter().for_each(|job| job.signal(rustix::process::Signal::TERM));
    jobs.iter_mut()
        .for_each(|job| assert_eq!(job.await_status(), 0, "{}: {}", page.display(), job.notices()));
    ran
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn every_command_runs_and_shows_what_its_page_says() {
    let servers = Servers {
        kafka: Kafka::shared(),
        postgres: Postgres::shared(),
        registry: Registry::private(),
        s3: S3::private(),
    };
    let mut pages = pages();
    pages.retain(|page| !page.starts_with(root().join("docs/guide")));
    let unread = std::sync::Mutex::new(pages);
    let read = || {
        std::iter::from_fn(|| unread.lock().unwrap().pop()).map(|page| follow(&page, &servers)).sum::<usize>()
    };
    let commands: usize = std::thread::scope(|scope| {
        [(); READERS].map(|()| scope.spawn(read)).map(|reader| reader.join().unwrap()).iter().sum()
    });
    assert!(commands > 30);
}
