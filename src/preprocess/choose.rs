//! From the settings and a look at the values to the steps for each row.

use super::genes;
use super::settings::{Cofactor, PreprocessSettings, Transform};
use super::steps::RowSteps;
use crate::comm::Comm;
use crate::error::{Result, refuse};
use crate::io::input::{Channel, Missing, Origin, Tile};
use crate::io::source::Source;
use crate::matrix::{RowSlices, median};
use crate::sampling::Sampler;
use ndarray::Array2;

const DEFAULT_COFACTOR: f64 = 5.0;
/// A cytometer's values that all stay below this have been transformed already: arcsinh of the
/// largest reading is about 12.
const TRANSFORMED_BELOW: f64 = 20.0;

/// How many rows the column variances, variable genes and principal axes are taken from.
pub fn sample_rows(columns: usize) -> usize {
    ((1 << 27) / columns).min(8192)
}

/// A few rows on every rank.
pub struct Glance {
    pub rows: Array2<f64>,
    /// How many rows were drawn to get them, and the share of those that was usable.
    pub drawn: usize,
    pub usable: f64,
}

/// Collective. Draws ever more rows, until `convert` finds enough of them usable.
pub fn glance(
    comm: &Comm,
    sampler: &Sampler,
    width: usize,
    convert: impl Fn(&Tile, &[usize]) -> Result<(Array2<f64>, Vec<usize>)>,
) -> Result<Glance> {
    let wanted = ((1 << 18) / width).clamp(32, 1024);
    let mut drawn = wanted.min(sampler.rows());
    let sample = loop {
        let sample = sampler.draw(comm, drawn, width, &convert)?.rows;
        if 2 * sample.total >= wanted || drawn == sampler.rows() {
            break sample;
        }
        drawn = (drawn * 8).min(sampler.rows());
    };
    if sample.total == 0 {
        refuse!("every row has a missing value; leave out the empty columns with input.columns");
    }
    Ok(Glance {
        rows: sample.replicate(comm, 0..wanted),
        drawn,
        usable: sample.total as f64 / drawn as f64,
    })
}

/// Collective. The steps, with a sentence in `notes` on each that was chosen for the user.
pub fn row_steps(
    comm: &Comm,
    source: &dyn Source,
    sampler: &Sampler,
    settings: &PreprocessSettings,
    notes: &mut Vec<String>,
) -> Result<RowSteps> {
    let (imputes, is_auto) =
        (source.missing() == Missing::Impute, settings.transform == Transform::Auto);
    let may_transform =
        is_auto && matches!(source.origin(), Origin::Expression | Origin::Cytometer(_));
    let with_values = |tile: &Tile, _: &[usize]| {
        let rows = tile.clone().into_double();
        let places: Vec<usize> = (0..rows.nrows())
            .filter(|&at| rows.at(at).iter().any(|value| value.is_finite()))
            .collect();
        Ok((rows.pick(places.iter().copied()), places))
    };
    let raw = match imputes || may_transform {
        true => glance(comm, sampler, source.columns(), with_values)?.rows,
        false => Array2::zeros((0, 0)),
    };
    let values = || raw.iter().copied().filter(|value| value.is_finite());
    let transform = match source.origin() {
        _ if !is_auto => settings.transform,
        Origin::Expression
            if values().all(|value| value >= 0.0 && value.fract() == 0.0)
                && values().any(|value| value > 1.0) =>
        {
            Transform::Counts
        }
        Origin::Cytometer(_) if values().any(|value| value.abs() > TRANSFORMED_BELOW) => {
            Transform::Arcsinh
        }
        _ => Transform::None,
    };
    let mut steps = RowSteps {
        transform,
        cofactor: DEFAULT_COFACTOR,
        metric: settings.metric,
        channels: Vec::new(),
        counts: None,
        medians: Vec::new(),
    };
    if imputes {
        let column_median = |column: ndarray::ArrayView1<f64>| {
            median(&mut Vec::from_iter(column.iter().copied().filter(|value| value.is_finite())))
        };
        steps.medians = raw.columns().into_iter().map(column_median).collect();
        notes.push("a missing value counts as its column's median".into());
        let empty = steps.medians.iter().filter(|median| median.is_none()).count();
        notes.extend((empty > 0).then(|| {
            format!("columns ignored as empty in all of {} sampled rows: {empty}", raw.nrows())
        }));
    }
    let undo = if is_auto { "; preprocess.transform = \"none\" turns this off" } else { "" };
    match transform {
        Transform::Arcsinh => {
            set_cofactors(&mut steps, source, settings.cofactor.as_ref())?;
            let cofactor = match &settings.cofactor {
                None | Some(Cofactor::All(_)) => format!("the cofactor {}", steps.cofactor),
                Some(_) => "their cofactors".into(),
            };
            notes.extend(is_auto.then(|| {
                format!("the linear channels went through arcsinh, with {cofactor}{undo}")
            }));
        }
        _ if settings.cofactor.is_some() => {
            refuse!(
                "preprocess.cofactor applies only to transform = \"arcsinh\"; set that, or remove it"
            )
        }
        Transform::Counts => {
            let counts = genes::fit(comm, source, sampler, sample_rows(source.columns()))?;
            notes.push(format!(
                "the values were taken as raw counts: each row was scaled to a total of {}, and log1p was taken of {} of the {} genes{undo}",
                counts.total, counts.genes.len(), counts.columns
            ));
            steps.counts = Some(counts);
        }
        _ => {}
    }
    Ok(steps)
}

/// A cytometer's channels start from what suits the instrument, and its logarithmic ones stay so.
fn set_cofactors(
    steps: &mut RowSteps,
    source: &dyn Source,
    given: Option<&Cofactor>,
) -> Result<()> {
    let mut channels = match source.origin() {
        Origin::Cytometer(channels) => channels.clone(),
        _ => vec![Channel::Linear(DEFAULT_COFACTOR); source.columns()],
    };
    match given {
        None => {}
        Some(&Cofactor::All(cofactor)) => {
            let linear =
                channels.iter_mut().filter(|channel| matches!(channel, Channel::Linear(_)));
            linear.for_each(|channel| *channel = Channel::Linear(cofactor));
        }
        Some(Cofactor::Each(cofactors)) if cofactors.len() != channels.len() => refuse!(
            "preprocess.cofactor has {} values, but there are {} feature columns; give one for each, or name the columns",
            cofactors.len(),
            channels.len()
        ),
        Some(Cofactor::Each(cofactors)) => {
            channels = cofactors.iter().copied().map(Channel::Linear).collect()
        }
        Some(Cofactor::Named(cofactors)) => {
            let names = source.column_names().unwrap_or_default();
            for (name, &cofactor) in cofactors {
                let Some(column) = names.iter().position(|other| other == name) else {
                    refuse!(
                        "preprocess.cofactor names {name:?}, which is no feature column; they start with {:?}",
                        &names[..names.len().min(12)]
                    )
                };
                channels[column] = Channel::Linear(cofactor);
            }
        }
    }
    let first = channels.iter().find_map(|channel| {
        if let Channel::Linear(cofactor) = channel { Some(*cofactor) } else { None }
    });
    steps.cofactor = first.unwrap_or(DEFAULT_COFACTOR);
    if channels.iter().any(|&channel| channel != Channel::Linear(steps.cofactor)) {
        steps.channels = channels;
    }
    Ok(())
}
