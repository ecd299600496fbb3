//! From a job file to the plan of its job.

use std::path::PathBuf;

use clap::{ArgMatches, Args, FromArgMatches};
use tidewatch::connector::Secret;
use tidewatch_monitor::{
    ClusterError, Error, JobOptions, JobSpec, Outcome, OutputOptions, Rule, RuleOptions, SourceOptions,
    StateSpec, read_secret,
};

use super::{JobFile, TABLES, respell, spelling};
use crate::output::{Credentials, Destination, Output, variable_hint};
use crate::runner::{JobPlan, Page};

/// The flags that go with a job file.
#[derive(Args, Default)]
pub struct RunFlags {
    /// Replace output files that aren't empty
    #[arg(long)]
    overwrite: bool,
    /// Drop the state of rules, sources and outputs that the file no longer has
    #[arg(long, help_heading = "Checkpoints")]
    drop_unclaimed: bool,
    #[command(flatten)]
    job: JobOptions,
}

/// Where the job in this file keeps its state, which needs none of the job's secrets. A folder is taken for the state itself.
pub fn state_folder_of(path: PathBuf) -> Result<PathBuf, Error> {
    if path.is_dir() {
        return Ok(path);
    }
    let file = JobFile::read(&path)?;
    Ok(file.parse()?.state.unwrap_or_else(|| file.default_state()))
}

impl JobFile {
    /// The plan for `tidewatch run`. `matches`, from which `flags` were parsed, override the file's settings.
    pub fn plan(&self, flags: &RunFlags, matches: &ArgMatches) -> Result<JobPlan, Error> {
        let mut job = self.parse()?;
        job.update_from_arg_matches(matches).map_err(|error| Error::Usage(error.to_string()))?;
        self.lower(job, flags, None)
    }

    /// The plan for `tidewatch check`, which joins no cluster, and so needs neither an index nor the cluster's secret.
    pub fn dry_run_plan(&self) -> Result<JobPlan, Error> {
        let job = self.parse()?;
        let job = JobOptions { index: job.peers.as_ref().map(|_| 0), ..job };
        self.lower(job, &RunFlags::default(), Some(&Secret::new("nothing is encrypted with this")))
    }

    fn default_state(&self) -> PathBuf {
        self.path.with_extension("state")
    }

    fn lower(
        &self,
        mut job: JobOptions,
        flags: &RunFlags,
        secret: Option<&Secret>,
    ) -> Result<JobPlan, Error> {
        self.check_tables(&job)?;
        let mut spec = job.lower();
        let source_names = Vec::from_iter(spec.sources.iter().map(|source| source.name.as_str()));
        let deadlines = spec.rules.iter().filter(|it| matches!(it.rule, Rule::Deadline(_)));
        let deadline_names = Vec::from_iter(deadlines.map(|rule| rule.name.as_str()));
        for RuleOptions { name, rule, .. } in &spec.rules {
            for earlier in rule.after() {
                self.check_name(
                    &[rule.name(), name, "start", "after"],
                    "deadline rule",
                    earlier,
                    &deadline_names,
                )?;
            }
            for (setting, source) in rule.named_sources() {
                let keys = [&[rule.name(), name], &setting[..]].concat();
                self.check_name(&keys, "source", &source, &source_names)?;
            }
        }
        let outputs = self.outputs(&mut job, &spec, flags.overwrite)?;
        let followed = Vec::from_iter(spec.rules.iter().flat_map(|it| it.rule.after()).map(str::to_owned));
        spec.rules.iter_mut().try_for_each(|rule| self.narrow_to_outputs(rule, &outputs, &followed))?;
        spec.output_ids = outputs.iter().flat_map(Output::stored_ids).collect();
        spec.sources.iter_mut().try_for_each(|source| self.resolve_inputs(source))?;
        let peers = job.cluster(secret).map_err(|error| match error {
            _ if flags.job.peers.is_some() || job.peers.is_none() => Error::Usage(error.to_string()),
            ClusterError::Needs(option) => self.error(&["peers"], format!("it needs {}", respell(option))),
            _ => self.error(&["peers"], error),
        })?;
        let state = job.state(&spec, peers, || Ok(self.default_state()))?;
        spec.state = state.map(|state| StateSpec { may_drop: flags.drop_unclaimed, ..state });
        spec.purpose = self.path.file_stem().unwrap_or_default().display().to_string();
        Ok(JobPlan { spec, outputs, page: job.ui.map(Page::at), spell: respell })
    }

