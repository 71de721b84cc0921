//! Keeps a driver's answers as it gave them, for a trace. They have the error codes and the marks
//! for "not available" that a reading leaves out.

use std::cell::RefCell;

thread_local! {
    static KEPT: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// From now on, this thread keeps them until [`take`] or `Driver::own_answers` takes them.
pub fn keep() {
    KEPT.set(Some(Vec::new()));
}

pub fn take() -> Vec<String> {
    KEPT.with_borrow_mut(|kept| kept.as_mut().map(std::mem::take).unwrap_or_default())
}

pub(crate) fn add(answer: impl FnOnce() -> String) {
    KEPT.with_borrow_mut(|kept| kept.as_mut().map(|kept| kept.push(answer())));
}
