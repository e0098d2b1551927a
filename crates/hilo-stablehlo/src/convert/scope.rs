//! A computation being built, and the instructions in it that stand for values.

use std::rc::Rc;

use hilo_ir::{ArrayLiteral, ArrayShape, Computation, InstrId, Instruction, Op, Shape};
use rustc_hash::FxHashMap;

use super::{Converter, as_array, check_count};
use crate::bytecode::{AttributeId, Operation, ValueId};
use crate::error::{Result, invalid};
use crate::tiling::Tiling;

/// What a computation has of a value. Either form is made from the other only when it is needed.
#[derive(Clone, Default)]
pub(super) struct Binding {
    pub whole: Option<InstrId>,
    /// This partition's tile.
    pub shard: Option<(InstrId, Rc<Tiling>)>,
}

pub(super) struct Scope {
    pub computation: Computation,
    pub bindings: FxHashMap<ValueId, Binding>,
    /// What new instructions take their metadata from.
    pub origin: Option<Rc<Instruction>>,
}

impl Scope {
    pub fn new(name: &str) -> Self {
        Self { computation: Computation::new(name), bindings: FxHashMap::default(), origin: None }
    }

    pub fn add(&mut self, op: Op, operands: &[InstrId], shape: impl Into<Shape>) -> InstrId {
        let instruction = Instruction::new(op, operands, shape);
        self.computation.push(match &self.origin {
            Some(origin) => instruction.with_origin(origin),
            None => instruction,
        })
    }

    pub fn shape(&self, id: InstrId) -> &Shape {
        self.computation[id].shape()
    }

    pub fn array(&self, id: InstrId) -> Result<ArrayShape> {
        as_array(self.shape(id)).cloned()
    }

    pub fn constant(&mut self, literal: ArrayLiteral) -> InstrId {
        let shape = literal.shape().clone();
        self.add(Op::Constant(literal.into()), &[], shape)
    }

    pub fn reshape(&mut self, id: InstrId, dims: &[usize]) -> Result<InstrId> {
        let shape = self.array(id)?;
        Ok(if shape.dims() == dims {
            id
        } else {
            self.add(Op::Reshape, &[id], Shape::array(shape.element_type(), dims))
        })
    }

    /// `permutation` must be one of the operand's dimensions.
    pub fn transpose(&mut self, id: InstrId, permutation: Vec<usize>) -> Result<InstrId> {
        if permutation.is_sorted() {
            return Ok(id);
        }
        let shape = self.array(id)?;
        let dims: Vec<usize> = permutation.iter().map(|&dim| shape.dims()[dim]).collect();
        Ok(self.add(Op::transpose(permutation), &[id], Shape::array(shape.element_type(), &dims)))
    }

    pub fn tuple(&mut self, elements: &[InstrId]) -> InstrId {
        let shape = Shape::tuple(elements.iter().map(|&element| self.shape(element).clone()));
        self.add(Op::Tuple, elements, shape)
    }

    /// One value as itself, and any other number as a tuple.
    pub fn pack(&mut self, values: &[InstrId]) -> InstrId {
        if let [one] = values { *one } else { self.tuple(values) }
    }

    pub fn element(&mut self, tuple: InstrId, index: usize) -> Result<InstrId> {
        let shape = self.shape(tuple).as_tuple().and_then(|elements| elements.get(index)).cloned();
        let shape = shape.ok_or_else(|| invalid(format_args!("{} has no element {index}", self.shape(tuple))))?;
        Ok(self.add(Op::get_tuple_element(index), &[tuple], shape))
    }

    pub fn bind(&mut self, value: ValueId, id: InstrId) {
        self.bindings.insert(value, Binding { whole: Some(id), shard: None });
    }

    /// Binds values to the first elements of a tuple.
    pub fn bind_elements(&mut self, values: impl IntoIterator<Item = ValueId>, tuple: InstrId) -> Result<()> {
        for (index, value) in values.into_iter().enumerate() {
            let element = self.element(tuple, index)?;
            self.bind(value, element);
        }
        Ok(())
    }

    pub fn finish(mut self, root: InstrId) -> Computation {
        self.computation.set_root(root);
        self.computation
    }
}

impl Converter<'_> {
    /// The instruction for the whole of a value.
    pub(super) fn value(&mut self, scope: &mut Scope, value: ValueId) -> Result<InstrId> {
        let whole = match (scope.bindings.get(&value).cloned().unwrap_or_default(), self.constants.get(&value)) {
            (Binding { whole: Some(whole), .. }, _) => return Ok(whole),
            (Binding { shard: Some((shard, tiling)), .. }, _) => scope.gather(shard, &tiling)?,
            (_, Some(&tensor)) => self.constant(scope, tensor)?,
            _ => return Err(invalid("only loops and conditionals may use values, other than constants, from outside")),
        };
        scope.bindings.entry(value).or_default().whole = Some(whole);
        Ok(whole)
    }

    pub(super) fn values(&mut self, scope: &mut Scope, values: &[ValueId]) -> Result<Vec<InstrId>> {
        values.iter().map(|&value| self.value(scope, value)).collect()
    }

    fn constant(&mut self, scope: &mut Scope, tensor: AttributeId) -> Result<InstrId> {
        if !self.literals.contains_key(&tensor) {
            let dense = self.code.tensor(tensor)?;
            self.literals.insert(tensor, (dense.literal()?, dense.shape().clone()));
        }
        let (literal, shape) = self.literals[&tensor].clone();
        let is_splat = *literal.shape() != shape;
        let constant = scope.constant(literal);
        Ok(if is_splat { scope.add(Op::broadcast(Vec::new()), &[constant], shape) } else { constant })
    }

    /// Makes values other names for existing ones, in whatever form those are.
    pub(super) fn rename(
        &mut self,
        scope: &mut Scope,
        existing: &[ValueId],
        names: impl ExactSizeIterator<Item = ValueId>,
    ) -> Result<()> {
        check_count(names.len(), existing.len(), "values")?;
        for (&value, name) in existing.iter().zip(names) {
            if let Some(hint) = self.hints.get(&value) {
                self.hints.insert(name, hint.clone());
            }
            match (scope.bindings.get(&value), self.constants.get(&value)) {
                (_, Some(&tensor)) => drop(self.constants.insert(name, tensor)),
                (Some(binding), _) => drop(scope.bindings.insert(name, binding.clone())),
                _ => drop(self.value(scope, value)?),
            }
        }
        Ok(())
    }

    pub(super) fn identity(&mut self, scope: &mut Scope, op: &Operation<'_>) -> Result<()> {
        self.rename(scope, &op.operands, op.results.iter().map(|result| result.0))
    }
}
