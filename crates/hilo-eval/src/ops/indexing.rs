//! `gather` and `scatter`, which share one way of finding an operand element from an index array.

use hilo_ir::{ArrayLiteral, ArrayShape, ComputationId, Gather, Scatter};

use super::movement::transpose;
use crate::array::{Elements, PerDim, advance, integer_at, origin, other_dims, set, strides, tabulate, zeroed};
use crate::error::Result;
use crate::evaluator::Evaluator;
use crate::function::Function;

/// Relates the windows, which are a gather's result or a scatter's updates, to the operand.
struct Addressing<'a> {
    indices: &'a ArrayLiteral,
    operand_dims: &'a [usize],
    operand_strides: PerDim<usize>,
    /// The operand dimension that each component of an index vector applies to.
    index_map: &'a [usize],
    /// The distance between the components of an index vector.
    component_stride: usize,
    /// For each dimension of the windows, how far a step along it moves in the indices and in the operand.
    steps: PerDim<(usize, usize)>,
    /// A window's size along each operand dimension.
    window_sizes: PerDim<usize>,
}

/// The dimension numbers that `gather` and `scatter` give different names to.
struct DimensionNumbers<'a> {
    window_dims: &'a [usize],
    collapsed_dims: &'a [usize],
    index_map: &'a [usize],
    operand_batching_dims: &'a [usize],
    indices_batching_dims: &'a [usize],
    index_vector_dim: usize,
}

impl<'a> Addressing<'a> {
    fn new(operand: &'a [usize], indices: &'a ArrayLiteral, windows: &[usize], numbers: DimensionNumbers<'a>) -> Self {
        let (operand_strides, index_strides) = (strides(operand), strides(indices.shape().dims()));
        let mut steps: PerDim<_> = windows.iter().map(|_| (0, 0)).collect();
        let mut window_sizes: PerDim<_> = operand.iter().map(|_| 1).collect();
        let kept = other_dims(operand.len(), &[numbers.collapsed_dims, numbers.operand_batching_dims]);
        for (&dim, operand_dim) in numbers.window_dims.iter().zip(kept) {
            steps[dim].1 = operand_strides[operand_dim];
            window_sizes[operand_dim] = windows[dim];
        }
        let index_dims = other_dims(index_strides.len(), &[&[numbers.index_vector_dim]]);
        for (dim, index_dim) in other_dims(windows.len(), &[numbers.window_dims]).into_iter().zip(index_dims) {
            let batching = numbers.indices_batching_dims.iter().position(|&batching| batching == index_dim);
            let operand_step = batching.map_or(0, |i| operand_strides[numbers.operand_batching_dims[i]]);
            steps[dim] = (index_strides[index_dim], operand_step);
        }
        Self {
            indices,
            operand_dims: operand,
            operand_strides,
            index_map: numbers.index_map,
            component_stride: index_strides.get(numbers.index_vector_dim).copied().unwrap_or(0),
            steps,
            window_sizes,
        }
    }

    /// The operand position for an index of the windows, with the window moved inside the operand if need be;
    /// and whether it was inside already.
    fn locate(&self, index: &[usize]) -> (usize, bool) {
        let (mut vector, mut position, mut is_inside) = (0, 0, true);
        for (i, (index_step, operand_step)) in index.iter().zip(&self.steps) {
            vector += i * index_step;
            position += i * operand_step;
        }
        for (component, &dim) in self.index_map.iter().enumerate() {
            let start = integer_at(self.indices, vector + component * self.component_stride);
            let clamped = start.clamp(0, (self.operand_dims[dim] - self.window_sizes[dim]) as i128);
            is_inside &= start == clamped;
            position += clamped as usize * self.operand_strides[dim];
        }
        (position, is_inside)
    }
}

pub(super) fn gather(
    operand: &ArrayLiteral,
    indices: &ArrayLiteral,
    dims: &Gather,
    result: &ArrayShape,
) -> Result<ArrayLiteral> {
    if operand.shape().element_count() == 0 {
        // Only collapsed dimensions are empty, so there is no element to read, and XLA gives zeros.
        return zeroed(result);
    }
    let numbers = DimensionNumbers {
        window_dims: dims.offset_dims(),
        collapsed_dims: dims.collapsed_slice_dims(),
        index_map: dims.start_index_map(),
        operand_batching_dims: dims.operand_batching_dims(),
        indices_batching_dims: dims.start_indices_batching_dims(),
        index_vector_dim: dims.index_vector_dim(),
    };
    let addressing = Addressing::new(operand.shape().dims(), indices, result.dims(), numbers);
    let (elements, mut index) = (Elements::of(operand), origin(result.rank()));
    tabulate(result, &mut |_| {
        let (position, _) = addressing.locate(&index);
        advance(&mut index, result.dims());
        elements.get(position)
    })
}

/// Applies the updates one window after another, as XLA's CPU back end does.
/// A window that is partly outside the operand is dropped whole.
pub(super) fn scatter<'a>(
    evaluator: &mut Evaluator<'a>,
    mut targets: Vec<ArrayLiteral>,
    dims: &Scatter,
    combiner: ComputationId,
) -> Result<Vec<ArrayLiteral>> {
    let rest = targets.split_off(targets.len() / 2);
    let (indices, updates) = (&rest[0], &rest[1..]);
    let (operand, rank) = (targets[0].shape().clone(), updates[0].shape().rank());
    if operand.element_count() == 0 {
        return Ok(targets);
    }
    let windows_last = [other_dims(rank, &[dims.update_window_dims()]), dims.update_window_dims().to_vec()].concat();
    let updates = updates.iter().map(|update| transpose(update, &windows_last)).collect::<Result<Vec<_>>>()?;
    let (windows, window_dims) = (updates[0].shape(), Vec::from_iter(rank - dims.update_window_dims().len()..rank));
    let numbers = DimensionNumbers {
        window_dims: &window_dims,
        collapsed_dims: dims.inserted_window_dims(),
        index_map: dims.scatter_dims_to_operand_dims(),
        operand_batching_dims: dims.input_batching_dims(),
        indices_batching_dims: dims.scatter_indices_batching_dims(),
        index_vector_dim: dims.index_vector_dim(),
    };
    let addressing = Addressing::new(operand.dims(), indices, windows.dims(), numbers);
    let mut combiner = Function::new(evaluator.module, combiner);
    let (mut index, mut arguments) = (origin(windows.rank()), Vec::new());
    evaluator.spend(&[windows.element_count()])?;
    for update_position in 0..windows.element_count() {
        let (position, is_inside) = addressing.locate(&index);
        advance(&mut index, windows.dims());
        if !is_inside {
            continue;
        }
        arguments.clear();
        arguments.extend(targets.iter().map(|target| Elements::of(target).get(position)));
        arguments.extend(updates.iter().map(|update| Elements::of(update).get(update_position)));
        for (target, &value) in targets.iter_mut().zip(combiner.call(evaluator, &arguments)?) {
            set(target, position, value)?;
        }
    }
    Ok(targets)
}
