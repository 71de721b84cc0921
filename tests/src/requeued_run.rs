//! A training job that is requeued once, and does some iterations again.

/// Each attempt starts up for 3 s, and then does 100 iterations a second. The first gets to 1,000
/// and is requeued, and the second goes on from a checkpoint at 600.
pub const SCRIPT: &str = r#"from=$((${SLURM_RESTART_COUNT:-0} * 600))
    sleep 3
    gpuload --secs 10 --util 95 --mib 40960 &
    for step in $(seq $((from + 10)) 10 $((from + 1000))); do
      sleep 0.1
      echo "[$(date '+%F %T')] iteration $step/ 1600 | elapsed time per iteration (ms): 10.0 |"
    done
    wait
    ((from > 0)) || { scontrol requeue $SLURM_JOB_ID; sleep 600; }"#;
