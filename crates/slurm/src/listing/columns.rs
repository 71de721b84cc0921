//! From the fields of one row, in any order and selection, to a job.

use gpuacct_record::{ArrayTask, Booking, Job, JobId, parse_duration};
use jiff::tz::TimeZone;

use super::listed::Listed;
use super::problem::Problem;
use super::time;

/// Each is known by its name in sacct, in lower case.
#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Column {
    #[strum(serialize = "jobid")]
    Id,
    #[strum(serialize = "jobidraw")]
    RawId,
    Cluster,
    User,
    Account,
    Partition,
    State,
    Submit,
    Eligible,
    Start,
    End,
    Elapsed,
    ElapsedRaw,
    TimeLimit,
    #[strum(serialize = "nnodes", serialize = "allocnodes")]
    Nodes,
    NodeList,
    #[strum(serialize = "alloccpus", serialize = "ncpus")]
    Cpus,
    #[strum(serialize = "alloctres")]
    Tres,
    #[strum(serialize = "jobname")]
    Name,
    AdminComment,
    /// Users' text that we don't use.
    #[strum(disabled)]
    Text,
    /// This kind and the next two only help to find a row's shape.
    #[strum(disabled)]
    Number,
    #[strum(disabled)]
    Clock,
    #[strum(serialize = "exitcode", serialize = "derivedexitcode")]
    ExitCode,
    Other,
}
use Column::*;

impl Column {
    fn named(name: &str) -> Self {
        let plain = name.chars().filter(char::is_ascii_alphanumeric);
        match plain.collect::<String>().to_lowercase().as_str() {
            "comment" | "systemcomment" | "submitline" | "workdir" | "constraints" | "extra"
            | "container" | "stdin" | "stdout" | "stderr" | "wckey" | "licenses" => Text,
            "uid" | "gid" | "associd" | "dbindex" | "priority" | "qosraw" | "cputimeraw"
            | "wckeyid" => Number,
            "suspended" | "cputime" | "systemcpu" | "totalcpu" | "usercpu" => Clock,
            name => name.parse().unwrap_or(Other),
        }
    }

    /// Whether it may hold the delimiter or a newline.
    pub fn is_free_text(self) -> bool {
        matches!(self, Name | AdminComment | Text)
    }
}

pub struct Columns {
    pub kinds: Vec<Column>,
    names: Vec<String>,
    places: [Option<usize>; Other as usize + 1],
    zone: TimeZone,
}

impl Columns {
    /// Times that name no zone are taken to be in `zone`.
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>, zone: TimeZone) -> Self {
        let names: Vec<_> = names.into_iter().map(|name| name.trim().to_owned()).collect();
        let kinds: Vec<_> = names.iter().map(|name| Column::named(name)).collect();
        let mut places = [None; _];
        for (place, &kind) in kinds.iter().enumerate() {
            places[kind as usize].get_or_insert(place);
        }
        Self { kinds, names, places, zone }
    }

    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    pub fn place(&self, column: Column) -> Option<usize> {
        self.places[column as usize]
    }

    pub fn id_place(&self) -> Option<usize> {
        self.place(Id).or(self.place(RawId))
    }

    /// Whether the column at `place` could hold that text.
    pub fn accepts(&self, place: usize, text: &str) -> bool {
        let text = text.trim_matches(' ');
        match self.kinds[place] {
            Name | AdminComment | Text => true,
            _ if text.contains('\n') => false,
            Id | RawId => leading_id(text).is_some(),
            Submit | Eligible | Start | End => time::in_row(text, &self.zone).is_some(),
            Elapsed => elapsed(text).is_some(),
            ElapsedRaw | Nodes | Cpus => count(text).is_some(),
            State => text.starts_with(|c: char| c.is_ascii_alphabetic()),
            Tres => text.is_empty() || text.contains('='),
            Number => text.bytes().all(|byte| byte.is_ascii_digit()),
            Clock => text.is_empty() || elapsed(text).is_some(),
            ExitCode => text.is_empty() || text.contains(':'),
            _ => true,
        }
    }

    /// Gives `None` for a step, and for a resized job's earlier rows, since its last row has the
    /// whole record.
    pub fn row(&self, fields: &[impl AsRef<str>]) -> Result<Option<Listed>, Problem> {
        let whole = |column| Some(fields.get(self.place(column)?)?.as_ref());
        let field = |column| whole(column).map(str::trim).filter(|text| !text.is_empty());
        let text = |column| field(column).map(str::to_owned);
        let bad = |column, form: &'static str| {
            let name = self.place(column).map_or("JobID", |place| &self.names[place]);
            let value: String = field(column).unwrap_or_default().chars().take(40).collect();
            Problem::BadField { column: name.to_owned(), value, form }
        };
        let id_column = if self.place(Id).is_some() { Id } else { RawId };
        let id = field(id_column).unwrap_or_default();
        let first_id = leading_id(id).ok_or_else(|| bad(id_column, "a job's id"))?;
        let state = field(State).and_then(|state| state.split(' ').next()).map(str::to_uppercase);
        // A spreadsheet may write step 7.0 as 7, and job 7 as 7.0. Only a job has an owner.
        let is_owned = field(User).or(field(AdminComment)).is_some();
        let id = id.strip_suffix(".0").filter(|_| is_owned).unwrap_or(id);
        let is_unowned = !is_owned && whole(User).is_some() && field(Partition).is_none();
        if id.contains('.') || is_unowned || state.as_deref() == Some("RESIZING") {
            return Ok(None);
        }
        let time = |column| match field(column).map(|text| time::in_row(text, &self.zone)) {
            Some(None) => Err(bad(column, "a time such as 2026-03-14T09:30:00")),
            time => Ok(time.flatten().flatten()),
        };
        let number = |column, parse: fn(&str) -> Option<Option<u64>>, form| {
            field(column).map_or(Ok(None), |text| parse(text).ok_or_else(|| bad(column, form)))
        };
        let whole_number = |column| number(column, |text| count(text).map(Some), "a whole number");
        let task = id.split_once('_').and_then(|(_, task)| task.parse().ok());
        let job = Job {
            id: field(RawId).and_then(leading_id).unwrap_or(first_id),
            array_task: task.map(|task| ArrayTask { array: first_id, task }),
            cluster: text(Cluster).unwrap_or_default(),
            name: whole(Name).map(str::to_owned),
            user: text(User).unwrap_or_default(),
            account: text(Account),
            partition: text(Partition),
            submit: time(Submit)?,
            eligible: time(Eligible)?,
            start: time(Start)?,
            end: time(End)?,
            time_limit: text(TimeLimit),
        };
        let by_tres = field(Tres).map(tres).unwrap_or_default();
        let booking = Booking {
            id: Some(id.to_owned()),
            state,
            nodes: whole_number(Nodes)?.or(by_tres.nodes),
            node_list: text(NodeList),
            cpus: whole_number(Cpus)?.or(by_tres.cpus),
            elapsed_secs: whole_number(ElapsedRaw)?.or(number(
                Elapsed,
                elapsed,
                "a duration such as 1-02:03:04",
            )?),
            ..by_tres
        };
        Ok(Some(Listed { job, booking, comment: text(AdminComment).unwrap_or_default() }))
    }
}

