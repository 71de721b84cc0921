//! The plan for one model of GPU, in sentences and as a table's row.

use gpuacct_advice::format::count;
use gpuacct_config::MigProfile;
use gpuacct_record::Period;
use gpuacct_record::units::percent;

use super::demand::Demand;
use super::geometry::{self, Counts, SHAPES};
use crate::table::{Cell, DATA_ONLY, Field, Table};
use crate::words::rounded;

pub struct Plan {
    pub(super) cluster: String,
    pub(super) model: String,
    pub(super) period: Period,
    pub(super) jobs: u64,
    pub(super) profiles: [Option<MigProfile>; SHAPES],
    pub(super) demand: Demand,
    pub(super) instances: Counts,
}

impl Plan {
    fn split_gpus(&self) -> u64 {
        geometry::gpus_needed(self.instances) as u64
    }

    fn job_secs(&self) -> u64 {
        self.demand.hosted_secs(self.demand.peaks())
    }

    fn most_jobs_at_once(&self) -> u64 {
        self.demand.hosted_at_once(self.demand.peaks())[1] as u64
    }

    fn hosted_pct(&self) -> Option<u64> {
        percent(self.demand.hosted_secs(self.instances), self.job_secs())
    }

    fn freed_secs(&self) -> f64 {
        self.demand.freed_secs(self.instances) as f64
    }

    fn mean_freed_gpus(&self) -> f64 {
        self.freed_secs() / self.period.secs() as f64
    }

    /// Gives the GPUs that are freed at the worst moment and at the best. Split GPUs that stand
    /// empty make that negative.
    fn freed_gpus(&self) -> [f64; 2] {
        let hosted = self.demand.hosted_at_once(self.instances);
        hosted.map(|jobs| jobs as f64 - self.split_gpus() as f64)
    }

    /// Lists the largest profile first, which is the order in which to create them.
    fn in_words(&self, instances: Counts) -> Vec<String> {
        let named = self.profiles.iter().zip(instances).rev().filter(|&(_, count)| count > 0);
        named.filter_map(|(profile, count)| Some(format!("{count} x {}", (*profile)?))).collect()
    }

    fn layouts(&self) -> Vec<String> {
        let line = |(gpus, layout)| {
            format!("{} into {}", count(gpus as u64, "GPU"), self.in_words(layout).join(" + "))
        };
        geometry::lay_out(self.instances).into_iter().map(line).collect()
    }

    /// Lists how many GPUs get each layout, with that layout's instances, the largest first.
    pub fn splits(&self) -> Vec<(usize, Vec<MigProfile>)> {
        let instances = |layout: Counts| {
            let counted = self.profiles.iter().zip(layout).rev();
            counted
                .flat_map(|(profile, count)| std::iter::repeat_n(*profile, count))
                .flatten()
                .collect()
        };
        geometry::lay_out(self.instances)
            .into_iter()
            .map(|(gpus, layout)| (gpus, instances(layout)))
            .collect()
    }

    pub fn lines(&self) -> Vec<String> {
        let cluster = (!self.cluster.is_empty()).then(|| format!(" on {}", self.cluster));
        let mut lines = vec![
            format!("{}{}", self.model, cluster.unwrap_or_default()),
            format!(
                "{} would have fitted an instance, for {} GPU-hours in all and at most {} at once.",
                count(self.jobs, "job"),
                rounded(self.job_secs() as f64 / 3600.0),
                count(self.most_jobs_at_once(), "GPU"),
            ),
        ];
        if self.split_gpus() == 0 {
            lines.push(
                "Split none, since a split GPU would have held one job or fewer on average."
                    .to_owned(),
            );
            return lines;
        }
        lines.push(format!("Split {}:", count(self.split_gpus(), "GPU")));
        lines.extend(self.layouts().iter().map(|layout| format!("- {layout}")));
        lines.extend(
            self.hosted_pct().map(|pct| {
                format!("Those instances would have taken {pct} % of these jobs' time.")
            }),
        );
        let effect = |gpus: f64| if gpus < 0.0 { "costs" } else { "frees" };
        let (mean, [worst, best]) = (self.mean_freed_gpus(), self.freed_gpus());
        lines.push(format!(
            "On average that {} {} GPUs, or {} GPU-hours in all.",
            effect(mean),
            rounded(mean.abs()),
            rounded(self.freed_secs().abs() / 3600.0),
        ));
        let at = |gpus: f64| format!("{} {}", effect(gpus), count(gpus.abs() as u64, "GPU"));
        lines.push(format!("At best it {}, and at worst it {}.", at(best), at(worst)));
        lines
    }
}

pub fn table(plans: &[Plan]) -> Table {
    const FIELDS: &[Field<Plan>] = &[
        ("cluster", "Cluster", DATA_ONLY, |plan| Cell::text(Some(&plan.cluster))),
        ("model", "Model", 0, |plan| Cell::text(Some(&plan.model))),
        ("period_start", "From", DATA_ONLY, |plan| Cell::Time(plan.period.start)),
        ("period_end", "To", DATA_ONLY, |plan| Cell::Time(plan.period.end)),
        ("jobs", "Jobs", 0, |plan| Cell::Count(plan.jobs)),
        ("allocated_gpu_hours", "GPU-h\nalloc", 1, |plan| {
            Cell::hours(Some(plan.job_secs() as f64))
        }),
        ("most_jobs_at_once", "Most\nat once", 2, |plan| Cell::Count(plan.most_jobs_at_once())),
        ("split_gpus", "GPUs\nto split", 0, |plan| Cell::Count(plan.split_gpus())),
        ("instances", "Instances", DATA_ONLY, |plan| {
            Cell::Text(plan.in_words(plan.instances).join(" + "))
        }),
        ("layouts", "Layouts", DATA_ONLY, |plan| Cell::Text(plan.layouts().join(", "))),
        ("hosted_pct", "Hosted", 2, |plan| Cell::of(Cell::Percent, plan.hosted_pct())),
        ("freed_gpu_hours", "GPU-h\nfreed", 0, |plan| Cell::hours(Some(plan.freed_secs()))),
        ("freed_gpus", "GPUs\nfreed", 2, |plan| Cell::Change(plan.mean_freed_gpus())),
        ("least_freed_gpus", "At worst", 3, |plan| Cell::Change(plan.freed_gpus()[0])),
        ("most_freed_gpus", "At best", 3, |plan| Cell::Change(plan.freed_gpus()[1])),
    ];
    Table::of(FIELDS, plans)
}
