//! HDF5's datatypes as kinds of value, and reads with a type that is known only at run time.

use crate::io::input::binary::{Class, Kind, Number};
use hdf5::datatype::ByteOrder;
use hdf5::sync::sync;
use hdf5::types::VarLenUnicode;
use hdf5::{Attribute, Dataset, Dataspace, Datatype, H5Type, Hyperslab, SliceOrIndex, h5check};
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::H5P_DEFAULT;
use hdf5_sys::h5t::{self, H5T_class_t as TypeClass};
use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

// The bindings lack this call, which HDF5 has had since 1.10.2.
unsafe extern "C" {
    fn H5Dget_chunk_storage_size(dataset: hid_t, corner: *const u64, bytes: *mut u64) -> i32;
}

/// What a datatype holds.
pub enum Value {
    /// `count` values of one kind, once the library has converted them to `memory`.
    Fixed {
        kind: Kind,
        count: usize,
        memory: Datatype,
        is_category: bool,
    },
    /// Text of any length.
    Text,
    Record(Vec<Member>),
    Other,
}

pub struct Member {
    pub name: String,
    pub offset: usize,
    pub stored: Datatype,
    pub value: Value,
}

/// Owns the datatype that a library call has just made.
fn owned(id: hid_t) -> hdf5::Result<Datatype> {
    // SAFETY: nothing else holds the new identifier.
    unsafe { hdf5::from_id(h5check(id)?) }
}

/// Copies and frees a string that the library allocated.
///
/// # Safety
/// `text` is null, or such a string that is not used again.
unsafe fn take_string(text: *mut c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: by the contract above.
    unsafe {
        let copy = CStr::from_ptr(text).to_string_lossy().into_owned();
        hdf5_sys::h5::H5free_memory(text.cast());
        copy
    }
}

/// A number of a usual type is left as it is stored. The library widens any other to f64.
fn number(stored: &Datatype) -> hdf5::Result<(Number, Datatype)> {
    fn usual<T: H5Type>(class: Class) -> hdf5::Result<(Class, Datatype)> {
        Ok((class, Datatype::from_type::<T>()?))
    }
    use Class::*;
    let size = stored.size();
    let candidates = match size {
        1 => vec![usual::<i8>(Signed)?, usual::<u8>(Unsigned)?],
        2 => vec![usual::<i16>(Signed)?, usual::<u16>(Unsigned)?, usual::<half::f16>(Float)?],
        4 => vec![usual::<i32>(Signed)?, usual::<u32>(Unsigned)?, usual::<f32>(Float)?],
        8 => vec![usual::<i64>(Signed)?, usual::<u64>(Unsigned)?, usual::<f64>(Float)?],
        _ => Vec::new(),
    };
    for (class, native) in candidates {
        for order in [ByteOrder::LittleEndian, ByteOrder::BigEndian] {
            if native.with_byte_order(order)? == *stored {
                let swapped = native.byte_order() != order;
                return Ok((Number { class, size, swapped }, native.with_byte_order(order)?));
            }
        }
    }
    Ok((Number { class: Float, size: 8, swapped: false }, Datatype::from_type::<f64>()?))
}

