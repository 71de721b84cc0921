//! Sorts nodes and jobs into pools, and replays the period.
//!
//! Partitions can share nodes, so a job takes its GPUs from every pool that its nodes are in.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gpuacct_record::Period;
use gpuacct_slurm::sacctmgr::NodeEvent;
use gpuacct_slurm::sinfo::GpuNode;

use super::jobs::{Demand, Place};
use super::pool::{FIELDS, Pool};
use super::stretches::{Kind, Stretch, small};
use crate::table::{Cell, Table};
use crate::{TOTAL, UNKNOWN};

const ANY_MODEL: &str = "(any)";

/// One cluster's nodes, and when they were out of service.
#[derive(Clone, Default)]
pub struct Supply {
    pub cluster: String,
    pub nodes: Vec<GpuNode>,
    pub events: Vec<NodeEvent>,
}

/// The GPUs of one type in one node.
#[derive(Default)]
struct Slot {
    model: String,
    /// It is unknown for a node that sinfo doesn't list.
    gpus: Option<f64>,
    pools: Vec<usize>,
    held: f64,
    outages: i32,
}

impl Slot {
    fn taken(&self) -> f64 {
        self.gpus
            .map_or(self.held, |gpus| if self.outages > 0 { gpus } else { self.held.min(gpus) })
    }
}

#[derive(Default)]
struct Pools {
    pools: Vec<Pool>,
    numbers: BTreeMap<[String; 3], usize>,
    slots: Vec<Slot>,
    /// The slots of each cluster's nodes.
    nodes: HashMap<(String, String), Vec<usize>>,
}

impl Demand {
    /// `gpus` is the size of the only cluster, for when sinfo has told nothing.
    pub fn table(
        &self,
        period: Period,
        supplies: &[Supply],
        gpus: Option<u64>,
        partitions: &[String],
    ) -> Table {
        let mut pools = Pools::default();
        supplies.iter().for_each(|supply| pools.add_nodes(supply, self));
        let mut places: Vec<_> = self.places.iter().collect();
        // A waiting job is put with the pools that the others have made.
        places.sort_by_key(|(place, number)| (place.node.is_empty(), **number));
        let mut found = vec![(0, [0; 2]); places.len()];
        places
            .into_iter()
            .for_each(|(place, &number)| found[number as usize] = pools.find(place, self));
        let mut totals = pools.pools.iter_mut().filter(|pool| pool.names[1] == TOTAL);
        if let (Some(only), None) = (totals.next(), totals.next()) {
            only.gpus = only.gpus.or(gpus.map(|gpus| gpus as f64));
        }
        pools.replay(self, &found, supplies, period);

        let mut pools = pools.pools;
        pools.retain(|pool| partitions.is_empty() || partitions.contains(&pool.names[1]));
        pools.sort_by_cached_key(|pool| {
            (pool.names[0].clone(), pool.names[1] == TOTAL, pool.names.clone())
        });
        let mut table = Table::of(FIELDS, &pools);
        table.show_several_clusters();
        if table.rows.iter().all(|row| {
            row[table.place("full_unmeasured").expect("it is a column")] <= Cell::Figure(0.0)
        }) {
            table.set_rank(&["full_unmeasured_gpu_hours"], crate::table::DATA_ONLY);
        }
        let has_several = pools
            .first()
            .zip(pools.last())
            .is_some_and(|(first, last)| first.names[0] != last.names[0]);
        let has_own_rows = pools.iter().any(|pool| pool.names[1] != TOTAL && pool.gpus.is_some());
        let told = pools.iter().filter(|pool| pool.names[1] != TOTAL || !has_own_rows);
        let sentence = |pool: &Pool| {
            Some(if has_several {
                format!("{}: {}", pool.names[0], pool.in_words()?)
            } else {
                pool.in_words()?
            })
        };
        table.notes = told.filter_map(sentence).collect();
        table.notes.extend(self.is_cut_short.then(|| {
            "There are too many jobs, so these figures are short. Choose a shorter period."
                .to_owned()
        }));
        table
    }
}

impl Pools {
    fn number(&mut self, names: [&str; 3]) -> usize {
        let names = names.map(str::to_owned);
        *self.numbers.entry(names.clone()).or_insert_with(|| {
            self.pools.push(Pool::named(names));
            self.pools.len() - 1
        })
    }

    fn add_nodes(&mut self, Supply { cluster, nodes, .. }: &Supply, demand: &Demand) {
        let by_records = |node: &GpuNode| demand.models.of_node(cluster, &node.name);
        let mut models = BTreeMap::<_, BTreeSet<_>>::new();
        for node in nodes {
            node.partitions
                .iter()
                .for_each(|name| models.entry(name).or_default().extend(by_records(node)));
        }
        for node in nodes {
            // As a pool of its own, a node that no job ran on would make its like seem all taken.
            let of_peers = node.partitions.iter().map(|name| &models[name]);
            let like_its_peers =
                of_peers.filter(|models| models.len() == 1).find_map(BTreeSet::first);
            for (name, &gpus) in &node.types {
                let model = if name.is_empty() {
                    by_records(node).or(like_its_peers.copied()).unwrap_or(UNKNOWN)
                } else {
                    name
                };
                let mut pools: Vec<_> = node
                    .partitions
                    .iter()
                    .map(|partition| self.number([cluster, partition, model]))
                    .collect();
                pools.push(self.number([cluster, TOTAL, ""]));
                for &pool in &pools {
                    *self.pools[pool].gpus.get_or_insert(0.0) += gpus as f64;
                    self.pools[pool].has_listed_nodes = true;
                }
                self.nodes
                    .entry((cluster.clone(), node.name.clone()))
                    .or_default()
                    .push(self.slots.len());
                self.slots.push(Slot {
                    model: model.to_owned(),
                    gpus: Some(gpus as f64),
                    pools,
                    ..Slot::default()
                });
            }
        }
    }

