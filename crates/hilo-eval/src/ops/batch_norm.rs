//! Batch normalisation and its gradient, computed in `f64`.

use hilo_ir::{ArrayLiteral, BatchNorm};

use crate::array::{filled, strides, tabulate};
use crate::element::encode_real;
use crate::error::Result;
use crate::wide::{narrow, widen};

/// An operand whose elements are grouped by feature.
struct Batch<'a> {
    operand: &'a ArrayLiteral,
    x: Vec<f64>,
    features: usize,
    feature_stride: usize,
    epsilon: f64,
}

impl<'a> Batch<'a> {
    fn new(operand: &'a ArrayLiteral, norm: BatchNorm) -> Result<Self> {
        let dims = operand.shape().dims();
        Ok(Self {
            operand,
            x: widen(operand)?,
            features: dims[norm.feature_index()],
            feature_stride: strides(dims)[norm.feature_index()],
            epsilon: norm.epsilon().into(),
        })
    }

    fn feature(&self, position: usize) -> usize {
        position / self.feature_stride % self.features
    }

    /// The number of elements that each feature has.
    fn population(&self) -> f64 {
        self.x.len() as f64 / self.features as f64
    }

    /// For each feature, the sum of `term(position, feature)` over its elements, divided by `divisor`.
    fn sums(&self, divisor: f64, term: &dyn Fn(usize, usize) -> f64) -> Result<Vec<f64>> {
        let mut sums = filled(self.features, 0.0)?;
        (0..self.x.len()).for_each(|i| sums[self.feature(i)] += term(i, self.feature(i)));
        sums.iter_mut().for_each(|sum| *sum /= divisor);
        Ok(sums)
    }

    /// An array like the operand, of `element(position, feature)`.
    fn map(&self, element: &dyn Fn(usize, usize) -> f64) -> Result<ArrayLiteral> {
        let shape = self.operand.shape();
        tabulate(shape, &mut |i| encode_real(shape.element_type(), element(i, self.feature(i))))
    }

    fn deviation(&self, variance: f64) -> f64 {
        (variance + self.epsilon).sqrt()
    }

    /// `operands` holds the scale and the offset after the batch.
    fn normalised(&self, operands: &[ArrayLiteral], mean: &[f64], variance: &[f64]) -> Result<ArrayLiteral> {
        let (scale, offset) = (widen::<f64>(&operands[1])?, widen::<f64>(&operands[2])?);
        self.map(&|i, f| (self.x[i] - mean[f]) / self.deviation(variance[f]) * scale[f] + offset[f])
    }
}

/// Operands: batch, scale, offset, mean, variance.
pub(super) fn inference(operands: &[ArrayLiteral], norm: BatchNorm) -> Result<ArrayLiteral> {
    Batch::new(&operands[0], norm)?.normalised(operands, &widen(&operands[3])?, &widen(&operands[4])?)
}

/// Operands: batch, scale, offset. Results: normalised batch, mean, variance.
pub(super) fn training(operands: &[ArrayLiteral], norm: BatchNorm) -> Result<Vec<ArrayLiteral>> {
    let batch = Batch::new(&operands[0], norm)?;
    let mean = batch.sums(batch.population(), &|i, _| batch.x[i])?;
    let variance = batch.sums(batch.population(), &|i, f| (batch.x[i] - mean[f]).powi(2))?;
    let per_feature = operands[1].shape();
    let normalised = batch.normalised(operands, &mean, &variance)?;
    Ok(vec![normalised, narrow(per_feature, &mean)?, narrow(per_feature, &variance)?])
}

/// Operands: batch, scale, mean, variance, the output's gradient. Results: the gradients of batch, scale and offset.
pub(super) fn gradient(operands: &[ArrayLiteral], norm: BatchNorm) -> Result<Vec<ArrayLiteral>> {
    let batch = Batch::new(&operands[0], norm)?;
    let wide = |i: usize| widen::<f64>(&operands[i]);
    let (scale, mean, variance, dy) = (wide(1)?, wide(2)?, wide(3)?, wide(4)?);
    let standardised = |i: usize, f: usize| (batch.x[i] - mean[f]) / batch.deviation(variance[f]);
    let d_offset = batch.sums(1.0, &|i, _| dy[i])?;
    let d_scale = batch.sums(1.0, &|i, f| dy[i] * standardised(i, f))?;
    let d_batch = batch.map(&|i, f| {
        let shared = (d_offset[f] + standardised(i, f) * d_scale[f]) / batch.population();
        scale[f] / batch.deviation(variance[f]) * (dy[i] - shared)
    })?;
    let per_feature = operands[1].shape();
    Ok(vec![d_batch, narrow(per_feature, &d_scale)?, narrow(per_feature, &d_offset)?])
}
