//! Zarr's groups and arrays as the objects of a tree. The zarrs crate decodes the chunks.

use super::store::Store;
use crate::error::{Context, Result, refuse};
use crate::io::input::binary::{
    Array, Blocks, Class, Entry, Field, Geometry, Kind, Number, Packing, Storage, Texts,
    read_by_chunks,
};
use crate::io::input::decoders::guarded;
use crate::io::input::grid::{Attribute, unnamed};
use crate::io::input::limits::{MAX_DECODED_BYTES, MAX_ROW_BYTES};
use crate::io::input::tree::{self, Holds, Node, Object, Place};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use zarrs::array::{
    ArrayBytes, ArrayMetadata, ArrayShardedExt, ArrayShardedReadableExt,
    ArrayShardedReadableExtCache, ArraySubset, CodecOptions,
};

/// How many chunks are looked for, to tell whether parts were never written.
const CHUNKS_PROBED: u64 = 32;
/// More saves reading a shard's index again, where the rows span many shards.
const SHARDS_KEPT: usize = 32;

pub fn root(path: &Path) -> Result<Node> {
    match Item::open(&Arc::new(Store::open(path)?), Place::root(path))? {
        Some(root) => Ok(root),
        None => refuse!("{} is not a whole Zarr store", path.display()),
    }
}

/// Python writes NaN and the infinities bare, which JSON does not allow.
fn with_quoted_words(json: &str) -> String {
    let (mut out, mut rest, mut in_text) = (String::new(), json, false);
    while let Some(letter) = rest.chars().next() {
        let word = ["NaN", "Infinity", "-Infinity"]
            .into_iter()
            .find(|word| !in_text && rest.starts_with(word));
        let escaped = rest.strip_prefix('\\').and_then(|rest| rest.chars().next());
        let len = word.map_or(letter.len_utf8() + escaped.map_or(0, char::len_utf8), str::len);
        let quote = if word.is_some() { "\"" } else { "" };
        out.extend([quote, &rest[..len], quote]);
        (rest, in_text) = (&rest[len..], in_text ^ (letter == '"'));
    }
    out
}

struct Item {
    store: Arc<Store>,
    place: Place,
    attributes: Map<String, Value>,
    /// An array's metadata, without the attributes.
    array: Option<Value>,
}

/// What stands before the keys of the object at `place`.
fn prefix(place: &Place) -> String {
    format!("{}/", place.path)[1..].into()
}

impl Item {
    fn open(store: &Arc<Store>, place: Place) -> Result<Option<Node>> {
        let json = |name: &str| -> Result<Option<Map<String, Value>>> {
            let key = prefix(&place) + name;
            let damaged = || format!("{key} in {} is truncated or damaged", place.file.display());
            let Some(len) = store.len(&key).or_input(damaged)? else { return Ok(None) };
            let text = store.read(&key, 0, len).or_input(damaged)?;
            serde_json::from_str(&with_quoted_words(&String::from_utf8_lossy(&text)))
                .or_input(damaged)
        };
        let found =
            ["zarr.json", ".zarray", ".zgroup"].into_iter().find_map(|name| json(name).transpose());
        let Some(mut metadata) = found.transpose()? else { return Ok(None) };
        let attributes = match metadata.remove("attributes") {
            Some(Value::Object(attributes)) => attributes,
            _ => json(".zattrs")?.unwrap_or_default(),
        };
        let array = metadata.contains_key("shape").then(|| metadata.into());
        Ok(Some(Node(Rc::new(Self { store: store.clone(), place, attributes, array }))))
    }

    /// The length of each value, if they are Zarr 2's byte strings.
    fn text_bytes(&self) -> Option<usize> {
        let len = self.array.as_ref()?["dtype"].as_str()?.strip_prefix("|S")?.parse().ok();
        len.filter(|len| (1..=MAX_ROW_BYTES).contains(len))
    }

    fn kind(&self, array: &zarrs::array::Array<Store>) -> Option<Kind> {
        self.text_bytes().map(Kind::Utf8).or_else(|| kind_of(array))
    }

    fn decoder(&self) -> Result<zarrs::array::Array<Store>> {
        let unsupported = || {
            format!(
                "cannot read {}, which is damaged or has a type or codec that is not supported; save it with the default ones",
                self.place
            )
        };
        let mut json = self.array.clone().unwrap_or_default();
        if let Some(len) = self.text_bytes() {
            // The library lacks this type, and has one for raw bytes.
            let fill = json["fill_value"].as_str().and_then(|text| STANDARD.decode(text).ok());
            let mut fill = fill.unwrap_or_default();
            fill.resize(len, 0);
            json["fill_value"] = STANDARD.encode(fill).into();
            json["dtype"] = format!("|V{len}").into();
        }
        let metadata = serde_json::from_value(json).or_input(unsupported)?;
        // An unknown field may change what the chunks mean, unless it says otherwise.
        if let ArrayMetadata::V3(own) = &metadata
            && let Some((name, _)) =
                own.additional_fields.iter().find(|pair| pair.1.must_understand())
        {
            refuse!("{} needs the Zarr extension {name:?}; save it without that", self.place);
        }
        let path = if self.place.path.is_empty() { "/" } else { &self.place.path };
        zarrs::array::Array::new_with_metadata(self.store.clone(), path, metadata)
            .or_input(unsupported)
    }

