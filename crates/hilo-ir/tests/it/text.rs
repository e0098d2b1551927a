//! HLO text as people have it, and as Hilo prints it.

use hilo_ir::{HloModule, LoadError, Metadata, Op, load};

use crate::{SAMPLES, assert_same, parse};

const PLAIN: &str = "x = f32[2,3] parameter(0)  c = f32[2,3] constant({{1,2,3},{4,5,6}})  y = f32[2,3] add(x, c)";

fn root_metadata(module: &HloModule) -> &Metadata {
    let entry = &module[module.entry()];
    entry[entry.root()].metadata().unwrap()
}

#[test]
fn printing_loses_nothing() {
    for text in SAMPLES {
        let printed = parse(text).to_string();
        assert_same(&printed, text);
        assert_eq!(parse(&printed).to_string(), printed);
    }
}

#[test]
fn the_form_of_old_versions() {
    let old = r#"HloModule cluster_0__XlaCompiledKernel_true_.12:

ENTRY %cluster_0.12 (arg0.1: f32[2,3]) -> f32[2,3] {
  %arg0.1 = f32[2,3]{1,0} parameter(0), parameter_replication={false}, metadata={op_name="XLA_Args"}
  %constant.2 = f32[2,3]{1,0} constant(f32[2,3] { { 1, 2, 3 }, { 4, 5, 6 } })
  ROOT %add.3 = f32[2,3]{1,0} add(f32[2,3]{1,0} %arg0.1, f32[2,3]{1,0} %constant.2), metadata={op_type="AddV2" op_name="add" source_file="a.py" source_line=3}
}"#;
    assert_same(old, PLAIN);
    assert_eq!(root_metadata(&parse(old)).op_type(), "AddV2");
}

#[test]
fn the_form_of_new_versions() {
    let new = r#"HloModule jit_f, is_scheduled=true, entry_computation_layout={(f32[2,3]{1,0:T(2,128)})->f32[2,3]{1,0}}, allow_spmd_sharding_propagation_to_output={true}, frontend_attributes={xla.sdy.meshes={mesh = #sdy.mesh<["x"=2]>}}

FileNames
1 "other.py"
2 "model.py"

FunctionNames
1 "<module>"

FileLocations
1 {file_name_id=2 function_name_id=1 line=12 end_line=12 column=4 end_column=9}

StackFrames
1 {file_location_id=1 parent_frame_id=1}

ENTRY main.1 {
  x.1 = f32[2,3]{1,0:T(2,128)S(1)} parameter(0), sharding={devices=[2,1]<=[2]}, frontend_attributes={a="{b}"}
  c.1 = f32[2,3]{1,0} constant({ /*i0=0*/ { 1, 2, 3 }, /*i0=1*/ { 4, 5, 6 } })
  ROOT add.1 = f32[2,3]{1,0} add(x.1, /*index=1*/c.1), metadata={op_name="jit(f)/add" stack_frame_id=1}, backend_config={"queue":"0","wait":[]}
}, execution_thread="main""#;
    assert_same(new, PLAIN);
    let module = parse(new);
    assert_eq!((root_metadata(&module).source_file(), root_metadata(&module).source_line()), ("model.py", 12));
}

