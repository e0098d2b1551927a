//! The two types that routines compute in.

use faer::linalg::matmul::matmul;
use faer::traits::{ComplexField, Conjugate};
use faer::{Accum, Mat, MatMut, MatRef, Par, c64};

pub(crate) trait Scalar: ComplexField<Real = f64> + Copy {
    const ZERO: Self;
    const ONE: Self;

    /// A real type keeps the real part.
    fn from_complex(z: c64) -> Self;

    fn complex(self) -> c64;

    /// The quotient, with no needless overflow.
    fn over(self, divisor: Self) -> Self;

    fn from_real(x: f64) -> Self {
        Self::from_complex(c64::new(x, 0.0))
    }

    fn conjugated(self) -> Self {
        Self::from_complex(self.complex().conj())
    }

    /// The measure by which LAPACK picks pivots.
    fn size(self) -> f64 {
        self.complex().l1_norm()
    }
}

impl Scalar for f64 {
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;

    fn from_complex(z: c64) -> Self {
        z.re
    }

    fn complex(self) -> c64 {
        c64::new(self, 0.0)
    }

    fn over(self, divisor: Self) -> Self {
        self / divisor
    }

    fn size(self) -> f64 {
        self.abs()
    }
}

impl Scalar for c64 {
    const ZERO: Self = c64::new(0.0, 0.0);
    const ONE: Self = c64::new(1.0, 0.0);

    fn from_complex(z: c64) -> Self {
        z
    }

    fn complex(self) -> c64 {
        self
    }

    fn over(self, divisor: Self) -> Self {
        let scale = divisor.re.abs().max(divisor.im.abs());
        self.unscale(scale) / divisor.unscale(scale)
    }
}

/// Runs `work` compiled for wide vectors, if the processor has them. Only what is inlined into it gains.
#[inline(always)]
pub(crate) fn vectorised(work: impl FnOnce()) {
    pulp::Arch::new().dispatch(work)
}

pub(crate) fn product<T: Scalar>(
    lhs: MatRef<'_, impl Conjugate<Canonical = T>>,
    rhs: MatRef<'_, impl Conjugate<Canonical = T>>,
) -> Mat<T> {
    let mut out = Mat::zeros(lhs.nrows(), rhs.ncols());
    matmul(out.as_mut(), Accum::Replace, lhs, rhs, T::ONE, Par::Seq);
    out
}

/// `out -= factor * lhs * rhs`
pub(crate) fn subtract_product<T: Scalar>(
    out: MatMut<'_, T>,
    factor: T,
    lhs: MatRef<'_, T>,
    rhs: MatRef<'_, impl Conjugate<Canonical = T>>,
) {
    matmul(out, Accum::Add, lhs, rhs, -factor, Par::Seq);
}

pub(crate) fn adjoint<T: Scalar>(a: MatRef<'_, T>) -> Mat<T> {
    Mat::from_fn(a.ncols(), a.nrows(), |i, j| a[(j, i)].conjugated())
}

/// The Hermitian matrix that has this lower triangle.
pub(crate) fn hermitian<T: Scalar>(lower: MatRef<'_, T>) -> Mat<T> {
    Mat::from_fn(lower.nrows(), lower.ncols(), |i, j| match i.cmp(&j) {
        std::cmp::Ordering::Greater => lower[(i, j)],
        std::cmp::Ordering::Equal => T::from_real(lower[(i, i)].complex().re),
        std::cmp::Ordering::Less => lower[(j, i)].conjugated(),
    })
}

/// Scales a matrix by a power of two so that products of its elements stay in range, and gives the factor that undoes
/// it. `None` if an element is not finite.
pub(crate) fn normalise<T: Scalar>(a: &mut Mat<T>) -> Option<f64> {
    // The bits of magnitudes are ordered as they are, with infinity and NaN last.
    let bits = |x: &T| x.complex().re.abs().to_bits().max(x.complex().im.abs().to_bits());
    let largest = (0..a.ncols()).filter_map(|j| a.col_as_slice(j).iter().map(bits).max()).max();
    let largest = Some(f64::from_bits(largest.unwrap_or(0))).filter(|largest| largest.is_finite())?;
    let exponent = if largest == 0.0 { 0 } else { largest.log2().clamp(-1000.0, 1000.0) as i32 };
    scale(a, 2f64.powi(-exponent));
    Some(2f64.powi(exponent))
}

pub(crate) fn scale<T: Scalar>(a: &mut Mat<T>, factor: f64) {
    for j in 0..a.ncols() {
        a.col_as_slice_mut(j).iter_mut().for_each(|x| *x = T::from_complex(x.complex() * factor));
    }
}
