//! etcd is put back to a copy of its data, while the controller, the hosts and the cloud run on.

use anyhow::Result;
use drover_lab::manifests::cloud_group;
use drover_lab::{CloudKind, CloudOperation, Machines, PATIENCE, is_ready, test_with_hosts, wait_until};
use serde_json::json;

use crate::clouds::{count_calls, only_machine, resize};
use crate::rollouts::{service_starts, wait_on, wait_until_settled};
use crate::support::{join_workers, text, wait_for_status_to_show};
use crate::users::{new_key, user};

const LEASE: &str = "--namespace=drover-system lease drover-controller";

#[test]
fn a_restore_of_etcd_deletes_no_machine_and_brings_no_user_back() -> Result<()> {
    test_with_hosts(1, |lab| {
        let (kubectl, host) = (lab.kubectl(), lab.host(1));
        lab.install_drover()?;
        // Renewals are 8 s apart, so the watches are back long before the next one is due.
        lab.controller().start(&["--lease-seconds", "60"])?;
        let cloud = lab.start_cloud(CloudKind::External, Machines::Hosts)?;
        let keys = json!({"sshPublicKeys": [new_key(lab, "key")?]});
        let (ann, bob, cy) = (user("ann", 1100, keys.clone()), user("bob", 1101, keys.clone()), user("cy", 1102, keys));
        let group = cloud_group("elastic", CloudKind::External, "small", 0..=0);
        kubectl.apply_all(&[cloud.manifests()?, vec![group, ann, bob]].concat())?;
        join_workers(lab, 1)?;
        wait_on(&host, "id ann; id bob")?;
        lab.back_up_etcd()?;
        let renewed = kubectl.get(LEASE)?["spec"]["renewTime"].take();

        kubectl.delete("nodeuser ann")?;
        kubectl.apply_all(std::slice::from_ref(&cy))?;
        resize(lab, "elastic", 1, 1)?;
        wait_on(&host, "id cy; ! id ann")?;
        kubectl.wait_for_list("nodes", |nodes| nodes.len() == 2 && nodes.iter().all(is_ready))?;
        wait_until_settled(lab, "worker")?;
        let (machine, starts) = (only_machine(&cloud)?, service_starts(&host)?);
        assert!(kubectl.get("gate default")?["spec"]["pause"].is_null());
        kubectl.wait_for(LEASE, |lease| lease["spec"]["renewTime"] != renewed)?;
        lab.restore_etcd()?;

        let unrecorded = format!("MachineUnrecorded: machine {} has no Instance", machine.name);
        let differences = ["NodeUser ann: UserWouldReturn", "until the resume: host-1", "AccessWouldEnd", &unrecorded];
        differences.iter().try_for_each(|words| wait_for_status_to_show(lab, words))?;
        // Only a term that wrote on the restored cluster could have paused it for a host's or the cloud's sign.
        let pause = kubectl.get("gate default")?["spec"]["pause"].take();
        assert!(
            ["a restore of etcd", "Lease has gone back"].iter().all(|it| text(&pause["reason"]).contains(it)),
            "{pause}"
        );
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
