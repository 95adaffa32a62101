//! Arrays whose dimensions have names: which one holds the features, and where the rows lie.

use super::node::{Node, split};
use crate::error::{Result, refuse};
use crate::io::input::binary::{Class, Entry, Field, Kind};
use crate::io::input::grid::{Attribute, Coordinate, Grid, Positions};
use std::ops::Range;

/// What a dimension runs along.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sense {
    /// The ground, beyond doubt.
    Ground,
    /// Places, with no second axis: stations, or the cells of a mesh.
    Places,
    /// Space in a cube, but a table's axes may have these names too.
    Plane,
    Height,
    Time,
    Bands,
    Unknown,
}

const NAMES: [(Sense, &str); 6] = [
    (
        Sense::Ground,
        "lat latitude lon long longitude rlat rlon nlat nlon easting northing south_north west_east",
    ),
    (
        Sense::Places,
        "station stations site sites location locations cell cells ncells ncol node nodes point points pixel pixels",
    ),
    (
        Sense::Plane,
        "x y xc yc nx ny ni nj i j xdim ydim row rows col cols column columns line lines sample samples width",
    ),
    (
        Sense::Height,
        "z nz lev level levels plev depth height altitude pressure pressure_level isobaric isobaricinhpa bottom_top",
    ),
    (Sense::Time, "time times valid_time t date day month year season step"),
    (
        Sense::Bands,
        "band bands channel channels wavelength wavelengths feature features variable variables",
    ),
];

const PRESSURES: &str =
    "pa hpa kpa pascal hectopascal bar mbar millibar dbar decibar atm atmosphere";

/// A variable that is named from `array`: by a path, or as one beside it or in a group above it.
fn variable(root: &Node, array: &Node, name: &str) -> Option<Node> {
    let mut folders = std::iter::successors(Some(split(&array.place().path).0), |&path| {
        (!path.is_empty()).then(|| split(path).0)
    });
    let (below, within) = (name.trim_start_matches("../"), |folder, name| {
        root.array(&format!("{folder}/{name}")).ok()
    });
    match (name.len() - below.len()) / "../".len() {
        _ if name.starts_with('/') => within("", name),
        0 => folders.find_map(|folder| within(folder, name)),
        up => within(folders.nth(up)?, below),
    }
}

/// The variables that the attribute `coordinates` names.
fn auxiliary(root: &Node, array: &Node) -> Vec<Node> {
    let names = array.text("coordinates");
    names.split_whitespace().filter_map(|name| variable(root, array, name)).collect()
}

/// What the CF conventions make of a coordinate's attributes.
fn declared(coordinate: &Node) -> Option<Sense> {
    let [units, axis, name] =
        ["units", "axis", "standard_name"].map(|key| coordinate.text(key).to_lowercase());
    let direction =
        units.strip_prefix("degree").map(|rest| rest.trim_start_matches(['s', '_', ' ']));
    let is_angle = matches!(direction, Some("north" | "n" | "east" | "e"));
    if is_angle
        || ["x", "y"].contains(&&*axis)
        || name.ends_with("latitude")
        || name.ends_with("longitude")
        || name.starts_with("projection_")
    {
        Some(Sense::Ground)
    } else if coordinate.has("compress") || coordinate.text("cf_role") == "timeseries_id" {
        // These are the points that were gathered from a grid, and stations.
        Some(Sense::Places)
    } else if axis == "z"
        || coordinate.has("positive")
        || PRESSURES.split(' ').any(|own| own == units.trim_end_matches('s'))
    {
        Some(Sense::Height)
    } else {
        (axis == "t" || name == "time" || units.contains(" since ")).then_some(Sense::Time)
    }
}

fn sense(root: &Node, array: &Node, dimension: &str) -> Sense {
    let lower = dimension.to_lowercase();
    let by_name = NAMES.iter().find(|(_, names)| names.split(' ').any(|name| name == lower));
    let by_own = variable(root, array, dimension).and_then(|own| declared(&own));
    // Latitude and longitude may be variables of their own, over a curved grid or a list of
    // places. Those win over a time or height, which places may have too.
    let by_other = |other: &Node| {
        let over = other.dimensions().filter(|over| over.iter().any(|name| name == dimension))?;
        match (declared(other)?, over.len()) {
            (Sense::Ground, 1) => Some(Sense::Places),
            (sense @ Sense::Ground, _) | (sense @ Sense::Places, 1) => Some(sense),
            // The lines of a picture may each have a time.
            (sense, 1) if by_name.is_none() => Some(sense),
            _ => None,
        }
    };
    let by_others = || auxiliary(root, array).iter().filter_map(by_other).min();
    let by_name = by_name.map(|pair| pair.0);
    by_own
        .or(by_name.filter(|&sense| sense != Sense::Plane))
        .or_else(by_others)
        .or(by_name)
        .unwrap_or(Sense::Unknown)
}

/// The axes that hold the features, going by the senses of those that are longer than 1.
fn choose(senses: &[Sense]) -> Option<Vec<usize>> {
    use Sense::*;
    let not_space =
        (0..senses.len()).filter(|&axis| matches!(senses[axis], Time | Bands | Unknown));
    match (senses, &not_space.collect::<Vec<_>>()[..]) {
        ([Ground, Ground], _) => Some(Vec::new()),
        ([Time | Bands | Height, Ground | Places], _) | ([Bands, _], _) => Some(vec![0]),
        ([_, Ground | Places], _) => None,
        // Anything else with two axes is a table.
        ([_, _], _) | ([.., Bands], _) => Some(vec![senses.len() - 1]),
        (_, &[axis]) => Some(vec![axis]),
        _ => None,
    }
}

