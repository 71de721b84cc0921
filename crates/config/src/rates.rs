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
}

/// Rates by a part of the model's name, in lower case. The empty part is in every name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ByModel(pub BTreeMap<String, f64>);

impl ByModel {
    /// The longest part wins, so that `GH200` isn't taken for `H200`.
    pub fn get(&self, model: &str) -> Option<f64> {
        if self.0.is_empty() {
            return None;
        }
        let model = model.to_lowercase();
        let fitting = self.0.iter().filter(|(part, _)| model.contains(part.as_str()));
        fitting.max_by_key(|(part, _)| part.len()).map(|(_, &rate)| rate)
    }
}