pub fn classify(stored: &Datatype) -> hdf5::Result<Value> {
    let id = stored.id();
    let fixed = |kind, memory, is_category| Value::Fixed { kind, count: 1, memory, is_category };
    // SAFETY: `id` is a live datatype, each call suits its class, and the library is locked.
    sync(|| unsafe {
        Ok(match h5t::H5Tget_class(id) {
            TypeClass::H5T_INTEGER | TypeClass::H5T_FLOAT => {
                let (number, memory) = number(stored)?;
                fixed(Kind::Number(number), memory, false)
            }
            // h5py stores a boolean as an enumeration of two, and PyTables as a bit field.
            TypeClass::H5T_ENUM => match number(&stored.base()?)? {
                (number, _) if number.class == Class::Float => Value::Other,
                (number, _) => {
                    fixed(Kind::Number(number), stored.clone(), h5t::H5Tget_nmembers(id) > 2)
                }
            },
            TypeClass::H5T_BITFIELD if stored.size() == 1 => {
                let byte = Number { class: Class::Unsigned, size: 1, swapped: false };
                fixed(Kind::Number(byte), stored.clone(), false)
            }
            TypeClass::H5T_STRING if h5t::H5Tis_variable_str(id) > 0 => Value::Text,
            TypeClass::H5T_STRING => fixed(Kind::Utf8(stored.size()), stored.clone(), false),
            TypeClass::H5T_ARRAY => match (stored.base()?, classify(&stored.base()?)?) {
                (base, Value::Fixed { kind, count, memory, is_category }) if memory == base => {
                    let count = count * stored.size() / base.size().max(1);
                    Value::Fixed { kind, count, memory: stored.clone(), is_category }
                }
                _ => Value::Other,
            },
            TypeClass::H5T_COMPOUND => {
                let member = |index| {
                    let stored = owned(h5t::H5Tget_member_type(id, index))?;
                    let name = take_string(h5t::H5Tget_member_name(id, index));
                    let offset = h5t::H5Tget_member_offset(id, index);
                    Ok(Member { name, offset, value: classify(&stored)?, stored })
                };
                let count = h5check(h5t::H5Tget_nmembers(id))? as u32;
                Value::Record((0..count).map(member).collect::<hdf5::Result<_>>()?)
            }
            _ => Value::Other,
        })
    })
}

/// A record type of these members, side by side.
pub fn record(members: &[(&str, &Datatype)]) -> hdf5::Result<Datatype> {
    let size: usize = members.iter().map(|(_, member)| member.size()).sum();
    // SAFETY: the identifiers are live, the names outlive the calls, and the library is locked.
    sync(|| unsafe {
        let (record, mut offset) =
            (owned(h5t::H5Tcreate(TypeClass::H5T_COMPOUND, size.max(1)))?, 0);
        for (name, member) in members {
            let name = CString::new(*name).expect("it came from a C string");
            h5check(h5t::H5Tinsert(record.id(), name.as_ptr(), offset, member.id()))?;
            offset += member.size();
        }
        Ok(record)
    })
}

/// A type of `size` bytes that a value of any length converts to by staying as it is stored.
pub fn heap_reference(size: usize) -> hdf5::Result<Datatype> {
    const TAG: &CStr = c"srec-mpi heap reference";
    /// The library offers each such pair of types first, and this takes only ours.
    extern "C" fn leave_as_stored(
        from: hid_t,
        to: hid_t,
        call: *mut h5t::H5T_cdata_t,
        _: usize,
        _: usize,
        _: usize,
        _: *mut c_void,
        _: *mut c_void,
        _: hid_t,
    ) -> i32 {
        // SAFETY: the library passes a live record, and live types with its offer. The tag is a
        // string that it allocates.
        let accepts = unsafe {
            (*call).command != h5t::H5T_cmd_t::H5T_CONV_INIT
                || h5t::H5Tget_size(from) == h5t::H5Tget_size(to)
                    && take_string(h5t::H5Tget_tag(to)).as_bytes() == TAG.to_bytes()
        };
        if accepts { 0 } else { -1 }
    }
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    // SAFETY: the identifiers are live, the conversion touches no value, and the library is locked.
    sync(|| unsafe {
        let reference = owned(h5t::H5Tcreate(TypeClass::H5T_OPAQUE, size))?;
        h5check(h5t::H5Tset_tag(reference.id(), TAG.as_ptr()))?;
        if !IS_REGISTERED.swap(true, Ordering::Relaxed) {
            let (text, soft) =
                (Datatype::from_type::<VarLenUnicode>()?, h5t::H5T_pers_t::H5T_PERS_SOFT);
            h5check(h5t::H5Tregister(
                soft,
                TAG.as_ptr(),
                text.id(),
                reference.id(),
                Some(leave_as_stored),
            ))?;
        }
        Ok(reference)
    })
}

