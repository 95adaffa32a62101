//! netCDF's named dimensions, which tell apart axes of equal length.

use super::{attributes, find};
use crate::error::{Result, refuse};
use hdf5::types::VarLenArray;
use hdf5::{Dataset, Group, ObjectReference1, ReferencedObject};

/// The dimensions of a netCDF variable, without those of length 1.
fn dimensions(parent: &Group, name: &str) -> Option<Vec<Dataset>> {
    let variable = find::dataset(parent, name).ok().filter(attributes::is_netcdf_variable)?;
    let Ok(list) = variable.attr("DIMENSION_LIST") else {
        // A coordinate variable is its own dimension.
        return (variable.ndim() == 1 && attributes::has(&variable, "CLASS"))
            .then(|| vec![variable]);
    };
    let list = list.read_raw::<VarLenArray<ObjectReference1>>().ok()?;
    let long = list.iter().zip(variable.shape()).filter(|(_, len)| *len != 1);
    long.map(|(scales, _)| match variable.dereference(scales.first()?) {
        Ok(ReferencedObject::Dataset(dimension)) => Some(dimension),
        _ => None,
    })
    .collect()
}

/// Refuses a column `name` that lies along other dimensions than the `rows` of the variable
/// `first`. A flat column beside a grid has none to compare.
pub fn check(parent: &Group, name: &str, first: &str, rows: &[usize]) -> Result<()> {
    let Some(own) = dimensions(parent, name) else { return Ok(()) };
    let Some(mut wanted) = dimensions(parent, first) else { return Ok(()) };
    wanted.truncate(rows.iter().filter(|&&len| len != 1).count());
    let tokens = |all: &[Dataset]| -> Vec<_> {
        all.iter().map(|dimension| dimension.loc_info().ok().map(|info| info.token)).collect()
    };
    // Each name costs a search of the file, but groups may repeat a dimension under one name.
    if own.len() != wanted.len() || tokens(&own) == tokens(&wanted) {
        return Ok(());
    }
    let [own, wanted] = [own, wanted].map(|all| {
        let names = all.iter().map(|dimension| find::leaf(&dimension.name()).to_owned());
        names.collect::<Vec<_>>().join(", ")
    });
    if own != wanted {
        refuse!(
            "{name} in {} has the dimensions ({own}), but the rows of {first} have ({wanted}); \
             save both with the same dimensions in the same order",
            parent.filename()
        );
    }
    Ok(())
}
