#!/bin/bash
# The jobs of the scenario in the virtual machine. It prints each result as "@ NAME VALUE".
set -euo pipefail
export PATH=/usr/local/bin:/usr/sbin:/usr/bin

wait_for() {
  for _ in {1..300}; do
    if "$@" >/dev/null 2>&1; then return; fi
    sleep 0.5
  done
  return 1
}
submit() { runuser -u alice -- sbatch --parsable -D /home/alice --gres=gpu:1 "$@"; }
record() { sacct -j "$1" -XnP -o AdminComment | grep '"gpuacct":'; }
tell() {
  wait_for record "$2"
  echo "@ $1 $(record "$2")"
}
pause='touch paused; while [ -e paused ]; do sleep 0.2; done'

mount -o remount,size=1G /run # the database is there
trap 'journalctl -t gpuacct -t slurmd --no-pager; tail /lab/log/slurm*.log' EXIT
lab-head boot &
wait_for test -e /lab/ready
gpusim serve /etc/lab/n1.json &
mkdir /scratch
mount -o usrquota /dev/vdb /scratch
chmod 1777 /scratch
# quotactl(Q_SETQUOTA) with a limit of 500 files, for want of setquota.
perl -e '($disk, $limits) = ("/dev/vdb", pack("Q9", 0, 0, 0, 500, 0, 0, 0, 0, 4));
  syscall(179, 0x80000800, $disk, scalar getpwnam("alice"), $limits) == 0 or die $!'
runuser -u alice -- touch /scratch/{1..7}
echo EnableExtraControllers=io >>/etc/slurm/cgroup.conf
systemctl start slurmd

# shellcheck disable=SC2016 # the job's shell reads this
burn='perl -e "\$x = q(x); \$x x= 60 << 20; 1 while (times)[0] + (times)[1] < 3"'
job=$(submit --mem=500 --wrap "cat /proc/self/cgroup; $burn; head -c 50M /dev/zero | cat >/dev/null; gpuload --secs 2")
tell host "$job"
wait_for grep /scratch "/home/alice/slurm-$job.out"
echo "@ cgroup $(head -n 1 "/home/alice/slurm-$job.out")"
echo "@ quota $(grep /scratch "/home/alice/slurm-$job.out")"

# The job has a neighbour, so only its cgroup can give its stalls and its disk's bytes.
neighbour=$(submit --mem=50 --wrap 'sleep 9000')
crowd='for n in 1 2 3 4; do timeout 8 sh -c "while :; do :; done" & done; wait'
tell crowd "$(submit --mem=200 --wrap "$crowd; dd if=/dev/zero of=/scratch/big bs=1M count=20 oflag=direct")"
scancel "$neighbour"

tell oom "$(submit --mem=50 --wrap "$burn")"

job=$(submit --wrap "gpuload --secs 2 --mib 200; $pause; gpuload --secs 3 --mib 300")
wait_for test -e /home/alice/paused
systemctl restart slurmd
rm /home/alice/paused
tell restart "$job"

# Last, since Slurm's own times are wrong from here on.
job=$(submit --wrap "gpuload --secs 8 & sleep 3; $pause; wait")
wait_for test -e /home/alice/paused
date -s '+2 min' >/dev/null
rm /home/alice/paused
tell clock "$job"

# The clock steps far past the end that this job was warned of.
printf '\n[idle]\nwarn_secs = 10\ncancel_secs = 70\n' >>/etc/gpuacct/gpuacct.toml
job=$(submit --wrap 'sleep 9000')
wait_for grep 'will be cancelled' "/home/alice/slurm-$job.out"
read -r warned _ </proc/uptime
date -s '+2 hours' >/dev/null
tell idle "$job"
read -r ended _ </proc/uptime
echo "@ notice $((${ended%.*} - ${warned%.*}))"

systemctl start gpuacct-relay || true
wait_for sh -c 'journalctl -u gpuacct-relay | grep "to .hosts."'
printf '[relay]\nhosts = ["head"]\n' >>/etc/gpuacct/gpuacct.toml
wait_for gpuacct now
echo "@ units $(systemctl is-active gpuacct-relay) $(systemctl start gpuacct-digest.timer && systemctl is-active gpuacct-digest.timer)"

useradd gpuacct
sacctmgr -i add account services
sacctmgr -i add user gpuacct account=services adminlevel=operator
printf '[portal]\nproxy_user = "root"\n' >>/etc/gpuacct/gpuacct.toml
systemctl start gpuacct-portal
visit() {
  printf 'GET /api/jobs/%s HTTP/1.0\r\nX-Forwarded-User: alice\r\n\r\n' "$job" |
    perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new("/run/gpuacct-portal/portal.sock") or die; print $s <STDIN>; print <$s>' |
    grep -o '"state":"CANCELLED"' | sort -u | grep .
}
wait_for visit || journalctl -u gpuacct-portal --no-pager
echo "@ portal $(visit)"

echo "@ node $(sinfo -h -o %t)"
