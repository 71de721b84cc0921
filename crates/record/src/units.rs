//! Arithmetic on figures that may be unknown.

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// Rounds milliseconds to the nearest second.
pub fn round_secs(ms: u64) -> u64 {
    ms.saturating_add(500) / 1000
}

/// Gives `part` as a percentage of `whole`, rounded to the nearest. It is unknown if the whole is
/// 0.
pub fn percent(part: u64, whole: u64) -> Option<u64> {
    let (part, whole) = (u128::from(part), u128::from(whole));
    let rounded = (part * 100 + whole / 2).checked_div(whole)?;
    u64::try_from(rounded).ok()
}

/// Combines what is known. The result is unknown only when both are.
pub fn combine<T>(a: Option<T>, b: Option<T>, both: impl FnOnce(T, T) -> T) -> Option<T> {
    match (a, b) {
        (Some(a), Some(b)) => Some(both(a, b)),
        (a, b) => a.or(b),
    }
}

pub fn add_known(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    combine(a, b, u64::saturating_add)
}

pub fn sum_known(figures: impl IntoIterator<Item = Option<u64>>) -> Option<u64> {
    figures.into_iter().fold(None, add_known)
}

pub(crate) fn is_false(flag: &bool) -> bool {
    !flag
}
