//! The node's network traffic, and faults of its links.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpuacct_config::HostSettings;
use gpuacct_record::units::{add_known, sum_known};
use gpuacct_record::{Blame, Fault, FaultKind};
use serde::{Deserialize, Serialize};

use crate::counters::Rise;
use crate::ports::{self, Counts, Kind};
use crate::source::{Found, Lane, Moment, SampleContext, Source};

const MAX_PORTS: usize = 128;
/// No port moves a terabyte a second. A card that has dropped off its bus reads as all ones.
const MAX_BYTES_PER_MS: u64 = 1_000_000_000;
/// A port may be read this long after the clock was.
const READING_LAG_MS: u64 = 10_000;
const FAST: [Kind; 3] = [Kind::Infiniband, Kind::Roce, Kind::Slingshot];
const ETHERNET: [Kind; 2] = [Kind::Ethernet, Kind::IpOverSlingshot];
/// Each fault's place in a port's counts. Neither is blamed on the GPUs' hardware, since a job
/// often outlives them.
const FAULTS: [(usize, FaultKind); 2] = [(2, FaultKind::LinkDown), (3, FaultKind::LinkErrors)];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    traffic: Traffic,
    ports: BTreeMap<String, Tracked>,
    link_faults_since: [Option<i64>; 2],
    network_is_behind: bool,
}

/// All ports' bytes received and sent. A version 1 watcher keeps nothing else.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Traffic {
    first: Option<[Option<u64>; 2]>,
    last: [Option<u64>; 2],
    shared: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tracked {
    kind: Kind,
    rises: [Rise; 4],
    /// Its counters of bytes have stuck at their top or jumped, so they are of no more use.
    is_stuck: bool,
    /// Its last reading had no bytes.
    #[serde(default)]
    is_unread: bool,
    /// The uptime of the last reading that had.
    #[serde(default)]
    read_ms: u64,
}

impl Tracked {
    fn new(kind: Kind) -> Self {
        Self { kind, rises: Default::default(), is_stuck: false, is_unread: false, read_ms: 0 }
    }

    fn update(&mut self, counts: Counts, uptime_ms: u64) {
        let mut rises = self.rises;
        rises.iter_mut().zip(counts).for_each(|(rise, count)| rise.update(count));
        let ms = uptime_ms.saturating_sub(self.read_ms) + READING_LAG_MS;
        let total = |rise: Rise| rise.total().unwrap_or(0);
        let has_jumped = |way: usize| {
            total(rises[way]) - total(self.rises[way]) > ms.saturating_mul(MAX_BYTES_PER_MS)
        };
        // The counts of faults in such a reading are no evidence either.
        if has_jumped(0) || has_jumped(1) {
            self.is_stuck = true;
            return;
        }
        (self.rises, self.is_unread) = (rises, counts[..2] == [None; 2]);
        self.read_ms = if self.is_unread { self.read_ms } else { uptime_ms };
    }

    fn lacks_bytes(&self) -> bool {
        self.is_stuck || self.is_unread
    }
}

impl Source for Network {
    fn sample(&mut self, context: &SampleContext) {
        let (mut all, is_tracking) =
            ([None; 2], context.moment == Moment::Start || !self.ports.is_empty());
        for port in ports::list(&context.root) {
            let counts = port.read();
            if port.kind != Kind::IpOverSlingshot {
                all = [0, 1].map(|way| add_known(all[way], counts[way]));
            }
            let may_join = || is_tracking && self.ports.len() < MAX_PORTS && port.is_up();
            if self.ports.contains_key(&port.name) || may_join() {
                let tracked =
                    self.ports.entry(port.name.clone()).or_insert(Tracked::new(port.kind));
                tracked.is_stuck |= port.is_stuck(&counts);
                tracked.update(counts, context.uptime_ms);
            }
        }
        self.traffic.shared |= context.node_was_shared;
        self.traffic.last = all;
        if context.moment == Moment::Start {
            self.traffic.first = Some(all);
        }
        for (nth, (place, _)) in FAULTS.into_iter().enumerate() {
            if self.faults_at(place) > 0 {
                self.link_faults_since[nth].get_or_insert(context.now_secs);
            }
        }
    }

