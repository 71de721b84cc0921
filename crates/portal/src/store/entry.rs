//! All that the index holds for one job, worked out under the site's present settings.

use gpuacct_advice::{Verdict, finding_names, mig};
use gpuacct_config::Config;
use gpuacct_record::Period;
use gpuacct_views::calendar;
use gpuacct_views::daily::Days;
use gpuacct_views::fields::{FIELDS, JobField};
use gpuacct_views::groups::{self, By};
use gpuacct_views::node_models::{NodeModels, lacks_its_model};
use gpuacct_views::table::Cell;
use gpuacct_views::totals::Totals;
use gpuacct_views::{Judged, NONE, UNKNOWN};
use jiff::tz::TimeZone;
use rusqlite::types::Value;

use super::stored::Stored;
use super::sums::{self, Share};
use super::waste::Band;
use super::words::{self, FLAGS, Field};
use crate::cluster::HOME;
use crate::site::now;

/// The columns by which a list can be sorted, besides the order of its keys.
/// A new one goes last, as it does in an earlier release's file.
pub const COLUMNS: [&str; 14] = [
    "job",
    "name",
    "user",
    "account",
    "state",
    "start",
    "elapsed_secs",
    "gpus",
    "working_pct",
    "wasted_gpu_hours",
    "wasting_gpus",
    "verdict",
    "now",
    "cluster",
];

/// A part of a word is not looked for in these. The text has the short form of the node list.
const NOT_IN_THE_TEXT: [&str; 6] = ["node", "state", "status", "verdict", "finding", "own_account"];

pub struct Entry {
    pub key: i64,
    /// It is negative for an earlier size of a job, which is in no list.
    pub raw_id: i64,
    pub id: String,
    pub start: Option<i64>,
    pub columns: [Value; COLUMNS.len()],
    pub words: String,
    /// A part of a word is looked for in this.
    pub text: String,
    pub packed: Vec<u8>,
    pub share: Share,
    /// Of two rows of one job, the one that tells more stays.
    pub rank: (bool, bool),
    /// It holds the job's end, if its record or a fuller one may yet come.
    pub awaits_record: Option<i64>,
    /// What its record tells of its nodes. It is absent for a job whose own model is unknown.
    pub models: Option<NodeModels>,
}

impl Entry {
    pub fn of(stored: &Stored, config: &Config, zone: &TimeZone) -> Self {
        let judged = stored.judge(config);
        let (run, job, details) = (&judged.run, &judged.run.job, &judged.run.record.gpuacct);
        let found = finding_names(run, &config.advice);
        let names = names(&judged, &found);
        let is_whole = run.has_record() && details.reported >= details.nodes;
        let wasting_gpus = stored.queue.as_ref().and_then(|queue| queue.now.wasting_gpus);
        let column = |key| match key {
            "wasting_gpus" => wasting_gpus.into(),
            "now" => stored
                .queue
                .as_ref()
                .and_then(|queue| queue.now.activity.clone().or(queue.reason.clone()))
                .into(),
            _ => sortable(JobField::of(key).cell(&judged, &config.advice)),
        };
        let parts = names.iter().filter(|(field, _)| !NOT_IN_THE_TEXT.contains(&field.0));
        let parts = parts.map(|(_, name)| name).chain(&run.job.node_list);
        let (is_listed, mut models) = (!judged.is_earlier_size(), NodeModels::default());
        models.add_record(run);
        let mut words = if is_listed {
            words(&judged, &names, &found, stored, config, zone)
        } else {
            String::new()
        };
        if stored.cluster != HOME && is_listed {
            words += &format!(" {} {}", words::ELSEWHERE, words::on_cluster(stored.cluster));
        }
        let mut entry = Self {
            key: stored.key(),
            raw_id: i64::from(stored.number()) * if is_listed { 1 } else { -1 },
            id: run.id(),
            start: job.start,
            columns: COLUMNS.map(column),
            words,
            text: parts.fold(run.id(), |text, part| text + " " + part).to_lowercase(),
            packed: stored.pack(),
            share: Share::default(),
            rank: (run.has_record(), run.has_started()),
            awaits_record: job.end.filter(|_| run.has_started() && !is_whole && is_listed),
            models: (!lacks_its_model(run)).then_some(models),
        };
        if stored.queue.is_none() {
            entry.share = share(
                &Judged { has_earlier_sizes_apart: true, ..judged },
                stored,
                &names,
                &found,
                zone,
            );
        }
        entry
    }

    /// Gives what a job from the queue adds to the sums. As in the commands, its figures are yet to come.
    pub fn share_so_far(stored: &Stored, config: &Config, zone: &TimeZone) -> Share {
        let judged = stored.judge(config);
        share(&judged, stored, &names(&judged, &[]), &[], zone)
    }
}

fn sortable(cell: Cell) -> Value {
    match cell {
        Cell::Text(text) => text.into(),
        Cell::Time(secs) => secs.into(),
        Cell::Count(number) | Cell::Percent(number) | Cell::Seconds(number) => {
            (number as f64).into()
        }
        Cell::Figure(number) => number.into(),
        _ => Value::Null,
    }
}

pub fn fits_mig(Judged { run, .. }: &Judged, config: &Config) -> bool {
    mig::candidate(run, &config.advice).is_some_and(|small| small.fits.is_some())
}

/// An efficient job's findings are about its cores, memory or time limit, and save no GPU time.
fn main_finding<'a>(judged: &Judged, findings: &'a [String]) -> Option<&'a String> {
    findings.first().filter(|name| judged.verdict == Verdict::Wasteful || *name == "hung")
}

