//! Reads one column of a row group, and writes a value for each row as JSON.
//!
//! Plain columns and structs are decoded a batch of rows at a time. Lists and maps take the `parquet` crate's slower way
//! of building each row.

use std::sync::Arc;

use parquet::basic::{ConvertedType, Repetition};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{
    BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type, Int64Type,
    Int96Type,
};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::RowGroupReader;
use parquet::record::Field;
use parquet::record::reader::{ReaderIter, TreeBuilder};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

use super::arrow_schema::ArrowType;
use super::json::{TimeType, push_value};
use super::limits::MAX_BATCH_ROWS;
use super::plan::is_flat;
use crate::format::{Kind, Slot};
use crate::limits::MAX_SKIPPED_BYTES;
use crate::projection::Revision;
use crate::simd::{Literal, any, is_beyond_ascii, needs_escape};
use crate::text::write_json_string;
use crate::time::Timestamp;

/// What the readers of one row group share.
pub(super) struct Opener<'a> {
    pub(super) group: &'a dyn RowGroupReader,
    /// How many rows of a list or a map may be decoded at once.
    pub(super) batch_rows: usize,
    pub(super) revision: Revision,
}

pub(super) struct Column {
    kind: TypePtr,
    revision: Revision,
    /// A row whose definition level is at least `present` has a value. Below `null` it lacks the struct around it too.
    present: i16,
    null: i16,
    content: Content,
}

enum Content {
    Leaf(Box<Leaf>),
    /// Each member with its [`label`].
    Struct(Vec<(Literal, Column)>),
    Repeated(Box<ReaderIter>),
}

/// The text before the value of an object's member with this index, such as `,"name":`.
pub(super) fn label(index: usize, name: &str) -> Literal {
    let mut label = vec![if index == 0 { b'{' } else { b',' }];
    write_json_string(&mut label, name);
    label.push(b':');
    Literal::new(&label)
}

pub(super) fn leaves(kind: &Type) -> usize {
    if kind.is_primitive() { 1 } else { kind.get_fields().iter().map(|member| leaves(member)).sum() }
}

impl Opener<'_> {
    /// `outer_level` is the definition level of the struct around the column, and `leaf` the index of its first leaf.
    pub(super) fn open(
        &self,
        kind: &TypePtr,
        arrow: ArrowType,
        outer_level: i16,
        mut leaf: usize,
    ) -> Result<Column> {
        let present = outer_level + i16::from(kind.get_basic_info().repetition() == Repetition::OPTIONAL);
        let content = if !is_flat(kind) {
            let root = Type::group_type_builder("row").with_fields(vec![Arc::clone(kind)]).build()?;
            let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
            Content::Repeated(Box::new(
                TreeBuilder::new().with_batch_size(self.batch_rows).as_iter(schema, self.group)?,
            ))
        } else if kind.is_primitive() {
            Content::Leaf(Box::new(Leaf::open(self, leaf, arrow)?))
        } else {
            let mut members = Vec::new();
            for (index, member) in kind.get_fields().iter().enumerate() {
                members.push((
                    label(index, member.name()),
                    self.open(member, arrow.field(index, member.name()), present, leaf)?,
                ));
                leaf += leaves(member);
            }
            Content::Struct(members)
        };
        Ok(Column { kind: Arc::clone(kind), revision: self.revision, present, null: outer_level, content })
    }
}

impl Column {
    /// The next row's value as a number, if it is a usual timestamp. The row is not passed over.
    #[inline(always)]
    pub(super) fn timestamp(&mut self) -> Result<Option<Timestamp>> {
        let Content::Leaf(leaf) = &mut self.content else { return Ok(None) };
        Ok(if leaf.level()? == self.present { leaf.timestamp() } else { None })
    }

    #[inline(always)]
    pub(super) fn skip(&mut self) -> Result<()> {
        match &mut self.content {
            Content::Leaf(leaf) => leaf.advance(self.present).map(drop),
            _ => self.skip_nested(),
        }
    }

    fn skip_nested(&mut self) -> Result<()> {
        let Content::Struct(members) = &mut self.content else { return Ok(()) };
        members.iter_mut().try_for_each(|(_, member)| member.skip())
    }

    /// Appends the next row's value, and returns its slot.
    #[inline(always)]
    pub(super) fn write(&mut self, out: &mut Vec<u8>, arrow: &ArrowType) -> Result<Slot> {
        if let Content::Leaf(leaf) = &mut self.content
            && leaf.level()? == self.present
            && let Some(slot) = leaf.write_usual(out)
        {
            (leaf.row, leaf.value) = (leaf.row + 1, leaf.value + 1);
            return Ok(slot);
        }
        self.write_any(out, *arrow)
    }

