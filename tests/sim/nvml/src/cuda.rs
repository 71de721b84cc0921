//! The calls that `gpuacct selftest` makes. A kernel runs for as long as its first argument says.
//! One of a single block is taken to wait, and any other to work on memory.

use std::ffi::{c_char, c_void};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use gpusim::client::Client;
use gpusim::profile::Profile;
use gpusim::protocol::Request;

const INVALID_CONTEXT: u32 = 201;
const NO_DEVICE: u32 = 100;
const CONTEXT_BYTES: u64 = 300 << 20;

static CLIENT: Mutex<Option<Client>> = Mutex::new(None);
static QUEUED: Mutex<Duration> = Mutex::new(Duration::ZERO);

fn tell(request: &Request) -> u32 {
    let reply = CLIENT.lock().unwrap().as_mut().map(|client| client.ask(request));
    if matches!(reply, Some(Ok(_))) { 0 } else { INVALID_CONTEXT }
}

#[unsafe(no_mangle)]
pub extern "C" fn cuInit(_flags: u32) -> u32 {
    *CLIENT.lock().unwrap() = Client::connect().ok();
    cuDeviceGet(0, 0)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGet(_device: usize, ordinal: u32) -> u32 {
    let unit =
        CLIENT.lock().unwrap().as_ref().and_then(|client| client.cuda_device(ordinal as usize));
    unit.map_or(NO_DEVICE, |_| 0)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRetain(_context: usize, ordinal: u32) -> u32 {
    let unit =
        CLIENT.lock().unwrap().as_ref().and_then(|client| client.cuda_device(ordinal as usize));
    let Some(unit) = unit else { return NO_DEVICE };
    if let Some(client) = CLIENT.lock().unwrap().as_mut() {
        // A lost connection fails the allocation too.
        _ = client.attach(unit, false);
    }
    cuMemAlloc_v2(0, CONTEXT_BYTES)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetCurrent(_context: usize) -> u32 {
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn cuModuleLoadData(_module: usize, _image: *const c_void) -> u32 {
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn cuModuleGetFunction(
    _function: usize,
    _module: usize,
    _name: *const c_char,
) -> u32 {
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAlloc_v2(_pointer: usize, bytes: u64) -> u32 {
    tell(&Request::Allocate { bytes })
}

#[unsafe(no_mangle)]
#[rustfmt::skip]
pub unsafe extern "C" fn cuLaunchKernel(
    _function: usize, blocks: u32, _: u32, _: u32, _: u32, _: u32, _: u32, _shared_bytes: u32,
    _stream: usize, arguments: *const *const u64, _extra: usize,
) -> u32 {
    // SAFETY: the kernel's first argument is a u64.
    let length = Duration::from_nanos(unsafe { **arguments });
    *QUEUED.lock().unwrap() = length;
    let profile = if blocks == 1 { Profile::Waiting } else { Profile::Memory };
    tell(&Request::Run { profile, pct: 100, us: length.as_micros() as i64 })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSynchronize() -> u32 {
    thread::sleep(std::mem::take(&mut *QUEUED.lock().unwrap()));
    0
}
