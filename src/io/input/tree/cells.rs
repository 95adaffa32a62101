//! Single-cell formats, which keep what is known about cells and genes beside the matrix.

use super::column;
use super::compressed::is_10x;
use super::node::{Node, split};
use crate::error::{Result, refuse};

/// Where to find what describes a matrix. All are paths from the root.
#[derive(Default)]
pub struct Annotations {
    /// The frame whose columns describe the rows.
    pub frame: Option<String>,
    pub ids: Option<String>,
    /// The names of the matrix's columns, if they are genes.
    pub genes: Option<String>,
    /// What kind of feature each column is, in 10x's words.
    pub kinds: Option<String>,
    /// Whether the cells run along the second axis.
    pub is_turned: bool,
    /// Whether the values measure genes, rather than being derived coordinates.
    pub is_expression: bool,
}

fn first_of(root: &Node, frame: &str, names: &[&str]) -> Option<String> {
    names.iter().map(|name| format!("{frame}/{name}")).find(|path| column::exists(root, path))
}

/// The index of one of AnnData's frames, which before 0.7 were records.
fn index_of(root: &Node, frame: &str) -> Option<String> {
    let node = root.find(frame).ok()??;
    match node.shape() {
        None => node.has("_index").then(|| format!("{frame}/{}", node.text("_index"))),
        Some(_) if !root.contains("var") => None,
        Some(_) => first_of(root, frame, &["index", "_index", "obs_names", "var_names"]),
    }
}

fn is_loom(group: &Node) -> bool {
    group.contains("row_attrs") && group.contains("col_attrs")
}

/// The matrix that a single-cell file is about.
pub fn main_matrix(root: &Node) -> Result<Option<String>> {
    if index_of(root, "obs").is_none() {
        return Ok(is_loom(root).then(|| "matrix".into()));
    }
    if !root.contains("X") {
        refuse!(
            "{} is AnnData without X; set input.dataset to a matrix in obsm or layers, such as \
             obsm/X_pca",
            root.place()
        );
    }
    Ok(Some("X".into()))
}

/// The path of a column of the cells, if `name` is one and is not at the root.
pub fn in_frame(root: &Node, frame: Option<&str>, name: &str) -> String {
    let path = frame.map(|frame| format!("{frame}/{name}"));
    path.filter(|path| !root.contains(name) && column::exists(root, path)).unwrap_or(name.into())
}

impl Annotations {
    /// Those of the matrix at `path`.
    pub fn of(root: &Node, path: &str) -> Result<Self> {
        let first = path.split('/').next().unwrap_or(path);
        if ["X", "raw", "raw.X", "layers", "obsm"].contains(&first)
            && let ids @ Some(_) = index_of(root, "obs")
        {
            let genes = match first {
                "X" | "layers" => index_of(root, "var"),
                "raw" if path == "raw/X" => index_of(root, "raw/var"),
                "raw.X" => index_of(root, "raw.var"),
                _ => None,
            };
            let (frame, is_expression) = (Some("obs".into()), first != "obsm");
            return Ok(Self { frame, ids, genes, is_expression, ..Self::default() });
        }
        if root.find(path)?.is_some_and(|group| is_10x(&group)) {
            return Ok(Self {
                frame: Some(path.into()),
                ids: Some(format!("{path}/barcodes")),
                genes: first_of(root, path, &["features/name", "gene_names"]),
                kinds: first_of(root, path, &["features/feature_type"]),
                is_turned: false,
                is_expression: true,
            });
        }
        let (folder, own) = split(path);
        let (home, is_expression) = match split(folder) {
            (home, "layers") => (home, true),
            (home, "col_attrs") => (home, false),
            _ if own == "matrix" => (folder, true),
            _ => return Ok(Self::default()),
        };
        if !root.find(home)?.is_some_and(|home| is_loom(&home)) {
            return Ok(Self::default());
        }
        let (cells, genes) = (format!("{home}/col_attrs"), format!("{home}/row_attrs"));
        let names = ["Gene", "var_names", "gene_names", "Accession"];
        Ok(Self {
            ids: first_of(root, &cells, &["CellID", "obs_names", "cell_names", "Barcode"]),
            genes: first_of(root, &genes, &names).filter(|_| is_expression),
            frame: Some(cells),
            kinds: None,
            is_turned: is_expression,
            is_expression,
        })
    }
}
