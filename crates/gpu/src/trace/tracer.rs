//! Calls a meter, and notes what it is told.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;

use gpuacct_os::clock::Now;
use gpuacct_record::Fabric;
use serde::Serialize;

use super::entry::{Answer, Entry, line, question};
use crate::{
    Buffer, Counter, Device, Driver, Error, Meter, PipeSample, Rating, Sample, Selection, Start,
    Surroundings, WaitingRule, Xid,
};

type Sink<'a> = Box<dyn FnMut(&[u8]) + 'a>;

/// The default one notes nothing, and costs nothing.
#[derive(Default)]
pub struct Tracer<'a>(Option<Sink<'a>>);

impl<'a> Tracer<'a> {
    /// `sink` gets each line of the trace.
    pub fn to(sink: impl FnMut(&[u8]) + 'a) -> Self {
        Self(Some(Box::new(sink)))
    }

    pub fn note_opening(&mut self, own_answers: Vec<String>) {
        self.write(&Entry::Opening(own_answers));
    }

    /// Starts a meter that judges by those thresholds.
    pub fn start(
        &mut self,
        selection: Selection,
        start: &Start,
        (rule, blip_pct): (WaitingRule, u64),
        driver: &mut dyn Driver,
        surroundings: &mut dyn Surroundings,
    ) -> Meter {
        let answers = RefCell::default();
        let (driver, surroundings) =
            (&mut Noting(driver, &answers), &mut Noting(surroundings, &answers));
        let mut meter = Meter::start(selection.clone(), start, driver, surroundings);
        meter.judge_by(rule);
        meter.allow_blips(blip_pct);
        let answers = answers.take();
        self.write(&Entry::Start { selection, start: *start, rule, blip_pct, answers });
        meter
    }

    /// Calls [`Meter::read_xids`].
    pub fn read_xids(&mut self, meter: &mut Meter, driver: &mut dyn Driver, now: Now) -> bool {
        if self.0.is_none() {
            return meter.read_xids(driver, now);
        }
        let answers = RefCell::default();
        let had_some = meter.read_xids(&mut Noting(driver, &answers), now);
        self.write(&Entry::Xids { now, answers: answers.take() });
        had_some
    }

    /// Calls [`Meter::read`].
    pub fn read(
        &mut self,
        meter: &mut Meter,
        thorough: bool,
        driver: &mut dyn Driver,
        surroundings: &mut dyn Surroundings,
    ) -> usize {
        if self.0.is_none() {
            return meter.read(thorough, driver, surroundings);
        }
        let answers = RefCell::default();
        let exits = meter.read(
            thorough,
            &mut Noting(driver, &answers),
            &mut Noting(surroundings, &answers),
        );
        self.write(&Entry::Reading { thorough, answers: answers.take() });
        exits
    }

    fn write(&mut self, entry: &Entry) {
        if let Some(sink) = &mut self.0 {
            sink(&line(entry));
        }
    }
}

struct Noting<'a, T: ?Sized>(&'a mut T, &'a RefCell<Vec<Answer>>);

impl<T: ?Sized> Noting<'_, T> {
    fn note<A: Serialize>(&self, asked: String, answer: A, raw: Vec<String>) -> A {
        let got = serde_json::to_value(&answer).expect("plain data always serialises");
        self.1.borrow_mut().push(Answer { asked, got, raw });
        answer
    }

    fn pass<A: Serialize>(
        &mut self,
        method: &str,
        subject: impl Display,
        ask: impl FnOnce(&mut T) -> A,
    ) -> A {
        let answer = ask(self.0);
        self.note(question(method, subject), answer, Vec::new())
    }
}

impl<T: Driver + ?Sized> Noting<'_, T> {
    fn ask<A: Serialize>(&mut self, method: &str, uuid: &str, ask: impl FnOnce(&mut T) -> A) -> A {
        let answer = ask(self.0);
        let raw = self.0.own_answers();
        self.note(question(method, uuid), answer, raw)
    }
}

