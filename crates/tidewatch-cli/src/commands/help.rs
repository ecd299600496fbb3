//! The examples and the glossary at the end of each `--help`.

macro_rules! terms {
    () => {
        "
A FIELD is a header name, a column number from 1, or a dotted path into JSON.
In Kafka, @key and @topic are fields too.
A CONDITION is FIELD=VALUE, FIELD=A|B or FIELD~REGEX.
Either may be SQL in parentheses: \"(type = 'create' and amount > 100)\".
A DURATION has a unit: 500ms, 30s, 30m, 1h30m, 1.5h, 7d.

Exit status: 0 done; 1 failed; 2 wrong usage, or options that don't fit the input;
3 done, but records were rejected or lines refused; 130 stopped by a signal."
    };
}

pub const EXAMPLES: &str = "Examples:
  What a file holds, and a command that fits it:
    tidewatch deadline orders.csv

  Orders that were not paid within 30 minutes:
    tidewatch deadline orders.csv --key order_id --time at --start type=create --end type=pay --within 30m

  Sensors that sent nothing for more than 5 minutes:
    tidewatch silence readings.jsonl --key sensor --time at --within 5m

  Unpaid orders as they fall due, from one Kafka topic to another:
    tidewatch deadline kafka://localhost:9092/orders --key order_id --start type=create --end type=pay \\
      --within 30m --only timed_out --output kafka://localhost:9092/unpaid";

pub const DEADLINE_EXAMPLES: &str = concat!(
    r#"Examples:
  What a file holds, and a command that fits it:
    tidewatch deadline orders.csv

  Orders that were not paid within 30 minutes:
    tidewatch deadline orders.csv --key order_id --time at --start type=create --end type=pay --within 30m

  A table with one row for each order, against its own promised date:
    tidewatch deadline export.csv --key id --start-time ordered --end-time delivered --due promised

  Tickets not solved in 8 working hours, leaving out waits for the customer:
    tidewatch deadline tickets.csv --key tenant,ticket --time at --start what=open --end what=solve \
      --pause what=hold --resume what=reply --within 8h --hours 'Mon-Fri 09:00-17:00' --warn 1h

  Jobs in a text log that ran for over a minute:
    tidewatch deadline app.log --pattern '^(?P<at>\S+ \S+) job (?P<job>\d+) (?P<what>\w+)' \
      --key job --time at --start what=started --end 'what=done|failed' --within 1m --only timed_out
"#,
    terms!()
);

pub const SILENCE_EXAMPLES: &str = concat!(
    "Examples:
  Sensors that sent nothing for more than 5 minutes:
    tidewatch silence readings.jsonl --key sensor --time at --within 5m

  Hours with no successful backup, up to this moment:
    tidewatch silence backups.csv --time finished --where status=ok --within 1h --until now

  Devices of a list that have never sent or have stopped, with a reminder each day:
    tidewatch silence readings.jsonl --key sensor --time at --within 5m --expect sensors.csv --remind 1d
",
    terms!()
);

pub const ESTIMATE_EXAMPLE: &str = "Give the job's own command, with a sample as its input:
    tidewatch estimate deadline sample.jsonl --key order_id --time at --start type=create --end type=pay \\
      --within 30m --remember 1h --rate 90000";

pub const COMPLETIONS_EXAMPLES: &str = "Examples:
    tidewatch completions bash > ~/.local/share/bash-completion/completions/tidewatch
    tidewatch completions zsh > ~/.zfunc/_tidewatch    # a folder in $fpath
    tidewatch completions fish > ~/.config/fish/completions/tidewatch.fish";

pub const JOB_EXAMPLE: &str = concat!("An example:\n\n", include_str!("../job_file/example.toml"));
