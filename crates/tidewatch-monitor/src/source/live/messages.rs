//! Decodes Kafka's messages: the value as each rule is to parse it, and the fields that come beside it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::UTF_8;
use tidewatch::connector::{RecordTime, Secret, SourceOutput};
use tidewatch::{EventTime, Notifier};
use tidewatch_formats::datum::{ConnectJson, Damaged, JsonWriter, Transcoder, push_key, push_key_field};
use tidewatch_formats::{FieldId, Framing, Layout, Syntax};
use tidewatch_kafka::{Cluster, Message, NotReady};
use tidewatch_registry::{Content, Part, Registry, SchemaFiles, SchemaFinder, Unresolved};
use tidewatch_registry::{KEY_ID_HEADER, VALUE_ID_HEADER};

use crate::decode::live::{Envelope, Item, LiveDecoder};
use crate::decode::{Decoded, Disposition, Record};
use crate::error::{Error, Result};
use crate::outcome::Position;
use crate::spec::SourceOptions;
use crate::watch::{MessageField, Watch, now};

/// A message younger than this may name a schema that has not reached every server of the registry.
const FRESH_FOR: Duration = Duration::from_secs(5);

const NOT_TEXT: &str =
    "it is not text in UTF-8: for Avro or Protobuf give --schema, and for other text --encoding";

/// Where the schemas of a source's messages are found.
#[derive(Clone)]
pub(super) struct Schemas {
    pub(super) registry: Option<Arc<Registry>>,
    keys: SchemaFinder,
    values: SchemaFinder,
}

impl Schemas {
    /// Reads the files, and makes no request. The registry's login is among the `cluster`'s settings.
    pub(super) fn new(source: &SourceOptions, cluster: &Cluster, notify: Option<&Notifier>) -> Result<Self> {
        let registry = source.schema_registry.as_deref().map(|urls| {
            let setting = |name: &str| cluster.setting(name).map(str::to_owned);
            let registry =
                Secret::resolve(urls).and_then(|it| Registry::new(it.expose(), setting, notify.cloned()));
            registry.map(Arc::new).map_err(|cause| Error::usage(format!("--schema-registry: {cause}")))
        });
        let registry = registry.transpose()?;
        let finder = |option: &str, files: &[_]| match files {
            [] => Ok(registry.clone().map(SchemaFinder::registry).unwrap_or_default()),
            _ => SchemaFiles::read(files)
                .map(SchemaFinder::files)
                .map_err(|cause| Error::usage(format!("{option} {cause}"))),
        };
        Ok(Self {
            keys: finder("--key-schema", &source.key_schemas)?,
            values: finder("--schema", &source.schemas)?,
            registry,
        })
    }
}

/// Decodes one partition's messages.
pub(super) struct MessageDecoder {
    live: LiveDecoder,
    unwrapper: Unwrapper,
}

impl Clone for MessageDecoder {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.live.watches), &self.unwrapper.schemas)
    }
}

impl MessageDecoder {
    pub(super) fn new(watches: Arc<[Watch]>, schemas: &Schemas) -> Self {
        let transcoder =
            |it: &Watch| Transcoder::new(Arc::clone(&it.config.formats.schema), &it.config.times);
        let mut fields = watches.iter().flat_map(|watch| &watch.config.selection().message_fields);
        let unwrapper = Unwrapper {
            schemas: schemas.clone(),
            reads_key: fields.any(|(_, field)| field.is_of_key()),
            transcoders: watches.iter().map(transcoder).collect(),
            connect: ConnectJson::default(),
            key: KeyReader::default(),
            fields: Vec::new(),
            needed_registry: false,
            has_seen_id_header: false,
        };
        Self { live: LiveDecoder::new(watches), unwrapper }
    }

    /// Emits a message's items. One that holds no record, such as a tombstone, counts as skipped for every rule.
    pub(super) fn decode(
        &mut self,
        message: &Message,
        out: &mut SourceOutput<Item>,
    ) -> tidewatch::Result<()> {
        let LiveDecoder { watches, decoders, items } = &mut self.live;
        let time =
            (EventTime::from_unix_millis(out.now().unix_millis()).max(out.arrival_time()), out.clock());
        let skips_lost = watches[0].source.skip_lost;
        let unwrapped =
            self.unwrapper.unwrap(watches, message, time, skips_lost, |watch, layout, bytes, envelope| {
                decoders[watch].decode(&watches[watch], layout, bytes, envelope, || position(message), items);
            });
        match unwrapped {
            Ok(()) => {}
            Err(Unresolved::Fetching { is_outage, .. }) => return Err(NotReady { is_outage }.into()),
            Err(unusable) => return unusable.wait(false),
        }
        if items.is_empty() {
            let disposition = Some(Disposition::Skipped);
            let skipped =
                |watch| (RecordTime::Unknown, Item { watch, disposition, decoded: Decoded::Nothing });
            items.extend((0..watches.len()).map(skipped));
        }
        message.emit_all(out, items.drain(..));
        Ok(())
    }

