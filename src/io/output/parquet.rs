//! The labels as a Parquet table, with the columns of the CSV.

use super::values::Values;
use crate::error::{Context, Result};
use crate::io::input::{Cells, Input, Side};
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, FloatType, Int32Type, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

/// Rows in a row group. Readers split their work by these.
const GROUP_ROWS: usize = 1 << 20;

/// What a column holds.
#[derive(Clone, Copy)]
enum Content {
    File,
    Id,
    /// The row's number within its file.
    Row,
    Stored(Values),
}

pub fn write(
    out: impl Write + Send,
    result: &File,
    input: &Input,
    columns: &[(String, Values)],
    failed: &dyn Fn() -> String,
) -> Result<()> {
    let key = if input.has(Side::Ids) { ("id", Content::Id) } else { ("row", Content::Row) };
    let keys =
        (input.files().count() > 1).then_some(("file", Content::File)).into_iter().chain([key]);
    let contents: Vec<_> = keys
        .chain(columns.iter().map(|(name, values)| (&**name, Content::Stored(*values))))
        .collect();
    let field = |&(name, content): &(&str, Content)| {
        let (physical, logical) = match content {
            Content::Id if input.has_integer_ids() => (Physical::INT64, None),
            Content::Row => (Physical::INT64, None),
            Content::File | Content::Id => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Content::Stored(Values::Labels(_)) => (Physical::INT32, None),
            Content::Stored(Values::Shares(_)) => (Physical::FLOAT, None),
            Content::Stored(Values::Flags(_)) => {
                (Physical::INT32, Some(LogicalType::integer(8, false)))
            }
        };
        // The builder adds the older converted type, which must stand beside it.
        let field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
        Arc::new(field.with_repetition(Repetition::REQUIRED).build().expect("the types fit"))
    };
    let schema =
        Type::group_type_builder("schema").with_fields(contents.iter().map(field).collect());
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let schema = Arc::new(schema.build().expect("a group takes any fields"));
    let mut writer =
        SerializedFileWriter::new(out, schema, Arc::new(properties)).or_failure(failed)?;
    for first in (0..input.rows()).step_by(GROUP_ROWS) {
        let (rows, mut group) = (
            first..input.rows().min(first + GROUP_ROWS),
            writer.next_row_group().or_failure(failed)?,
        );
        for &(_, content) in &contents {
            let writer = group.next_column().or_failure(failed)?.expect("the schema has it");
            let mut column = Column { writer, failed };
            column.fill(content, result, input, rows.clone())?;
            column.writer.close().or_failure(failed)?;
        }
        group.close().or_failure(failed)?;
    }
    writer.close().map(drop).or_failure(failed)
}

struct Column<'a> {
    writer: SerializedColumnWriter<'a>,
    failed: &'a dyn Fn() -> String,
}

impl Column<'_> {
    fn put<T: DataType>(
        &mut self,
        values: impl IntoIterator<Item = impl Into<T::T>>,
    ) -> Result<()> {
        let values: Vec<T::T> = values.into_iter().map(Into::into).collect();
        self.writer.typed::<T>().write_batch(&values, None, None).map(drop).or_failure(self.failed)
    }

    fn fill(
        &mut self,
        content: Content,
        result: &File,
        input: &Input,
        rows: Range<usize>,
    ) -> Result<()> {
        for (path, own) in input.files() {
            let rows = own.start.max(rows.start)..own.end.min(rows.end);
            match content {
                _ if rows.is_empty() => {}
                Content::File => {
                    let name = ByteArray::from(&*path.to_string_lossy());
                    self.put::<ByteArrayType>(std::iter::repeat_n(name, rows.len()))?;
                }
                Content::Row => self.put::<Int64Type>(rows.map(|row| (row - own.start) as i64))?,
                Content::Id => match input.read_side(Side::Ids, rows)? {
                    Cells::Integers(ids) if input.has_integer_ids() => {
                        self.put::<Int64Type>(ids)?
                    }
                    ids => self.put::<ByteArrayType>(
                        ids.into_text().into_iter().map(String::into_bytes),
                    )?,
                },
                Content::Stored(Values::Labels(slot)) => {
                    self.put::<Int32Type>(slot.read::<i32>(result, rows).or_failure(self.failed)?)?
                }
                Content::Stored(Values::Shares(slot)) => {
                    self.put::<FloatType>(slot.read::<f32>(result, rows).or_failure(self.failed)?)?
                }
                Content::Stored(Values::Flags(slot)) => {
                    self.put::<Int32Type>(slot.read::<u8>(result, rows).or_failure(self.failed)?)?
                }
            }
        }
        Ok(())
    }
}
