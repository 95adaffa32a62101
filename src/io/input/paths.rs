//! From the paths in the settings to files: patterns, and folders of parts.

use super::zarr;
use crate::error::{Context, Result, refuse};
use std::path::{Path, PathBuf};

/// Folders can link to themselves.
const MAX_DEPTH: usize = 16;
/// What lies beside the parts of a data set, and is not one.
const NOT_DATA: [&str; 8] = ["crc", "json", "toml", "yaml", "md", "log", "html", "htm"];

/// The files that `patterns` name. The matches of a pattern and the parts of a folder come in the
/// order of their names, without those that are `ours`.
pub fn expand(patterns: &[PathBuf], ours: &dyn Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for pattern in patterns {
        let name = pattern.to_string_lossy();
        let searching = || format!("cannot search {name}");
        let mut found = Vec::new();
        if pattern.is_dir() && !zarr::is_store(pattern) {
            list_parts(pattern, 0, &mut found).or_input(searching)?;
        } else if pattern.exists() || !name.contains(['*', '?', '[']) {
            paths.push(pattern.clone());
            continue;
        } else {
            // The part that exists is no pattern, whatever characters its name has.
            let folder = pattern.ancestors().find(|folder| folder.is_dir()).unwrap_or("".as_ref());
            let escaped = Path::new(&glob::Pattern::escape(&folder.to_string_lossy()))
                .join(pattern.strip_prefix(folder).expect("an ancestor"));
            let options = glob::MatchOptions {
                require_literal_leading_dot: true,
                ..glob::MatchOptions::new()
            };
            for path in glob::glob_with(&escaped.to_string_lossy(), options).or_input(searching)? {
                found.push(path.or_input(searching)?);
            }
            found.retain(|path| {
                !is_marker(path)
                    || pattern
                        .file_name()
                        .is_some_and(|own| own.as_encoded_bytes().starts_with(b"_"))
            });
        }
        let has_bytes =
            |path: &Path| path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        found.retain(|path| zarr::is_store(path) || has_bytes(path) && !ours(path));
        if found.is_empty() {
            refuse!("no data file matches {name}");
        }
        paths.extend(found);
    }
    Ok(paths)
}

/// Spark, Dask and Hadoop keep their own records beside the parts.
fn is_marker(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    ["_SUCCESS", "_metadata", "_common_metadata", "_committed_", "_started_", "_temporary"]
        .iter()
        .any(|mark| name.starts_with(mark))
}

fn list_parts(folder: &Path, depth: usize, parts: &mut Vec<PathBuf>) -> std::io::Result<()> {
    let unreadable = |cause| Err(std::io::Error::other(cause));
    if folder.join("_delta_log").exists() {
        return unreadable(
            "it is a Delta table, whose folder also holds deleted rows; save it as plain Parquet",
        );
    } else if folder.join("_temporary").exists() {
        return unreadable(
            "it holds _temporary, so its writer has not finished; wait for it, or remove that",
        );
    } else if depth == MAX_DEPTH {
        return unreadable("its folders lie too deep, or in a cycle");
    }
    let mut paths =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let ending = name.rsplit_once('.').map_or("", |pair| pair.1);
        if name.starts_with('.')
            || is_marker(&path)
            || name.starts_with("readme")
            || NOT_DATA.contains(&ending)
        {
            continue;
        }
        match path.is_dir() && !zarr::is_store(&path) {
            true => list_parts(&path, depth + 1, parts)?,
            false => parts.push(path),
        }
    }
    Ok(())
}
