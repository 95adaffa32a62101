//! Whether a dataset's values are all there. The library gives zeros for those that are not.

use super::types::{self, Mapping};
use crate::error::{Context, Result, refuse};
use crate::io::input::writers;
use hdf5::dataset::{FillTime, FillValue, Layout};
use hdf5::plist::dataset_create::ExternalFile;
use hdf5::{Dataset, Group};
use std::path::{Path, PathBuf};

/// Virtual datasets can form a cycle.
const MAX_DEPTH: usize = 16;

fn describe(dataset: &Dataset) -> String {
    format!("{} in {}", dataset.name(), dataset.filename())
}

fn reading(dataset: &Dataset) -> String {
    format!("cannot read {}", describe(dataset))
}

/// `None` if nothing has that name.
pub fn open_dataset(parent: &Group, name: &str) -> Result<Option<Dataset>> {
    match parent.dataset(name) {
        Ok(dataset) => Ok(Some(dataset)),
        Err(_) if !parent.link_exists(name) => Ok(None),
        Err(cause) if cause.to_string().contains("version") => refuse!(
            "{name} in {} needs a newer HDF5 than this build's {} ({cause}); save it without \
             libver=\"latest\", or build against a newer HDF5",
            parent.filename(),
            crate::io::hdf5_version()
        ),
        Err(cause) => refuse!("cannot open {name} in {}: {cause}", parent.filename()),
    }
}

/// Whether parts of `dataset` were never written, and so read as its fill value. Values that are
/// absent in any other way are refused. `depth` counts the virtual datasets that led here.
pub fn has_gaps(dataset: &Dataset, depth: usize) -> Result<bool> {
    let name = describe(dataset);
    let filters = types::filters(dataset).or_input(|| reading(dataset))?;
    if let Some((id, filter)) = filters.iter().find(|(id, _)| !types::has_filter(*id)) {
        refuse!(
            "{name} is compressed with the filter {filter:?} (number {id}), which needs a plugin; \
             set HDF5_PLUGIN_PATH to its folder, such as hdf5plugin.PLUGIN_PATH from Python"
        );
    }
    if dataset.layout() == Layout::Virtual {
        return virtual_has_gaps(dataset, depth);
    }
    let (shape, properties) = (dataset.shape(), dataset.dcpl().or_input(|| reading(dataset))?);
    let item = dataset.dtype().or_input(|| reading(dataset))?.size();
    let claimed = shape.iter().map(|&len| len as f64).product::<f64>() * item as f64;
    if let files @ [_, ..] = &properties.external()[..] {
        return check_external(dataset, files, claimed as usize).map(|()| false);
    }
    // Sparse data may leave chunks unwritten, but a damaged shape leaves nearly all so.
    let stored = dataset.storage_size() as f64;
    if claimed > stored * 1e5 && (stored == 0.0 || claimed > 1e9) {
        refuse!(
            "{name} claims the shape {shape:?}, but stores only {stored} bytes: it is damaged, or \
             was never written"
        );
    }
    let (Some(chunk), Some(written)) = (dataset.chunk(), dataset.num_chunks()) else {
        return Ok(false);
    };
    let chunks: usize = shape.iter().zip(chunk).map(|(len, step)| len.div_ceil(step)).product();
    let is_unfilled = properties.fill_time() == FillTime::Never
        || properties.fill_value_defined() == FillValue::Undefined;
    if written < chunks && is_unfilled {
        refuse!(
            "only {written} of the {chunks} chunks of {name} were written, and filling is turned \
             off; write the rest, or save it with a fill value"
        );
    }
    Ok(written < chunks)
}

/// The folder in an environment variable of HDF5's, where `${ORIGIN}` is that of `dataset`.
fn prefix(dataset: &Dataset, value: &str) -> PathBuf {
    match value.strip_prefix("${ORIGIN}") {
        Some(rest) => Path::new(&dataset.filename()).with_file_name(rest.trim_start_matches('/')),
        None => value.into(),
    }
}

/// Refuses raw `files` that do not hold all `bytes` of `dataset` between them.
fn check_external(dataset: &Dataset, files: &[ExternalFile], mut bytes: usize) -> Result<()> {
    let folder = prefix(dataset, &std::env::var("HDF5_EXTFILE_PREFIX").unwrap_or_default());
    for file in files {
        // A size of 0 stands for no limit.
        let share = if file.size == 0 { bytes } else { file.size.min(bytes) };
        let (path, end) = (folder.join(&file.name), file.offset.saturating_add(share));
        if share > 0 && !path.metadata().is_ok_and(|found| found.len() >= end as u64) {
            refuse!(
                "{} needs {end} bytes in {}, which is missing or truncated; restore it, or set \
                 HDF5_EXTFILE_PREFIX to its folder",
                describe(dataset),
                path.display()
            );
        }
        bytes -= share;
    }
    Ok(())
}