    /// Shows `visit` a sampled message's record as each watch classifies it, with that watch's index. It waits for the message's
    /// schema and, if it is `patient`, for a registry that is down. If the registry lacks the schema, the record is rejected, as the
    /// job may never come to read it.
    pub(super) fn inspect(
        &mut self,
        message: &Message,
        patient: bool,
        mut visit: impl FnMut(usize, Record),
    ) -> tidewatch::Result<()> {
        let LiveDecoder { watches, decoders, .. } = &mut self.live;
        let mut read = |index: usize, layout: &Layout, bytes: &[u8], envelope: &Envelope| {
            decoders[index].visit(layout, bytes, envelope, |record| visit(index, record));
        };
        while let Err(unresolved) = self.unwrapper.unwrap(watches, message, (now(), None), true, &mut read) {
            unresolved.wait(patient)?;
        }
        Ok(())
    }

    /// Whether the last value was rejected because it names a registry's schema, and no registry was asked.
    pub(super) fn needed_registry(&self) -> bool {
        self.unwrapper.needed_registry
    }
}

pub(super) fn position(message: &Message) -> Position {
    Position::Offset { topic: message.topic.into(), partition: message.partition, offset: message.offset }
}

struct Unwrapper {
    schemas: Schemas,
    /// Whether any watch has a field of the key.
    reads_key: bool,
    /// By watch.
    transcoders: Vec<Transcoder>,
    connect: ConnectJson,
    key: KeyReader,
    /// The values of one watch's [`MessageField`]s. The strings are reused.
    fields: Vec<(FieldId, String)>,
    needed_registry: bool,
    /// Whether a value of this partition has named its schema in a header.
    has_seen_id_header: bool,
}

/// How an attempt to unwrap a message has ended.
enum Attempt {
    Done,
    /// A header names the value's schema, and was not looked for at first. No watch has been given the value.
    MissedHeader,
}

impl Unwrapper {
    /// Calls `read` for each watch, with the message's value as that watch is to parse it. A tombstone gives no call, and
    /// neither does a message that has to wait for a schema. One whose schema the registry lacks is an error, unless the caller
    /// `skips_lost`: then it is rejected.
    #[inline]
    fn unwrap(
        &mut self,
        watches: &[Watch],
        message: &Message,
        time: (EventTime, Option<EventTime>),
        skips_lost: bool,
        mut read: impl FnMut(usize, &Layout, &[u8], &Envelope),
    ) -> Result<(), Unresolved> {
        // The second attempt looks for the header first, so there is no third.
        while let Attempt::MissedHeader = self.attempt(watches, message, time, skips_lost, &mut read)? {}
        Ok(())
    }