impl<T: Driver + ?Sized> Driver for Noting<'_, T> {
    fn devices(&mut self) -> Result<Vec<Result<Device, Error>>, Error> {
        self.ask("devices", "", T::devices)
    }

    fn accounting_is_on(&mut self, uuid: &str) -> Result<bool, Error> {
        self.ask("accounting_is_on", uuid, |driver| driver.accounting_is_on(uuid))
    }

    fn turn_accounting_on(&mut self, uuid: &str) -> Result<(), Error> {
        self.ask("turn_accounting_on", uuid, |driver| driver.turn_accounting_on(uuid))
    }

    fn accounting(&mut self, uuid: &str) -> Result<Buffer, Error> {
        self.ask("accounting", uuid, |driver| driver.accounting(uuid))
    }

    fn sample(&mut self, uuid: &str) -> Result<Sample, Error> {
        self.ask("sample", uuid, |driver| driver.sample(uuid))
    }

    fn counters(&mut self, uuid: &str) -> BTreeMap<Counter, u64> {
        self.ask("counters", uuid, |driver| driver.counters(uuid))
    }

    fn pipes(&mut self, uuid: &str) -> Option<PipeSample> {
        self.ask("pipes", uuid, |driver| driver.pipes(uuid))
    }

    fn fabric(&mut self, uuid: &str) -> Option<Fabric> {
        self.ask("fabric", uuid, |driver| driver.fabric(uuid))
    }

    fn listen_for_xids(&mut self, uuid: &str) -> Result<(), Error> {
        self.ask("listen_for_xids", uuid, |driver| driver.listen_for_xids(uuid))
    }

    fn xids(&mut self) -> Result<Vec<Xid>, Error> {
        self.ask("xids", "", T::xids)
    }

    fn on_other_gpus(&mut self, uuids: &[&str]) -> Vec<u32> {
        self.ask("on_other_gpus", "", |driver| driver.on_other_gpus(uuids))
    }

    fn rating(&mut self, uuid: &str) -> Rating {
        self.ask("rating", uuid, |driver| driver.rating(uuid))
    }

    fn clock_mhz(&mut self, uuid: &str) -> Option<u64> {
        self.ask("clock_mhz", uuid, |driver| driver.clock_mhz(uuid))
    }

    fn busy_by_process(&mut self, uuid: &str, since_us: u64) -> Result<BTreeMap<u32, u64>, Error> {
        self.ask("busy_by_process", uuid, |driver| driver.busy_by_process(uuid, since_us))
    }

    fn recovery_action(&mut self, uuid: &str) -> Option<String> {
        self.ask("recovery_action", uuid, |driver| driver.recovery_action(uuid))
    }
}

impl<T: Surroundings + ?Sized> Surroundings for Noting<'_, T> {
    fn now(&mut self) -> Now {
        self.pass("now", "", T::now)
    }

    fn belongs_to_job(&mut self, pid: u32) -> Option<bool> {
        self.pass("belongs_to_job", pid, |node| node.belongs_to_job(pid))
    }

    fn was_shared(&mut self, uuid: &str) -> bool {
        self.pass("was_shared", uuid, |node| node.was_shared(uuid))
    }

    fn anybody_may_use_gpus(&mut self) -> bool {
        self.pass("anybody_may_use_gpus", "", T::anybody_may_use_gpus)
    }

    fn holds_a_gpu(&mut self) -> Option<bool> {
        self.pass("holds_a_gpu", "", T::holds_a_gpu)
    }

    fn is_far_from(&mut self, pid: u32, pci: &str) -> Option<bool> {
        self.pass("is_far_from", pid, |node| node.is_far_from(pid, pci))
    }

    // These three are about the user's programs, and stay out of the trace.
    fn program(&mut self, pid: u32) -> Option<String> {
        self.0.program(pid)
    }

    fn steps(&mut self) -> Vec<String> {
        self.0.steps()
    }

    fn step_of(&mut self, pid: u32) -> Option<String> {
        self.0.step_of(pid)
    }
}