    fn check_tables(&self, job: &JobOptions) -> Result<(), Error> {
        let JobOptions { source, deadline, silence, output, .. } = job;
        let names: [Vec<_>; 4] = [
            source.keys().collect(),
            deadline.keys().collect(),
            silence.keys().collect(),
            output.keys().collect(),
        ];
        for (kind, names) in TABLES.into_iter().zip(names) {
            for name in names {
                let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
                if !(1..=64).contains(&name.len()) || !is_plain {
                    let message = "a name has up to 64 ASCII letters, digits, `_` and `-`";
                    return Err(self.error(&[kind, name], message));
                } else if kind == "silence" && job.deadline.contains_key(name) {
                    return Err(self.error(&[kind, name], format!("another rule is called `{name}` too")));
                }
            }
        }
        if job.source.is_empty() {
            Err(self.error(&[], "it has no source: add a table such as [source.orders]"))
        } else if job.deadline.is_empty() && job.silence.is_empty() {
            Err(self.error(&[], "it has no rule: add a table such as [deadline.unpaid] or [silence.sensors]"))
        } else {
            Ok(())
        }
    }

    /// Refuses the setting at `keys` if the `name` in it is not among the `known` ones of its kind.
    fn check_name(&self, keys: &[&str], kind: &str, name: &str, known: &[&str]) -> Result<(), Error> {
        if known.contains(&name) {
            return Ok(());
        }
        let suggestion = spelling::suggest(name, known, "There are");
        Err(self.error(keys, format!("there is no {kind} `{name}`{suggestion}")))
    }

    fn resolve_inputs(&self, source: &mut SourceOptions) -> Result<(), Error> {
        for input in &mut source.inputs {
            let resolved = Secret::resolve(&input.to_string_lossy())
                .map_err(|cause| self.error(&["source", &source.name, "input"], cause))?;
            let text = resolved.expose();
            *input = if text == "-" || text.contains("://") { text.into() } else { self.folder().join(text) };
        }
        // The flag is for the whole job, so a finite source ignores it rather than refusing it.
        source.skip_lost &= source.is_live();
        Ok(())
    }

    /// The job's outputs. With no table for one, every line goes to standard output.
    fn outputs(&self, job: &mut JobOptions, spec: &JobSpec, overwrite: bool) -> Result<Vec<Output>, Error> {
        if job.output.is_empty() {
            job.output.insert("default".to_owned(), OutputOptions::default());
        }
        let tables = std::mem::take(&mut job.output).into_iter();
        let outputs =
            tables.map(|(name, options)| self.output(name, OutputOptions { overwrite, ..options }, spec));
        let mut outputs = outputs.collect::<Result<Vec<_>, _>>()?;
        let local = outputs.iter().filter(|output| output.destination.is_local());
        for (index, Output { name, destination, .. }) in local.clone().enumerate() {
            let is_same = |other: &&Output| other.destination.to_string() == destination.to_string();
            if let Some(other) = local.clone().take(index).find(is_same) {
                return Err(self
                    .error(&["output", name, "to"], format!("the output {} writes there too", other.name)));
            }
        }
        // If one output asks for lines about the input, the rules write them, and the other outputs must filter them out.
        if outputs.iter().flat_map(|output| output.only.iter().flatten()).any(|it| it.is_about_input()) {
            let default = Vec::from_iter(Outcome::ALL.iter().copied().filter(|it| it.passes(None)));
            outputs.iter_mut().for_each(|output| _ = output.only.get_or_insert_with(|| default.clone()));
        }
        Ok(outputs)
    }

