//! Inserts staged rows, in the transaction that advances the sink's mark.

use std::collections::BTreeSet;
use std::time::Duration;

use tidewatch::connector::{Publisher, SinkContext};
use tidewatch::{Result, Transient};

use crate::batch::{RowBatch, array_type};
use crate::catalog::{self, Parameter};
use crate::marks::{FIRST_FREE_PARAMETER, MarkRow};
use crate::resolved::ResolvedTable;
use crate::session::Session;
use crate::{Database, Table};

/// How long published rows are kept, to be written again if a failover promotes a replica that lacks them.
const RETENTION: Duration = Duration::from_secs(3600);

pub(crate) struct PostgresPublisher {
    session: Session,
    context: SinkContext,
    table: Table,
    resolved: ResolvedTable,
    /// The mark as read on opening, or as written since. `None` if the mark or the table is missing. It is never
    /// refreshed, so each write is compared with the very mark and run that the engine accepted.
    mark: Option<MarkRow>,
    /// Whether the rows after the mark are known to be missing, as after a failover. That is unknown if someone has
    /// dropped one of the two tables or deleted the mark, and writing the rows again could then duplicate them.
    is_mark_reliable: bool,
    /// The columns whose truncation has been reported.
    truncated_columns: BTreeSet<usize>,
}

impl PostgresPublisher {
    /// Reads the table and the mark. It writes nothing, since the engine may yet reject the job.
    pub(crate) fn open(database: &Database, table: &Table, context: &SinkContext) -> Result<Self> {
        let mut session = Session::connect(database, Some(context))?;
        let (resolved, mark, is_mark_reliable) = session.transaction(async |client| {
            let resolved = ResolvedTable::inspect(client, table).await?;
            let mark = match resolved.marks.exists {
                true => resolved.marks.read(client, context.mark_name()).await?,
                false => None,
            };
            let is_reliable = match &mark {
                Some(mark) => resolved.exists && mark.run.is_some(),
                None => !resolved.exists || catalog::has_never_had_rows(client, &resolved.name).await?,
            };
            let mark = mark.filter(|_| resolved.exists);
            Ok((resolved, mark, is_reliable))
        })?;
        let (context, table, truncated_columns) = (context.clone(), table.clone(), BTreeSet::new());
        Ok(Self { session, context, table, resolved, mark, is_mark_reliable, truncated_columns })
    }

    fn position(&self) -> u64 {
        self.mark.as_ref().map_or(0, |mark| mark.position)
    }

    fn create_if_missing(&mut self) -> Result<()> {
        if self.mark.is_none() {
            self.resolved = self.session.transaction(async |client| {
                let resolved = ResolvedTable::create(client, &self.table).await?;
                resolved.marks.add(client, self.context.mark_name()).await?;
                Ok(resolved)
            })?;
            self.mark = Some(MarkRow::default());
        }
        Ok(())
    }

    fn add_missing_columns(&mut self) -> Result<()> {
        match self.resolved.alter_sql() {
            Some(_) if self.resolved.may_alter => {
                self.resolved = self.session.transaction(async |client| ResolvedTable::create(client, &self.table).await)?;
            }
            Some(statement) => self.context.notify(format!(
                "the table {} lacks a column, whose values are left out. As its owner, run this, and start the job again: {statement}",
                self.resolved.name
            )),
            None => {}
        }
        Ok(())
    }

    fn advance(&mut self, from: u64, batch: Option<&RowBatch>) -> Result<()> {
        let bytes = batch.map_or(0, |batch| batch.bytes as u64);
        let to = MarkRow { position: from + bytes, run: Some(self.context.run().to_owned()) };
        let from = MarkRow { position: from, run: self.last_run()? };
        let (resolved, name) = (&self.resolved, self.context.mark_name());
        let columns = batch.iter().flat_map(|batch| &batch.columns).zip(&resolved.columns);
        let arrays: Vec<Parameter> =
            columns.map(|(values, column)| (values as _, array_type(column.kind))).collect();
        let sql = resolved.insert_sql(FIRST_FREE_PARAMETER);
        let insert = batch.map(|_| (&*sql, &*arrays));
        self.session
            .transaction(async |client| resolved.marks.advance(client, name, [&from, &to], insert).await)?;
        (self.mark, self.is_mark_reliable) = (Some(to), true);
        Ok(())
    }

    /// Truncates values to their `varchar`. One that is too long would fail on every retry, and block all later rows.
    fn truncate_values(&mut self, batch: &mut RowBatch) {
        for (index, column) in self.resolved.columns.iter().enumerate() {
            if let Some(chars) = column.max_chars
                && batch.truncate(index, chars, self.resolved.counts_bytes)
                && self.truncated_columns.insert(index)
            {
                self.context.notify(format!(
                    "values are being cut to the {chars} characters of the column {} of {}: make it text",
                    column.name, self.resolved.name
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
        let types: Vec<_> = self.table.columns.iter().map(|(_, kind)| *kind).collect();
        if from == 0 {
            self.create_if_missing()?;
        }
        while !staged.is_empty() {
            let mut batch = RowBatch::read(&types, self.table.required, staged)?;
            self.truncate_values(&mut batch);
            self.advance(from, Some(&batch))?;
            (from, staged) = (from + batch.bytes as u64, &staged[batch.bytes..]);
        }
        Ok(())
    }

    fn retention(&self) -> Duration {
        if self.is_mark_reliable { RETENTION } else { Duration::ZERO }
    }

    fn confirm(&mut self) -> Result<()> {
        let (marks, name) = (&self.resolved.marks, self.context.mark_name());
        match self.session.transaction(async |client| marks.read(client, name).await)? == self.mark {
            true => Ok(()),
            false => Err(Transient::new(format!("the sink's mark in {} has changed", marks.name)).into()),
        }
    }

    fn take_over(&mut self) -> Result<()> {
        self.create_if_missing()?;
        self.add_missing_columns()?;
        if self.last_run()?.as_deref() == Some(self.context.run()) {
            return Ok(());
        }
        // Fence other instances: with this run's name on the mark, their compare-and-set fails.
        self.advance(self.position(), None)
    }
}
