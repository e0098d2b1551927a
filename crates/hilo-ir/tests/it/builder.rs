//! What the builder makes, and how it reports mistakes. `hilo-eval`'s tests run what it makes.

use hilo_ir::ElementType::{F32, F64, S32, U8, U32, U64};
use hilo_ir::{
    BatchNorm, Builder, Channel, FftKind, HloModule, Op, PadDim, RngAlgorithm, RngDistribution, Shape, TriangularSolve,
    Value, WindowDim,
};

use crate::assert_same;

#[test]
fn scalars_and_numbers_are_broadcast() {
    let b = Builder::new("m");
    let (x, scale) = (b.parameter("x", F64, &[3]), b.parameter("scale", F64, &[]));
    let _unused = x.tanh();
    let module = b.build((1 - x * scale).named("y")).unwrap();
    assert_same(
        &module.to_string(),
        "x = f64[3] parameter(0)  s = f64[] parameter(1)  t = f64[3] broadcast(s), dimensions={}  p = f64[3] multiply(x, t)
         c = f64[] constant(1)  d = f64[3] broadcast(c), dimensions={}  y = f64[3] subtract(d, p)",
    );
    let entry = &module[module.entry()];
    assert_eq!((entry.len(), entry[entry.root()].name()), (7, "y"));
    assert_eq!(entry[entry.root()].metadata().unwrap().source_file(), file!());
}

#[test]
fn shapes_are_inferred() {
    let b = Builder::new("m");
    b.set_device_counts(4, 1);
    let (x, image) = (b.parameter("x", F32, &[4, 6]), b.parameter("image", F32, &[2, 3, 8, 8]));
    let (row, square, token) = (x.sum(&[1]), x.einsum("ik,jk->ij", x), b.after_all(&[]));
    let (norm, pool) = (BatchNorm::new(1e-5, 0), [WindowDim::new(2).with_stride(2); 2]);
    let pooled = x.reduce_window(&pool, f32::MIN, Value::max);
    let solve = TriangularSolve::default().with_left_side(true);
    let cases = [
        (image.conv(b.full(F32, &[5, 3, 3, 3], 1), "bf01_oi01->b01f", &[2, 1], &[(1, 1), (0, 0)]), "f32[2,4,6,5]"),
        (image.matmul(image), "f32[2,3,8,8]"),
        (image.take(1, b.iota(S32, &[5, 7], 0)), "f32[2,5,7,8,8]"),
        (pooled, "f32[2,3]"),
        (x.select_and_scatter(&pool, pooled, 0, Value::ge, |a, b| a + b), "f32[4,6]"),
        (x.pad(0, &[PadDim { low: 1, high: -2, interior: 1 }, PadDim::default()]), "f32[6,6]"),
        (x.bitcast_convert(U8), "u8[4,6,4]"),
        (x.reduce_precision(5, 10).fft(FftKind::Rfft, &[6]).abs(), "f32[4,4]"),
        (square.cholesky(true).triangular_solve(x, solve), "f32[4,6]"),
        (x.batch_norm_inference(row, row, row, row, norm), "f32[4,6]"),
        (x.batch_norm_training(row, row, norm)[1], "f32[4]"),
        (x.batch_norm_grad(row, row, row, x, norm)[2], "f32[4]"),
        (x.top_k(2)[1], "s32[4,2]"),
        (b.rng(RngDistribution::Normal, b.scalar(0f32), b.scalar(1f32), &[3]), "f32[3]"),
        (b.full(U64, &[2], 7).rng_bit_generator(RngAlgorithm::Philox, U32, &[5])[1], "u32[5]"),
        (b.custom_call("f", &[x.optimization_barrier()], Shape::scalar(S32)), "s32[]"),
        (b.apply(Op::get_dimension_size(1), &[x]), "s32[]"),
        (x.all_reduce(&[], |a, b| a + b).all_gather(&[], 0), "f32[16,6]"),
        (x.reduce_scatter(&[&[0, 1], &[2, 3]], 1, Value::max), "f32[4,3]"),
        (x.all_to_all(&[], 0).collective_permute(&[(0, 1)]).collective_broadcast(&[]), "f32[4,6]"),
        (b.recv(Shape::array(U8, &[2]), x.send(token, Channel::new(1)), Channel::new(2))[0], "u8[2]"),
        (b.infeed(x.shape(), x.outfeed(token))[0].after(token), "f32[4,6]"),
        (b.replica_id() + b.partition_id(), "u32[]"),
    ];
    let module = b.build(b.tuple(&cases.map(|(value, _)| value))).unwrap();
    for (value, shape) in cases {
        assert_eq!(value.shape(), shape.parse().unwrap());
    }
    assert_eq!(HloModule::from_proto(&module.to_proto()).unwrap().fingerprint(), module.fingerprint());
}

