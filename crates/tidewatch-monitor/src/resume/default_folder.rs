//! Finds the state folder of a live command that names none.
//!
//! A folder is named after the options of its job's first run. A command whose conditions have been edited has to find
//! that folder, or it would send every old alert again. But a second job over the same input must get its own.

use std::path::{Path, PathBuf};

use tidewatch::Notifier;
use tidewatch::checkpoint::SavedState;
use tidewatch_formats::text::Caseless;

use super::StoredJob;
use super::identity::{Conditions, Identity, fingerprint};
use crate::error::{Error, Result};
use crate::watch::Watch;

/// The state of a job whose options differ from the command's in their conditions at most.
struct Candidate {
    folder: PathBuf,
    conditions: Conditions,
}

/// The folder under `home` for a command's `watch`. `more` is the rest of what its fingerprint covers. Unless
/// `may_be_edited`, the state of a job with other conditions is left alone.
pub(crate) fn default_folder(
    home: &Path,
    watch: &Watch,
    more: &str,
    may_be_edited: bool,
    notify: &Notifier,
) -> Result<PathBuf> {
    let own = home.join(fingerprint(std::slice::from_ref(watch), more));
    let conditions = Identity::of(watch).conditions();
    let folders = std::fs::read_dir(home).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut candidates = Vec::from_iter(folders.filter_map(|folder| Candidate::read(folder, watch, more)));
    candidates.sort_by(|a, b| a.folder.cmp(&b.folder));
    if let Some(same) = candidates.iter().find(|it| it.conditions == conditions) {
        return Ok(same.folder.clone());
    }
    // A state that can't be read is reported when it is opened, and must not be passed over for another job's.
    if SavedState::exists_at(&own) || !may_be_edited {
        return Ok(own);
    }
    let is_edit =
        |it: &&Candidate| are_related(&it.conditions, &conditions) && !SavedState::is_in_use(&it.folder);
    match Vec::from_iter(candidates.iter().filter(is_edit))[..] {
        [] => {
            for other in &candidates {
                let (other, own) = (other.describe(), own.display());
                notify.send(format!(
                    "Another job has the same input and output: {other}. This is a separate one. To go on from that job instead, \
                     stop both, remove {own}, and give its folder as --state."
                ));
            }
            Ok(own)
        }
        [edited] => {
            notify.send(format!(
                "This command is taken for an edit of the stopped job {}. A second job beside that one needs its own --state.",
                edited.describe()
            ));
            Ok(edited.folder.clone())
        }
        ref several => Err(Error::Usage(format!(
            "this command could be an edit of any of these stopped jobs: {}. Give --state with the folder of the one to go \
             on from, or with a new folder for a separate job",
            Vec::from_iter(several.iter().map(|it| it.describe())).join("; ")
        ))),
    }
}

impl Candidate {
    fn read(folder: PathBuf, watch: &Watch, more: &str) -> Option<Self> {
        let recorded = SavedState::attachment_in::<StoredJob>(&folder).ok()?.watches.remove("")?;
        let conditions = recorded.identity.conditions();
        let first_conditions = recorded.first_conditions.or_else(|| Some(conditions.clone()));
        let name = fingerprint(&[Watch { first_conditions, ..watch.clone() }], more);
        folder.ends_with(name).then_some(Self { folder, conditions })
    }

    fn describe(&self) -> String {
        let conditions =
            self.conditions.iter().rev().map(|(option, condition)| format!("{option} `{condition}` "));
        format!("{}in {}", String::from_iter(conditions), self.folder.display())
    }
}

/// Whether one rule may be an edit of the other. If their starts share no value, and nor do their ends, they watch
/// different cases.
fn are_related(ours: &Conditions, theirs: &Conditions) -> bool {
    ["--start", "--end"].into_iter().any(|option| match (ours.get(option), theirs.get(option)) {
        (Some(ours), Some(theirs)) => share_a_value(ours, theirs),
        (ours, theirs) => ours == theirs,
    })
}

/// Whether two conditions accept a common value, as `type=pay` and `type=pay|voucher` do.
fn share_a_value(ours: &str, theirs: &str) -> bool {
    let [ours, theirs] = [ours, theirs]
        .map(|condition| condition.split_once(['=', '~']).map_or(condition, |it| it.1).split('|'));
    ours.map(Caseless::new).any(|value| theirs.clone().any(|other| value.matches(other)))
}
