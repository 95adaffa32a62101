//! NetCDF's classic formats, CDF-1, CDF-2 and CDF-5: a header, and then big-endian arrays that
//! each rank reads in place.

use super::binary::{
    Array, Class, Entry, Field, Geometry, Kind, Number, Packing, RawFile, Storage,
};
use super::grid::Attribute;
use super::pool::Bytes;
use super::tree::{self, Holds, Node, Object, Place};
use crate::error::{Context, Result, refuse};
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::rc::Rc;

/// The longest header that is read. Real ones have a few kilobytes.
const MAX_HEADER_BYTES: u64 = 1 << 26;

type Attributes = Vec<(String, Attribute)>;

struct Header {
    rest: BufReader<Bytes>,
    /// Bytes in a count, and in an offset.
    count_size: usize,
    offset_size: usize,
}

fn damaged(what: &str) -> io::Error {
    io::Error::other(what)
}

impl Header {
    /// Everything is padded to four bytes.
    fn bytes(&mut self, len: usize) -> io::Result<Vec<u8>> {
        let (mut bytes, padded) =
            (Vec::new(), (len as u64).min(MAX_HEADER_BYTES).next_multiple_of(4));
        if (&mut self.rest).take(padded).read_to_end(&mut bytes)? < len.max(padded as usize) {
            return Err(damaged("the header ends too soon"));
        }
        bytes.truncate(len);
        Ok(bytes)
    }

