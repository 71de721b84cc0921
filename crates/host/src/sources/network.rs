//! The node's network traffic, which is the job's only if no other job was there.

use std::path::{Path, PathBuf};

use gpuacct_os::read;
use gpuacct_record::units::sum_known;
use serde::{Deserialize, Serialize};

use crate::source::{Found, Scene, Source};

/// InfiniBand counts data in words of four bytes.
const INFINIBAND_WORD: u64 = 4;
/// The kernel's numbers for two kinds of interface.
const LOOPBACK: u64 = 772;
const INFINIBAND: u64 = 32;

/// Bytes received and sent.
type Bytes = [Option<u64>; 2];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    traffic: Traffic,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Traffic {
    first: Option<Bytes>,
    last: Bytes,
    shared: bool,
}

impl Source for Network {
    fn sample(&mut self, scene: &Scene) {
        let traffic = &mut self.traffic;
        traffic.shared |= scene.node_was_shared;
        if !traffic.shared {
            traffic.last = read_counters(&scene.root.join("sys/class"));
            traffic.first.get_or_insert(traffic.last);
        }
    }

    fn report(&self, found: &mut Found) {
        let Traffic { first: Some(first), last, shared: false } = self.traffic else { return };
        found.was_alone = true;
        // A counter that fell was reset, so its rise is unknown.
        let rise = |way: usize| last[way]?.checked_sub(first[way]?);
        (found.host.net_rx_bytes, found.host.net_tx_bytes) = (rise(0), rise(1));
    }
}

/// InfiniBand ports' counters include their IP traffic. Bonds, bridges and VLANs repeat that of
/// the hardware under them, so virtual interfaces count only where there are no others.
fn read_counters(classes: &Path) -> Bytes {
    let list = |folder: PathBuf| read::entries(&folder).map(|entry| entry.path());
    let counts = |interface: &PathBuf| {
        !matches!(read::number(&interface.join("type")), None | Some(LOOPBACK | INFINIBAND))
    };
    let interfaces = list(classes.join("net")).filter(counts);
    let (real, others): (Vec<_>, Vec<_>) =
        interfaces.partition(|interface| interface.join("device").exists());
    let interfaces = if real.is_empty() { others } else { real };
    let adapters = list(classes.join("infiniband"));
    let ports: Vec<_> = adapters.flat_map(|adapter| list(adapter.join("ports"))).collect();
    [("rx_bytes", "port_rcv_data"), ("tx_bytes", "port_xmit_data")].map(|(bytes, words)| {
        let of_interface =
            |interface: &PathBuf| read::number(&interface.join("statistics").join(bytes));
        let of_port = |port: &PathBuf| {
            read::number(&port.join("counters").join(words))?.checked_mul(INFINIBAND_WORD)
        };
        sum_known(interfaces.iter().map(of_interface).chain(ports.iter().map(of_port)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::made_up::{Root, found_by};

    fn set_counters(root: &Root, times: u64) {
        for (name, kind, real) in
            [("lo", 772, false), ("eth0", 1, true), ("bond0", 1, false), ("ib0", 32, true)]
        {
            let interface = format!("sys/class/net/{name}");
            root.write(&format!("{interface}/type"), kind);
            root.write(&format!("{interface}/statistics/rx_bytes"), 1000 * times);
            root.write(&format!("{interface}/statistics/tx_bytes"), 2000 * times);
            if real {
                root.write(&format!("{interface}/device/vendor"), 1);
            }
        }
        root.write("sys/class/infiniband/mlx5_0/ports/1/counters/port_rcv_data", 10 * times);
        root.write("sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data", 20 * times);
    }

    #[test]
    fn each_byte_counts_once_and_only_while_the_job_is_alone() {
        let (root, mut source) = (Root::new(), Network::default());
        let mut bytes_at = |times, node_was_shared| {
            set_counters(&root, times);
            source.sample(&Scene { node_was_shared, ..root.scene(None) });
            let host = found_by(&source).host;
            [host.net_rx_bytes, host.net_tx_bytes]
        };
        bytes_at(5, false);
        assert_eq!(bytes_at(6, false), [Some(1040), Some(2080)]);
        assert_eq!(bytes_at(1, false), [None; 2], "the counters were reset");
        bytes_at(7, true);
        assert_eq!(bytes_at(8, false), [None; 2]);
    }
}
