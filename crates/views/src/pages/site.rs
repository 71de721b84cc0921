//! What `assets/site.js` draws.
//!
//! Each job has a short row, which the page reads as it opens. Its whole view is packed with its
//! neighbours', and unpacked only when somebody opens one of them.

use std::collections::HashMap;

use gpuacct_advice::Verdict;
use gpuacct_config::Config;
use gpuacct_record::packing::pack;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::job::{view, zone_at};
use crate::faults::Faults;
use crate::fields::JobField;
use crate::groups::By;
use crate::summary::Summary;
use crate::table::Table;
use crate::top::Top;
use crate::{Frame, Judged};

const VIEWS_IN_A_PACK: usize = 100;
/// A job's row has these fields, and then the numbers of its nodes.
const KEYS: [&str; 12] = [
    "job",
    "name",
    "user",
    "account",
    "labels",
    "start",
    "elapsed_secs",
    "gpus",
    "working_pct",
    "wasted_gpu_hours",
    "verdict",
    "program",
];
const TOP_ROWS: usize = 10;
const FAULT_ROWS: usize = 200;

pub struct SitePage<'a> {
    config: &'a Config,
    zone: TimeZone,
    summary: Summary,
    tops: [Top; 3],
    fields: [&'static JobField; KEYS.len()],
    faults: Faults,
    node_numbers: HashMap<String, usize>,
    rows: Vec<Value>,
    unpacked: Vec<String>,
    packs: Vec<String>,
    last_start: Option<i64>,
}

impl<'a> SitePage<'a> {
    pub fn new(config: &'a Config, zone: TimeZone) -> Self {
        Self {
            config,
            summary: Summary::new(zone.clone()),
            tops: ["user", "account", "program"].map(|key| Top::new(&[By::of(key)], zone.clone())),
            fields: KEYS.map(JobField::of),
            zone,
            faults: Faults::new(false),
            node_numbers: HashMap::new(),
            rows: Vec::new(),
            unpacked: Vec::new(),
            packs: Vec::new(),
            last_start: None,
        }
    }

    /// Once this is true, no further job is added, and the page must not be shown.
    pub fn has_too_many_nodes(&self) -> bool {
        self.node_numbers.len() > gpuacct_slurm::hostlist::MAX_HOSTS
    }

    pub fn add(&mut self, judged: &Judged) {
        self.summary.add(judged, &self.config.advice);
        if !judged.run.may_have_gpus() || self.has_too_many_nodes() {
            return;
        }
        self.tops.iter_mut().for_each(|top| top.add(judged));
        self.faults.add(judged);
        let number = |name| {
            let next = self.node_numbers.len();
            *self.node_numbers.entry(name).or_insert(next)
        };
        let nodes: Vec<_> = judged.nodes().into_iter().map(number).collect();
        self.last_start = self.last_start.max(judged.run.job.start);
        let cells = self.fields.iter().map(|field| json!(field.cell(judged, &self.config.advice)));
        self.rows.push(cells.chain([json!(nodes)]).collect());
        self.unpacked.push(view(judged, self.config, &self.zone).to_string());
        if self.unpacked.len() == VIEWS_IN_A_PACK {
            self.pack();
        }
    }

    fn pack(&mut self) {
        self.packs.push(pack(&format!("[{}]", std::mem::take(&mut self.unpacked).join(","))));
    }

    pub fn finish(mut self, title: &str) -> String {
        self.pack();
        let mut nodes: Vec<_> = self.node_numbers.iter().collect();
        nodes.sort_by_key(|(_, number)| **number);
        let frame = Frame::new("", self.zone.clone());
        let [users, accounts, programs] =
            self.tops.each_ref().map(|top| top.table(&frame, top, &self.config.advice));
        let top = |mut table: Table, key| {
            table.sort(key, false).expect("it is among the columns");
            table.keep_first(TOP_ROWS, 0);
            table
        };
        let mut faults = self.faults.table();
        faults.keep_first(FAULT_ROWS, 0);
        let mut data = json!({
            "title": title,
            "headline": self.summary.headline(),
            "currency": self.config.rates.currency,
            "zone": zone_at(self.last_start, &self.zone),
            "users": top(users, "wasted_gpu_hours"),
            "accounts": top(accounts, "wasted_gpu_hours"),
            "programs": top(programs, "allocated_gpu_hours"),
            "faultNotes": faults.notes,
            "faults": faults,
            "faultsOfNodes": self.faults.totals_by_node(),
            "nodes": nodes.into_iter().map(|(name, _)| name).collect::<Vec<_>>(),
            "keys": KEYS,
            "verdicts": Verdict::ALL.map(Verdict::name),
            "viewsInAPack": VIEWS_IN_A_PACK,
        });
        data["jobs"] = Value::Array(self.rows);
        for section in self.summary.sections(&frame, &self.summary) {
            data[section.key] = json!(section.table);
        }
        super::html::page("showSite", &data, &self.packs)
    }
}