    #[inline]
    fn attempt(
        &mut self,
        watches: &[Watch],
        message: &Message,
        (now, clock): (EventTime, Option<EventTime>),
        skips_lost: bool,
        mut read: impl FnMut(usize, &Layout, &[u8], &Envelope),
    ) -> Result<Attempt, Unresolved> {
        let Self {
            schemas: Schemas { keys, values, registry },
            transcoders,
            connect,
            key,
            fields,
            needed_registry,
            has_seen_id_header,
            ..
        } = self;
        let Some(bytes) = message.value else { return Ok(Attempt::Done) };
        *needed_registry = false;
        let Watch { source, encoding, .. } = &watches[0];
        let is_fresh = || message.timestamp.is_none_or(|time| now.since(time) < FRESH_FOR);
        let part = |bytes, header: &str, may_have_header: bool| {
            let id_header = may_have_header.then(|| message.header(|name| name == header)).flatten();
            Part { bytes, id_header, is_fresh: &is_fresh }
        };
        // librdkafka's search for a header costs as much as decoding does, even if there is none. So where producers use
        // prefixes, the header is looked for only if the record doesn't fit the schema of its prefix.
        let trusts_prefix = !*has_seen_id_header && values.has_current_prefix(bytes);
        // With no registry the header serves only to say why a value can't be read, so JSON is spared the search.
        let needs_header = registry.is_some() || !values.has_schemas() && !bytes.starts_with(b"{");
        let value = part(bytes, VALUE_ID_HEADER, needs_header && !trusts_prefix);
        *has_seen_id_header |= value.id_header.is_some();
        // Text in UTF-16, or in a log, may well begin with a zero.
        let is_text = source.pattern.is_some() || *encoding != UTF_8;
        match if is_text { Ok(()) } else { values.prepare(&value) } {
            Err(Unresolved::Lacking(_)) if skips_lost || watches.iter().all(needs_no_schema) => {}
            prepared => prepared?,
        }
        if self.reads_key {
            let mut part = part(message.key.unwrap_or_default(), KEY_ID_HEADER, registry.is_some());
            let may_be_plain = part.may_be_plain_key();
            if may_be_plain {
                // Numbers seem to name ever new schemas, and waiting for each would hold the partition back.
                part.is_fresh = &|| false;
            }
            match keys.prepare(&part) {
                Err(Unresolved::Lacking(_) | Unresolved::Failed(_)) if may_be_plain => {}
                Err(Unresolved::Lacking(_)) if skips_lost => {}
                Err(Unresolved::Lacking(why)) => return Err(Unresolved::Lacking(about_key(&why))),
                prepared => prepared?,
            }
            key.read(keys, &part, source.debezium);
        }
        let content = match values.content(&value) {
            _ if is_text => Content::Plain(bytes),
            Content::Plain(json) | Content::Json(json) if source.debezium => match connect.payload(json) {
                b"null" => return Ok(Attempt::Done),
                payload => Content::Json(payload),
            },
            content => content,
        };
        for (index, watch) in watches.iter().enumerate() {
            let formats = &watch.config.formats;
            let fields = beside_value(&formats.selection.message_fields, message, key, &content, fields);
            let envelope =
                Envelope { fields, own_time: message.timestamp, ..Envelope::of_line(now, now, clock) };
            let mut read = |layout: &Layout, bytes: &[u8]| read(index, layout, bytes, &envelope);
            let mut refuse = |reason, remains: &[u8]| read(&Layout::refusing(reason, remains), bytes);
            let mut has_missed_header = || {
                let may_have = trusts_prefix && index == 0;
                *has_seen_id_header |= may_have && message.header(|name| name == VALUE_ID_HEADER).is_some();
                may_have && *has_seen_id_header
            };
            // A fault in the key may spare the first watch the decoding that would show a missed header.
            if key.fault.is_some() && has_missed_header() {
                return Ok(Attempt::MissedHeader);
            }
            if let Some(fault) = &key.fault
                && formats.selection.message_fields.iter().any(|(_, field)| field.is_of_key())
            {
                refuse(about_key(fault), bytes);
                continue;
            }
            let is_opaque = || is_opaque(watch);
            let lacks_registry = || !values.has_registry() && value.names_schema();
            match &content {
                Content::Plain(text) if !is_text && is_binary(text) && !is_opaque() => {
                    refuse(NOT_TEXT.to_owned(), text)
                }
                Content::Plain(text) | Content::Json(text) => read_text(watch, text, is_opaque, read),
                Content::Datum(datum) => match transcoders[index].block(*datum) {
                    Ok((layout, block)) => read(layout, block),
                    Err(_) if has_missed_header() => return Ok(Attempt::MissedHeader),
                    Err(_) if is_opaque() => read_opaque(bytes, read),
                    Err(Damaged { damage, start }) => {
                        *needed_registry = lacks_registry();
                        // The fields before the damage may tell whose end was lost. If there are none, the bytes say more.
                        refuse(
                            values.explain(&value, damage),
                            if start.contains(&b',') { start } else { bytes },
                        );
                    }
                },
                Content::Unreadable(_) if has_missed_header() => return Ok(Attempt::MissedHeader),
                Content::Unreadable(_) if needs_no_schema(watch) => read_text(watch, bytes, || true, read),
                Content::Unreadable(reason) => {
                    *needed_registry = lacks_registry();
                    refuse(reason.clone(), bytes);
                }
            }
        }
        Ok(Attempt::Done)
    }
}

/// A heartbeat may be any bytes at all, if the rule needs only its key and its timestamp.
fn is_opaque(watch: &Watch) -> bool {
    let formats = &watch.config.formats;
    !formats.schema.has_pattern() && formats.selection.needs_no_field()
}

/// Whether the rule needs no field of a value, nor the name of its type.
fn needs_no_schema(watch: &Watch) -> bool {
    let fields = &watch.config.selection().message_fields;
    is_opaque(watch) && !fields.iter().any(|(_, field)| matches!(field, MessageField::TypeName))
}

