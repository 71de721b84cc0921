//! What a job cost, at the site's rates.

use gpuacct_config::{ByModel, Rates};
use gpuacct_record::{GpuTime, Run};
use serde::Serialize;

use crate::format::{amount, or_unknown};

const JOULES_PER_KWH: f64 = 3.6e6;

/// What a job cost. Each amount is absent if its rate or its figure is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Cost {
    pub kwh: Option<f64>,
    pub co2_grams: Option<f64>,
    pub electricity: Option<f64>,
    pub cooling: Option<f64>,
    pub hardware: Option<f64>,
    /// What a cloud would charge instead.
    pub cloud: Option<f64>,
    /// How far an electric car would go on the job's energy.
    pub car_km: Option<f64>,
}

impl Cost {
    pub fn of(run: &Run, rates: &Rates) -> Self {
        let details = &run.record.gpuacct;
        // Each job on a shared GPU is told the whole GPU's energy.
        let kwh = details
            .energy
            .filter(|energy| !energy.shared)
            .map(|energy| energy.joules as f64 / JOULES_PER_KWH);
        let times = |figure: Option<f64>, rate: Option<f64>| Some(figure? * rate?);
        let electricity = times(kwh, rates.electricity_per_kwh);
        let allocated =
            GpuTime::of(run).allocated.filter(|_| run.may_have_gpus() && knows_share(run));
        let hours = allocated.map(|secs| secs as f64 / 3600.0);
        Self {
            kwh,
            co2_grams: times(kwh, rates.co2_grams_per_kwh),
            electricity,
            cooling: times(electricity, rates.cooling_pct.map(|pct| pct / 100.0)),
            hardware: times(hours, mean_rate(run, &rates.hardware_per_gpu_hour)),
            cloud: times(hours, mean_rate(run, &rates.cloud_per_gpu_hour)),
            car_km: times(kwh, rates.car_km_per_kwh),
        }
    }

    /// Adds up the site's own costs, as far as they are known.
    pub fn total(&self) -> Option<f64> {
        [self.electricity, self.cooling, self.hardware].into_iter().flatten().reduce(|a, b| a + b)
    }

    /// Gives headings and cells for the rates that the site has set. There are none if no rate
    /// gives a figure.
    pub fn cells(&self, rates: &Rates) -> Vec<(&'static str, String)> {
        let money = |amount: Option<f64>| amount.map(|amount| money(amount, &rates.currency));
        let co2 = self.co2_grams.map(|grams| match grams {
            ..1000.0 => format!("{} g", amount(grams)),
            _ => format!("{} kg", amount(grams / 1000.0)),
        });
        let priced = [
            ("CO2", rates.co2_grams_per_kwh.is_some(), co2),
            ("Electricity", rates.electricity_per_kwh.is_some(), money(self.electricity)),
            ("Cooling", rates.cooling_pct.is_some(), money(self.cooling)),
            ("Hardware", !rates.hardware_per_gpu_hour.0.is_empty(), money(self.hardware)),
            ("Cloud equivalent", !rates.cloud_per_gpu_hour.0.is_empty(), money(self.cloud)),
            (
                "By electric car",
                rates.car_km_per_kwh.is_some(),
                self.car_km.map(|km| format!("{} km", amount(km))),
            ),
        ];
        let any = priced.iter().any(|(.., cell)| cell.is_some());
        let energy = ("Energy used", any, self.kwh.map(|kwh| format!("{} kWh", amount(kwh))));
        let cells = [energy].into_iter().chain(priced).filter(|(_, is_set, _)| any && *is_set);
        cells.map(|(heading, _, cell)| (heading, or_unknown(cell))).collect()
    }
}

/// The record of a job with shards may not say how large they were.
fn knows_share(run: &Run) -> bool {
    let details = &run.record.gpuacct;
    details.gpu_share_permille.is_some() || !(run.job.has_shards() || details.shares_a_gpu())
}

fn money(sum: f64, currency: &str) -> String {
    format!("{} {currency}", amount(sum)).trim_end().to_owned()
}

fn mean_rate(run: &Run, rates: &ByModel) -> Option<f64> {
    let is_one_model = !run.job.has_shards() && run.job.mixed_gpus.is_empty();
    let by_slurm = run.job.gpu_type.as_deref().filter(|_| is_one_model).unwrap_or_default();
    let mut models = run.record.gpuacct.each_gpu().map(|(_, gpu)| gpu.model.as_deref());
    let (sum, count) = models.try_fold((0.0, 0_u32), |(sum, count), model| {
        Some((sum + rates.get(model.unwrap_or(by_slurm))?, count + 1))
    })?;
    if count > 0 {
        return Some(sum / f64::from(count));
    } else if run.job.mixed_gpus.is_empty() {
        return rates.get(by_slurm);
    }
    let types = || run.job.mixed_gpus.iter().map(|(name, gpus)| (name, *gpus as f64));
    let all: Option<f64> = types().map(|(name, gpus)| Some(rates.get(name)? * gpus)).sum();
    Some(all? / types().map(|(_, gpus)| gpus).sum::<f64>().max(1.0))
}
