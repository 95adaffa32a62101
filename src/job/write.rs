//! Laying out the result file, and filling it from the label pass.

use super::columns::{Column, columns};
use super::fringes::Fringes;
use super::sample::Transformer;
use super::tables::write_tables;
use super::tally::{Tally, Totals};
use crate::comm::Comm;
use crate::config::Output;
use crate::error::{Result, refuse};
use crate::io::input::Input;
use crate::io::output::{Draft, Export, RowWriter, Slot, Store, Values, share_unfinished};
use crate::matrix::RowSlices;
use crate::model::{Lookout, Model, label_rows, with_rare_groups};
use crate::report::Report;
use crate::summary::{FitSummary, Summary};
use crate::timing::Clock;
use ndarray::Array2;
use std::path::{Path, PathBuf};

/// The output paths, checked before any work starts. Only the root holds the drafts.
pub struct Destination {
    path: PathBuf,
    draft: Option<Draft>,
    /// The labels in another format, with the path that was asked for.
    export: Option<(Export, PathBuf)>,
    report: Option<Report>,
    scores: bool,
}

impl Destination {
    /// Collective. `model` is the result that `predict` reads, which must not be replaced either.
    pub fn claim(
        comm: &Comm,
        output: &Output,
        input: &Input,
        model: Option<&Path>,
    ) -> Result<Self> {
        let inputs = || input.sources().chain(model);
        let path = Export::result_beside(&output.path).unwrap_or_else(|| output.path.clone());
        let claim = || {
            let export = Export::claim(&output.path, inputs())?;
            let draft = Draft::begin(&path, inputs(), Store::is_result)?;
            Ok((draft, export.map(|export| (export, output.path.clone()))))
        };
        let (draft, export) = comm.agree(comm.is_root().then(claim).transpose())?.unzip();
        let report = claim_report(comm, output, input)?;
        share_unfinished(comm);
        Ok(Self { path, draft, export: export.flatten(), report, scores: output.outlier_score })
    }

    fn draft_path(&self) -> &Path {
        self.draft.as_ref().expect("the root has the draft").path()
    }

    /// Collective. Labels every row, and puts the result in place. Only the root gets the summary.
    pub fn fill(
        self,
        comm: &Comm,
        input: &Input,
        mut model: Model,
        mut fit: Option<FitSummary>,
        mut clock: Clock,
    ) -> Result<Option<Summary>> {
        let mut pass =
            |model: &Model, lookout: Lookout| self.label(comm, input, model, lookout, &mut clock);
        let ((totals, exported), rare_groups) =
            with_rare_groups(comm, input, &mut model, &mut pass)?;
        fit.iter_mut().for_each(|fit| fit.count_rare_groups(&rare_groups, &model.voters));
        let mut peak = [crate::process::peak_memory()];
        comm.max(&mut peak);
        let phases = clock.table(comm);
        let finish = || {
            let mut summary = Summary { rare_groups, ..Summary::new(input, &totals, fit) };
            summary.output = self.path.display().to_string();
            (summary.ranks, summary.peak_memory_bytes, summary.phases) =
                (comm.size(), peak[0], phases);
            summary.on_threads = comm.is_threads();
            let draft = self.draft.expect("the root has the draft");
            let store = Store::extend(draft.path(), &self.path)?;
            write_tables(&store, input, &model.voters, &totals, &summary)?;
            let export = self.export.map(|(export, path)| {
                summary.notes.push(format!("the labels are also in {}", path.display()));
                let export = export.write(draft.path(), &store, input, &exported)?;
                export.flush().map(|()| export)
            });
            let export = export.transpose()?;
            summary.seconds = clock.seconds();
            store.put_json("/", "summary", &summary)?;
            store.close()?;
            draft.commit()?;
            export.map(Draft::commit).transpose()?;
            self.report.map(|report| report.write(&self.path)).transpose()?;
            Ok(summary)
        };
        comm.agree(comm.is_root().then(finish).transpose())
    }

