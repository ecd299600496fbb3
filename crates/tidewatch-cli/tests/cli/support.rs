use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;
pub use tidewatch_services::eventually;

pub const BINARY: &str = env!("CARGO_BIN_EXE_tidewatch");
pub const ORDERS: &str = include_str!("../../../../examples/orders.csv");
pub const RULE: &str = "--key order_id --time at --start type=create --end type=pay --within 30m";

/// A folder to run the binary in.
pub struct Sandbox(TempDir);

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(shlex::split(args).unwrap()).current_dir(&self.0);
        // A live job with no --state keeps it under the home folder.
        command.env("HOME", self.path(".home")).env_remove("XDG_STATE_HOME");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &str) -> Run {
        self.pipe(b"", args)
    }

    pub fn pipe(&self, stdin: &[u8], args: &str) -> Run {
        let mut child = self.command(args).spawn().unwrap();
        // It may refuse the input before it has read it all.
        _ = child.stdin.take().unwrap().write_all(stdin);
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { status: output.status.code().unwrap(), stdout, stderr }
    }
}

impl Run {
    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// `outcome key time` for each line but the rejects, sorted.
    pub fn outcomes(&self) -> Vec<String> {
        let brief =
            |line: &Value| ["outcome", "key", "time"].map(|name| line[name].as_str().unwrap()).join(" ");
        let mut outcomes: Vec<_> =
            self.lines().iter().filter(|line| line["outcome"] != "rejected").map(brief).collect();
        outcomes.sort();
        outcomes
    }

    #[track_caller]
    pub fn assert_stopped(&self, status: i32, says: &str) {
        assert!(self.stderr.contains(says), "{}", self.stderr);
        assert_eq!((self.status, self.stdout.as_str()), (status, ""));
    }
}

/// Sensors that each send once, a second apart.
pub fn many_sensors(count: u32) -> String {
    let rows = (0..count).map(|sensor| format!("s{sensor},{}\n", 1_700_000_000 + sensor));
    "id,at\n".to_owned() + &rows.collect::<String>()
}

pub const SHOP_RULE: &str = "--key id --time at --start type=create --end type=pay --remember 1h";

/// An order a second, a little out of order. Most are paid in time, some late or twice, and a few rows are bad.
pub fn shop(orders: u64) -> String {
    let mut text = String::from("id,type,at,note\n");
    for order in 0..orders {
        let (at, dice) = (1_700_000_000 + order, order.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40);
        text += &format!(
            "o{order},create,{},{dice}\n",
            if dice % 5_000 == 0 { "soon".to_owned() } else { (at + dice % 7).to_string() }
        );
        if dice % 5 > 0 {
            text += &format!("o{},pay,{at},\n", order.saturating_sub(dice % 2_000));
        }
    }
    text
}

pub fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}