/// Reads all of `attribute` as `memory`.
pub fn read_attribute(
    attribute: &Attribute,
    memory: &Datatype,
    out: &mut [u8],
) -> hdf5::Result<()> {
    assert_eq!(out.len(), attribute.size() * memory.size());
    if out.is_empty() {
        return Ok(());
    }
    // SAFETY: `out` has room for every value, and the library is locked.
    sync(|| unsafe {
        h5check(hdf5_sys::h5a::H5Aread(attribute.id(), memory.id(), out.as_mut_ptr().cast()))
            .map(drop)
    })
}

/// Reads a box of `dataset` as `memory`.
pub fn read_block(
    dataset: &Dataset,
    memory: &Datatype,
    block: &[Range<usize>],
    out: &mut [u8],
) -> hdf5::Result<()> {
    let shape: Vec<usize> = block.iter().map(Range::len).collect();
    assert_eq!(out.len(), shape.iter().product::<usize>() * memory.size());
    let axes: Vec<SliceOrIndex> = block.iter().cloned().map(Into::into).collect();
    let (from, to) = (dataset.space()?.select(Hyperslab::from(axes))?, Dataspace::try_new(shape)?);
    let out = out.as_mut_ptr().cast();
    // SAFETY: `out` has room for the box, and the library is locked.
    sync(|| unsafe {
        let ids = [dataset.id(), memory.id(), to.id(), from.id()];
        h5check(hdf5_sys::h5d::H5Dread(ids[0], ids[1], ids[2], ids[3], H5P_DEFAULT, out)).map(drop)
    })
}

/// A dataset, or a member of its records, that is known to hold text of any length. Only then
/// does a read give pointers that may be followed and freed.
pub struct VariableText<'a> {
    dataset: &'a Dataset,
    /// One pointer wide, and made from the dataset's own type.
    memory: Datatype,
}

impl<'a> VariableText<'a> {
    pub fn of(dataset: &'a Dataset, member: Option<&str>) -> hdf5::Result<Self> {
        let stored = dataset.dtype()?;
        let memory = match (classify(&stored)?, member) {
            (Value::Text, None) => Some(stored),
            (Value::Record(members), Some(name)) => members
                .iter()
                .find(|member| member.name == name && matches!(member.value, Value::Text))
                .map(|member| record(&[(name, &member.stored)]))
                .transpose()?,
            _ => None,
        };
        Ok(Self { dataset, memory: memory.ok_or("it does not hold text")? })
    }

    pub fn read(&self, block: &[Range<usize>]) -> hdf5::Result<Vec<String>> {
        let mut addresses = vec![0_usize; block.iter().map(Range::len).product()];
        read_block(self.dataset, &self.memory, block, bytemuck::cast_slice_mut(&mut addresses))?;
        // SAFETY: `of` proved the type, so the library has just put a string of its own, or null,
        // at each place that it did not leave at zero.
        Ok(sync(|| addresses.iter().map(|&at| unsafe { take_string(at as *mut c_char) }).collect()))
    }
}

/// The number and name of each filter that `dataset` passes through.
pub fn filters(dataset: &Dataset) -> hdf5::Result<Vec<(i32, String)>> {
    use std::ptr::null_mut;
    let properties = dataset.dcpl()?;
    // SAFETY: the name's buffer has the stated size, other outputs may be null, and the library
    // is locked.
    sync(|| unsafe {
        let filter = |index| {
            let mut name = [0_u8; 256];
            let (list, text) = (properties.id(), name.as_mut_ptr().cast());
            let id = hdf5_sys::h5p::H5Pget_filter2(
                list,
                index,
                null_mut(),
                null_mut(),
                null_mut(),
                255,
                text,
                null_mut(),
            );
            let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
            Ok((h5check(id)?, name.split([';', ':']).next().unwrap_or_default().to_owned()))
        };
        (0..h5check(hdf5_sys::h5p::H5Pget_nfilters(properties.id()))? as u32).map(filter).collect()
    })
}