type Names = Vec<(Field, String)>;

/// Lists the job's names in each field that it can be found by.
fn names(judged: &Judged, findings: &[String]) -> Names {
    let mut names = Names::from_iter(findings.iter().map(|name| (Field("finding"), name.clone())));
    for (field, name) in FIELDS
        .iter()
        .filter_map(|field| Some((field, field.name.filter(|name| *name != "cluster")?)))
    {
        // These are shown as rows of their own, and a row must lead to its jobs.
        let keeps_unknown =
            matches!(name, "user" | "account" | "partition" | "software" | "gpu_type");
        let is_told = |value: &String| keeps_unknown || (value != UNKNOWN && value != NONE);
        names.extend(
            groups::names(judged, field)
                .into_iter()
                .filter(is_told)
                .map(|value| (Field(name), value)),
        );
    }
    names
}

fn words(
    judged: &Judged,
    names: &Names,
    findings: &[String],
    stored: &Stored,
    config: &Config,
    zone: &TimeZone,
) -> String {
    let (run, job, details) = (&judged.run, &judged.run.job, &judged.run.record.gpuacct);
    let (id, raw_id) = (run.id(), job.id.to_string());
    let other_ids = [id.split(['_', '+']).next().unwrap_or_default(), &raw_id];
    let fits_mig = fits_mig(judged, config);
    let bands = || judged.time.wasted.into_iter().flat_map(Band::all_holding);
    let status = stored.queue.as_ref().map(|queue| &queue.now);
    let ran = job
        .start
        .filter(|_| run.has_started())
        .map(|start| Period { start, end: job.end.unwrap_or_else(now).saturating_add(1) });
    let days = ran.into_iter().flat_map(|period| calendar::days_outlasted(period, zone));
    let flags = [
        !details.faults.is_empty(),
        details.idle.as_ref().is_some_and(|idle| idle.warnings > 0),
        fits_mig,
        status.and_then(|now| now.wasting_gpus).or(judged.time.wasted.map(|secs| secs as f64))
            > Some(0.0),
        run.may_have_gpus(),
        status.is_some_and(|now| now.is_wasteful(&config.advice)),
        status.is_some_and(|now| now.stands_still(&config.advice)),
    ];
    let programs = details.per_node.iter().flat_map(|node| &node.programs);
    let words = (names.iter().map(|(field, name)| field.word(name)))
        .chain([words::ID.word(&id), words::owned_by(&job.user)])
        .chain(
            other_ids.into_iter().filter(|other| *other != id).map(|id| words::OTHER_ID.word(id)),
        )
        .chain(job.account.as_deref().map(words::charged_to))
        .chain(programs.map(|name| words::PROGRAM.word(name)))
        .chain(main_finding(judged, findings).map(|name| words::MAIN_FINDING.word(name)))
        .chain(
            FLAGS.into_iter().zip(flags).filter(|flag| flag.1).map(|flag| words::HAS.word(flag.0)),
        )
        .chain(days.map(|day| words::RAN_PAST.word(&day.to_string())))
        .chain(bands().map(|band| band.word(&words::WASTE)))
        .chain(bands().filter(|_| fits_mig).map(|band| band.word(&words::MIG_WASTE)));
    words.fold(words::EVERY_JOB.to_owned(), |all, word| all + " " + &word)
}

/// Jobs count as they do in `gpuacct top`: those without GPUs only with their billing, unless the
/// question is what ran.
fn share(
    judged: &Judged,
    stored: &Stored,
    names: &Names,
    findings: &[String],
    zone: &TimeZone,
) -> Share {
    let days_of = |whole| Days::of(judged, whole, zone).weighed(&stored.ran_by_month);
    let (days, mut share) =
        (days_of(Totals::of_whole(judged)), Share { cluster: stored.cluster, ..Share::default() });
    let named = |wanted: &'static str| {
        names.iter().filter(move |(field, _)| field.0 == wanted).map(|(_, name)| name.clone())
    };
    let one = |field| named(field).next().unwrap_or_default();
    days.share_out(&[], |_, day, totals| share.days.push((day, totals.clone())));
    let billed = [
        (sums::USER, one("user"), String::new()),
        (sums::ACCOUNT, one("account"), one("user")),
        (sums::PARTITION, one("partition"), one("gpu_type")),
    ];
    if judged.run.may_have_gpus() {
        share.groups.extend(billed);
        share.groups.extend(main_finding(judged, findings).into_iter().flat_map(|name| {
            [
                (sums::FINDING, one("user"), name.clone()),
                (sums::ACCOUNT_FINDING, one("account"), format!("{name} {}", one("user"))),
            ]
        }));
        days.share_out(&[By::of("node")], |node, day, totals| {
            share.others.push(((sums::NODE, node[0].clone(), String::new()), day, totals.clone()));
        });
    } else {
        days_of(Totals::billed(judged)).share_out(&[], |_, day, totals| {
            share.others.extend(billed.iter().map(|group| (group.clone(), day, totals.clone())));
        });
    }
    if judged.run.may_have_gpus() || judged.run.has_record() {
        for kind in groups::SOFTWARE {
            share.groups.extend(named(kind).map(|name| (kind, name, String::new())));
        }
    }
    // Thousands of these wait to be written.
    share.days.shrink_to_fit();
    share.groups.shrink_to_fit();
    share.others.shrink_to_fit();
    share
}
