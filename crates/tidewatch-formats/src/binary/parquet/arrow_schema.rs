//! Reads two facts that Parquet's types lack: that a number is a duration, and whether an `INT96` time has a zone.
//!
//! pandas, Polars and pyarrow all store Arrow's schema in the file, which says both.

use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::file::metadata::FileMetaData;
use polars_arrow_format::ipc::planus::{self, ReadAsRoot, Vector};
use polars_arrow_format::ipc::{FieldRef, MessageHeaderRef, MessageRef, TimeUnit, TypeRef};

/// A marker and a length come before the message.
const PREFIX_BYTES: usize = 8;

/// The encoded Arrow schema in the file's metadata. Empty if there is none.
pub(super) fn stored_schema(metadata: &FileMetaData) -> Vec<u8> {
    let note = metadata.key_value_metadata().and_then(|all| all.iter().find(|it| it.key == "ARROW:schema"));
    note.and_then(|it| BASE64_STANDARD.decode(it.value.as_ref()?).ok()).unwrap_or_default()
}

/// The Arrow type of one value. The default is unknown.
#[derive(Clone, Copy, Default)]
pub(super) struct ArrowType<'a> {
    own: Option<TypeRef<'a>>,
    parts: Option<Vector<'a, planus::Result<FieldRef<'a>>>>,
}

impl<'a> ArrowType<'a> {
    pub(super) fn of_rows(schema: &'a [u8]) -> Self {
        let message = schema.get(PREFIX_BYTES..).and_then(|it| MessageRef::read_as_root(it).ok());
        match message.and_then(|it| it.header().ok()?) {
            Some(MessageHeaderRef::Schema(schema)) => {
                Self { own: None, parts: schema.fields().ok().flatten() }
            }
            _ => Self::default(),
        }
    }

    /// The type of a row's or struct's field. Its name must agree, since some tools copy the schema of their input.
    pub(super) fn field(self, index: usize, name: &str) -> Self {
        Self::of(self.part(index).filter(|field| field.name().ok().flatten() == Some(name)))
    }

    pub(super) fn list_item(self) -> Self {
        Self::of(self.part(0))
    }

    pub(super) fn map_value(self) -> Self {
        Self::of(self.list_item().part(1))
    }

    /// If it is a duration, how many of its units make a second.
    pub(super) fn per_second(self) -> Option<f64> {
        let TypeRef::Duration(duration) = self.own? else { return None };
        Some(match duration.unit().ok()? {
            TimeUnit::Second => 1.0,
            TimeUnit::Millisecond => 1e3,
            TimeUnit::Microsecond => 1e6,
            TimeUnit::Nanosecond => 1e9,
        })
    }

    pub(super) fn is_time_with_no_zone(self) -> bool {
        matches!(self.own, Some(TypeRef::Timestamp(it)) if matches!(it.timezone(), Ok(None | Some(""))))
    }

    fn part(self, index: usize) -> Option<FieldRef<'a>> {
        self.parts?.get(index)?.ok()
    }

    fn of(field: Option<FieldRef<'a>>) -> Self {
        Self { own: field.and_then(|it| it.type_().ok()?), parts: field.and_then(|it| it.children().ok()?) }
    }
}
