//! `tidewatch check`: tries a job file's connections, and shows how a few records would be read. It writes nothing.

use std::io::{self, Write};

use tidewatch_monitor::{Error, SourceCheck};

use crate::args::{RunArgs, StateArgs};
use crate::ending::{self, Ending, FAILED, WRONG_USAGE};
use crate::job_file::JobFile;
use crate::terminal::human;

pub fn job_file(file: &JobFile) -> Result<Ending, Error> {
    let work = file.work(&RunArgs {
        state: StateArgs { is_only_checked: true, ..StateArgs::default() },
        ..RunArgs::default()
    })?;
    let (mut problems, mut warnings, mut status) = (0, 0, 0);
    let mut fail = |message: String, its_status| {
        (problems, status) = (problems + 1, status.max(its_status));
        say(&format!("  error: {message}"));
    };
    let looks = tidewatch_monitor::check(&work.options).map_err(|error| file.locate(error))?;
    for (source, look) in work.options.sources.iter().zip(looks) {
        say(&format!("source {}", source.name));
        match look {
            Ok(samples) => {
                samples.first().inspect(|sample| say(&format!("  {}", sample.found)));
                for sample in samples {
                    show(&sample, file);
                    warnings += sample.warnings.len() as u64;
                    if sample.all_rejected {
                        fail(format!("{} can use none of these records", sample.rule), WRONG_USAGE);
                    }
                }
            }
            Err(error) => {
                let (message, status) = ending::describe(&file.locate(error));
                fail(message, status);
            }
        }
    }
    for output in &work.outputs {
        say(&format!("output {}: {}", output.name, output.target));
        match output.target.check() {
            Ok(found) => say(&format!("  {found}")),
            Err(cause) => fail(format!("{}: {cause}", file.place(&["output", &output.name, "to"])), FAILED),
        }
    }
    work.options.state.inspect(|state| say(&format!("state: {} (not opened)", state.folder.display())));
    let verdict = if problems == 0 {
        "No problem found".to_owned()
    } else {
        human::count(problems, "problem") + " found"
    };
    let warnings = if warnings == 0 {
        String::new()
    } else {
        format!("; see {} above", human::count(warnings, "warning"))
    };
    Ok((vec![format!("{verdict}{warnings}.")], status))
}

fn show(sample: &SourceCheck, file: &JobFile) {
    say(&format!("  {} reads a sample of {}", sample.rule, human::count(sample.records as u64, "record")));
    sample
        .examples
        .iter()
        .for_each(|(position, meaning)| say(&format!("    {position}: {}", file.in_its_words(meaning))));
    sample.warnings.iter().for_each(|warning| say(&format!("    warning: {}", file.in_its_words(warning))));
}

/// A reader that has left has seen enough.
fn say(line: &str) {
    _ = writeln!(io::stdout(), "{}", human::printable(line));
}
