//! What a monitor records with its checkpoints, so that it resumes only as the same job on the same input.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::EventTime;

use crate::error::{Error, Result};
use crate::input::Origin;
use crate::options::{Options, Rule};
use crate::survey::Catalog;
use crate::text::quote;

/// Of this record, of the source's positions and of the rules' state.
const FORMAT_VERSION: u32 = 1;
const ADVICE: &str = "or start afresh with another --state and --output";

/// The options of a run, as far as its checkpoints depend on them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// Those that may not change, by name.
    fixed: BTreeMap<String, String>,
    within: Option<Duration>,
    remember: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Recorded {
    version: u32,
    identity: Identity,
    inputs: Vec<RecordedInput>,
    /// These are as the first run found them, so that a later one decides alike.
    pub(crate) wall_clock: EventTime,
    pub(crate) until: Option<EventTime>,
    pub(crate) partitions: usize,
}

#[derive(Serialize, Deserialize)]
struct RecordedInput {
    name: String,
    full_name: String,
    size: Option<u64>,
    fingerprint: u64,
}

/// Read first, because the rest of a newer record may not be readable.
#[derive(Deserialize)]
pub(crate) struct Version {
    version: u32,
}

impl Version {
    pub(crate) fn check(&self) -> Result<()> {
        match self.version {
            ..=FORMAT_VERSION => Ok(()),
            newer => {
                Err(Error::Usage(format!("the state has format {newer}, from a newer version of Tidewatch")))
            }
        }
    }
}

impl Identity {
    pub(crate) fn of(options: &Options) -> Self {
        let mut fixed = BTreeMap::new();
        let mut note =
            |name: &str, value: Option<String>| fixed.extend(value.map(|value| (name.to_owned(), value)));
        let (monitor, within, remember) = match &options.rule {
            Rule::Deadline(rule) => {
                for (name, trigger) in
                    [("--start", &rule.start), ("--end", &rule.end), ("--cancel", &rule.cancel)]
                {
                    note(name, trigger.condition.as_ref().map(ToString::to_string));
                    note(&format!("{name}-time"), trigger.time.clone());
                }
                note("--due", rule.due.clone());
                note("--repeat", rule.repeat.then(|| "given".to_owned()));
                ("deadline", rule.within, rule.remember)
            }
            Rule::Silence(rule) => {
                note("--where", rule.condition.as_ref().map(ToString::to_string));
                ("silence", Some(rule.within), rule.remember)
            }
        };
        note("the monitor", Some(monitor.to_owned()));
        note("the output", options.state.as_ref().map(|state| state.output_kind.to_owned()));
        note("--keep", options.keep.as_ref().map(|fields| fields.join(",")));
        note(
            "--only",
            options.only.as_ref().map(|only| Vec::from_iter(only.iter().map(|it| it.name())).join(",")),
        );
        let Options { key, time, until, pattern, time_zone, time_format, encoding, .. } = options;
        let names = ["--key", "--time", "--until", "--pattern", "--time-zone", "--time-format", "--encoding"];
        for (name, value) in
            names.into_iter().zip([key, time, until, pattern, time_zone, time_format, encoding])
        {
            note(name, value.clone());
        }
        Self { fixed, within, remember }
    }
}

impl Recorded {
    pub(crate) fn new(
        identity: Identity,
        catalog: &Catalog,
        wall_clock: EventTime,
        until: Option<EventTime>,
        partitions: usize,
    ) -> Self {
        let inputs = catalog.inputs.iter().zip(catalog.fingerprints()).map(|(input, fingerprint)| {
            let origin = &input.origin;
            RecordedInput {
                name: origin.name.to_string(),
                full_name: origin.full_name(),
                size: origin.size,
                fingerprint,
            }
        });
        Self { version: FORMAT_VERSION, identity, inputs: inputs.collect(), wall_clock, until, partitions }
    }

    /// Refuses changed options, and adds to `notices` those that may change and have.
    pub(crate) fn check_options(&self, now: &Identity, notices: &mut Vec<String>) -> Result<()> {
        let then = &self.identity;
        // The last by name, so that a changed monitor is named and not the options that come with it.
        let changed = then
            .fixed
            .keys()
            .chain(now.fixed.keys())
            .filter(|name| then.fixed.get(*name) != now.fixed.get(*name))
            .max();
        if let Some(name) = changed {
            let [was, is] =
                [then, now].map(|it| it.fixed.get(name).map_or("not given".to_owned(), |value| quote(value)));
            return Err(Error::Usage(format!(
                "{name} is {is}, but was {was} when the state was made. Change it back, {ADVICE}"
            )));
        }
        if then.within != now.within {
            notices.push(
                "--within has changed. It applies from now on; what is open keeps its deadline.".to_owned(),
            );
        }
        if then.remember != now.remember {
            notices.push("--remember has changed. It applies to what closes from now on.".to_owned());
        }
        Ok(())
    }

    /// The inputs as the first run had them: in its order, and without what has been added since.
    pub(crate) fn same_inputs(&self, found: Vec<Origin>, notices: &mut Vec<String>) -> Result<Vec<Origin>> {
        let mut places = BTreeMap::new();
        for (place, origin) in found.iter().enumerate() {
            places.extend([(origin.name.to_string(), place), (origin.full_name(), place)]);
        }
        let (mut found, mut origins): (Vec<_>, _) = (found.into_iter().map(Some).collect(), Vec::new());
        for RecordedInput { name, full_name, size, .. } in &self.inputs {
            let origin = places.get(full_name).or(places.get(name)).and_then(|&place| found[place].take());
            let origin = origin.ok_or_else(|| changed_input(name, "has gone from the inputs"))?;
            match size.zip(origin.size) {
                Some((then, now)) if now < then => return Err(changed_input(name, "has been shortened")),
                Some((then, now)) if now > then => {
                    notices.push(format!("{name} has grown since the first run. What was added is left out."))
                }
                _ => {}
            }
            origins.push(Origin { size: size.filter(|_| origin.size.is_some()).or(origin.size), ..origin });
        }
        notices.extend(
            found
                .into_iter()
                .flatten()
                .map(|new| format!("{} was no input of the first run, and is left out.", new.name)),
        );
        Ok(origins)
    }

    pub(crate) fn check_content(&self, catalog: &Catalog) -> Result<()> {
        let changed =
            self.inputs.iter().zip(catalog.fingerprints()).find(|(input, now)| input.fingerprint != *now);
        changed.map_or(Ok(()), |(input, _)| Err(changed_input(&input.name, "has been replaced or changed")))
    }
}

fn changed_input(name: &str, how: &str) -> Error {
    Error::Usage(format!("{name} {how} since the state was made. Put it back, {ADVICE}"))
}
