//! Matrix products.

use hilo_ir::ElementType;
use hilo_runtime::RunError;

use super::{BufferAllocations, BufferSlice, Execution, Thunk, ThunkKind, require, uninitialized};
use crate::cuda::cublaslt::{Arrays, Description, Matmul};
use crate::device::PerDevice;
use crate::{Gpu, GpuError};

/// How a stack of matrices lies in memory. Distances count elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixLayout {
    pub(crate) is_column_major: bool,
    pub(crate) leading: usize,
    pub(crate) batch_stride: usize,
}

impl MatrixLayout {
    /// Row-major matrices with no gaps.
    pub fn row_major(rows: usize, columns: usize) -> Self {
        Self { is_column_major: false, leading: columns, batch_stride: rows.saturating_mul(columns) }
    }

    /// Column-major matrices with no gaps.
    pub fn column_major(rows: usize, columns: usize) -> Self {
        Self { is_column_major: true, leading: rows, ..Self::row_major(rows, columns) }
    }

    /// With this distance between rows, or between the columns of a column-major matrix.
    #[must_use]
    pub fn with_leading(self, leading: usize) -> Self {
        Self { leading, ..self }
    }

    /// With this distance between matrices. With 0, one operand serves the whole batch.
    #[must_use]
    pub fn with_batch_stride(self, batch_stride: usize) -> Self {
        Self { batch_stride, ..self }
    }

    /// The elements from the first to the last, unless the rows overlap.
    fn reach(&self, batch: usize, rows: usize, columns: usize) -> Option<usize> {
        let (inner, outer) = if self.is_column_major { (rows, columns) } else { (columns, rows) };
        let last_line =
            (batch - 1).checked_mul(self.batch_stride)?.checked_add((outer - 1).checked_mul(self.leading)?)?;
        last_line.checked_add(inner).filter(|_| self.leading >= inner)
    }
}

/// A function that cuBLASLt can apply to a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`.
    Relu,
    /// GELU in its tanh form.
    Gelu,
}

/// `out = activation(lhs · rhs + bias)` for each matrix of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GemmConfig {
    pub(crate) operand_type: ElementType,
    pub(crate) result_type: ElementType,
    pub(crate) batch: usize,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) depth: usize,
    pub(crate) lhs: MatrixLayout,
    pub(crate) rhs: MatrixLayout,
    pub(crate) out: MatrixLayout,
    pub(crate) tf32: bool,
    pub(crate) activation: Option<Activation>,
    pub(crate) has_bias: bool,
}

impl GemmConfig {
    /// One exact product of row-major matrices of `f16`, `bf16`, `f32` or `f64`: `rows` by `depth`, times `depth` by
    /// `columns`.
    pub fn new(element_type: ElementType, rows: usize, columns: usize, depth: usize) -> Self {
        Self {
            operand_type: element_type,
            result_type: element_type,
            batch: 1,
            rows,
            columns,
            depth,
            lhs: MatrixLayout::row_major(rows, depth),
            rhs: MatrixLayout::row_major(depth, columns),
            out: MatrixLayout::row_major(rows, columns),
            tf32: false,
            activation: None,
            has_bias: false,
        }
    }

    /// With another type of result: `f32`, for operands of 16 bits.
    #[must_use]
    pub fn with_result_type(self, result_type: ElementType) -> Self {
        Self { result_type, ..self }
    }

    /// With this many products.
    #[must_use]
    pub fn with_batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// With other layouts. The result's must be row-major.
    #[must_use]
    pub fn with_layouts(self, lhs: MatrixLayout, rhs: MatrixLayout, out: MatrixLayout) -> Self {
        Self { lhs, rhs, out, ..self }
    }

    /// Says whether `f32` operands may be rounded to TF32, for the tensor cores.
    #[must_use]
    pub fn with_tf32(self, tf32: bool) -> Self {
        Self { tf32, ..self }
    }

