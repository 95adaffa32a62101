//! From TOML text and `--set` overrides to a [`Config`] whose values are in range.

use super::tables::{Clusters, Config, Kind, Method, Output, Pca, SampleSize, Span};
use crate::error::{Context, Error, Result, refuse};
use crate::preprocess::Transform;
use std::path::Path;
use toml::{Table, Value};

pub const MAX_CLUSTERS: usize = 1000;
const MAX_LEVELS: usize = 32;
const MAX_MEMBERS: usize = 200;
const MAX_ANCHORS: usize = 200_000;
const MAX_NEIGHBORS: usize = 64;
const MAX_COMPONENTS: usize = 1000;

impl Config {
    /// Each override is `key.path=value`. A value that is not TOML is taken as text.
    pub fn from_table(mut table: Table, overrides: &[String]) -> Result<Self> {
        for assignment in overrides {
            let Some((path, text)) = assignment.split_once('=') else {
                refuse!("--set {assignment} has no value; write it as in --set cluster.k=12")
            };
            let value = text.trim().parse().unwrap_or_else(|_| Value::from(text.trim()));
            set(&mut table, path.trim(), value)?;
        }
        let config: Self = serde_path_to_error::deserialize(table)
            .map_err(|error| explain(&error.path().to_string(), error.inner().message()))?;
        config.check_ranges()?;
        config.check_method()?;
        Ok(config)
    }

    fn check_ranges(&self) -> Result<()> {
        let cluster = &self.cluster;
        let within = |key: &str, values: &[usize], most: usize| match values
            .iter()
            .find(|v| !(1..=most).contains(v))
        {
            Some(value) => refuse!("{key} is {value}, but it must be from 1 to {most}"),
            None => Ok(()),
        };
        let span = |key: &str, span: Option<Span>, most| match span.map(Span::ends) {
            Some([low, high]) if low > high => {
                refuse!("{key} is [{low}, {high}]; put the smaller number first")
            }
            ends => within(key, ends.as_ref().map_or(&[], |ends| ends), most),
        };
        within("cluster.k", cluster.levels(), MAX_CLUSTERS)?;
        if let Some(Clusters::Levels(levels)) = &cluster.k {
            within("the length of the list cluster.k", &[levels.len()], MAX_LEVELS)?;
            if (1..levels.len()).any(|at| levels[..at].contains(&levels[at])) {
                refuse!("cluster.k lists a number twice; give each once");
            }
        }
        if let Some(layers) = &cluster.layers {
            within("the length of cluster.layers", &[layers.len()], 16)?;
            within("an entry of cluster.layers", layers, MAX_ANCHORS)?;
            if !layers.is_sorted_by(|below, above| below > above) {
                refuse!("cluster.layers must shrink from one layer to the next, as in [1000, 128]");
            }
        }
        let members = cluster.members.unwrap_or(1).saturating_add(self.input.member_labels.len());
        within("cluster.members, with input.member_labels,", &[members], MAX_MEMBERS)?;
        within("the length of cluster.member_kinds", &[cluster.kinds().len()], MAX_MEMBERS)?;
        span("cluster.member_k", cluster.member_k, 2 * MAX_CLUSTERS)?;
        span("cluster.anchors", cluster.anchors, MAX_ANCHORS)?;
        span("cluster.neighbors", cluster.neighbors, MAX_NEIGHBORS)?;
        within("cluster.blocks", cluster.blocks.as_slice(), 1 << 30)?;
        within("cluster.overcut", cluster.overcut.as_slice(), 16)?;
        within("cluster.max_iterations", cluster.max_iterations.as_slice(), 100_000)?;
        if let Some(SampleSize::Count(count)) = cluster.fit_rows {
            within("cluster.fit_rows", &[count], 1 << 40)?;
        }
        if let Some(Pca::Components(count)) = self.preprocess.pca {
            within("preprocess.pca", &[count], MAX_COMPONENTS)?;
        }
        for (key, share) in [("core", cluster.core_threshold), ("fringe", cluster.fringe_threshold)]
        {
            if share.is_some_and(|share| !(share > 0.0 && share <= 1.0)) {
                refuse!("cluster.{key}_threshold is a share of the votes: above 0, and at most 1");
            }
        }
        if cluster.damping.is_some_and(|damping| !(0.0..1.0).contains(&damping)) {
            refuse!("cluster.damping must be at least 0 and below 1");
        }
        if cluster.preference.is_some_and(|preference| !preference.is_finite()) {
            refuse!("cluster.preference must be a finite number");
        }
        if self.preprocess.cofactor.as_ref().is_some_and(|cofactor| !cofactor.is_positive()) {
            refuse!("preprocess.cofactor must be above 0");
        }
        Ok(())
    }

