//! MATLAB's files before v7.3: a run of tagged elements, each a variable, perhaps compressed.
//!
//! A variable is read in place, or from an unpacked copy, so none is ever held in memory.

use super::binary::{Class, Entry, Field, Geometry, Kind, Number, RawFile, Storage};
use super::grid::Attribute;
use super::pool::Bytes;
use super::scratch::Scratch;
use super::tree::{Holds, Node, Object, Place};
use crate::error::{Context, Result, refuse};
use flate2::read::ZlibDecoder;
use std::cell::OnceCell;
use std::io::{self, Read};
use std::path::Path;
use std::rc::Rc;

const HEADER_BYTES: u64 = 128;
/// Enough for a variable's flags, shape and name.
const HEAD_BYTES: u64 = 4096;
const COMPRESSED: u32 = 15;
const CLASSES: [&str; 18] = [
    "unknown", "cell", "struct", "object", "char", "sparse", "double", "single", "int8", "uint8",
    "int16", "uint16", "int32", "uint32", "int64", "uint64", "function", "object",
];

/// A tag: the type of the data, and where they lie.
#[derive(Clone, Copy)]
struct Element {
    kind: u32,
    start: u64,
    len: u64,
    next: u64,
}

/// Reads the bytes at an offset.
type Fetch<'a> = &'a dyn Fn(u64, u64) -> io::Result<Vec<u8>>;

#[derive(Clone)]
struct Format {
    big_endian: bool,
    scratch: Scratch,
}

impl Format {
    fn words(&self, bytes: &[u8]) -> Vec<i64> {
        Number::new(Class::Unsigned, 4, self.big_endian).values(bytes)
    }

    fn element(&self, fetch: Fetch, at: u64) -> io::Result<Element> {
        let words = self.words(&fetch(at, 8)?);
        let (kind, len) = (words[0] as u32, words[1] as u64);
        Ok(match kind >> 16 {
            0 if kind == COMPRESSED => Element { kind, start: at + 8, len, next: at + 8 + len },
            0 => Element { kind, start: at + 8, len, next: at + 8 + len.next_multiple_of(8) },
            // Up to four bytes share the tag's eight.
            len => Element { kind: kind & 0xffff, start: at + 4, len: len.into(), next: at + 8 },
        })
    }

    /// The data of the element at `at`, which moves on to the next.
    fn take(&self, fetch: Fetch, at: &mut u64) -> io::Result<Vec<u8>> {
        let element = self.element(fetch, *at)?;
        *at = element.next;
        fetch(element.start, element.len.min(1 << 24))
    }

    fn number(&self, kind: u32) -> Option<Number> {
        use Class::*;
        let (class, size) = match kind {
            1 | 3 | 5 => (Signed, 1 << (kind / 2)),
            2 | 4 | 6 => (Unsigned, 1 << (kind / 2 - 1)),
            7 => (Float, 4),
            9 => (Float, 8),
            12 => (Signed, 8),
            13 => (Unsigned, 8),
            _ => return None,
        };
        Some(Number::new(class, size, self.big_endian))
    }

    /// The variables in `bytes` from `at` on. The fields of a struct get their `names` from it.
    fn variables(
        &self,
        parent: &Place,
        bytes: &Bytes,
        mut at: u64,
        names: &[String],
    ) -> io::Result<Members> {
        let (mut all, mut names) = (Vec::new(), names.iter());
        while at < bytes.len() {
            let element = self.element(&|at, len| bytes.to_vec(at, len), at)?;
            if element.start + element.len > bytes.len() {
                return Err(io::Error::other("a variable ends past the end of the file"));
            }
            let is_compressed = element.kind == COMPRESSED;
            let stored = if is_compressed {
                bytes.part(element.start, element.len)
            } else {
                bytes.part(at, 8 + element.len)
            };
            let field = names.next();
            at = element.next;
            // An empty field has no head, and MATLAB's own data for its objects have no name.
            if element.len > 0 {
                let (name, variable) = self.variable(parent, stored, is_compressed, field)?;
                all.extend((!name.is_empty()).then(|| (name, Node(Rc::new(variable)))));
            }
        }
        Ok(all)
    }

