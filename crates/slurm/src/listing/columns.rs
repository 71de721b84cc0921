//! From the fields of one row, in any order and selection, to a job.

use gpuacct_record::{ArrayTask, Job};
use jiff::tz::TimeZone;

use super::problem::Flaw;
use super::time;
use super::values::{elapsed, leading_id, time_limit};
use crate::tres::{self, count};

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
    Uid,
    Account,
    Partition,
    Qos,
    State,
    Submit,
    Eligible,
    Start,
    End,
    Elapsed,
    ElapsedRaw,
    TimeLimit,
    TimeLimitRaw,
    #[strum(serialize = "nnodes", serialize = "allocnodes")]
    Nodes,
    NodeList,
    #[strum(serialize = "alloccpus", serialize = "ncpus")]
    Cpus,
    #[strum(serialize = "alloctres")]
    Tres,
    #[strum(serialize = "reqtres")]
    AskedTres,
    #[strum(serialize = "jobname")]
    Name,
    AdminComment,
    /// Users' text that we don't use.
    #[strum(disabled)]
    Text,
    /// Numbers, clocks and exit codes only help to find a row's shape.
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
            "gid" | "associd" | "dbindex" | "priority" | "qosraw" | "cputimeraw" | "wckeyid" => {
                Number
            }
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
    /// A job's name keeps the spaces around it, unless its column's heading has some too.
    is_name_padded: bool,
}

impl Columns {
    /// Times that name no zone are taken to be in `zone`.
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>, zone: TimeZone) -> Self {
        let names: Vec<_> = names.into_iter().collect();
        let is_name_padded =
            names.iter().any(|name| name.trim() != *name && Column::named(name) == Name);
        let names: Vec<_> = names.iter().map(|name| name.trim().to_owned()).collect();
        let kinds: Vec<_> = names.iter().map(|name| Column::named(name)).collect();
        let mut places = [None; _];
        for (place, &kind) in kinds.iter().enumerate() {
            places[kind as usize].get_or_insert(place);
        }
        Self { kinds, names, places, zone, is_name_padded }
    }

    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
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
            Tres | AskedTres => text.is_empty() || text.contains('='),
            Uid | Number => text.bytes().all(|byte| byte.is_ascii_digit()),
            Clock => text.is_empty() || elapsed(text).is_some(),
            ExitCode => text.is_empty() || text.contains(':'),
            _ => true,
        }
    }

    pub fn row(&self, fields: &[impl AsRef<str>]) -> Result<Job, Flaw> {
        let whole = |column| Some(fields.get(self.place(column)?)?.as_ref());
        let field = |column| whole(column).map(str::trim).filter(|text| !text.is_empty());
        let text = |column| field(column).map(str::to_owned);
        let quote = |column| {
            let name = self.place(column).map_or("JobID", |place| &self.names[place]);
            let value: String = field(column).unwrap_or_default().chars().take(40).collect();
            (name.to_owned(), value)
        };
        let bad = |column, form: &'static str| {
            let (column, value) = quote(column);
            Flaw::BadField { column, value, form }
        };
        let id_column = if self.place(Id).is_some() { Id } else { RawId };
        let id = field(id_column).unwrap_or_default();
        let first_id = leading_id(id).ok_or_else(|| bad(id_column, "a job's id"))?;
        // A spreadsheet may write step 7.0 as 7, and job 7 as 7.0. Only a job has an owner.
        let is_owned = field(User).or(field(AdminComment)).is_some();
        let id = id.strip_suffix(".0").filter(|_| is_owned).unwrap_or(id);
        let is_unowned = !is_owned && whole(User).is_some() && field(Partition).is_none();
        let admin_comment = field(AdminComment).unwrap_or_default().into();
        // sacct cuts a long list of tasks short with dots, as in `7_[1,4,...]`.
        if (id.contains('.') && !id.ends_with(']')) || is_unowned {
            return Ok(Job { admin_comment, ..Job::default() });
        }
        let time = |column| match field(column).map(|text| time::in_row(text, &self.zone)) {
            Some(None) => {
                let (column, value) = quote(column);
                Err(Flaw::BadTime { column, value })
            }
            time => Ok(time.flatten().flatten()),
        };
        let number = |column, parse: fn(&str) -> Option<Option<u64>>, form| {
            field(column).map_or(Ok(None), |text| parse(text).ok_or_else(|| bad(column, form)))
        };
        let whole_number = |column| number(column, |text| count(text).map(Some), "a whole number");
        let task = id.split_once('_').and_then(|(_, task)| task.parse().ok());
        let by_tres = field(Tres).map_or(Some(Job::default()), tres::sizes);
        let mut by_tres = by_tres.ok_or_else(|| bad(Tres, "a list such as cpu=8,gres/gpu=2"))?;
        if let Some(asked) =
            field(AskedTres).filter(|_| by_tres.gpus.is_none()).and_then(tres::sizes)
        {
            (by_tres.asked_gpus, by_tres.gpu_type) = (asked.gpus, asked.gpu_type);
        }
        Ok(Job {
            id: field(RawId).and_then(leading_id).unwrap_or(first_id),
            array_task: task.map(|task| ArrayTask { array: first_id, task }),
            cluster: text(Cluster).unwrap_or_default(),
            name: whole(Name)
                .map(|name| if self.is_name_padded { name.trim() } else { name }.into()),
            user: text(User).or_else(|| Some(count(field(Uid)?)?.to_string())).unwrap_or_default(),
            account: text(Account),
            partition: text(Partition),
            submit: time(Submit)?,
            eligible: time(Eligible)?,
            start: time(Start)?,
            end: time(End)?,
            time_limit: text(TimeLimit).or_else(|| field(TimeLimitRaw).map(time_limit)),
            printed_id: Some(id.to_owned()),
            state: field(State).and_then(gpuacct_record::State::read),
            qos: text(Qos),
            admin_comment,
            nodes: whole_number(Nodes)?.or(by_tres.nodes),
            node_list: text(NodeList),
            cpus: whole_number(Cpus)?.or(by_tres.cpus),
            elapsed_secs: whole_number(ElapsedRaw)?.or(number(
                Elapsed,
                elapsed,
                "a duration such as 1-02:03:04",
            )?),
            ..by_tres
        })
    }
}
