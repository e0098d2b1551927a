//! What the verifier refuses, and what it says.

use expect_test::expect_file;
use hilo_ir::limits::MAX_CALL_DEPTH;
use hilo_ir::{Computation, ComputationId, ElementType, HloModule, InstrId, Instruction, Op, Shape, UnaryOp};

use crate::{assert_same, parse};

/// Computations and values for the lines of `invalid.txt` to use.
const CONTEXT: &str = "
    sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
    less { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = pred[] compare(a, b), direction=LT }
    same { ROOT a = f32[] parameter(0) }
    never { a = f32[] parameter(0)  ROOT b = pred[] constant(false) }
    ENTRY main {
      s = f32[] parameter(0)  v = f32[4] parameter(1)  m = f32[4,6] parameter(2)  image = f32[2,5,4] parameter(3)
      i = s32[] parameter(4)  at = s32[3,1] parameter(5)  p = pred[] parameter(6)  z = c64[4] parameter(7)
      empty = f32[0,6] parameter(8)  pair = (f32[], s32[]) parameter(9)  t = token[] after-all()
      ROOT r = ";

/// Each instruction in the file is followed by its error. `UPDATE_EXPECT=1 cargo test` rewrites the errors.
#[test]
fn invalid_instructions_are_refused_with_their_cause() {
    let mut report = String::new();
    for instruction in include_str!("invalid.txt").lines().filter(|line| !line.starts_with("  ")) {
        let Err(error) = HloModule::from_text(&format!("{CONTEXT}{instruction} }}")) else {
            panic!("accepted {instruction}");
        };
        assert_eq!(error.line(), CONTEXT.lines().count(), "{error}");
        report += &format!("{instruction}\n  {}\n", error.cause());
    }
    expect_file!["invalid.txt"].assert_eq(&report);
}

#[test]
fn an_error_shows_its_line_even_after_reordering() {
    let text = "ENTRY main {\n  ROOT c = f32[3] negate(b)\n  b = f32[3] add(a, a)\n  a = f32[2] parameter(0)\n}";
    assert_eq!(
        HloModule::from_text(text).unwrap_err().to_string(),
        "line 3, column 3: add gives f32[2], but is stated to give f32[3]\n    b = f32[3] add(a, a)\n    ^"
    );
}

#[test]
fn structure_and_configuration_are_checked() {
    let cause = |text: &str| HloModule::from_text(text).unwrap_err().cause().to_owned();
    let header =
        |attribute: &str| cause(&format!("HloModule m, {attribute}\n a = f32[2] parameter(0) b = f32[] constant(1)"));
    assert_eq!(cause("a = f32[] parameter(1)"), "this computation has a parameter 1, but no parameter 0");
    assert_eq!(cause("a = f32[] parameter(0) b = f32[] parameter(0)"), "this computation already has a parameter 0");
    assert_eq!(cause("a = f32[] negate(b) b = f32[] negate(a)"), "this instruction depends on itself");
    assert_eq!(cause("f { a = f32[] call(), to_apply=f }"), "this computation calls itself");
    assert!(header("replica_count=0").ends_with("not on 0 replicas of 1 partitions"));
    assert_eq!(header("buffer_donor={(1, {})}"), "`buffer_donor` names input 1, but there are 1");
    assert!(header("input_output_alias={{}: (0, {})}").ends_with("of another size"));
    assert!(header("input_output_alias={{0}: (0, {})}").contains("names the part [0] of the result"));
}

#[test]
fn modules_made_by_hand_are_checked() {
    let cause = |op: Op, operands: &[usize], root: usize| {
        let (mut module, mut computation) = (HloModule::new("m"), Computation::new("main"));
        let operands = Vec::from_iter(operands.iter().copied().map(InstrId::from_index));
        computation.push(Instruction::new(op, &operands, Shape::scalar(ElementType::F32)));
        computation.set_root(InstrId::from_index(root));
        module.push(computation);
        // None of these may panic on an invalid module.
        let _ = (module.to_string(), module.to_proto(), module.fingerprint(), module.clone().cleanup());
        module.verify().unwrap_err().to_string()
    };
    let call = Op::call(ComputationId::from_index(7));
    assert!(
        cause(Op::Unary(UnaryOp::Abs), &[9], 0).ends_with("`main`: abs uses an instruction that does not precede it")
    );
    assert!(cause(call, &[], 0).ends_with("call calls a computation that does not come before its own"));
    assert_eq!(cause(Op::Parameter(0), &[], 1), "computation `main`: there is no root instruction");
    assert_eq!(HloModule::new("m").verify().unwrap_err().to_string(), "module `m`: there is no entry computation");
}

#[test]
fn calls_may_neither_nest_nor_multiply_without_bound() {
    let tower = |levels: usize, calls: usize| {
        let level = |i| {
            let calls: String = (0..calls).map(|n| format!(" c{n} = f32[] call(), to_apply=f{}", i - 1)).collect();
            format!("f{i} {{{calls} }}\n")
        };
        HloModule::from_text(&format!("f0 {{ a = f32[] constant(0) }}\n{}", String::from_iter((1..levels).map(level))))
    };
    assert!(tower(MAX_CALL_DEPTH, 1).is_ok());
    assert_eq!(tower(MAX_CALL_DEPTH + 1, 1).unwrap_err().cause(), "call nests calls deeper than the limit of 256");
    assert!(tower(40, 2).unwrap_err().cause().contains("once calls are inlined"));
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    // Listed backwards, so that sorting has to walk the whole depth.
    let links: String = (1..50_000).rev().map(|i| format!("v{i} = f32[] negate(v{})\n", i - 1)).collect();
    let mut module = parse(&format!("ROOT {links} v0 = f32[] parameter(0)"));
    module.cleanup();
    assert_eq!(module[module.entry()].len(), 50_000);
}

#[test]
fn mixed_precision_becomes_conversions() {
    let inputs = "x = bf16[4] parameter(0)  y = f32[4] parameter(1)";
    assert_same(
        &format!("{inputs}  z = f16[4] add(x, y)"),
        &format!("{inputs}  a = f32[4] convert(x)  b = f32[4] add(a, y)  z = f16[4] convert(b)"),
    );
    let head = format!(
        "sum {{ a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] add(a, b) }} main {{ {inputs} zero = f32[] constant(0)"
    );
    assert_same(
        &format!("{head}  z = bf16[] reduce(x, zero), dimensions={{0}}, to_apply=sum }}"),
        &format!(
            "{head}  a = f32[4] convert(x)  b = f32[] reduce(a, zero), dimensions={{0}}, to_apply=sum  z = bf16[] convert(b) }}"
        ),
    );
    let error = HloModule::from_text(&format!("{inputs}\n z = f32[4] add(x, y)\n w = f32[5] negate(z)")).unwrap_err();
    assert_eq!((error.line(), error.cause()), (3, "negate gives f32[4], but is stated to give f32[5]"));
}