    fn report(&self, found: &mut Found) {
        let host = &mut found.host;
        [host.ethernet_rx_bytes, host.ethernet_tx_bytes] =
            [0, 1].map(|way| self.bytes(&ETHERNET, way));
        [host.rdma_rx_bytes, host.rdma_tx_bytes] = [0, 1].map(|way| {
            let over_ip = self.bytes(&[Kind::IpOverSlingshot], way).unwrap_or(0);
            Some(self.bytes(&FAST, way)?.saturating_sub(over_ip))
        });
        for ((place, kind), since) in FAULTS.into_iter().zip(self.link_faults_since) {
            let fault = |time| Fault::of_node(Blame::Unclear, kind, time, String::new());
            found
                .faults
                .extend(since.map(|time| Fault { count: self.faults_at(place), ..fault(time) }));
        }
        found.lacks_network =
            self.network_is_behind || self.ports.values().any(Tracked::lacks_bytes);
        let Traffic { first: Some(first), last, shared: false } = self.traffic else { return };
        if host.shared_nodes == Some(1) || found.lacks_network {
            return;
        }
        found.was_alone = true;
        [host.net_rx_bytes, host.net_tx_bytes] = if self.ports.is_empty() {
            [0, 1].map(|way| last[way]?.checked_sub(first[way]?))
        } else {
            [
                add_known(host.ethernet_rx_bytes, host.rdma_rx_bytes),
                add_known(host.ethernet_tx_bytes, host.rdma_tx_bytes),
            ]
        };
    }

    fn give_up(&mut self) {
        self.network_is_behind = true;
    }

    fn lane(&self, context: &SampleContext) -> Lane {
        context.apart_if(self.traffic.first.is_some())
    }

    fn survey(&self, root: &Path, _: &HostSettings) -> Option<String> {
        let ports = ports::list(root).into_iter().filter(|port| port.is_up());
        let names = ports.map(|port| match port.kind {
            Kind::Ethernet | Kind::IpOverSlingshot => "Ethernet",
            Kind::Infiniband => "InfiniBand",
            Kind::Roce => "RoCE",
            Kind::Slingshot => "Slingshot",
        });
        let names = Vec::from_iter(names.collect::<BTreeSet<_>>());
        (!names.is_empty()).then(|| format!("network ({})", names.join(", ")))
    }
}

impl Network {
    fn bytes(&self, kinds: &[Kind], way: usize) -> Option<u64> {
        let ports = || self.ports.values().filter(|port| kinds.contains(&port.kind));
        sum_known(ports().map(|port| port.rises[way].total()))
            .filter(|_| !self.network_is_behind && !ports().any(Tracked::lacks_bytes))
    }

