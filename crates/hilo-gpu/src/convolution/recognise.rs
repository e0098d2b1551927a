//! Tells gradients from forward convolutions, by their windows.
//!
//! Each form is an identity, so a wrong guess costs only speed.

use hilo_ir::{Convolution, WindowDim};

use super::ConvolutionKind;

/// A convolution's kind, and the window of the forward convolution that it is or belongs to. `input` and `output`
/// are the spatial sizes of its lhs and its result.
///
/// The window has no lhs dilation, reversal or negative padding. For a forward convolution, those must be applied to
/// the operands first.
pub fn recognise(convolution: &Convolution, input: &[usize], output: &[usize]) -> (ConvolutionKind, Vec<WindowDim>) {
    let backward_input = backward_input(convolution).map(|window| (ConvolutionKind::BackwardInput, window));
    backward_input
        .or_else(|| Some((ConvolutionKind::BackwardFilter, backward_filter(convolution, input, output)?)))
        .unwrap_or_else(|| {
            let plain = |dim: &WindowDim| {
                let padding = (dim.padding_low().max(0), dim.padding_high().max(0));
                window_dim(dim.size(), dim.stride(), dim.window_dilation(), padding)
            };
            (ConvolutionKind::Forward, convolution.window().iter().map(plain).collect())
        })
}

fn window_dim(size: usize, stride: usize, dilation: usize, (low, high): (i64, i64)) -> WindowDim {
    WindowDim::new(size).with_stride(stride).with_window_dilation(dilation).with_padding(low, high)
}

/// The padding, given the low one and the least high one. Any high one up to `stride - 1` more gives the same sizes,
/// and cuDNN has more engines for equal ones.
fn padding(low: i64, least_high: i64, stride: usize) -> Option<(i64, i64)> {
    let high = low.clamp(least_high, least_high + stride as i64 - 1);
    (low >= 0 && high >= 0).then_some((low, high))
}

fn backward_input(convolution: &Convolution) -> Option<Vec<WindowDim>> {
    let window = convolution.window();
    let is_likely = window.iter().any(|dim| dim.base_dilation() > 1 || dim.reversed());
    if !is_likely || convolution.batch_group_count() > 1 || window.iter().any(|dim| dim.stride() > 1) {
        return None;
    }
    let forward = |dim: &WindowDim| {
        let reach = (dim.window_dilation() * (dim.size() - 1)) as i64;
        let padding = padding(reach - dim.padding_low(), reach - dim.padding_high(), dim.base_dilation())?;
        Some(window_dim(dim.size(), dim.base_dilation(), dim.window_dilation(), padding))
    };
    window.iter().map(forward).collect()
}

fn backward_filter(convolution: &Convolution, input: &[usize], output: &[usize]) -> Option<Vec<WindowDim>> {
    let window = convolution.window();
    // A filter's gradient is small, and its window is a whole image. A large filter over a small image looks the
    // same, but that has batch and features the usual way round.
    let taps = window.iter().fold(1usize, |taps, dim| taps.saturating_mul(dim.size()));
    let is_swapped = convolution.dims().input_feature() < convolution.dims().input_batch();
    let is_likely = convolution.batch_group_count() > 1 || (is_swapped && taps >= output.iter().product());
    if !is_likely
        || convolution.feature_group_count() > 1
        || window.iter().any(|it| it.base_dilation() > 1 || it.reversed())
    {
        return None;
    }
    let forward = |(at, dim): (usize, &WindowDim)| {
        let covered = (dim.size() - 1) * dim.window_dilation() + (output[at] - 1) * dim.stride() + 1;
        let padding =
            padding(dim.padding_low(), covered as i64 - input[at] as i64 - dim.padding_low(), dim.window_dilation())?;
        Some(window_dim(output[at], dim.window_dilation(), dim.stride(), padding))
    };
    window.iter().enumerate().map(forward).collect()
}
