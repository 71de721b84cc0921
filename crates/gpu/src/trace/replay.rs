//! Runs a meter on a trace's answers.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::io::Read;

use gpuacct_os::clock::Now;
use gpuacct_record::Fabric;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::entry::{Answer, Entry, question};
use super::file::{self, Flaw, MAX_LINE_BYTES};
use super::plausible;
use crate::{
    Buffer, Counter, Device, Driver, Error, Meter, PipeSample, Rating, Sample, Surroundings, Xid,
};

/// No measurement takes longer than a year.
const LONGEST_US: i64 = 366 * 86_400 * 1_000_000;
const MAX_MEASUREMENTS: usize = 16;

/// `E` is what the trace's writer said of each ending.
pub struct Replay<E> {
    pub measurements: Vec<Measurement<E>>,
    /// The trace had reached its size before its end.
    pub is_full: bool,
}

pub struct Measurement<E> {
    /// There is none if the driver gave no reading.
    pub meter: Option<Meter>,
    pub ending: E,
}

impl<E: DeserializeOwned> Replay<E> {
    pub fn of(input: impl Read) -> Result<Self, Flaw> {
        let text = file::unpack(input)?;
        let mut replay = Self { measurements: Vec::new(), is_full: false };
        let (mut meter, script) = (None, RefCell::default());
        for (number, line) in (1..).zip(text.split_inclusive(|&byte| byte == b'\n')).skip(1) {
            let taken = replay.take(line, &mut meter, &script);
            taken.map_err(|cause| Flaw::DamagedIn(number, cause))?;
        }
        if meter.is_some() || replay.measurements.is_empty() { Err(Flaw::Cut) } else { Ok(replay) }
    }

    fn take(
        &mut self,
        line: &[u8],
        meter: &mut Option<Meter>,
        script: &RefCell<Script>,
    ) -> Result<(), String> {
        if line.len() > MAX_LINE_BYTES {
            return Err("it is too long".to_owned());
        }
        let (driver, node) = (&mut Player(script), &mut Player(script));
        let entry = serde_json::from_slice(line).map_err(|error| error.to_string())?;
        match (entry, meter.as_mut()) {
            (Entry::Opening(_), _) => {}
            (Entry::Full, _) => self.is_full = true,
            (Entry::Start { selection, start, rule, blip_pct, answers }, None) => {
                plausible::check(
                    "start",
                    &json!([selection, start, rule, {"blip_pct": blip_pct}]),
                )?;
                script.replace(Script {
                    began: start.began,
                    now: start.began,
                    ..Script::default()
                });
                script.borrow_mut().load(answers)?;
                let meter = meter.insert(Meter::start(selection, &start, driver, node));
                meter.judge_by(rule);
                meter.allow_blips(blip_pct);
            }
            (Entry::Xids { now, answers }, Some(meter)) => {
                script.borrow_mut().load(answers)?;
                meter.read_xids(driver, now);
            }
            (Entry::Reading { thorough, answers }, Some(meter)) => {
                script.borrow_mut().load(answers)?;
                meter.read(thorough, driver, node);
            }
            (Entry::End(ending), _) if self.measurements.len() < MAX_MEASUREMENTS => {
                let ending = serde_json::from_value(ending).map_err(|error| error.to_string())?;
                self.measurements.push(Measurement { meter: meter.take(), ending });
            }
            _ => return Err("it is out of place".to_owned()),
        }
        script.borrow_mut().flaw.take().map_or(Ok(()), Err)
    }
}

/// The answers for one call of the meter.
#[derive(Default)]
struct Script {
    answers: BTreeMap<String, VecDeque<Value>>,
    began: Now,
    now: Now,
    flaw: Option<String>,
}

impl Script {
    fn load(&mut self, answers: Vec<Answer>) -> Result<(), String> {
        self.answers.clear();
        for Answer { asked, got, .. } in answers {
            plausible::check(asked.split(' ').next().unwrap_or_default(), &got)?;
            self.answers.entry(asked).or_default().push_back(got);
        }
        Ok(())
    }
}

struct Player<'a>(&'a RefCell<Script>);

