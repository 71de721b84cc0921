groups:
  - name: gpuacct-alerts
    rules:
      - alert: GpuacctIdleGpuJob
        # A job with a GPU that can't be measured is never called idle.
        expr: slurmjob:gpus_busy:sum == 0 and slurmjob:gpus_measured:count == slurmjob:gpus_allocated:sum
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "Job {{ $labels.slurmjobid }} of {{ $labels.user }} has left all its GPUs idle for 30 minutes"
      - alert: GpuacctHardwareFault
        expr: time() - gpuacct_last_fault_timestamp_seconds{blame="hardware"} < 3600
        labels:
          severity: critical
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }}: {{ $labels.kind }} {{ $labels.xid }}"
          description: "`gpuacct faults` lists the jobs that it hit, once they have ended."
      - alert: GpuacctUndeliveredRecords
        expr: gpuacct_spool_records > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} of gpuacct's records wait on {{ $labels.instance }}"
          description: "`gpuacct flush` there says why."
