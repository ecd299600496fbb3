//! A rule that starts its cases at the completions of another, as `start = { after = "unpaid" }` says.

use std::sync::Arc;

use tidewatch::EventTime;
use tidewatch_formats::{Field, Revision};

use super::{ExtractConfig, Formats, Selection, Watch};
use crate::error::Result;
use crate::event::Kind;
use crate::spec::{JobSpec, SourceOptions};

/// How one rule reads the `completed` lines of another.
#[derive(Clone)]
pub(crate) struct Step {
    /// The earlier rule's index and name.
    pub(crate) after: (usize, String),
    pub(crate) config: ExtractConfig,
    /// As for a [`Watch`].
    pub(crate) opens_from: Option<EventTime>,
}

impl Step {
    /// The steps that lead to a rule. `watches` are all the job's, with what has been learnt of their inputs.
    pub(crate) fn all_before(rule_index: usize, spec: &JobSpec, watches: &[&Watch]) -> Result<Vec<Self>> {
        let Some(own) = watches.iter().find(|watch| watch.rule_index == rule_index) else {
            return Ok(Vec::new());
        };
        let step = |(after, selection): (usize, Selection)| {
            // The records are those that began the first step, so their times are spelled as that source's are.
            let earlier = [spec.all_rules_before(after), vec![after]].concat();
            let origin = watches
                .iter()
                .find(|it| earlier.contains(&it.rule_index) && it.has(|kind| kind == Kind::Start));
            let config = ExtractConfig {
                formats: Arc::new(Formats::new(selection, None, Revision::Second)?),
                times: origin.unwrap_or(own).config.times.clone(),
                until: None,
                ..own.config.clone()
            };
            Ok(Self { after: (after, spec.rules[after].name.clone()), config, opens_from: own.opens_from })
        };
        selections(rule_index, spec)?.into_iter().map(step).collect()
    }
}

/// Each with the index of its earlier rule.
fn selections(rule_index: usize, spec: &JobSpec) -> Result<Vec<(usize, Selection)>> {
    let (options, mut selections) = (&spec.rules[rule_index], Vec::new());
    let Some(rule) = options.rule.as_deadline() else { return Ok(selections) };
    for trigger in &rule.start {
        if let Some(after) = spec.rules.iter().position(|it| Some(&it.name) == trigger.after.as_ref()) {
            selections.push((
                after,
                Selection::of_step(rule, trigger).map_err(|error| error.about(&options.name, ""))?,
            ));
        }
    }
    Ok(selections)
}

/// The fields that later rules read from the start records that a rule has in `source`.
pub(super) fn fields_passed_on(
    rule_index: usize,
    source: &SourceOptions,
    spec: &JobSpec,
) -> Result<Vec<Field>> {
    let mut fields = Vec::new();
    if spec.rules[rule_index]
        .rule
        .as_deadline()
        .is_some_and(|rule| rule.has_in(&source.name, |it| it == Kind::Start))
    {
        for later in (0..spec.rules.len()).filter(|&later| spec.all_rules_before(later).contains(&rule_index))
        {
            for (_, it) in selections(later, spec)? {
                let is_needed = |id: &usize| {
                    it.fields[*id].inputs.is_none()
                        && !it.is_beside_record(*id)
                        && !it.with_fallback.contains(id)
                };
                let of_later_step = |id: usize| Field {
                    option: match it.fields[id].option {
                        "--due" => "a later step's --due",
                        "--amount" => "a later step's --amount",
                        _ => "a later step's --start",
                    },
                    ..it.fields[id].clone()
                };
                fields.extend((0..it.fields.len()).filter(is_needed).map(of_later_step));
            }
        }
    }
    Ok(fields)
}
