//! What the portal costs: indexing against sacct itself, and pages with millions of jobs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use gpuacct_lab::layout::USUAL_RELEASE;
use gpuacct_lab::portal::{BEHIND_PROXY, OWN_USER, Portal};
use gpuacct_lab::story::{self, START, Story};
use gpuacct_lab::{Lab, print_figure};

use super::commands::{STORED_JOBS, fill_database};
use super::median::median;
use crate::shell::announce;

const VISITORS: u32 = 50;
const PAGES_EACH: u32 = 60;
/// A visitor asks for the next page this long after the last one came.
const PAUSE: Duration = Duration::from_secs(1);
/// The same jobs come again under new ids in each stretch of this many seconds, for 361 days.
const STRETCH_SECS: u32 = 100_000;
const STRETCHES: u32 = 312;
const USERS: u32 = 2000;
const ACCOUNTS: u32 = 200;
const NODES: u32 = 1000;
/// Stands in for sacct, since the lab's database is in memory. Each line of its file has a job's end
/// within a stretch, and then its row, whose times all begin with 18000.
const SACCT: &str = r#"#!/usr/bin/perl
my $all = "@ARGV";
my ($from, $to) = $all =~ /starttime=uts(\d+) --endtime=uts(\d+)/ or exit;
my ($delimiter) = $all =~ /--delimiter (\S+)/;
for my $stretch (int($from / 100000) .. int($to / 100000)) {
  my $nth = $stretch - FIRST;
  next if $nth < 0 || $nth >= STRETCHES;
  open my $rows, "<", "/srv/stretch.txt" or die;
  while (<$rows>) {
    my $end = $stretch * 100000 + substr($_, 0, 5, "");
    next if $end < $from || $end > $to;
    my $id = 1000 + $nth * EACH + $.;
    s/18000(?=\d{5}\b)/$stretch/g;
    s/\|/$delimiter/g;
    print "$id$delimiter$id$delimiter$_";
  }
}
"#;

fn at_the_usual_pace() -> String {
    BEHIND_PROXY.replace("refresh_secs = 1\n", "")
}

fn await_history(portal: &Portal) {
    while portal.api("root", "/notes")["notices"] != serde_json::json!([]) {
        thread::sleep(Duration::from_millis(100));
    }
}

fn jobs_in(lab: &Lab, portal: &Portal) -> Option<u64> {
    let earliest = lab.root("date -d '-2 years' +%F");
    portal.api("root", &format!("/usage?from={earliest}"))["total"]["jobs"].as_u64()
}

pub fn indexing() -> Result<()> {
    announce("Indexing 100,000 jobs from a real slurmdbd");
    let lab = Lab::of(1)
        .release(USUAL_RELEASE)
        .config(&(at_the_usual_pace() + "history_days = 7\n"))
        .start();
    fill_database(&lab);
    lab.enter_network();
    let sacct = format!(
        "sacct -aDXP --noconvert -S now-7days -o {} >/dev/null",
        gpuacct_slurm::listing::FIELDS
    );
    let (mut theirs, mut ours) = (Vec::new(), Vec::new());
    for round in 0..3 {
        let started = Instant::now();
        lab.root(&sacct);
        theirs.push(started.elapsed().as_secs_f64());
        let (started, portal) = (
            Instant::now(),
            lab.start_portal("head", "root", &format!("--state /lab/portal{round}")),
        );
        await_history(&portal);
        ours.push(started.elapsed().as_secs_f64());
        ensure!(jobs_in(&lab, &portal) == Some(STORED_JOBS.into()), "the portal lost jobs");
        portal.kill();
    }
    let (ours, theirs) = (median(ours), median(theirs));
    let measured = format!("{:.2}x ({ours:.1} s, {theirs:.1} s)", ours / theirs);
    print_figure(
        "Portal's indexing against bare sacct, 100,000 jobs",
        measured,
        "at most 1.2x",
        ours / theirs <= 1.2,
    );
    Ok(())
}