    /// With a function that is applied last.
    #[must_use]
    pub fn with_activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    pub(crate) fn supports(operand_type: ElementType, result_type: ElementType) -> bool {
        use ElementType::*;
        matches!((operand_type, result_type), (F16, F16) | (BF16, BF16) | (F16 | BF16 | F32, F32) | (F64, F64))
    }
}

/// Multiplies matrices on cuBLASLt.
pub struct GemmThunk {
    name: String,
    config: GemmConfig,
    /// The lhs, the rhs and the result.
    arrays: [BufferSlice; 3],
    bias: Option<BufferSlice>,
    workspace: BufferSlice,
    planned: PerDevice<Matmul>,
}

impl GemmThunk {
    /// `arrays` are the lhs, the rhs and the result. The bias has the result's type and an element for each column.
    /// The workspace may be empty; 32 MiB allows every algorithm.
    pub fn new(
        name: impl Into<String>,
        mut config: GemmConfig,
        arrays: [BufferSlice; 3],
        bias: Option<BufferSlice>,
        workspace: BufferSlice,
    ) -> Result<Self, GpuError> {
        let (name, GemmConfig { operand_type, result_type, batch, rows, columns, depth, .. }) =
            (name.into(), config.clone());
        require(GemmConfig::supports(operand_type, result_type), &name, "cuBLASLt has no product of these types")?;
        let is_in_range = |size: &usize| (1..=i32::MAX as usize).contains(size);
        require(
            [batch, rows, columns, depth].iter().all(is_in_range),
            &name,
            "a product's sizes are from 1 to 2^31 - 1",
        )?;
        require(!config.out.is_column_major, &name, "a product's result must be row-major")?;
        let holds = |slice: BufferSlice, element_type: ElementType, reach: Option<usize>| {
            let size = element_type.size();
            slice.offset().is_multiple_of(size) && reach.is_some_and(|reach| reach <= slice.size() / size)
        };
        let fits = holds(arrays[0], operand_type, config.lhs.reach(batch, rows, depth))
            && holds(arrays[1], operand_type, config.rhs.reach(batch, depth, columns))
            && holds(arrays[2], result_type, config.out.reach(batch, rows, columns))
            && bias.is_none_or(|bias| holds(bias, result_type, Some(columns)));
        require(fits, &name, "a matrix does not fit its slice")?;
        config.has_bias = bias.is_some();
        Ok(Self { name, config, arrays, bias, workspace, planned: PerDevice::default() })
    }

    pub(crate) fn describe(&self) -> Result<Description, GpuError> {
        Description::new(&self.config, self.locate(|slice| Ok(slice.offset() as u64))?, self.workspace.size())
    }

    fn locate(&self, find: impl Fn(BufferSlice) -> Result<u64, GpuError>) -> Result<Arrays, GpuError> {
        let ([lhs, rhs, out], bias) = (self.arrays.map(&find), self.bias.map_or(Ok(0), &find)?);
        Ok(Arrays { lhs: lhs?, rhs: rhs?, out: out?, bias, workspace: find(self.workspace)? })
    }
}

impl Thunk for GemmThunk {
    fn kind(&self) -> ThunkKind {
        ThunkKind::Gemm
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn initialize(&self, gpu: &'static Gpu) -> Result<(), RunError> {
        self.planned.get_or_make(gpu, || Matmul::new(gpu.blas()?, &self.config, self.describe()?))?;
        Ok(())
    }

    fn execute(&self, execution: &Execution<'_>, buffers: &BufferAllocations<'_>) -> Result<(), RunError> {
        let stream = execution.stream();
        let matmul = self.planned.get(stream.gpu()).ok_or_else(|| uninitialized(self, stream.gpu()))?;
        Ok(matmul.run(&stream.raw, self.locate(|slice| buffers.address(slice))?)?)
    }

    fn is_capturable(&self) -> bool {
        true
    }
}
