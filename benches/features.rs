//! The library's side of `scripts/feature_speed.py`, which makes the folder and reads the output.
//!
//! Given a folder, the threads, k and a feature, it prints the wall and CPU seconds, and writes the
//! labels or scores to `found.f32` there.

use ndarray::{Array2, Axis};
use srec_mpi::{Clustering, Missing, Model, Options, Rows};
use std::error::Error;
use std::path::Path;
use std::time::Instant;

type Outcome<T> = Result<T, Box<dyn Error>>;

fn read<T: npyz::Deserialize>(folder: &Path, name: &str) -> Outcome<Array2<T>> {
    let bytes = std::fs::read(folder.join(name).with_extension("npy"))?;
    let file = npyz::NpyFile::new(&bytes[..])?;
    let rows = file.shape()[0] as usize;
    let values = file.into_vec()?;
    Ok(Array2::from_shape_vec((rows, values.len() / rows), values)?)
}

fn pairs(folder: &Path, name: &str) -> Outcome<Vec<[usize; 2]>> {
    let table = read::<i64>(folder, name)?;
    Ok(table.rows().into_iter().map(|pair| [pair[0] as usize, pair[1] as usize]).collect())
}

fn cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn main() -> Outcome<()> {
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    let [folder, threads, k, feature] = &words[..] else {
        println!("scripts/feature_speed.py runs this benchmark");
        return Ok(());
    };
    let (folder, k) = (Path::new(folder), k.parse()?);
    let auto = Options::default().threads(threads.parse()?);
    let options = auto.clone().k(k);
    let name = match feature.as_str() {
        "impute" => "holed",
        "predict" | "predict -k" | "update" | "outlier scores" => "new",
        _ => "old",
    };
    let rows = read::<f32>(folder, name)?;
    let known = Vec::from_iter(read::<i64>(folder, "known")?);
    let (must_link, cannot_link) = (pairs(folder, "same")?, pairs(folder, "apart")?);
    let inside = Vec::from_iter(read::<i64>(folder, "inside")?.iter().map(|&row| row as usize));
    let mut model = options.check()?.apply_to(Model::load(folder.join("model.h5"))?);
    let fit = |options: Options, rows: Rows| -> Outcome<Clustering> {
        Ok(options.check()?.fit_predict(rows)?.1)
    };

    let (start, cpu_before, all) = (Instant::now(), cpu_seconds(), Rows::from(&rows));
    let found = match feature.as_str() {
        "fit" => fit(options, all)?,
        "auto" => fit(auto, all)?,
        "list of k" => fit(options.levels(&[k, 2 * k, 3 * k]), all)?,
        "impute" => fit(options.missing(Missing::Impute), all)?,
        "known" => fit(options, all.with_known(&known, Vec::new()))?,
        "pairs" => fit(options, all.with_pairs(must_link, cannot_link))?,
        "within" => fit(options.k(3), Rows::from(&rows.select(Axis(0), &inside)))?,
        "predict" => model.predict(all)?,
        "predict -k" => model.at_levels(&[3 * k])?.predict(all)?,
        "update" => model.update(all)?.1,
        "outlier scores" => {
            model.set_outlier_score(true);
            model.predict(all)?
        }
        _ => return Err(format!("there is no feature {feature}").into()),
    };
    println!("{} {}", start.elapsed().as_secs_f64(), cpu_seconds() - cpu_before);

    let values = match found.outlier_score.is_empty() {
        true => found.labels.iter().map(|&label| label as f32).collect(),
        false => found.outlier_score,
    };
    Ok(std::fs::write(folder.join("found.f32"), bytemuck::cast_slice(&values))?)
}