/// The axes of `array` that hold the features, where the settings do not say.
pub fn feature_axes(
    root: &Node,
    array: &Node,
    names: &[String],
    shape: &[usize],
) -> Result<Vec<usize>> {
    let senses: Vec<Sense> = names.iter().map(|name| sense(root, array, name)).collect();
    let long: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
    let is_space = |axis: usize| matches!(senses[axis], Sense::Ground | Sense::Plane);
    let chosen = match long[..] {
        // One band or one time of a map has a single feature.
        [a, b] if is_space(a) && is_space(b) && shape.len() > 2 => {
            Some((0..shape.len()).filter(|axis| !long.contains(axis)).collect())
        }
        [a, b]
            if [("x", "y"), ("y", "x")].contains(&(&names[a], &names[b]))
                && senses[a] != Sense::Ground =>
        {
            None
        }
        [] | [_] => {
            Some((0..shape.len()).filter(|&axis| axis != *long.first().unwrap_or(&0)).collect())
        }
        _ => choose(&long.iter().map(|&axis| senses[axis]).collect::<Vec<_>>())
            .map(|axes| axes.into_iter().map(|at| long[at]).collect()),
    };
    let Some(chosen) = chosen else {
        refuse!(
            "{} has the dimensions ({}), and it is not plain which holds the features; set \
             input.feature_axis to one of them, to a list, or to \"none\" to label each value",
            array.place(),
            names.join(", ")
        )
    };
    Ok(chosen)
}

/// The names along a dimension whose coordinate is text, such as those of bands.
pub fn labels(root: &Node, array: &Node, dimension: &str, count: usize) -> Option<Vec<String>> {
    let own = variable(root, array, dimension).filter(|own| own.size() == count)?;
    let entry = own
        .entry()
        .ok()
        .filter(|entry| !matches!(entry, Entry::Field(Field { kind: Kind::Number(_), .. })))?;
    Some(entry.column()?.read(0..count).ok()?.into_text())
}

/// The attributes that still hold for a copy of the unpacked values, in a file that lacks the
/// variables and dimensions which they might name.
fn lasting_attributes(variable: &Node) -> Vec<(String, Attribute)> {
    const STORAGE: &str = "CLASS NAME REFERENCE_LIST DIMENSION_LIST DIMENSION_LABELS scale_factor \
        add_offset missing_value valid_range valid_min valid_max bounds climatology coordinates \
        formula_terms computed_standard_name ancillary_variables cell_measures grid_mapping \
        compress geometry nodes";
    let lasts =
        |name: &String| !name.starts_with('_') && !STORAGE.split(' ').any(|word| word == name);
    let names = variable.attribute_names().into_iter().filter(lasts);
    names.filter_map(|name| variable.attribute(&name).map(|value| (name, value))).collect()
}

/// `None` for a variable that is not along `dimensions`, or has no values: netCDF stores a bare
/// dimension like that.
fn coordinate(variable: &Node, dimensions: &[String], shape: &[usize]) -> Option<Coordinate> {
    let place = |own: &String| dimensions.iter().position(|name| name == own);
    let axes: Vec<usize> = variable.dimensions()?.iter().map(place).collect::<Option<_>>()?;
    if variable.text("NAME").starts_with("This is a netCDF dimension but not")
        || !axes.iter().map(|&axis| shape[axis]).eq(variable.shape()?)
    {
        return None;
    }
    let read: Box<dyn Fn(_) -> _> = match variable.entry().ok()? {
        Entry::Field(field @ Field { kind: Kind::Number(number), .. }) => Box::new(move |range| {
            let mut values = field.numbers(number, Range::clone(&range))?;
            field.array.packing.unpack(&mut values, f64::NAN);
            // Integers stay exact, unless a fill value needs a NaN.
            if number.class != Class::Float
                && field.array.packing.scaling.is_none()
                && !values.iter().any(|value| value.is_nan())
            {
                return field.numbers(number, range).map(Positions::Integers);
            }
            Ok(Positions::Floats(values))
        }),
        other => {
            let column = other.column()?;
            Box::new(move |range| Ok(Positions::Text(column.read(range)?.into_text())))
        }
    };
    let name = split(&variable.place().path).1.into();
    Some(Coordinate { name, axes, attributes: lasting_attributes(variable), read })
}

/// The variable that describes the projection. The long form, "a: lat lon b: x y", names several,
/// of which the one that counts is that of the grid's own `dimensions`.
fn mapping_name<'a>(mappings: &'a str, dimensions: &[String]) -> Option<&'a str> {
    let words = Vec::from_iter(mappings.split_whitespace());
    let own = words.iter().position(|word| dimensions.iter().any(|name| name == word));
    let heading = words[..own.unwrap_or(0)].iter().rfind(|word| word.ends_with(':'));
    heading.or(words.first())?.split(':').next()
}

/// The grid of rows that have these `dimensions` of `array`, and this `shape`.
pub fn grid(root: &Node, array: &Node, dimensions: Vec<String>, shape: &[usize]) -> Grid {
    let own = dimensions.iter().filter_map(|name| variable(root, array, name));
    let mut coordinates: Vec<Coordinate> = Vec::new();
    for found in
        own.chain(auxiliary(root, array)).filter_map(|other| coordinate(&other, &dimensions, shape))
    {
        if coordinates.iter().all(|known| known.name != found.name) {
            coordinates.push(found);
        }
    }
    let mappings = array.text("grid_mapping");
    let projection = mapping_name(&mappings, &dimensions).and_then(|name| {
        Some((split(name).1.to_owned(), lasting_attributes(&variable(root, array, name)?)))
    });
    let mut features = array.dimensions().unwrap_or_default();
    features.retain(|name| !dimensions.contains(name));
    Grid {
        features_are_times: features.iter().any(|name| sense(root, array, name) == Sense::Time),
        dimensions,
        coordinates,
        projection,
    }
}
