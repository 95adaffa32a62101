//! Values of any length, read from the file's global heap.
//!
//! Before 1.14 the library trusts the heap's sizes and indices, so one flipped bit can crash it or
//! make it loop. So it is asked only for the stored references, and they are followed here.

use super::types;
use crate::io::input::pool::Bytes;
use hdf5::{Datatype, Location};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Collections that stay parsed during one read. Strings are mostly stored in order.
const COLLECTIONS_KEPT: usize = 64;

pub struct Heap {
    /// From the superblock on, which is where addresses start.
    file: Bytes,
    /// Bytes in an address, and in a length.
    address_size: usize,
    length_size: usize,
}

struct Collection {
    bytes: Vec<u8>,
    objects: FxHashMap<u64, Range<usize>>,
}

fn integer(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl Heap {
    /// That of the file which holds `object`.
    pub fn of(object: &Location) -> hdf5::Result<Self> {
        let properties = object.file()?.fcpl()?;
        let file = Bytes::open(object.filename().as_ref()).map_err(|cause| cause.to_string())?;
        let sizes = properties.sizes();
        Ok(Self {
            file: file.part(properties.userblock(), u64::MAX),
            address_size: sizes.sizeof_addr as usize,
            length_size: sizes.sizeof_size as usize,
        })
    }

    /// A collection has a signature, a version and its length. Each object has an index, a count
    /// of its uses and its length, and is padded to 8 bytes. Index 0 is the free space at the end.
    fn collection(&self, address: u64) -> Option<Collection> {
        let (lengths, header) =
            (8..8 + self.length_size, (8 + self.length_size).next_multiple_of(8));
        let start = self
            .file
            .to_vec(address, header as u64)
            .ok()
            .filter(|start| start.starts_with(b"GCOL\x01"))?;
        let bytes = self.file.to_vec(address, integer(&start[lengths.clone()])).ok()?;
        let (mut objects, mut at) = (FxHashMap::default(), header);
        while let Some(own) = bytes.get(at..at + header) {
            let (index, len) = (integer(&own[..2]), integer(&own[lengths.clone()]) as usize);
            if index == 0 {
                return (len == bytes.len() - at).then_some(Collection { bytes, objects });
            }
            let end = (at + header).checked_add(len).filter(|&end| end <= bytes.len())?;
            objects.insert(index, at + header..end);
            at = end.next_multiple_of(8);
        }
        Some(Collection { bytes, objects })
    }

    /// Converts each of `count` values, whose items have `item` bytes. `read` fills a buffer with
    /// their references, as the type that it is given.
    pub fn values<T>(
        &self,
        count: usize,
        item: usize,
        read: impl FnOnce(&Datatype, &mut [u8]) -> hdf5::Result<()>,
        convert: impl Fn(&[u8]) -> T,
    ) -> hdf5::Result<Vec<T>> {
        // A reference is a count of items, a collection's address and an object's index.
        let size = 4 + self.address_size + 4;
        let mut references = vec![0; count * size];
        read(&types::heap_reference(size)?, &mut references)?;
        let mut known = FxHashMap::default();
        let follow = |reference: &[u8]| {
            let [len, address, index] =
                [0..4, 4..size - 4, size - 4..size].map(|part| integer(&reference[part]));
            if len == 0 || address == 0 {
                return Some(convert(&[]));
            }
            if known.len() > COLLECTIONS_KEPT {
                known.clear();
            }
            let collection =
                known.entry(address).or_insert_with(|| self.collection(address)).as_ref()?;
            let object = collection
                .objects
                .get(&index)
                .filter(|object| object.len() == len as usize * item)?;
            Some(convert(&collection.bytes[object.clone()]))
        };
        let values: Option<_> = references.chunks_exact(size).map(follow).collect();
        Ok(values.ok_or("the heap that holds its text is corrupt")?)
    }

    pub fn texts(
        &self,
        count: usize,
        read: impl FnOnce(&Datatype, &mut [u8]) -> hdf5::Result<()>,
    ) -> hdf5::Result<Vec<String>> {
        self.values(count, 1, read, |bytes| String::from_utf8_lossy(bytes).into_owned())
    }
}
