//! Assigns files to partitions. Each partition has its own event-time clock, so time waits when one writer stalls.
//!
//! Each named file is a partition, and so is each [series] in a named folder. A file is assigned by its live path, so
//! it keeps its partition when it is rotated. A series whose files grow at the same time has several writers, and is
//! divided.
//!
//! May import: `file`.

mod series;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::ProcessingTime;

use self::series::{Divisions, PathTokens, Series};
use crate::file::{FileStat, names};

/// Bounded, because every partition is polled and is in every checkpoint. Further series share one partition.
const MAX_PARTITIONS: usize = 100;
const OVERFLOW_NAME: &str = "other files";
/// Two files that both grow for this long have different writers. One writer's files overlap only at a rotation.
pub(crate) const OVERLAP: Duration = Duration::from_secs(5);
const WRITERS_COMPARED: usize = 16;

/// The checkpointed part of [`Partitions`].
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredSeries {
    /// The partitions' names, by the keys of their series.
    partitions: BTreeMap<String, String>,
    divisions: Divisions,
}

/// A file that has been seen to grow, with the first and the last time that it did.
struct Writer {
    live_path: PathBuf,
    grew: [ProcessingTime; 2],
}

/// A source's partitions, and the mapping from live paths to them. A partition's number is its index in `names`.
#[derive(Default)]
pub(crate) struct Partitions {
    pub(crate) names: Vec<String>,
    /// The named paths as the user spelt them, by their absolute paths. Empty if over [`MAX_PARTITIONS`].
    given: HashMap<PathBuf, PathBuf>,
    of_file: HashMap<PathBuf, usize>,
    of_series: BTreeMap<String, usize>,
    divisions: Divisions,
    /// Whether the only partition is a placeholder with no files, which the first series will take.
    has_placeholder: bool,
    /// Each series' growing files, by its key. The one that grew most recently is last.
    writers: HashMap<String, Vec<Writer>>,
    /// The series that have several writers but can't be divided, and of which the user has had a notice.
    shared: HashSet<String>,
}

