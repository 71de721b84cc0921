//! What ending an idle job has saved.

use gpuacct_record::Run;

/// Estimates the GPU-seconds that the policy saved by ending the job, or in a dry run would have.
///
/// Nobody knows for how long the job would have gone on. So this counts to its time limit, but for
/// no longer than it had already been idle.
pub fn saved_gpu_secs(run: &Run) -> Option<u64> {
    let details = &run.record.gpuacct;
    let idle = details.idle.as_ref()?;
    let ended = if idle.dry_run { idle.cancelled } else { run.ended_as_idle_at() }?;
    let start = run.job.start.or(details.start)?;
    let ran_secs = ended.abs_diff(start).saturating_sub(details.suspendedsecs.unwrap_or(0));
    let left_secs =
        run.job.time_limit_secs().map_or(u64::MAX, |limit| limit.saturating_sub(ran_secs));
    let gpu_secs = left_secs.min(idle.idle_secs?).saturating_mul(details.gpus?);
    Some(gpu_secs.saturating_mul(details.gpu_share_permille.unwrap_or(1000)) / 1000)
}
