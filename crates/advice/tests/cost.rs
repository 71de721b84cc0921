//! Costs and comparisons, at the rates that a site sets.

use gpuacct_advice::Cost;
use gpuacct_config::Config;
use gpuacct_lab::story::Story;

#[test]
fn the_cars_distance_follows_the_energy_and_is_unknown_without_it() {
    let rates = Config::parse("cost.car_km_per_kwh = 6.5").unwrap().0.rates;
    let mut run = Story::default().run();
    run.record.prefer_slurm_energy(36_000_000);
    let cells = Cost::of(&run, &rates).cells(&rates);
    assert_eq!(cells[1], ("By electric car", "65.00 km".to_owned()));
    run.record.gpuacct.energy = None;
    assert_eq!(Cost::of(&run, &rates).car_km, None);
}

#[test]
fn costs_follow_the_sites_rates_and_there_are_none_without() {
    let toml = "[cost]\ncurrency = 'CAD'\nelectricity_per_kwh = 0.04158\ncooling_pct = 25\nco2_grams_per_kwh = 0.5\n\
                hardware_per_gpu_hour = 0.6\ncloud_per_gpu_hour = { h100 = 6, 'H100 80GB' = 9, other = 1 }";
    let rates = Config::parse(toml).unwrap().0.rates;
    let mut run = Story::with(|story| story.secs = 7200).run();
    run.record.prefer_slurm_energy(62_280_000);
    let cells = |run: &gpuacct_record::Run| {
        Cost::of(run, &rates).cells(&rates).into_iter().map(|cell| cell.1).collect::<Vec<_>>()
    };
    assert_eq!(
        cells(&run),
        ["17.30 kWh", "8.65 g", "0.72 CAD", "0.18 CAD", "1.20 CAD", "18.00 CAD"]
    );
    assert_eq!(Cost::of(&run, &Default::default()).cells(&Default::default()), []);

    run.record.gpuacct.energy.as_mut().unwrap().shared = true;
    run.record.gpuacct.per_node[0].per_gpu[0].model = Some("Tesla T4".into());
    assert_eq!(cells(&run), ["unknown", "unknown", "unknown", "unknown", "1.20 CAD", "2.00 CAD"]);
}
