//! Refuses a condition that reads as several, such as `type=pay and amount>100`, unless a record has that very value.

use tidewatch_formats::{FieldId, Value};

use crate::decode::Record;
use crate::error::{Error, Result};
use crate::spec::Compound;
use crate::watch::Selection;

/// Tracks the values in a rule's conditions that read as compound, until a record has that very value.
#[derive(Debug, Default)]
pub(crate) struct CompoundCheck(Vec<Suspect>);

#[derive(Debug)]
struct Suspect {
    option: &'static str,
    field: FieldId,
    compound: Compound,
    is_first_part_seen: bool,
}

impl CompoundCheck {
    pub(crate) fn of(selection: &Selection) -> Self {
        let mut suspects = Vec::new();
        for (option, field, condition) in selection.conditions() {
            let suspect = |compound| Suspect { option, field, compound, is_first_part_seen: false };
            suspects.extend(Compound::all_in(condition).into_iter().map(suspect));
        }
        Self(suspects)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn observe(&mut self, record: &Record) {
        self.0.retain_mut(|suspect| {
            let Some(Value::Text(value)) = record.values().map(|it| it.get(suspect.field)) else {
                return true;
            };
            suspect.is_first_part_seen |= suspect.compound.first_part.accepts(value);
            !suspect.compound.whole.accepts(value)
        });
    }

    /// Refuses the first value that no record has had, if it is certainly compound or records have its first part.
    pub(crate) fn check(&self) -> Result<()> {
        match self.0.iter().find(|it| it.compound.is_certain || it.is_first_part_seen) {
            Some(suspect) => Err(Error::Usage(format!("{} {}", suspect.option, suspect.compound.refusal()))),
            None => Ok(()),
        }
    }
}
