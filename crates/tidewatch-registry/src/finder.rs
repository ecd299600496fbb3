//! Decides what a message's key or value is: a record of some schema, or plain bytes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::fast::RandomState;
use tidewatch_formats::datum::{Damage, Datum};

use crate::fetch::Compiled;
use crate::frame::{Frame, SchemaId};
use crate::registry::{Registry, Unresolved};
use crate::schema_file::SchemaFiles;

/// A message's key, or its value.
pub struct Part<'a> {
    /// As they are in the message.
    pub bytes: &'a [u8],
    /// The value of [`KEY_ID_HEADER`](crate::KEY_ID_HEADER) or [`VALUE_ID_HEADER`](crate::VALUE_ID_HEADER).
    pub id_header: Option<&'a [u8]>,
    /// Whether the message was written within the last few seconds. If the registry lacks its schema, it is asked again.
    pub is_fresh: &'a dyn Fn() -> bool,
}

impl Part<'_> {
    /// Whether it names a registry's schema, or seems to.
    pub fn names_schema(&self) -> bool {
        Frame::of(self.bytes, self.id_header).is_some()
    }

    /// Whether, as a key, it may only seem to name a schema, as a number from Java's `LongSerializer` does.
    #[inline]
    pub fn may_be_plain_key(&self) -> bool {
        Frame::of(self.bytes, self.id_header).is_some_and(|frame| frame.may_be_plain_key())
    }
}

/// What a [`Part`] holds.
pub enum Content<'a> {
    /// Bytes that have no schema.
    Plain(&'a [u8]),
    /// JSON that has a JSON Schema, without the prefix that named that.
    Json(&'a [u8]),
    /// An Avro or Protobuf record.
    Datum(Datum<'a>),
    /// The bytes can't be read, for this reason.
    Unreadable(String),
}

/// Finds the schemas of one partition's keys, or of its values. The default knows of none.
#[derive(Clone, Default)]
pub struct SchemaFinder {
    origin: Origin,
    /// What the registry has given, so that a usual message takes no lock.
    known: HashMap<SchemaId, Arc<Compiled>, RandomState>,
    /// The schema of the part that was prepared last, which is mostly that of the next too.
    current: Option<(SchemaId, Arc<Compiled>)>,
}

#[derive(Clone, Default)]
enum Origin {
    #[default]
    None,
    Registry(Arc<Registry>),
    Files(Arc<SchemaFiles>),
}

impl SchemaFinder {
    /// For messages that name their schema in this registry. One that names none is plain.
    pub fn registry(registry: Arc<Registry>) -> Self {
        Self { origin: Origin::Registry(registry), ..Self::default() }
    }

    /// For messages that all have the schema of these files.
    pub fn files(files: SchemaFiles) -> Self {
        Self { origin: Origin::Files(Arc::new(files)), ..Self::default() }
    }

    /// Whether it has a registry or files to look in.
    #[inline]
    pub fn has_schemas(&self) -> bool {
        !matches!(self.origin, Origin::None)
    }

    /// Whether it looks in a registry.
    pub fn has_registry(&self) -> bool {
        matches!(self.origin, Origin::Registry(_))
    }

    /// Whether the bytes begin with the prefix of the Avro or Protobuf schema that was prepared last.
    #[inline]
    pub fn has_current_prefix(&self, bytes: &[u8]) -> bool {
        let current = self.current.as_ref().filter(|(_, schema)| !matches!(**schema, Compiled::Json));
        current.zip(Frame::of(bytes, None)).is_some_and(|((id, _), frame)| *id == frame.id)
    }

    /// Makes sure that the part's schema is at hand. It never waits.
    ///
    /// # Errors
    /// While the schema is being fetched, or if it can't be had. The part's [`content`](Self::content) is then unreadable.
    #[inline]
    pub fn prepare(&mut self, part: &Part) -> Result<(), Unresolved> {
        if let Origin::Registry(registry) = &self.origin
            && let Some(Frame { id, .. }) = Frame::of(part.bytes, part.id_header)
            && self.current.as_ref().is_none_or(|(current, _)| *current != id)
        {
            if let Entry::Vacant(place) = self.known.entry(id) {
                place.insert(registry.look_up(id, part.is_fresh)?);
            }
            self.current = self.known.get(&id).map(|schema| (id, Arc::clone(schema)));
        }
        Ok(())
    }

    /// What the part holds that was [prepared](Self::prepare) last.
    #[inline]
    pub fn content<'a>(&'a self, part: &Part<'a>) -> Content<'a> {
        match (&self.origin, Frame::of(part.bytes, part.id_header)) {
            (Origin::Files(files), frame) if files.are_json() => {
                Content::Json(frame.map_or(part.bytes, |it| it.data))
            }
            (Origin::Files(files), _) => {
                files.datum(part.bytes).map_or_else(|why| Content::Unreadable(why.to_owned()), Content::Datum)
            }
            (_, None) => Content::Plain(part.bytes),
            (Origin::None, Some(frame)) => Content::Unreadable(needs_registry(frame.id)),
            (Origin::Registry(registry), Some(frame)) => {
                match self.current.as_ref().filter(|it| it.0 == frame.id).map(|it| &*it.1) {
                    Some(Compiled::Json) => Content::Json(frame.data),
                    Some(Compiled::Avro(schema)) if let Some(kind) = schema.type_at([0]) => {
                        Content::Datum(schema.datum(kind, frame.data))
                    }
                    Some(Compiled::Protobuf(schema)) if let Some((kind, data)) = frame.protobuf(schema) => {
                        Content::Datum(schema.datum(kind, data))
                    }
                    Some(_) => Content::Unreadable(format!(
                        "it names a type of message that {} doesn't have",
                        frame.id
                    )),
                    None => Content::Unreadable(registry.lacks(frame.id)),
                }
            }
        }
    }

    /// The reason to reject a part whose record has this damage. It names the likely cause.
    #[cold]
    pub fn explain(&self, part: &Part, damage: Damage) -> String {
        match (&self.origin, Frame::of(part.bytes, part.id_header)) {
            (Origin::Registry(_), Some(frame)) => {
                format!("it doesn't fit {} of the registry: {damage}", frame.id)
            }
            (_, Some(frame)) => format!("{}, in place of --schema", needs_registry(frame.id)),
            (Origin::Files(files), None) if files.may_name_another(part.bytes) => {
                "it names another version of its Avro schema: give --schema once for each version".to_owned()
            }
            _ => format!("it doesn't fit the schema of --schema: {damage}"),
        }
    }
}

fn needs_registry(id: SchemaId) -> String {
    format!(
        "it is Avro, Protobuf or JSON with {id} of a schema registry: give the registry's address with --schema-registry"
    )
}