    fn variable(
        &self,
        parent: &Place,
        stored: Bytes,
        is_compressed: bool,
        field: Option<&String>,
    ) -> io::Result<(String, Variable)> {
        let mut head = Vec::new();
        match is_compressed {
            true => ZlibDecoder::new(stored.clone()).take(HEAD_BYTES).read_to_end(&mut head)?,
            false => stored.part(0, HEAD_BYTES).read_to_end(&mut head)?,
        };
        let fetch = |at: u64, len: u64| match head.get(at as usize..(at + len) as usize) {
            Some(bytes) => Ok(bytes.to_vec()),
            None => Err(io::Error::other("the head of a variable is cut short")),
        };
        let mut at = 8;
        let flags = self.words(&self.take(&fetch, &mut at)?).first().copied().unwrap_or(0) as usize;
        let code = flags & 0xff;
        // Tables, strings and other objects state no shape.
        let shape = if code == 17 { vec![1, 1] } else { self.words(&self.take(&fetch, &mut at)?) };
        let name = String::from_utf8_lossy(&self.take(&fetch, &mut at)?).into_owned();
        let name = field.cloned().unwrap_or(name);
        let variable = Variable {
            place: parent.join(&name),
            format: self.clone(),
            class: if flags & 0x800 == 0 {
                CLASSES.get(code).unwrap_or(&CLASSES[0])
            } else {
                "complex array"
            },
            is_logical: flags & 0x200 != 0,
            shape: shape.into_iter().map(|len| len as usize).collect(),
            body: at,
            unpacked: if is_compressed { OnceCell::new() } else { Ok(stored.clone()).into() },
            stored,
            members: OnceCell::new(),
        };
        Ok((name, variable))
    }
}

type Members = Vec<(String, Node)>;

/// A variable, a field, a part of a sparse matrix, or the file as a struct of its variables.
struct Variable {
    place: Place,
    format: Format,
    class: &'static str,
    is_logical: bool,
    shape: Vec<usize>,
    stored: Bytes,
    unpacked: OnceCell<Result<Bytes>>,
    /// The offset of what follows the name, once unpacked.
    body: u64,
    members: OnceCell<Result<Members>>,
}

pub fn root(path: &Path, scratch: &Scratch) -> Result<Node> {
    let (place, damaged) =
        (Place::root(path), || format!("{} is truncated or damaged", path.display()));
    let bytes = Bytes::open(path).or_input(damaged)?;
    let big_endian = bytes.to_vec(HEADER_BYTES - 2, 2).or_input(damaged)? == b"MI";
    let format = Format { big_endian, scratch: scratch.clone() };
    let members = Ok(format.variables(&place, &bytes, HEADER_BYTES, &[]).or_input(damaged)?).into();
    let (shape, unpacked) = (vec![1, 1], OnceCell::new());
    Ok(Node(Rc::new(Variable {
        place,
        format,
        class: "struct",
        is_logical: false,
        shape,
        stored: bytes,
        unpacked,
        body: 0,
        members,
    })))
}

impl Variable {
    fn damaged(&self) -> String {
        format!("{} is truncated or damaged", self.place)
    }

    fn bytes(&self) -> Result<Bytes> {
        let unpack = || {
            self.format
                .scratch
                .unpack(&self.place.to_string(), ZlibDecoder::new(self.stored.clone()))
        };
        self.unpacked.get_or_init(unpack).clone()
    }

    fn is_group(&self) -> bool {
        self.class == "sparse" || self.class == "struct" && self.shape.iter().all(|&len| len == 1)
    }

    fn is_numeric(&self) -> bool {
        CLASSES[6..16].contains(&self.class)
    }

