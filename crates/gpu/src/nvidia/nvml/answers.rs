//! Words NVML's answers for a trace.

use std::fmt::Debug;

use nvml_wrapper::error::NvmlError;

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
    crate::answers::add(|| match answer {
        Ok(value) => format!("{call}: {value:?}"),
        // The loader's messages have the library's path, which may be a user's.
        Err(NvmlError::FailedToLoadSymbol(_)) => format!("{call}: no such function"),
        Err(NvmlError::LibloadingError(_)) => format!("{call}: the library did not load"),
        Err(error) => format!("{call}: error {error:?}"),
    });
}
