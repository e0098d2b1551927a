//! Finds the elements under a window, for convolution and pooling.

use hilo_ir::WindowDim;

use crate::array::{PerDim, advance, origin, product};

/// An element under the window. Padding and the holes of base dilation have no tap.
#[derive(Clone, Copy)]
pub(super) struct Tap {
    /// Its row-major position in the window, after any reversal.
    pub in_window: usize,
    /// Its row-major position in the operand.
    pub in_operand: usize,
}

/// A window over an operand of given dimensions.
pub(super) struct Window<'a> {
    window: &'a [WindowDim],
    operand_dims: &'a [usize],
    /// The taps along each dimension, for the current placement.
    along: Vec<Vec<Tap>>,
}

impl<'a> Window<'a> {
    pub fn new(window: &'a [WindowDim], operand_dims: &'a [usize]) -> Self {
        Self { window, operand_dims, along: vec![Vec::new(); window.len()] }
    }

    /// The number of places in the window.
    pub fn size(&self) -> usize {
        product(self.window.iter().map(|dim| dim.size()))
    }

    /// The taps of the window at an index of the result, in the operand's order.
    pub fn taps(&mut self, at: &[usize]) -> impl Iterator<Item = Tap> {
        for (dim, taps) in self.along.iter_mut().enumerate() {
            taps.clear();
            taps.extend(taps_along(&self.window[dim], self.operand_dims[dim], at[dim]));
        }
        let counts: PerDim<_> = self.along.iter().map(Vec::len).collect();
        let mut index = origin(counts.len());
        (0..product(counts.iter().copied())).map(move |_| {
            let mut tap = Tap { in_window: 0, in_operand: 0 };
            for (dim, &i) in index.iter().enumerate() {
                // Only a convolution uses `in_window`, and its kernel's size cannot overflow.
                tap.in_window =
                    tap.in_window.wrapping_mul(self.window[dim].size()).wrapping_add(self.along[dim][i].in_window);
                tap.in_operand = tap.in_operand * self.operand_dims[dim] + self.along[dim][i].in_operand;
            }
            advance(&mut index, &counts);
            tap
        })
    }
}

/// Place `k` of the window lies at `start + k * window_dilation` in the dilated operand.
fn taps_along(window: &WindowDim, operand_size: usize, at: usize) -> impl Iterator<Item = Tap> {
    let (spacing, dilation) = (window.window_dilation() as i128, window.base_dilation() as i128);
    let start = at as i128 * window.stride() as i128 - i128::from(window.padding_low());
    let last_element = (operand_size as i128 - 1) * dilation;
    let first = (spacing - 1 - start).div_euclid(spacing).max(0);
    let last = (last_element - start).div_euclid(spacing).min(window.size() as i128 - 1);
    (first..=last).filter_map(move |k| {
        let (place, k) = ((start + k * spacing) as usize, k as usize);
        let in_window = if window.reversed() { window.size() - 1 - k } else { k };
        place
            .is_multiple_of(window.base_dilation())
            .then_some(Tap { in_window, in_operand: place / window.base_dilation() })
    })
}