    /// Collective. Starts the result afresh, and writes every row's values. Returns what the pass
    /// learnt, and the columns of an export.
    fn label(
        &self,
        comm: &Comm,
        input: &Input,
        model: &Model,
        lookout: Lookout,
        clock: &mut Clock,
    ) -> Result<(Totals, Vec<(String, Values)>)> {
        clock.phase("label");
        let columns = columns(&model.voters, self.scores);
        let (slots, tables) = comm.on_root(|| self.lay_out(input, model, &columns))?;
        let placed = || columns.iter().zip(slots.iter().copied());
        let writer = RowWriter::open(comm, self.draft.as_ref())?;
        comm.agree(model.large_tables().zip(tables).try_for_each(|((_, table), slot)| {
            let own = comm.share(table.nrows());
            writer.write(slot, own.start, table.part(own).flat())
        }))?;
        let mut fringes =
            comm.agree(model.voters.lists_fringes.then(|| Fringes::new(&self.path)).transpose())?;
        let steps = Transformer::steps(&model.preparation);
        let mut tally = Tally::new(input, &model.voters, &steps);
        label_rows(comm, input, model, self.scores, clock, |batch, labelled| {
            lookout(batch, labelled);
            tally.add(batch, labelled)?;
            fringes.as_mut().map(|fringes| fringes.add(batch, labelled)).transpose()?;
            placed().try_for_each(|(column, slot)| column.write(&writer, slot, batch, labelled))
        })?;

        clock.phase("finish");
        let totals = tally.finish(comm);
        comm.agree(writer.finish())?;
        if let Some(fringes) = fringes {
            fringes.write(comm, self.draft.as_ref(), &self.path)?;
        }
        Ok((totals, placed().filter_map(|(column, slot)| column.exported(slot)).collect()))
    }

    /// The places of the `columns`, and of the model's large tables.
    fn lay_out(
        &self,
        input: &Input,
        model: &Model,
        columns: &[Column],
    ) -> Result<(Vec<Slot>, Vec<Slot>)> {
        let store = Store::create(self.draft_path(), &self.path)?;
        let reserve = |(name, table): (_, &Array2<f32>)| {
            store.reserve::<f32>(name, &[table.nrows()], Some(table.ncols()))
        };
        let tables = model.large_tables().map(reserve).collect::<Result<_>>()?;
        model.save_the_rest(&store)?;
        let slots = columns.iter().map(|column| column.reserve(&store, &input.shape()));
        let slots = slots.collect::<Result<_>>()?;
        store.close().map(|()| (slots, tables))
    }
}

/// Collective. Only the root gets the report.
fn claim_report(comm: &Comm, output: &Output, input: &Input) -> Result<Option<Report>> {
    let claim = |path: &PathBuf| {
        if !path.extension().is_some_and(|ending| ending == "html" || ending == "htm")
            || *path == output.path
        {
            refuse!(
                "output.report is {}; give it a name of its own that ends in .html",
                path.display()
            );
        }
        Report::claim(path, input.files().map(|(path, _)| path))
    };

    comm.agree(output.report.as_ref().filter(|_| comm.is_root()).map(claim).transpose())
}

impl Summary {
    fn new(input: &Input, totals: &Totals, fit: Option<FitSummary>) -> Self {
        let first = totals.levels[0].clone();
        Self {
            inputs: input.files().map(|(path, _)| path.display().to_string()).collect(),
            rows: input.rows(),
            columns: input.columns(),
            column_names: input.column_names().map(<[_]>::to_vec),
            skipped_rows: input.rows() - first.sizes.iter().sum::<u64>() as usize,
            within: input.within,
            far_rows: Some(totals.far),
            first,
            levels: if totals.levels.len() > 1 { totals.levels.clone() } else { Vec::new() },
            classes: totals.classes.clone(),
            notes: input
                .notes()
                .into_iter()
                .chain(fit.iter().flat_map(FitSummary::warnings))
                .collect(),
            fit,
            ..Self::of_this_build()
        }
    }
}