/// One user has a tenth of the jobs.
fn row_of_a_stretch(nth: u32, each: u32) -> String {
    let mut story = story::of_a_week(nth, each);
    let user = if nth.is_multiple_of(10) { 0 } else { nth * 7 % USERS };
    (story.user, story.account) = (format!("user{user}"), format!("account{}", user % ACCOUNTS));
    story.first_node = 1 + nth * 13 % (NODES - 1);
    story.start = START + 600 + i64::from(nth) * 68_000 / i64::from(each);
    let Story { user, account, name, start, secs, .. } = &story;
    let (end, run) = (start + *secs as i64, story.run());
    let (nodes, list, gpus) =
        (story.gpus.len(), run.job.node_list.unwrap_or_default(), story.gpus.concat().len());
    let (submit, limit) = (start - 600, run.job.time_limit.unwrap_or_default());
    format!(
        "{:05}lab|{user}|{account}|normal|normal|COMPLETED|{submit}|{submit}|{start}|{end}|{secs}|{limit}|{nodes}|{list}|8|billing=8,cpu=8,gres/gpu={gpus}|cpu=8,gres/gpu={gpus}|{name}|{}|\n",
        end - START,
        run.record.to_json(),
    )
}

pub fn visits(jobs: u32) -> Result<()> {
    let each = jobs.div_ceil(STRETCHES);
    announce(&format!("Indexing {} made-up jobs, which takes a while", each * STRETCHES));
    let lab = Lab::of(1).release(USUAL_RELEASE).config(&at_the_usual_pace()).start();
    let first = lab.now() / i64::from(STRETCH_SECS) - i64::from(STRETCHES);
    let sacct =
        SACCT.replace("FIRST", &first.to_string()).replace("STRETCHES", &STRETCHES.to_string());
    fs::write(
        lab.path("/srv/stretch.txt"),
        (0..each).map(|nth| row_of_a_stretch(nth, each)).collect::<String>(),
    )?;
    fs::write(lab.path("/usr/local/bin/sacct"), sacct.replace("EACH", &each.to_string()))?;
    lab.root(&format!(
        "{OWN_USER}; chmod +x /usr/local/bin/sacct; install -d -o gpuacct /lab/portal
         sacctmgr -i add account $(seq -s, -f account%g 10)
         for n in {{1..10}}; do
           useradd staff$n; useradd boss$n
           sacctmgr -i add user staff$n account=services adminlevel=operator
           sacctmgr -i add user boss$n account=account$n; sacctmgr -i add coordinator account=account$n names=boss$n
         done"
    ));
    lab.enter_network();
    let (started, portal) =
        (Instant::now(), lab.start_portal("head", "gpuacct", "--state /lab/portal"));
    await_history(&portal);
    let (secs, mib) = (started.elapsed().as_secs_f64(), lab.root("du -sm /lab/portal | cut -f1"));
    ensure!(jobs_in(&lab, &portal) == Some((each * STRETCHES).into()), "the portal lost jobs");
    print_figure(
        &format!("Portal's first indexing of {jobs} jobs"),
        format!("{secs:.0} s, {:.0} MiB of memory, {mib} MiB on disk", portal.peak_mib()),
        "counted",
        true,
    );

    announce("Visiting it");
    // A host may have dropped the index from its file cache, and then the first visits read the disk.
    let (measured, _) = visit_for_a_minute(&portal, 0, each);
    print_figure(
        "Portal's 95th percentile with 50 visitors, first minute",
        measured,
        "counted",
        true,
    );
    let (measured, worst_ms) = visit_for_a_minute(&portal, 1, each);
    print_figure(
        "The same in the second minute",
        measured,
        "100 ms for any page",
        worst_ms <= 100.0,
    );
    announce("Fetching all its jobs as CSV, while the visits go on for a minute");
    let (started, (rows, (measured, _))) = (
        Instant::now(),
        thread::scope(|scope| {
            let visits = scope.spawn(|| visit_for_a_minute(&portal, 2, each));
            (
                portal.count_lines("staff1", "/jobs?csv=ended") - 1,
                visits.join().expect("every page is answered"),
            )
        }),
    );
    ensure!(rows == (each * STRETCHES) as usize, "the CSV has {rows} jobs");
    print_figure("The same while a CSV of all jobs is sent", measured, "counted", true);
    print_figure("That CSV", format!("{:.0} s", started.elapsed().as_secs_f64()), "counted", true);
    let mib = portal.peak_mib();
    print_figure(
        "Portal's peak memory, that CSV included",
        format!("{mib:.0} MiB"),
        "under 200 MiB",
        mib < 200.0,
    );
    Ok(())
}