    fn lacks_chunks(&self, array: &zarrs::array::Array<Store>) -> bool {
        let grid = array.chunk_grid_shape();
        let count = grid.iter().fold(1_u64, |count, &len| count.saturating_mul(len));
        let mut probed = (0..count).rev().step_by(count.div_ceil(CHUNKS_PROBED).max(1) as usize);
        probed.any(|number| {
            let key =
                zarrs::array::unravel_index(number, grid).map(|index| array.chunk_key(&index));
            key.is_some_and(|key| matches!(self.store.len(key.as_str()), Ok(None)))
        })
    }

    /// As in HDF5, a fill value of zero is data, but xarray keeps `_FillValue` there in Zarr 2.
    fn fill(&self, array: &zarrs::array::Array<Store>, number: Number) -> Option<f64> {
        let declared = self.array.as_ref().is_some_and(|array| {
            !array["fill_value"].is_null() && !array["fill_value"].is_boolean()
        });
        let fill = *number.values::<f64>(array.fill_value().as_ne_bytes()).first()?;
        let is_xarrays = self.array.as_ref()?["zarr_format"] == 2
            && self.attributes.contains_key("_ARRAY_DIMENSIONS");
        (declared && (fill != 0.0 || is_xarrays)).then_some(fill)
    }
}

/// What decoded values are. `None` stands for any other type, and for text of any length.
fn kind_of(array: &zarrs::array::Array<Store>) -> Option<Kind> {
    let (name, size) = (array.data_type().name_v3()?, array.data_type().fixed_size()?);
    let native = |class, size| Number { class, size, swapped: false };
    Some(match (name.trim_end_matches(char::is_numeric), &*name) {
        (_, "int2" | "int4" | "uint2" | "uint4") => return None,
        ("int", _) => Kind::Number(native(Class::Signed, size)),
        ("uint" | "bool", _) => Kind::Number(native(Class::Unsigned, size)),
        ("float", _) => Kind::Number(native(Class::Float, size)),
        (_, "fixed_length_utf32") => Kind::Utf32(size / 4, native(Class::Unsigned, 4)),
        _ => return None,
    })
}

/// A rank is one core.
fn one_thread() -> CodecOptions {
    CodecOptions::default().with_concurrent_target(1).with_chunk_concurrent_minimum(1)
}

fn subset(block: &[Range<usize>]) -> ArraySubset {
    ArraySubset::new_with_ranges(
        &block.iter().map(|axis| axis.start as u64..axis.end as u64).collect::<Vec<_>>(),
    )
}

struct Chunks {
    array: zarrs::array::Array<Store>,
    /// The shape that is decoded at once, within a shard if there are shards.
    chunk: Vec<usize>,
    item: usize,
    /// The indices of the shards that were read last; `None` if shards are read whole.
    indices: Option<ArrayShardedReadableExtCache>,
}

impl Blocks for Chunks {
    fn read(&self, block: &[Range<usize>], out: &mut [u8]) -> io::Result<()> {
        let options = one_thread();
        read_by_chunks(block, &self.chunk, self.item, out, |whole, _| {
            self.indices.iter().filter(|all| all.len() > SHARDS_KEPT).for_each(|all| all.clear());
            let index: Vec<u64> =
                whole.iter().map(|axis| (axis.start / axis.len()) as u64).collect();
            let bytes = guarded(|| match &self.indices {
                Some(indices) => self.array.retrieve_subchunk_opt(indices, &index, &options),
                None => self.array.retrieve_chunk_opt(&index, &options),
            });
            let bytes: ArrayBytes = bytes.map_err(io::Error::other)?;
            Ok((bytes.into_fixed().map_err(io::Error::other)?.into_owned(), true))
        })
    }
}

