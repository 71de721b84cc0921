//! The makers of GPUs, and what their users call things.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Vendor {
    /// Earlier releases knew no other, so it is meant wherever they name none.
    #[default]
    Nvidia,
    Amd,
    /// A vendor that a later version gave.
    #[serde(other)]
    Other,
}

/// Each row has a blank that a sentence may hold, and then NVIDIA's and AMD's words for it.
const WORDS: [(&str, &str, &str); 10] = [
    ("{vendor}", "NVIDIA", "AMD"),
    ("{runtime}", "CUDA", "ROCm"),
    ("{build}", "CUDA", "HIP"),
    ("{collectives}", "NCCL", "RCCL"),
    ("{visible}", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
    ("{blocking}", "CUDA_LAUNCH_BLOCKING=1", "AMD_SERIALIZE_KERNEL=3"),
    ("{profiler}", "nsys", "rocprofv3"),
    ("{profile}", "nsys profile --stats=true", "rocprofv3 --stats --kernel-trace --"),
    ("{pmemd}", "pmemd.cuda", "pmemd.hip"),
    (
        "{no accounting}",
        "the GPU has no accounting mode",
        "the driver keeps no busy time for a process",
    ),
];

impl Vendor {
    /// Fills the blanks in one of gpuacct's own sentences, such as `{runtime}`.
    pub fn fill(self, sentence: &str) -> String {
        let mut filled = sentence.to_owned();
        for (blank, nvidia, amd) in WORDS {
            if filled.contains(blank) {
                filled = filled.replace(blank, if self == Self::Amd { amd } else { nvidia });
            }
        }
        filled
    }

    /// Whether its GPUs have MIG and tensor cores.
    pub fn is_nvidia(self) -> bool {
        self == Self::Nvidia
    }
}
