//! What the site pays. With no rate there is no such cost.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rates {
    pub currency: String,
    pub electricity_per_kwh: Option<f64>,
    /// The cost of cooling, as a percentage of the electricity's cost.
    pub cooling_pct: Option<f64>,
    pub co2_grams_per_kwh: Option<f64>,
    /// How far an electric car goes on a kWh.
    pub car_km_per_kwh: Option<f64>,
    pub hardware_per_gpu_hour: ByModel,
    pub cloud_per_gpu_hour: ByModel,
    pub per_billing_hour: Option<f64>,
    /// The price of a billing hour times the usage factor of the job's QOS.
    pub per_factored_billing_hour: Option<f64>,
    /// The usage factors of QOS, which go before Slurm's.
    pub usage_factors: BTreeMap<String, f64>,
    /// Whether the time that a fault took is left out of the charge.
    pub credit_faults: bool,
}

impl Rates {
    pub fn price_billing(&self) -> bool {
        self.per_billing_hour.or(self.per_factored_billing_hour).is_some()
    }

    pub fn go_by_model(&self) -> bool {
        self.hardware_per_gpu_hour.names_models() || self.cloud_per_gpu_hour.names_models()
    }
}

/// Rates by a part of the model's name, in lower case. The empty part is in every name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ByModel(pub BTreeMap<String, f64>);

impl ByModel {
    fn names_models(&self) -> bool {
        self.0.keys().any(|part| !part.is_empty())
    }

    /// The longest part wins, so that `GH200` isn't taken for `H200`. An unknown model has an empty
    /// name. It may be one that has a rate of its own, so it doesn't get that of the others.
    pub fn get(&self, model: &str) -> Option<f64> {
        if self.0.is_empty() || (model.is_empty() && self.names_models()) {
            return None;
        }
        let model = model.to_lowercase();
        let fitting = self.0.iter().filter(|(part, _)| model.contains(part.as_str()));
        fitting.max_by_key(|(part, _)| part.len()).map(|(_, &rate)| rate)
    }
}
