//! A model that has been through searches and removals must answer as one that is built afresh from the outcome.

use super::*;

const SEEDS: u64 = 1000;

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn site(&mut self, name: &str) -> Site<'static> {
        let site = site(name, self.pick(&["a", "a", "b", "b", "c", ""]), self.pick(&[2, 4, 8]));
        if self.below(6) == 0 { tainted(site, "NoSchedule") } else { site }
    }

    fn shape(&mut self) -> &'static Shape {
        let apps = ["app=web", "app=db"];
        let mut pod = pod(self.pick(&apps), self.pick(&["", "cpu=1", "cpu=1", "cpu=3"]));
        for _ in 0..self.below(3) {
            let (app, key) = (self.pick(&apps), self.pick(&[HOST, ZONE]));
            pod = match self.below(4) {
                0 => pod.near(term(app, key)),
                1 => pod.apart(term(app, key)),
                _ => pod.spreading(TopologySpreadConstraint {
                    min_domains: self.pick(&[None, None, Some(3)]),
                    node_taints_policy: self.pick(&[None, Some("Honor")]).map(String::from),
                    ..spread(app, key)
                }),
            };
        }
        pod.shape()
    }

    fn pods(&mut self, shapes: &[&'static Shape], bound: usize) -> Vec<&'static Shape> {
        (0..self.below(bound)).map(|_| self.pick(shapes)).collect()
    }

    fn cluster(&mut self, shapes: &[&'static Shape]) -> Cluster {
        (0..=self.below(4)).map(|index| (self.site(&format!("node-{index}")), self.pods(shapes, 3))).collect()
    }
}

#[test]
fn growth_places_each_pod_where_it_may_run_and_leaves_none_that_could() {
    let mut exchanges = 0;
    for seed in 0..SEEDS {
        let mut dice = Dice(seed);
        let shapes = [(); 4].map(|()| dice.shape());
        let (mut facts, pods) = (dice.cluster(&shapes), dice.pods(&shapes, 12));
        let mut offers = [(); 3].map(|()| Offer { site: dice.site(""), room: dice.below(3), ..offer("any", "", 0) });
        let growth = model(&facts).grow(&pods, &offers);
        let earlier = exchanges;
        for pod in growth.order {
            let node = match growth.verdicts[pod] {
                Verdict::Fits(node) => node.0,
                Verdict::Grows(machine) => growth.machines[machine].1.0,
                Verdict::Stuck => panic!("seed {seed}: a stuck pod was placed"),
            };
            let exchange = growth.exchanges.iter().find(|exchange| exchange.pod == pod);
            if let (Verdict::Grows(machine), true) = (&growth.verdicts[pod], node == facts.len() || exchange.is_some())
            {
                assert_eq!(allowed(&model(&facts), pods[pod]), NOWHERE, "seed {seed}: a machine was not needed");
                exchange.into_iter().for_each(|exchange| offers[exchange.given_back].room += 1);
                exchanges += usize::from(exchange.is_some());
                let mut later = growth.exchanges[exchanges - earlier..].iter().filter(|it| it.machine == *machine);
                let offer = &mut offers[later.next().map_or(growth.machines[*machine].0, |it| it.given_back)];
                offer.room = offer.room.checked_sub(1).expect("an offer was overdrawn");
                facts.resize(facts.len().max(node + 1), (offer.site.clone(), Vec::new()));
                facts[node].0 = offer.site.clone();
                facts[node].0.labels.to_mut().insert(HOST.into(), format!("node-{node}"));
            }
            assert!(allowed(&model(&facts), pods[pod]).contains(&node), "seed {seed}");
            facts[node].1.push(pods[pod]);
        }
        assert!(growth.machines.iter().all(|(_, node)| node.0 < facts.len()), "seed {seed}: a machine has no pod");
        for (shape, _) in pods.iter().zip(growth.verdicts).filter(|(_, verdict)| *verdict == Verdict::Stuck) {
            assert_eq!(allowed(&model(&facts), shape), NOWHERE, "seed {seed}");
            assert!(offers.iter().all(|offer| model(&facts).misfit(shape, offer).is_some()), "seed {seed}");
        }
    }
    assert!(exchanges > 0);
}

#[test]
fn a_removal_moves_all_of_a_nodes_pods_or_changes_nothing() {
    let mut outcomes = [0; 2];
    for seed in 0..SEEDS {
        let mut dice = Dice(seed);
        let shapes = [(); 4].map(|()| dice.shape());
        let mut facts = dice.cluster(&shapes);
        let (mut used, own) = (model(&facts), facts.clone());
        for (node, (_, movers)) in own.iter().enumerate() {
            let outcome = used.try_remove(NodeId(node), movers);
            outcomes[usize::from(outcome.is_ok())] += 1;
            if let Ok(homes) = outcome {
                // With no labels it is in no domain.
                let gone = (Site { takes_pods: false, ..site("", "", 0) }, Vec::new());
                let (_, moved) = std::mem::replace(&mut facts[node], gone);
                assert_eq!(homes.len(), moved.len(), "seed {seed}");
                let arrivals = |home: usize| used.nodes[home].residents.iter().map(|it| it.shape).collect();
                homes.iter().for_each(|home| facts[home.0].1 = arrivals(home.0));
            }
            let count = |cluster: &Cluster| cluster.iter().map(|(_, pods)| pods.len()).sum::<usize>();
            assert_eq!(count(&facts), count(&own), "seed {seed}");
            for shape in shapes {
                assert_eq!(allowed(&used, shape), allowed(&model(&facts), shape), "seed {seed}");
            }
        }
    }
    assert!(outcomes.iter().all(|count| *count > SEEDS / 2), "{outcomes:?}");
}
