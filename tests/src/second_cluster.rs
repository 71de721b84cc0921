//! A second cluster on the lab's slurmdbd.

use crate::{Lab, until};

const START: &str = r#"
    cp -a /etc/slurm /etc/slurm-other
    cp /etc/lab/n1.json /etc/lab/other.json
    install -d -o slurm /run/other
    cd /etc/slurm-other
    sed -i 's/^ClusterName=.*/ClusterName=other\nSlurmctldPort=6827/; s,/run/head,/run/other,
      s,slurmctld.log,other-slurmctld.log,; s,/etc/slurm/scenario,/etc/slurm-other/scenario,' slurm.conf
    sed -i '/^NodeName=n1 /!{/^NodeName=/d}; s/NodeAddr=127.0.1.1 Port=7001/NodeAddr=127.0.1.200 Port=7200/' scenario.conf
    SLURM_CONF=/etc/slurm-other/slurm.conf slurmctld -i"#;

impl Lab {
    /// Starts the cluster `other`. It has a slurmctld of its own, and one node. That is called n1
    /// too, and the lab knows it as `other`.
    pub fn start_second_cluster(&self) {
        self.root(START);
        self.root("lab-node power_on other");
        until("the second cluster's node", || {
            self.root("sinfo -M other -h -o %t 2>/dev/null | tail -1") == "idle"
        });
    }
}