    /// Refuses keys that would have no effect, so that none is silently ignored.
    fn check_method(&self) -> Result<()> {
        let cluster = &self.cluster;
        let runs = |kinds: &[Kind]| cluster.kinds().iter().any(|kind| kinds.contains(kind));
        let ensemble = (cluster.is_ensemble(), "the methods srec and three-way");
        let spectral = (runs(&[Kind::Src, Kind::Fcapbk]), "src and fcapbk, alone or as members");
        let affinity = (runs(&[Kind::Ap]), "ap, alone or as a member");
        let cut = (cluster.cuts(), "the methods srec, src and fcapbk");
        let voting = (cut.0 || ensemble.0, "methods that vote, which kmeans and ap do not");
        let arcsinh = (
            matches!(self.preprocess.transform, None | Some(Transform::Auto | Transform::Arcsinh)),
            "transform = \"arcsinh\"",
        );
        for (key, given, (applies, users)) in [
            ("cluster.members", cluster.members.is_some(), ensemble),
            ("cluster.member_kinds", cluster.member_kinds.is_some(), ensemble),
            ("cluster.member_k", cluster.member_k.is_some(), ensemble),
            ("input.member_labels", !self.input.member_labels.is_empty(), ensemble),
            ("output.member_labels", self.output.member_labels, ensemble),
            (
                "cluster.weights",
                cluster.weights.is_some(),
                (cluster.method == Method::Srec, "the method srec"),
            ),
            (
                "cluster.anchors",
                cluster.anchors.is_some(),
                (runs(&[Kind::Src, Kind::Ap]), "src and ap; fcapbk takes cluster.layers"),
            ),
            (
                "cluster.layers",
                cluster.layers.is_some(),
                (runs(&[Kind::Fcapbk]), "fcapbk, alone or as a member"),
            ),
            ("cluster.neighbors", cluster.neighbors.is_some(), spectral),
            ("cluster.blocks", cluster.blocks.is_some(), spectral),
            ("cluster.anchor_selection", cluster.anchor_selection.is_some(), spectral),
            ("cluster.kernel", cluster.kernel.is_some(), spectral),
            ("cluster.overcut", cluster.overcut.is_some(), cut),
            ("input.known", self.input.known.is_some(), cut),
            ("input.must_link", self.input.must_link.is_some(), cut),
            ("input.cannot_link", self.input.cannot_link.is_some(), cut),
            ("output.embedding", self.output.embedding, cut),
            ("cluster.damping", cluster.damping.is_some(), affinity),
            ("cluster.preference", cluster.preference.is_some(), affinity),
            ("cluster.max_iterations", cluster.max_iterations.is_some(), affinity),
            ("cluster.core_threshold", cluster.core_threshold.is_some(), voting),
            (
                "cluster.fringe_threshold",
                cluster.fringe_threshold.is_some(),
                (cluster.method == Method::ThreeWay, "the method three-way"),
            ),
            ("preprocess.cofactor", self.preprocess.cofactor.is_some(), arcsinh),
            ("a list for cluster.k", cluster.levels().len() > 1, cut),
        ] {
            if given && !applies {
                refuse!("{key} applies only to {users}; remove it, or change the method");
            }
        }
        if cluster.method == Method::Kmeans && cluster.levels().is_empty() {
            refuse!("kmeans cannot choose the number of clusters; set cluster.k, or pass -k");
        }
        if cluster.preference.is_some()
            && !cluster.levels().is_empty()
            && cluster.method != Method::Srec
        {
            refuse!("cluster.k makes ap search for the preference; set only one of the two");
        }
        Ok(())
    }
}

