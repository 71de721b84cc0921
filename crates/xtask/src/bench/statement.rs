//! What a month's statement costs, against `top` on the same jobs.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpuacct_lab::layout::{self, USUAL_RELEASE};
use gpuacct_lab::print_figure;
use gpuacct_lab::story::{self, HEADER};

use super::median::median;
use crate::shell::announce;

const JOBS: usize = 1_000_000;
const DIFFERENT_JOBS: u32 = 10_000;
const ROUNDS: usize = 3;
/// The made-up week lies in this month.
const PERIOD: &str = "-S 2027-01-01 -E 2027-02-01";
const GRANTS: &str = "account,hours,start\nphysics,9000000,2026-01-01\nbiology,9000000,2026-01-01\nvision,9000000,2026-01-01\nclimate,9000000,2026-01-01\n";

pub fn run() -> Result<()> {
    announce("Making a statement for a million jobs");
    let (folder, week) = (tempfile::tempdir()?, story::week(DIFFERENT_JOBS));
    std::fs::write(folder.path().join("grants.csv"), GRANTS)?;
    let rows: Vec<_> =
        week.lines().skip(1).filter_map(|row| Some(row.split_once('|')?.1)).collect();
    let mut dump = BufWriter::new(File::create(folder.path().join("month.txt"))?);
    dump.write_all(HEADER.as_bytes())?;
    (1..=JOBS).zip(rows.iter().cycle()).try_for_each(|(id, row)| writeln!(dump, "{id}|{row}"))?;
    dump.into_inner()?.sync_all()?;
    // Gives the seconds and the MiB.
    let measure = |words: &str, jobs_in_a_row: &str| -> Result<(f64, f64)> {
        let mut timed = Command::new("/usr/bin/time");
        timed.args(["-f", "%e %M"]).arg(layout::stage(USUAL_RELEASE).join("usr/bin/gpuacct"));
        let output = timed
            .args(format!("{words} {PERIOD} --json --from month.txt").split(' '))
            .current_dir(&folder)
            .output()?;
        let rows: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout)?;
        let jobs: u64 = rows.iter().filter_map(|row| row.pointer(jobs_in_a_row)?.as_u64()).sum();
        ensure!(jobs == JOBS as u64, "`{words}` lost jobs");
        let said = String::from_utf8(output.stderr)?;
        let (secs, kib) = said.trim().split_once(' ').context("time gave no figures")?;
        Ok((secs.parse()?, kib.parse::<f64>()? / 1024.0))
    };
    let (mut top, mut statement, mut mib) = (Vec::new(), Vec::new(), 0.0_f64);
    for _ in 0..ROUNDS {
        top.push(measure("top --no-compare", "/jobs")?.0);
        let (secs, own_mib) = measure("statement --grants grants.csv", "/total/jobs")?;
        statement.push(secs);
        mib = mib.max(own_mib);
    }
    let (top, statement) = (median(top), median(statement));
    let measured = format!("{:.2}x ({statement:.1} s, {top:.1} s)", statement / top);
    print_figure(
        "`statement` against `top`, 1,000,000 jobs",
        measured,
        "at most 1.2x",
        statement / top <= 1.2,
    );
    print_figure(
        "`statement`'s memory for 1,000,000 jobs",
        format!("{mib:.1} MiB"),
        "under 100 MiB",
        mib < 100.0,
    );
    Ok(())
}
