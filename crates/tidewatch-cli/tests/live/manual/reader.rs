//! Follows a page of the guide from top to bottom, as its reader would.
//!
//! | On the page | The reader |
//! |---|---|
//! | `sh` | Runs the block to its end. It must succeed, or end with status 2 if it is marked `usage` |
//! | `sh live` | Starts the block in a terminal of its own, and leaves it running |
//! | `text` | Expects exactly this on the standard output of the block before |
//! | `text part` | Expects this among all that the block before shows |
//! | `text soon` | Runs the block before again, until it shows exactly this |
//! | `text live` | Waits until the running terminals have shown exactly these new lines, in any order |
//! | "Wait until the job says `WORDS`" in the prose | Waits for those words among the notices |
//! | "Ctrl-C" in the prose | Stops all that is running, which must have shown nothing but what the page has |

use std::fs::File;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use tidewatch::EventTime;
use tidewatch_monitor::UtcText;
use tidewatch_services::free_address;

use super::page::{Block, blocks, root, with_examples};
use super::terminal::{Errors, Terminal, comes_true, shell};
use crate::broker::now_ms;
use crate::running::pause_ms;
use crate::support::Sandbox;

/// `services/run test` has done these already: it installs the programs, and starts the servers.
const SET_UP: [&str; 7] = [
    "cargo ",
    "sudo apt-get install ",
    "python3 -m venv ",
    ". .venv/bin/activate",
    "pip install ",
    "services/run up",
    "services/run down",
];
/// The ports on which the guide's own programs listen.
const PORTS: [&str; 4] = ["1884", "8080", "9000", "9100"];
/// In the guide's samples of live output, these days stand for today and tomorrow.
const SAMPLE_DAYS: [&str; 2] = ["2026-06-01", "2026-06-02"];

struct Live {
    terminal: Terminal,
    /// The file that has its standard error.
    notices: String,
    /// How much of its screen the page has accounted for.
    bytes_read: usize,
}

pub struct Reader {
    pub sandbox: Sandbox,
    page: String,
    /// The page's `export` lines so far, which hold for its later commands.
    exports: String,
    running: Vec<Live>,
    transcript: String,
}

impl Reader {
    pub fn of(name: &str) -> Self {
        let page = std::fs::read_to_string(root().join(format!("docs/guide/{name}.md"))).unwrap();
        let ports = PORTS.map(|_| free_address().split_once(':').unwrap().1.to_owned());
        let page = Regex::new(&format!(r"\b({})\b", PORTS.join("|")))
            .unwrap()
            .replace_all(&page, |port: &Captures| {
                &ports[PORTS.iter().position(|it| *it == &port[0]).unwrap()]
            });
        let (exports, running, transcript) = Default::default();
        Self { sandbox: with_examples(), page: page.into_owned(), exports, running, transcript }
    }

    /// Puts a server of the test in the place of one that the page names.
    pub fn with(mut self, written: &str, actual: &str) -> Self {
        assert!(self.page.contains(written), "the page no longer has {written}");
        self.page = self.page.replace(written, actual);
        self
    }

    /// Returns all that the commands have shown.
    pub fn follow(self) -> String {
        self.follow_and(|_| ())
    }

    /// Calls `before_stop` with the number of each Ctrl-C, from 1. There a test can wait for what no terminal shows.
    pub fn follow_and(mut self, mut before_stop: impl FnMut(usize)) -> String {
        let (blocks, mut stops) = (blocks(&self.page), 0);
        for (index, block) in blocks.iter().enumerate() {
            if block.lead.contains("Ctrl-C") && !self.running.is_empty() {
                stops += 1;
                before_stop(stops);
                self.stop_all();
            }
            if let Some((_, rest)) = block.lead.split_once("Wait until the job says `") {
                let words = rest.split_once('`').unwrap().0;
                assert!(comes_true(|| self.notices().contains(words)), "{}", self.notices());
            }
            block.save_if_file(&self.sandbox);
            match (block.language.as_str(), block.is_marked("live")) {
                ("sh", true) => self.start(block),
                ("sh", false) => {
                    let is_its_own = |next: &&Block| next.language == "text" && !next.is_marked("live");
                    self.run(block, &Vec::from_iter(blocks[index + 1..].iter().take_while(is_its_own)));
                }
                ("text", true) => self.await_live(block),
                _ => {}
            }
        }
        assert!(self.running.is_empty(), "the page leaves a program running");
        self.transcript
    }

    fn script(&mut self, block: &Block) -> String {
        let lines = block.text.lines().filter(|line| !SET_UP.iter().any(|start| line.starts_with(start)));
        let script = lines.fold(self.exports.clone(), |script, line| script + line + "\n");
        assert!(!script.contains("https://"), "this would leave the machine: {script}");
        self.exports
            .extend(block.text.lines().filter(|it| it.starts_with("export ")).flat_map(|it| [it, "\n"]));
        script
    }

