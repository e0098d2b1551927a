//! Tuples, calls, conditionals, side effects, limits and the pipeline.

use std::fmt::Write;
use std::sync::{Arc, Mutex};

use expect_test::expect;

use super::*;
use crate::{Pass, PassError, Pipeline, Simplify};

#[test]
fn the_entry_is_flattened_and_calls_are_inlined() {
    let before = "
        twice { x = f32[2] parameter(0)  ROOT doubled = f32[2] add(x, x) }
        ENTRY main {
          p = (f32[2], (token[], f32[0], f32[2])) parameter(0)
          x = f32[2] get-tuple-element(p), index=0
          rest = (token[], f32[0], f32[2]) get-tuple-element(p), index=1
          a = f32[2] call(x), to_apply=twice
          b = f32[2] fusion(x), kind=kLoop, calls=twice
          c = f32[2] copy(b)
          ROOT out = (f32[2], (token[], f32[0], f32[2]), f32[2]) tuple(a, rest, c)
        }";
    check(
        before,
        expect![[r#"
        ENTRY main {
          p = f32[2] parameter(0)
          out = f32[0] constant({})
          p.1 = f32[0] parameter(1)
          p.2 = f32[2] parameter(2)
          doubled = f32[2] add(p, p)
          ROOT out.1 = (f32[2], f32[0], f32[2], f32[2]) tuple(doubled, out, p.2, doubled)
        }
    "#]],
    );
}

#[test]
fn empty_arrays_vanish() {
    let before = "
        x = f32[3,0] parameter(0)
        y = f32[3,2] parameter(1)
        one = f32[] constant(1)
        sums = f32[3] reduce(x, one), dimensions={1}, to_apply=add
        same = f32[3,2] concatenate(x, y, x), dimensions={1}
        zeros = f32[3,3] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
        ROOT out = (f32[3], f32[3,2], f32[3,3]) tuple(sums, same, zeros)";
    check(
        before,
        expect![[r#"
        ENTRY main {
          x = f32[3,0] parameter(0)
          y = f32[3,2] parameter(1)
          one = f32[] constant(1)
          sums = f32[3] broadcast(one), dimensions={}
          zeros = f32[] constant(0)
          zeros.1 = f32[3,3] broadcast(zeros), dimensions={}
          ROOT out = (f32[3], f32[3,2], f32[3,3]) tuple(sums, y, zeros.1)
        }
    "#]],
    );
}

#[test]
fn a_scalar_conditional_is_selects() {
    let before = "
        minus { x = f32[] parameter(0)  ROOT minus = f32[] negate(x) }
        keep { ROOT x = f32[] parameter(0) }
        ENTRY main {
          i = s32[] parameter(0)
          x = f32[] parameter(1)
          ROOT out = f32[] conditional(i, x, x, x), branch_computations={minus, keep, minus}
        }";
    check(
        before,
        expect![[r#"
        ENTRY main {
          i = s32[] parameter(0)
          x = f32[] parameter(1)
          out = f32[] negate(x)
          out.1 = s32[] constant(1)
          out.2 = pred[] compare(i, out.1), direction=EQ
          out.3 = f32[] select(out.2, x, out)
          out.4 = s32[] constant(0)
          out.5 = pred[] compare(i, out.4), direction=EQ
          out.6 = f32[] select(out.5, out, out.3)
          ROOT out.7 = (f32[]) tuple(out.6)
        }
    "#]],
    );
}

#[test]
fn branches_take_and_give_only_what_is_needed() {
    let before = "
        first {
          p = (f32[4], f32[4]) parameter(0)
          x = f32[4] get-tuple-element(p), index=0
          y = f32[4] get-tuple-element(p), index=1
          minus = f32[4] negate(x)
          ROOT out = (f32[4], f32[4]) tuple(minus, y)
        }
        ENTRY main {
          which = pred[] parameter(0)
          x = f32[4] parameter(1)
          y = f32[4] parameter(2)
          xy = (f32[4], f32[4]) tuple(x, y)
          yx = (f32[4], f32[4]) tuple(y, x)
          both = (f32[4], f32[4]) conditional(which, xy, yx), true_computation=first, false_computation=first
          ROOT out = f32[4] get-tuple-element(both), index=0
        }";
    check(
        before,
        expect![[r#"
        first {
          parameter = (f32[4]) parameter(0)
          both = f32[4] get-tuple-element(parameter), index=0
          minus = f32[4] negate(both)
          ROOT both.1 = (f32[4]) tuple(minus)
        }
        first.1 {
          parameter.1 = (f32[4]) parameter(0)
          both.2 = f32[4] get-tuple-element(parameter.1), index=0
          minus.1 = f32[4] negate(both.2)
          ROOT both.3 = (f32[4]) tuple(minus.1)
        }
        ENTRY main {
          which = pred[] parameter(0)
          x = f32[4] parameter(1)
          y = f32[4] parameter(2)
          both.4 = (f32[4]) tuple(x)
          both.5 = (f32[4]) tuple(y)
          both.6 = (f32[4]) conditional(which, both.4, both.5), true_computation=first, false_computation=first.1
          both.7 = f32[4] get-tuple-element(both.6), index=0
          ROOT out = (f32[4]) tuple(both.7)
        }
    "#]],
    );
}

#[test]
fn a_sort_drops_what_is_neither_compared_nor_used() {
    let before = "
        less {
          a = f32[] parameter(0)  b = f32[] parameter(1)  i = s32[] parameter(2)  j = s32[] parameter(3)
          ROOT lt = pred[] compare(i, j), direction=LT
        }
        ENTRY main {
          x = f32[9] parameter(0)
          keys = s32[9] parameter(1)
          sorted = (f32[9], s32[9]) sort(x, keys), dimensions={0}, to_apply=less
          ROOT out = s32[9] get-tuple-element(sorted), index=1
        }";
    check(
        before,
        expect![[r#"
        less {
          parameter = s32[] parameter(0)
          parameter.1 = s32[] parameter(1)
          ROOT lt = pred[] compare(parameter, parameter.1), direction=LT
        }
        ENTRY main {
          x = f32[9] parameter(0)
          keys = s32[9] parameter(1)
          sorted = s32[9] sort(keys), dimensions={0}, to_apply=less
          ROOT out = (s32[9]) tuple(sorted)
        }
    "#]],
    );
}

#[test]
fn aliases_follow_the_flattening() {
    let module = HloModule::from_text(
        "HloModule m, input_output_alias={ {1,0}: (1, {2}, may-alias) }, buffer_donor={ (1, {1}) }
         ENTRY main {
           x = f32[2] parameter(0)
           p = (token[], f32[3], f32[4]) parameter(1)
           y = f32[4] get-tuple-element(p), index=2
           inner = (f32[4]) tuple(y)
           ROOT out = (f32[2], (f32[4])) tuple(x, inner)
         }",
    );
    let after = simplify(&module.unwrap(), &PassOptions::new()).unwrap();
    let alias = &after.config().input_output_aliases()[0];
    assert_eq!((alias.output_index(), alias.parameter(), alias.parameter_index().len()), (&[1][..], 2, 0));
    assert_eq!(after.config().buffer_donors(), [hilo_ir::BufferDonor::new(1)]);
}

#[test]
fn side_effects_are_kept_apart_and_in_order() {
    let before = parse(
        r#"log { x = f32[] parameter(0)  ROOT y = () custom-call(x), custom_call_target="a", custom_call_has_side_effect=true }
        ENTRY main {
          x = f32[] parameter(0)
          first = () call(x), to_apply=log
          unused = f32[] custom-call(x), custom_call_target="pure"
          start = f32[] all-reduce-start(x), replica_groups={}, to_apply=add
          done = f32[] all-reduce-done(start)
          second = () call(x), to_apply=log
          begin = token[] after-all()
          send = (f32[], u32[], token[]) send(done, begin), channel_id=1
          sent = token[] send-done(send), channel_id=1
          ROOT same = f32[] custom-call(x), custom_call_target="Sharding"
        }"#,
    );
    let after = simplify(&before, &PassOptions::new().with_verify_each(true)).unwrap();
    let names: Vec<_> = after[after.entry()].instructions().map(|(_, instruction)| instruction.name()).collect();
    assert_eq!(names, ["x", "y", "start", "y", "begin", "send", "sent", "same"]);
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let mut text = "x0 = f32[1] parameter(0)".to_owned();
    for i in 1..20_000 {
        write!(text, "\nx{i} = f32[{}] concatenate(x{}, x0), dimensions={{0}}", i + 1, i - 1).unwrap();
    }
    text += "\nROOT first = f32[1] slice(x19999), slice={[0:1]}";
    assert_eq!(count(&simplify(&parse(&text), &PassOptions::new()).unwrap(), "slice"), 1);
}

#[test]
fn inlining_that_explodes_is_an_error() {
    let mut text = "f0 { x = f32[] parameter(0)  ROOT y = f32[] sine(x) }".to_owned();
    for i in 1..=20 {
        let callee = format!("to_apply=f{}", i - 1);
        write!(text, "\nf{i} {{ x = f32[] parameter(0)  y = f32[] call(x), {callee}  z = f32[] call(y), {callee} }}")
            .unwrap();
    }
    text += "\nENTRY main { x = f32[] parameter(0)  ROOT y = f32[] call(x), to_apply=f20 }";
    assert!(matches!(simplify(&parse(&text), &PassOptions::new()), Err(PassError::TooLarge { .. })));
}

#[test]
fn calls_may_nest_as_deep_as_the_limit() {
    let depth = hilo_ir::limits::MAX_CALL_DEPTH - 2;
    let mut text = "f0 { x = f32[2] parameter(0)  ROOT y = f32[2] sine(x) }".to_owned();
    let body = |callee: usize| {
        format!("{{ x = f32[2] parameter(0)  ROOT y = f32[2] while(x), condition=test, body=f{callee} }}")
    };
    text += "\ntest { x = f32[2] parameter(0)  ROOT go = pred[] constant(true) }";
    (1..depth).for_each(|i| write!(text, "\nf{i} {}", body(i - 1)).unwrap());
    write!(text, "\nENTRY main {}", body(depth - 1)).unwrap();
    assert_eq!(count(&simplify(&parse(&text), &PassOptions::new()).unwrap(), "while"), depth);
}

#[test]
fn a_pipeline_reports_changes_and_skips_disabled_passes() {
    struct Refuse;
    impl Pass for Refuse {
        fn name(&self) -> &str {
            "refuse"
        }

        fn run(&self, _: &mut HloModule, _: &PassOptions) -> Result<bool, PassError> {
            Err(PassError::failed(self.name(), "no"))
        }
    }
    let pipeline = Pipeline::new("both").with_pass(Simplify).with_pass(Refuse);
    let mut module = parse("x = f32[] parameter(0)  ROOT y = f32[] copy(x)");
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let options = PassOptions::new().with_disabled("refuse");
    let observed = options.clone().with_observer(move |pass, _| log.lock().unwrap().push(pass.to_owned()));
    assert_eq!(pipeline.run(&mut module, &observed), Ok(true));
    assert_eq!(*seen.lock().unwrap(), ["canonicalise", "simplify"]);
    assert_eq!(pipeline.run(&mut module, &options), Ok(false));
    assert_eq!(pipeline.run(&mut module, &PassOptions::new()), Err(PassError::failed("refuse", "no")));
}
