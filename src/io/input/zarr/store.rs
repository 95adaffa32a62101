//! The bytes under each key of a store.

use crate::error::{Context, Result, refuse};
use crate::io::input::limits::MAX_DECODED_BYTES;
use crate::io::input::pool::Bytes;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use zarrs::storage::byte_range::ByteRangeIterator;
use zarrs::storage::{MaybeBytesIterator, ReadableStorageTraits, StorageError, StoreKey};
use zip::CompressionMethod;

/// The keys that mark a group or an array.
const MARKS: [&str; 3] = ["zarr.json", ".zgroup", ".zarray"];

pub fn is_store(folder: &Path) -> bool {
    MARKS.iter().any(|mark| folder.join(mark).is_file())
}

pub enum Store {
    Folder(PathBuf),
    Zip(BTreeMap<String, Member>),
}

pub struct Member {
    stored: Bytes,
    len: u64,
    is_deflated: bool,
    checksum: u32,
}

impl Member {
    fn read(&self, at: u64, len: u64) -> io::Result<Vec<u8>> {
        if !self.is_deflated && len < self.len {
            return self.stored.to_vec(at, len);
        }
        let mut bytes = Vec::new();
        if self.is_deflated {
            let decoder = flate2::read::DeflateDecoder::new(self.stored.clone());
            decoder.take(self.len.min(MAX_DECODED_BYTES as u64)).read_to_end(&mut bytes)?;
        } else {
            bytes = self.stored.to_vec(0, self.len)?;
        }
        let mut checksum = flate2::Crc::new();
        checksum.update(&bytes);
        if checksum.sum() != self.checksum || at.saturating_add(len) > bytes.len() as u64 {
            return Err(io::Error::other("a member of the zip fails its checksum"));
        }
        bytes.truncate((at + len) as usize);
        bytes.drain(..at as usize);
        Ok(bytes)
    }
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Ok(Self::Folder(path.into()));
        }
        let name = path.display();
        let damaged = || format!("{name} is a truncated or damaged zip archive");
        let (bytes, file) =
            (Bytes::open(path).or_input(damaged)?, std::fs::File::open(path).or_input(damaged)?);
        let mut archive =
            zip::ZipArchive::new(BufReader::with_capacity(512, file)).or_input(damaged)?;
        let mut members = BTreeMap::new();
        for index in 0..archive.len() {
            let member = archive.by_index_raw(index).or_input(damaged)?;
            let is_deflated = member.compression() == CompressionMethod::Deflated;
            if member.encrypted()
                || !is_deflated && member.compression() != CompressionMethod::Stored
            {
                refuse!("{name} is encrypted, or compressed in an unusual way; unzip it");
            }
            let stored =
                bytes.part(member.data_start().unwrap_or(u64::MAX), member.compressed_size());
            let found =
                Member { stored, len: member.size(), is_deflated, checksum: member.crc32() };
            members.insert(member.name().or_input(damaged)?.into_owned(), found);
        }
        // A zipped folder has its own name before each key.
        let folders =
            members.keys().filter_map(|key| MARKS.iter().find_map(|mark| key.strip_suffix(mark)));
        let folders = folders.filter(|folder| folder.is_empty() || folder.ends_with('/'));
        let Some(root) = folders.min_by_key(|folder| folder.len()).map(String::from) else {
            refuse!(
                "{name} is a zip archive, such as .npz or .xlsx, and no Zarr store; unzip it, or save the sheet as CSV"
            )
        };
        let inside = members
            .into_iter()
            .filter_map(|(key, member)| Some((key.strip_prefix(&root)?.into(), member)));
        Ok(Self::Zip(inside.collect()))
    }

    /// Whether reading a part of any key within `prefix` inflates all of that key.
    pub fn is_deflated(&self, prefix: &str) -> bool {
        let Self::Zip(members) = self else { return false };
        let within =
            members.range(prefix.to_owned()..).take_while(|pair| pair.0.starts_with(prefix));
        within.map(|pair| pair.1).any(|member| member.is_deflated)
    }

    /// `None` if nothing is stored under `key`.
    pub fn len(&self, key: &str) -> io::Result<Option<u64>> {
        match self {
            Self::Zip(members) => Ok(members.get(key).map(|member| member.len)),
            Self::Folder(folder) => match folder.join(key).metadata() {
                Err(cause)
                    if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&cause.kind()) =>
                {
                    Ok(None)
                }
                found => Ok(Some(found?.len())),
            },
        }
    }

    /// `key` must exist.
    pub fn read(&self, key: &str, at: u64, len: u64) -> io::Result<Vec<u8>> {
        match self {
            Self::Zip(members) => members[key].read(at, len),
            Self::Folder(folder) => Bytes::open(&folder.join(key))?.to_vec(at, len),
        }
    }

    /// The folders within `prefix`, which is empty or ends in a slash, in the order of their names.
    pub fn folders(&self, prefix: &str) -> BTreeSet<String> {
        match self {
            Self::Zip(members) => {
                let within = members
                    .range(prefix.to_owned()..)
                    .map_while(|(key, _)| key.strip_prefix(prefix));
                within.filter_map(|rest| Some(rest.split_once('/')?.0.into())).collect()
            }
            Self::Folder(folder) => {
                let entries = folder.join(prefix).read_dir().into_iter().flatten().flatten();
                let folders = entries.filter(|entry| entry.path().is_dir());
                folders.filter_map(|entry| entry.file_name().into_string().ok()).collect()
            }
        }
    }
}

impl ReadableStorageTraits for Store {
    fn get_partial_many<'a>(
        &'a self,
        key: &StoreKey,
        ranges: ByteRangeIterator<'a>,
    ) -> std::result::Result<MaybeBytesIterator<'a>, StorageError> {
        let (key, Some(size)) = (key.clone(), self.size_key(key)?) else { return Ok(None) };
        Ok(Some(Box::new(ranges.map(move |range| {
            use zarrs::storage::byte_range::ByteRange::{FromStart, Suffix};
            let (at, len) = match range {
                FromStart(at, len) => (at, len.unwrap_or(size.saturating_sub(at))),
                Suffix(len) => (size.saturating_sub(len), len),
            };
            Ok(self.read(key.as_str(), at, len)?.into())
        }))))
    }

    fn size_key(&self, key: &StoreKey) -> std::result::Result<Option<u64>, StorageError> {
        Ok(self.len(key.as_str())?)
    }

    fn supports_get_partial(&self) -> bool {
        true
    }
}
