//! From a job file to the work that it asks for.

use std::path::{Path, PathBuf};

use tidewatch::connector::Secret;
use tidewatch_monitor::{
    DeadlineRule, Error, Options, Outcome, Rule, RuleOptions, SilenceRule, SourceOptions, Trigger,
};

use super::{JobFile, schema};
use crate::args::{RunArgs, StateArgs};
use crate::output::{Format, Output, Remote, Target};
use crate::run::Work;

impl JobFile {
    /// The command's own options go over the file's.
    pub fn work(&self, args: &RunArgs) -> Result<Work, Error> {
        let job = self.parse()?;
        self.check_tables(&job)?;
        let source_names: Vec<_> = job.source.keys().map(String::as_str).collect();
        let deadlines = job.deadline.into_iter().map(|(name, rule)| self.deadline(name, rule, &source_names));
        let silences = job.silence.into_iter().map(|(name, rule)| self.silence(name, rule, &source_names));
        let mut rules = deadlines.chain(silences).collect::<Result<Vec<_>, _>>()?;
        let outputs =
            job.output.into_iter().map(|(name, output)| self.output(name, output, &rules, args.overwrite));
        let mut outputs = outputs.collect::<Result<Vec<_>, _>>()?;
        if outputs.is_empty() {
            outputs.push(Output {
                name: "default".to_owned(),
                target: Target::Stream(None),
                format: Format::Json,
                only: None,
                rules: None,
            });
        }
        self.check_targets_differ(&outputs)?;
        keep_input_lines_to_those_that_ask(&mut outputs);
        rules.iter_mut().try_for_each(|rule| self.narrow_to_outputs(rule, &outputs))?;
        let sources =
            job.source.into_iter().map(|(name, source)| self.source(name, source, args.state.skip_lost));
        let mut options = Options {
            sources: sources.collect::<Result<_, _>>()?,
            rules,
            until: job.until.map(|until| until.0),
            workers: args.resources.workers.or(job.workers),
            memory_bytes: args.resources.memory.or(job.memory.map(|size| size.0)),
            ..Options::default()
        };
        let state = StateArgs {
            state: args.state.state.clone().or(job
                .state
                .map(|folder| if folder.starts_with("s3:") { folder } else { self.beside(folder) })),
            peers: args.state.peers.clone().or(job.peers.map(|peers| peers.0)),
            checkpoint_every: args.state.checkpoint_every.or(job.checkpoint_every.map(|every| every.0)),
            ..args.state.clone()
        };
        if args.state.peers.is_none() && state.peers.is_some() {
            state.cluster().map_err(|error| {
                self.mistake(
                    &["peers"],
                    error.to_string().replace("--peers", "it").replace("--state", "`state`"),
                )
            })?;
        }
        options.state =
            state.settle(|| Ok(options.is_endless().then(|| self.path.with_extension("state"))), None)?;
        options.purpose = self.path.file_stem().unwrap_or_default().display().to_string();
        options.state.iter_mut().for_each(|state| state.may_drop = args.drop_unclaimed);
        Ok(Work { options, outputs, ui: args.resources.ui.clone().or(job.ui) })
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// So that the job is the same from any working folder.
    fn beside(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder().join(path)
    }

    fn check_tables(&self, job: &schema::Job) -> Result<(), Error> {
        let names = (job.source.keys().map(|name| ["source", name]))
            .chain(job.deadline.keys().map(|name| ["deadline", name]))
            .chain(job.silence.keys().map(|name| ["silence", name]))
            .chain(job.output.keys().map(|name| ["output", name]));
        for keys @ [kind, name] in names {
            if !(1..=64).contains(&name.len())
                || !name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
            {
                return Err(self.mistake(&keys, "a name has up to 64 ASCII letters, digits, `_` and `-`"));
            } else if kind == "silence" && job.deadline.contains_key(name) {
                return Err(self.mistake(&keys, format!("another rule is called `{name}` too")));
            }
        }
        match () {
            () if job.source.is_empty() => {
                Err(self.mistake(&[], "it has no source: add a table such as [source.orders]"))
            }
            () if job.deadline.is_empty() && job.silence.is_empty() => Err(self
                .mistake(&[], "it has no rule: add a table such as [deadline.unpaid] or [silence.sensors]")),
            () => Ok(()),
        }
    }

    fn source(&self, name: String, source: schema::Source, skip_lost: bool) -> Result<SourceOptions, Error> {
        let input = |written: &String| {
            let resolved =
                Secret::resolve(written).map_err(|cause| self.mistake(&["source", &name, "input"], cause))?;
            let text = resolved.expose();
            Ok(if text == "-" || text.contains("://") { text.into() } else { self.beside(text) })
        };
        let inputs = source.input.0.iter().map(input).collect::<Result<Vec<_>, Error>>()?;
        Ok(SourceOptions {
            skip_lost: skip_lost && (source.follow || inputs.iter().any(|input| input.starts_with("kafka:"))),
            name,
            inputs,
            key: source.key,
            time: source.time,
            pattern: source.pattern,
            time_zone: source.time_zone,
            time_format: source.time_format,
            year: source.year,
            encoding: source.encoding,
            sheets: source.sheet.map(|names| names.0).unwrap_or_default(),
            keep: source.keep.map(|fields| fields.0),
            follow: source.follow,
            max_delay: source.max_delay.map(|delay| delay.0),
            grace: source.grace.map(|grace| grace.0),
            max_stall: source.max_stall.map(|stall| stall.0),
            no_quiet: source.no_quiet,
            from: source.from.map(|from| from.0),
            group: source.group,
            kafka_config: source.kafka_config.map(|path| self.beside(path)),
        })
    }

    fn deadline(&self, name: String, rule: schema::Deadline, sources: &[&str]) -> Result<RuleOptions, Error> {
        let trigger = |setting: &str, schema::Trigger(table)| {
            let keys = ["deadline", &name, setting, "source"];
            table.source.iter().try_for_each(|source| self.check_name(&keys, "source", source, sources))?;
            Ok::<_, Error>(Trigger {
                source: table.source,
                condition: table.condition.map(|it| it.0),
                time: table.time,
            })
        };
        let deadline = DeadlineRule {
            start: trigger("start", rule.start)?,
            end: trigger("end", rule.end)?,
            cancel: rule.cancel.map(|cancel| trigger("cancel", cancel)).transpose()?.unwrap_or_default(),
            within: rule.within.map(|within| within.0),
            due: rule.due,
            remember: rule.remember.map(|remember| remember.0),
            repeat: rule.repeat,
            per_case: rule.per_case,
        };
        Ok(RuleOptions { name, rule: Rule::Deadline(Box::new(deadline)), key: rule.key, only: None })
    }

    fn silence(&self, name: String, rule: schema::Silence, sources: &[&str]) -> Result<RuleOptions, Error> {
        rule.source.iter().try_for_each(|source| {
            self.check_name(&["silence", &name, "source"], "source", source, sources)
        })?;
        let silence = SilenceRule {
            source: rule.source,
            condition: rule.condition.map(|condition| condition.0),
            within: rule.within.0,
            remember: rule.remember.map(|remember| remember.0),
        };
        Ok(RuleOptions { name, rule: Rule::Silence(silence), key: rule.key, only: None })
    }

    fn output(
        &self,
        name: String,
        output: schema::Output,
        rules: &[RuleOptions],
        overwrite: bool,
    ) -> Result<Output, Error> {
        let (taken, rule_names) =
            (output.rules.map(|names| names.0), Vec::from_iter(rules.iter().map(|it| it.name.as_str())));
        taken
            .iter()
            .flatten()
            .try_for_each(|rule| self.check_name(&["output", &name, "rules"], "rule", rule, &rule_names))?;
        let its_rules =
            rules.iter().filter(|rule| taken.as_ref().is_none_or(|taken| taken.contains(&rule.name)));
        let possible =
            Outcome::ALL.iter().filter(|it| its_rules.clone().any(|rule| rule.rule.outcomes().contains(it)));
        let possible_names = Vec::from_iter(possible.clone().map(|outcome| outcome.name()));
        for outcome in output.only.iter().flat_map(|only| &only.0) {
            self.check_name(
                &["output", &name, "only"],
                "outcome of its rules called",
                outcome,
                &possible_names,
            )?;
        }
        let only = output
            .only
            .map(|only| possible.copied().filter(|it| only.0.iter().any(|name| name == it.name())).collect());
        let given = [
            ("kafka_config", output.kafka_config.is_some(), "Kafka"),
            ("table", output.table.is_some(), "PostgreSQL"),
            ("password", output.password.is_some(), "PostgreSQL"),
            ("secret", output.secret.is_some(), "a webhook"),
            ("headers", output.headers.is_some(), "a webhook"),
            ("timeout", output.timeout.is_some(), "a webhook"),
        ];
        let secret = |setting, value: Option<toml::Value>| {
            value.map(|it| self.secret(&["output", &name, setting], &it, true)).transpose()
        };
        let headers = output.headers.map(|headers| match headers {
            toml::Value::Table(headers) => Ok(headers),
            _ => Err(self.mistake(
                &["output", &name, "headers"],
                "write a table such as { Authorization = \"${env:TOKEN}\" }",
            )),
        });
        let header = |(header, value): (String, toml::Value)| {
            let value = self.secret(
                &["output", &name, "headers", &header],
                &value,
                header.eq_ignore_ascii_case("authorization"),
            )?;
            Ok((header, value))
        };
        let remote = Remote {
            kafka_config: output.kafka_config.map(|path| self.beside(path)),
            table: output.table,
            password: secret("password", output.password)?,
            secret: secret("secret", output.secret)?,
            headers: headers.transpose()?.into_iter().flatten().map(header).collect::<Result<_, Error>>()?,
            timeout: output.timeout.map(|timeout| timeout.0),
        };
        let target = Target::new(&output.to, self.folder(), overwrite, remote);
        let target = target.map_err(|cause| self.mistake(&["output", &name, "to"], cause))?;
        match given.into_iter().find(|&(_, is_given, kind)| is_given && kind != target.kind()) {
            Some((setting, _, kind)) => {
                Err(self.mistake(&["output", &name, setting], format!("`{setting}` is only for {kind}")))
            }
            None => match Output::new(name.clone(), target, output.format) {
                Ok(output) => Ok(Output { only, rules: taken, ..output }),
                Err(why) => Err(self.mistake(&["output", &name, "format"], why)),
            },
        }
    }

    /// Job files get shared and committed, so they may only say where a secret is.
    fn secret(&self, keys: &[&str], value: &toml::Value, must_refer: bool) -> Result<Secret, Error> {
        let text =
            value.as_str().filter(|text| !must_refer || text.contains("${env:") || text.contains("${file:"));
        let text = text.ok_or_else(|| {
            self.mistake(keys, "don't write a secret here: write \"${env:NAME}\" or \"${file:PATH}\"")
        })?;
        Secret::resolve(text).map_err(|cause| self.mistake(keys, cause))
    }

    fn check_targets_differ(&self, outputs: &[Output]) -> Result<(), Error> {
        let local =
            outputs.iter().filter(|output| matches!(output.target, Target::File { .. } | Target::Stream(_)));
        for (index, output) in local.clone().enumerate() {
            if let Some(other) =
                local.clone().take(index).find(|it| it.target.to_string() == output.target.to_string())
            {
                return Err(self.mistake(
                    &["output", &output.name, "to"],
                    format!("the output {} writes there too", other.name),
                ));
            }
        }
        Ok(())
    }

    /// A rule writes only what some output takes. Its rejects otherwise go to standard error.
    fn narrow_to_outputs(&self, rule: &mut RuleOptions, outputs: &[Output]) -> Result<(), Error> {
        let takers = outputs.iter().filter(|output| output.takes_rule(&rule.name));
        let is_taken = |outcome: &Outcome| takers.clone().any(|it| outcome.passes(it.only.as_deref()));
        let only: Vec<_> = rule.rule.outcomes().iter().copied().filter(is_taken).collect();
        if only.iter().all(|&outcome| outcome == Outcome::Rejected) {
            let kind = if matches!(rule.rule, Rule::Deadline(_)) { "deadline" } else { "silence" };
            return Err(self.mistake(
                &[kind, &rule.name],
                "no output takes this rule's outcomes: look at their `rules` and `only`",
            ));
        }
        rule.only = Some(only);
        Ok(())
    }
}

/// An output with no `only` has no filter, so it needs one if another output makes the rules write lines about the input.
fn keep_input_lines_to_those_that_ask(outputs: &mut [Output]) {
    if outputs.iter().flat_map(|output| output.only.iter().flatten()).any(|it| it.is_about_input()) {
        for output in outputs {
            output
                .only
                .get_or_insert_with(|| Outcome::ALL.iter().copied().filter(|it| it.passes(None)).collect());
        }
    }
}