/// Reads a config file, and makes its relative paths start at its folder.
pub fn read_table(path: &Path) -> Result<Table> {
    let text = std::fs::read_to_string(path)
        .or_input(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    let mut table = parse(&text, &path.display().to_string())?;
    if table.get("output").and_then(|output| output.get("path")).is_none() {
        set(&mut table, "output.path", Output::default().path.display().to_string().into())?;
    }
    let inputs = ["path", "must_link", "cannot_link", "within"].map(|key| ("input", key));
    for (section, key) in inputs.into_iter().chain([("output", "path"), ("output", "report")]) {
        let values = match table.get_mut(section).and_then(|section| section.get_mut(key)) {
            Some(Value::Array(values)) => values,
            Some(value) => std::slice::from_mut(value),
            None => continue,
        };
        for value in values {
            if let Value::String(text) = value {
                *text = path.with_file_name("").join(&*text).display().to_string();
            }
        }
    }
    Ok(table)
}

fn parse(text: &str, source: &str) -> Result<Table> {
    text.parse().or_input(|| format!("{source} is not valid TOML (text values need quotes)"))
}

/// Sets the dotted `path`, making tables on the way.
pub fn set(table: &mut Table, path: &str, value: Value) -> Result<()> {
    let Some((head, rest)) = path.split_once('.') else {
        table.insert(path.into(), value);
        return Ok(());
    };
    match table.entry(head).or_insert(Table::new().into()) {
        Value::Table(inner) => set(inner, rest, value),
        _ => refuse!("cannot set {path}, because {head} is a value and not a table"),
    }
}

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`", adding the nearest name.
fn explain(path: &str, message: &str) -> Error {
    let mut names = message.split('`').skip(1).step_by(2);
    let (Some(given), true) = (names.next(), message.starts_with("unknown")) else {
        return Error::Input(format!("config key {path}: {message}"));
    };
    let is_key = message.starts_with("unknown field");
    let names = if is_key { all_keys() } else { names.map(String::from).collect() };
    let likeness = |name: &&String| {
        let last = name.rsplit('.').next().unwrap_or(name);
        (strsim::jaro_winkler(&given.to_lowercase(), last) * 1e6 + strsim::jaro(path, name)) as u64
    };
    let nearest = names.iter().max_by_key(likeness).map_or("", String::as_str);
    Error::Input(match is_key {
        true => format!("unknown config key {path}; did you mean {nearest}?"),
        false => format!(
            "{path} cannot be \"{given}\"; did you mean \"{nearest}\"? The choices: {}",
            names.join(", ")
        ),
    })
}

/// Every table and dotted key, so that a key in the wrong table is found too.
fn all_keys() -> Vec<String> {
    let defaults = serde_json::to_value(Config::default()).expect("the config is plain data");
    let mut keys = Vec::new();
    for (name, value) in defaults.as_object().into_iter().flatten() {
        keys.push(name.clone());
        keys.extend(
            value.as_object().into_iter().flatten().map(|(key, _)| format!("{name}.{key}")),
        );
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str, overrides: &[&str]) -> Result<Config> {
        let overrides: Vec<String> = overrides.iter().map(|&text| text.into()).collect();
        Config::from_table(parse(text, "config")?, &overrides)
    }

    #[test]
    fn overrides_win_and_need_no_quotes() {
        let config =
            load("\u{feff}[cluster]\r\nk = 3", &["cluster.k=[4, 8]", "cluster.method=src"])
                .unwrap();
        assert_eq!((config.cluster.levels(), config.cluster.method), (&[4, 8][..], Method::Src));
    }

    #[test]
    fn mistakes_get_the_cause_and_the_remedy() {
        for (text, remedy) in [
            ("[cluster]\nneighbours = 5", "did you mean cluster.neighbors?"),
            ("k = 5", "did you mean cluster.k?"),
            ("[clutser]\nk = 5", "did you mean cluster?"),
            ("[cluster]\nmethod = 'SREC'", "did you mean \"srec\"?"),
            ("[cluster]\nk = 2.5", "cluster.k: expected a whole number"),
            ("[cluster]\nk = 0", "from 1 to 1000"),
            ("[cluster]\nanchors = [9, 2]", "smaller number first"),
            ("[cluster]\ndamping = 0.5", "applies only to ap"),
            ("[cluster]\nmethod = 'kmeans'", "set cluster.k"),
            ("[input]\npath = data.h5", "need quotes"),
        ] {
            let message = load(text, &[]).unwrap_err().to_string();
            assert!(message.contains(remedy), "{text}: {message}");
        }
    }
}
