//! CUDA C to cubins. This needs neither a driver nor a GPU.

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use cudarc::nvrtc::sys::{self, nvrtcResult};

use super::loader::{Library, bind_cudarc};
use crate::GpuError;

pub static LIBRARY: Library = Library {
    name: "NVRTC",
    files: &["libnvrtc.so.13", "libnvrtc.so.12"],
    companion: Some("libnvrtc-builtins.so."),
    symbols: "nvrtcVersion nvrtcCreateProgram nvrtcCompileProgram nvrtcDestroyProgram nvrtcGetCUBINSize nvrtcGetCUBIN
        nvrtcGetProgramLogSize nvrtcGetProgramLog",
    advice: "run `pip install nvidia-cuda-nvrtc` or install a CUDA toolkit, and if need be name its folder in \
        HILO_CUDA_PATH",
    bind: bind_cudarc!(sys),
    loaded: OnceLock::new(),
};

fn check(function: &'static str, status: nvrtcResult) -> Result<(), GpuError> {
    match status {
        nvrtcResult::NVRTC_SUCCESS => Ok(()),
        _ => Err(GpuError::Call { function, message: format!("error {}", status as u32) }),
    }
}

pub fn version() -> Result<String, GpuError> {
    LIBRARY.require()?;
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the out-pointers are valid.
    check("nvrtcVersion", unsafe { sys::nvrtcVersion(&mut major, &mut minor) })?;
    Ok(format!("{major}.{minor}"))
}

struct Program(sys::nvrtcProgram);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}

pub fn compile(source: &str, options: &[String]) -> Result<Vec<u8>, GpuError> {
    LIBRARY.require()?;
    let c_string = |text: &str| CString::new(text).map_err(|_| GpuError::invalid("CUDA C holds a NUL byte".to_owned()));
    let (source, options) = (c_string(source)?, options.iter().map(|it| c_string(it)).collect::<Result<Vec<_>, _>>()?);
    let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let (mut raw, mut size) = (null_mut(), 0);
    // SAFETY: the strings outlive the calls, and each buffer has the size that NVRTC has just asked for.
    unsafe {
        let created = sys::nvrtcCreateProgram(&mut raw, source.as_ptr(), c"kernels.cu".as_ptr(), 0, null(), null());
        check("nvrtcCreateProgram", created)?;
        let program = Program(raw);
        let status = sys::nvrtcCompileProgram(program.0, options.len() as i32, options.as_ptr());
        if status != nvrtcResult::NVRTC_SUCCESS {
            check("nvrtcGetProgramLogSize", sys::nvrtcGetProgramLogSize(program.0, &mut size))?;
            let mut log = vec![0; size + 1];
            check("nvrtcGetProgramLog", sys::nvrtcGetProgramLog(program.0, log.as_mut_ptr()))?;
            let message = format!("error {}\n{}", status as u32, super::text(&log).trim_end());
            return Err(GpuError::Call { function: "nvrtcCompileProgram", message });
        }
        check("nvrtcGetCUBINSize", sys::nvrtcGetCUBINSize(program.0, &mut size))?;
        let mut cubin = vec![0u8; size];
        check("nvrtcGetCUBIN", sys::nvrtcGetCUBIN(program.0, cubin.as_mut_ptr().cast()))?;
        Ok(cubin)
    }
}
