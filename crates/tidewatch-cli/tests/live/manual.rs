//! Runs the commands of the README and the manual, page by page, and compares what they show with what the page shows.
//!
//! Only addresses are replaced, by those of real servers. A live job runs until its page ends.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::{Captures, Regex};
use tidewatch_services::{Kafka, Postgres, Registry, S3, free_address, unique_name};

use crate::running::Running;
use crate::support::{BINARY, Sandbox};

/// These build, test or measure the project itself.
const OF_THE_PROJECT: [&str; 4] = ["cargo ", "services/run ", "bench/", ".ci/"];

struct Block {
    language: String,
    text: String,
}

fn blocks(page: &str) -> Vec<Block> {
    let fenced = page.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    fenced
        .map(|(language, text)| Block { language: language.into(), text: text.replace("\\\n", "") })
        .collect()
}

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
        let path =
            format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell.args(["-o", "pipefail", "-c", script]).current_dir(sandbox.path("")).stdin(Stdio::piped());
        shell
            .env("PATH", path)
            .env("HOME", sandbox.path(".home"))
            .env_remove("XDG_STATE_HOME")
            .env("NO_COLOR", "1");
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

/// Its exit status, and what a terminal shows.
fn on_a_terminal(shell: &Command) -> (Option<i32>, String) {
    let (mut pty, pts) = pty_process::blocking::open().unwrap();
    pty.resize(pty_process::Size::new(24, 120)).unwrap();
    let command = pty_process::blocking::Command::new("timeout")
        .args(["--foreground", "120", "bash"])
        .args(shell.get_args());
    let command = shell.get_envs().fold(
        command.current_dir(shell.get_current_dir().unwrap()),
        |command, (name, value)| match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        },
    );
    let (mut child, mut screen) = (command.spawn(pts).unwrap(), Vec::new());
    // Linux reports the terminal's closing as an error.
    _ = pty.read_to_end(&mut screen);
    (child.wait().unwrap().code(), String::from_utf8(screen).unwrap())
}

/// Returns how many commands it ran.
fn follow(page: &Path, servers: &Servers, root: &Path) -> usize {
    let blocks = blocks(&servers.readdress(&std::fs::read_to_string(page).unwrap()));
    let examples = std::fs::read_dir(root.join("examples")).unwrap().map(Result::unwrap);
    let sandbox = examples.fold(Sandbox::new(), |sandbox, file| {
        sandbox.with(&format!("examples/{}", file.file_name().display()), std::fs::read(file.path()).unwrap())
    });
    let varying = Regex::new(r"Done in [\d.]+ s| *\r").unwrap();
    let (mut jobs, mut ran) = (Vec::new(), 0);
    for (index, block) in blocks.iter().enumerate() {
        if let Some(name) = block
            .text
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("# "))
            .filter(|_| block.language == "toml")
        {
            std::fs::write(sandbox.path(name), &block.text).unwrap();
        }
        let shown =
            blocks.get(index + 1).filter(|next| next.language == "text").map_or("", |next| &next.text);
        let commands = block
            .text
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
                let (status, screen) = on_a_terminal(&servers.shell(&sandbox, command));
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

/// Those at the root, and all under `docs`.
fn pages(root: &Path) -> Vec<PathBuf> {
    let (mut folders, mut pages) = (vec![root.to_owned()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()) {
            if path.is_dir() && path.starts_with(root.join("docs")) {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "md") {
                pages.push(path);
            }
        }
    }
    pages
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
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
    assert!(pages(&root()).iter().map(|page| follow(page, &servers, &root())).sum::<usize>() > 30);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (link, mut checked) = (Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap(), 0);
    for page in pages(&root()) {
        for (_, [file, anchor]) in
            link.captures_iter(&std::fs::read_to_string(&page).unwrap()).map(|it| it.extract())
        {
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let as_anchor = |heading: &str| {
                let kept = heading
                    .trim_start_matches('#')
                    .trim()
                    .chars()
                    .filter(|it| it.is_alphanumeric() || " -_".contains(*it));
                kept.collect::<String>().to_lowercase().replace(' ', "-")
            };
            let has_heading = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|it| it.starts_with('#') && as_anchor(it) == anchor)
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_heading()),
                "{}: {file}#{anchor}",
                page.display()
            );
            checked += 1;
        }
    }
    assert!(checked > 100);
}