    fn integer(&mut self, size: usize) -> io::Result<usize> {
        Ok(self.bytes(size)?.iter().fold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    fn count(&mut self) -> io::Result<usize> {
        self.integer(self.count_size)
    }

    fn text(&mut self) -> io::Result<String> {
        let len = self.count()?;
        Ok(String::from_utf8_lossy(&self.bytes(len)?).trim_end_matches('\0').into())
    }

    fn list<T>(
        &mut self,
        tag: usize,
        item: impl Fn(&mut Self) -> io::Result<T>,
    ) -> io::Result<Vec<T>> {
        match (self.integer(4)?, self.count()?) {
            (found, count) if found == tag || count == 0 => {
                (0..count).map(|_| item(self)).collect()
            }
            _ => Err(damaged("a list of the header is out of place")),
        }
    }

    /// `None` stands for characters.
    fn number(&mut self) -> io::Result<Option<Number>> {
        use Class::*;
        let (class, size) = match self.integer(4)? {
            2 => return Ok(None),
            1 => (Signed, 1),
            3 => (Signed, 2),
            4 => (Signed, 4),
            5 => (Float, 4),
            6 => (Float, 8),
            7 => (Unsigned, 1),
            8 => (Unsigned, 2),
            9 => (Unsigned, 4),
            10 => (Signed, 8),
            11 => (Unsigned, 8),
            _ => return Err(damaged("a type is unknown")),
        };
        Ok(Some(Number::new(class, size, true)))
    }

    fn attributes(&mut self) -> io::Result<Attributes> {
        self.list(12, |header| {
            let name = header.text()?;
            let Some(number) = header.number()? else {
                return Ok((name, Attribute::Texts(vec![header.text()?])));
            };
            let len = header.count()?.saturating_mul(number.size);
            let float_size = (number.class == Class::Float).then_some(number.size);
            Ok((name, Attribute::Numbers(number.values(&header.bytes(len)?), float_size)))
        })
    }
}

/// The file itself, or one of its variables.
#[derive(Clone)]
struct Variable {
    place: Place,
    bytes: Bytes,
    attributes: Attributes,
    /// `None` for the file.
    dimensions: Option<Vec<(String, usize)>>,
    kind: Kind,
    offset: u64,
    /// The bytes from one record to the next, if it runs along the unlimited dimension.
    record_bytes: Option<usize>,
    members: Vec<(String, Node)>,
}

pub fn root(path: &Path) -> Result<Node> {
    let file = Bytes::open(path).and_then(|bytes| read_header(path, bytes));
    Ok(Node(Rc::new(
        file.or_input(|| format!("{} is truncated or damaged NetCDF", path.display()))?,
    )))
}

fn read_header(path: &Path, bytes: Bytes) -> io::Result<Variable> {
    let version = bytes.to_vec(3, 1)?[0];
    let mut header = Header {
        rest: BufReader::new(bytes.part(4, MAX_HEADER_BYTES)),
        count_size: if version == 5 { 8 } else { 4 },
        offset_size: if version == 1 { 4 } else { 8 },
    };
    let mut records = header.count()?;
    let dimensions = header.list(10, |header| Ok((header.text()?, header.count()?)))?;
    let place = Place::root(path);
    let file = Variable {
        place,
        bytes,
        attributes: Vec::new(),
        dimensions: None,
        kind: Kind::Utf8(1),
        offset: 0,
        record_bytes: None,
        members: Vec::new(),
    };
    let attributes = header.attributes()?;
    let mut variables = header.list(11, |header| {
        let name = header.text()?;
        let mut own = Vec::new();
        for _ in 0..header.count()? {
            own.push(
                dimensions.get(header.count()?).ok_or(damaged("a dimension is unknown"))?.clone(),
            );
        }
        let (attributes, number) = (header.attributes()?, header.number()?);
        // The stated size overflows for a large variable, so the shape gives it.
        header.count()?;
        let offset = header.integer(header.offset_size)? as u64;
        // The last dimension of characters runs along each text.
        let kind = match number {
            Some(number) => Kind::Number(number),
            None => Kind::Utf8(own.pop_if(|last| last.1 > 0).map_or(1, |last| last.1)),
        };
        let slice = || own[1..].iter().fold(kind.size(), |size, axis| size.saturating_mul(axis.1));
        let record_bytes = own.first().is_some_and(|first| first.1 == 0).then(slice);
        let place = file.place.join(&name);
        Ok((
            name,
            Variable {
                place,
                attributes,
                dimensions: Some(own),
                kind,
                offset,
                record_bytes,
                ..file.clone()
            },
        ))
    })?;

    // A record holds a slice of each such variable, padded unless there is only one.
    let slices: Vec<usize> = variables.iter().filter_map(|pair| pair.1.record_bytes).collect();
    let padded =
        |&slice: &usize| if slices.len() > 1 { slice.saturating_add(3) / 4 * 4 } else { slice };
    let record_bytes = slices.iter().map(padded).fold(0, usize::saturating_add);
    // A writer that streams sets every bit of the count, and the file's length tells it.
    if records == usize::MAX >> (64 - 8 * header.count_size) {
        let starts =
            variables.iter().filter_map(|pair| pair.1.record_bytes.and(Some(pair.1.offset)));
        let len = starts.min().map_or(0, |start| file.bytes.len().saturating_sub(start));
        records = (len as usize).div_ceil(record_bytes.max(1));
    }
    for (_, variable) in variables.iter_mut().filter(|pair| pair.1.record_bytes.is_some()) {
        variable.record_bytes = Some(record_bytes);
        variable.dimensions.iter_mut().for_each(|own| own[0].1 = records);
    }
    let members = variables.into_iter().map(|(name, variable)| (name, Node(Rc::new(variable))));
    Ok(Variable { attributes, members: members.collect(), ..file })
}

impl Object for Variable {
    fn place(&self) -> &Place {
        &self.place
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        self.attributes.iter().find(|pair| pair.0 == name).map(|pair| pair.1.clone())
    }

    fn attribute_names(&self) -> Vec<String> {
        self.attributes.iter().map(|pair| pair.0.clone()).collect()
    }

    fn members(&self) -> Vec<String> {
        self.members.iter().map(|pair| pair.0.clone()).collect()
    }

    fn member(&self, name: &str) -> Result<Option<Node>> {
        Ok(self.members.iter().find(|pair| pair.0 == name).map(|pair| pair.1.clone()))
    }

    fn shape(&self) -> Option<Vec<usize>> {
        Some(self.dimensions.as_ref()?.iter().map(|axis| axis.1).collect())
    }

    fn dimensions(&self) -> Option<Vec<String>> {
        Some(self.dimensions.as_ref()?.iter().map(|axis| axis.0.clone()).collect())
    }

    fn holds(&self) -> Holds {
        if matches!(self.kind, Kind::Number(_)) { Holds::Numbers } else { Holds::Other }
    }

    fn entry(&self) -> Result<Entry> {
        let (name, mut kind) = (self.place.to_string(), self.kind);
        let Some(shape) = self.shape().filter(|shape| !shape.is_empty()) else {
            refuse!("{name} holds a single value, and no rows")
        };
        let geometry = Geometry::new(shape, false, kind.size());
        geometry.check(&name)?;
        let packing = match &mut kind {
            Kind::Number(number) => tree::packing(self, number, tree::standard_fill(*number))?,
            _ => Packing::default(),
        };
        let raw = RawFile::within(&name, &self.bytes, self.offset, &geometry, self.record_bytes)?;
        Ok(Entry::Field(Field::whole(
            Rc::new(Array::new(name, geometry, Storage::Raw(raw), packing)),
            kind,
        )))
    }
}
