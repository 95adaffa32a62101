//! The command line.

mod generate;
mod print;
mod process;
mod score;

use crate::comm::{Comm, MAX_THREADS, ModelClock, Stop, launch, on_threads, threads_for};
use crate::config::{self, Config};
use crate::error::{Error, Result, refuse};
use crate::job;
use crate::report::Report;
use crate::summary::Summary;
use crate::timing::Clock;
use clap::{Args, CommandFactory, Parser, Subcommand};
use print::{print, print_either};
use std::path::{Path, PathBuf};
use toml::{Table, Value};

/// Spectral ensemble clustering of very large matrices, on threads or MPI.
#[derive(Parser)]
#[command(
    version,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
#[command(
    after_help = "Examples:\n  mpirun -n 48 srec-mpi config.toml\n  srec-mpi data.h5 -k 10 -o result.h5"
)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    job: Job,
}

#[derive(Subcommand)]
enum Command {
    /// Label new rows with the model in an earlier result
    Predict {
        /// The result that holds the model
        result: PathBuf,
        /// The data to label
        #[arg(required = true, value_name = "DATA")]
        files: Vec<PathBuf>,
        /// Another level of the result's tree, or a list such as 5,10,20 [default: as fitted]
        #[arg(short, value_delimiter = ',')]
        k: Vec<usize>,
        #[command(flatten)]
        options: Options,
    },
    /// Learn from new rows and label them, keeping an earlier result's cluster numbers
    Update {
        /// The result that holds the model; it stays as it is
        result: PathBuf,
        /// The new rows
        #[arg(required = true, value_name = "DATA")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        options: Options,
    },
    /// Validate a job without running it, and show its settings and memory
    Check {
        #[command(flatten)]
        job: Job,
        /// The number of MPI ranks to plan for, in place of threads
        #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
        ranks: Option<u32>,
    },
    /// Print a commented config to start from
    Init,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write a labelled test set to /X and /y of an HDF5 file
    Generate(generate::Generate),
    /// Compare two labellings by NMI, ARI, ACC and purity
    Score {
        #[command(flatten)]
        score: score::Score,
        #[command(flatten)]
        threads: Threads,
    },
    /// Draw an HTML page about a result
    Report {
        result: PathBuf,
        /// Where the page goes [default: the result's name, ending in .html]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
struct Job {
    /// A config (.toml), or data files to cluster with the default settings
    #[arg(required = true, value_name = "CONFIG|DATA")]
    files: Vec<PathBuf>,
    /// The number of clusters, a list such as 5,10,20, or auto [default: auto]
    #[arg(short)]
    k: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
struct Options {
    /// Where the result goes [default: result.h5, or predicted.h5 or updated.h5 if that is the model]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Set a config key, as in --set cluster.preset=paper
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// Print no progress
    #[arg(short, long)]
    quiet: bool,
    /// Give times as if each rank had a core to itself: a model, for scaling studies
    #[arg(long, hide_short_help = true)]
    model_clock: bool,
    #[command(flatten)]
    threads: Threads,
}

#[derive(Args)]
struct Threads {
    /// How many cores to use [default: all that it may; one under a launcher]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS as i64))]
    threads: Option<u16>,
}

impl Threads {
    fn count(&self, launched: &Comm) -> Result<usize> {
        threads_for(launched, self.threads.map(usize::from))
    }

    /// Runs `job` on the launcher's ranks, or else on threads.
    fn run(&self, launched: &Comm, job: impl Fn(&Comm) -> Result<()> + Sync) -> Result<()> {
        match self.count(launched)? {
            1 => job(launched),
            count => on_threads(count, &Stop::default(), job),
        }
    }
}

/// Runs the program, and returns its exit code.
pub fn main() -> std::process::ExitCode {
    process::set_up();
    let run = |comm: &Comm| match Arguments::try_parse() {
        Ok(arguments) => {
            comm.agree(process::claim_blas_memory()).and_then(|()| arguments.run(comm))
        }
        Err(usage) if usage.use_stderr() => {
            Err(Error::Input(usage.to_string().trim_start_matches("error: ").trim_end().into()))
        }
        Err(help) => comm.on_root(|| print(help.to_string().trim_end())),
    };
    let job = |comm: &Comm| {
        crate::io::input::hide_decoders_panics();
        run(comm)
    };
    launch(job, crate::io::output::discard_unfinished).into()
}

impl Arguments {
    fn run(self, comm: &Comm) -> Result<()> {
        match self.command {
            None => {
                let config = comm.agree(self.job.config())?;
                self.job.options.show(comm, |comm, clock| job::run(comm, &config, clock))
            }
            Some(Command::Predict { result, files, k, options }) => {
                let levels = Vec::from_iter((!k.is_empty()).then(|| format!("cluster.k={k:?}")));
                let config = options.for_model(comm, &result, &files, levels, "predicted.h5")?;
                options.show(comm, |comm, clock| job::predict(comm, &result, &config, clock))
            }
            Some(Command::Update { result, files, options }) => {
                let config = options.for_model(comm, &result, &files, Vec::new(), "updated.h5")?;
                options.show(comm, |comm, clock| job::update(comm, &result, &config, clock))
            }
            Some(Command::Check { job, ranks }) => {
                let threads = job.options.threads.count(comm)?;
                let on_threads = ranks.is_none() && threads > 1;
                let ranks = ranks.map_or(threads.max(comm.size()), |ranks| ranks as usize);
                let forecast = job::check(comm, &comm.agree(job.config())?, ranks, on_threads)?;
                comm.on_root(|| print_either(&forecast, job.options.json))
            }
            Some(Command::Init) => comm.on_root(|| print(include_str!("template.toml").trim_end())),
            Some(Command::Completions { shell }) => comm.on_root(|| {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "srec-mpi", &mut script);
                print(String::from_utf8_lossy(&script))
            }),
            Some(Command::Generate(generate)) => comm.on_root(|| generate.run()),
            Some(Command::Score { score, threads }) => threads.run(comm, |comm| score.run(comm)),
            Some(Command::Report { result, output }) => comm.on_root(|| {
                let page = output.unwrap_or_else(|| result.with_extension("html"));
                Report::claim(&page, [result.as_path()])?.write(&result)?;
                print(format!("wrote {}", page.display()))
            }),
        }
    }
}

impl Job {
    fn config(&self) -> Result<Config> {
        let list = |k: &String| {
            if k.contains(',') && !k.starts_with('[') { format!("[{k}]") } else { k.clone() }
        };
        self.options
            .config(&self.files, self.k.iter().map(|k| format!("cluster.k={}", list(k))).collect())
    }
}

impl Options {
    /// Paths in a config file start at its folder, and paths on the command line at the current one.
    fn config(&self, files: &[PathBuf], mut overrides: Vec<String>) -> Result<Config> {
        let text = |path: &Path| match path.to_str() {
            Some(path) => Ok(Value::from(path)),
            None => refuse!("the path {} is not valid UTF-8; rename it", path.display()),
        };
        let is_config = |file: &PathBuf| {
            file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"))
        };
        let mut table = Table::new();
        match files {
            [file] if is_config(file) => table = config::read_table(file)?,
            _ if files.iter().any(is_config) => refuse!(
                "give one config, or data files, but not both; --set input.path=FILE changes a config's input"
            ),
            [file] => config::set(&mut table, "input.path", text(file)?)?,
            _ => config::set(
                &mut table,
                "input.path",
                Value::Array(files.iter().map(|file| text(file)).collect::<Result<_>>()?),
            )?,
        }
        overrides.splice(..0, self.set.iter().cloned());
        overrides.extend(
            self.output.as_deref().map(text).transpose()?.map(|path| format!("output.path={path}")),
        );
        Config::from_table(table, &overrides)
    }

    /// Collective. The config of a command that reads the model in `result`. Its output is `spare`
    /// where the default would replace that.
    fn for_model(
        &self,
        comm: &Comm,
        result: &Path,
        files: &[PathBuf],
        overrides: Vec<String>,
        spare: &str,
    ) -> Result<Config> {
        let applies = |key: &str| {
            ["input.", "output.path", "output.report", "output.outlier_score"]
                .iter()
                .any(|start| key.starts_with(start))
        };
        if let Some(key) = self.set.iter().find(|key| !applies(key)) {
            refuse!(
                "--set {key} has no effect on a fitted model; predict and update take only input.*, output.path, output.report and output.outlier_score"
            );
        }
        let mut config = comm.agree(self.config(files, overrides))?;
        let input = &config.input;
        if input.known.is_some() || input.must_link.is_some() || input.cannot_link.is_some() {
            refuse!(
                "known classes and pairs guide only a fit; remove them, or fit again with them"
            );
        }
        let is_named =
            self.output.is_some() || self.set.iter().any(|key| key.starts_with("output.path"));
        let is_model = || config.output.path.canonicalize().ok() == result.canonicalize().ok();
        if !is_named && comm.on_root(is_model) {
            config.output.path = spare.into();
        }
        Ok(config)
    }

    /// Collective. Runs `job` with progress, and prints its summary.
    fn show(
        &self,
        launched: &Comm,
        job: impl Fn(&Comm, Clock) -> Result<Option<Summary>> + Sync,
    ) -> Result<()> {
        self.threads.run(launched, |comm| {
            let _model_clock = self.model_clock.then(ModelClock::start);
            let summary = job(comm, Clock::new(comm.is_root() && !self.quiet))?;
            comm.on_root(|| {
                let summary = summary.expect("the root has the summary");
                let warnings = summary.fit.iter().flat_map(|fit| fit.warnings());
                warnings.for_each(|warning| eprintln!("warning: {warning}"));
                print_either(&summary, self.json)
            })
        })
    }
}