    /// The stored numbers at `element`. MATLAB may call the bytes of a logical array doubles.
    fn number(&self, element: Element) -> Option<Number> {
        self.format.number(if self.is_logical && element.kind == 9 { 2 } else { element.kind })
    }

    fn read_members(&self, bytes: &Bytes) -> io::Result<Members> {
        let (fetch, format, mut at) = (&|at, len| bytes.to_vec(at, len), &self.format, self.body);
        if self.class == "struct" {
            let len = format
                .words(&format.take(fetch, &mut at)?)
                .first()
                .map_or(1, |&len| len.max(1) as usize);
            let name = |name: &[u8]| String::from_utf8_lossy(name).split('\0').take(1).collect();
            let names: Vec<String> = format.take(fetch, &mut at)?.chunks(len).map(name).collect();
            return format.variables(&self.place, bytes, at, &names);
        }
        let part = |name: &str| {
            let (body, element) = (at, format.element(fetch, at)?);
            at = element.next;
            let len = element.len as usize / self.number(element).map_or(1, |number| number.size);
            let part = Self {
                place: self.place.join(name),
                format: format.clone(),
                class: "double",
                shape: vec![len],
                stored: bytes.clone(),
                unpacked: Ok(bytes.clone()).into(),
                body,
                members: OnceCell::new(),
                ..*self
            };
            Ok((name.into(), Node(Rc::new(part))))
        };
        ["ir", "jc", "data"].into_iter().map(part).collect()
    }

    fn all_members(&self) -> Result<&[(String, Node)]> {
        let read = || match self.is_group() {
            true => self.read_members(&self.bytes()?).or_input(|| self.damaged()),
            false => Ok(Vec::new()),
        };
        self.members.get_or_init(read).as_deref().map_err(Clone::clone)
    }
}

impl Object for Variable {
    fn place(&self) -> &Place {
        &self.place
    }

    /// Those that a file of v7.3 would have.
    fn attribute(&self, name: &str) -> Option<Attribute> {
        match (name, self.class) {
            ("MATLAB_class", class) => Some(Attribute::Texts(vec![class.into()])),
            ("MATLAB_sparse", "sparse") => {
                Some(Attribute::Numbers(vec![*self.shape.first()? as f64], None))
            }
            _ => None,
        }
    }

    fn members(&self) -> Vec<String> {
        self.all_members().unwrap_or_default().iter().map(|pair| pair.0.clone()).collect()
    }

    fn member(&self, name: &str) -> Result<Option<Node>> {
        Ok(self.all_members()?.iter().find(|pair| pair.0 == name).map(|pair| pair.1.clone()))
    }

    fn shape(&self) -> Option<Vec<usize>> {
        (!self.is_group()).then(|| self.shape.clone())
    }

    fn holds(&self) -> Holds {
        match self.class {
            _ if self.class == "char" || self.shape.contains(&0) => Holds::Other,
            _ if self.is_numeric() => Holds::Numbers,
            _ => Holds::Table,
        }
    }

    fn entry(&self) -> Result<Entry> {
        let name = self.place.to_string();
        if !self.is_numeric() {
            refuse!("{name} is a MATLAB {}; save it as a numeric array", self.class);
        }
        let bytes = self.bytes()?;
        let element = self
            .format
            .element(&|at, len| bytes.to_vec(at, len), self.body)
            .or_input(|| self.damaged())?;
        let Some(number) = self.number(element).filter(|_| !self.shape.is_empty()) else {
            refuse!("{}", self.damaged())
        };
        let geometry = Geometry::new(self.shape.clone(), true, number.size);
        geometry.check(&name)?;
        if geometry.bytes() != element.len as f64 {
            refuse!("{}: its values do not fit its shape", self.damaged());
        }
        let raw = RawFile::within(&name, &bytes, element.start, &geometry, None)?;
        Ok(Entry::Field(Field::of(name, geometry, Storage::Raw(raw), Kind::Number(number))))
    }
}
