//! The one error type. It is plain data, so that ranks can send it to each other.

use serde::{Deserialize, Serialize};

/// Why a run stopped. The text gives the cause and the remedy.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// Bad usage, config or input: exit code 2.
    #[error("{0}")]
    Input(String),
    /// Anything else, such as a full disk: exit code 1.
    #[error("{0}")]
    Failure(String),
}

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The process exit code for this error.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Input(_) => 2,
            Self::Failure(_) => 1,
        }
    }
}

/// Returns an [`Error::Input`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::error::Error::Input(format!($($message)*)))
    };
}
pub(crate) use refuse;

/// Turns a library's error into ours, with what we were doing in front.
pub(crate) trait Context<T> {
    fn or_input(self, doing: impl FnOnce() -> String) -> Result<T>;
    fn or_failure(self, doing: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: std::fmt::Display> Context<T> for std::result::Result<T, E> {
    fn or_input(self, doing: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Error::Input(format!("{}: {cause}", doing())))
    }

    fn or_failure(self, doing: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Error::Failure(format!("{}: {cause}", doing())))
    }
}
