//! What holds for every stored model.

use super::model::Model;
use super::options::Options;
use super::rows::Rows;
use crate::io::input::Missing;
use crate::rng::{normal_rows, seeded_cases};
use ndarray::Array2;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

/// Four groups that take turns, in positive values.
fn groups(rows: usize, columns: usize, seed: u64) -> Array2<f32> {
    let mut values = normal_rows(rows, columns, seed);
    values.indexed_iter_mut().for_each(|((row, column), value)| {
        *value += 10.0 + 4.0 * ((row + column) % 4) as f32;
    });
    values
}

fn options() -> impl Strategy<Value = Options> {
    let methods = vec![
        ("srec", "3"),
        ("srec", "auto"),
        ("srec", "[4,2,7]"),
        ("src", "4"),
        ("fcapbk", "[3,5]"),
        ("kmeans", "4"),
        ("ap", "auto"),
    ];
    let steps = vec![
        ("preprocess.transform", "log1p"),
        ("preprocess.transform", "arcsinh"),
        ("preprocess.transform", "counts"),
        ("preprocess.metric", "cosine"),
        ("preprocess.standardize", "true"),
        ("preprocess.pca", "2"),
        ("cluster.preset", "paper"),
    ];
    (select(methods), subsequence(steps, 0..3), 0..99_u64).prop_map(|((method, k), steps, seed)| {
        let options = Options::default().set("cluster.method", method).set("cluster.k", k);
        let options = options.seed(seed).missing(Missing::Impute).outlier_score(true).threads(1);
        steps.into_iter().fold(options, |options, (key, value)| options.set(key, value))
    })
}

proptest! {
    #![proptest_config(seeded_cases(40))]

    #[test]
    fn a_loaded_model_does_all_that_the_saved_one_does(
        options in options(),
        (rows, columns) in (60..250_usize, select(vec![3, 9, 70])),
        (is_guided, is_updated, seed) in (any::<bool>(), any::<bool>(), 0..99_u64),
    ) {
        let (old, mut new) = (groups(rows, columns, seed), groups(100, columns, seed + 1));
        (new[[0, 0]], new[[1, 1]]) = (f32::NAN, 1e4);
        let settings = options.check().unwrap();
        let mut saved = settings.fit(&old).unwrap();
        let has_tree = saved.tree().is_some();
        if has_tree && is_guided {
            let known = Vec::from_iter((0..rows as i64).map(|row| if row < 12 { row % 4 } else { -1 }));
            saved = settings.fit(Rows::from(&old).with_known(&known, Vec::new())).unwrap();
        }
        if has_tree && is_updated {
            saved = saved.update(&(&old + 3.0)).unwrap().0;
        }

        let folder = tempfile::tempdir().unwrap();
        saved.save(folder.path().join("model.h5")).unwrap();
        let loaded = settings.apply_to(Model::load(folder.path().join("model.h5")).unwrap());
        prop_assert_eq!(loaded.predict(&new).unwrap(), saved.predict(&new).unwrap());
        prop_assert_eq!((loaded.tree(), loaded.classes()), (saved.tree(), saved.classes()));
        prop_assert_eq!(loaded.summary_json(), saved.summary_json());
        let at_two = |model: &Model| model.at_levels(&[2])?.predict(&new);
        prop_assert_eq!(at_two(&loaded), at_two(&saved));
        let updated = |model: &Model| model.update(&new).map(|updated| updated.1);
        prop_assert_eq!(updated(&loaded), updated(&saved));
    }
}