    fn notices(&self) -> String {
        self.running.iter().map(|live| self.sandbox.read(&live.notices)).collect()
    }

    fn errors_to(&self, name: &str) -> Errors {
        Errors::To(File::create(self.sandbox.path(name)).unwrap())
    }

    fn run(&mut self, block: &Block, expected: &[&Block]) {
        let any_is = |mark| expected.iter().any(|it| it.is_marked(mark));
        let script = self.script(block);
        let status = Some(if block.is_marked("usage") { 2 } else { 0 });
        let shows = |screen: &str, text: &Block| {
            let [screen, shown] = [screen, &text.text].map(|it| steady_lines(it).join("\n"));
            if text.is_marked("part") { screen.contains(&shown) } else { screen == shown }
        };
        let (mut ended, mut is_right) = ((None, String::new()), false);
        comes_true(|| {
            let apart = self.errors_to(".errors");
            let errors = if any_is("part") { Errors::Shown } else { apart };
            ended = Terminal::open(&shell(&self.sandbox, &script), errors).finish();
            is_right = ended.0 == status && expected.iter().all(|text| shows(&ended.1, text));
            if !is_right && any_is("soon") {
                pause_ms(500);
                return false;
            }
            true
        });
        let (status, screen) = ended;
        assert!(
            is_right,
            "{script}ends with {status:?}, and shows\n{screen}{}",
            self.sandbox.read(".errors")
        );
        self.transcript += &screen;
    }

    fn start(&mut self, block: &Block) {
        let (script, notices) = (self.script(block), format!(".notices{}", self.running.len()));
        let mut terminal = Terminal::open(&shell(&self.sandbox, &script), self.errors_to(&notices));
        // The words of Tidewatch, of Mosquitto and of the example receiver.
        let ready = Regex::new("Watching|version .* running|Listening").unwrap();
        let is_ready = || ready.is_match(&self.sandbox.read(&notices));
        comes_true(|| terminal.has_ended() || is_ready());
        assert!(is_ready(), "{script}doesn't start:\n{}", self.sandbox.read(&notices));
        self.running.push(Live { terminal, notices, bytes_read: 0 });
    }

    fn await_live(&mut self, block: &Block) {
        let (expected, mut screens, mut news) = (live_lines(&block.text), Vec::new(), String::new());
        comes_true(|| {
            screens = Vec::from_iter(self.running.iter().map(|live| live.terminal.screen()));
            news =
                screens.iter().zip(&self.running).map(|(screen, live)| &screen[live.bytes_read..]).collect();
            news.ends_with('\n') && live_lines(&news).len() >= expected.len()
                || self.running.iter_mut().any(|live| live.terminal.has_ended())
        });
        assert!(
            live_lines(&news) == expected,
            "in place of\n{}\nit shows\n{news}{}",
            block.text,
            self.notices()
        );
        self.running.iter_mut().zip(screens).for_each(|(live, screen)| live.bytes_read = screen.len());
        self.transcript += &news;
    }

    /// The last to start is the first to stop, so that no job loses a server that it uses.
    fn stop_all(&mut self) {
        while let Some(Live { terminal, notices, bytes_read }) = self.running.pop() {
            terminal.press_ctrl_c();
            let (status, screen) = terminal.finish();
            assert_eq!(status, Some(0), "{}", self.sandbox.read(&notices));
            assert_eq!(screen[bytes_read..].trim(), "", "the page doesn't have this");
        }
    }
}

/// Sorted, and without a table's header, which a live job repeats whenever a column grows.
fn live_lines(text: &str) -> Vec<String> {
    let mut lines = steady_lines(text);
    lines.retain(|line| !line.starts_with("OUTCOME KEY "));
    lines.sort();
    lines
}

/// The lines that aren't blank, without what differs from run to run: the present time, the durations beside it, and padding.
fn steady_lines(text: &str) -> Vec<String> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r"(\d{4}-\d\d-\d\d)[ T]\d\d:\d\d:\d\d(\.\d+)?",
            r"\b[\d.]+(ms|[smhd])( [\d.]+(ms|[smh]))*\b",
            r"Done in [\d.]+ s",
        ]
        .map(|pattern| Regex::new(pattern).unwrap())
    });
    let [time, duration, done] = &*PATTERNS;
    let days = [-1, 0, 1, 2]
        .map(|days| UtcText::of(EventTime::from_unix_millis(now_ms() + days * 86_400_000)).to_string());
    let is_present = |day: &str| SAMPLE_DAYS.contains(&day) || days.iter().any(|it| it.starts_with(day));
    let steady = |line: &str| {
        let line = done.replace(line, "Done");
        let line = time
            .replace_all(&line, |it: &Captures| if is_present(&it[1]) { "NOW" } else { &it[0] }.to_owned());
        let line = if line.contains("NOW") { duration.replace_all(&line, "A WHILE") } else { line };
        Vec::from_iter(line.split_whitespace()).join(" ")
    };
    text.lines().map(steady).filter(|line| !line.is_empty()).collect()
}
