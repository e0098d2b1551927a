//! `hilo run` and `hilo bench`: the command-line contract.

use hilo_cli::internal::npz::Archive;
use hilo_ir::{ArrayShape, ElementType};

use crate::{CLASSIFIER, Folder, assert_has};

const DOUBLE: &str = "HloModule double
ENTRY main {
  weights = s16[2,3] parameter(0)
  sum = s16[2,3] add(weights, weights)
  ROOT both = (s16[2,3], s16[2,3]) tuple(sum, weights)
}";

/// An archive as NumPy's `savez` lays it out. Each array is its dtype, whether it is in Fortran order, its shape and its
/// bytes.
fn npz(arrays: &[(&str, bool, &str, &[u8])]) -> Vec<u8> {
    let (mut members, mut directory) = (Vec::new(), Vec::new());
    for (number, (dtype, is_fortran, shape, data)) in arrays.iter().enumerate() {
        let order = if *is_fortran { "True" } else { "False" };
        let header = format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
        let npy = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat();
        let name = format!("arg{number}.npy");
        let fields = [crc32fast::hash(&npy), npy.len() as u32, npy.len() as u32, name.len() as u32];
        let description = [&[20, 0, 0, 0, 0, 0, 0, 0, 0, 0][..], &fields.map(u32::to_le_bytes).concat()].concat();
        let offset = (members.len() as u32).to_le_bytes();
        directory.extend([b"PK\x01\x02\x14\x00", &description[..], &[0; 10], &offset, name.as_bytes()].concat());
        members.extend([b"PK\x03\x04", &description[..], name.as_bytes(), &npy].concat());
    }
    let (count, place) = (arrays.len() as u8, [directory.len(), members.len()].map(|n| (n as u32).to_le_bytes()));
    [&members[..], &directory, b"PK\x05\x06\0\0\0\0", &[count, 0, count, 0], &place.concat(), &[0, 0]].concat()
}

#[test]
fn arrays_are_read_in_any_order_of_elements_and_of_bytes() {
    let folder = Folder::with_module(DOUBLE);
    for (dtype, is_fortran) in [("<i2", false), ("<i2", true), (">i2", false), (">i2", true)] {
        let values: [i16; 6] = if is_fortran { [1, 4, 2, 5, 3, 600] } else { [1, 2, 3, 4, 5, 600] };
        let bytes = values.map(if dtype == "<i2" { i16::to_le_bytes } else { i16::to_be_bytes }).concat();
        folder.write("in.npz", npz(&[(dtype, is_fortran, "(2, 3)", &bytes)]));
        for backend in ["cpu", "interpreter"] {
            assert_eq!(folder.prints(&format!("run m.hlo --inputs in.npz --output out.npz --backend {backend}")), "");
            let file = folder.read("out.npz");
            let (archive, shape) = (Archive::parse(&file).unwrap(), ArrayShape::new(ElementType::S16, &[2, 3]));
            assert!(archive.names().eq(["out0", "out1"]));
            assert_eq!(archive.read("out0", &shape).unwrap().as_slice::<i16>().unwrap(), [2, 4, 6, 8, 10, 1200]);
        }
    }
}

#[test]
fn a_mismatch_names_the_parameter_and_both_sides() {
    let folder = Folder::with_module(DOUBLE);
    let error = |arrays: &[_]| {
        folder.write("in.npz", npz(arrays));
        folder.fails("run m.hlo --inputs in.npz")
    };
    let (right, parameter) = (("<i2", false, "(2, 3)", &[0; 12][..]), "parameter 0 (weights) is s16[2,3]");
    assert_has(&error(&[("<i2", false, "(3, 2)", &[0; 12])]), &["in.npz", parameter, "arg0 is s16[3,2]"]);
    assert_has(&error(&[("<f4", false, "(2, 3)", &[0; 24])]), &[parameter, "arg0 is f32[2,3]"]);
    assert_has(&error(&[]), &[parameter, "there is no arg0"]);
    assert_has(&error(&[right, right]), &["takes 1 arrays, but the file holds 2"]);
}

#[test]
fn bad_input_exits_with_1_and_bad_usage_with_2() {
    let folder = Folder::with_module(DOUBLE);
    assert_has(&folder.fails("run absent.hlo"), &["cannot read absent.hlo"]);
    assert_has(&folder.fails("run m.hlo --inputs m.hlo"), &["not a valid .npz file"]);
    assert_has(&folder.fails("run m.hlo --output absent/out.npz"), &["cannot write absent/out.npz"]);
    for (right, wrong, cause) in [("add(", "addd(", "addd"), ("sum = s16[2,3]", "sum = s16[3,3]", "s16[3,3]")] {
        folder.write("bad.hlo", DOUBLE.replace(right, wrong));
        assert_has(&folder.fails("run bad.hlo"), &["bad.hlo", "line 4", cause]);
    }
    for usage in ["", "run", "fly m.hlo", "run m.hlo --threads 0", "run m.hlo --backend tpu", "run m.hlo --rtol 1"] {
        folder.exits(2, usage);
    }
    assert_has(&folder.exits(2, "run m.hlo --disable-pass nonsense").1, &["constant-folding"]);
}

#[test]
fn a_failed_run_leaves_the_output_file_untouched() {
    // It compiles, and its handler then refuses integers.
    let module = DOUBLE.replace("add(weights, weights)", "custom-call(weights), custom_call_target=\"cpu_lgamma_ffi\"");
    let folder = Folder::with_module(&module);
    folder.write("out.npz", "old");
    for command in ["run", "bench"] {
        assert_has(&folder.fails(&format!("{command} m.hlo --output out.npz")), &["cpu_lgamma_ffi", "failed"]);
    }
    assert_eq!(folder.text("out.npz"), "old");
    assert_eq!(folder.list(""), ["m.hlo", "out.npz"]);
}

#[test]
fn random_inputs_follow_the_seed_and_not_the_threads() {
    let folder = Folder::with_module(CLASSIFIER);
    let summary = folder.prints("run m.hlo");
    assert_has(&summary, &["out0: f32[64,10]", "mean 1.00000e-1"]);
    assert_eq!(summary, folder.prints("run m.hlo --threads 1"));
    assert_eq!(summary, folder.prints("run m.hlo --threads 7"));
    assert_ne!(summary, folder.prints("run m.hlo --seed 1"));
}

#[test]
fn bench_prints_the_contract_s_json() {
    let printed = Folder::with_module(CLASSIFIER).prints("bench m.hlo --runs 3 --json");
    let times: serde_json::Value = serde_json::from_str(&printed).unwrap();
    let runs = times["run_s"].as_array().unwrap();
    assert!(runs.iter().chain([&times["compile_s"], &times["first_run_s"]]).all(|time| time.as_f64().unwrap() > 0.0));
    assert!(runs.len() == 3 && times["temp_bytes"].as_u64().unwrap() > 0);
}
