//! The job's share of its node's energy.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gpuacct_config::HostSettings;
use gpuacct_os::{files, log, paths};
use gpuacct_record::{JobId, PowerMeter};
use serde::{Deserialize, Serialize};

use crate::power_shares::{Account, Books};
use crate::source::{Found, Lane, Moment, SampleContext, Source};
use crate::{claims, meters};

/// A job's watcher opens its account well within this time of the prolog's claim.
const TIME_TO_JOIN: Duration = Duration::from_secs(10);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Power {
    power_meter: Option<PowerMeter>,
    power_account: Account,
}

impl Source for Power {
    fn sample(&mut self, context: &SampleContext) {
        let meter = match context.moment {
            Moment::Start => choose(context),
            _ => self.power_meter,
        };
        let Some(meter) = meter else { return };
        // A slow meter is read outside the lock, and by only one of the node's watchers.
        let is_turn =
            context.moment == Moment::Running && meters::gives_watts(meter) && claim_turn(context);
        let watts = is_turn.then(|| meters::watts(&context.root, meter));
        let kept = with_books(context, |books| {
            keep_books(books, context, meter, watts.flatten());
            if watts == Some(None) && books.watts.is_none() {
                note_silence(context, meter);
            }
            (books.meter, books.accounts.get(&context.job).copied())
        });
        if let Some((meter, account)) = kept {
            (self.power_meter, self.power_account) = (meter, account.unwrap_or_default());
        }
    }

    fn report(&self, found: &mut Found) {
        found.host.node_joules = self.power_account.joules();
        found.detail.meter = self.power_meter;
        found.estimated_gpu_joules = (self.power_meter == Some(PowerMeter::Rapl))
            .then_some(self.power_account.gpu_joules.round() as u64);
    }

    fn give_up(&mut self) {
        self.power_account = Account::default();
    }

    /// The last sample reads no slow meter, and closes the job's account.
    fn must_end(&self) -> bool {
        true
    }

    fn lane(&self, context: &SampleContext) -> Lane {
        match (context.moment, self.power_meter) {
            (Moment::Running, Some(meter)) if meters::gives_watts(meter) => Lane::Slow,
            (_, meter) => context.apart_if(meter.is_some()),
        }
    }

    fn survey(&self, root: &Path, settings: &HostSettings) -> Option<String> {
        let answers = |&meter: &PowerMeter| {
            !meters::gives_watts(meter) || meters::watts(root, meter).is_some()
        };
        let meter = meters::find(root, settings).into_iter().find(answers)?;
        Some(format!("node power ({meter})"))
    }
}

fn in_run(context: &SampleContext, name: &str) -> PathBuf {
    let path = paths::in_run(name);
    context.root.join(path.strip_prefix("/").unwrap_or(&path))
}

/// Many nodes have a meter that never answers. Later jobs take the next best, until a reboot.
fn choose(context: &SampleContext) -> Option<PowerMeter> {
    let answers = |&meter: &PowerMeter| !silence_mark(context, meter).exists();
    let found = meters::find(&context.root, &context.settings);
    found.iter().copied().find(answers).or(found.first().copied())
}

fn silence_mark(context: &SampleContext, meter: PowerMeter) -> PathBuf {
    in_run(context, &format!("power-{meter:?}-is-silent").to_lowercase())
}

fn note_silence(context: &SampleContext, meter: PowerMeter) {
    // One failure may be a busy BMC, so the meter has until the job is this old.
    if Duration::from_millis(context.age_ms) > TIME_TO_JOIN {
        let _ = std::fs::write(silence_mark(context, meter), "");
    }
}

fn claim_turn(context: &SampleContext) -> bool {
    let claim = |books: &mut Books| {
        let is_due = context.is_time_for_costly(books.asked_ms);
        books.asked_ms = if is_due { context.uptime_ms } else { books.asked_ms };
        is_due
    };
    with_books(context, claim).unwrap_or(false)
}

fn with_books<T>(context: &SampleContext, change: impl FnOnce(&mut Books) -> T) -> Option<T> {
    let outcome = files::edit(&in_run(context, "power.json"), |text| {
        let mut books = serde_json::from_str(text).unwrap_or_default();
        let outcome = change(&mut books);
        (serde_json::to_string(&books).ok(), outcome)
    });
    outcome
        .map_err(|error| log::once("power", format_args!("can't split the node's energy: {error}")))
        .ok()
}

