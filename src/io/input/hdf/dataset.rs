//! One dataset, as a table or as a single column.

use super::chunks::Reader;
use super::handle::Handle;
use super::heap::Heap;
use super::types::{self, Member, Value, VariableText};
use super::{attributes, storage};
use crate::error::{Context, Result, refuse};
use crate::io::input::binary::{
    Array, Entry, Field, Geometry, Kind, Number, Packing, RawFile, Storage, Table, Texts,
};
use crate::io::input::grid::Attribute;
use crate::io::input::limits::MAX_ROW_BYTES;
use crate::io::input::tree::{self, Holds, Object, Place};
use crate::io::input::writers;
use hdf5::dataset::{FillValue, Layout};
use hdf5::plist::DatasetCreate;
use hdf5::{Dataset, Datatype};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

const MATLAB_NUMBERS: [&str; 11] = [
    "double", "single", "logical", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32",
    "uint64",
];

/// A box of text of any length, in the dataset itself or in a `member` of its records.
pub fn read_texts(
    dataset: &Dataset,
    member: Option<&str>,
    block: &[Range<usize>],
) -> hdf5::Result<Vec<String>> {
    let text = VariableText::of(dataset, member)?;
    // A virtual dataset's references lead into the heaps of other files.
    if dataset.layout() == Layout::Virtual {
        return text.read(block);
    }
    Heap::of(dataset)?.texts(block.iter().map(Range::len).product(), |reference, out| {
        let memory =
            member.map_or(Ok(reference.clone()), |name| types::record(&[(name, reference)]))?;
        types::read_block(dataset, &memory, block, out)
    })
}

pub struct Data {
    pub dataset: Dataset,
    pub place: Place,
}

impl Data {
    fn reading(&self) -> String {
        format!("cannot read {}", self.place)
    }

    fn matlab_class(&self) -> Option<String> {
        let object: &dyn Object = self;
        object.texts("MATLAB_class").pop()
    }

    /// MATLAB stores its arrays with the axes reversed.
    fn seen_shape(&self) -> Vec<usize> {
        let mut shape = self.dataset.shape();
        if self.matlab_class().is_some() {
            shape.reverse();
        }
        shape
    }

    /// The length of the last axis, if that runs along each text, as in netCDF's characters.
    fn letters(&self) -> Option<usize> {
        let [_, .., len @ 1..=MAX_ROW_BYTES] = self.dataset.shape()[..] else { return None };
        let are_letters = self.dataset.dtype().ok()?.size() == 1
            && matches!(self.value(), Ok(Value::Fixed { kind: Kind::Utf8(1), .. }));
        (are_letters && attributes::is_netcdf_variable(&self.dataset)).then_some(len)
    }

    /// What `all` has for each axis of the values, which a text's letters are not.
    fn without_letters<T>(&self, mut all: Vec<T>) -> Vec<T> {
        all.pop_if(|_| self.letters().is_some());
        all
    }

    /// What the dataset holds, unless it is something that would be misread as numbers.
    fn value(&self) -> Result<Value> {
        let name = &self.place;
        if let Some(class) = self.matlab_class() {
            let numeric = MATLAB_NUMBERS.contains(&&*class);
            if !numeric || self.attribute("MATLAB_empty").is_some() {
                let class = if numeric { "empty array" } else { &class };
                refuse!("{name} is a MATLAB {class}; save it as a numeric array");
            }
        }
        if self.dataset.ndim() == 0 {
            refuse!("{name} holds a single value, and no rows");
        }
        let stored = self.dataset.dtype().and_then(|stored| types::classify(&stored));
        let value = stored.or_input(|| self.reading())?;
        if let Value::Record(members) = &value
            && let [real, imaginary] = &members[..]
            && [("r", "i"), ("real", "imag")].contains(&(&real.name, &imaginary.name))
        {
            refuse!("{name} holds complex numbers; save their magnitudes or their parts");
        }
        Ok(value)
    }

    /// The geometry of a dataset that can be read, and whether parts of it were never written.
    fn geometry(&self, item: usize) -> Result<(Geometry, bool)> {
        let geometry = Geometry::new(self.seen_shape(), self.matlab_class().is_some(), item);
        geometry.check(&self.place.to_string())?;
        // A link may lead to another file than the one that was checked.
        let file = PathBuf::from(self.dataset.filename());
        if *file != *self.place.file && writers::is_held(&file) {
            return Err(writers::unfinished(&file));
        }
        Ok((geometry, storage::has_gaps(&self.dataset, 0)?))
    }

    fn handle(&self) -> Handle {
        Handle::new(&self.dataset, (self.place.file.to_path_buf(), self.place.path.clone()))
    }

    fn array(&self, memory: Datatype, packing: Packing) -> Result<Rc<Array>> {
        let (dataset, (geometry, has_gaps)) = (&self.dataset, self.geometry(memory.size())?);
        let as_stored = dataset.dtype().is_ok_and(|stored| stored == memory);
        let storage = match dataset.offset().filter(|_| as_stored && dataset.storage_size() > 0) {
            Some(offset) => {
                Storage::Raw(RawFile::open(dataset.filename().as_ref(), offset, &geometry)?)
            }
            None => {
                let reader = Reader::new(dataset, self.handle(), memory, as_stored);
                Storage::Library(Box::new(reader.or_input(|| self.reading())?), dataset.chunk())
            }
        };
        let mut array = Array::new(self.place.to_string(), geometry, storage, packing);
        array.has_gaps = has_gaps;
        Ok(Rc::new(array))
    }

