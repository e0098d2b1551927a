//! Control flow, options, budgets and errors.

use hilo_eval::internal::evaluate_instruction;
use hilo_eval::{EvalError, Interpreter};
use hilo_ir::Literal;
use hilo_runtime::CustomCallRegistry;

use crate::{evaluate, literal, module};

const LOOP: &str = "
    more { s = (s32[], s32[3], s32[3]) parameter(0)  i = s32[] get-tuple-element(s), index=0
           n = s32[] constant(2)  ROOT r = pred[] compare(i, n), direction=LT }
    step { s = (s32[], s32[3], s32[3]) parameter(0)  i = s32[] get-tuple-element(s), index=0
           x = s32[3] get-tuple-element(s), index=1  u = s32[1] constant({7})
           y = s32[3] dynamic-update-slice(x, u, i)  old = s32[3] get-tuple-element(s), index=1
           one = s32[] constant(1)  j = s32[] add(i, one)  ROOT r = (s32[], s32[3], s32[3]) tuple(j, y, old) }";

#[test]
fn an_update_in_place_leaves_other_readers_alone() {
    let body = "i = s32[] constant(0)  x = s32[3] constant({1, 2, 3})  s = (s32[], s32[3], s32[3]) tuple(i, x, x)
                ROOT w = (s32[], s32[3], s32[3]) while(s), condition=more, body=step";
    let expected = ["s32[] 2", "s32[3] {7, 7, 3}", "s32[3] {7, 2, 3}"].map(literal);
    assert_eq!(evaluate(LOOP, body).unwrap(), Literal::Tuple(expected.to_vec()));
}

#[test]
fn a_branch_index_out_of_range_picks_the_last() {
    let branches = "same { ROOT x = s32[] parameter(0) }  flip { x = s32[] parameter(0)  ROOT y = s32[] negate(x) }";
    for (index, expected) in [(0, "s32[] 5"), (-1, "s32[] -5"), (9, "s32[] -5")] {
        let body = format!(
            "i = s32[] constant({index})  x = s32[] constant(5)
             ROOT r = s32[] conditional(i, x, x), branch_computations={{same, flip}}"
        );
        assert_eq!(evaluate(branches, &body).unwrap(), literal(expected));
    }
}

#[test]
fn a_reducer_may_use_arrays() {
    let reducer = "wide { a = s32[] parameter(0)  b = s32[] parameter(1)  both = s32[2] broadcast(b), dimensions={}
                          ROOT r = s32[] reduce(both, a), dimensions={0}, to_apply=append }";
    let body = "x = s32[2] constant({1, 2})  z = s32[] constant(0)  ROOT r = s32[] reduce(x, z), dimensions={0}, to_apply=wide";
    assert_eq!(evaluate(reducer, body).unwrap(), literal("s32[] 1122"));
}

#[test]
fn rng_follows_the_seed_and_the_distribution() {
    let draw = |distribution: &str, seed| {
        let body = format!(
            "a = f32[] constant(2)  b = f32[] constant(3)  ROOT r = f32[4000] rng(a, b), distribution={distribution}"
        );
        let result = Interpreter::new().with_rng_seed(seed).evaluate(&module("", &body), &[]).unwrap();
        result.as_array().unwrap().as_slice::<f32>().unwrap().to_vec()
    };
    let (uniform, normal) = (draw("rng_uniform", 1), draw("rng_normal", 1));
    assert_eq!(uniform, draw("rng_uniform", 1));
    assert_ne!(uniform, draw("rng_uniform", 2));
    assert!(uniform.iter().all(|x| (2.0..3.0).contains(x)));
    assert!((uniform.iter().sum::<f32>() / 4000.0 - 2.5).abs() < 0.02);
    assert!((normal.iter().map(|x| (x - 2.0).powi(2)).sum::<f32>() / 4000.0 - 9.0).abs() < 0.8);
}

#[test]
fn custom_calls_go_through_the_registry() {
    let body = r#"x = s32[] constant(4)  y = s32[] custom-call(x), custom_call_target="Sharding"
                  ROOT z = (s32[], token[]) custom-call(y), custom_call_target="double""#;
    assert_eq!(evaluate("", body).unwrap_err().to_string(), "unknown custom-call target \"double\"");
    let mut registry = CustomCallRegistry::new();
    registry.register("double", |call| {
        call.result(0)?.as_mut_slice::<i32>()?[0] = 2 * call.argument(0)?.as_slice::<i32>()?[0];
        Ok(())
    });
    let result = Interpreter::new().with_custom_calls(registry).evaluate(&module("", body), &[]);
    assert_eq!(result.unwrap(), Literal::Tuple(vec![literal("s32[] 8"), Literal::Token]));
}

#[test]
fn wrong_arguments_are_named() {
    let module = module("", "ROOT x = f32[2] parameter(0)");
    let message = |arguments: &[Literal]| Interpreter::new().evaluate(&module, arguments).unwrap_err().to_string();
    assert_eq!(message(&[]), "the module takes 1 arguments, but 0 were given");
    assert_eq!(message(&[literal("s32[] 1")]), "parameter 0 is f32[2], but the argument is s32[]");
}

#[test]
fn a_budget_stops_endless_loops_and_huge_arrays() {
    let forever =
        "always { x = s32[] parameter(0)  ROOT t = pred[] constant(true) }  same { ROOT x = s32[] parameter(0) }";
    let endless = module(forever, "x = s32[] constant(0)  ROOT w = s32[] while(x), condition=always, body=same");
    assert!(matches!(
        Interpreter::new().with_step_budget(1000).evaluate(&endless, &[]),
        Err(EvalError::OverBudget { .. })
    ));
    let huge = module("", "ROOT i = s32[100000,100000] iota(), iota_dimension=0");
    let entry = &huge[huge.entry()];
    assert!(matches!(evaluate_instruction(&huge, &entry[entry.root()], &[], 1000), Err(EvalError::OverBudget { .. })));
}