impl Object for Item {
    fn place(&self) -> &Place {
        &self.place
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        let value = self.attributes.get(name).filter(|value| !value.is_null())?;
        // In Zarr 3, xarray writes a float's fill value as the bytes of a double.
        let packed = value.as_str().filter(|_| name == "_FillValue");
        let packed = packed.and_then(|text| STANDARD.decode(text).ok());
        if let Some(Ok(bytes)) = packed.map(<[u8; 8]>::try_from) {
            return Some(Attribute::Numbers(vec![f64::from_le_bytes(bytes)], Some(8)));
        }
        let all = value.as_array().map_or(std::slice::from_ref(value), |all| all);
        let texts: Option<_> = all.iter().map(|value| value.as_str().map(String::from)).collect();
        let numbers: Option<_> = all.iter().map(Value::as_f64).collect();
        let numbers = numbers
            .map(|numbers| Attribute::Numbers(numbers, all.iter().all(Value::is_f64).then_some(8)));
        Some(texts.map(Attribute::Texts).or(numbers).unwrap_or(Attribute::Other))
    }

    fn attribute_names(&self) -> Vec<String> {
        self.attributes.keys().cloned().collect()
    }

    fn members(&self) -> Vec<String> {
        let folders = self.store.folders(&prefix(&self.place)).into_iter();
        folders.filter(|name| !matches!(self.member(name), Ok(None))).collect()
    }

    fn member(&self, name: &str) -> Result<Option<Node>> {
        if self.array.is_some() || name == ".." {
            Ok(None)
        } else {
            Self::open(&self.store, self.place.join(name))
        }
    }

    fn shape(&self) -> Option<Vec<usize>> {
        Some(serde_json::from_value(self.array.as_ref()?["shape"].clone()).unwrap_or_default())
    }

    fn dimensions(&self) -> Option<Vec<String>> {
        let names = self
            .attributes
            .get("_ARRAY_DIMENSIONS")
            .or(self.array.as_ref()?.get("dimension_names"))?;
        // Any of them may be null.
        let names: Vec<Option<String>> = serde_json::from_value(names.clone()).ok()?;
        let are_usable = names.len() == self.shape()?.len() && names.iter().any(Option::is_some);
        let name = |(axis, name): (usize, Option<String>)| name.unwrap_or_else(|| unnamed(axis));
        are_usable.then(|| names.into_iter().enumerate().map(name).collect())
    }

    fn holds(&self) -> Holds {
        match self.decoder().map(|array| self.kind(&array)) {
            Ok(Some(Kind::Number(_))) => Holds::Numbers,
            Ok(Some(_)) => Holds::Other,
            _ if self.shape().is_some_and(|shape| shape.len() > 1) => Holds::Table,
            _ => Holds::Other,
        }
    }

    fn entry(&self) -> Result<Entry> {
        let (name, array) = (self.place.to_string(), self.decoder()?);
        let shape: Vec<usize> = array.shape().iter().map(|&len| len as usize).collect();
        if shape.is_empty() {
            refuse!("{name} holds a single value, and no rows");
        }
        let kind = self.kind(&array);
        let geometry = Geometry::new(shape, false, kind.map_or(1, Kind::size));
        geometry.check(&name)?;
        let in_parts = !self.store.is_deflated(&prefix(&self.place));
        let outer = || array.chunk_shape(&vec![0; geometry.shape.len()]).ok();
        let chunk = array.effective_subchunk_shape().filter(|_| in_parts).or_else(outer);
        let chunk: Vec<usize> = chunk.map_or(vec![1; geometry.shape.len()], |chunk| {
            chunk.iter().map(|len| len.get() as usize).collect()
        });
        if chunk.iter().fold(geometry.item, |bytes, &len| bytes.saturating_mul(len))
            > MAX_DECODED_BYTES
        {
            refuse!(
                "the chunks of {name} exceed the limit of {} GiB each; save it with smaller ones",
                MAX_DECODED_BYTES >> 30
            );
        }
        let Some(mut kind) = kind else {
            if array.data_type().name_v3().is_none_or(|name| name != "string") {
                return Ok(Entry::Unreadable);
            }
            let decode = move |block: &[Range<usize>]| {
                let cells =
                    guarded(|| array.retrieve_array_subset_opt(&subset(block), &one_thread()));
                cells.or_input(|| format!("cannot read {name}, which may be damaged"))
            };
            return Ok(Entry::Labels(Rc::new(Texts::new(geometry.shape, chunk[0], decode))));
        };
        let packing = match &mut kind {
            Kind::Number(number) => tree::packing(self, number, self.fill(&array, *number))?,
            _ => Packing::default(),
        };
        let has_gaps = self.lacks_chunks(&array);
        let chunks = Chunks {
            indices: in_parts.then(|| ArrayShardedReadableExtCache::new(&array)),
            array,
            chunk: chunk.clone(),
            item: geometry.item,
        };
        let mut array =
            Array::new(name, geometry, Storage::Library(Box::new(chunks), Some(chunk)), packing);
        array.has_gaps = has_gaps;
        Ok(Entry::Field(Field::whole(Rc::new(array), kind)))
    }
}
