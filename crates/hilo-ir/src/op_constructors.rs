//! Makes the ops whose variants have named fields, which other crates cannot write out.

use crate::attributes::*;
use crate::{ComputationId, Op};

impl Op {
    /// An [`Op::Iota`].
    pub fn iota(dim: usize) -> Self {
        Self::Iota { dim }
    }

    /// An [`Op::Compare`].
    pub fn compare(direction: Direction, total_order: bool) -> Self {
        Self::Compare { direction, total_order }
    }

    /// An [`Op::ReducePrecision`].
    pub fn reduce_precision(exponent_bits: u32, mantissa_bits: u32) -> Self {
        Self::ReducePrecision { exponent_bits, mantissa_bits }
    }

    /// An [`Op::Map`].
    pub fn map(computation: ComputationId) -> Self {
        Self::Map { computation }
    }

    /// An [`Op::Broadcast`].
    pub fn broadcast(dims: impl Into<Vec<usize>>) -> Self {
        Self::Broadcast { dims: dims.into() }
    }

    /// An [`Op::Transpose`].
    pub fn transpose(permutation: impl Into<Vec<usize>>) -> Self {
        Self::Transpose { permutation: permutation.into() }
    }

    /// An [`Op::Reverse`].
    pub fn reverse(dims: impl Into<Vec<usize>>) -> Self {
        Self::Reverse { dims: dims.into() }
    }

    /// An [`Op::Concatenate`].
    pub fn concatenate(dim: usize) -> Self {
        Self::Concatenate { dim }
    }

    /// An [`Op::Scatter`].
    pub fn scatter(dims: Scatter, combiner: ComputationId) -> Self {
        Self::Scatter { dims: Box::new(dims), combiner }
    }

    /// An [`Op::GetDimensionSize`].
    pub fn get_dimension_size(dim: usize) -> Self {
        Self::GetDimensionSize { dim }
    }

    /// An [`Op::Reduce`].
    pub fn reduce(dims: impl Into<Vec<usize>>, reducer: ComputationId) -> Self {
        Self::Reduce { dims: dims.into(), reducer }
    }

    /// An [`Op::ReduceWindow`].
    pub fn reduce_window(window: impl Into<Vec<WindowDim>>, reducer: ComputationId) -> Self {
        Self::ReduceWindow { window: window.into(), reducer }
    }

    /// An [`Op::SelectAndScatter`].
    pub fn select_and_scatter(
        window: impl Into<Vec<WindowDim>>,
        select: ComputationId,
        scatter: ComputationId,
    ) -> Self {
        Self::SelectAndScatter { window: window.into(), select, scatter }
    }

    /// An [`Op::Sort`].
    pub fn sort(dim: usize, is_stable: bool, comparator: ComputationId) -> Self {
        Self::Sort { dim, is_stable, comparator }
    }

    /// An [`Op::TopK`].
    pub fn top_k(k: usize, largest: bool) -> Self {
        Self::TopK { k, largest }
    }

    /// An [`Op::Fft`].
    pub fn fft(kind: FftKind, lengths: impl Into<Vec<usize>>) -> Self {
        Self::Fft { kind, lengths: lengths.into() }
    }

    /// An [`Op::Cholesky`].
    pub fn cholesky(lower: bool) -> Self {
        Self::Cholesky { lower }
    }

    /// An [`Op::GetTupleElement`].
    pub fn get_tuple_element(index: usize) -> Self {
        Self::GetTupleElement { index }
    }

    /// An [`Op::Call`].
    pub fn call(computation: ComputationId) -> Self {
        Self::Call { computation }
    }

    /// An [`Op::Fusion`].
    pub fn fusion(kind: FusionKind, computation: ComputationId) -> Self {
        Self::Fusion { kind, computation }
    }

    /// An [`Op::While`].
    pub fn while_loop(condition: ComputationId, body: ComputationId) -> Self {
        Self::While { condition, body }
    }

    /// An [`Op::Conditional`].
    pub fn conditional(branches: impl Into<Vec<ComputationId>>) -> Self {
        Self::Conditional { branches: branches.into() }
    }

    /// An [`Op::AsyncStart`].
    pub fn async_start(computation: ComputationId) -> Self {
        Self::AsyncStart { computation }
    }

    /// An [`Op::Infeed`].
    pub fn infeed(config: impl Into<Vec<u8>>) -> Self {
        Self::Infeed { config: config.into() }
    }

    /// An [`Op::Outfeed`].
    pub fn outfeed(config: impl Into<Vec<u8>>) -> Self {
        Self::Outfeed { config: config.into() }
    }
}
