//! What holds for every exact sum.

use super::exact::ExactSum;
use super::spawn::on_threads;
use super::threads::Stop;
use crate::rng::seeded_cases;
use proptest::collection::vec;
use proptest::prelude::*;

/// Of both signs and all sizes, in steps. Together they stay below 2⁵³.
fn terms() -> impl Strategy<Value = Vec<f64>> {
    vec((-1.0..1.0_f64, -3..45).prop_map(|(value, power)| value * 2_f64.powi(power)), 0..256)
}

fn sum_of(terms: impl IntoIterator<Item = f64>) -> ExactSum {
    let mut sum = ExactSum::ZERO;
    terms.into_iter().for_each(|term| sum.add(term));
    sum
}

proptest! {
    #![proptest_config(seeded_cases(100))]

    #[test]
    fn any_order_and_any_split_over_ranks_give_the_same_bits(
        (terms, shuffled) in terms().prop_flat_map(|all| (Just(all.clone()), Just(all).prop_shuffle())),
        owners in vec(0..60_usize, 256),
        ranks in 1..7_usize,
    ) {
        let shared = on_threads(ranks, &Stop::default(), |comm| {
            let own = shuffled.iter().zip(&owners).filter(|own| own.1 % comm.size() == comm.rank());
            let mut sums = [sum_of(own.map(|own| *own.0))];
            comm.sum(&mut sums);
            Ok(sums[0])
        }).unwrap();
        prop_assert_eq!(shared.steps().to_bits(), sum_of(terms).steps().to_bits());
    }

    #[test]
    fn a_sum_is_within_half_a_step_a_term_of_the_true_one(terms in terms()) {
        // Integers with 60 bits after the point lose next to nothing.
        let fine = |value: f64| (value * 2_f64.powi(60)) as i128;
        let error = fine(sum_of(terms.clone()).steps()) - terms.iter().map(|&term| fine(term)).sum::<i128>();
        prop_assert!(error.abs() <= fine(0.5) * terms.len() as i128);
    }

    #[test]
    fn adding_many_times_at_once_is_adding_each_time(term in -1e9..1e9_f32, times in 0..500_u16) {
        let mut at_once = ExactSum::ZERO;
        at_once.add_times(term, times.into());
        let each_time = sum_of(std::iter::repeat_n(term.into(), times.into()));
        prop_assert_eq!(at_once.steps().to_bits(), each_time.steps().to_bits());
    }
}
