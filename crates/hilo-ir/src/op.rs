//! What an instruction computes.

use crate::attributes::*;
use crate::{AsyncCollective, Channel, Collective, CollectiveKind, ComputationId, Literal};

macro_rules! opcodes {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`")] $variant,)*
        }

        impl $name {
            /// Every op of this kind.
            pub const ALL: &[$name] = &[$(Self::$variant,)*];

            /// The opcode in HLO text.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// The op with this opcode in HLO text.
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($text => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

opcodes! {
    /// An element-wise op of one operand.
    UnaryOp {
        Abs "abs", Acos "acos", Acosh "acosh", Asin "asin", Asinh "asinh", Atanh "atanh", Cbrt "cbrt", Ceil "ceil",
        Clz "count-leading-zeros", Cos "cosine", Cosh "cosh", Erf "erf", Exp "exponential", Exp2 "exp2",
        Expm1 "exponential-minus-one", Floor "floor", Imag "imag", IsFinite "is-finite", Log "log",
        Log1p "log-plus-one", Log2 "log2", Logistic "logistic", Negate "negate", Not "not", Popcnt "popcnt",
        Real "real", RoundAwayFromZero "round-nearest-afz", RoundToEven "round-nearest-even", Rsqrt "rsqrt",
        Sign "sign", Sin "sine", Sinh "sinh", Sqrt "sqrt", Tan "tan", Tanh "tanh",
    }
}

opcodes! {
    /// An element-wise op of two operands of the same shape.
    BinaryOp {
        Add "add", And "and", Atan2 "atan2", Complex "complex", Divide "divide", Maximum "maximum",
        Minimum "minimum", MulHigh "mulhi", Multiply "multiply", Or "or", Power "power", Remainder "remainder",
        ShiftLeft "shift-left", ShiftRightArithmetic "shift-right-arithmetic",
        ShiftRightLogical "shift-right-logical", Subtract "subtract", Xor "xor",
    }
}

/// What an instruction computes, as XLA's operation semantics define it.
///
/// Operands and the result shape sit beside the op in [`Instruction`](crate::Instruction), so whatever the result
/// shape already says, such as a reshape's dimensions or a conversion's type, is not repeated here.
///
/// A variant with named fields may gain more. Match it with `..`, and make it with the function of its name:
///
/// ```
/// use hilo_ir::Op;
///
/// let op = Op::transpose([1, 0]);
/// assert!(matches!(op, Op::Transpose { permutation, .. } if permutation == [1, 0]));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// The argument with this number.
    Parameter(usize),
    Constant(Literal),
    #[non_exhaustive]
    Iota {
        dim: usize,
    },

    Unary(UnaryOp),
    Binary(BinaryOp),
    /// With `total_order`, floats are ordered `-NaN < -inf < -0 < +0 < +inf < +NaN`.
    #[non_exhaustive]
    Compare {
        direction: Direction,
        total_order: bool,
    },
    /// Operands: predicate, value if true, value if false. The predicate may be a scalar.
    Select,
    /// Operands: minimum, value, maximum. The bounds may be scalars.
    Clamp,
    /// `a * b + c` with one rounding.
    Fma,
    Convert,
    BitcastConvert,
    #[non_exhaustive]
    ReducePrecision {
        exponent_bits: u32,
        mantissa_bits: u32,
    },
    #[non_exhaustive]
    Map {
        computation: ComputationId,
    },

    /// Operand dimension `i` becomes result dimension `dims[i]`.
    #[non_exhaustive]
    Broadcast {
        dims: Vec<usize>,
    },
    Reshape,
    /// Reads the operand's memory, as its layout orders it, under the result's shape and layout.
    Bitcast,
    Copy,
    /// Result dimension `i` is operand dimension `permutation[i]`.
    #[non_exhaustive]
    Transpose {
        permutation: Vec<usize>,
    },
    #[non_exhaustive]
    Reverse {
        dims: Vec<usize>,
    },
    Slice(Vec<SliceDim>),
    /// Operands: array, padding value.
    Pad(Vec<PadDim>),
    #[non_exhaustive]
    Concatenate {
        dim: usize,
    },
    /// Operands: array, then one scalar start for each dimension.
    DynamicSlice,
    /// Operands: array, update, then one scalar start for each dimension.
    DynamicUpdateSlice,
    /// Operands: array, start indices.
    Gather(Box<Gather>),
    /// Operands: N arrays, indices, N updates.
    #[non_exhaustive]
    Scatter {
        dims: Box<Scatter>,
        combiner: ComputationId,
    },
    #[non_exhaustive]
    GetDimensionSize {
        dim: usize,
    },

    /// Operands: N arrays, N initial values.
    #[non_exhaustive]
    Reduce {
        dims: Vec<usize>,
        reducer: ComputationId,
    },
    /// Operands: N arrays, N initial values.
    #[non_exhaustive]
    ReduceWindow {
        window: Vec<WindowDim>,
        reducer: ComputationId,
    },
    /// Operands: array, source, initial value.
    #[non_exhaustive]
    SelectAndScatter {
        window: Vec<WindowDim>,
        select: ComputationId,
        scatter: ComputationId,
    },
    #[non_exhaustive]
    Sort {
        dim: usize,
        is_stable: bool,
        comparator: ComputationId,
    },
    /// Gives (values, `s32` indices) along the last dimension.
    #[non_exhaustive]
    TopK {
        k: usize,
        largest: bool,
    },

    Dot(Box<Dot>),
    Convolution(Box<Convolution>),
    #[non_exhaustive]
    Fft {
        kind: FftKind,
        lengths: Vec<usize>,
    },
    #[non_exhaustive]
    Cholesky {
        lower: bool,
    },
    TriangularSolve(TriangularSolve),
    BatchNormInference(BatchNorm),
    BatchNormTraining(BatchNorm),
    BatchNormGrad(BatchNorm),
    Rng(RngDistribution),
    RngBitGenerator(RngAlgorithm),

    Tuple,
    #[non_exhaustive]
    GetTupleElement {
        index: usize,
    },
    #[non_exhaustive]
    Call {
        computation: ComputationId,
    },
    #[non_exhaustive]
    Fusion {
        kind: FusionKind,
        computation: ComputationId,
    },
    #[non_exhaustive]
    While {
        condition: ComputationId,
        body: ComputationId,
    },
    /// Operands: a `pred` (true picks branch 0) or an `s32` index, then one argument for each branch.
    #[non_exhaustive]
    Conditional {
        branches: Vec<ComputationId>,
    },
    CustomCall(Box<CustomCall>),
    OptimizationBarrier,
    AfterAll,
    /// Operands: a value, which is the result, and a token.
    AddDependency,

    /// An exchange between devices. With several operands, the result is a tuple with an element for each.
    Collective(Box<Collective>),
    /// `all-reduce-start`, whose result is `all-reduce`'s, or `all-gather-start` or `collective-permute-start`, whose
    /// result is a tuple of the operands, the results and any `u32` scalars of context.
    CollectiveStart(Box<Collective>),
    /// Waits for its operand, the matching start, and gives the collective's result.
    CollectiveDone(AsyncCollective),
    /// Starts a call. Gives a tuple of the operands as a tuple, the call's result and any context.
    #[non_exhaustive]
    AsyncStart {
        computation: ComputationId,
    },
    /// Passes on what [`AsyncStart`](Self::AsyncStart) gave.
    AsyncUpdate,
    /// Waits for a started call and gives its result.
    AsyncDone,
    /// The running replica's number, a `u32` scalar.
    ReplicaId,
    /// The running partition's number, a `u32` scalar.
    PartitionId,
    /// Operands: data, token. Gives (data, `u32` context, token).
    Send(Box<Channel>),
    /// Waits for its operand, a `send`, and gives a token.
    SendDone(Box<Channel>),
    /// Operand: a token. Gives (data, `u32` context, token).
    Recv(Box<Channel>),
    /// Waits for its operand, a `recv`, and gives (data, token).
    RecvDone(Box<Channel>),
    /// Operand: a token. Gives (data from the host, token).
    #[non_exhaustive]
    Infeed {
        config: Vec<u8>,
    },
    /// Operands: data for the host, token. Gives a token.
    #[non_exhaustive]
    Outfeed {
        config: Vec<u8>,
    },
}

