//! Reads the `--expect` list: once before a job starts and, for a live one, again whenever the file changes.
//!
//! The list is read as an input is, so it may have any format that has named fields.
//!
//! May import: `error`, `spec`, `watch`, `input`, `decode`.

mod read;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use tidewatch::observe::count_in_words;
use tidewatch::{Notice, Notifier};

use self::read::ListReader;
use crate::error::{Error, Result};
use crate::watch::{ExpectedKeys, Watch};

/// How often a live job looks at the file. It reads a version only once that has stayed the same for this long, since a list
/// that is half written would take keys off.
const POLL_EVERY: Duration = Duration::from_secs(1);

/// One rule's list, as it was first read.
pub(crate) struct ListFile {
    reader: ListReader,
    keys: Weak<ExpectedKeys>,
    version: Option<Version>,
}

/// What tells one version of a file from the next: its inode, its size and when it was changed.
type Version = (u64, u64, Option<SystemTime>);

fn version(path: &Path) -> Option<Version> {
    path.metadata().ok().filter(|it| it.is_file()).map(|it| (it.ino(), it.len(), it.modified().ok()))
}

/// Fills the expected keys of each rule that has a list.
pub(crate) fn load(watches: &[Watch]) -> Result<Vec<ListFile>> {
    let mut files = Vec::new();
    for watch in watches.chunk_by(|a, b| a.rule_index == b.rule_index).map(|of_rule| &of_rule[0]) {
        let path: Option<&PathBuf> = watch.rule.rule.as_silence().and_then(|rule| rule.expect.as_ref());
        let Some((path, keys)) = path.zip(watch.config.expected.as_ref()) else { continue };
        let (reader, version) = (ListReader::new(path, watch)?, version(path));
        keys.replace(
            reader.read().map_err(|why| Error::Usage(why).about(&watch.rule.name, "").at("--expect"))?,
        );
        files.push(ListFile { reader, keys: Arc::downgrade(keys), version });
    }
    Ok(files)
}

impl ListFile {
    /// Keeps the keys up to date on a thread of its own, for as long as the job uses them.
    pub(crate) fn follow(mut self, notify: Notifier) -> Result<()> {
        let name = self.reader.path.display().to_string();
        let mut seen = self.version;
        let follow = move || {
            while let Some(keys) = self.keys.upgrade() {
                let current = version(&self.reader.path);
                let has_settled = std::mem::replace(&mut seen, current) == current;
                if has_settled && current != self.version {
                    self.version = current;
                    self.reload(&keys, &notify);
                }
                drop(keys);
                std::thread::sleep(POLL_EVERY);
            }
        };
        let thread = std::thread::Builder::new().name("expected keys".to_owned()).spawn(follow);
        thread.map(drop).map_err(|error| Error::input(name, error))
    }

    fn reload(&mut self, keys: &ExpectedKeys, notify: &Notifier) {
        match self.reader.read() {
            // It was written to while it was read, and will be read again.
            _ if version(&self.reader.path) != self.version => {}
            Ok(list) => {
                let count = count_in_words(list.rows.len() as u64, "key");
                keys.replace(list);
                notify.send(Notice::info(format!(
                    "{} has changed, and now lists {count}.",
                    self.reader.path.display()
                )));
            }
            Err(why) => notify.send(format!("{why}. The job goes on with the list as it was.")),
        }
    }
}