    fn output(&self, name: String, options: OutputOptions, spec: &JobSpec) -> Result<Output, Error> {
        let (keys, rules) = (|setting| ["output", &name, setting], &spec.rules);
        let rule_names = Vec::from_iter(rules.iter().map(|rule| rule.name.as_str()));
        for rule in options.rules.iter().flatten() {
            self.check_name(&keys("rules"), "rule", rule, &rule_names)?;
        }
        let taken =
            rules.iter().filter(|rule| options.rules.as_ref().is_none_or(|names| names.contains(&rule.name)));
        let possible =
            Outcome::ALL.iter().filter(|it| taken.clone().any(|rule| rule.rule.outcomes().contains(it)));
        let possible_names = Vec::from_iter(possible.clone().map(|outcome| outcome.name()));
        for outcome in options.only.iter().flatten() {
            self.check_name(&keys("only"), "outcome of its rules called", outcome, &possible_names)?;
        }
        let only = (options.only.as_ref())
            .map(|names| possible.copied().filter(|it| names.iter().any(|name| name == it.name())).collect());
        let credentials = self.credentials(&name, &options)?;
        let secret = credentials.secret.clone();
        let destination = Destination::new(&options, credentials, self.folder())
            .map_err(|cause| self.error(&keys("to"), cause))?;
        if let Some((setting, kind)) = destination.foreign_setting(&options) {
            let hint = variable_hint(&options);
            return Err(self.error(&keys(setting), format!("`{setting}` is only for {kind}{hint}")));
        }
        let output = Output::new(name.clone(), destination, options.format)
            .map_err(|why| self.error(&keys("format"), why))?;
        let output =
            Output { only, rules: options.rules.clone(), ..output }.with_options(&options, secret, spec);
        output.map_err(|error| self.error(&keys(error.setting), respell(&error.message)))
    }

    /// Resolves an output's secrets. Job files get shared and committed, so they may only say where a secret is.
    fn credentials(&self, name: &str, options: &OutputOptions) -> Result<Credentials, Error> {
        let resolve = |setting: &[&str], value: &toml::Value, is_secret: bool| {
            let plain = value.as_str().filter(|_| !is_secret);
            let resolved = plain.map_or_else(|| read_secret(value), Secret::resolve);
            resolved.map_err(|cause| self.error(&[&["output", name], setting].concat(), cause))
        };
        let password = options.password.as_ref().map(|it| resolve(&["password"], it, true)).transpose()?;
        let secret = options.secret.as_ref().map(|it| resolve(&["secret"], it, true)).transpose()?;
        let mut credentials = Credentials { password, secret, headers: Vec::new() };
        let Some(headers) = &options.headers else { return Ok(credentials) };
        let advice = "write a table such as { Authorization = \"${env:TOKEN}\" }";
        let headers = headers.as_table().ok_or_else(|| self.error(&["output", name, "headers"], advice))?;
        for (header, value) in headers {
            let value = resolve(&["headers", header], value, header.eq_ignore_ascii_case("authorization"))?;
            credentials.headers.push((header.clone(), value));
        }
        Ok(credentials)
    }

    /// Has a rule write only the outcomes that some output takes. Rejects that none takes go to standard error. A rule that
    /// is `followed` by another needs no output.
    fn narrow_to_outputs(
        &self,
        rule: &mut RuleOptions,
        outputs: &[Output],
        followed: &[String],
    ) -> Result<(), Error> {
        let takers = outputs.iter().filter(|output| output.takes_rule(&rule.name));
        let is_taken =
            |outcome: &Outcome| takers.clone().any(|output| outcome.passes(output.only.as_deref()));
        let only: Vec<_> = rule.rule.outcomes().into_iter().filter(is_taken).collect();
        if only.iter().all(|&outcome| outcome == Outcome::Rejected) && !followed.contains(&rule.name) {
            let message = "no output takes this rule's outcomes: look at their `rules` and `only`";
            return Err(self.error(&[rule.rule.name(), &rule.name], message));
        }
        rule.only = Some(only);
        Ok(())
    }
}