fn virtual_has_gaps(dataset: &Dataset, depth: usize) -> Result<bool> {
    let name = describe(dataset);
    if depth == MAX_DEPTH {
        refuse!(
            "{name} is a virtual dataset in a cycle, or {MAX_DEPTH} deep; save it as a plain one"
        );
    }
    let mut mappings = types::mappings(dataset).or_input(|| reading(dataset))?;
    let counts = mappings.iter().map(|mapping| mapping.count.unwrap_or(usize::MAX));
    let mut gaps = counts.fold(0, usize::saturating_add) < dataset.size();
    mappings.sort();
    for same in mappings.chunk_by(|a, b| a.source == b.source) {
        let pattern = &same[0].source;
        // `%b` counts through a series of sources, which ends at the first that is missing.
        let numbered = |block: usize| {
            pattern.each_ref().map(|text| {
                let pieces = text.split("%%").map(|piece| piece.replace("%b", &block.to_string()));
                pieces.collect::<Vec<_>>().join("%")
            })
        };
        let count = if numbered(0) == numbered(1) { 1 } else { usize::MAX };
        for (block, [file, part]) in (0..count).map(numbered).enumerate() {
            let root = source_file(dataset, &file)?;
            match root.map(|root| open_dataset(&root, &part)).transpose()?.flatten() {
                Some(source) if !same.iter().all(|mapping| covers(&source, mapping)) => refuse!(
                    "{name} is a virtual dataset, and its source {part} in {file} has the shape {:?}, \
                     which is not what it maps; restore the source, or build the virtual dataset again",
                    source.shape()
                ),
                Some(source) => gaps |= has_gaps(&source, depth + 1)?,
                _ if block > 0 => break,
                _ => refuse!(
                    "{name} is a virtual dataset, and its source {part} in {file} is missing or \
                     damaged; restore it, or set HDF5_VDS_PREFIX to its folder"
                ),
            }
        }
    }
    Ok(gaps)
}

fn covers(source: &Dataset, Mapping { count, reach, .. }: &Mapping) -> bool {
    match &reach[..] {
        [] => count.is_none_or(|count| count == 0 || count == source.size()),
        _ => {
            reach.len() == source.ndim()
                && reach.iter().zip(source.shape()).all(|(&end, len)| end <= len)
        }
    }
}

/// The first file that opens, of those that the library tries for a virtual dataset's source.
fn source_file(dataset: &Dataset, name: &str) -> Result<Option<hdf5::File>> {
    if name == "." {
        return Ok(dataset.file().ok());
    }
    let (own, whole) = (PathBuf::from(dataset.filename()), Path::new(name));
    let absolute = whole.is_absolute().then(|| whole.to_owned());
    let name = if whole.is_absolute() { name.rsplit('/').next().unwrap_or(name) } else { name };
    let variable = std::env::var("HDF5_VDS_PREFIX").unwrap_or_default();
    let listed = variable.split(':').map(PathBuf::from).chain([prefix(dataset, &variable)]);
    let listed = listed.filter(|folder| folder != Path::new("")).map(|folder| folder.join(name));
    let behind_link = own.canonicalize().map(|own| own.with_file_name(name));
    let places = absolute.into_iter().chain(listed).chain([own.with_file_name(name), name.into()]);
    for path in places.chain(behind_link) {
        if writers::is_held(&path) {
            return Err(writers::unfinished(&path));
        }
        // Before 1.14.4 the library opens a source with its default locking, whatever ours is, and
        // gives zeros if that fails.
        let as_library = match hdf5::library_version() < (1, 14, 4) {
            true => hdf5::File::open(&path),
            false => crate::io::open_hdf5(&path),
        };
        match as_library {
            Ok(file) => return Ok(Some(file)),
            Err(_) if crate::io::open_hdf5(&path).is_err() => {}
            Err(_) => refuse!(
                "HDF5 cannot lock {}, a source of {}; set HDF5_USE_FILE_LOCKING=FALSE",
                path.display(),
                describe(dataset)
            ),
        }
    }
    Ok(None)
}
