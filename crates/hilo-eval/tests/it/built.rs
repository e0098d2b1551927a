//! Modules from `hilo-ir`'s builder give what their Rust code says.

use hilo_eval::Interpreter;
use hilo_ir::ElementType::{F8E4M3Fn, F32, S32, U32};
use hilo_ir::{Builder, Scatter, Shape, Value};

#[track_caller]
fn assert_gives(value: Value<'_>, expected: &str) {
    let module = value.builder().build(value).unwrap();
    assert_eq!(Interpreter::new().evaluate(&module, &[]).unwrap().to_string(), expected, "{module}");
}

fn matrix(b: &Builder) -> Value<'_> {
    b.array(&[2, 3], &[1, 5, 3, 4, 2, 6])
}

#[test]
fn operators() {
    let b = Builder::new("m");
    let x = b.array(&[2], &[-8, 3]);
    assert_gives((10 - x) * 2 / 4 % 5, "s32[2] {4, 3}");
    assert_gives(
        b.tuple(&[x >> 1, x.bitcast_convert(U32) >> 28, !x & 3]),
        "(s32[2] {-4, 1}, u32[2] {15, 0}, s32[2] {3, 0})",
    );
    assert_gives(x.lt(0).select(-x, 7).clamp(0, b.scalar(7)), "s32[2] {7, 7}");
    assert_gives(x.convert(F32).mul_add(0.5, 1).complex(2) * 2, "c64[2] {(-6, 4), (5, 4)}");
}

#[test]
fn broadcasts_and_indexing() {
    let b = Builder::new("m");
    let (x, indices) = (matrix(&b), b.array(&[2], &[2, 0]));
    assert_gives(b.array(&[2, 1], &[1, 2]).broadcast_to(&[1, 2, 2]), "s32[1,2,2] {{{1, 1}, {2, 2}}}");
    assert_gives(x - x.reduce_min(&[1]).broadcast_along(x, &[1]), "s32[2,3] {{0, 4, 2}, {2, 0, 4}}");
    assert_gives(x.take(1, indices), "s32[2,2] {{3, 1}, {6, 4}}");
    assert_gives(b.concatenate(&[x.slice_dim(1, 2..3), x.slice(&[0..2, 0..1])], 1), "s32[2,2] {{3, 1}, {6, 4}}");
    let [zero, one] = [0, 1].map(|index| b.scalar(index));
    assert_gives(
        x.dynamic_update_slice(x.dynamic_slice(&[one, one], &[1, 2]), &[zero, zero]),
        "s32[2,3] {{2, 6, 3}, {4, 2, 6}}",
    );
    let dims = Scatter::default()
        .with_inserted_window_dims([0])
        .with_scatter_dims_to_operand_dims([0])
        .with_index_vector_dim(1);
    assert_gives(b.full(S32, &[3], 10).scatter(indices, indices + 1, dims, |old, new| old - new), "s32[3] {9, 10, 7}");
}

#[test]
fn reductions_and_products() {
    let b = Builder::new("m");
    let x = matrix(&b);
    assert_gives(b.tuple(&[x.product(&[0, 1]), (-x).reduce_max(&[1])]), "(s32[] 720, s32[2] {-1, -2})");
    assert_gives(x.convert(F32).mean(&[0]), "f32[3] {2.5, 3.5, 4.5}");
    assert_gives((-x).convert(F8E4M3Fn).reduce_max(&[0, 1]), "f8e4m3fn[] -1");
    let awkward = [f32::NEG_INFINITY, f32::NEG_INFINITY, f32::NEG_INFINITY, 9.0, f32::NAN, f32::NAN, 1.0, 2.0, 2.0];
    assert_gives(b.array(&[3, 3], &awkward).argmax(1), "s32[3] {0, 1, 1}");
    let [_, order] = b.sort([x, b.iota(S32, &[2, 3], 1)], 1, |[a, _], [b, _]| a.gt(b));
    assert_gives(order, "s32[2,3] {{1, 2, 0}, {2, 0, 1}}");
    assert_gives(x.einsum("ij,k->kji", b.array(&[1], &[2])), "s32[1,3,2] {{{2, 8}, {10, 4}, {6, 12}}}");
    assert_gives(x.einsum("bi,bi->b", x), "s32[2] {35, 56}");
    assert_gives(x.matmul(b.array(&[3], &[1, 0, -1])), "s32[2] {-2, -2}");
}

#[test]
fn closures_capture_through_every_level() {
    let b = Builder::new("m");
    let (x, limit, three) = (matrix(&b), matrix(&b).sum(&[0, 1]), b.scalar(3));
    let (small, step) = (x.reduce_min(&[0, 1]), x.reduce_max(&[0, 1]));
    // The condition and the body capture different values, and the body gives one back untouched.
    let [total, last] = b.while_loop([small, small], |[total, _]| total.lt(limit), |[total, _]| [total + step, limit]);
    assert_gives(b.tuple(&[total, last]), "(s32[] 25, s32[] 21)");
    let [sum] = b.for_loop(4, [b.scalar(0)], |i, [outer]| {
        b.for_loop(2, [outer], |j, [sum]| [sum + b.if_else((i % 2).eq(0), || i * step + j, || x.sum(&[0, 1]))])
    });
    assert_gives(sum, "s32[] 110");
    assert_gives(b.switch(small, 3, |number| step * number + three), "s32[] 9");
    assert_gives(b.map([x], |[element]| element * three), "s32[2,3] {{3, 15, 9}, {12, 6, 18}}");
    let square = b.computation("square", &[Shape::scalar(S32)], |arguments| arguments[0] * arguments[0]);
    assert_gives(b.call(square, &[b.call(square, &[three])]), "s32[] 81");
}
