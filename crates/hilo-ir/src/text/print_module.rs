//! Prints modules as text that XLA can read.

use std::fmt::{self, Display, Formatter};

use super::print_attributes::{aliases, write_attributes};
use super::print_literal::Values;
use crate::names::{Names, sanitized};
use crate::{ComputationId, ElementType, HloModule, Instruction, Metadata, Op, Shape};

/// Items with a separator between them.
pub(super) struct Separated<I>(pub &'static str, pub I);

impl<I: Iterator<Item: Display> + Clone> Display for Separated<I> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.1.clone().enumerate().try_for_each(|(i, item)| write!(f, "{}{item}", if i == 0 { "" } else { self.0 }))
    }
}

/// `{0,1,2}`
pub(super) fn indices(indices: &[usize]) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{{{}}}", Separated(",", indices.iter())))
}

/// `%name`
pub(super) fn reference(name: &str) -> impl Display {
    fmt::from_fn(move |f| write!(f, "%{name}"))
}

/// A string in quotes, with C's escapes.
pub(super) fn quoted(bytes: &[u8]) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_str("\"")?;
        bytes.iter().try_for_each(|&byte| match byte {
            b'"' | b'\\' => write!(f, "\\{}", char::from(byte)),
            b' '..=b'~' => write!(f, "{}", char::from(byte)),
            _ => write!(f, "\\{byte:03o}"),
        })?;
        f.write_str("\"")
    })
}

/// A shape with its layouts.
pub(super) struct LaidOut<'a>(pub &'a Shape);

impl Display for LaidOut<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match (self.0, self.0.as_array().and_then(|array| array.layout())) {
            (Shape::Tuple(elements), _) => write!(f, "({})", Separated(", ", elements.iter().map(LaidOut))),
            (shape, Some(layout)) if !layout.minor_to_major.is_empty() => {
                write!(f, "{shape}{}", indices(&layout.minor_to_major))
            }
            (shape, _) => shape.fmt(f),
        }
    }
}

/// Prints XLA's text form, with every constant in full and every name made unique.
impl Display for HloModule {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_header(f, self)?;
        let names = Names::of(self);
        for (id, computation) in self.computations() {
            let entry = if id == self.entry() { "ENTRY " } else { "" };
            writeln!(f, "\n{entry}%{} {{", names.computation(id))?;
            for (instruction_id, instruction) in computation.instructions() {
                let root = if instruction_id == computation.root() { "ROOT " } else { "" };
                write!(f, "  {root}%{} = ", names.instruction(id, instruction_id))?;
                write_instruction(f, self, &names, id, instruction)?;
                writeln!(f)?;
            }
            writeln!(f, "}}")?;
        }
        Ok(())
    }
}

fn write_header(f: &mut Formatter<'_>, module: &HloModule) -> fmt::Result {
    const KEYWORDS: &[&str] = &[
        "HloModule",
        "ENTRY",
        "ROOT",
        "true",
        "false",
        "inf",
        "nan",
        "token",
        "tuple",
        "opaque",
        "maximal",
        "replicated",
        "manual",
        "unknown",
        "unreduced",
        "mesh",
    ];
    let name = sanitized(module.name(), "module");
    let is_reserved = KEYWORDS.contains(&&*name) || ElementType::from_name(&name).is_some();
    write!(f, "HloModule {}{name}", if is_reserved { "%" } else { "" })?;
    let config = module.config();
    if !config.input_output_aliases.is_empty() {
        write!(f, ", input_output_alias={}", aliases(&config.input_output_aliases))?;
    }
    if !config.buffer_donors.is_empty() {
        let donors = config
            .buffer_donors
            .iter()
            .map(|donor| format!("({}, {})", donor.parameter, indices(&donor.parameter_index)));
        write!(f, ", buffer_donor={{{}}}", Separated(", ", donors))?;
    }
    for (key, count) in [("replica_count", config.replica_count), ("num_partitions", config.partition_count)] {
        if count != 1 {
            write!(f, ", {key}={count}")?;
        }
    }
    writeln!(f)
}

fn write_instruction(
    f: &mut Formatter<'_>,
    module: &HloModule,
    names: &Names<'_>,
    computation: ComputationId,
    instruction: &Instruction,
) -> fmt::Result {
    let name = |&id| reference(names.instruction(computation, id));
    write!(f, "{} {}", LaidOut(instruction.shape()), instruction.op().opcode())?;
    match instruction.op() {
        Op::Parameter(number) => write!(f, "({number})")?,
        Op::Constant(literal) => write!(f, "({})", Values(literal))?,
        _ => write!(f, "({})", Separated(", ", instruction.operands().iter().map(name)))?,
    }
    let first_operand = instruction.operands().first().and_then(|id| module[computation].instructions.get(id.index()));
    write_attributes(f, names, instruction, first_operand.map(Instruction::shape))?;
    if !instruction.control_predecessors().is_empty() {
        write!(
            f,
            ", control-predecessors={{{}}}",
            Separated(", ", instruction.control_predecessors().iter().map(name))
        )?;
    }
    instruction.metadata().map_or(Ok(()), |metadata| write_metadata(f, metadata))
}

fn write_metadata(f: &mut Formatter<'_>, metadata: &Metadata) -> fmt::Result {
    let strings =
        [("op_type", &metadata.op_type), ("op_name", &metadata.op_name), ("source_file", &metadata.source_file)];
    let present = strings.iter().filter(|(_, value)| !value.is_empty());
    let mut fields: Vec<_> = present.map(|(key, value)| format!("{key}={}", quoted(value.as_bytes()))).collect();
    fields.extend((metadata.source_line != 0).then(|| format!("source_line={}", metadata.source_line)));
    if fields.is_empty() { Ok(()) } else { write!(f, ", metadata={{{}}}", fields.join(" ")) }
}