/// Gives the figures in words, and the slowest page's 95th percentile.
fn visit_for_a_minute(portal: &Portal, minute: u32, each: u32) -> (String, f64) {
    let visits: Vec<Vec<_>> = thread::scope(|scope| {
        let visitors: Vec<_> = (0..VISITORS)
            .map(|nth| scope.spawn(move || visit(portal, nth, minute, each)))
            .collect();
        visitors
            .into_iter()
            .map(|visitor| visitor.join().expect("every page is answered"))
            .collect()
    });
    let mut by_page = BTreeMap::<_, Vec<f64>>::new();
    visits.into_iter().flatten().for_each(|(page, ms)| by_page.entry(page).or_default().push(ms));
    let p95 = |mut times: Vec<f64>| {
        times.sort_by(f64::total_cmp);
        times[(times.len() * 95).div_ceil(100) - 1]
    };
    let all = p95(by_page.values().flatten().copied().collect());
    let by_page: Vec<_> = by_page.into_iter().map(|(page, times)| (p95(times), page)).collect();
    by_page.iter().for_each(|(ms, page)| eprintln!("{ms:6.0} ms  {page}"));
    let (worst, page) = by_page.iter().max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are pages");
    (format!("{all:.0} ms over all pages; {worst:.0} ms for the slowest, `{page}`"), *worst)
}

const OF_USERS: [&str; 7] = [
    "/runs",
    "/jobs",
    "/jobs?sort=-wasted_gpu_hours",
    "/jobs?q=rain",
    "/jobs/JOB",
    "/users/ME",
    "/compare?a=JOB&b=JOB",
];
const OF_COORDINATORS: [&str; 4] =
    ["/accounts/ACCOUNT/statement", "/jobs?sort=name", "/accounts", "/accounts/ACCOUNT"];
const OF_STAFF: [&str; 19] = [
    "/jobs?limit=100&sort=end&cursor=start",
    "/jobs?has=gpu&from=LAST_WEEK&to=LAST_WEEK",
    "/demand",
    "/jobs?page=9",
    "/jobs?sort=-wasted_gpu_hours&verdict=wasteful",
    "/jobs?sort=-wasted_gpu_hours&has=mig",
    "/jobs?q=NODE",
    "/jobs?sort=user",
    "/users",
    "/users/user0",
    "/accounts?sort=level_fs",
    "/cluster",
    "/usage",
    "/nodes",
    "/nodes/NODE",
    "/software",
    "/mig",
    "/warnings",
    "/public",
];

/// Ten visitors are staff, ten are coordinators, and the rest are users. Gives each page's milliseconds.
fn visit(portal: &Portal, nth: u32, minute: u32, each: u32) -> Vec<(&'static str, f64)> {
    let (number, own_job) = (nth % 10 + 1, nth * 10 + 1);
    let (user, pages): (_, &[_]) = match nth {
        0..10 => (format!("staff{number}"), &OF_STAFF),
        10..20 => (format!("boss{number}"), &OF_COORDINATORS),
        _ => (format!("user{}", own_job * 7 % USERS), &OF_USERS),
    };
    let last_week = (jiff::Zoned::now().date() - jiff::Span::new().days(7)).to_string();
    thread::sleep(PAUSE * nth / VISITORS);
    let time = |round: u32| {
        let page = pages[(nth + round) as usize % pages.len()];
        let (job, node) = (
            1000 + (round * 5 + minute) * each + own_job + 1,
            format!("n{}", 1 + (nth * 61 + round * 17 + minute) % (NODES - 1)),
        );
        let path = page
            .replace("JOB", &job.to_string())
            .replace("ME", &user)
            .replace("ACCOUNT", &format!("account{number}"))
            .replace("NODE", &node)
            .replace("LAST_WEEK", &last_week);
        let (started, answer) = (Instant::now(), portal.get(&user, &path));
        let ms = started.elapsed().as_secs_f64() * 1000.0;
        assert_eq!(answer.status, 200, "{path}: {}", answer.text());
        thread::sleep(PAUSE);
        (page, ms)
    };
    (0..PAGES_EACH).map(time).collect()
}
