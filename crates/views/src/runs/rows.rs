//! Runs as tables.

use gpuacct_config::Advice;

use super::goodput::{Goodput, slower_pct};
use super::joining::join;
use super::piece::Piece;
use crate::table::{Cell, DATA_ONLY, Field, Table};
use crate::{Judged, charge};

const MOST_NOTES: usize = 5;

#[derive(Default)]
pub struct Runs(Vec<Piece>);

/// A whole run, or one of its jobs.
struct Row<'a> {
    run: &'a str,
    jobs: &'a [&'a Piece],
    goodput: Option<Goodput>,
    /// The latest of its jobs that was slower than those before it, and by how many percent.
    slower: Option<(&'a str, u64)>,
}

impl Row<'_> {
    fn last(&self) -> &Piece {
        self.jobs[self.jobs.len() - 1]
    }

    fn sum(&self, figure: fn(&Piece) -> Option<f64>) -> Option<f64> {
        self.jobs.iter().filter_map(|piece| figure(piece)).reduce(|a, b| a + b)
    }

    fn hours(&self, part: fn(Goodput) -> f64) -> Cell {
        Cell::hours(self.goodput.map(part))
    }

    fn reaches(&self) -> impl Iterator<Item = (u64, u64)> {
        self.jobs.iter().filter_map(|piece| piece.reach())
    }
}

fn fields<'a>() -> [Field<Row<'a>>; 27] {
    [
        ("run", "Run", 0, |row| Cell::text(Some(row.run))),
        ("user", "User", 3, |row| Cell::text(Some(&row.last().user))),
        ("account", "Account", DATA_ONLY, |row| Cell::text(row.last().account.as_ref())),
        ("cluster", "Cluster", DATA_ONLY, |row| Cell::text(Some(&row.last().cluster))),
        ("job_count", "Jobs", 1, |row| Cell::Count(row.jobs.len() as u64)),
        ("jobs", "Ids", 4, |row| {
            let mut ids: Vec<_> = row.jobs.iter().map(|piece| piece.id.clone()).collect();
            ids.dedup();
            Cell::List(ids.into())
        }),
        ("state", "State", 6, |row| Cell::text(row.last().state.as_ref().map(ToString::to_string))),
        ("start", "Start", 8, |row| Cell::Time(row.jobs[0].span.start)),
        ("end", "End", DATA_ONLY, |row| {
            let has_ended = row.jobs.iter().all(|piece| !piece.still_runs());
            Cell::of(
                Cell::Time,
                row.jobs.iter().map(|piece| piece.span.end).max().filter(|_| has_ended),
            )
        }),
        ("allocated_gpu_hours", "GPU-h\nalloc", 0, |row| {
            Cell::hours(row.sum(|piece| piece.allocated))
        }),
        ("cost", "Cost", 2, |row| Cell::of(Cell::Money, row.sum(|piece| piece.cost))),
        ("goodput_pct", "Goodput", 0, |row| {
            Cell::of(Cell::Percent, row.goodput.and_then(|goodput| goodput.pct()))
        }),
        ("forward_gpu_hours", "GPU-h\nforward", DATA_ONLY, |row| {
            row.hours(|goodput| goodput.forward)
        }),
        ("start_up_gpu_hours", "GPU-h\nstart-up", 2, |row| row.hours(|goodput| goodput.start_up)),
        ("hung_gpu_hours", "GPU-h\nhung", 2, |row| row.hours(|goodput| goodput.hung)),
        ("fault_gpu_hours", "GPU-h\nfault", 2, |row| row.hours(|goodput| goodput.fault)),
        ("redone_gpu_hours", "GPU-h\nredone", 2, |row| row.hours(|goodput| goodput.redone)),
        ("other_gpu_hours", "GPU-h\nother", 5, |row| row.hours(|goodput| goodput.other)),
        ("first_iteration", "From\niteration", DATA_ONLY, |row| {
            Cell::of(Cell::Count, row.reaches().next().map(|(from, _)| from))
        }),
        ("last_iteration", "Last\niteration", 5, |row| {
            Cell::of(Cell::Count, row.reaches().last().map(|(_, last)| last))
        }),
        ("planned_iterations", "Planned", DATA_ONLY, |row| {
            Cell::of(
                Cell::Count,
                row.jobs.iter().rev().find_map(|piece| piece.counter.as_ref()?.kind.1),
            )
        }),
        ("redone_iterations", "Iterations\nredone", DATA_ONLY, |row| {
            Cell::of(Cell::Count, row.goodput.map(|goodput| goodput.redone_iterations))
        }),
        ("iteration_secs", "Seconds\neach", 7, |row| {
            let latest = row.jobs.iter().rev().find_map(|piece| piece.counter.as_ref()?.times);
            Cell::of(Cell::Figure, latest.map(|times| times.median as f64 / 1e6))
        }),
        ("slower_job", "Slower\njob", DATA_ONLY, |row| Cell::text(row.slower.map(|(id, _)| id))),
        ("slower_pct", "Slower\nby", DATA_ONLY, |row| {
            Cell::of(Cell::Percent, row.slower.map(|(_, pct)| pct))
        }),
        ("cost_leaves_out", "Cost\nleaves out", DATA_ONLY, |row| {
            Cell::List(
                charge::named(std::array::from_fn(|nth| {
                    row.jobs.iter().any(|piece| piece.lacks[nth])
                }))
                .into(),
            )
        }),
        ("jobs_to_come", "Still\nrunning", DATA_ONLY, |row| {
            Cell::Count(row.jobs.iter().filter(|piece| piece.still_runs()).count() as u64)
        }),
    ]
}