#[test]
fn a_donated_tuple_gives_each_of_its_arrays() {
    let b = Builder::new("m");
    let state = b.parameter_with_shape("state", "(f32[2], (s32[]))".parse::<Shape>().unwrap());
    b.donate(state);
    assert_eq!(
        b.build(state).unwrap().config().buffer_donors(),
        [&[0][..], &[1, 0]].map(|path| hilo_ir::BufferDonor::new(0).with_parameter_index(path))
    );
}

/// Asserts that `make`, given an `f32[4,6]`, makes a mistake on the line of this call.
#[track_caller]
fn assert_mistake(cause: &str, make: impl for<'b> FnOnce(&'b Builder, Value<'b>) -> Value<'b>) {
    let b = Builder::new("m");
    let wrong = make(&b, b.parameter("x", F32, &[4, 6]));
    // Whatever follows a mistake neither panics nor hides it.
    let [later] = b.for_loop(2, [wrong.sum(&[9]).argmax(0)], |_, [v]| [b.if_else(v, || v.take(3, v), || v.matmul(v))]);
    let (error, here) = (b.build(later).unwrap_err(), std::panic::Location::caller());
    assert!(error.cause().contains(cause), "{error}");
    assert_eq!((error.location().file(), error.location().line()), (here.file(), here.line()), "{error}");
}

#[test]
fn mistakes_point_at_the_callers_line() {
    assert_mistake("found f32[4,6] and f32[6]", |_, x| x + x.sum(&[0]));
    assert_mistake("xor needs integers", |_, x| 1 ^ x);
    assert_mistake("s32 cannot hold 0.5", |_, x| x.convert(S32) * 0.5);
    assert_mistake("u8 cannot hold 256", |b, _| b.full(U8, &[], 256));
    assert_mistake("takes 12 bytes, but 4 were given", |b, _| b.array(&[3], &[1]));
    assert_mistake("cannot be broadcast to [4, 7]", |_, x| x.broadcast_to(&[4, 7]));
    assert_mistake("out of range for rank 2", |_, x| x.mean(&[2]));
    assert_mistake("has no dimension 2", |_, x| x.slice_dim(2, 0..1));
    assert_mistake("names dimension 2", |_, x| x.argmax(2));
    assert_mistake("contracting dimensions", |_, x| x.matmul(x));
    assert_mistake("needs `k` in at least two terms", |_, x| x.einsum("ij,ik->ij", x));
    assert_mistake("in the labels `bf_io`", |_, x| x.conv(x, "bf_io", &[], &[]));
    assert_mistake("-> f32[], found", |_, x| x.reduce(&[0], 0, Value::lt));
    assert_mistake("no other value", |_, x| x.reduce(&[0], 0, |a, _| a + x));
    assert_mistake("but its body gives f32[]", |b, x| b.for_loop(3, [x], |_, [y]| [y.sum(&[0, 1])])[0]);
    assert_mistake("gives pred[]", |b, x| b.while_loop([x], |[y]| y, |s| s)[0]);
    assert_mistake("same shape", |b, x| b.if_else(b.scalar(true), || x, || x.sum(&[0])));
    assert_mistake("element 1", |b, x| b.tuple(&[x]).element(1));
    assert_mistake("only a parameter", |b, x| (b.donate(-x), x).1);
}

#[test]
fn values_stay_in_their_builder_and_their_closure() {
    let (b, other) = (Builder::new("m"), Builder::new("other"));
    assert_eq!(b.build(other.scalar(1)).unwrap_err().cause(), "this value belongs to another builder");
    let mut escaped = b.scalar(0);
    let _ = b.for_loop(1, [], |step, []| {
        escaped = step;
        []
    });
    assert_eq!(b.build(escaped).unwrap_err().cause(), "this value was made inside a closure that has ended");
}
