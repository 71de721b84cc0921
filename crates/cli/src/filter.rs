//! Choosing jobs by what their records say, which sacct can't do.

use std::collections::BTreeSet;

use clap::Args;
use clap::builder::PossibleValuesParser;
use gpuacct_advice::{Verdict, finding_names};
use gpuacct_config::{Advice, FINDINGS};
use gpuacct_record::hostlist;
use gpuacct_views::{Judged, STATUSES};

use crate::error::{Error, say};

#[derive(Args)]
#[command(next_help_heading = "Which jobs, by their records")]
pub struct Filter {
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

impl Filter {
    /// The site's patterns are findings too, so the names can be checked only with its settings.
    pub fn check(&self, advice: &Advice) -> Result<(), Error> {
        let patterns = advice.patterns.iter().map(|pattern| pattern.name.as_str());
        let known: Vec<_> = FINDINGS.into_iter().chain(patterns).map(str::to_owned).collect();
        for name in &self.finding {
            if !known.contains(name) {
                return Err(Error::NoSuchFinding { name: name.clone(), known });
            } else if advice.off.contains(name) {
                say(format_args!("no job has the finding `{name}`, since advice.off turns it off"));
            }
        }
        Ok(())
    }

    pub fn keeps_node(&self, name: &str) -> bool {
        self.node.is_empty() || self.node.iter().any(|nodes| nodes.contains(name))
    }

    pub fn keeps(&self, job: &Judged, advice: &Advice) -> bool {
        let is_in = |names: &[String], name: &str| {
            names.is_empty() || names.iter().any(|listed| listed == name)
        };
        let contains = |wanted: &Option<String>, text: &dyn Fn() -> Option<String>| {
            let holds = |wanted: &String| {
                text().is_some_and(|text| text.to_lowercase().contains(&wanted.to_lowercase()))
            };
            wanted.as_ref().is_none_or(holds)
        };
        let has_label = |wanted: &String| {
            job.run.record.gpuacct.labels.contains_key(wanted)
                || job.labels().any(|label| label == *wanted)
        };
        let has_finding =
            || finding_names(&job.run, advice).iter().any(|name| is_in(&self.finding, name));
        let ran_on = |nodes: &BTreeSet<String>| !job.nodes().is_disjoint(nodes);
        is_in(&self.verdict, job.verdict.name())
            && is_in(&self.status, job.status())
            && self.label.iter().all(has_label)
            && contains(&self.name, &|| job.run.job.name.clone())
            && contains(&self.program, &|| job.program())
            && contains(&self.model, &|| job.model())
            && (self.node.is_empty() || self.node.iter().any(ran_on))
            && self.min_wasted.is_none_or(|hours| {
                job.time.wasted.is_some_and(|secs| secs as f64 >= hours * 3600.0)
            })
            && self.max_busy.is_none_or(|pct| job.time.busy_pct().is_some_and(|busy| busy <= pct))
            && (self.finding.is_empty() || has_finding())
    }
}
