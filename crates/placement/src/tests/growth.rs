use super::*;

/// The offers' indexes.
fn bought(pods: &[&'static Shape], offers: &[Offer<'static>]) -> Vec<usize> {
    Model::default().grow(pods, offers).machines.iter().map(|(offer, _)| *offer).collect()
}

#[test]
fn room_that_is_there_or_coming_is_used_before_a_machine_is_bought() {
    let big = pod("", "cpu=3").shape();
    let mut model = model(&cluster(&[("a", &[big]), ("a", &[])]));
    let coming = model.add_coming(site("", "a", 4));
    let growth = model.grow(&[big, big, big, pod("", "cpu=5").shape()], &[offer("any", "a", 4)]);
    assert_eq!(growth.verdicts, [Verdict::Fits(NodeId(1)), Verdict::Fits(coming), Verdict::Grows(0), Verdict::Stuck]);
}

#[test]
fn priority_beats_waste_until_the_group_is_full() {
    let offers = [offer("snug", "a", 2), Offer { priority: 1, room: 1, ..offer("loose", "a", 3) }];
    assert_eq!(bought(&[pod("", "cpu=2").shape(); 3], &offers), [1, 0, 0]);
}

#[test]
fn the_machine_that_the_waiting_pods_fill_best_wins() {
    let offers = [offer("big", "a", 8), offer("small", "a", 2)];
    assert_eq!(bought(&[pod("", "cpu=2").shape(); 5], &offers), [0, 1]);
    let loner = pod("app=loner", "cpu=2").apart(term("app=loner", HOST));
    assert_eq!(bought(&[loner.shape(); 4], &offers), [1; 4]);
}

#[test]
fn a_device_is_not_wasted_on_a_pod_that_does_not_need_it() {
    let mut gpu = offer("gpu", "a", 2);
    gpu.site.allocatable.to_mut().extended.insert("example.com/gpu".into(), 1);
    let pods = [pod("", "cpu=2").shape(), pod("", "cpu=2 example.com/gpu=1").shape()];
    assert_eq!(bought(&pods, &[gpu, offer("plain", "a", 2)]), [0, 1]);
}

#[test]
fn the_smallest_zone_grows_first() {
    let offers = [("a", 2), ("b", 0), ("c", 1)].map(|(zone, size)| Offer { size, ..offer("any", zone, 2) });
    assert_eq!(bought(&[pod("", "cpu=2").shape(); 6], &offers), [1, 1, 2, 0, 1, 2]);
}

#[test]
fn pods_that_spread_get_machines_of_one_size() {
    let web = pod("app=web", "cpu=1").spreading(spread("app=web", HOST));
    assert_eq!(bought(&[web.shape(); 9], &[offer("big", "a", 8), offer("small", "a", 1)]), [0, 0]);
}

#[test]
fn a_spread_gets_its_machine_in_the_zone_that_holds_it_back() {
    let web = pod("app=web", "cpu=1").spreading(spread("app=web", ZONE)).shape();
    let mut model = model(&cluster(&[("a", &[web]), ("b", &[pod("", "cpu=4").shape()])]));
    let growth = model.grow(&[web; 4], &[offer("any", "a", 4), Offer { size: 5, ..offer("any", "b", 4) }]);
    assert_eq!(growth.machines, [(1, NodeId(2))]);
    assert_eq!(growth.order.len(), 4);
}

#[test]
fn a_pod_follows_the_pending_one_that_it_seeks() {
    let follower = pod("", "cpu=2").near(term("app=db", HOST)).shape();
    let growth = Model::default().grow(&[follower, pod("app=db", "cpu=1").shape()], &[offer("any", "a", 4)]);
    assert_eq!((growth.order, growth.verdicts), (vec![1, 0], vec![Verdict::Grows(0); 2]));
}

#[test]
fn the_last_machine_goes_to_the_pod_of_highest_priority() {
    let pods = [pod("", "cpu=4").shape(), pod("", "cpu=1").with(|it| it.spec.priority = Some(1)).shape()];
    let growth = Model::default().grow(&pods, &[Offer { room: 1, ..offer("any", "a", 4) }]);
    assert_eq!(growth.verdicts, [Verdict::Stuck, Verdict::Grows(0)]);
}

#[test]
fn the_machines_of_pods_that_keep_apart_grow_to_hold_the_others_unless_another_costs_less() {
    let loner = pod("app=loner", "cpu=1").apart(term("app=loner", HOST)).shape();
    let pods = [pod("", "cpu=1").shape(), pod("", "cpu=1").shape(), loner, loner];
    let [small, medium, large] = [1, 2, 8].map(|cpus| offer("any", "a", cpus));
    assert_eq!(bought(&pods, &[small.clone(), medium.clone()]), [1, 1]);
    assert_eq!(bought(&pods, &[small.clone(), large]), [0; 4]);
    assert_eq!(bought(&pods, &[small.clone(), Offer { priority: -1, ..medium }]), [0; 4]);
    assert_eq!(bought(&pods, &[small, offer("any", "b", 2)]), [0, 0, 1]);
}