    fn write_any(&mut self, out: &mut Vec<u8>, arrow: ArrowType) -> Result<Slot> {
        let (start, level) = (out.len(), self.level()?);
        match &mut self.content {
            _ if level < self.null => return self.skip().map(|()| Slot::MISSING),
            _ if level < self.present => self.skip().map(|()| out.extend_from_slice(b"null"))?,
            Content::Leaf(leaf) => {
                let value = leaf.advance(self.present)?.map_or(Ok(Field::Null), |index| leaf.field(index))?;
                push_value(out, &value, Some(&self.kind), arrow, self.revision);
            }
            Content::Struct(members) => {
                for (index, (label, member)) in members.iter_mut().enumerate() {
                    label.push_to(out);
                    member.write(out, &arrow.field(index, member.kind.name()))?;
                }
                out.push(b'}');
            }
            Content::Repeated(rows) => {
                for (_, value) in rows.next().ok_or_else(ended_early)??.get_column_iter() {
                    push_value(out, value, Some(&self.kind), arrow, self.revision);
                }
            }
        }
        Ok(Slot::of_json(out, start..out.len()))
    }

    /// The next row's definition level.
    fn level(&mut self) -> Result<i16> {
        match &mut self.content {
            Content::Leaf(leaf) => leaf.level(),
            Content::Struct(members) => members[0].1.level(),
            Content::Repeated(_) => Ok(self.present),
        }
    }
}

#[cold]
fn ended_early() -> ParquetError {
    ParquetError::General("Unexpected end of column data".to_owned())
}

/// A column of one physical type, with a batch of its rows.
struct Leaf {
    descriptor: ColumnDescPtr,
    values: Values,
    form: Form,
    /// Empty if no value can be null.
    levels: Vec<i16>,
    rows: usize,
    /// The indexes of the next row, and of the next value that is not null.
    row: usize,
    value: usize,
}

type Decoded<T> = (ColumnReaderImpl<T>, Vec<<T as DataType>::T>);

enum Values {
    Bool(Decoded<BoolType>),
    Int32(Decoded<Int32Type>),
    Int64(Decoded<Int64Type>),
    Int96(Decoded<Int96Type>),
    Float(Decoded<FloatType>),
    Double(Decoded<DoubleType>),
    Bytes(Decoded<ByteArrayType>),
    FixedBytes(Decoded<FixedLenByteArrayType>),
}

/// What the physical values mean, for the types that need no [`Field`] to be built.
#[derive(Clone, Copy)]
enum Form {
    /// Text or an integer.
    AsStored,
    Timestamp {
        per_milli: i64,
        is_utc: bool,
    },
    Other,
}

impl Leaf {
    fn open(opener: &Opener, index: usize, arrow: ArrowType) -> Result<Self> {
        use ConvertedType::{ENUM, INT_32, INT_64, JSON, NONE, TIMESTAMP_MICROS, TIMESTAMP_MILLIS, UTF8};
        let chunks = opener.group.metadata().columns();
        // Release 0.1.0 read the last of the columns that share a name, for each of them.
        let namesake = || chunks.iter().rposition(|it| it.column_path() == chunks[index].column_path());
        let index = (opener.revision == Revision::First).then(namesake).flatten().unwrap_or(index);
        let descriptor = chunks[index].column_descr_ptr();
        let values = match opener.group.get_column_reader(index)? {
            ColumnReader::BoolColumnReader(it) => Values::Bool((it, Vec::new())),
            ColumnReader::Int32ColumnReader(it) => Values::Int32((it, Vec::new())),
            ColumnReader::Int64ColumnReader(it) => Values::Int64((it, Vec::new())),
            ColumnReader::Int96ColumnReader(it) => Values::Int96((it, Vec::new())),
            ColumnReader::FloatColumnReader(it) => Values::Float((it, Vec::new())),
            ColumnReader::DoubleColumnReader(it) => Values::Double((it, Vec::new())),
            ColumnReader::ByteArrayColumnReader(it) => Values::Bytes((it, Vec::new())),
            ColumnReader::FixedLenByteArrayColumnReader(it) => Values::FixedBytes((it, Vec::new())),
        };
        let TimeType { is_in_nanos, is_utc } =
            TimeType::of(Some(descriptor.self_type()), arrow, opener.revision);
        let timestamp = |per_milli| Form::Timestamp { per_milli, is_utc };
        let form = match (&values, descriptor.converted_type()) {
            (Values::Int64(_), TIMESTAMP_MILLIS) | (Values::Int96(_), _) => timestamp(1),
            (Values::Int64(_), TIMESTAMP_MICROS) => timestamp(1_000),
            (Values::Int64(_), NONE | INT_64) if is_in_nanos => timestamp(1_000_000),
            (Values::Int64(_), NONE | INT_64) if arrow.per_second().is_none() => Form::AsStored,
            (Values::Int32(_), NONE | INT_32) | (Values::Bytes(_), NONE | UTF8 | ENUM | JSON) => {
                Form::AsStored
            }
            _ => Form::Other,
        };
        Ok(Self { descriptor, values, form, levels: Vec::new(), rows: 0, row: 0, value: 0 })
    }

