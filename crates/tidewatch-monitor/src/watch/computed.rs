//! The fields that are computed from others: expressions, and keys of several fields.
//!
//! Such a field has its whole text as its name, and the parsers look for that name first. So a column that is really called
//! `(net)` or `Last, first` wins.

use std::collections::BTreeSet;
use std::sync::Arc;

use tidewatch_formats::text::quote;
use tidewatch_formats::{FieldId, FieldUse, Layout};

use super::Selection;
use super::key::JoinedKey;
use crate::error::{Error, Result};
use crate::expression::{Expression, Input};
use crate::spec::field_text::{is_expression, rejoin};

impl Selection {
    /// Compiles the fields that the options have named, and adds those that they are computed from. With `has_plain_names`, a
    /// mistaken expression can't be a field's name.
    pub(super) fn compile_fields(&mut self, has_plain_names: bool) -> Result<()> {
        self.split_key();
        let named = self.fields.len();
        let mut needed = BTreeSet::from_iter(0..named);
        for id in 0..named {
            let (text, option, usage) =
                (self.fields[id].name.clone(), self.fields[id].option, self.fields[id].usage);
            if !is_expression(&text) || self.fields[id].inputs.is_some() {
                continue;
            }
            let mut inputs = Vec::new();
            let mut number = |Input { name, has_fallback }: Input| {
                let input = self.field(
                    name,
                    option,
                    if has_fallback { FieldUse::Optional } else { usage.max(FieldUse::Optional) },
                );
                needed.extend((!has_fallback).then_some(input));
                inputs.extend((!inputs.contains(&input)).then_some(input));
                input
            };
            // The first pass adds no field of an expression that turns out to be wrong.
            match Expression::compile(&text, &mut |_| 0).and_then(|_| Expression::compile(&text, &mut number))
            {
                Ok(mut expression) => {
                    expression.quotes_values = inputs.iter().all(|&input| self.may_show(input));
                    self.fields[id].inputs = Some(inputs);
                    self.computations.push((id, Arc::new(expression)));
                }
                Err(problem) => {
                    let message = format!("{option} {}: {problem}", quote(&text));
                    if has_plain_names || text.contains(['=', '\'']) {
                        return Err(Error::Usage(message));
                    }
                    self.mistakes.insert(id, message);
                }
            }
        }
        self.with_fallback = (0..self.fields.len()).filter(|id| !needed.contains(id)).collect();
        Ok(())
    }

    fn split_key(&mut self) {
        let Some(key) = self.key else { return };
        let parts = rejoin(self.fields[key].name.split(','));
        if parts.len() > 1 && parts.iter().all(|part| !part.trim().is_empty()) {
            self.key_parts =
                parts.iter().map(|part| self.field(part.trim(), "--key", FieldUse::Required)).collect();
            self.fields[key].inputs = Some(self.key_parts.clone());
            self.computations.push((key, Arc::new(JoinedKey(self.key_parts.clone()))));
        }
    }

    /// The field itself, and all those that it is computed from.
    pub(crate) fn with_inputs(&self, field: FieldId) -> Vec<FieldId> {
        let inputs = self.fields[field].inputs.iter().flatten().flat_map(|&input| self.with_inputs(input));
        [field].into_iter().chain(inputs).collect()
    }

    /// The fields of the input that a field stands for: itself, unless it is computed.
    pub(crate) fn written_fields(&self, field: FieldId) -> impl Iterator<Item = FieldId> {
        self.with_inputs(field).into_iter().filter(|&it| self.fields[it].inputs.is_none())
    }

    /// The fields that are expressions.
    pub(crate) fn expressions(&self) -> impl Iterator<Item = FieldId> {
        self.computations
            .iter()
            .map(|it| it.0)
            .filter(|&field| self.key_parts.is_empty() || self.key != Some(field))
    }

    pub(crate) fn is_in_expression(&self, field: FieldId) -> bool {
        self.expressions().any(|it| self.with_inputs(it).contains(&field))
    }

    /// The column without which a table has no value for `field`. An expression needs only some of its fields, since the others
    /// are null.
    pub(crate) fn lacking_column(&self, layout: &Layout, field: FieldId) -> Option<FieldId> {
        let lacking = |&input: &FieldId| self.lacking_column(layout, input);
        match &self.fields[field].inputs {
            _ if !layout.lacks(field) || self.is_beside_record(field) => None,
            None => Some(field),
            Some(parts) if *parts == self.key_parts => parts.iter().find_map(lacking),
            Some(inputs) => inputs.iter().map(lacking).collect::<Option<Vec<_>>>()?.first().copied(),
        }
    }

    /// The message for a field that `place` lacks. `has` says what it has instead.
    pub(crate) fn not_a_field(&self, field: FieldId, place: &str, has: &str) -> String {
        let (option, name) = (self.fields[field].option, quote(&self.fields[field].name));
        let advice =
            if self.is_in_expression(field) { ". In an expression, text goes in single quotes" } else { "" };
        let lacked = || format!("{option} {name} is not a field of {place}. {has}{advice}");
        self.mistakes.get(&field).cloned().unwrap_or_else(lacked)
    }
}
