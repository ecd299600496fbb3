//! What a monitor records with its checkpoints, so that it resumes only as the same job on the same input.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::EventTime;
use tidewatch::checkpoint::Checkpoints;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::input::Origin;
use crate::options::{Rule, SourceOptions, State};
use crate::survey::Catalog;
use crate::text::quote;
use crate::watch::Watch;

/// Of this record, of the source's positions and of the rules' state.
const FORMAT_VERSION: u32 = 1;
const ADVICE: &str = "or start afresh with another --state and --output";

/// The checkpoints' attachment.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    version: u32,
    /// By the watch's name.
    watches: BTreeMap<String, Recorded>,
    /// The sources that the checkpoint had.
    #[serde(skip)]
    known_sources: Vec<String>,
}

/// The options of one watch, as far as its checkpoints depend on them.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Identity {
    /// Those that may not change, by name.
    fixed: BTreeMap<String, String>,
    within: Option<Duration>,
    remember: Option<Duration>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Recorded {
    source: String,
    identity: Identity,
    until: Option<EventTime>,
    /// For a finite source.
    survey: Option<Survey>,
}

/// What the first run found, so that a later one decides alike.
#[derive(Serialize, Deserialize)]
pub(crate) struct Survey {
    inputs: Vec<RecordedInput>,
    pub(crate) wall_clock: EventTime,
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
struct Version {
    version: u32,
}

impl Stored {
    pub(crate) fn read(checkpoints: &Checkpoints) -> Result<Self> {
        let foreign = || Error::Usage("--state holds the state of another program".to_owned());
        match checkpoints.attachment::<Version>().ok().flatten().ok_or_else(foreign)?.version {
            ..=FORMAT_VERSION => checkpoints.attachment()?.ok_or_else(foreign),
            newer => {
                Err(Error::Usage(format!("the state has format {newer}, from a newer version of Tidewatch")))
            }
        }
    }

    /// What this run is to record. Refuses options that don't fit the `earlier` run's, and gives each watch that run's inputs.
    pub(crate) fn reconcile(
        earlier: Option<Self>,
        inputs: &mut [(Watch, Vec<Origin>)],
        state: Option<&State>,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let (is_resuming, mut earlier) =
            (earlier.is_some(), earlier.map(|it| it.watches).unwrap_or_default());
        let (known_sources, mut watches) =
            (earlier.values().map(|it| it.source.clone()).collect(), BTreeMap::new());
        for (watch, origins) in inputs {
            let mut identity = Identity::of(watch);
            identity
                .fixed
                .extend(state.and_then(|it| Some(("the output".to_owned(), it.output_kind?.to_owned()))));
            let recorded = match earlier.remove(&watch.name()) {
                Some(recorded) => {
                    recorded.check_options(&identity, notices).map_err(|error| watch.place(error))?;
                    if let Some(survey) = &recorded.survey {
                        *origins = survey.same_inputs(std::mem::take(origins), notices)?;
                    }
                    watch.meaning.until = recorded.until;
                    Recorded { identity, ..recorded }
                }
                None if is_resuming && (watch.name().is_empty() || earlier.contains_key("")) => {
                    return Err(Error::Usage(
                        "--state holds the state of another job: a command's, or a job file's".to_owned(),
                    ));
                }
                None if is_resuming && !watch.source.is_live() => {
                    return Err(watch.place(Error::Usage(format!(
                        "it is new since the state was made. Take it out, {ADVICE}"
                    ))));
                }
                None => {
                    notices.extend(
                        is_resuming.then(|| format!("{} is new, and applies from now on.", watch.name())),
                    );
                    Recorded {
                        source: watch.source.name.clone(),
                        identity,
                        until: watch.meaning.until,
                        survey: None,
                    }
                }
            };
            watches.insert(watch.name(), recorded);
        }
        match earlier.keys().next().filter(|_| state.is_none_or(|state| !state.may_drop)) {
            Some(gone) => Err(Error::Usage(format!(
                "the state has the rule and source {gone}, and the job no longer does. Put them back, or give --drop-unclaimed"
            ))),
            None => Ok(Self { version: FORMAT_VERSION, watches, known_sources }),
        }
    }

    pub(crate) fn of(&mut self, watch: &Watch) -> &mut Recorded {
        self.watches.entry(watch.name()).or_default()
    }

