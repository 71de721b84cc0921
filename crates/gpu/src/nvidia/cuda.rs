//! A known load for `gpuacct selftest`, through the driver's own `libcuda.so.1`. No toolkit is
//! needed, since the driver compiles the kernel from PTX.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use gpuacct_record::units::MIB;
use libloading::Library;

use crate::Error;

type Handle = *mut c_void;

const SPIN_PTX: &str = include_str!("kernels/spin.ptx");
const WORK_PTX: &str = include_str!("kernels/work.ptx");
/// The working kernel's blocks, and the threads of each. They have fewer threads than a MiB has
/// words, so each thread's first word is in the buffer.
const WORK_SHAPE: (c_uint, c_uint) = (256, 512);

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
    work: Handle,
    /// The address and the bytes of the last allocation.
    buffer: Cell<(u64, u64)>,
}

impl Load {
    pub fn open() -> Result<Self, Error> {
        // SAFETY: this is NVIDIA's library, found by the system's loader.
        let library = unsafe { Library::new("libcuda.so.1") };
        let library = library.map_err(|error| Error::NoDriver(error.to_string()))?;
        // The library is never unloaded, because that would crash its own threads.
        let library = &*Box::leak(Box::new(library));
        let (mut device, mut context) = (0, null_mut());
        call!(library, "cuInit", 0 => c_uint)?;
        call!(library, "cuDeviceGet", &mut device => *mut c_int, 0 => c_int)?;
        call!(library, "cuDevicePrimaryCtxRetain", &mut context => *mut Handle, device => c_int)?;
        call!(library, "cuCtxSetCurrent", context => Handle)?;
        let kernel = |ptx: &str, name: &CStr| {
            let ptx = CString::new(ptx).expect("PTX is text");
            let (mut module, mut function) = (null_mut(), null_mut());
            call!(library, "cuModuleLoadData", &mut module => *mut Handle, ptx.as_ptr() => *const c_char)?;
            call!(library, "cuModuleGetFunction",
                &mut function => *mut Handle, module => Handle, name.as_ptr() => *const c_char)?;
            Ok::<_, Error>(function)
        };
        Ok(Self {
            library,
            spin: kernel(SPIN_PTX, c"spin")?,
            work: kernel(WORK_PTX, c"work")?,
            buffer: Cell::default(),
        })
    }

    pub fn allocate(&self, bytes: usize) -> Result<(), Error> {
        let mut address = 0;
        call!(self.library, "cuMemAlloc_v2", &mut address => *mut u64, bytes => usize)?;
        self.buffer.set((address, bytes as u64));
        Ok(())
    }

    /// Keeps the GPU busy doing nothing, and returns for how long by the host's clock.
    pub fn spin(&self, length: Duration) -> Result<Duration, Error> {
        self.launch(self.spin, (1, 1), length)
    }

    /// Like [`Self::spin`], but the GPU reads and writes the memory that was allocated last.
    pub fn work(&self, length: Duration) -> Result<Duration, Error> {
        if self.buffer.get().1 < MIB {
            return Err(Error::Failed("the working kernel needs a MiB of memory".to_owned()));
        }
        self.launch(self.work, WORK_SHAPE, length)
    }

    /// A kernel reads as many of the three arguments as it has.
    fn launch(
        &self,
        kernel: Handle,
        (blocks, threads): (c_uint, c_uint),
        length: Duration,
    ) -> Result<Duration, Error> {
        let (address, bytes) = self.buffer.get();
        let mut values = [length.as_nanos() as u64, address, bytes / 4];
        let mut arguments: [Handle; 3] =
            values.each_mut().map(|value| std::ptr::from_mut(value).cast());
        let started = Instant::now();
        call!(self.library, "cuLaunchKernel", kernel => Handle,
            blocks => c_uint, 1 => c_uint, 1 => c_uint, threads => c_uint, 1 => c_uint, 1 => c_uint,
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
