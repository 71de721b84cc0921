//! What `top` and the review page cost, against sacct itself and the tools that sites have.

use std::fmt::Write as _;
use std::fs;
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gpuacct_lab::browser::Browser;
use gpuacct_lab::layout::{self, USUAL_RELEASE};
use gpuacct_lab::peers::{DEFENSE_SHIELD, REPORTSEFF, with_peers};
use gpuacct_lab::story::{self, HEADER};
use gpuacct_lab::{Lab, print_figure};

use super::median::median;
use crate::shell::{self, announce};

const STORED_JOBS: u32 = 100_000;
const PAGE_JOBS: u32 = 50_000;
/// So many different jobs are repeated, with new ids, to make up a million.
const DIFFERENT_JOBS: u32 = 10_000;
const ROUNDS: usize = 3;
/// Runs the real sacct once for each caller, and replays its output from then on.
const REPLAY: &str = r#"#!/bin/bash
saved=/srv/replay-$CALLER-$([[ $* == *--helpformat* ]] && echo help || echo jobs)
[[ -e $saved ]] || /usr/bin/sacct "$@" >"$saved"
exec cat "$saved"
"#;

pub fn run() -> Result<()> {
    streaming()?;
    on_slurmdbd()?;
    page()
}

fn gpuacct(words: &str) -> Command {
    let mut command = Command::new(layout::stage(USUAL_RELEASE).join("usr/bin/gpuacct"));
    command.args(words.split(' '));
    command
}

fn streaming() -> Result<()> {
    announce("Streaming a million jobs through top");
    let week = story::week(DIFFERENT_JOBS);
    let rows: Vec<_> =
        week.lines().skip(1).filter_map(|row| Some(row.split_once('|')?.1)).collect();
    let measure = |jobs: usize| -> Result<(f64, f64)> {
        let started = Instant::now();
        let mut top =
            gpuacct("top --json --from -").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut input =
            BufWriter::with_capacity(1 << 16, top.stdin.take().context("it was piped")?);
        input.write_all(HEADER.as_bytes())?;
        (1..=jobs)
            .zip(rows.iter().cycle())
            .try_for_each(|(id, row)| writeln!(input, "{id}|{row}"))?;
        input.flush()?;
        let status = fs::read_to_string(format!("/proc/{}/status", top.id()))?;
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        drop(input);
        let output = top.wait_with_output()?.stdout;
        ensure!(jobs_in(&output)? == jobs as u64, "top lost jobs");
        Ok((started.elapsed().as_secs_f64(), peak.context("no VmHWM")?.parse::<f64>()? / 1024.0))
    };
    let ((tenth_secs, _), (secs, mib)) = (measure(100_000)?, measure(1_000_000)?);
    print_figure(
        "`top`'s memory for 1,000,000 jobs",
        format!("{mib:.1} MiB"),
        "under 100 MiB",
        mib < 100.0,
    );
    let ratio = secs / tenth_secs;
    let measured = format!("{ratio:.1}x ({secs:.1} s, {tenth_secs:.2} s)");
    print_figure(
        "`top`'s time for 1,000,000 jobs against 100,000",
        measured,
        "linear: at most 12x",
        ratio <= 12.0,
    );
    Ok(())
}

fn jobs_in(top: &[u8]) -> Result<u64> {
    let rows: Vec<serde_json::Value> = serde_json::from_slice(top)?;
    Ok(rows.iter().filter_map(|row| row["jobs"].as_u64()).sum())
}

fn on_slurmdbd() -> Result<()> {
    announce("Filling a slurmdbd with 100,000 jobs");
    let lab = with_peers(Lab::of(1).release(USUAL_RELEASE)).file("/srv/bin/sacct", REPLAY).start();
    fill_database(&lab)?;
    ensure!(
        jobs_in(lab.root("gpuacct top --json").as_bytes())? == u64::from(STORED_JOBS),
        "top lost jobs"
    );
    let time = |script: &str| {
        let started = Instant::now();
        lab.root(&format!("{script} >/dev/null"));
        started.elapsed().as_secs_f64()
    };
    let in_turns = |scripts: &[&str]| {
        let rounds: Vec<Vec<_>> =
            (0..ROUNDS).map(|_| scripts.iter().map(|script| time(script)).collect()).collect();
        (0..scripts.len())
            .map(|nth| median(rounds.iter().map(|round| round[nth]).collect()))
            .collect::<Vec<_>>()
    };
    let sacct =
        format!("sacct -aDXP --noconvert -S now-7days -o {}", gpuacct_slurm::listing::FIELDS);
    let secs = in_turns(&["gpuacct top", &sacct]);
    let ratio = secs[0] / secs[1];
    let measured = format!("{ratio:.2}x ({:.1} s, {:.1} s)", secs[0], secs[1]);
    print_figure("`top` against bare sacct, 100,000 jobs", measured, "at most 1.2x", ratio <= 1.2);

    announce("Timing reportseff and Job Defense Shield on the same jobs");
    lab.root(&format!("{sacct} >/srv/jobs.txt"));
    let replayed = |name: &str, line: &str| format!("CALLER={name} PATH=/srv/bin:$PATH {line}");
    let peers = [
        (
            "reportseff",
            replayed(
                "reportseff",
                &format!("{REPORTSEFF} --since d=7 --extra-args -aX --format +GPUEff,GPUMem"),
            ),
        ),
        ("Job Defense Shield", replayed("shield", DEFENSE_SHIELD)),
    ];
    let first_runs = peers.each_ref().map(|(_, script)| lab.root(script));
    ensure!(first_runs[0].lines().count() > STORED_JOBS as usize, "reportseff left jobs out");
    ensure!(
        first_runs[1].contains("100000 jobs in the cleaned") && first_runs[1].contains("Eff(%)"),
        "{}",
        first_runs[1]
    );
    let secs = in_turns(&["cat /srv/jobs.txt | gpuacct top --from -", &peers[0].1, &peers[1].1]);
    for ((name, _), theirs) in peers.iter().zip(&secs[1..]) {
        let ratio = theirs / secs[0];
        let measured = format!("{ratio:.1}x faster ({:.2} s, {theirs:.1} s)", secs[0]);
        print_figure(
            &format!("`top` against {name}, sacct's time aside"),
            measured,
            "at least 10x",
            ratio >= 10.0,
        );
    }
    Ok(())
}

