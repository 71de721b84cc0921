//! A trace's lines. Traces are kept as tests, so a field may be added but not changed.

use gpuacct_os::clock::Now;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Selection, Start, WaitingRule};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub gpuacct_trace: u32,
    /// The release that wrote it.
    pub by: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// The driver's own answers while it was opened and its GPUs were listed.
    Opening(Vec<String>),
    Start {
        selection: Selection,
        start: Start,
        rule: WaitingRule,
        blip_pct: u64,
        answers: Vec<Answer>,
    },
    Xids {
        now: Now,
        answers: Vec<Answer>,
    },
    Reading {
        thorough: bool,
        answers: Vec<Answer>,
    },
    /// The trace had reached its size, and has no later readings.
    Full,
    /// How the measured program ended, in the terms of the command that made the trace.
    End(Value),
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    /// The trait's method, followed by the GPU or the process that it was asked about.
    pub asked: String,
    pub got: Value,
    /// What the driver's library answered to each call behind it. These are for people.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub raw: Vec<String>,
}

pub fn question(method: &str, subject: impl std::fmt::Display) -> String {
    format!("{method} {subject}").trim_end().to_owned()
}

pub fn line(entry: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(entry).expect("plain data always serialises");
    line.push(b'\n');
    line
}
