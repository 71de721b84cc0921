//! A stand-in for amdgpu, which is a made-up /sys that follows the simulated GPUs.

mod hardware;
mod sysfs;
pub mod table;

pub use self::hardware::{mi210, mi250x, mi300};
pub use self::sysfs::{Damage, Sysfs};
