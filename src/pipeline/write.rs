//! Laying out the result file, and filling it from the label pass.

use super::fringes::Fringes;
use super::label::{Batch, label_rows};
use super::tally::Totals;
use crate::comm::Comm;
use crate::config::Output;
use crate::error::Result;
use crate::io::input::{Cells, Input, Side};
use crate::io::output::{Draft, Export, RowWriter, Slot, Store, Values};
use crate::matrix::RowSlices;
use crate::model::{Labelled, Model, Voters};
use crate::summary::{FitSummary, Summary};
use crate::timing::Clock;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// An output path that has been checked. Only the root holds the draft.
pub struct Destination {
    path: PathBuf,
    draft: Option<Draft>,
    /// The labels in another format, with the path that was asked for.
    export: Option<(Export, PathBuf)>,
}

/// Where the per-row datasets lie.
#[derive(Serialize, Deserialize)]
struct Layout {
    /// Per level: the labels, then the confidence and region.
    levels: Vec<(Slot, Option<[Slot; 2]>)>,
    far: Option<Slot>,
    embedding: Option<Slot>,
    member_labels: Option<Slot>,
}

/// The group that holds a level's datasets.
fn folder(voters: &Voters, level: usize) -> String {
    if voters.levels.len() > 1 {
        format!("levels/{}/", voters.levels[level].k())
    } else {
        String::new()
    }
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
        Ok(Self { path, draft, export: export.flatten() })
    }

    fn draft_path(&self) -> &Path {
        self.draft.as_ref().expect("the root has the draft").path()
    }

    /// Collective. Labels every row, and puts the result in place. Only the root gets the summary.
    pub fn fill(
        self,
        comm: &Comm,
        input: &Input,
        model: &Model,
        fit: Option<FitSummary>,
        mut clock: Clock,
    ) -> Result<Option<Summary>> {
        clock.phase("label");
        let predicts = fit.is_none();
        let layout = comm.on_root(|| self.lay_out(input, model, predicts))?;
        let writer = RowWriter::open(comm, self.draft.as_ref())?;
        let mut fringes =
            comm.agree(model.voters.lists_fringes.then(|| Fringes::new(&self.path)).transpose())?;
        let tally = label_rows(comm, input, model, predicts, &clock, |batch, labelled| {
            fringes.as_mut().map(|fringes| fringes.add(batch, labelled)).transpose()?;
            layout.write(&writer, batch, labelled)
        })?;

        clock.phase("finish");
        let totals = tally.finish(comm);
        comm.agree(writer.finish())?;
        if let Some(fringes) = fringes {
            fringes.write(comm, self.draft.as_ref(), &self.path)?;
        }
        let mut peak = [crate::memory::peak()];
        comm.max(&mut peak);
        let phases = clock.table(comm);
        let finish = || {
            let mut summary = Summary::new(input, &totals, fit);
            summary.output = self.path.display().to_string();
            (summary.ranks, summary.peak_memory_bytes, summary.phases) =
                (comm.size(), peak[0], phases);
            let draft = self.draft.expect("the root has the draft");
            let store = Store::extend(draft.path(), &self.path)?;
            write_tables(&store, input, &model.voters, &totals, &summary)?;
            let export = self.export.map(|(export, path)| {
                summary.notes.push(format!("the labels are also in {}", path.display()));
                let export =
                    export.write(draft.path(), &store, input, &layout.columns(&model.voters))?;
                export.flush().map(|()| export)
            });
            let export = export.transpose()?;
            summary.seconds = clock.seconds();
            store.put_json("/", "summary", &summary)?;
            store.close()?;
            draft.commit()?;
            export.map(Draft::commit).transpose()?;
            Ok(summary)
        };
        comm.agree(comm.is_root().then(finish).transpose())
    }

    fn lay_out(&self, input: &Input, model: &Model, predicts: bool) -> Result<Layout> {
        let (store, shape, voters) =
            (Store::create(self.draft_path(), &self.path)?, input.shape(), &model.voters);
        model.save(&store)?;
        let mut levels = Vec::new();
        for (index, level) in voters.levels.iter().enumerate() {
            let name = |part| folder(voters, index) + part;
            let votes = || {
                Ok([
                    store.reserve::<f32>(&name("confidence"), &shape, None)?,
                    store.reserve::<u8>(&name("region"), &shape, None)?,
                ])
            };
            levels.push((
                store.reserve::<i32>(&name("labels"), &shape, None)?,
                level.support.is_some().then(votes).transpose()?,
            ));
        }
        let layout = Layout {
            levels,
            far: predicts.then(|| store.reserve::<u8>("far", &shape, None)).transpose()?,
            embedding: voters
                .embedding
                .as_ref()
                .map(|t| store.reserve::<f32>("embedding", &shape, Some(t.ncols())))
                .transpose()?,
            member_labels: voters
                .member_labels
                .as_ref()
                .map(|t| store.reserve::<i32>("member_labels", &shape, Some(t.ncols())))
                .transpose()?,
        };
        store.close().map(|()| layout)
    }
}