/// Fills the database with copies of a real job's row. They get a made-up week's figures in JS1,
/// which all the tools read.
fn fill_database(lab: &Lab) -> Result<()> {
    lab.submit("--gres=gpu:1", "true").completed();
    let sql = |query: &str| {
        lab.root(&format!("mariadb -N --local-infile slurm_acct_db <<'END'\n{query}\nEND"))
    };
    let (mut rows, now): (_, i64) = (String::new(), lab.root("date +%s").parse()?);
    let stories: Vec<_> = (0..DIFFERENT_JOBS)
        .map(|nth| story::of_a_week(nth, DIFFERENT_JOBS))
        .map(|story| (story.js1(), story))
        .collect();
    for (id, (js1, story)) in (2..STORED_JOBS + 2).zip(stories.iter().cycle()) {
        let (start, nodes) = (now - 500_000 + i64::from(id) * 4, story.gpus.len() as u64);
        let tres = format!(
            "1={},2={},4={nodes},1001={}",
            story.cores * nodes,
            story.memory_gib * nodes * 1024,
            story.gpus.concat().len()
        );
        writeln!(
            rows,
            "{id}\t{}\t{start}\t{}\t{}\t{nodes}\t{tres}\t{}\t{js1}",
            1000 + id % 2,
            start + story.secs as i64,
            story.limit_secs / 60,
            story.name
        )?;
    }
    fs::write(lab.path("/srv/rows.tsv"), rows)?;
    let own = [
        ("id_job", "id"),
        ("id_user", "uid"),
        ("time_submit", "began"),
        ("time_eligible", "began"),
        ("time_start", "began"),
        ("time_end", "ended"),
        ("timelimit", "minutes"),
        ("nodes_alloc", "nodes"),
        ("tres_alloc", "tres"),
        ("job_name", "name"),
        ("admin_comment", "js1"),
        ("job_db_inx", "id"),
        ("account", "account"),
    ];
    let columns = sql(
        "select column_name from information_schema.columns where table_name = 'lab_job_table' order by ordinal_position",
    );
    let value = |column: &str| match own.iter().find(|(name, _)| *name == column) {
        Some((_, "account")) => "'physics'".to_owned(),
        Some((_, source)) => format!("made.{source}"),
        None => format!("model.`{column}`"),
    };
    let values: Vec<_> = columns.lines().map(value).collect();
    sql(&format!(
        "set global innodb_buffer_pool_size = 1 << 30;
         create temporary table made (id int, uid int, began int, ended int, minutes int, nodes int, tres text, name text, js1 text);
         load data local infile '/srv/rows.tsv' into table made;
         create temporary table model select * from lab_job_table;
         delete from lab_job_table;
         insert into lab_job_table select {} from made, model;",
        values.join(", ")
    ));
    Ok(())
}

fn page() -> Result<()> {
    announce("Opening a review of 50,000 jobs");
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("week.txt"), story::week(PAGE_JOBS))?;
    shell::run(gpuacct("html --from week.txt -o week.html").current_dir(folder.path()))?;
    let (browser, page) = (Browser::start(), folder.path().join("week.html"));
    let open = |_| {
        browser.open(&page);
        browser.eval("performance.now()").as_f64().unwrap_or(f64::NAN) / 1000.0
    };
    let secs = median((0..ROUNDS).map(open).collect());
    ensure!(
        browser.texts("#count")[0].ends_with("50,000 jobs") && browser.texts("canvas").len() == 1,
        "the page is not whole"
    );
    let measured = format!("{secs:.2} s, {} MiB", page.metadata()?.len() >> 20);
    print_figure("Opening a review of 50,000 jobs", measured, "under 2 s", secs < 2.0);
    Ok(())
}
