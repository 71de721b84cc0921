//! The benchmark reports medians, so that one slow run doesn't decide a figure.

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