    pub(crate) fn knows_source(&self, name: &str) -> bool {
        self.known_sources.iter().any(|known| known == name)
    }
}

/// Default state folders and consumer groups are named after this, so it is part of the stored format.
pub(crate) fn fingerprint(watches: &[Watch], more: &str) -> String {
    let mut text = more.to_owned();
    for watch in watches {
        let brokers =
            watch.source.inputs.iter().filter(|_| watch.source.is_kafka()).map(|it| it.display().to_string());
        let options = Identity::of(watch).fixed.into_iter().map(|(name, value)| format!("{name}={value}"));
        text.extend(brokers.chain(options).map(|fact| format!("\0{fact}")));
    }
    format!("{:012x}", xxh3_64(text.as_bytes()) >> 16)
}

impl Identity {
    fn of(Watch { rule: options, source, until, .. }: &Watch) -> Self {
        let mut fixed = BTreeMap::new();
        let mut note =
            |name: &str, value: Option<String>| fixed.extend(value.map(|value| (name.to_owned(), value)));
        let remember = match &options.rule {
            Rule::Deadline(rule) => {
                for (name, trigger) in
                    [("--start", &rule.start), ("--end", &rule.end), ("--cancel", &rule.cancel)]
                {
                    if trigger.applies_to(&source.name) {
                        let every_record = trigger.time.is_none().then(|| "every record".to_owned());
                        note(name, trigger.condition.as_ref().map(ToString::to_string).or(every_record));
                        note(&format!("{name}-time"), trigger.time.clone());
                    }
                }
                note("--due", rule.due.clone());
                note("--repeat", rule.repeat.then(|| "given".to_owned()));
                rule.remember
            }
            Rule::Silence(rule) => {
                note("--where", rule.condition.as_ref().map(ToString::to_string));
                rule.remember
            }
        };
        note("the monitor", Some(options.rule.name().to_owned()));
        note("--key", options.key.clone().or(source.key.clone()));
        note("--until", until.clone());
        if source.is_live() {
            note("the live input", Some(live_inputs(source)));
        } else {
            // A finite job's output is one whole, and a live one's may change as it goes.
            note("--keep", source.keep.as_ref().map(|fields| fields.join(",")));
            note(
                "--only",
                options.only.as_ref().map(|only| Vec::from_iter(only.iter().map(|it| it.name())).join(",")),
            );
        }
        let names = ["--time", "--pattern", "--time-zone", "--time-format", "--encoding"];
        let values =
            [&source.time, &source.pattern, &source.time_zone, &source.time_format, &source.encoding];
        names.into_iter().zip(values).for_each(|(name, value)| note(name, value.clone()));
        Self { fixed, within: options.rule.within(), remember }
    }
}

/// Topics without their brokers, whose addresses may change, and paths that are the same from any working folder.
fn live_inputs(source: &SourceOptions) -> String {
    let mut names = BTreeSet::new();
    for input in &source.inputs {
        match input.to_string_lossy() {
            text if source.is_kafka() => names.extend(
                text.trim_end_matches('/')
                    .rsplit('/')
                    .take(1)
                    .flat_map(|it| it.split(','))
                    .map(str::to_owned),
            ),
            text if text == "-" => _ = names.insert("standard input".to_owned()),
            _ => {
                _ = names.insert(
                    PathBuf::from_iter(std::path::absolute(input).unwrap_or_default().components())
                        .display()
                        .to_string(),
                )
            }
        }
    }
    Vec::from_iter(names).join(",")
}

impl Recorded {
    /// Records what a first run has found, or refuses inputs that differ from that.
    pub(crate) fn note_inputs(
        &mut self,
        catalog: &Catalog,
        wall_clock: EventTime,
        partitions: usize,
    ) -> Result<&Survey> {
        let survey = self.survey.get_or_insert_with(|| {
            let inputs = catalog.inputs.iter().zip(catalog.fingerprints()).map(|(input, fingerprint)| {
                let origin = &input.origin;
                RecordedInput {
                    name: origin.name.to_string(),
                    full_name: origin.full_name(),
                    size: origin.size,
                    fingerprint,
                }
            });
            Survey { inputs: inputs.collect(), wall_clock, partitions }
        });
        let changed =
            survey.inputs.iter().zip(catalog.fingerprints()).find(|(input, now)| input.fingerprint != *now);
        changed
            .map_or(Ok(survey), |(input, _)| Err(changed_input(&input.name, "has been replaced or changed")))
    }

    /// Refuses changed options, and adds to `notices` those that may change and have.
    fn check_options(&self, now: &Identity, notices: &mut Vec<String>) -> Result<()> {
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
}

impl Survey {
    /// The inputs as the first run had them: in its order, and without what has been added since.
    fn same_inputs(&self, found: Vec<Origin>, notices: &mut Vec<String>) -> Result<Vec<Origin>> {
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
}

fn changed_input(name: &str, how: &str) -> Error {
    Error::Usage(format!("{name} {how} since the state was made. Put it back, {ADVICE}"))
}