fn keep_books(books: &mut Books, context: &SampleContext, meter: PowerMeter, watts: Option<f64>) {
    let claims: Vec<(JobId, PathBuf)> = files::list(&in_run(context, "claims").join(claims::NODE))
        .filter_map(|claim| Some((JobId(claim.file_name()?.to_str()?.parse().ok()?), claim)))
        .collect();
    books
        .accounts
        .retain(|job, _| *job == context.job || claims.iter().any(|(holder, _)| holder == job));
    let has_others =
        books.accounts.iter().any(|(job, account)| *job != context.job && !account.has_left);
    let is_silent = |old| old != meter && silence_mark(context, old).exists();
    if context.moment == Moment::Start && (!has_others || books.meter.is_some_and(is_silent)) {
        books.start_over(meter, context.uptime_ms);
    }
    let Some(meter) = books.meter else { return };
    books.watts = watts.map(|watts| (context.uptime_ms, watts)).or(books.watts);
    let energies = (!meters::gives_watts(meter)).then(|| meters::energies(&context.root, meter));
    books.settle(context.uptime_ms, energies.flatten());
    // A job that gpuacct leaves alone has no account, so its energy would go to the others.
    let is_stranger = |(job, claim): &(JobId, PathBuf)| {
        let age = || claim.metadata().ok()?.modified().ok()?.elapsed().ok();
        *job != context.job && !books.accounts.contains_key(job) && age() > Some(TIME_TO_JOIN)
    };
    if claims.iter().any(is_stranger) {
        books.give_up();
    }
    if context.moment == Moment::Start {
        return books.join(context.job, context.cores.unwrap_or(1));
    }
    if books.accounts.get(&context.job).is_some_and(|account| !account.has_left) {
        books.correct(context.job, context.gpus);
        books
            .accounts
            .entry(context.job)
            .and_modify(|account| account.has_left = context.moment == Moment::End);
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::time::SystemTime;

    use super::*;
    use crate::made_up::{Root, found_by};
    use crate::source::GpuDraw;

    fn sensor(root: &Root, watts: u64) {
        root.write("sys/class/hwmon/hwmon3/device/name", "power_meter");
        root.write("sys/class/hwmon/hwmon3/device/power1_average", watts * 1_000_000);
    }

    #[test]
    fn each_job_gets_its_gpus_and_a_share_of_the_rest_by_its_cores() {
        let (root, mut jobs) = (Root::new(), [Power::default(), Power::default()]);
        sensor(&root, 1000);
        // The first job has 3 cores and GPUs that draw 600 W, and ends at 60 s. The other has 1 core.
        for (secs, job, moment) in [
            (0, 0, Moment::Start),
            (0, 1, Moment::Start),
            (20, 1, Moment::Running),
            (30, 0, Moment::Running),
            (50, 1, Moment::Running),
            (60, 0, Moment::End),
            (70, 1, Moment::End),
            (71, 1, Moment::End),
        ] {
            root.write(&format!("run/gpuacct/claims/node/{job}"), "");
            let gpus = (job == 0).then_some(GpuDraw { joules: 600.0 * secs as f64, watts: 600.0 });
            let context = SampleContext {
                job: JobId(job),
                cores: Some([3, 1][job as usize]),
                gpus,
                moment,
                ..root.at(secs)
            };
            jobs[job as usize].sample(&context);
        }
        let joules = jobs.each_ref().map(|job| found_by(job).host.node_joules);
        assert_eq!(joules, [Some(60 * (600 + 300)), Some(60 * 100 + 10 * 1000)]);
    }

    #[test]
    fn a_silent_meter_or_a_job_that_is_not_watched_leaves_the_energy_unknown() {
        let root = Root::new();
        let run = || {
            let mut source = Power::default();
            for secs in [0, 20, 40] {
                root.write("sys/class/powercap/intel-rapl:0/energy_uj", secs * 150_000_000);
                source.sample(&root.at(secs));
            }
            (source.power_meter, found_by(&source).host.node_joules)
        };
        sensor(&root, 4_294_967);
        root.write("sys/class/powercap/intel-rapl:0/name", "package-0");
        assert_eq!(run(), (Some(PowerMeter::Hwmon), None));
        assert_eq!(run(), (Some(PowerMeter::Rapl), Some(6000)));

        root.write("run/gpuacct/claims/node/8", "");
        let claim = File::open(root.path().join("run/gpuacct/claims/node/8")).unwrap();
        claim.set_modified(SystemTime::now() - 2 * TIME_TO_JOIN).unwrap();
        assert_eq!(run(), (Some(PowerMeter::Rapl), None));
    }
}
