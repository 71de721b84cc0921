//! The node's network ports and their counters.

use std::path::{Path, PathBuf};

use gpuacct_os::read;
use serde::{Deserialize, Serialize};

/// InfiniBand counts data in words of four bytes.
const INFINIBAND_WORD: u64 = 4;
/// The kernel's numbers for two kinds of interface.
const LOOPBACK: u64 = 772;
const INFINIBAND: u64 = 32;
/// Some adapters have bytes received and sent in `hw_counters` alone. These are the names of
/// Amazon's and Broadcom's, of AMD's, and of Intel's.
const VENDORS_BYTES: [[&[&str]; 2]; 3] = [
    [&["rx_bytes"], &["tx_bytes"]],
    [
        &["rx_rdma_ucast_bytes", "rx_rdma_mcast_bytes"],
        &["tx_rdma_ucast_bytes", "tx_rdma_mcast_bytes"],
    ],
    [&["ip4InOctets", "ip6InOctets"], &["ip4OutOctets", "ip6OutOctets"]],
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Ethernet,
    /// The IP interface of a Slingshot card. The card's own counters include its traffic.
    IpOverSlingshot,
    Infiniband,
    Roce,
    Slingshot,
}

pub struct Port {
    pub name: String,
    pub kind: Kind,
    folder: PathBuf,
}

/// Bytes received, bytes sent, times that the link went down, and spoilt packets.
pub type Counts = [Option<u64>; 4];

/// InfiniBand ports' counters include their IP traffic. Bonds, bridges and VLANs repeat that of
/// the hardware under them, so virtual interfaces count only where there are no others.
pub fn list(root: &Path) -> Vec<Port> {
    let each = |folder: PathBuf| read::entries(&folder).map(|entry| entry.path());
    let port = |kind, named: &Path, folder| Port {
        name: named.file_name().unwrap_or_default().display().to_string(),
        kind,
        folder,
    };
    let counts = |interface: &PathBuf| {
        !matches!(read::number(&interface.join("type")), None | Some(LOOPBACK | INFINIBAND))
    };
    let (real, others): (Vec<_>, Vec<_>) = (each(root.join("sys/class/net")).filter(counts))
        .partition(|interface| interface.join("device").exists());
    let mut ports = Vec::new();
    for interface in if real.is_empty() { others } else { real } {
        let is_slingshot = interface.join("device/cxi").exists();
        let kind = if is_slingshot { Kind::IpOverSlingshot } else { Kind::Ethernet };
        ports.push(port(kind, &interface, interface.clone()));
    }
    for adapter in each(root.join("sys/class/infiniband")) {
        for folder in each(adapter.join("ports")) {
            let layer = read::text(&folder.join("link_layer")).unwrap_or_default();
            let kind = if layer.trim() == "Ethernet" { Kind::Roce } else { Kind::Infiniband };
            let number = folder.file_name().unwrap_or_default().display().to_string();
            let port = port(kind, &adapter, folder);
            ports.push(Port { name: format!("{}/{number}", port.name), ..port });
        }
    }
    let cards = each(root.join("sys/class/cxi"));
    ports.extend(cards.map(|card| port(Kind::Slingshot, &card, card.join("device/telemetry"))));
    ports
}

impl Port {
    /// A flap of a RoCE or Slingshot link is counted by its Ethernet interface.
    pub fn read(&self) -> Counts {
        // Slingshot adds a time after `@`. An adapter that lacks a counter may write `N/A` there.
        let number = |file: &str| -> Option<u64> {
            read::text(&self.folder.join(file))?.split('@').next()?.trim().parse().ok()
        };
        // A sum that lacks a part would seem to have been cleared.
        let sum = |folder: &str, names: &[&str]| {
            let files = names.iter().map(|name| format!("{folder}/{name}"));
            let there = files.filter(|file| self.folder.join(file).exists());
            there.map(|file| number(&file)).reduce(|a, b| a?.checked_add(b?))?
        };
        // Old releases of Mellanox's drivers have the counters of 64 bits in a folder of their own.
        let bytes = |words: &str, way: usize| {
            let wide = number(&format!("counters_ext/{words}_64"));
            match wide.or_else(|| number(&format!("counters/{words}"))) {
                Some(words) => words.checked_mul(INFINIBAND_WORD),
                None => VENDORS_BYTES.iter().find_map(|names| sum("hw_counters", names[way])),
            }
        };
        match self.kind {
            Kind::Ethernet | Kind::IpOverSlingshot => {
                let bytes = ["statistics/rx_bytes", "statistics/tx_bytes"].map(number);
                [bytes[0], bytes[1], number("carrier_down_count"), None]
            }
            Kind::Infiniband | Kind::Roce => [
                bytes("port_rcv_data", 0),
                bytes("port_xmit_data", 1),
                (self.kind == Kind::Infiniband).then(|| number("counters/link_downed")).flatten(),
                sum("counters", &["symbol_error", "port_rcv_errors"]),
            ],
            Kind::Slingshot => [
                number("hni_sts_rx_ok_octets"),
                number("hni_sts_tx_ok_octets"),
                None,
                number("hni_pcs_uncorrected_cw"),
            ],
        }
    }

    /// A counter of 32 bits stays at its top once it gets there.
    pub fn is_stuck(&self, counts: &Counts) -> bool {
        let top = Some(u64::from(u32::MAX) * INFINIBAND_WORD);
        matches!(self.kind, Kind::Infiniband | Kind::Roce) && counts[..2].contains(&top)
    }

    /// Whether a job could use it. Many nodes have a port with no cable.
    pub fn is_up(&self) -> bool {
        let state = read::text(&self.folder.join("state"));
        state.is_none_or(|state| state.contains("ACTIVE"))
    }
}
