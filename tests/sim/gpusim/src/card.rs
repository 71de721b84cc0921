//! The models that can be simulated, and what each draws.
//!
//! Figures are from nvidia-smi's captures and from public reports, but for those called made up.

use serde::{Deserialize, Serialize};

use crate::profile::Profile;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Card {
    #[default]
    H100,
    T4,
    L4,
    L40S,
    V100,
    A100,
    Gb200,
    Mi210,
    /// One of its two dies.
    Mi250x,
    Mi300a,
    Mi300x,
    /// The graphics in a desktop's CPU.
    Radeon,
}

pub struct Sheet {
    pub name: &'static str,
    pub total_mib: u64,
    pub top_clock_mhz: u64,
    pub has_gpm: bool,
    pub idle_mw: u64,
    /// With a context and no kernel.
    pub held_mw: u64,
    pub waiting_mw: u64,
    pub limit_mw: u64,
}

impl Card {
    pub fn sheet(self) -> Sheet {
        let (name, total_mib, top_clock_mhz, watts) = match self {
            Self::H100 => ("Simulated H100 80GB HBM3", 81_559, 1980, [70.0, 130.0, 150.0, 700.0]),
            // The idle power is made up.
            Self::T4 => ("Tesla T4", 15_360, 1590, [10.0, 33.5, 40.0, 70.0]),
            // The memory, the clock, and the idle and the waiting power are made up.
            Self::L4 => ("NVIDIA L4", 23_034, 2040, [16.0, 38.0, 43.0, 72.0]),
            // The idle and the held power are made up.
            Self::L40S => ("NVIDIA L40S", 46_068, 2520, [35.0, 85.0, 96.0, 350.0]),
            // The memory, the clock, and the idle and the held power are made up.
            Self::V100 => ("Tesla V100-SXM2-32GB", 32_768, 1530, [42.0, 58.0, 70.0, 300.0]),
            // The memory, the clock, and the idle and the held power are made up.
            Self::A100 => ("NVIDIA A100 80GB PCIe", 81_920, 1410, [44.0, 62.0, 69.0, 300.0]),
            // The held and the waiting power are made up.
            Self::Gb200 => ("NVIDIA GB200", 189_471, 2062, [166.0, 200.0, 230.0, 1200.0]),
            // Of AMD's, the held and the waiting power are made up, as are the MI210's and the Radeon's figures.
            Self::Mi210 => ("MI210", 65_520, 1700, [42.0, 50.0, 90.0, 300.0]),
            Self::Mi250x => ("MI250X", 65_520, 1700, [45.0, 50.0, 90.0, 280.0]),
            Self::Mi300a => ("MI300A", 131_072, 2100, [124.0, 140.0, 180.0, 550.0]),
            Self::Mi300x => ("MI300X", 196_608, 2100, [140.0, 180.0, 220.0, 750.0]),
            Self::Radeon => ("Radeon", 512, 2200, [5.0, 6.0, 8.0, 65.0]),
        };
        let [idle_mw, held_mw, waiting_mw, limit_mw] = watts.map(|watts: f64| (watts * 1e3) as u64);
        let has_gpm = matches!(self, Self::H100 | Self::Gb200);
        Sheet { name, total_mib, top_clock_mhz, has_gpm, idle_mw, held_mw, waiting_mw, limit_mw }
    }

    /// Gives what it draws above its held power while it is fully busy with that. Work takes the
    /// same share of the rest of its limit as on an H100, so those figures are made up.
    pub fn rise_mw(self, profile: Profile) -> u64 {
        let (own, h100) = (self.sheet(), Self::H100.sheet());
        if profile == Profile::Waiting {
            return own.waiting_mw - own.held_mw;
        }
        (profile.look().watts * 1000 - h100.held_mw) * (own.limit_mw - own.held_mw)
            / (h100.limit_mw - h100.held_mw)
    }
}
