//! Choosing jobs by what their records say, which sacct can't do.

use std::collections::BTreeSet;

use clap::Args;
use clap::builder::PossibleValuesParser;
use gpuacct_advice::Verdict;
use gpuacct_config::{Advice, FINDINGS};
use gpuacct_slurm::hostlist;
use gpuacct_views::STATUSES;
use gpuacct_views::filter::{Filter, Test};

use crate::error::{Error, say};

#[derive(Args, Default)]
#[command(next_help_heading = "Which jobs, by their records")]
pub struct FilterOptions {
    /// Jobs with one of these verdicts
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(Verdict::ALL.map(Verdict::name)))]
    verdict: Vec<String>,
    /// Jobs with one of these statuses
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(STATUSES))]
    status: Vec<String>,
    /// Jobs with one of these findings, such as unused_gpu
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    finding: Vec<String>,
    /// Jobs with all of these labels, such as exp=a, or exp for any value
    #[arg(long, value_delimiter = ',')]
    label: Vec<String>,
    /// Jobs whose name contains this
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Jobs whose program's name contains this
    #[arg(long, value_name = "TEXT")]
    program: Option<String>,
    /// Jobs whose GPU model contains this
    #[arg(long, value_name = "TEXT")]
    model: Option<String>,
    /// Jobs that ran on one of these nodes, such as n[01-04],n09
    #[arg(short = 'N', long, visible_alias = "nodelist", value_name = "NODES", value_parser = hosts)]
    node: Vec<BTreeSet<String>>,
    /// Jobs that wasted at least so many GPU-hours
    #[arg(long, value_name = "HOURS")]
    min_wasted: Option<f64>,
    /// Jobs whose GPUs were at most so busy
    #[arg(long, value_name = "PERCENT")]
    max_busy: Option<u64>,
}

fn hosts(list: &str) -> Result<BTreeSet<String>, String> {
    let names = hostlist::expand(list).map_err(|bad| bad.to_string())?;
    if names.is_empty() {
        Err("it names no node".to_owned())
    } else {
        Ok(names.into_iter().collect())
    }
}

impl FilterOptions {
    /// The site's patterns are findings too, so the names can be checked only with its settings.
    pub fn check(&self, advice: &Advice) -> Result<Filter, Error> {
        let patterns = advice.patterns.iter().map(|pattern| pattern.name.as_str());
        let known: Vec<_> = FINDINGS.into_iter().chain(patterns).map(str::to_owned).collect();
        for name in &self.finding {
            if !known.contains(name) {
                return Err(Error::NoSuchFinding { name: name.clone(), known });
            } else if advice.off.contains(name) {
                say(format_args!("no job has the finding `{name}`, since advice.off turns it off"));
            }
        }
        let any_of = |names: &[String]| {
            (!names.is_empty()).then(|| Test::AnyOf(names.iter().cloned().collect()))
        };
        let mut filter = Filter::default();
        filter.add("verdict", any_of(&self.verdict));
        filter.add("status", any_of(&self.status));
        filter.add("label", self.label.iter().cloned().map(Test::Has));
        for (field, part) in
            [("name", &self.name), ("program", &self.program), ("model", &self.model)]
        {
            filter.add(field, part.clone().map(Test::Contains));
        }
        filter.add("node", any_of(&self.node.iter().flatten().cloned().collect::<Vec<_>>()));
        filter.add("wasted_gpu_hours", self.min_wasted.map(Test::AtLeast));
        filter.add("busy_pct", self.max_busy.map(Test::AtMost));
        // This one is the slowest to work out.
        filter.add("finding", any_of(&self.finding));
        Ok(filter)
    }

    pub fn looks_at_records(&self) -> bool {
        let Self {
            verdict,
            status,
            finding,
            label,
            name,
            program,
            model,
            min_wasted,
            max_busy,
            node: _,
        } = self;
        [verdict, status, finding, label].iter().any(|list| !list.is_empty())
            || [name, program, model].iter().any(|text| text.is_some())
            || min_wasted.is_some()
            || max_busy.is_some()
    }

    pub fn keeps_all(&self) -> bool {
        self.node.is_empty() && !self.looks_at_records()
    }

    pub fn keeps_node(&self, name: &str) -> bool {
        self.node.is_empty() || self.node.iter().any(|nodes| nodes.contains(name))
    }
}
