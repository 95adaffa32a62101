//! The library, as another crate sees it.

use ndarray::{Array2, ShapeBuilder, s};
use srec_mpi::{Error, Method, Metric, Missing, Model, Options, Rows, cluster};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::{Command, Output};

/// Three overlapping groups that take turns, in values that f32 and text hold exactly.
fn groups(rows: usize) -> Array2<f32> {
    let mut state = 1_u64;
    Array2::from_shape_fn((rows, 4), |(row, column)| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((state >> 56) + (state >> 40 & 255)) as f32 + if row % 3 == column { 400.0 } else { 0.0 }
    })
}

fn quick() -> Options {
    Options::default().k(3).members(3).fit_rows(2000).anchors(100..=200)
}

fn program(folder: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_srec-mpi"));
    command.args(arguments.split(' ')).current_dir(folder).output().unwrap()
}

#[test]
fn threads_number_types_and_layouts_give_one_result() {
    let rows = groups(9000);
    let expected = cluster(rows.clone(), &quick().threads(1)).unwrap();
    let agreeing = (0..9000).filter(|&row| expected.labels[row] == expected.labels[row % 3]);
    assert!(agreeing.count() > 8500 && expected.labels[0] != expected.labels[1]);
    assert_eq!(cluster(rows.mapv(|value| value as u16), &quick().threads(7)).unwrap(), expected);

    let mut padded = Array2::zeros((9000, 6).f());
    padded.slice_mut(s![.., 1..5]).assign(&rows.mapv(f64::from));
    let view = padded.slice(s![.., 1..5]);
    let model = quick().threads(2).check().unwrap().fit(view).unwrap();
    assert_eq!(model.predict(view).unwrap(), expected);
    assert_eq!(model.predict(rows.slice(s![77..78, ..])).unwrap().labels, [expected.labels[77]]);
}

#[test]
fn the_program_and_the_library_read_each_others_models() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), groups(3000));
    let folder = folder.path();
    let line =
        |row: ndarray::ArrayView1<f32>| format!("{},{},{},{}\n", row[0], row[1], row[2], row[3]);
    let text: String = rows.rows().into_iter().map(line).collect();
    std::fs::write(folder.join("rows.csv"), text).unwrap();
    let options =
        Options::default().levels(&[3, 5]).method(Method::Src).metric(Metric::Cosine).seed(7);
    let model = options.check().unwrap().fit(&rows).unwrap();
    let found = model.predict(&rows).unwrap();
    assert_eq!((found.k, found.other_levels[0].k), (3, 5));

    let settings = "-k 3,5 --set cluster.method=src --set preprocess.metric=cosine --set seed=7";
    assert!(program(folder, &format!("rows.csv {settings} -o theirs.h5")).status.success());
    assert_eq!(Model::load(folder.join("theirs.h5")).unwrap().predict(&rows).unwrap(), found);

    model.save(folder.join("ours.h5")).unwrap();
    assert_eq!(Model::load(folder.join("ours.h5")).unwrap().summary_json(), model.summary_json());
    assert!(program(folder, "predict ours.h5 rows.csv -o labels.csv").status.success());
    let export = std::fs::read_to_string(folder.join("labels.csv")).unwrap();
    let label = |line: &str| line.split(',').nth(1).unwrap().parse::<i32>().unwrap();
    assert_eq!(Vec::from_iter(export.lines().skip(1).map(label)), found.labels);

    let report = program(folder, "report ours.h5");
    assert!(String::from_utf8_lossy(&report.stderr).contains("no labelled rows"));
    assert!(matches!(model.save(folder.join("rows.csv")), Err(Error::Input(_))));
    assert!(matches!(Model::load(folder.join("rows.csv")), Err(Error::Input(_))));
}

#[test]
fn the_first_releases_example_still_runs() -> srec_mpi::Result<()> {
    let rows = groups(600);
    let options = Options::default().k(10).set("preprocess.metric", "cosine");
    let labels = cluster(rows, &options)?.labels;
    assert_eq!((labels.len(), labels.iter().max()), (600, Some(&9)));
    Ok(())
}

#[test]
fn mistakes_get_the_programs_messages() {
    fn assert_refused<T: std::fmt::Debug>(outcome: srec_mpi::Result<T>, cause: &str) {
        assert!(matches!(&outcome, Err(Error::Input(text)) if text.contains(cause)), "{outcome:?}");
    }
    assert_refused(quick().k(0).check(), "from 1 to 1000");
    assert_refused(quick().threads(0).check(), "threads is 0");
    assert_refused(quick().damping(0.5).check(), "applies only to ap");
    assert_refused(quick().set("cluster.anchor", 5).check(), "did you mean cluster.anchors?");
    assert_refused(cluster(groups(0), &quick()), "no rows");

    let mut rows = groups(9000);
    let named = |rows, names: [&str; 4]| Rows::from(rows).with_column_names(names);
    let clean = rows.clone();
    let settings = quick().threads(3).check().unwrap();
    let mut model = settings.fit(named(clean.view(), ["a", "b", "c", "d"])).unwrap();
    assert_refused(model.predict(named(clean.view(), ["a", "c", "b", "d"])), "column 1 is \"c\"");
    assert_refused(model.predict(rows.slice(s![.., ..3])), "fitted on 4 columns");
    rows[[8999, 2]] = f32::NAN;
    assert_refused(model.predict(&rows), "row 8999, column 2");
    model.set_missing(Missing::Skip);
    assert_eq!(model.predict(&rows).unwrap().labels[8999], -1);
}

#[test]
fn a_watcher_sees_progress_and_can_cancel() {
    // Left alone, this takes minutes.
    let slow = Options::default().k(300).members(200).anchors(3000..=3000).threads(2);
    let caller = std::thread::current().id();
    let outcome = slow.check().unwrap().fit_watched(&groups(6000), |progress| {
        assert_eq!(std::thread::current().id(), caller);
        match progress.phase == "members" && progress.steps > 0 {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    });
    assert_eq!(outcome.unwrap_err(), Error::Failure("the run was cancelled".into()));
}

#[test]
fn sparse_rows_and_the_trees_levels_agree_with_a_dense_fit() {
    let rows = groups(1500).mapv(|value| if value < 200.0 { 0.0 } else { value });
    let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in rows.rows() {
        for (column, &value) in row.iter().enumerate().filter(|&(_, &value)| value > 0.0) {
            indices.push(column);
            values.push(value as i64);
        }
        starts.push(values.len());
    }
    let sparse = |columns| Rows::sparse(columns, (&starts, &indices, &values), |own| own as f64);
    assert!(matches!(sparse(3), Err(Error::Input(_))));
    let model = quick().check().unwrap().fit(sparse(4).unwrap()).unwrap();
    let found = model.predict(sparse(4).unwrap()).unwrap();
    assert_eq!(found, cluster(rows.clone(), &quick()).unwrap());

    let tree = model.tree().unwrap();
    assert_eq!(tree.linkage.dim(), (tree.leaf_labels.len() - 1, 4));
    let levels = model.at_levels(&[7, 3]).unwrap().predict(&rows).unwrap();
    assert_eq!((levels.k, &levels.other_levels[0].labels), (7, &found.labels));
    assert!(model.at_levels(&[]).is_err() && model.at_levels(&[0]).is_err());
}