/// The chunk at `corner` as it is stored, if it was written and passed through every filter.
pub fn read_chunk(dataset: &Dataset, corner: &[usize], most: usize) -> Option<Vec<u8>> {
    let corner: Vec<u64> = corner.iter().map(|&at| at as u64).collect();
    assert_eq!(corner.len(), dataset.ndim());
    let (id, mut size, mut skipped) = (dataset.id(), 0, 0);
    // SAFETY: `corner` has an index for each axis, the buffer has the size that the library
    // gave, and the library is locked.
    sync(|| unsafe {
        h5check(H5Dget_chunk_storage_size(id, corner.as_ptr(), &mut size)).ok()?;
        let mut bytes = vec![0_u8; Some(size as usize).filter(|size| (1..=most).contains(size))?];
        let out = bytes.as_mut_ptr().cast();
        let read =
            hdf5_sys::h5d::H5Dread_chunk1(id, H5P_DEFAULT, corner.as_ptr(), &mut skipped, out);
        (read >= 0 && skipped == 0).then_some(bytes)
    })
}

/// One part of a virtual dataset.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Mapping {
    /// The source's file and dataset.
    pub source: [String; 2],
    /// How many values it covers; `None` if it grows with its source.
    pub count: Option<usize>,
    /// The least shape that its source must have; empty if it takes all of the source.
    pub reach: Vec<usize>,
}

pub fn mappings(dataset: &Dataset) -> hdf5::Result<Vec<Mapping>> {
    use hdf5_sys::h5p::{
        H5Pget_virtual_count, H5Pget_virtual_dsetname, H5Pget_virtual_filename,
        H5Pget_virtual_srcspace, H5Pget_virtual_vspace,
    };
    use hdf5_sys::h5s::{
        H5S_MAX_RANK, H5S_sel_type, H5Sget_select_bounds, H5Sget_select_npoints, H5Sget_select_type,
    };
    let (properties, mut count) = (dataset.dcpl()?, 0);
    // SAFETY: the name's buffer has more than the stated size, the bounds have room for any rank,
    // nothing else holds the new dataspaces, and the library is locked.
    sync(|| unsafe {
        h5check(H5Pget_virtual_count(properties.id(), &mut count))?;
        let mapping = |index| {
            let source = [H5Pget_virtual_filename, H5Pget_virtual_dsetname].map(|get| {
                let mut name = [0_u8; 4097];
                get(properties.id(), index, name.as_mut_ptr().cast(), name.len() - 1);
                CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into()
            });
            let target: Dataspace =
                hdf5::from_id(h5check(H5Pget_virtual_vspace(properties.id(), index))?)?;
            let count = usize::try_from(H5Sget_select_npoints(target.id())).ok();
            let mut reach = Vec::new();
            if count.is_some_and(|count| count > 0) {
                let taken: Dataspace =
                    hdf5::from_id(h5check(H5Pget_virtual_srcspace(properties.id(), index))?)?;
                let [mut first, mut last] = [[0; H5S_MAX_RANK as usize]; 2];
                if H5Sget_select_type(taken.id()) != H5S_sel_type::H5S_SEL_ALL {
                    h5check(H5Sget_select_bounds(
                        taken.id(),
                        first.as_mut_ptr(),
                        last.as_mut_ptr(),
                    ))?;
                    reach.extend(
                        last[..taken.ndim()].iter().map(|&at| (at as usize).saturating_add(1)),
                    );
                }
            }
            Ok(Mapping { source, count, reach })
        };
        (0..count).map(mapping).collect()
    })
}

/// Whether the filter is built in, or a plugin supplies it.
pub fn has_filter(id: i32) -> bool {
    // SAFETY: any number may be asked for, and the library is locked.
    sync(|| unsafe { hdf5_sys::h5z::H5Zfilter_avail(id) > 0 })
}
