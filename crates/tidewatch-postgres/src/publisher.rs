//! Hands staged rows to the table.

use std::collections::BTreeSet;
use std::time::Duration;

use tidewatch::connector::{Publisher, SinkContext};
use tidewatch::{Result, Transient};

use crate::batch::{Batch, array_type};
use crate::marks::{FIRST_FREE_PARAMETER, Mark, Parameter};
use crate::session::Session;
use crate::target::Target;
use crate::{Database, Table, catalog};

/// A replica that lags by more than this lacks rows that the job can't write again.
const RETENTION: Duration = Duration::from_secs(3600);

pub(crate) struct PostgresPublisher {
    session: Session,
    context: SinkContext,
    table: Table,
    target: Target,
    /// As read on opening, or as written since; `None` if there is no mark, or no table for it to speak of.
    ///
    /// It isn't read again, so each write is compared with the very mark and run that the engine accepted.
    mark: Option<Mark>,
    /// Whether the rows after the mark are known to be missing too, as after a failover. They are not if someone has
    /// dropped one of the two tables or deleted the mark, and writing them again could then double them.
    is_mark_reliable: bool,
    /// The columns that the user has been told are too short.
    cut_columns: BTreeSet<usize>,
}

impl PostgresPublisher {
    /// Writes nothing, since the job may yet be refused.
    pub(crate) fn open(database: &Database, table: &Table, context: &SinkContext) -> Result<Self> {
        let mut session = Session::connect(database, Some(context))?;
        let (target, mark, is_mark_reliable) = session.transaction(async |client| {
            let target = Target::inspect(client, table).await?;
            let mark = match target.marks.exists {
                true => target.marks.read(client, context.mark_name()).await?,
                false => None,
            };
            let is_reliable = match &mark {
                Some(mark) => target.exists && mark.run.is_some(),
                None => !target.exists || catalog::has_never_had_rows(client, &target.name).await?,
            };
            let mark = mark.filter(|_| target.exists);
            Ok((target, mark, is_reliable))
        })?;
        let (context, table) = (context.clone(), table.clone());
        Ok(Self { session, context, table, target, mark, is_mark_reliable, cut_columns: BTreeSet::new() })
    }

    fn position(&self) -> u64 {
        self.mark.as_ref().map_or(0, |mark| mark.position)
    }

    fn create_what_is_missing(&mut self) -> Result<()> {
        if self.mark.is_none() {
            self.target = self.session.transaction(async |client| {
                let target = Target::create(client, &self.table).await?;
                target.marks.add(client, self.context.mark_name()).await?;
                Ok(target)
            })?;
            self.mark = Some(Mark::default());
        }
        Ok(())
    }

    fn add_missing_columns(&mut self) -> Result<()> {
        match self.target.alteration() {
            Some(_) if self.target.may_alter => {
                self.target = self.session.transaction(async |client| Target::create(client, &self.table).await)?;
            }
            Some(statement) => self.context.notify(format!(
                "the table {} lacks a column, whose values are left out. As its owner, run this, and start the job again: {statement}",
                self.target.name
            )),
            None => {}
        }
        Ok(())
    }

    fn advance(&mut self, from: u64, batch: Option<&Batch>) -> Result<()> {
        let bytes = batch.map_or(0, |batch| batch.bytes as u64);
        let to = Mark { position: from + bytes, run: Some(self.context.run().to_owned()) };
        let from = Mark { position: from, run: self.last_run()? };
        let (target, name) = (&self.target, self.context.mark_name());
        let columns = batch.iter().flat_map(|batch| &batch.columns).zip(&target.columns);
        let arrays: Vec<Parameter> =
            columns.map(|(values, column)| (values as _, array_type(column.holds))).collect();
        let sql = target.insert(FIRST_FREE_PARAMETER);
        let insert = batch.map(|_| (&*sql, &*arrays));
        self.session
            .transaction(async |client| target.marks.advance(client, name, [&from, &to], insert).await)?;
        (self.mark, self.is_mark_reliable) = (Some(to), true);
        Ok(())
    }

    /// A value that is too long for its `varchar` would be refused for ever, and hold up every row after it.
    fn cut_to_fit(&mut self, batch: &mut Batch) {
        for (index, column) in self.target.columns.iter().enumerate() {
            if let Some(chars) = column.most_chars
                && batch.cut(index, chars, self.target.counts_bytes)
                && self.cut_columns.insert(index)
            {
                self.context.notify(format!(
                    "values are being cut to the {chars} characters of the column {} of {}: make it text",
                    column.name, self.target.name
                ));
            }
        }
    }
}

impl Publisher for PostgresPublisher {
    fn mark(&mut self) -> Result<Option<u64>> {
        Ok(Some(self.position()))
    }

    fn last_run(&mut self) -> Result<Option<String>> {
        Ok(self.mark.as_ref().and_then(|mark| mark.run.clone()))
    }

    fn publish(&mut self, mut from: u64, mut staged: &[u8]) -> Result<()> {
        let types: Vec<_> = self.table.columns.iter().map(|(_, holds)| *holds).collect();
        if from == 0 {
            self.create_what_is_missing()?;
        }
        while !staged.is_empty() {
            let mut batch = Batch::read(&types, self.table.required, staged)?;
            self.cut_to_fit(&mut batch);
            self.advance(from, Some(&batch))?;
            (from, staged) = (from + batch.bytes as u64, &staged[batch.bytes..]);
        }
        Ok(())
    }

    fn retention(&self) -> Duration {
        if self.is_mark_reliable { RETENTION } else { Duration::ZERO }
    }

    fn confirm(&mut self) -> Result<()> {
        let (marks, name) = (&self.target.marks, self.context.mark_name());
        match self.session.transaction(async |client| marks.read(client, name).await)? == self.mark {
            true => Ok(()),
            false => Err(Transient::new(format!("the sink's mark in {} has changed", marks.name)).into()),
        }
    }

    fn take_over(&mut self) -> Result<()> {
        self.create_what_is_missing()?;
        self.add_missing_columns()?;
        if self.last_run()?.as_deref() == Some(self.context.run()) {
            return Ok(());
        }
        // With this run's name on the mark, no other instance's comparison can succeed.
        self.advance(self.position(), None)
    }
}
