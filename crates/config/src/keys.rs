//! Every key, and how its value is checked.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::Spanned;
use toml::de::DeValue;

use crate::{ByModel, Config, Pattern};

pub type Value<'a> = Spanned<DeValue<'a>>;
type Checked<T> = Result<T, String>;
type Setter = fn(&mut Config, &Value) -> Checked<()>;

pub const PATTERNS: &str = "advice.patterns";
const DAY_SECS: u64 = 86_400;
const MAX_QUOTA_FILE_SYSTEMS: usize = 6;

macro_rules! keys {
    ($value:ident: $($key:literal => $($field:ident).+ = $checked:expr,)*) => {
        &[$(($key, |config, $value| {
            config.$($field).+ = $checked;
            Ok(())
        }),)*]
    };
}

pub const KEYS: &[(&str, Setter)] = keys! { it:
    "enabled" => enabled = typed(it)?,
    "trial" => trial = typed(it)?,
    "partitions" => partitions = typed(it)?,
    "gpu_jobs_only" => gpu_jobs_only = typed(it)?,
    "change_accounting_mode" => change_accounting_mode = typed(it)?,
    "record.format" => record_format = typed(it)?,
    "report.quota" => quota_file_systems = quota_file_systems(it)?,
    "deadlines.prolog_secs" => deadlines.prolog = secs(it, 1..=60)?,
    "deadlines.epilog_secs" => deadlines.epilog = secs(it, 1..=60)?,
    "deadlines.delivery_secs" => deadlines.delivery = secs(it, 0..=30)?,
    "deadlines.collect_secs" => deadlines.collect = Some(secs(it, 1..=DAY_SECS)?),
    "deadlines.quota_secs" => deadlines.quota = secs(it, 1..=60)?,
    "deadlines.retry_secs" => deadlines.retry = secs(it, 0..=DAY_SECS)?,
    "deadlines.orphan_secs" => deadlines.orphan = secs(it, 1..=DAY_SECS)?,
    "merge.fan_in" => fan_in = number(it, 2..=32)? as u32,
    "spool.max_mib" => spool_max_bytes = number(it, 1..=1 << 20)? << 20,
    "slurm.prefix" => slurm_prefix = Some(path(it)?),
    "prometheus.textfile_dir" => textfile_dir = Some(path(it)?),
    "prometheus.dcgm_job_map_dir" => dcgm_job_map_dir = Some(path(it)?),
    "imex.manage" => imex.manage = typed(it)?,
    "imex.nodes_file" => imex.nodes_file = path(it)?,
    "imex.wait_secs" => imex.wait = secs(it, 1..=600)?,
    "advice.min_secs" => advice.min_secs = number(it, 0..=DAY_SECS)?,
    "advice.trust_samples" => advice.trust_samples = typed(it)?,
    "advice.efficient_pct" => advice.efficient_pct = pct(it)?,
    "advice.low_gpu_pct" => advice.low_gpu_pct = pct(it)?,
    "advice.very_low_gpu_pct" => advice.very_low_gpu_pct = pct(it)?,
    "advice.mig_pct" => advice.mig_pct = pct(it)?,
    "advice.slow_start_pct" => advice.slow_start_pct = pct(it)?,
    "advice.idle_tail_pct" => advice.idle_tail_pct = pct(it)?,
    "advice.straggler_points" => advice.straggler_points = number(it, 10..=100)?,
    "advice.full_cpu_pct" => advice.full_cpu_pct = pct(it)?,
    "advice.throttled_pct" => advice.throttled_pct = pct(it)?,
    "advice.full_gpu_memory_pct" => advice.full_gpu_memory_pct = pct(it)?,
    "advice.cores_per_gpu" => advice.cores_per_gpu = number(it, 1..=4096)?,
    "advice.idle_cpu_pct" => advice.idle_cpu_pct = pct(it)?,
    "advice.low_memory_pct" => advice.low_memory_pct = pct(it)?,
    "advice.low_time_pct" => advice.low_time_pct = pct(it)?,
    "advice.very_low_time_pct" => advice.very_low_time_pct = pct(it)?,
    "advice.mig_profiles" => advice.mig_profiles = typed(it)?,
    "advice.off" => advice.off = typed(it)?,
    "cost.currency" => rates.currency = typed(it)?,
    "cost.electricity_per_kwh" => rates.electricity_per_kwh = Some(rate(it)?),
    "cost.cooling_pct" => rates.cooling_pct = Some(rate(it)?),
    "cost.co2_grams_per_kwh" => rates.co2_grams_per_kwh = Some(rate(it)?),
};

