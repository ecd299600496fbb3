//! From when a rule opens cases. A start that is read while its end is passed over would give a false timeout.

use std::collections::BTreeMap;

use tidewatch::EventTime;
use tidewatch_kafka::Topics;

use super::{Notify, Source};
use crate::resume::Stored;
use crate::time::UtcText;
use crate::watch::{Watch, now};

/// Gives each watch its `opens_from`, and records it.
pub(super) fn settle(sources: &mut [Source], stored: &mut Stored, notify: &Notify) {
    let watches =
        || sources.iter().flat_map(|source| source.watches.iter().map(move |watch| (source, watch)));
    let mut by_rule = BTreeMap::<_, Option<EventTime>>::new();
    for (source, watch) in watches() {
        let is_alone = watches().filter(|(_, other)| other.rule_index == watch.rule_index).count() == 1;
        let ends_read_from = match stored.of(watch).is_new && watch.closes_cases() {
            false => None,
            // The job may have been further on in one partition than in another.
            true if stored.knows_source(&watch.source.name) => Some(now()),
            true => source.topics.as_ref().and_then(Topics::skips_before).filter(|_| !is_alone),
        };
        if let Some(from) = ends_read_from {
            notify(&format!(
                "{} opens no case that started before {}, since earlier ends in {} are not read.",
                watch.rule.name,
                UtcText::of(from),
                watch.source.name
            ));
        }
        let of_rule = by_rule.entry(watch.rule_index).or_default();
        *of_rule = (*of_rule).max(ends_read_from).max(stored.of(watch).opens_from);
    }
    for source in sources {
        let settled = |watch: &Watch| {
            let opens_from = by_rule[&watch.rule_index];
            stored.of(watch).opens_from = opens_from;
            Watch { opens_from, ..watch.clone() }
        };
        source.watches = source.watches.iter().map(settled).collect();
    }
}
