//! Keeps NVML's answers as it gave them, for a trace. They have the error codes and the marks for
//! "not available" that a reading leaves out.

use std::cell::RefCell;
use std::fmt::Debug;

use nvml_wrapper::error::NvmlError;

thread_local! {
    static KEPT: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

pub fn keep() {
    KEPT.set(Some(Vec::new()));
}

pub fn take() -> Vec<String> {
    KEPT.with_borrow_mut(|kept| kept.as_mut().map(std::mem::take).unwrap_or_default())
}

/// Passes on the answer to a call, which is named without the prefix that NVML's calls share.
pub fn noted<T: Debug>(call: &str, answer: Result<T, NvmlError>) -> Result<T, NvmlError> {
    note(call, answer.as_ref());
    answer
}

/// Works like [`noted`], for a handle, whose value means nothing.
pub fn noted_handle<T>(call: &str, answer: Result<T, NvmlError>) -> Result<T, NvmlError> {
    note(call, answer.as_ref().map(|_| ()));
    answer
}

pub fn note(call: &str, answer: Result<impl Debug, &NvmlError>) {
    KEPT.with_borrow_mut(|kept| {
        let Some(kept) = kept else { return };
        kept.push(match answer {
            Ok(value) => format!("{call}: {value:?}"),
            // The loader's messages have the library's path, which may be a user's.
            Err(NvmlError::FailedToLoadSymbol(_)) => format!("{call}: no such function"),
            Err(NvmlError::LibloadingError(_)) => format!("{call}: the library did not load"),
            Err(error) => format!("{call}: error {error:?}"),
        });
    });
}