    fn faults_at(&self, place: usize) -> u64 {
        sum_known(self.ports.values().map(|port| port.rises[place].total())).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::made_up::{Root, found_by};

    const IB: &str = "sys/class/infiniband/mlx5_0/ports/1";

    fn set_counters(root: &Root, times: u64) {
        let interfaces = [
            ("lo", 772, ""),
            ("eth0", 1, "vendor"),
            ("bond0", 1, ""),
            ("bond0.7", 1, ""),
            ("ib0", 32, "vendor"),
            ("hsn0", 1, "cxi/cxi0"),
        ];
        for (name, kind, of_device) in interfaces {
            let interface = format!("sys/class/net/{name}");
            root.write(&format!("{interface}/type"), kind);
            root.write(&format!("{interface}/statistics/rx_bytes"), 1000 * times);
            root.write(&format!("{interface}/statistics/tx_bytes"), 2000 * times);
            if !of_device.is_empty() {
                root.write(&format!("{interface}/device/{of_device}"), 1);
            }
        }
        root.write(&format!("{IB}/counters/port_rcv_data"), 10 * times);
        root.write(&format!("{IB}/counters/port_xmit_data"), 20 * times);
        root.write("sys/class/infiniband/bnxt_re0/ports/1/link_layer", "Ethernet");
        root.write("sys/class/infiniband/bnxt_re0/ports/1/hw_counters/rx_bytes", 3 * times);
        for (way, bytes) in [("rx", 1500 * times), ("tx", 2000 * times)] {
            let file = format!("sys/class/cxi/cxi0/device/telemetry/hni_sts_{way}_ok_octets");
            root.write(&file, format!("{bytes}@1700000000.25"));
        }
    }

    #[test]
    fn each_byte_counts_once_through_a_reset_and_is_the_jobs_only_while_it_is_alone() {
        let (root, mut source) = (Root::new(), Network::default());
        let mut received_at = |secs, times, node_was_shared| {
            set_counters(&root, times);
            source.sample(&SampleContext { node_was_shared, ..root.at(secs) });
            let host = found_by(&source).host;
            [host.ethernet_rx_bytes, host.rdma_rx_bytes, host.net_rx_bytes]
        };
        assert_eq!(received_at(0, 5, false), [None; 3]);
        assert_eq!(received_at(1, 6, false), [2000, 543, 2543].map(Some));
        assert_eq!(received_at(2, 1, false), [4000, 1086, 5086].map(Some));
        assert_eq!(received_at(3, 1, true), [Some(4000), Some(1086), None]);
    }

    #[test]
    fn new_link_errors_are_faults_and_a_counter_that_sticks_is_unknown() {
        let (root, mut source) = (Root::new(), Network::default());
        set_counters(&root, 1);
        for (secs, downed, errors, words) in [(0, 3, 9, 5), (1, 3, 9, 6), (2, 5, 10, u32::MAX)] {
            assert!(found_by(&source).faults.is_empty());
            root.write(&format!("{IB}/counters/link_downed"), downed);
            root.write(&format!("{IB}/counters/symbol_error"), errors);
            root.write(&format!("{IB}/counters/port_rcv_data"), words);
            source.sample(&root.at(secs));
        }
        let found = found_by(&source);
        let faults: Vec<_> = found.faults.iter().map(|fault| (fault.kind, fault.count)).collect();
        assert_eq!(faults, [(FaultKind::LinkDown, 2), (FaultKind::LinkErrors, 1)]);
        assert!(found.lacks_network);
        assert_eq!([found.host.rdma_rx_bytes, found.host.net_rx_bytes], [None; 2]);
    }

    #[test]
    fn a_port_without_a_cable_is_no_fast_network_and_a_missed_start_gives_no_figures() {
        let root = Root::new();
        root.write(&format!("{IB}/counters/port_rcv_data"), 0);
        for (state, first_secs, bytes) in
            [("1: DOWN", 0, None), ("4: ACTIVE", 0, Some(0)), ("4: ACTIVE", 5, None)]
        {
            let mut source = Network::default();
            root.write(&format!("{IB}/state"), state);
            [first_secs, 9].iter().for_each(|&secs| source.sample(&root.at(secs)));
            assert_eq!(found_by(&source).host.rdma_rx_bytes, bytes);
        }
    }

    /// Gives what is found if each of these files of a port rises from 10 to 20.
    fn found_with(files: &[&str]) -> Found {
        let (root, mut source) = (Root::new(), Network::default());
        root.write(&format!("{IB}/counters/port_rcv_data"), "N/A (no PMA)");
        for secs in [0, 1] {
            files.iter().for_each(|file| root.write(&format!("{IB}/{file}"), 10 + 10 * secs));
            source.sample(&root.at(secs));
        }
        found_by(&source)
    }

    #[test]
    fn each_vendors_bytes_are_found_and_a_port_without_any_is_unknown() {
        let received = |files: &[&str]| found_with(files).host.net_rx_bytes;
        assert_eq!(received(&["counters_ext/port_rcv_data_64"]), Some(40));
        assert_eq!(received(&["hw_counters/ip4InOctets", "hw_counters/ip6InOctets"]), Some(20));
        assert_eq!(received(&["hw_counters/rx_rdma_ucast_bytes"]), Some(10));
        let found = found_with(&["hw_counters/rcvd_pkts"]);
        assert!(found.lacks_network);
        assert_eq!(found.host.net_rx_bytes, None);
    }

    #[test]
    fn a_reading_that_no_port_can_give_is_neither_traffic_nor_a_fault() {
        let (root, mut source) = (Root::new(), Network::default());
        for (secs, count) in [(0, 5_u64), (1, (1 << 56) - 1)] {
            for name in ["hni_sts_rx_ok_octets", "hni_pcs_uncorrected_cw"] {
                let file = format!("sys/class/cxi/cxi0/device/telemetry/{name}");
                root.write(&file, format!("{count}@1700000000.000000025"));
            }
            source.sample(&root.at(secs));
        }
        let found = found_by(&source);
        assert!(found.lacks_network && found.faults.is_empty());
        assert_eq!(found.host.rdma_rx_bytes, None);
    }

    #[test]
    fn a_failed_read_of_one_error_counter_is_no_fault() {
        let (root, mut source) = (Root::new(), Network::default());
        set_counters(&root, 1);
        root.write(&format!("{IB}/counters/symbol_error"), 9);
        for (secs, errors) in [(0, "4"), (1, ""), (2, "4")] {
            root.write(&format!("{IB}/counters/port_rcv_errors"), errors);
            source.sample(&root.at(secs));
        }
        assert!(found_by(&source).faults.is_empty());
    }
}
