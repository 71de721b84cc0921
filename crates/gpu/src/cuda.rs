//! A known load for `gpuacct selftest`, through the driver's own `libcuda.so.1`. No toolkit is
//! needed, since the driver compiles the kernel from PTX.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use libloading::Library;

use crate::Error;

type Handle = *mut c_void;

/// Spins until the GPU's nanosecond clock has advanced by its argument.
const SPIN_PTX: &CStr = c"
.version 6.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u64 nanoseconds)
{
    .reg .pred %early;
    .reg .u64 %length, %end, %now;
    ld.param.u64 %length, [nanoseconds];
    mov.u64 %now, %globaltimer;
    add.u64 %end, %now, %length;
again:
    mov.u64 %now, %globaltimer;
    setp.lt.u64 %early, %now, %end;
    @%early bra again;
    ret;
}
";

/// Calls a function of libcuda by name, with each argument's C type.
macro_rules! call {
    ($library:expr, $name:literal $(, $argument:expr => $type:ty)*) => {
        // SAFETY: each use gives the signature of cuda.h, and pointers that outlive the call.
        check($library, $name, unsafe {
            $library.get::<unsafe extern "C" fn($($type),*) -> c_int>($name.as_bytes())
                .map(|function| function($($argument),*))
        })
    };
}

/// A context on the first device that `CUDA_VISIBLE_DEVICES` names. It lasts until the process ends.
pub struct Load {
    library: &'static Library,
    spin: Handle,
}

impl Load {
    pub fn open() -> Result<Self, Error> {
        // SAFETY: this is NVIDIA's library, found by the system's loader.
        let library = unsafe { Library::new("libcuda.so.1") };
        let library = library.map_err(|error| Error::NoDriver(error.to_string()))?;
        // The library is never unloaded, because that would crash its own threads.
        let library = &*Box::leak(Box::new(library));
        let (mut device, mut context, mut module, mut spin) =
            (0, null_mut(), null_mut(), null_mut());
        call!(library, "cuInit", 0 => c_uint)?;
        call!(library, "cuDeviceGet", &mut device => *mut c_int, 0 => c_int)?;
        call!(library, "cuDevicePrimaryCtxRetain", &mut context => *mut Handle, device => c_int)?;
        call!(library, "cuCtxSetCurrent", context => Handle)?;
        call!(library, "cuModuleLoadData", &mut module => *mut Handle, SPIN_PTX.as_ptr() => *const c_char)?;
        call!(library, "cuModuleGetFunction",
            &mut spin => *mut Handle, module => Handle, c"spin".as_ptr() => *const c_char)?;
        Ok(Self { library, spin })
    }

    pub fn allocate(&self, bytes: usize) -> Result<(), Error> {
        call!(self.library, "cuMemAlloc_v2", &mut 0 => *mut u64, bytes => usize)
    }

    /// Keeps the GPU busy, and returns for how long by the host's clock.
    pub fn spin(&self, length: Duration) -> Result<Duration, Error> {
        let mut nanoseconds = length.as_nanos() as u64;
        let mut arguments: [Handle; 1] = [(&raw mut nanoseconds).cast()];
        let started = Instant::now();
        call!(self.library, "cuLaunchKernel", self.spin => Handle,
            1 => c_uint, 1 => c_uint, 1 => c_uint, 1 => c_uint, 1 => c_uint, 1 => c_uint,
            0 => c_uint, null_mut() => Handle, arguments.as_mut_ptr() => *mut Handle, null_mut() => *mut Handle)?;
        call!(self.library, "cuCtxSynchronize")?;
        Ok(started.elapsed())
    }
}

fn check(
    library: &Library,
    name: &str,
    code: Result<c_int, libloading::Error>,
) -> Result<(), Error> {
    let code = code.map_err(|error| Error::Failed(error.to_string()))?;
    if code == 0 {
        return Ok(());
    }
    let mut text = null();
    // SAFETY: the signature is cuda.h's, and the text is static or stays null.
    let cause = unsafe {
        type Describe = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;
        let _ =
            library.get::<Describe>(b"cuGetErrorString").map(|describe| describe(code, &mut text));
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
    };
    let cause = cause.unwrap_or_default();
    Err(Error::Failed(format!("{name} failed with CUDA error {code}: {cause}")))
}
