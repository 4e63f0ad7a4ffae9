//! etcd is put back to a copy of its data, while the controller, the hosts and the cloud run on.

use anyhow::Result;
use drover_lab::manifests::{cloud_group, static_group};
use drover_lab::{
    CloudKind, CloudOperation, Controller, Lab, Machines, PATIENCE, is_ready, test_with_hosts, wait_until,
};
use serde_json::json;

use crate::clouds::{count_calls, only_machine, resize};
use crate::rollouts::{service_starts, wait_on, wait_until_settled};
use crate::support::{join_workers, start_drover, text, wait_for_status_to_show};
use crate::users::{new_key, user};

#[test]
fn a_restore_of_etcd_deletes_no_machine_and_brings_no_user_back() -> Result<()> {
    test_with_hosts(1, |lab| {
        let (kubectl, host) = (lab.kubectl(), lab.host(1));
        start_drover(lab)?;
        let cloud = lab.start_cloud(CloudKind::External, Machines::Hosts)?;
        let keys = json!({"sshPublicKeys": [new_key(lab, "key")?]});
        let (ann, bob, cy) = (user("ann", 1100, keys.clone()), user("bob", 1101, keys.clone()), user("cy", 1102, keys));
        let group = cloud_group("elastic", CloudKind::External, "small", 0..=0);
        kubectl.apply_all(&[cloud.manifests()?, vec![group, ann, bob]].concat())?;
        join_workers(lab, 1)?;
        wait_on(&host, "id ann; id bob")?;
        lab.back_up_etcd()?;

        kubectl.delete("nodeuser ann")?;
        kubectl.apply_all(std::slice::from_ref(&cy))?;
        resize(lab, "elastic", 1, 1)?;
        wait_on(&host, "id cy; ! id ann")?;
        kubectl.wait_for_list("nodes", |nodes| nodes.len() == 2 && nodes.iter().all(is_ready))?;
        wait_until_settled(lab, "worker")?;
        let (machine, starts) = (only_machine(&cloud)?, service_starts(&host)?);
        assert!(kubectl.get("gate default")?["spec"]["pause"].is_null());
        lab.restore_etcd()?;

        let unrecorded = format!("MachineUnrecorded: machine {} has no Instance", machine.name);
        let differences = ["NodeUser ann: UserWouldReturn", "until the resume: host-1", "AccessWouldEnd", &unrecorded];
        differences.iter().try_for_each(|words| wait_for_status_to_show(lab, words))?;
        check_pause(lab)?;
        let asked = lab.drover_output(&["resume"])?;
        let shown = String::from_utf8_lossy(&asked.stderr);
        assert!(!asked.status.success() && differences.iter().all(|words| shown.contains(words)), "{shown}");

        // The agent remembers across a restart, and still takes access away.
        host.run("systemctl restart drover-agent")?;
        kubectl.delete("nodeuser bob")?;
        wait_on(&host, "! id bob")?;
        host.run("id cy; ! id ann")?;
        cloud.host(&machine.name)?.run("id cy; ! id ann")?;

        kubectl.delete("nodeuser ann")?;
        kubectl.apply_all(&[cy])?;
        wait_until("the list to lose its users", PATIENCE, || {
            let status = lab.drover(&["status"])?;
            Ok(!status.contains("UserWouldReturn") && !status.contains("AccessWouldEnd"))
        })?;
        assert_eq!((only_machine(&cloud)?.id, count_calls(&cloud, CloudOperation::Delete)?), (machine.id, 0));
        lab.drover(&["resume", "--yes"])?;
        kubectl.wait_for("hosts.drover.dev host-1", |host| host["status"]["ahead"].is_null())?;
        wait_until_settled(lab, "worker")?;
        assert!(kubectl.get("gate default")?["spec"]["pause"].is_null());
        let made = host.run("journalctl --no-pager | grep -oE 'new user: name=(ann|bob|cy),' | sort")?;
        assert_eq!(made.lines().count(), 3, "{made}");
        assert_eq!(service_starts(&host)?, starts);
        host.run("id cy; ! id ann").map(drop)
    })
}

#[test]
fn a_term_outlasts_an_outage_but_writes_nothing_on_a_restored_etcd() -> Result<()> {
    const LEASE: &str = "--namespace=drover-system lease drover-controller";
    test_with_hosts(0, |lab| {
        let (kubectl, controller, server) = (lab.kubectl(), lab.controller(), lab.api_server(1));
        lab.install_drover()?;
        // The watches are back long before a renewal is due.
        controller.start(&["--lease-seconds", "1800"])?;
        wait_until("the first plan", PATIENCE, || Ok(controller.log().contains("has been read and planned")))?;

        // The snapshot has work for whoever lists it.
        controller.freeze()?;
        kubectl.apply_all(&[static_group("worker", 0)])?;
        lab.back_up_etcd()?;
        let renewed = kubectl.get(LEASE)?["spec"]["renewTime"].take();
        server.stop()?;
        controller.thaw()?;
        server.start()?;
        kubectl.wait_for(LEASE, |lease| lease["spec"]["renewTime"] != renewed)?;
        kubectl.wait_for("nodegroup worker", |group| group["status"].is_object())?;
        let gate = kubectl.get("gate default")?["spec"].take();
        assert!(gate["leader"]["epoch"] == 1 && gate["pause"].is_null(), "{gate}");

        server.stop()?;
        let earlier = lab.audited_writes()?.len();
        lab.restore_etcd_with_bump()?;
        kubectl.wait_for("nodegroup worker", |group| group["status"].is_object())?;
        check_pause(lab)?;
        let writes = lab.audited_writes()?;
        let first = writes[earlier..].iter().find(|it| it.user == Controller::USER && it.resource != "leases");
        assert_eq!(first.map(|write| write.resource.as_str()), Some("gates"));
        Ok(())
    })
}

/// A host or a cloud could only have shown the restore sooner to a term that went on working.
fn check_pause(lab: &Lab) -> Result<()> {
    let reason = text(&lab.kubectl().get("gate default")?["spec"]["pause"]["reason"]);
    assert!(reason.contains("a restore of etcd") && reason.contains("Lease has gone back"), "{reason}");
    Ok(())
}