impl Op {
    /// Whether running this op matters beyond its result, so that it may be neither dropped, merged nor repeated.
    ///
    /// Collectives count, since other devices wait for them. What a called computation does is not looked at.
    pub fn has_side_effect(&self) -> bool {
        match self {
            Self::CustomCall(call) => call.has_side_effect,
            Self::Rng(_)
            | Self::Collective(_)
            | Self::CollectiveStart(_)
            | Self::CollectiveDone(_)
            | Self::Send(_)
            | Self::SendDone(_)
            | Self::Recv(_)
            | Self::RecvDone(_)
            | Self::Infeed { .. }
            | Self::Outfeed { .. } => true,
            _ => false,
        }
    }

    /// The computations that this op calls.
    pub fn called_computations(&self) -> Vec<ComputationId> {
        match self {
            Self::Map { computation: one }
            | Self::Scatter { combiner: one, .. }
            | Self::Reduce { reducer: one, .. }
            | Self::ReduceWindow { reducer: one, .. }
            | Self::Sort { comparator: one, .. }
            | Self::Call { computation: one }
            | Self::AsyncStart { computation: one }
            | Self::Fusion { computation: one, .. } => vec![*one],
            Self::SelectAndScatter { select: first, scatter: second, .. }
            | Self::While { condition: first, body: second } => vec![*first, *second],
            Self::Conditional { branches } => branches.clone(),
            Self::CustomCall(call) => call.called_computations.clone(),
            Self::Collective(collective) | Self::CollectiveStart(collective) => match collective.kind {
                CollectiveKind::AllReduce { reducer } | CollectiveKind::ReduceScatter { reducer, .. } => vec![reducer],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    /// Replaces each computation that this op calls.
    pub fn map_called_computations(&mut self, mut replace: impl FnMut(ComputationId) -> ComputationId) {
        let mut update = |id: &mut ComputationId| *id = replace(*id);
        match self {
            Self::Map { computation: one }
            | Self::Scatter { combiner: one, .. }
            | Self::Reduce { reducer: one, .. }
            | Self::ReduceWindow { reducer: one, .. }
            | Self::Sort { comparator: one, .. }
            | Self::Call { computation: one }
            | Self::AsyncStart { computation: one }
            | Self::Fusion { computation: one, .. } => update(one),
            Self::SelectAndScatter { select: first, scatter: second, .. }
            | Self::While { condition: first, body: second } => [first, second].into_iter().for_each(update),
            Self::Conditional { branches } => branches.iter_mut().for_each(update),
            Self::CustomCall(call) => call.called_computations.iter_mut().for_each(update),
            Self::Collective(collective) | Self::CollectiveStart(collective) => match &mut collective.kind {
                CollectiveKind::AllReduce { reducer } | CollectiveKind::ReduceScatter { reducer, .. } => {
                    update(reducer)
                }
                _ => {}
            },
            _ => {}
        }
    }
}
