//! reportseff and Job Defense Shield, which the usual release's tree has from PyPI.

use crate::Setup;

pub const REPORTSEFF: &str = "env -u SLURM_TIME_FORMAT /opt/peers/bin/reportseff";
/// It ranks users by GPU efficiency, as `gpuacct top` does.
pub const DEFENSE_SHIELD: &str = "env -u SLURM_TIME_FORMAT /opt/peers/bin/job_defense_shield --config-file /etc/shield.yaml --low-gpu-efficiency";

const SHIELD_CONFIG: &str = "\
violation-logs-path: /srv/violations
email-files-path: /srv
email-domain-name: '@example.org'
sender: hpc@example.org
reply-to: hpc@example.org
report-emails: [hpc@example.org]
low-gpu-efficiency-1:
  cluster: lab
  partitions: [normal]
  eff_thres_pct: 100
  eff_target_pct: 50
  absolute_thres_hours: 0
  email_file: note.txt
";

pub fn with_peers(setup: Setup) -> Setup {
    setup.file("/etc/shield.yaml", SHIELD_CONFIG).file("/srv/note.txt", "<TABLE>\n")
}