impl Layout {
    /// The named columns of an export.
    fn columns(&self, voters: &Voters) -> Vec<(String, Values)> {
        let (labels, votes) = self.levels[0];
        let mut columns = vec![("labels".into(), Values::Labels(labels))];
        if let Some([confidence, region]) = votes {
            columns.push(("confidence".into(), Values::Shares(confidence)));
            columns.push(("region".into(), Values::Flags(region)));
        }
        columns.extend(self.far.map(|far| ("far".into(), Values::Flags(far))));
        for (level, &(labels, _)) in voters.levels.iter().zip(&self.levels).skip(1) {
            columns.push((format!("labels_k{}", level.k()), Values::Labels(labels)));
        }
        columns
    }

    fn write(&self, writer: &RowWriter, batch: &Batch, labelled: &Labelled) -> Result<()> {
        let first = batch.rows.start;
        for (&(labels, votes), answers) in self.levels.iter().zip(&labelled.levels) {
            writer.write(labels, first, &batch.with_skipped(&answers.labels, 1, -1))?;
            if let Some([confidence, region]) = votes {
                writer.write(
                    confidence,
                    first,
                    &batch.with_skipped(&answers.confidence, 1, 0.0),
                )?;
                writer.write(region, first, &batch.with_skipped(&answers.region, 1, 1))?;
            }
        }
        if let Some(slot) = self.far {
            writer.write(slot, first, &batch.with_skipped(&labelled.far, 1, 0))?;
        }
        if let Some((slot, table)) = self.embedding.zip(labelled.embedding.as_ref()) {
            writer.write(
                slot,
                first,
                &batch.with_skipped(table.flat(), table.ncols(), f32::NAN),
            )?;
        }
        if let Some((slot, table)) = self.member_labels.zip(labelled.member_labels.as_ref()) {
            writer.write(slot, first, &batch.with_skipped(table.flat(), table.ncols(), -1))?;
        }
        Ok(())
    }
}

/// Everything but the per-row results and the model.
fn write_tables(
    store: &Store,
    input: &Input,
    voters: &Voters,
    totals: &Totals,
    summary: &Summary,
) -> Result<()> {
    for (index, level) in totals.levels.iter().enumerate() {
        let name = |part| folder(voters, index) + "clusters/" + part;
        store.put(&name("size"), &level.sizes)?;
        store.put(&name("typical_row"), &totals.typical_rows[index])?;
        totals.means[index].as_ref().map(|means| store.put(&name("mean"), means)).transpose()?;
    }
    if let Some(fit) = summary.fit.as_ref().filter(|fit| !fit.exemplar_rows.is_empty()) {
        store.put("clusters/exemplar_row", &fit.exemplar_rows)?;
    }
    if voters.levels.len() > 1 {
        for name in ["labels", "confidence", "region", "clusters"] {
            store.link(&(folder(voters, 0) + name), name)?;
        }
    }
    store.put("preview/rows", &totals.preview_rows)?;
    store.put("preview/points", &totals.preview_points)?;
    let ranges: Vec<[usize; 2]> = input.files().map(|(_, rows)| [rows.start, rows.end]).collect();
    store.put("files/rows", ndarray::aview2(&ranges))?;
    store.put_text("files/path", ranges.len(), 0, &summary.inputs)?;
    for rows in input.tiles(0..input.rows()).take_while(|_| input.has(Side::Ids)) {
        match input.read_side(Side::Ids, rows.clone())? {
            Cells::Integers(ids) if input.has_integer_ids() => {
                store.put_part("ids", input.rows(), rows.start, &ids)?;
            }
            ids => store.put_text("ids", input.rows(), rows.start, &ids.into_text())?,
        }
    }
    Ok(())
}

impl Summary {
    fn new(input: &Input, totals: &Totals, fit: Option<FitSummary>) -> Self {
        let first = totals.levels[0].clone();
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            libraries: [
                ("hdf5".into(), crate::io::hdf5_version()),
                ("mpi".into(), crate::comm::library()),
            ]
            .into(),
            inputs: input.files().map(|(path, _)| path.display().to_string()).collect(),
            rows: input.rows(),
            columns: input.columns(),
            column_names: input.column_names().map(<[_]>::to_vec),
            skipped_rows: input.rows() - first.sizes.iter().sum::<u64>() as usize,
            far_rows: fit.is_none().then_some(totals.far),
            first,
            levels: if totals.levels.len() > 1 { totals.levels.clone() } else { Vec::new() },
            classes: totals.classes.clone(),
            notes: input
                .notes()
                .into_iter()
                .chain(fit.iter().flat_map(FitSummary::warnings))
                .collect(),
            fit,
            ..Self::default()
        }
    }
}