    /// The next row's definition level.
    #[inline(always)]
    fn level(&mut self) -> Result<i16> {
        if self.row == self.rows {
            self.decode()?;
        }
        Ok(self.levels.get(self.row).copied().unwrap_or(0))
    }

    #[inline(never)]
    fn decode(&mut self) -> Result<()> {
        fn decode<T: DataType>((reader, values): &mut Decoded<T>, levels: &mut Vec<i16>) -> Result<usize> {
            values.clear();
            levels.clear();
            Ok(reader.read_records(MAX_BATCH_ROWS, Some(levels), None, values)?.0)
        }
        let levels = &mut self.levels;
        self.rows = match &mut self.values {
            Values::Bool(it) => decode(it, levels),
            Values::Int32(it) => decode(it, levels),
            Values::Int64(it) => decode(it, levels),
            Values::Int96(it) => decode(it, levels),
            Values::Float(it) => decode(it, levels),
            Values::Double(it) => decode(it, levels),
            Values::Bytes(it) => decode(it, levels),
            Values::FixedBytes(it) => decode(it, levels),
        }?;
        (self.row, self.value) = (0, 0);
        if self.rows == 0 { Err(ended_early()) } else { Ok(()) }
    }

    /// Passes over a row, and returns the index of its value if it has one.
    #[inline(always)]
    fn advance(&mut self, present: i16) -> Result<Option<usize>> {
        let index = (self.level()? == present).then_some(self.value);
        (self.row, self.value) = (self.row + 1, self.value + usize::from(index.is_some()));
        Ok(index)
    }

    #[inline(always)]
    fn timestamp(&self) -> Option<Timestamp> {
        let Form::Timestamp { per_milli, is_utc } = self.form else { return None };
        let millis = match &self.values {
            Values::Int64((_, values)) => values[self.value] / per_milli,
            Values::Int96((_, values)) => values[self.value].to_millis(),
            _ => return None,
        };
        Timestamp::MILLIS.contains(&millis).then_some(Timestamp { millis, is_utc })
    }

    /// Appends the next value if it is an integer, or text that needs no escape.
    #[inline(always)]
    fn write_usual(&self, out: &mut Vec<u8>) -> Option<Slot> {
        let start = out.len();
        let number = match (self.form, &self.values) {
            (Form::AsStored, Values::Bytes((_, values))) => {
                return write_plain_text(values[self.value].data(), out);
            }
            (Form::AsStored, Values::Int64((_, values))) => values[self.value],
            (Form::AsStored, Values::Int32((_, values))) => values[self.value].into(),
            _ => return None,
        };
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        Some(Slot::new(Kind::Scalar, start..out.len()))
    }

    fn field(&self, index: usize) -> Result<Field> {
        let descriptor = &self.descriptor;
        Ok(match &self.values {
            Values::Bool((_, values)) => Field::convert_bool(descriptor, values[index]),
            Values::Int32((_, values)) => Field::convert_int32(descriptor, values[index]),
            Values::Int64((_, values)) => Field::convert_int64(descriptor, values[index]),
            Values::Int96((_, values)) => Field::convert_int96(descriptor, values[index]),
            Values::Float((_, values)) => Field::convert_float(descriptor, values[index]),
            Values::Double((_, values)) => Field::convert_double(descriptor, values[index]),
            Values::Bytes((_, values)) => Field::convert_byte_array(descriptor, values[index].clone())?,
            Values::FixedBytes((_, values)) => {
                Field::convert_byte_array(descriptor, values[index].clone().into())?
            }
        })
    }
}

#[inline(always)]
fn write_plain_text(text: &[u8], out: &mut Vec<u8>) -> Option<Slot> {
    let is_plain = !any(text, |bytes| needs_escape(bytes) | is_beyond_ascii(bytes))
        || !any(text, needs_escape) && simdutf8::basic::from_utf8(text).is_ok();
    if !is_plain || out.len() + text.len() > MAX_SKIPPED_BYTES {
        return None;
    }
    out.push(b'"');
    let start = out.len();
    out.extend_from_slice(text);
    out.push(b'"');
    Some(Slot::new(Kind::String, start..start + text.len()))
}
