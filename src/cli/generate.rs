//! `generate`: labelled test sets of any size, in constant memory.

use super::print::print;
use crate::comm::Comm;
use crate::error::{Result, refuse};
use crate::io::counted;
use crate::io::output::{Draft, RowWriter, Store};
use crate::rng::Seed;
use crate::shares::share;
use ndarray::{Array1, Array2};
use rand::RngExt;
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use std::f32::consts::{PI, TAU};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Generate {
    shape: Shape,
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1..=1 << 40))]
    rows: u64,
    /// The width of sheets [default: 128]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1 << 18))]
    columns: Option<u32>,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Shape {
    /// Two interlocking arcs
    Moons,
    /// Three rings
    Circles,
    /// Five wavy bands
    Streaks,
    /// A disc, four arcs and eight petals
    Flower,
    /// Twenty curved six-dimensional sheets in many columns
    Sheets,
}

/// Marks a file as ours to replace.
const MARK: &str = "generated_by_srec_mpi";

impl Generate {
    /// Rows are ordered by class, as real files often are.
    pub fn run(&self) -> Result<()> {
        let (classes, columns) = match (self.shape, self.columns) {
            (Shape::Sheets, columns) => (20, columns.unwrap_or(128) as usize),
            (_, Some(_)) => refuse!("--columns applies only to sheets; the other shapes have two"),
            (Shape::Moons, _) => (2, 2),
            (Shape::Circles, _) => (3, 2),
            (Shape::Streaks, _) => (5, 2),
            (Shape::Flower, _) => (13, 2),
        };
        let rows = self.rows as usize;
        let draft = Draft::begin(&self.output, [], |path| Store::has_attribute(path, MARK))?;
        let store = Store::create(draft.path(), &self.output)?;
        let (x, y) = (
            store.reserve::<f32>("X", &[rows], Some(columns))?,
            store.reserve::<i32>("y", &[rows], None)?,
        );
        store.put_json("/", MARK, &true)?;
        store.close()?;
        let writer = RowWriter::open(&Comm::solo(), Some(&draft))?;
        let batch = (1 << 20) / columns;
        for class in 0..classes {
            let (own, mut rng) = (share(rows, class, classes), Seed(self.seed).index(class).rng());
            let sheet = (self.shape == Shape::Sheets).then(|| Sheet::new(class, columns));
            for first in own.clone().step_by(batch) {
                let count = batch.min(own.end - first);
                let values = match &sheet {
                    Some(sheet) => sheet.rows(count, &mut rng).into_raw_vec_and_offset().0,
                    None => (0..count).flat_map(|_| self.point(class as f32, &mut rng)).collect(),
                };
                writer.write(x, first, &values)?;
                writer.write(y, first, &vec![class as i32; count])?;
            }
        }
        writer.finish()?;
        draft.commit()?;
        print(format!(
            "wrote {} x {} in {} to {}",
            counted(rows, "row", "rows"),
            counted(columns, "column", "columns"),
            counted(classes, "class", "classes"),
            self.output.display()
        ))
    }

    fn point(&self, class: f32, rng: &mut Rng) -> [f32; 2] {
        let (along, noise): (f32, [f32; 2]) =
            (rng.random(), [0; 2].map(|_| rng.sample(StandardNormal)));
        let polar = |radius: f32, angle: f32| [radius * angle.cos(), radius * angle.sin()];
        let blurred = |[x, y]: [f32; 2], blur: f32| [x + blur * noise[0], y + blur * noise[1]];
        match (self.shape, class) {
            (Shape::Moons, _) => {
                let [x, y] = polar(1.0, PI * (along + class));
                blurred([x + class, y + class / 2.0], 0.09)
            }
            (Shape::Circles, _) => polar(class + 1.0 + 0.12 * noise[0], TAU * along),
            (Shape::Streaks, _) => {
                [10.0 * along, class + 0.6 * (10.0 * along).sin() + 0.1 * noise[0]]
            }
            (_, 0.0) => blurred([0.0; 2], 0.25),
            (_, ..=4.0) => polar(1.8 + 0.1 * noise[0], (class + 0.12 + 0.76 * along) * PI / 2.0),
            _ => blurred(polar(2.8 + 3.2 * along, class * PI / 4.0), 0.18),
        }
    }
}

/// Six free coordinates, folded into sixteen and laid in many columns. A class's sheet is the
/// same for every seed, so that one file's model can label another.
struct Sheet {
    fold: Array2<f32>,
    phase: Array1<f32>,
    basis: Array2<f32>,
    offset: Array2<f32>,
}

fn normal(shape: (usize, usize), deviation: f32, rng: &mut Rng) -> Array2<f32> {
    Array2::from_shape_simple_fn(shape, || deviation * rng.sample::<f32, _>(StandardNormal))
}

impl Sheet {
    fn new(class: usize, columns: usize) -> Self {
        let rng = &mut Seed(class as u64).stage("sheet").rng();
        Self {
            fold: normal((6, 16), 0.5, rng),
            phase: Array1::from_shape_simple_fn(16, || TAU * rng.random::<f32>()),
            basis: normal((16, columns), 0.4, rng),
            offset: normal((1, columns), 0.35, rng),
        }
    }

    fn rows(&self, count: usize, rng: &mut Rng) -> Array2<f32> {
        let folded =
            (normal((count, 6), 1.0, rng).dot(&self.fold) + &self.phase).mapv_into(f32::sin);
        normal((count, self.offset.len()), 0.5, rng) + folded.dot(&self.basis) + &self.offset
    }
}