    /// Gives the slot that a job holds there, and the pools in which it waits.
    fn find(
        &mut self,
        Place { cluster, partition, node, model }: &Place,
        demand: &Demand,
    ) -> (usize, [usize; 2]) {
        let (total, wanted) = (self.number([cluster, TOTAL, ""]), model.to_lowercase());
        let partition = if partition.is_empty() { UNKNOWN } else { partition };
        let likeness = |name: &str| {
            let name = name.to_lowercase();
            (!wanted.is_empty() && (wanted.contains(&name) || name.contains(&wanted)))
                .then_some((name == wanted, name.len()))
        };
        let slots = self.nodes.get(&(cluster.clone(), node.clone())).into_iter().flatten().rev();
        if let Some(&slot) = slots.max_by_key(|&&slot| likeness(&self.slots[slot].model)) {
            let model = self.slots[slot].model.clone();
            return (slot, [self.number([cluster, partition, &model]), total]);
        }
        let model = if node.is_empty() {
            let offered = self.numbers.keys().filter(|names| {
                names[0] == *cluster && names[1] == partition && names[2] != ANY_MODEL
            });
            let offered: Vec<_> = offered.map(|names| names[2].as_str()).collect();
            let fitting =
                offered.iter().filter(|name| offered.len() == 1 || likeness(name).is_some());
            fitting
                .max_by_key(|name| likeness(name))
                .map_or(if model.is_empty() { ANY_MODEL } else { model }, |name| name)
                .to_owned()
        } else {
            Some(model.as_str())
                .filter(|model| !model.is_empty())
                .or(demand.models.of_node(cluster, node))
                .unwrap_or(UNKNOWN)
                .to_owned()
        };
        let pools = [self.number([cluster, partition, &model]), total];
        self.slots.push(Slot { pools: pools.into(), ..Slot::default() });
        (self.slots.len() - 1, pools)
    }

    /// `found` has what [`Self::find`] gave for each place.
    fn replay(
        &mut self,
        demand: &Demand,
        found: &[(usize, [usize; 2])],
        supplies: &[Supply],
        period: Period,
    ) {
        let (first, last) = (small(period.start), small(period.end.max(period.start)));
        demand.stretches.replay(self.outages(supplies), |time, is_start, stretch| {
            let (sign, load, place) =
                (if is_start { 1.0 } else { -1.0 }, stretch.load(), stretch.place as usize);
            let now = time.clamp(first, last);
            if matches!(stretch.kind, Kind::WaitToStart | Kind::OtherWait) {
                let has_started =
                    stretch.kind == Kind::WaitToStart && !is_start && (first..last).contains(&time);
                for pool in found[place].1 {
                    let pool = &mut self.pools[pool];
                    pool.advance(now);
                    pool.waiting += sign * load.held;
                    pool.waits.extend(has_started.then(|| time - stretch.start));
                }
                return;
            }
            let is_outage = stretch.kind == Kind::Outage;
            let slot = &mut self.slots[if is_outage { place } else { found[place].0 }];
            let before = slot.taken();
            slot.held += sign * load.held;
            slot.outages += if is_outage { sign as i32 } else { 0 };
            for &pool in &slot.pools {
                let pool = &mut self.pools[pool];
                pool.advance(now);
                pool.load.add(load, sign);
                if slot.gpus.is_some() || !pool.has_listed_nodes {
                    pool.taken += slot.taken() - before;
                }
            }
        });
        self.pools.iter_mut().for_each(|pool| pool.waits.sort_unstable());
    }

    fn outages(&self, supplies: &[Supply]) -> Vec<Stretch> {
        let mut outages = Vec::new();
        for Supply { cluster, events, .. } in supplies {
            // A node that is powered down takes jobs.
            let is_out = |event: &&NodeEvent| {
                ["DOWN", "DRAIN", "FAIL"]
                    .iter()
                    .any(|word| event.state.split('+').any(|own| own.starts_with(word)))
            };
            for event in events.iter().filter(is_out) {
                let slots =
                    self.nodes.get(&(cluster.clone(), event.node.clone())).into_iter().flatten();
                let span = Period::between(event.start, event.end);
                outages.extend(
                    slots.map(|&slot| Stretch::new(Kind::Outage, slot as u32, span, 0.0, [0.0; 2])),
                );
            }
        }
        outages
    }
}
