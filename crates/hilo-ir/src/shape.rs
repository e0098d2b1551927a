//! Array and tuple shapes.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::ElementType;

/// The order in which a module says an array's dimensions lie in memory.
///
/// Hilo's own buffers and literals are always row-major; a layout only gives `bitcast` its meaning.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    pub(crate) minor_to_major: Vec<usize>,
}

impl Layout {
    /// A layout with these dimensions, from the fastest varying to the slowest.
    pub fn new(minor_to_major: &[usize]) -> Self {
        Self { minor_to_major: minor_to_major.to_vec() }
    }

    /// The dimensions, from the fastest varying to the slowest.
    pub fn minor_to_major(&self) -> &[usize] {
        &self.minor_to_major
    }
}

/// An element type and dimensions. Equality and hashing ignore the layout.
#[derive(Clone, Debug)]
pub struct ArrayShape {
    element_type: ElementType,
    dims: SmallVec<[usize; 4]>,
    layout: Option<Arc<Layout>>,
}

impl ArrayShape {
    /// A shape with no layout.
    pub fn new(element_type: ElementType, dims: &[usize]) -> Self {
        Self { element_type, dims: SmallVec::from_slice(dims), layout: None }
    }

    /// This shape with another layout, or none.
    pub fn with_layout(mut self, layout: Option<Layout>) -> Self {
        self.layout = layout.map(Arc::new);
        self
    }

    /// This shape with a layout that other shapes share.
    pub(crate) fn with_shared_layout(mut self, layout: Arc<Layout>) -> Self {
        self.layout = Some(layout);
        self
    }

    /// The same dimensions with another element type, and no layout.
    pub fn with_element_type(&self, element_type: ElementType) -> Self {
        Self::new(element_type, &self.dims)
    }

    /// The same element type and dimensions, and no layout.
    pub(crate) fn without_layout(&self) -> Self {
        self.with_element_type(self.element_type)
    }

    /// The type of the elements.
    pub fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// The size of each dimension.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The layout, if the module named one.
    pub fn layout(&self) -> Option<&Layout> {
        self.layout.as_deref()
    }

    /// The layout's order of dimensions, which without a layout is row-major.
    pub(crate) fn minor_to_major(&self) -> Vec<usize> {
        self.layout().map_or_else(|| (0..self.rank()).rev().collect(), |layout| layout.minor_to_major.clone())
    }

    /// The number of elements, saturating at `usize::MAX`.
    pub fn element_count(&self) -> usize {
        self.dims.iter().fold(1, |count, &dim| count.saturating_mul(dim))
    }

    /// The bytes that the array takes, saturating at `usize::MAX`.
    pub fn byte_size(&self) -> usize {
        self.element_count().saturating_mul(self.element_type.size())
    }
}

impl PartialEq for ArrayShape {
    fn eq(&self, other: &Self) -> bool {
        self.element_type == other.element_type && self.dims == other.dims
    }
}

impl Eq for ArrayShape {}

impl Hash for ArrayShape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.element_type.hash(state);
        self.dims.hash(state);
    }
}

/// Prints as `f32[2,3]`, without the layout.
impl fmt::Display for ArrayShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[", self.element_type)?;
        for (i, dim) in self.dims.iter().enumerate() {
            write!(f, "{}{dim}", if i == 0 { "" } else { "," })?;
        }
        f.write_str("]")
    }
}

/// The type of a value. Equality and hashing ignore layouts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shape {
    /// A dense array.
    Array(ArrayShape),
    /// A tuple of values.
    Tuple(Arc<[Shape]>),
    /// A token, which orders side effects and holds no data.
    Token,
}

impl Shape {
    /// An array shape with no layout.
    pub fn array(element_type: ElementType, dims: &[usize]) -> Self {
        Self::Array(ArrayShape::new(element_type, dims))
    }

    /// An array shape of rank 0.
    pub fn scalar(element_type: ElementType) -> Self {
        Self::array(element_type, &[])
    }

    /// A tuple of these shapes.
    pub fn tuple(elements: impl IntoIterator<Item = Shape>) -> Self {
        Self::Tuple(elements.into_iter().collect())
    }

    /// The array shape, if this is one.
    pub fn as_array(&self) -> Option<&ArrayShape> {
        match self {
            Self::Array(array) => Some(array),
            _ => None,
        }
    }

    /// The elements, if this is a tuple.
    pub fn as_tuple(&self) -> Option<&[Shape]> {
        match self {
            Self::Tuple(elements) => Some(elements),
            _ => None,
        }
    }

    /// The same shape with no layout anywhere in it.
    pub(crate) fn without_layouts(&self) -> Self {
        match self {
            Self::Array(array) => array.without_layout().into(),
            Self::Tuple(elements) => Self::tuple(elements.iter().map(Self::without_layouts)),
            Self::Token => Self::Token,
        }
    }

    /// The arrays and tokens in this shape, depth first.
    pub fn leaves(&self) -> Vec<&Shape> {
        let (mut leaves, mut pending) = (Vec::new(), vec![self]);
        while let Some(shape) = pending.pop() {
            match shape {
                Self::Tuple(elements) => pending.extend(elements.iter().rev()),
                leaf => leaves.push(leaf),
            }
        }
        leaves
    }
}

impl From<ArrayShape> for Shape {
    fn from(array: ArrayShape) -> Self {
        Self::Array(array)
    }
}

/// Prints as in HLO text, without layouts.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Array(array) => array.fmt(f),
            Self::Token => f.write_str("token[]"),
            Self::Tuple(elements) => {
                f.write_str("(")?;
                for (i, element) in elements.iter().enumerate() {
                    write!(f, "{}{element}", if i == 0 { "" } else { ", " })?;
                }
                f.write_str(")")
            }
        }
    }
}
