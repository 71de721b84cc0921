//! Jobs on the lab, and what became of them.

use std::fs;
use std::sync::atomic::{AtomicU32, Ordering};

use gpuacct_record::{Gpu, Node, Reason, Record, comment};

use crate::{Lab, eventually, until};

const REPORT_TITLE: &str = "Batch Job Summary Report";

/// In a job's script, `pause` waits for [`Job::resume`], and `sampled` until the watcher on that
/// node has saved a reading that it began after the call.
const SCRIPT_START: &str = r#"#!/bin/bash
set -e
pause() { touch ~/paused-$SLURM_JOB_ID; while [[ -e ~/paused-$SLURM_JOB_ID ]]; do sleep 0.05; done; }
sampled() {
  local calls=$(gpusim status | jq .calls) rounds=0
  while ((rounds < 3)); do
    sleep 0.1
    local now=$(gpusim status | jq .calls)
    ((now == calls)) || rounds=$((rounds + 1)) calls=$now
  done
}
"#;

pub struct Job<'a> {
    lab: &'a Lab,
    user: String,
    /// The id as sacct takes it, such as `7` or `7_2`.
    pub id: String,
}

pub struct Outcome {
    pub comment: String,
    pub record: Record,
    /// Slurm's state and exit code, such as `COMPLETED 0:0`.
    pub state: String,
}

impl Lab {
    /// Submits a batch job as alice.
    #[track_caller]
    pub fn submit(&self, options: &str, script: &str) -> Job<'_> {
        self.submit_as("alice", options, script)
    }

    #[track_caller]
    pub fn submit_as(&self, user: &str, options: &str, script: &str) -> Job<'_> {
        static SCRIPTS: AtomicU32 = AtomicU32::new(0);
        let file = format!("/srv/job-{}.sh", SCRIPTS.fetch_add(1, Ordering::Relaxed));
        fs::write(self.path(&file), format!("{SCRIPT_START}{script}\n")).unwrap();
        let id = self.run("head", user, &format!("HOME=$PWD sbatch --parsable {options} {file}"));
        Job { lab: self, user: user.to_owned(), id }
    }

    /// Waits until sacct shows that many jobs as running. Slurm 22.05 tells slurmdbd of new jobs
    /// only every 5 s.
    #[track_caller]
    pub fn await_running_rows(&self, jobs: usize) {
        until("sacct to show them running", || {
            self.root("sacct -aXnP -o State").matches("RUNNING").count() == jobs
        });
    }

    /// One of alice's jobs, by its id.
    pub fn job(&self, id: impl ToString) -> Job<'_> {
        Job { lab: self, user: "alice".to_owned(), id: id.to_string() }
    }
}

