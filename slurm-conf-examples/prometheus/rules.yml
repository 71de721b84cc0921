# Recording rules. The cluster dashboard and the alerts need them.
groups:
  - name: gpuacct
    rules:
      # A node that crashed shows its last file until gpuacct next runs there.
      - record: instance_slurmjob:gpuacct_fresh:age_seconds
        expr: time() - gpuacct_job_updated_timestamp_seconds < 60
      - record: slurmjob:gpus_allocated:sum
        expr: sum by (user, account, slurmjobid) (gpuacct_job_gpus > 0 and instance_slurmjob:gpuacct_fresh:age_seconds)
      - record: slurmjob:gpus_measured:count
        expr: >-
          count by (user, account, slurmjobid)
          (slurm_job_utilization_gpu and on (instance, slurmjobid) instance_slurmjob:gpuacct_fresh:age_seconds)
      - record: slurmjob:gpus_opened:count
        expr: >-
          sum by (user, account, slurmjobid)
          (slurm_job_memory_usage_gpu > bool 0 and on (instance, slurmjobid) instance_slurmjob:gpuacct_fresh:age_seconds)
      # As many fully used GPUs.
      - record: slurmjob:gpus_busy:sum
        expr: >-
          sum by (user, account, slurmjobid)
          (slurm_job_utilization_gpu / 100 and on (instance, slurmjobid) instance_slurmjob:gpuacct_fresh:age_seconds)