impl Partitions {
    /// Makes partitions for the named files, and for each `stored` series that still has a file among `live_paths`.
    pub(crate) fn new<'a>(
        roots: &[PathBuf],
        stored: StoredSeries,
        live_paths: impl Iterator<Item = &'a Path>,
    ) -> Self {
        let mut partitions = Self { divisions: stored.divisions, ..Self::default() };
        if roots.len() <= MAX_PARTITIONS {
            partitions.add_named(roots);
        }
        let keys = HashSet::<_>::from_iter(live_paths.map(|live_path| partitions.key_of(live_path)));
        for (key, name) in stored.partitions.into_iter().filter(|(key, _)| keys.contains(key)) {
            let partition = partitions.named(name);
            partitions.of_series.insert(key, partition);
        }
        partitions
    }

    /// Gives each named file a partition. Two paths to one file share it, and so do `app.log` and `app.log.1`.
    fn add_named(&mut self, roots: &[PathBuf]) {
        self.given = roots.iter().rev().map(|root| (names::absolute(root), root.clone())).collect();
        let mut by_id = HashMap::new();
        for root in roots.iter().filter(|root| !root.is_dir()) {
            let live_path = names::absolute(root);
            let live = names::rotated_from(&live_path).find_map(|live| self.given.get(&live)).unwrap_or(root);
            let name = live.display().to_string();
            let name = match live.metadata() {
                Ok(metadata) => by_id.entry(FileStat::of(&metadata).id).or_insert(name).clone(),
                Err(_) => name,
            };
            let partition = self.named(name);
            self.of_file.insert(live_path, partition);
        }
    }

    /// Adds a partition with no files, because a source needs at least one even while its folders are empty.
    pub(crate) fn add_placeholder(&mut self, root: &Path) {
        self.named(root.display().to_string());
        self.has_placeholder = true;
    }

    pub(crate) fn store(&self) -> StoredSeries {
        let partitions = self.of_series.iter().map(|(key, &it)| (key.clone(), self.names[it].clone()));
        StoredSeries { partitions: partitions.collect(), divisions: self.divisions.clone() }
    }

    /// The key of a file's series, or the path of a named file. One writer's consecutive files have the same key.
    pub(crate) fn key_of(&self, live_path: &Path) -> String {
        match self.of_file.contains_key(live_path) {
            true => live_path.display().to_string(),
            false => self.series_of(live_path).2.key,
        }
    }

    pub(crate) fn find(&self, live_path: &Path) -> Option<usize> {
        self.of_file.get(live_path).or_else(|| self.of_series.get(&self.key_of(live_path))).copied()
    }

    pub(crate) fn find_or_add(&mut self, live_path: &Path, notices: &mut Vec<String>) -> usize {
        if let Some(partition) = self.find(live_path) {
            return partition;
        }
        let (folder, name, series) = self.series_of(live_path);
        if self.names.len() >= MAX_PARTITIONS {
            if !self.names.iter().any(|name| name == OVERFLOW_NAME) {
                notices.push(format!(
                    "more than {MAX_PARTITIONS} series of files are followed, so {} and all further ones share a clock. If one \
                     of their writers stalls, time doesn't wait for it",
                    live_path.display()
                ));
            }
            return self.named(OVERFLOW_NAME.to_owned());
        }
        let name = folder.join(name.pattern(&series)).display().to_string();
        let partition = if std::mem::take(&mut self.has_placeholder) { 0 } else { self.named(name) };
        *self.of_series.entry(series.key).or_insert(partition)
    }

    /// Notes that a file has grown. Its series is divided if another grows alongside, like `host1.log` and `host2.log`.
    pub(crate) fn note_growth(&mut self, live_path: &Path, now: ProcessingTime, notices: &mut Vec<String>) {
        if self.of_file.contains_key(live_path) {
            return;
        }
        let (_, name, Series { key, .. }) = self.series_of(live_path);
        let Some(&partition) = self.of_series.get(&key) else { return };
        let writers = self.writers.entry(key.clone()).or_default();
        let known = writers.iter().position(|writer| writer.live_path == live_path);
        let since = known.map_or(now, |index| writers.remove(index).grew[0]);
        let other = writers.iter().find(|other| other.grew[1].since(other.grew[0].max(since)) >= OVERLAP);
        let other = other.map(|other| other.live_path.clone());
        if writers.len() < WRITERS_COMPARED || since < now {
            writers.push(Writer { live_path: live_path.to_owned(), grew: [since, now] });
        } else if let Some(still) = writers.iter_mut().find(|it| now.since(it.grew[1]) > OVERLAP) {
            *still = Writer { live_path: live_path.to_owned(), grew: [now, now] };
        }
        let Some(other) = other else { return };
        if let Some(index) = name.first_difference(&self.series_of(&other).1) {
            self.divisions.insert(key.clone(), index);
            self.writers.remove(&key);
            // This writer keeps the old partition, which would seem stalled if all its writers moved to new ones.
            self.of_series.remove(&key);
            let (folder, name, series) = self.series_of(live_path);
            let name = folder.join(name.pattern(&series)).display().to_string();
            if !self.names.contains(&name) {
                self.names[partition] = name;
            }
            self.of_series.insert(series.key, partition);
        } else if self.shared.insert(key) {
            notices.push(format!(
                "{} and {} are written side by side, and share a clock because their names don't tell their writers apart. If \
                 one stalls, time doesn't wait for it. Give each writer a folder or a word of its own",
                other.display(),
                live_path.display()
            ));
        }
    }

    /// The named folder that holds `live_path`, as the user spelt it, and the tokens and series of the path in it.
    fn series_of(&self, live_path: &Path) -> (PathBuf, PathTokens, Series) {
        let within =
            |folder: &Path| Some((self.given.get_key_value(folder)?, live_path.strip_prefix(folder).ok()?));
        let (scope, folder, path) = match live_path.ancestors().find_map(within) {
            Some(((scope, given), path)) => (scope.components().collect(), given.clone(), path),
            None => (PathBuf::new(), PathBuf::new(), live_path),
        };
        let name = PathTokens::of(path);
        let series = name.series(&format!("{}:", scope.display()), &self.divisions);
        (folder, name, series)
    }

    fn named(&mut self, name: String) -> usize {
        self.names.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.names.push(name);
            self.names.len() - 1
        })
    }
}