impl Runs {
    /// Lists the ids in the run that has that job.
    pub fn ids_beside(&self, id: &str) -> Vec<String> {
        let run = join(&self.0).into_iter().find(|run| run.iter().any(|piece| piece.id == id));
        run.into_iter().flatten().map(|piece| piece.id.clone()).collect()
    }

    /// It takes the whole job, whatever its cut.
    pub fn add(&mut self, job: &Judged, advice: &Advice) {
        self.0.extend(Piece::of(job, advice).filter(|_| !job.is_earlier_size()));
    }

    /// Has a row for each run, or else for each of its jobs. A job by itself is a run only if it has
    /// a label or has counted iterations.
    pub fn table(&self, each_job: bool) -> Table {
        let mut runs = join(&self.0);
        runs.retain(|run| {
            run.iter().any(|piece| {
                piece.label.is_some()
                    || piece.counter.is_some()
                    || piece.follows(run[0]) && piece.span != run[0].span
            })
        });
        let (mut rows, mut notes) = (Vec::new(), Vec::new());
        for jobs in &runs {
            let run = jobs.iter().find_map(|piece| piece.label.as_deref()).unwrap_or(&jobs[0].name);
            let each = Goodput::of_each(jobs);
            let slower = |nth: usize| Some((jobs[nth].id.as_str(), slower_pct(jobs, nth)?));
            let goodput = each.iter().flatten().copied().reduce(Goodput::and);
            let whole = Row { run, jobs, goodput, slower: (0..jobs.len()).rev().find_map(slower) };
            notes.extend(whole.slower.map(|(id, pct)| {
                format!(
                    "In {run}, the iterations of job {id} took {pct} % longer than those before it."
                )
            }));
            if each_job {
                rows.extend((0..jobs.len()).map(|nth| Row {
                    run,
                    jobs: &jobs[nth..=nth],
                    goodput: each[nth],
                    slower: slower(nth),
                }));
            } else {
                rows.push(whole);
            }
        }
        let mut table = Table::of(&fields(), &rows);
        table.hide_if_empty(&["cost", "last_iteration", "iteration_secs"]);
        table.show_several_clusters();
        if each_job {
            table.set_rank(&["job_count", "user"], DATA_ONLY);
            table.set_rank(&["jobs", "state"], 1);
        }
        table.notes = notes.split_off(notes.len().saturating_sub(MOST_NOTES));
        let has = |is: fn(&Piece) -> bool| runs.iter().flatten().any(|piece| is(piece));
        let doubts = [
            (
                rows.iter().any(|row| row.goodput.is_none()),
                "Goodput is unknown where the jobs' output doesn't tell how far each got, or where they ran at once.",
            ),
            (
                has(Piece::still_runs),
                "Goodput leaves out a job that still runs, and one that was cut short just before it.",
            ),
            (
                runs.iter().any(|run| run[0].reach().is_some_and(|(from, _)| from > 0)),
                "A run whose first job here resumed from a checkpoint has earlier jobs, which are not counted.",
            ),
            (
                has(|piece| piece.lacks.contains(&true)),
                "Some costs leave out a part that is unknown, which `cost_leaves_out` names.",
            ),
        ];
        table.notes.extend(
            doubts.into_iter().filter(|(holds, _)| *holds).map(|(_, words)| words.to_owned()),
        );
        table
    }
}
