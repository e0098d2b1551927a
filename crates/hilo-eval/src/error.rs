//! Why an evaluation failed.

use hilo_ir::{Instruction, LiteralError, Shape};
use hilo_runtime::RunError;

pub(crate) type Result<T, E = EvalError> = std::result::Result<T, E>;

/// Why a module could not be evaluated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EvalError {
    /// The module breaks HLO's rules.
    #[error(transparent)]
    Invalid(Box<dyn std::error::Error + Send + Sync>),
    /// There are too many or too few arguments.
    #[error("the module takes {expected} arguments, but {found} were given")]
    #[non_exhaustive]
    ArgumentCount { expected: usize, found: usize },
    /// An argument has the wrong shape.
    #[error("parameter {parameter} is {expected}, but the argument is {found}")]
    #[non_exhaustive]
    ArgumentShape { parameter: usize, expected: Box<Shape>, found: Box<Shape> },
    /// The interpreter cannot run this instruction.
    #[error("cannot evaluate {opcode} `{instruction}`: {reason}")]
    #[non_exhaustive]
    Unsupported { opcode: &'static str, instruction: String, reason: String },
    /// A custom call has no handler, or its handler failed.
    #[error(transparent)]
    CustomCall(Box<dyn std::error::Error + Send + Sync>),
    /// The run was stopped, or an exchange with other devices or the host failed.
    #[error(transparent)]
    Run(Box<RunError>),
    /// An array could not be made.
    #[error(transparent)]
    Literal(Box<LiteralError>),
    /// Working memory could not be had.
    #[error("out of memory: cannot allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory { bytes: usize },
    /// The module's calls nest so deeply that it needs a thread of its own, which could not be started.
    #[error("cannot start a thread for a deeply nested module: {0}")]
    NoStack(#[source] std::io::Error),
    /// The step budget ran out.
    #[error("the evaluation needs more steps than it was allowed")]
    #[non_exhaustive]
    OverBudget,
}

impl EvalError {
    pub(crate) fn unsupported(instruction: &Instruction, reason: impl Into<String>) -> Self {
        let (opcode, instruction) = (instruction.op().opcode(), instruction.name().to_owned());
        Self::Unsupported { opcode, instruction, reason: reason.into() }
    }

    pub(crate) fn unknown_op(instruction: &Instruction) -> Self {
        Self::unsupported(instruction, "the interpreter does not have this op")
    }
}

impl From<LiteralError> for EvalError {
    fn from(error: LiteralError) -> Self {
        Self::Literal(Box::new(error))
    }
}

impl From<RunError> for EvalError {
    fn from(error: RunError) -> Self {
        Self::Run(Box::new(error))
    }
}
