//! HDF5's attributes, and the dimensions that netCDF builds from them.

use super::heap::Heap;
use super::types;
use crate::error::{Result, refuse};
use crate::io::input::grid::Attribute;
use crate::io::input::tree::Place;
use hdf5::types::{FixedAscii, FixedUnicode, TypeDescriptor, VarLenArray};
use hdf5::{Dataset, H5Type, Location, ObjectReference1, ReferencedObject};

pub fn read(object: &Location, name: &str) -> Option<Attribute> {
    fn texts<T: H5Type + AsRef<[u8]>>(attribute: &hdf5::Attribute) -> Option<Attribute> {
        let text = |value: &T| String::from_utf8_lossy(value.as_ref()).into_owned();
        Some(Attribute::Texts(attribute.read_raw::<T>().ok()?.iter().map(text).collect()))
    }
    let found = object.attr(name).ok()?;
    let numbers = |float_size| Some(Attribute::Numbers(found.read_raw().ok()?, float_size));
    let value = match found.dtype().and_then(|stored| stored.to_descriptor()) {
        Ok(TypeDescriptor::VarLenUnicode | TypeDescriptor::VarLenAscii) => {
            let read = |memory: &_, out: &mut _| types::read_attribute(&found, memory, out);
            let texts = Heap::of(object).and_then(|heap| heap.texts(found.size(), read));
            texts.ok().map(Attribute::Texts)
        }
        Ok(TypeDescriptor::FixedUnicode(_)) => texts::<FixedUnicode<1024>>(&found),
        Ok(TypeDescriptor::FixedAscii(_)) => texts::<FixedAscii<1024>>(&found),
        Ok(TypeDescriptor::Float(size)) => numbers(Some(size as usize)),
        _ => numbers(None),
    };
    Some(value.unwrap_or(Attribute::Other))
}

/// Refuses a group if what AnnData says about it cannot be read.
pub fn check(object: &Location, place: &Place) -> Result<()> {
    let is_damaged = |name: &&str| read(object, name) == Some(Attribute::Other);
    if let Some(name) = ["encoding-type", "_index", "h5sparse_format"].into_iter().find(is_damaged)
    {
        refuse!("{place} is damaged: its attribute {name} cannot be read");
    }
    Ok(())
}

pub fn is_netcdf_variable(dataset: &Dataset) -> bool {
    let marks = ["_Netcdf4Dimid", "_Netcdf4Coordinates"];
    marks.iter().any(|mark| dataset.attr(mark).is_ok())
        || dataset.file().is_ok_and(|file| file.attr("_NCProperties").is_ok())
}

/// The name of each axis: that of its dimension scale, or else its label.
pub fn dimensions(dataset: &Dataset) -> Option<Vec<String>> {
    let leaf = |scale: &Dataset| scale.name().rsplit('/').next().map(String::from);
    let scales = || {
        let list = dataset.attr("DIMENSION_LIST").ok()?;
        let read = |memory: &_, out: &mut _| types::read_attribute(&list, memory, out);
        Heap::of(dataset)
            .ok()?
            .values(list.size(), size_of::<ObjectReference1>(), read, |_| ())
            .ok()?;
        let name =
            |scales: &VarLenArray<ObjectReference1>| match dataset.dereference(scales.first()?) {
                Ok(ReferencedObject::Dataset(scale)) => leaf(&scale),
                _ => None,
            };
        list.read_raw().ok()?.iter().map(name).collect::<Option<Vec<_>>>()
    };
    let labels = || match read(dataset, "DIMENSION_LABELS")? {
        Attribute::Texts(labels) if !labels.iter().any(String::is_empty) => Some(labels),
        _ => None,
    };
    // A coordinate variable is its own dimension.
    let itself = || dataset.attr("CLASS").ok().and_then(|_| Some(vec![leaf(dataset)?]));
    scales().or_else(labels).or_else(itself).filter(|names| names.len() == dataset.ndim())
}
