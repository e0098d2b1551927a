//! Computations called once for each element: reducers, combiners, comparators and `map`'s function.

use hilo_ir::{ArrayShape, BinaryOp, ComputationId, ElementType, HloModule, Literal, Op};

use crate::array::{Elements, array, array_shape, tabulate};
use crate::element::Bits;
use crate::error::Result;
use crate::evaluator::Evaluator;
use crate::scalar::ScalarOp;

/// A computation from scalars to scalars.
///
/// Most are a few element-wise ops, which run on registers with no allocation. Any other is evaluated as usual.
pub(crate) struct Function<'a> {
    id: ComputationId,
    parameter_types: Vec<ElementType>,
    straight_line: Option<StraightLine<'a>>,
    results: Vec<Bits>,
}

/// Element-wise ops on registers, the first of which hold the arguments.
struct StraightLine<'a> {
    registers: Vec<Bits>,
    /// An op, the registers that it reads, and the one that it writes.
    steps: Vec<(ScalarOp<'a>, [usize; 3], usize)>,
    result_registers: Vec<usize>,
}

impl<'a> Function<'a> {
    pub fn new(module: &'a HloModule, id: ComputationId) -> Self {
        let computation = &module[id];
        let type_of = |&parameter| array_shape(computation[parameter].shape()).element_type();
        let parameter_types: Vec<_> = computation.parameters().iter().map(type_of).collect();
        let straight_line = StraightLine::new(module, id, parameter_types.len());
        Self { id, parameter_types, straight_line, results: Vec::new() }
    }

    /// Whether this adds its two floating-point parameters and does nothing else.
    pub fn is_inexact_sum(&self, module: &HloModule) -> bool {
        let computation = &module[self.id];
        let root = &computation[computation.root()];
        let mut operands = root.operands().to_vec();
        operands.sort_unstable_by_key(|&operand| *computation[operand].op() != Op::Parameter(0));
        *root.op() == Op::Binary(BinaryOp::Add)
            && operands == computation.parameters()
            && self.parameter_types[0].real_part().is_float()
    }

    pub fn call(&mut self, evaluator: &mut Evaluator<'a>, arguments: &[Bits]) -> Result<&[Bits]> {
        self.results.clear();
        if let Some(program) = &mut self.straight_line {
            evaluator.spend(&[program.steps.len().max(1)])?;
            if program.run(arguments).is_some() {
                self.results.extend(program.result_registers.iter().map(|&register| program.registers[register]));
                return Ok(&self.results);
            }
        }
        let literal = |(&ty, &bits)| Ok(tabulate(&ArrayShape::new(ty, &[]), &mut |_| bits)?.into());
        let arguments = self.parameter_types.iter().zip(arguments).map(literal).collect::<Result<_>>()?;
        let bits = |value: &Literal| Elements::of(array(value)).get(0);
        match evaluator.call(self.id, arguments)? {
            Literal::Tuple(elements) => self.results.extend(elements.iter().map(bits)),
            single => self.results.push(bits(&single)),
        }
        Ok(&self.results)
    }

    /// Calls a function whose result is a `pred`.
    pub fn holds(&mut self, evaluator: &mut Evaluator<'a>, arguments: &[Bits]) -> Result<bool> {
        Ok(self.call(evaluator, arguments)?[0] != 0)
    }
}

impl<'a> StraightLine<'a> {
    /// Calls are inlined up to this many instructions, since nested calls can multiply without bound.
    const LONGEST: usize = 4096;

    fn new(module: &'a HloModule, id: ComputationId, parameter_count: usize) -> Option<Self> {
        let mut program = Self { registers: vec![0; parameter_count], steps: Vec::new(), result_registers: Vec::new() };
        let arguments: Vec<_> = (0..parameter_count).map(|register| vec![register]).collect();
        program.result_registers = program.inline(module, id, &arguments, &mut { Self::LONGEST })?;
        Some(program)
    }

    /// Appends a computation's steps. Each value, a scalar or a tuple of them, is a list of registers.
    fn inline(
        &mut self,
        module: &'a HloModule,
        id: ComputationId,
        arguments: &[Vec<usize>],
        room: &mut usize,
    ) -> Option<Vec<usize>> {
        let computation = &module[id];
        *room = room.checked_sub(computation.len())?;
        let scalar_type = |id| computation[id].shape().as_array().filter(|s| s.rank() == 0).map(|s| s.element_type());
        let mut values: Vec<Vec<usize>> = Vec::with_capacity(computation.len());
        for (id, instruction) in computation.instructions() {
            let operands = instruction.operands();
            let operand = |i: usize| &values[operands[i].index()];
            let value = match instruction.op() {
                Op::Parameter(number) => arguments[*number].clone(),
                Op::Constant(literal) => {
                    scalar_type(id)?;
                    vec![self.add_register(Elements::of(array(literal)).get(0))]
                }
                Op::Tuple => (0..operands.len())
                    .map(|i| scalar_type(operands[i]).map(|_| operand(i)[0]))
                    .collect::<Option<_>>()?,
                Op::GetTupleElement { index, .. } => vec![operand(0)[*index]],
                Op::Call { computation, .. } | Op::Fusion { computation, .. } => {
                    let arguments: Vec<_> = (0..operands.len()).map(|i| operand(i).clone()).collect();
                    self.inline(module, *computation, &arguments, room)?
                }
                op => {
                    let op = ScalarOp::new(op, scalar_type(*operands.first()?)?, scalar_type(id)?)?;
                    let result = self.add_register(0);
                    self.steps.push((op, [0, 1, 2].map(|i| operand(i.min(operands.len() - 1))[0]), result));
                    vec![result]
                }
            };
            values.push(value);
        }
        Some(values.swap_remove(computation.root().index()))
    }

    fn add_register(&mut self, value: Bits) -> usize {
        self.registers.push(value);
        self.registers.len() - 1
    }

    /// `None` if an op has no meaning for its type; the general evaluation then reports which.
    fn run(&mut self, arguments: &[Bits]) -> Option<()> {
        let registers = self.registers.as_mut_slice();
        registers[..arguments.len()].copy_from_slice(arguments);
        for &(op, [a, b, c], result) in &self.steps {
            registers[result] = op.apply([registers[a], registers[b], registers[c]])?;
        }
        Some(())
    }
}