#[test]
fn encodings_line_ends_and_comments() {
    let text =
        format!("\u{feff}// é\r\nHloModule m /* ROOT */\r\nENTRY e {{\r\n{}\r\n}} // end", PLAIN.replace("  ", "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
    let latin1 = [b"\n// \xe9\n", PLAIN.as_bytes()].concat();
    for file in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin1] {
        assert_eq!(load(&file, None).unwrap().module().fingerprint(), parse(PLAIN).fingerprint());
    }
}

#[test]
fn both_spellings_of_a_total_order() {
    let compare =
        |ty: &str, order: &str| format!("x = {ty}[] parameter(0)  y = pred[] compare(x, x), direction=LT{order}");
    assert_same(&compare("f32", ", order=TOTAL"), &compare("f32", ", type=TOTALORDER"));
    assert_same(&compare("f32", ", type=FLOAT"), &compare("f32", ""));
    assert_same(&compare("s32", ", order=TOTAL"), &compare("s32", ""));
    assert_ne!(parse(&compare("f32", ", order=TOTAL")).fingerprint(), parse(&compare("f32", "")).fingerprint());
}

#[test]
fn every_spelling_of_replica_groups() {
    let gather = |groups: &str| {
        format!("x = f32[1] parameter(0)  y = f32[2] all-gather(x), dimensions={{0}}, replica_groups={groups}")
    };
    assert_same(&gather("[2,2]<=[4]"), &gather("{{0,1},{2,3}}"));
    assert_same(&gather("[2,2]<=[2,2]T(1,0)"), &gather("{{0,2},{1,3}}"));
    assert_same(&gather("mesh['a'=2,'b'=2] {'a'}"), &gather("{{0,2},{1,3}}"));
    assert_same(&gather("mesh['a'=4], device_ids=(3,2,1,0) {'a':(2)2}"), &gather("{{3,2},{1,0}}"));
}

#[test]
fn asynchronous_shorthands() {
    let module = parse(
        "x = f32[2] parameter(0)
         a = ((f32[2]), f32[1]) slice-start(x), slice={[0:1]}
         b = f32[1] slice-done(a)
         c = (f32[1], f32[1], u32[]) copy-start(b)
         d = f32[1] copy-done(c)",
    );
    let opcodes = Vec::from_iter(module[module.entry()].instructions().map(|(_, one)| one.op().opcode()));
    assert_eq!(opcodes, ["parameter", "async-start", "async-done", "call", "get-tuple-element"]);
    assert_eq!(HloModule::from_proto(&module.to_proto()).unwrap().fingerprint(), module.fingerprint());
}

#[test]
fn constants_keep_their_bits() {
    let module = parse("c = f32[5] constant({-0.0, 1e-45, nan(0x1), -inf, 0.1})");
    for module in [&module, &parse(&module.to_string())] {
        let Op::Constant(value) = module[module.entry()][module[module.entry()].root()].op() else {
            panic!("{module}")
        };
        let bits = Vec::from_iter(value.as_array().unwrap().as_slice::<f32>().unwrap().iter().map(|x| x.to_bits()));
        assert_eq!(bits, [0x8000_0000, 1, 0x7f80_0001, 0xff80_0000, 0.1f32.to_bits()]);
    }
}

#[test]
fn syntax_errors_name_the_place_and_the_cause() {
    for (text, column, cause) in [
        ("y = f32[9] constant({...})", 21, "--xla_dump_large_constants=true"),
        ("y = f32[2] constant({1, 2, 3})", 21, "has size 2, but this list has more"),
        ("y = s8[] constant(128)", 19, "128 is out of range for s8"),
        ("y = f32[] frobnicate(x)", 11, "unknown or unsupported opcode `frobnicate`"),
        ("y = f33[] negate(x)", 5, "element type `f33`"),
        ("y = f32[] negate(w)", 18, "no instruction of this computation is named `w`"),
        ("y = f32[] negate(x), colour=red", 22, "attribute `colour` of negate"),
        ("y = f32[] call(x), to_apply=f", 29, "no computation is named `f`"),
        ("y = pred[] compare(x, x)", 12, "needs the attribute `direction`"),
        ("y = f32[] negate(x", 19, "found the end of the text"),
    ] {
        let error = HloModule::from_text(&format!("x = f32[] parameter(0)\n{text}")).unwrap_err();
        assert!((error.line(), error.column()) == (2, column) && error.cause().contains(cause), "{error}");
    }
    assert!(HloModule::from_text(&format!("x = {}", "(".repeat(100_000))).unwrap_err().cause().contains("nest deeper"));
}

#[test]
fn stablehlo_is_recognised() {
    for file in [&b"module @jit_f {}"[..], b"ML\xefR\x0d"] {
        assert!(matches!(load(file, None), Err(LoadError::Mlir { .. })));
    }
}