    /// Text of any length, in the dataset itself or in a `member` of its records.
    fn texts(&self, member: Option<&str>) -> Result<Entry> {
        let (handle, member, reading) = (self.handle(), member.map(String::from), self.reading());
        let decode = move |block: &[Range<usize>]| {
            let cells = handle.with(|dataset| read_texts(dataset, member.as_deref(), block));
            cells.or_input(|| format!("{reading}, which may be damaged"))
        };
        let chunk = self.dataset.chunk().map_or(1, |chunk| chunk[0]);
        Ok(Entry::Labels(Rc::new(Texts::new(self.geometry(1)?.0.shape, chunk, decode))))
    }

    /// The fill value of a dataset that has no `_FillValue`.
    fn default_fill(&self, number: Number) -> Option<f64> {
        let is_set = |list: &DatasetCreate| list.fill_value_defined() == FillValue::UserDefined;
        let own =
            self.dataset.dcpl().ok().filter(is_set).and_then(|list| list.fill_value_as::<f64>());
        // Zero is too often both the fill value and a measurement.
        let own = own.filter(|&fill| fill != 0.0);
        match attributes::is_netcdf_variable(&self.dataset) {
            // In no-fill mode the file does not record netCDF's defaults, but writers still use them.
            true => tree::standard_fill(number).map(|standard| own.unwrap_or(standard)),
            false => own,
        }
    }

    fn record_table(&self, members: &[Member]) -> Result<Table> {
        let (dataset, path) = (&self.dataset, &self.place.file);
        let fixed = members.iter().filter_map(|member| match &member.value {
            Value::Fixed { memory, .. } => Some((member, memory)),
            _ => None,
        });
        // Records that need no conversion are read as they are stored, which is far quicker.
        let as_stored = fixed.clone().filter(|(member, memory)| member.stored == **memory).count()
            == members.len();
        let memory = match as_stored {
            true => dataset.dtype(),
            false => {
                types::record(&fixed.map(|(m, memory)| (&*m.name, memory)).collect::<Vec<_>>())
            }
        };
        let array = self.array(memory.or_input(|| self.reading())?, Packing::default())?;
        let (mut table, mut packed) = (Table::of_records(self.seen_shape()), 0);
        for Member { name, offset, value, .. } in members {
            match value {
                &Value::Fixed { kind, count, is_category, .. } => {
                    let offset = if as_stored { *offset } else { packed };
                    packed += count * kind.size();
                    if offset + count * kind.size() > array.geometry.item {
                        refuse!("{} is damaged: {name} lies outside its record", array.name);
                    }
                    let field = Field { offset, ..Field::whole(array.clone(), kind) };
                    match is_category {
                        true => table.push(name.clone(), Entry::Labels(Rc::new(field))),
                        false => table.push_field(path, name, field, count)?,
                    }
                }
                Value::Text => table.push(name.clone(), self.texts(Some(name))?),
                _ => table.push(name.clone(), Entry::Unreadable),
            }
        }
        Ok(table)
    }
}

impl Object for Data {
    fn place(&self) -> &Place {
        &self.place
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        attributes::read(&self.dataset, name)
    }

    fn attribute_names(&self) -> Vec<String> {
        self.dataset.attr_names().unwrap_or_default()
    }

    fn shape(&self) -> Option<Vec<usize>> {
        Some(self.without_letters(self.seen_shape()))
    }

    fn dimensions(&self) -> Option<Vec<String>> {
        attributes::dimensions(&self.dataset).map(|names| self.without_letters(names))
    }

    fn holds(&self) -> Holds {
        let is_no_data = self.attribute("MATLAB_empty").is_some()
            || self.matlab_class().is_some_and(|class| class == "char");
        match self.value() {
            // MATLAB's cells, objects and struct arrays, and complex numbers, may well be the data.
            Err(_) if !is_no_data => Holds::Table,
            Ok(Value::Other) if self.dataset.ndim() > 1 => Holds::Table,
            Ok(Value::Record(_) | Value::Fixed { count: 2.., .. }) => Holds::Table,
            Ok(Value::Fixed { kind: Kind::Number(_), .. }) => Holds::Numbers,
            _ => Holds::Other,
        }
    }

    fn entry(&self) -> Result<Entry> {
        match self.value()? {
            Value::Fixed { mut kind, count: 1, memory, .. } => {
                let packing = match &mut kind {
                    Kind::Number(number) => {
                        tree::packing(self, number, self.default_fill(*number))?
                    }
                    _ => Packing::default(),
                };
                let whole = Field::whole(self.array(memory, packing)?, kind);
                Ok(Entry::Field(match self.letters() {
                    Some(width) => Field { width, kind: Kind::Utf8(width), ..whole },
                    None => whole,
                }))
            }
            Value::Text => self.texts(None),
            _ => Ok(Entry::Unreadable),
        }
    }

    fn records(&self) -> Result<Option<Table>> {
        match self.value()? {
            Value::Record(members) => self.record_table(&members).map(Some),
            Value::Fixed { kind, count: count @ 2.., memory, .. } => {
                let mut table = Table::of_records(self.seen_shape());
                let field = Field::whole(self.array(memory, Packing::default())?, kind);
                table.push_field(&self.place.file, "", field, count)?;
                Ok(Some(Table { names: None, mixed: false, ..table }))
            }
            _ => Ok(None),
        }
    }
}
