//! A group's size, centre and covariance in a few principal axes.

use crate::linalg::vectorized;

/// More axes cost cubic time for each pair, and add mostly noise.
pub const AXES: usize = 16;
/// A small group's covariance is blended with this many seeds' worth of its pair's.
const PRIOR_SEEDS: f64 = 10.0;
/// The share of the mean variance that is added to every axis, so that a flat one decides nothing.
const RIDGE: f64 = 0.025;
/// A group counts as no farther from a larger one, and no wider, than this many times the larger
/// one's spread. So outliers do not stretch the cluster that takes them in.
const FARTHEST: f64 = 25.0;
/// The same limit on its width, where the two are only compared.
const WIDEST: f64 = 4.0;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Shape {
    axes: usize,
    seeds: f64,
    rows: f64,
    centre: [f64; AXES],
    /// The summed outer products about the centre.
    scatter: [[f64; AXES]; AXES],
}

impl Shape {
    /// Of points with their rows, of which there is at least one.
    pub fn of<'a>(points: impl Iterator<Item = (&'a [f32], f32)> + Clone) -> Self {
        let mut shape =
            Self { axes: 0, seeds: 0.0, rows: 0.0, centre: [0.0; _], scatter: [[0.0; _]; _] };
        for (point, rows) in points.clone() {
            (shape.axes, shape.seeds) = (point.len(), shape.seeds + 1.0);
            shape.rows += f64::from(rows);
            for (sum, &value) in shape.centre.iter_mut().zip(point) {
                *sum += f64::from(rows) * f64::from(value);
            }
        }
        shape.centre = shape.centre.map(|sum| sum / shape.rows);
        vectorized(
            #[inline(always)]
            || {
                for (point, rows) in points {
                    let offset =
                        |axis| point.get(axis).map_or(0.0, |&at| at as f64 - shape.centre[axis]);
                    shape.add_outer(std::array::from_fn(offset), rows.into());
                }
            },
        );
        shape
    }

    #[inline(always)]
    fn add_outer(&mut self, offset: [f64; AXES], weight: f64) {
        for (axis, row) in self.scatter[..self.axes].iter_mut().enumerate() {
            let factor = weight * offset[axis];
            row.iter_mut().zip(offset).for_each(|(sum, other)| *sum += factor * other);
        }
    }

    /// The mean squared distance from the centre.
    fn spread(&self) -> f64 {
        (0..self.axes).map(|axis| self.scatter[axis][axis]).sum::<f64>() / self.rows
    }

    fn offset_to(&self, other: &Self) -> [f64; AXES] {
        std::array::from_fn(|axis| other.centre[axis] - self.centre[axis])
    }

    pub fn squared_distance(&self, other: &Self) -> f64 {
        self.offset_to(other)[..self.axes].iter().map(|offset| offset * offset).sum()
    }

    /// Both spreads together. `least` stands in for that of a group that has none.
    pub fn spread_with(&self, other: &Self, least: f64) -> f64 {
        let (larger, smaller) = if self.rows >= other.rows { (self, other) } else { (other, self) };
        larger.spread() + smaller.spread().min(WIDEST * (larger.spread() + least))
    }

    pub fn join(&mut self, other: &Self, least_spread: f64) {
        let other = match self.rows >= other.rows {
            true => other,
            false => &std::mem::replace(self, other.clone()),
        };
        let farthest = FARTHEST * (self.spread() + least_spread);
        let shrink = (farthest / self.squared_distance(other)).min(1.0).sqrt();
        let (offset, rows) = (self.offset_to(other).map(|at| at * shrink), self.rows + other.rows);
        self.centre.iter_mut().zip(offset).for_each(|(at, by)| *at += by * other.rows / rows);
        let narrow = (farthest / other.spread()).min(1.0);
        let sums = self.scatter.as_flattened_mut().iter_mut();
        sums.zip(other.scatter.as_flattened()).for_each(|(sum, other)| *sum += narrow * other);
        self.add_outer(offset, self.rows * other.rows / rows);
        (self.rows, self.seeds) = (rows, self.seeds + other.seeds);
    }

    /// The distance between the centres over the sum of both deviations, in the direction that
    /// parts them best (Fisher's). The halves of one Gaussian have 1.3, and of a uniform bar 1.7.
    pub fn separation(&self, other: &Self) -> f64 {
        let own_share = |shape: &Self| {
            let pooled = shape.seeds / (self.seeds + other.seeds);
            (shape.seeds + PRIOR_SEEDS * pooled) / (shape.seeds + PRIOR_SEEDS)
        };
        let lean = own_share(self) - own_share(other);
        let weights = [(1.0 + lean) / self.rows, (1.0 - lean) / other.rows];
        let variance =
            |at: usize| weights[0] * self.scatter[at][at] + weights[1] * other.scatter[at][at];
        let ridge = RIDGE * (0..self.axes).map(variance).sum::<f64>() / self.axes as f64 + 1e-30;
        // In units of the ridge, the summed covariances are well within the range of f32.
        let (weights, unit) = (weights.map(|weight| weight / ridge), ridge.sqrt().recip());
        let mut offset = self.offset_to(other).map(|at| (at * unit).clamp(-1e15, 1e15) as f32);
        vectorized(
            #[inline(always)]
            || {
                // Gaussian elimination on whole rows, each of which fills a vector.
                let (mut rows, mut inverses, mut squared) = ([[0.0; AXES]; AXES], [0.0; AXES], 0.0);
                for axis in 0..self.axes {
                    let mut row = [0.0; AXES];
                    for (sum, (a, b)) in
                        row.iter_mut().zip(self.scatter[axis].iter().zip(&other.scatter[axis]))
                    {
                        *sum = (weights[0] * a + weights[1] * b) as f32;
                    }
                    for (earlier, inverse) in rows[..axis].iter().zip(&inverses) {
                        subtract(&mut row, earlier[axis] * inverse, earlier);
                    }
                    rows[axis] = row;
                    inverses[axis] = (rows[axis][axis].max(0.0) + 1.0).recip();
                    let along = offset[axis] * inverses[axis];
                    squared += along * offset[axis];
                    subtract(&mut offset, along, &row);
                }
                f64::from(squared / 2.0).sqrt()
            },
        )
    }
}

#[inline(always)]
fn subtract(row: &mut [f32; AXES], factor: f32, other: &[f32; AXES]) {
    row.iter_mut().zip(other).for_each(|(value, other)| *value -= factor * other);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::RowSlices;
    use crate::rng::normal_rows;

    #[test]
    fn halves_of_a_gaussian_have_the_known_separation_and_join_to_the_whole() {
        let rows = normal_rows(40_000, 5, 1);
        let half = |sign: f32| {
            Shape::of(rows.each().filter(move |row| sign * row[1] > 0.0).map(|row| (row, 2.0)))
        };
        // A half-normal has the mean √(2/π) and the variance 1 − 2/π.
        let share = 2.0 / std::f64::consts::PI;
        let (mut low, high) = (half(-1.0), half(1.0));
        assert!((low.separation(&high) - (share / (1.0 - share)).sqrt()).abs() < 0.06);
        low.join(&high, 0.0);
        let whole = Shape::of(rows.each().map(|row| (row, 2.0)));
        assert!(
            (low.spread() - whole.spread()).abs() < 1e-9 && low.squared_distance(&whole) < 1e-18
        );
    }
}
