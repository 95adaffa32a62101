//! Running the engine without the GIL, while Python still gets its signals.

use crate::errors::raise;
use pyo3::prelude::*;
use srec_mpi::Progress;
use std::ops::ControlFlow;

pub type Watch<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

/// A function that gets the phase, the steps done and all steps, whenever they change.
pub type Show = Option<Py<PyAny>>;

/// An exception from `show` or from a signal handler, such as Ctrl-C's, stops `work` and is raised.
pub fn watched<T: Send>(
    py: Python,
    show: Show,
    work: impl FnOnce(Watch) -> srec_mpi::Result<T> + Send,
) -> PyResult<T> {
    let (mut shown, mut raised) = (Progress::default(), None);
    let mut look = |py: Python, now: Progress| {
        if let Some(show) = show.as_ref().filter(|_| std::mem::replace(&mut shown, now) != now) {
            show.call1(py, (now.phase, now.done, now.steps))?;
        }
        py.check_signals()
    };
    let outcome = py.detach(|| {
        work(&mut |now| {
            raised = Python::attach(|py| look(py, now)).err();
            if raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    });
    raised.map_or(outcome.map_err(raise), Err)
}