/// Whether a value is neither a JSON object nor any other text in UTF-8.
#[inline]
fn is_binary(value: &[u8]) -> bool {
    let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    !value.trim_ascii_start().starts_with(b"{")
        && (value.iter().any(is_control) || str::from_utf8(value).is_err())
}

fn about_key(fault: &str) -> String {
    format!("its key can't be read, as {fault}")
}

#[inline]
fn read_text(watch: &Watch, text: &[u8], is_opaque: impl Fn() -> bool, mut read: impl FnMut(&Layout, &[u8])) {
    let transcode = || watch.encoding.decode_without_bom_handling_and_without_replacement(text);
    let decoded = (watch.encoding != UTF_8).then(transcode).flatten();
    let text = decoded.as_deref().map_or(text, str::as_bytes);
    if !text.trim_ascii_start().starts_with(b"{") && is_opaque() {
        return read_opaque(text, read);
    }
    let syntax = if watch.config.formats.schema.has_pattern() { Syntax::Pattern } else { Syntax::Json };
    read(&Layout::new(Framing::Whole, syntax), text);
}

fn read_opaque(bytes: &[u8], mut read: impl FnMut(&Layout, &[u8])) {
    let wrapped = serde_json::json!({ "value": String::from_utf8_lossy(bytes) });
    read(&Layout::new(Framing::Whole, Syntax::Json), wrapped.to_string().as_bytes());
}

/// The values of those of `wanted` that the message has, which are written to the start of `buffer`.
#[inline]
fn beside_value<'a>(
    wanted: &[(FieldId, MessageField)],
    message: &Message,
    key: &KeyReader,
    content: &Content,
    buffer: &'a mut Vec<(FieldId, String)>,
) -> &'a [(FieldId, String)] {
    let mut count = 0;
    for (id, field) in wanted {
        buffer.resize_with(buffer.len().max(count + 1), Default::default);
        let (place, text) = &mut buffer[count];
        *place = *id;
        text.clear();
        match (field, content) {
            _ if key.fault.is_some() && field.is_of_key() => continue,
            (MessageField::Key, _) if key.is_record => push_key(&key.text, text),
            (MessageField::Key, _) => text.push_str(&key.text),
            (MessageField::InKey(path), _) if push_key_field(&key.text, path, text) => {}
            (MessageField::Topic, _) => text.push_str(message.topic),
            (MessageField::Header(name), _) if let Some(value) = message.header(|it| name.matches(it)) => {
                text.push_str(&spelled(value));
            }
            (MessageField::TypeName, Content::Datum(datum)) => text.push_str(datum.type_name()),
            _ => continue,
        }
        count += 1;
    }
    &buffer[..count]
}

/// The current message's key.
#[derive(Default)]
struct KeyReader {
    text: String,
    /// Whether `text` is the JSON of a key that has a schema.
    is_record: bool,
    /// Why it can't be read with the registry's schema that it names. Any other spelling would miss its case.
    fault: Option<String>,
    writer: JsonWriter,
    connect: ConnectJson,
}

impl KeyReader {
    /// A key that only looks as if it had a schema, as a serialized number may, is spelled like any other.
    #[inline]
    fn read(&mut self, schemas: &SchemaFinder, key: &Part, is_connect: bool) {
        let content = if schemas.has_schemas() { schemas.content(key) } else { Content::Plain(key.bytes) };
        let is_json = |text| serde_json::from_slice::<serde_json::Value>(text).is_ok();
        let json = match content {
            _ if key.bytes.is_empty() => Ok(None),
            Content::Datum(datum) => {
                self.writer.value(datum).map(Some).map_err(|it| schemas.explain(key, it))
            }
            Content::Json(json) => Ok(Some(json).filter(|_| !key.may_be_plain_key() || is_json(json))),
            Content::Plain(json) if is_connect && matches!(json, [b'{' | b'"', ..]) => {
                Ok(Some(self.connect.payload(json)))
            }
            Content::Plain(_) => Ok(None),
            Content::Unreadable(why) => Err(why),
        };
        self.fault = None;
        let json = json.unwrap_or_else(|why| {
            self.fault = (schemas.has_registry() && !key.may_be_plain_key()).then_some(why);
            None
        });
        let json = json.and_then(|json| str::from_utf8(json).ok());
        self.is_record = json.is_some();
        self.text.clear();
        self.text.push_str(&json.map_or_else(|| spelled(key.bytes), Cow::Borrowed));
    }
}

/// Spells bytes that are not plain text, such as a serialized number, in hexadecimal, so that no two keys become one.
fn spelled(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(char::is_control) => text.into(),
        _ => format!("0x{}", hex::encode(bytes)).into(),
    }
}