impl Job<'_> {
    #[track_caller]
    pub fn await_pause(&self) -> &Self {
        until("the job to pause", || self.lab.read(&self.pause_file()).is_some());
        self
    }

    #[track_caller]
    pub fn resume(&self) -> &Self {
        fs::remove_file(self.await_pause().lab.path(&self.pause_file())).unwrap();
        self
    }

    /// Waits until the job's epilogs have returned.
    #[track_caller]
    pub fn await_end(&self) -> &Self {
        let is_queued = || self.lab.root("squeue -h -r -o %i").lines().any(|id| id == self.id);
        until(&format!("job {} to leave the queue", self.id), || !is_queued());
        self
    }

    /// The state and AdminComment of each of its rows, oldest first.
    pub fn rows(&self) -> Vec<(String, String)> {
        let fields = "JobID,State,ExitCode,AdminComment";
        let rows = self.lab.root(&format!("sacct -j {} -D -X -n -P -o {fields}", self.id));
        let row = |line: &str| match line.splitn(4, '|').collect::<Vec<_>>()[..] {
            [id, state, code, comment] if id == self.id => {
                Some((format!("{state} {code}"), comment.to_owned()))
            }
            _ => None,
        };
        rows.lines().filter_map(row).collect()
    }

    /// Waits until that many rows have a record.
    #[track_caller]
    pub fn outcomes(&self, count: usize) -> Vec<Outcome> {
        eventually(&format!("{count} record(s) of job {}", self.id), || {
            let outcome = |(state, comment): (String, String)| {
                let record = comment::read(&comment).unwrap()?;
                Some(Outcome { comment, record, state })
            };
            let outcomes: Vec<_> = self.rows().into_iter().filter_map(outcome).collect();
            (outcomes.len() >= count).then_some(outcomes)
        })
    }

    /// Waits for the job's end and its record.
    #[track_caller]
    pub fn outcome(&self) -> Outcome {
        self.await_end().outcomes(1).pop().unwrap()
    }

    /// Works like [`Self::outcome`], for a job that must succeed.
    #[track_caller]
    pub fn completed(&self) -> Outcome {
        let outcome = self.outcome();
        assert_eq!(outcome.state, "COMPLETED 0:0", "its output: {}", self.output());
        outcome
    }

    /// Its state as squeue has it, which is empty once it has left the queue.
    pub fn state(&self) -> String {
        let listed = self.lab.root("squeue -h -r -o '%i %T'");
        let state = listed.lines().find_map(|line| line.strip_prefix(&format!("{} ", self.id)));
        state.unwrap_or_default().to_owned()
    }

    /// Waits for the default output file to have that text, and returns the whole file.
    #[track_caller]
    pub fn await_output(&self, text: &str) -> String {
        let output = || Some(self.output()).filter(|output| output.contains(text));
        eventually(&format!("`{text}` in the output of job {}", self.id), output)
    }

    /// What is in the default output file now.
    pub fn output(&self) -> String {
        self.lab.read(&self.file(&format!("slurm-{}.out", self.id))).unwrap_or_default()
    }

    /// Waits for the default output file to have the report, and returns the whole file.
    #[track_caller]
    pub fn report(&self) -> String {
        self.report_in(&format!("slurm-{}.out", self.id))
    }

    /// `name` is in the user's home.
    #[track_caller]
    pub fn report_in(&self, name: &str) -> String {
        let text = || self.lab.read(&self.file(name)).filter(|text| text.contains(REPORT_TITLE));
        eventually(&format!("a report in {name}"), text)
    }

    fn file(&self, name: &str) -> String {
        format!("/home/{}/{name}", self.user)
    }

    fn pause_file(&self) -> String {
        self.file(&format!("paused-{}", self.id))
    }
}

impl Outcome {
    /// gpusecs, maxgpusecs, and maxmem and summem in MiB.
    pub fn figures(&self) -> [Option<u64>; 4] {
        let Record { gpusecs, maxgpusecs, maxmem, summem, .. } = self.record;
        let mib = |bytes: u64| {
            assert_eq!(bytes % (1 << 20), 0, "workloads take whole MiB");
            bytes >> 20
        };
        [gpusecs, maxgpusecs, maxmem.map(mib), summem.map(mib)]
    }

    /// The record is complete, and has just these figures.
    #[track_caller]
    pub fn assert_exact(&self, figures: [u64; 4]) {
        assert_eq!(self.figures(), figures.map(Some), "{}", self.comment);
        assert!(self.record.gpuacct.complete, "{}", self.comment);
    }

    /// The record is incomplete, and gives this reason.
    #[track_caller]
    pub fn assert_lacks(&self, reason: Reason) {
        assert!(self.gives(reason) && !self.record.gpuacct.complete, "{}", self.comment);
    }

    pub fn gives(&self, reason: Reason) -> bool {
        self.record.gpuacct.reasons.contains_key(&reason)
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> &Node {
        let node = self.record.gpuacct.per_node.iter().find(|node| node.name == name);
        node.unwrap_or_else(|| panic!("{name} is not in {}", self.comment))
    }

    /// The first GPU of the first node.
    #[track_caller]
    pub fn gpu(&self) -> &Gpu {
        let gpu = self.record.gpuacct.per_node.first().and_then(|node| node.per_gpu.first());
        gpu.unwrap_or_else(|| panic!("no GPU is in {}", self.comment))
    }
}