/// Tables whose keys the site chooses. Each setter is given that key.
type NamedSetter = fn(&mut Config, &str, &Value) -> Checked<()>;
pub const OPEN_TABLES: &[(&str, NamedSetter)] = &[
    ("advice.links", |config, finding, it| {
        config.advice.links.insert(finding.to_owned(), link(it)?);
        Ok(())
    }),
    ("cost.hardware_per_gpu_hour", |config, model, it| {
        set_rate(&mut config.rates.hardware_per_gpu_hour, model, it)
    }),
    ("cost.cloud_per_gpu_hour", |config, model, it| {
        set_rate(&mut config.rates.cloud_per_gpu_hour, model, it)
    }),
];

/// Every key, dotted.
pub fn keys() -> impl Iterator<Item = &'static str> {
    KEYS.iter().map(|it| it.0).chain(OPEN_TABLES.iter().map(|it| it.0)).chain([PATTERNS])
}

pub fn add_pattern(config: &mut Config, value: &Value) -> Checked<()> {
    let pattern: Pattern = typed(value)?;
    pattern.check(&config.advice.patterns)?;
    config.advice.patterns.push(pattern);
    Ok(())
}

fn typed<T: DeserializeOwned>(value: &Value) -> Checked<T> {
    T::deserialize(value.clone().into_deserializer()).map_err(|error| error.message().to_owned())
}

fn number(value: &Value, range: RangeInclusive<u64>) -> Checked<u64> {
    let (min, max) = (range.start(), range.end());
    let number = typed(value).ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("expected a whole number from {min} to {max}"))
}

fn secs(value: &Value, range: RangeInclusive<u64>) -> Checked<Duration> {
    number(value, range).map(Duration::from_secs)
}

fn pct(value: &Value) -> Checked<u64> {
    number(value, 0..=100)
}

fn rate(value: &Value) -> Checked<f64> {
    let rate = typed(value).ok().filter(|rate| (0.0..1e9).contains(rate));
    rate.ok_or_else(|| "expected a number from 0 up, such as 0.25".to_owned())
}

fn set_rate(rates: &mut ByModel, model: &str, value: &Value) -> Checked<()> {
    let part = if model == "other" { "" } else { model };
    rates.0.insert(part.to_lowercase(), rate(value)?);
    Ok(())
}

fn link(value: &Value) -> Checked<String> {
    let link: String = typed(value)?;
    let is_web = link.starts_with("https://") || link.starts_with("http://");
    match is_web && link.len() <= 100 && link.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => Ok(link),
        false => Err("expected an http or https address of up to 100 plain characters".to_owned()),
    }
}

fn path(value: &Value) -> Checked<PathBuf> {
    absolute(typed(value)?)
}

fn absolute(path: PathBuf) -> Checked<PathBuf> {
    if path.is_absolute() { Ok(path) } else { Err(format!("{path:?} is not an absolute path")) }
}

fn quota_file_systems(value: &Value) -> Checked<Vec<PathBuf>> {
    let paths: Vec<PathBuf> = typed(value)?;
    if paths.len() > MAX_QUOTA_FILE_SYSTEMS {
        return Err(format!("the report has room for {MAX_QUOTA_FILE_SYSTEMS} file systems"));
    }
    paths.into_iter().map(absolute).collect()
}
