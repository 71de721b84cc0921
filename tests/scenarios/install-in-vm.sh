#!/bin/bash
# Follows the README on a machine that has never had gpuacct. It prints each result as "@ NAME VALUE".
set -euo pipefail
export PATH=/usr/local/bin:/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive

wait_for() {
  for _ in {1..300}; do
    if "$@" >/dev/null 2>&1; then return; fi
    sleep 0.5
  done
  return 1
}
gpu_secs() { sacct -j "$1" -XnP -o AdminComment | jq -e .gpusecs; }
run_load() {
  job=$(runuser -u alice -- sbatch --parsable -D /home/alice --gres=gpu:1 --wrap "gpuload --secs $1")
  wait_for gpu_secs "$job"
}

mount -o remount,size=1G /run # the database is there
trap 'journalctl -t gpuacct -t slurmd --no-pager; tail /lab/log/slurm*.log' EXIT
lab-head boot &
wait_for test -e /lab/ready
gpusim serve /etc/lab/n1.json &
systemctl start slurmd
# An emulated processor would take minutes over Debian's lists of packages.
rm -rf /var/lib/apt/lists/*

cd /srv
bash -e /etc/lab/install
wait_for srun true
echo "@ flags $(scontrol show config | awk '$1 == "PrologFlags" { print $3 }')"
echo "@ timer $(systemctl is-enabled gpuacct-flush.timer) $(systemctl is-active gpuacct-flush.timer)"
run_load 2
echo "@ direct $(gpu_secs "$job")"
wait_for grep 'Batch Job Summary' "/home/alice/slurm-$job.out"
echo "@ reports $(grep -c 'Batch Job Summary' "/home/alice/slurm-$job.out")"

# The relay's host must be a node, and this machine has been the head so far.
echo n1 >/proc/sys/kernel/hostname
bash -e /etc/lab/relay
wait_for gpuacct now
echo "@ relay $(systemctl is-active gpuacct-relay)"
run_load 3
wait_for sh -c "ls /var/lib/gpuacct/stored | grep from-n1-$job.json"
echo "@ relayed $(gpu_secs "$job")"
