//! Files that are built under a temporary name, and renamed only when they are whole.

use crate::comm::Comm;
use crate::error::{Context, Result, refuse};
use rustix::process::{Pid, test_kill_process};
use std::fs::{File, Permissions};
use std::hash::BuildHasher;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;
use tempfile::TempPath;

const ENDING: &str = ".partial";
/// Another machine's draft counts as abandoned when nothing has written to it for this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);

/// The files that are still being built.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removes the files that are still being built, for a process that is about to die.
pub fn discard_unfinished() {
    for path in UNFINISHED.lock().iter().flat_map(|paths| paths.iter()) {
        let _ = std::fs::remove_file(path);
    }
}

/// A name for the machine, or the container, in which this process's number means this process.
fn machine() -> String {
    let numbering = std::fs::read_link("/proc/self/ns/pid").ok();
    let hash = rustc_hash::FxBuildHasher.hash_one((sysinfo::System::host_name().ok(), numbering));
    format!("{:08x}", crate::rng::mix(hash) as u32)
}

/// Removes the drafts in `folder` that killed runs left. Their names are `start`, the machine,
/// the process and a random part. Locks would not do: many parallel file systems keep them by node.
fn discard_abandoned(folder: &Path, start: &str) {
    let is_abandoned = |entry: &std::fs::DirEntry| {
        let name = entry.file_name();
        let middle = name.to_str()?.strip_prefix(start)?.strip_suffix(ENDING)?;
        let [its_machine, process, _] = middle.split('-').collect::<Vec<_>>()[..] else {
            return None;
        };
        u32::from_str_radix(its_machine, 16).ok().filter(|_| its_machine.len() == 8)?;
        let process = Pid::from_raw(process.parse().ok()?)?;
        let has_ended =
            its_machine == machine() && test_kill_process(process) == Err(rustix::io::Errno::SRCH);
        Some(has_ended || entry.metadata().ok()?.modified().ok()?.elapsed().ok()? > ABANDONED_AFTER)
    };
    for entry in std::fs::read_dir(folder.join(".")).into_iter().flatten().flatten() {
        if is_abandoned(&entry) == Some(true) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

pub(super) fn write_failed(target: &Path) -> String {
    format!("cannot write {} (any earlier result is intact)", target.display())
}

/// Collective. Lets every process remove the root's unfinished files: once one rank has ended,
/// the launcher may kill the root before it can.
pub fn share_unfinished(comm: &Comm) {
    if comm.is_threads() {
        return;
    }
    let own = || UNFINISHED.lock().expect("never poisoned");
    let paths: Vec<std::ffi::OsString> = comm.on_root(|| own().iter().map(Into::into).collect());
    *own() = paths.into_iter().map(Into::into).collect();
}

/// A file under construction beside its target. Dropping it removes it.
pub struct Draft {
    pub(super) target: PathBuf,
    temporary: TempPath,
    /// Those of the file that this one replaces.
    permissions: Option<Permissions>,
    _listed: Listed,
}

/// A path's entry among the unfinished files.
struct Listed(PathBuf);

impl Listed {
    fn new(path: &Path) -> Self {
        UNFINISHED.lock().expect("never poisoned").push(path.into());
        Self(path.into())
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        UNFINISHED.lock().expect("never poisoned").retain(|path| *path != self.0);
    }
}

impl Draft {
    /// Refuses a target that is one of `inputs`, is read-only, or exists and fails `is_ours`.
    pub fn begin<'a>(
        target: &Path,
        inputs: impl IntoIterator<Item = &'a Path>,
        is_ours: impl FnOnce(&Path) -> bool,
    ) -> Result<Self> {
        let name = target.display();
        if let Ok(existing) = target.metadata() {
            let same = |other: std::fs::Metadata| {
                (other.dev(), other.ino()) == (existing.dev(), existing.ino())
            };
            if inputs.into_iter().any(|input| input.metadata().is_ok_and(same)) {
                refuse!("the output {name} is also an input; choose another output path");
            }
            if !existing.is_file() || !is_ours(target) {
                refuse!(
                    "{name} exists and is not an earlier result; move it, or choose another output path"
                );
            }
            if existing.permissions().readonly() {
                refuse!("{name} is read-only; make it writable, or choose another output path");
            }
        }
        // Renaming onto a symbolic link would replace the link, not the result behind it.
        let target = target.canonicalize().unwrap_or_else(|_| target.into());
        let (Some(folder), Some(file), false) =
            (target.parent(), target.file_name(), name.to_string().ends_with('/'))
        else {
            refuse!("the output path \"{name}\" names no file")
        };
        let permissions = target.metadata().ok().map(|old| old.permissions());
        // A replacement is private until it is whole.
        let mode = if permissions.is_some() { 0o600 } else { 0o666 };
        let start = format!(".{}.", file.display());
        discard_abandoned(folder, &start);
        let temporary = tempfile::Builder::new()
            .prefix(&format!("{start}{}-{}-", machine(), std::process::id()))
            .suffix(ENDING)
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder)
            .map_err(|error| error.kind())
            .or_input(|| {
                format!("cannot write {name}; check that its folder exists and is writable")
            })?
            .into_temp_path();
        Ok(Self { _listed: Listed::new(&temporary), target, temporary, permissions })
    }

    pub fn path(&self) -> &Path {
        &self.temporary
    }

    pub(super) fn failed(&self) -> String {
        write_failed(&self.target)
    }

    /// Some file systems report a full disk only here.
    pub fn flush(&self) -> Result<()> {
        File::open(&self.temporary).and_then(|file| file.sync_all()).or_failure(|| self.failed())
    }

    /// Flushes the file to disk, and only then puts it in the target's place.
    pub fn commit(self) -> Result<()> {
        // Some file systems have no modes, or cannot flush a folder. Neither should cost the result.
        if let Some(permissions) = self.permissions.clone() {
            let _ = std::fs::set_permissions(&self.temporary, permissions);
        }
        self.flush()?;
        let folder = File::open(self.temporary.with_file_name("."));
        self.temporary.persist(&self.target).or_failure(|| write_failed(&self.target))?;
        let _ = folder.and_then(|folder| folder.sync_all());
        Ok(())
    }
}
