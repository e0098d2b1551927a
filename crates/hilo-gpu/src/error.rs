//! Why work for a GPU failed.
#![allow(missing_docs, reason = "the messages explain the variants' fields")]

use hilo_run_options::AllocationError;
use hilo_runtime::internal::compile_error;
use hilo_runtime::{CompileError, RunError};

/// Why a library, a device or a thunk could not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GpuError {
    /// The driver or a library is absent, or too old.
    #[error("cannot load {library}: {reason}; {advice}")]
    #[non_exhaustive]
    Missing { library: &'static str, reason: String, advice: &'static str },
    /// There is no device with this ordinal.
    #[error("there is no gpu:{ordinal}: the driver reports {count} devices")]
    #[non_exhaustive]
    NoDevice { ordinal: usize, count: usize },
    /// The driver or a library returned an error.
    #[error("{function} failed: {message}")]
    #[non_exhaustive]
    Call { function: &'static str, message: String },
    /// The device's memory is full.
    #[error(transparent)]
    OutOfMemory(#[from] AllocationError),
    /// A thunk was given something that it cannot use.
    #[error("{reason}")]
    #[non_exhaustive]
    Invalid { reason: String },
}

impl GpuError {
    pub(crate) fn invalid(reason: String) -> Self {
        Self::Invalid { reason }
    }
}

impl From<GpuError> for RunError {
    fn from(error: GpuError) -> Self {
        match error {
            GpuError::OutOfMemory(cause) => Self::OutOfMemory(cause),
            other => Self::Failed(other.into()),
        }
    }
}

impl From<GpuError> for CompileError {
    fn from(error: GpuError) -> Self {
        match error {
            GpuError::OutOfMemory(cause) => Self::OutOfMemory(cause),
            GpuError::Call { .. } => compile_error::internal(error.to_string()),
            other => compile_error::unsupported(other.to_string()),
        }
    }
}
