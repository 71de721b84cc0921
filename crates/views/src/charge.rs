//! What a job is charged: its costs, the price of its billing hours, and any credit.

use gpuacct_advice::Cost;
use gpuacct_config::Rates;
use gpuacct_record::units::combine;
use gpuacct_record::{GpuTime, Run};

/// The parts of a cost that can be unknown although the site has a rate for them.
pub const PARTS: [&str; 3] = ["electricity", "hardware", "billing"];

#[derive(Clone, Copy, Default)]
pub struct Charge {
    /// Slurm's billing count, times the seconds that the job ran.
    pub billing_secs: Option<f64>,
    /// What the site asks for that.
    pub billing_price: Option<f64>,
    /// All that the site has a rate for, as far as it is known.
    pub cost: Option<f64>,
    /// The share of the cost that a fault took, where the site doesn't charge that.
    pub credit: Option<f64>,
    /// Whether the cost lacks each of [`PARTS`].
    pub lacks: [bool; PARTS.len()],
}

impl Charge {
    pub fn of(
        run: &Run,
        billing_secs: Option<f64>,
        time: &GpuTime,
        cost: &Cost,
        rates: &Rates,
    ) -> Self {
        let hours = billing_secs.map(|secs| secs / 3600.0);
        let factored = hours.zip(run.job.usage_factor).map(|(hours, factor)| hours * factor);
        let prices = [(rates.per_billing_hour, hours), (rates.per_factored_billing_hour, factored)];
        let known = prices.iter().filter_map(|&(rate, hours)| Some(rate? * hours?));
        let billing_price = known.reduce(|a, b| a + b);
        let all = combine(cost.total(), billing_price, |a, b| a + b);
        let fault_share =
            time.allocated.map_or(0.0, |secs| time.fault.unwrap_or(0) as f64 / secs.max(1) as f64);
        let has_gpus = run.may_have_gpus();
        Self {
            billing_secs,
            billing_price,
            cost: all,
            credit: all.filter(|_| rates.credit_faults).map(|all| all * fault_share),
            lacks: [
                has_gpus && rates.electricity_per_kwh.is_some() && cost.electricity.is_none(),
                has_gpus && !rates.hardware_per_gpu_hour.0.is_empty() && cost.hardware.is_none(),
                run.has_started()
                    && prices.iter().any(|(rate, hours)| rate.is_some() && hours.is_none()),
            ],
        }
    }
}

/// Names the parts that are lacking.
pub fn named(lacks: [bool; PARTS.len()]) -> Vec<String> {
    PARTS
        .into_iter()
        .zip(lacks)
        .filter(|(_, lacks)| *lacks)
        .map(|(part, _)| part.to_owned())
        .collect()
}
