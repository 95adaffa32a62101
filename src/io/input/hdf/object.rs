//! HDF5's groups and datasets as the objects of a tree.

use super::dataset::Data;
use super::{attributes, storage};
use crate::error::{Context, Result, refuse};
use crate::io::input::binary::Entry;
use crate::io::input::grid::Attribute;
use crate::io::input::tree::{Holds, Node, Object, Place};
use std::path::Path;
use std::rc::Rc;

/// netCDF puts this before the name of a variable that shares it with a dimension.
const NON_COORDINATE: &str = "_nc4_non_coord_";

/// Runs `work` on the file's root, within one hold of the library's lock: see [`super::handle`].
pub fn with_root<T>(path: &Path, work: impl FnOnce(&Node) -> Result<T>) -> Result<T> {
    let opening = || format!("cannot open {} as HDF5; check that it is whole", path.display());
    hdf5::sync::sync(|| {
        let group =
            crate::io::open_hdf5(path).and_then(|file| file.group("/")).or_input(opening)?;
        work(&Node(Rc::new(Group { group, place: Place::root(path) })))
    })
}

struct Group {
    group: hdf5::Group,
    place: Place,
}

impl Object for Group {
    fn place(&self) -> &Place {
        &self.place
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        attributes::read(&self.group, name)
    }

    fn members(&self) -> Vec<String> {
        let mut names = self.group.member_names().unwrap_or_default();
        names.retain(|name| !name.starts_with(NON_COORDINATE));
        names
    }

    fn member(&self, name: &str) -> Result<Option<Node>> {
        let variable = format!("{NON_COORDINATE}{name}");
        let Some(name) = [&*variable, name].into_iter().find(|name| self.group.link_exists(name))
        else {
            return Ok(None);
        };
        let place = self.place.join(name);
        if let Ok(group) = self.group.group(name) {
            attributes::check(&group, &place)?;
            return Ok(Some(Node(Rc::new(Self { group, place }))));
        }
        Ok(storage::open_dataset(&self.group, name)?
            .map(|dataset| Node(Rc::new(Data { dataset, place }))))
    }

    fn shape(&self) -> Option<Vec<usize>> {
        None
    }

    fn holds(&self) -> Holds {
        Holds::Other
    }

    fn entry(&self) -> Result<Entry> {
        refuse!("{} is a group, and not a column", self.place)
    }
}