/// Reads the first number of an id such as `7`, `7_2`, `7_[3-9]`, `7+1` or `7.batch`.
pub fn leading_id(text: &str) -> Option<JobId> {
    let (number, rest) = text.split_at(text.find(['_', '+', '.']).unwrap_or(text.len()));
    number.parse().ok().map(JobId).filter(|_| !rest.contains([' ', '\n', 'E']))
}

fn elapsed(text: &str) -> Option<Option<u64>> {
    if text == "INVALID" { Some(None) } else { parse_duration(text).map(Some) }
}

/// Without `--noconvert`, sacct writes 1024 as 1K, and 1536 as 1.50K.
fn count(text: &str) -> Option<u64> {
    let plain = || text.strip_suffix(".0").or(text.strip_suffix(".00"))?.parse().ok();
    text.parse().ok().or_else(plain).or_else(|| with_unit(text))
}

fn with_unit(text: &str) -> Option<u64> {
    let power = "KMGTP".find(text.chars().next_back()?)? as i32 + 1;
    let number: f64 = text[..text.len() - 1].parse().ok()?;
    Some((number * 1024_f64.powi(power)).round() as u64)
}

/// Reads a list such as `cpu=8,gres/gpu=2,gres/gpu:h100=2,mem=64G,node=1`.
pub fn tres(list: &str) -> Booking {
    let mut booking = Booking::default();
    let (mut all_gpus, mut typed_gpus, mut shards) = (None, 0_u64, 0);
    for (name, amount) in list.split(',').filter_map(|entry| entry.split_once('=')) {
        match name {
            "cpu" => booking.cpus = count(amount),
            "node" => booking.nodes = count(amount),
            "mem" => booking.mem_bytes = with_unit(amount).filter(|&bytes| bytes > 0),
            "gres/gpu" => all_gpus = count(amount),
            "gres/shard" | "gres/mps" => shards = 1,
            _ => {
                if let Some(kind) = name.strip_prefix("gres/gpu:") {
                    typed_gpus = typed_gpus.saturating_add(count(amount).unwrap_or_default());
                    booking.gpu_type = Some(kind.to_owned());
                }
            }
        }
    }
    // A node's shards count as one GPU, as they do in the record.
    let shared_gpus = shards * booking.nodes.unwrap_or(1);
    if shards > 0 && all_gpus.unwrap_or(typed_gpus) == 0 {
        booking.gpu_type = Some(Booking::SHARDS.to_owned());
    }
    Booking { gpus: Some(all_gpus.unwrap_or(typed_gpus).max(shared_gpus)), ..booking }
}
