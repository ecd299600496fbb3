//! An explanation as lines of text.

use std::fmt::{self, Formatter};

use super::answer::{Explanation, Finding};
use crate::codec::Json;
use crate::metrics::view::CollectionView;
use crate::util::display::{count_in_words, shortened};

/// The most characters shown of a value. The [`Explanation`] itself has all of it.
const LONGEST: usize = 2_000;

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.answer.sentence)?;
        self.troubles.iter().try_for_each(|trouble| writeln!(f, "{}", trouble.sentence))?;
        if !self.other_keys.is_empty() {
            writeln!(f, "The job's keys look like these: {:?}", self.other_keys)?;
        }
        self.findings.iter().try_for_each(|finding| write_finding(f, finding, &self.answer.sentence))?;
        if !self.findings.is_empty() {
            self.timeouts.iter().try_for_each(|note| writeln!(f, "\nAt {}: {}", note.at, note.text))?;
        }
        if self.rejected > 0 {
            let is_own =
                self.rejects.first().is_some_and(|note| note.key.as_deref() == Some(self.key.trim()));
            let whose = if is_own { "The first here is this key's" } else { "This key's may be among them" };
            let records = match self.several_have_rejected {
                true => "records in several of its steps".to_owned(),
                false => count_in_words(self.rejected, "record"),
            };
            writeln!(f, "\nThe job has rejected {records}. {whose}:")?;
            self.rejects.iter().try_for_each(|note| writeln!(f, "  {}", note.text))?;
        }
        match self.checkpoint {
            Some((number, Some(taken))) => writeln!(f, "\nRead from checkpoint {number}, taken at {taken}."),
            Some((number, None)) => writeln!(f, "\nRead from checkpoint {number}."),
            None => Ok(()),
        }
    }
}

fn write_finding(f: &mut Formatter<'_>, finding: &Finding, answer: &str) -> fmt::Result {
    writeln!(f, "\nIn `{}`:", finding.operator)?;
    if let Some(meaning) = finding.meaning.as_ref().filter(|meaning| !answer.contains(*meaning)) {
        writeln!(f, "  {meaning}")?;
    }
    if let Some(stored) = &finding.stored {
        if let Some(state) = &stored.state {
            writeln!(f, "  State: {}", shortened(state.to_string(), LONGEST))?;
        }
        stored.collections.iter().try_for_each(|collection| write_collection(f, collection))?;
        if stored.timers.len() > finding.timers.len() {
            let timers = count_in_words(stored.timers.len() as u64, "timer");
            writeln!(f, "  It has {timers}. These are the first:")?;
        }
    }
    let timers = finding.timers.iter().map(|wait| (&wait.label, &wait.reason));
    for (label, reason) in timers.chain(finding.held.iter().map(|wait| (&wait.label, &wait.reason))) {
        writeln!(f, "  {}", shortened(label.clone(), LONGEST))?;
        if !answer.contains(&reason.sentence) {
            writeln!(f, "    {}", reason.sentence)?;
        }
    }
    Ok(())
}

fn write_collection(f: &mut Formatter<'_>, collection: &CollectionView) -> fmt::Result {
    let CollectionView { name, kind, window, len, expires, items } = collection;
    let window = window.map(|window| format!(" of window {window}")).unwrap_or_default();
    let (life, more) =
        (if *expires { ", with a TTL" } else { "" }, if *len > items.len() as u64 { ", …" } else { "" });
    let items = shortened(Vec::from_iter(items.iter().map(Json::to_string)).join(", "), LONGEST);
    writeln!(f, "  `{name}`{window}, a {kind} of {}{life}: {items}{more}", count_in_words(*len, "item"))
}
