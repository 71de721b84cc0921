//! The smallest MIG profile that would have held a job.

use gpuacct_config::{Advice, MigProfile};
use gpuacct_record::units::GIB;
use gpuacct_record::{Gpu, GpuTime, Run, Status};

/// A profile's name rounds its memory up, so only its decimal gigabytes are counted on.
const GIGABYTE: u64 = 1_000_000_000;
const MIG_MODELS: [&str; 5] = ["A100", "A800", "H100", "H200", "B200"];
/// For each size of GPU memory in GiB, these are the gigabytes of the profiles 1g, the larger 1g,
/// 2g and 3g.
const SIZES: [(std::ops::Range<u64>, [u64; 4]); 5] = [
    (39..41, [5, 10, 10, 20]),
    (78..81, [10, 20, 20, 40]),
    (92..97, [12, 24, 24, 47]),
    (138..145, [18, 35, 35, 71]),
    (175..190, [23, 45, 45, 90]),
];

/// A job that used one whole GPU of its own, and whose use is known.
pub struct Candidate {
    pub busy_pct: u64,
    pub peak_bytes: u64,
    /// This is `None` if the job needs the whole GPU.
    pub fits: Option<MigProfile>,
}

pub fn candidate(run: &Run, advice: &Advice) -> Option<Candidate> {
    among(run, advice, |gpu| profiles(gpu, advice))
}

/// Reads the profile at the end of a GPU's type in Slurm, such as `nvidia_h100_1g.10gb`.
pub(crate) fn profile_of_type(name: &str) -> Option<MigProfile> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    name.rsplit(['_', '-']).next().filter(|_| is_plain)?.to_owned().try_into().ok()
}

/// Works like [`candidate`], with the profiles that `offered` gives for the job's GPU.
pub(crate) fn among(
    run: &Run,
    advice: &Advice,
    offered: impl FnOnce(&Gpu) -> Option<Vec<MigProfile>>,
) -> Option<Candidate> {
    let details = &run.record.gpuacct;
    let is_whole = details.is_whole();
    if details.gpus != Some(1)
        || !details.vendor().is_nvidia()
        || details.status != Status::Used
        || !is_whole
        || run.record.gpuacct.shares_a_gpu()
    {
        return None;
    }
    let (_, gpu) = details.each_gpu().next().filter(|(_, gpu)| !gpu.is_mig())?;
    let (busy_pct, peak_bytes) = (GpuTime::of(run).busy_pct()?, run.record.maxmem?);
    let holds = |profile: &MigProfile| {
        busy_pct < advice.mig_pct * profile.slices && peak_bytes < profile.gigabytes * GIGABYTE
    };
    let fits = offered(gpu)?.into_iter().filter(holds);
    // A larger 1g takes as much of the GPU's memory as a 2g.
    Some(Candidate {
        busy_pct,
        peak_bytes,
        fits: fits.min_by_key(|profile| (profile.gigabytes, profile.slices)),
    })
}

fn profiles(gpu: &Gpu, advice: &Advice) -> Option<Vec<MigProfile>> {
    if !advice.mig_profiles.is_empty() {
        return Some(advice.mig_profiles.clone());
    }
    // jobstats' records name no model, and then the memory's size must do.
    let has_mig = |model: &str| MIG_MODELS.iter().any(|name| model.contains(name));
    let gib = gpu.total_bytes.filter(|_| gpu.model.as_deref().is_none_or(has_mig))? / GIB;
    let (_, sizes) = SIZES.iter().find(|(range, _)| range.contains(&gib))?;
    let profile = |(slices, &gigabytes)| MigProfile { slices, gigabytes };
    Some([1, 1, 2, 3].into_iter().zip(sizes).map(profile).collect())
}