impl Player<'_> {
    /// A question's last answer holds for the rest of the call. One that was never asked has none.
    fn answer<A: DeserializeOwned>(&self, method: &str, subject: impl Display) -> Option<A> {
        let script = &mut *self.0.borrow_mut();
        let answers = script.answers.get_mut(&question(method, subject))?;
        let got = if answers.len() > 1 { answers.pop_front() } else { answers.front().cloned() }?;
        let answer = serde_json::from_value(got);
        answer.map_err(|error| script.flaw = Some(format!("{method}: {error}"))).ok()
    }

    fn result<A: DeserializeOwned>(&self, method: &str, uuid: &str) -> Result<A, Error> {
        self.answer(method, uuid).unwrap_or(Err(Error::Unsupported))
    }
}

impl Driver for Player<'_> {
    fn devices(&mut self) -> Result<Vec<Result<Device, Error>>, Error> {
        self.result("devices", "")
    }

    fn accounting_is_on(&mut self, uuid: &str) -> Result<bool, Error> {
        self.result("accounting_is_on", uuid)
    }

    fn turn_accounting_on(&mut self, uuid: &str) -> Result<(), Error> {
        self.result("turn_accounting_on", uuid)
    }

    fn accounting(&mut self, uuid: &str) -> Result<Buffer, Error> {
        self.result("accounting", uuid)
    }

    fn sample(&mut self, uuid: &str) -> Result<Sample, Error> {
        self.answer("sample", uuid).unwrap_or(Ok(Sample::default()))
    }

    fn counters(&mut self, uuid: &str) -> BTreeMap<Counter, u64> {
        self.answer("counters", uuid).unwrap_or_default()
    }

    fn pipes(&mut self, uuid: &str) -> Option<PipeSample> {
        self.answer("pipes", uuid)?
    }

    fn fabric(&mut self, uuid: &str) -> Option<Fabric> {
        self.answer("fabric", uuid)?
    }

    fn listen_for_xids(&mut self, uuid: &str) -> Result<(), Error> {
        self.result("listen_for_xids", uuid)
    }

    fn xids(&mut self) -> Result<Vec<Xid>, Error> {
        self.result("xids", "")
    }

    fn on_other_gpus(&mut self, _: &[&str]) -> Vec<u32> {
        self.answer("on_other_gpus", "").unwrap_or_default()
    }

    fn rating(&mut self, uuid: &str) -> Rating {
        self.answer("rating", uuid).unwrap_or_default()
    }

    fn clock_mhz(&mut self, uuid: &str) -> Option<u64> {
        self.answer("clock_mhz", uuid)?
    }

    fn busy_by_process(&mut self, uuid: &str, _: u64) -> Result<BTreeMap<u32, u64>, Error> {
        self.result("busy_by_process", uuid)
    }

    fn recovery_action(&mut self, uuid: &str) -> Option<String> {
        self.answer("recovery_action", uuid)?
    }
}

impl Surroundings for Player<'_> {
    fn now(&mut self) -> Now {
        let now: Option<Now> = self.answer("now", "");
        let script = &mut *self.0.borrow_mut();
        match now {
            Some(now) if (script.now.us..script.began.us + LONGEST_US).contains(&now.us) => {
                script.now = now;
            }
            Some(_) => script.flaw = Some("its time is out of order".to_owned()),
            None => {}
        }
        script.now
    }

    fn belongs_to_job(&mut self, pid: u32) -> Option<bool> {
        self.answer("belongs_to_job", pid)?
    }

    fn program(&mut self, _: u32) -> Option<String> {
        None
    }

    fn was_shared(&mut self, uuid: &str) -> bool {
        self.answer("was_shared", uuid).unwrap_or_default()
    }

    fn anybody_may_use_gpus(&mut self) -> bool {
        self.answer("anybody_may_use_gpus", "").unwrap_or_default()
    }

    fn holds_a_gpu(&mut self) -> Option<bool> {
        self.answer("holds_a_gpu", "")?
    }

    fn is_far_from(&mut self, pid: u32, _: &str) -> Option<bool> {
        self.answer("is_far_from", pid)?
    }
}
