//! The way out, on real hosts: a lower count, a deleted StaticInstance, `drover retire`, `reuse` and `forget`.

use anyhow::Result;
use drover_lab::manifests::static_group;
use drover_lab::{Host, IMAGE, Lab, is_ready, test_with_hosts};
use serde_json::{Value, json};

use crate::support::{
    check_clean, join_workers, run_web, set_count, start_drover, text, wait_for_phase, wait_for_reason,
    wait_for_status_to_show, wait_until_serving,
};

#[test]
fn a_lower_count_frees_a_host_that_then_joins_another_group() -> Result<()> {
    test_with_hosts(2, |lab| {
        let kubectl = lab.kubectl();
        start_drover(lab)?;
        join_workers(lab, 2)?;
        run_web(lab, 4)?;
        kubectl.apply_all(&[local_volume("host-1"), local_volume("host-2")])?;

        set_count(lab, "worker", 1)?;
        wait_for_status_to_show(lab, "NoSafeHostToRetire")?;
        assert!(kubectl.list("operations")?.is_empty());

        kubectl.run(&[
            "patch",
            "persistentvolume",
            "on-host-1",
            "--type=json",
            "--patch",
            r#"[{"op":"remove","path":"/spec/claimRef"}]"#,
        ])?;
        let operation = wait_for_outcome(lab, "host-1")?;
        assert_eq!(
            (&operation["spec"]["cause"], &operation["status"]["reason"]["code"]),
            (&json!("CountLowered"), &json!("Retired"))
        );
        wait_for_phase(lab, "host-1", "Pending")?;
        check_clean(&lab.host(1))?;
        assert!(kubectl.find("node host-1")?.is_none() && kubectl.find("host host-1")?.is_none());
        assert!(kubectl.list("pods --field-selector=spec.nodeName=host-1")?.is_empty());
        kubectl.wait_until_gone("-n drover-hosts serviceaccount agent-host-1")?;
        kubectl.wait_for("deployment web", |web| web["status"]["readyReplicas"] == 4)?;

        let mut system = static_group("system", 1);
        system["spec"]["nodeTemplate"] = json!({"taints": [{"key": "dedicated", "effect": "NoSchedule"}]});
        // Waiting pods would land on the new node in any moment that it had neither taint.
        let mut waiting = drover_lab::manifests::deployment("eager", 3);
        waiting["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": "host-1"});
        kubectl.apply_all(&[waiting, system])?;
        let node = wait_until_serving(lab, &lab.host(1))?;
        assert_eq!(node["metadata"]["labels"]["node.deckhouse.io/group"], "system");
        // Only a slow signer may leave the kubelet to ask for its first certificate itself.
        lab.host(1).run(
            "readlink /var/lib/kubelet/pki/kubelet-client-current.pem | grep first ||
             journalctl -u drover-agent | grep 'is not signed yet'",
        )?;
        assert!(kubectl.list("pods --field-selector=spec.nodeName=host-1")?.is_empty());
        kubectl.patch("nodegroup system", &json!({"spec": {"nodeTemplate": null}}))?;
        kubectl.wait_for("deployment eager", |eager| eager["status"]["readyReplicas"] == 3)?;

        kubectl.delete("staticinstance host-1")?;
        kubectl.wait_until_gone("staticinstance host-1")?;
        check_clean(&lab.host(1))?;
        assert!(kubectl.find("node host-1")?.is_none());

        // Either group would take the host again the moment that it is free.
        set_count(lab, "system", 0)?;
        set_count(lab, "worker", 0)?;
        lab.drover(&["retire", "host-2", "--yes"])?;
        check_clean(&lab.host(2))
    })
}

#[test]
fn a_lower_count_takes_the_dead_host_and_sets_it_aside_until_it_is_reused_or_forgotten() -> Result<()> {
    test_with_hosts(3, |lab| {
        let kubectl = lab.kubectl();
        start_drover(lab)?;
        kubectl.patch("fleetconfig default", &json!({"spec": {"timeouts": {"cleanup": "1s"}}}))?;
        join_workers(lab, 3)?;
        kubectl.apply_all(&[stateful_set("host-2")])?;
        kubectl.wait_for("pod db-0", is_ready)?;
        for number in [1, 2] {
            lab.host(number).power_off()?;
        }
        kubectl.wait_for("nodegroup worker", |group| group["status"]["ready"] == 1)?;

        set_count(lab, "worker", 1)?;
        wait_for_phase(lab, "host-1", "Error")?;
        assert!(wait_for_reason(lab, "staticinstance host-1", "SetAside")?.contains("drover reuse host-1"));
        assert!(kubectl.find("node host-1")?.is_none());
        // Nobody knows that host-2 is off, so its StatefulSet pod must not start elsewhere.
        wait_for_status_to_show(lab, "PodsUnconfirmed")?;
        assert_eq!(kubectl.get("pod db-0")?["spec"]["nodeName"], "host-2");
        lab.drover(&["forget", "host-2", "--yes"])?;
        assert!(kubectl.find("node host-2")?.is_none() && kubectl.find("host host-2")?.is_none());
        kubectl.wait_until_gone("staticinstance host-2")?;

        let host = lab.host(1);
        assert!(!lab.drover_output(&["reuse", "host-1", "--yes"])?.status.success());
        host.power_on()?;
        assert!(check_clean(&host).is_err());
        // Its kubelet still has a certificate, and gets a Node that takes no pod.
        assert!(kubectl.wait_for("node host-1", is_ready)?["spec"]["taints"].to_string().contains("uninitialized"));
        lab.drover(&["reuse", "host-1", "--yes"])?;
        check_clean(&host)?;

        host.reinstall()?;
        set_count(lab, "worker", 2)?;
        wait_for_reason(lab, "staticinstance host-1", "HostKeyChanged")?;
        lab.drover(&["reuse", "host-1", "--yes"])?;
        wait_until_serving(lab, &host)?;
        assert!(is_ready(&kubectl.get("node host-3")?));
        Ok(())
    })
}

#[test]
fn a_node_whose_host_was_reinstalled_is_replaced_by_reuse() -> Result<()> {
    test_with_hosts(1, |lab| {
        let (host, kubectl) = (lab.host(1), lab.kubectl());
        start_drover(lab)?;
        join_workers(lab, 1)?;
        assert!(!lab.drover_output(&["reuse", "host-1", "--yes"])?.status.success());
        let old = kubectl.get("node host-1")?;

        host.reinstall()?;
        wait_for_reason(lab, "staticinstance host-1", "NodeUnreachable")?;
        lab.drover(&["reuse", "host-1", "--yes"])?;
        let new = wait_until_serving(lab, &host)?;
        assert_ne!(new["metadata"]["uid"], old["metadata"]["uid"]);
        assert_eq!(kubectl.get("staticinstance host-1")?["status"]["pinned"]["hostKey"], host.ssh_host_key()?);
        Ok(())
    })
}

#[test]
fn a_busy_mount_stops_the_clean_up_and_no_deletion_crosses_a_mount() -> Result<()> {
    test_with_hosts(1, |lab| {
        let (host, kubectl) = (lab.host(1), lab.kubectl());
        start_drover(lab)?;
        kubectl.patch("fleetconfig default", &json!({"spec": {"timeouts": {"cleanup": "10m"}}}))?;
        host.mount_small_filesystem("/var/lib/kubelet", 2048)?;
        host.run("echo precious >/var/lib/kubelet/unrelated")?;
        join_workers(lab, 1)?;
        kubectl.apply_all(&[daemon_set("plain", false), daemon_set("networking", true)])?;
        kubectl.wait_for_list("pods", |pods| pods.len() == 2 && pods.iter().all(is_ready))?;
        assert!(host.has_path("/sys/class/net/cni0")?);
        // The kubelet would take a folder under pods/ for an orphan's.
        host.run(
            "mkdir -p /srv/data /var/lib/kubelet/plugins/example/{bound,busy}
             echo precious >/srv/data/file
             mount --bind /srv/data /var/lib/kubelet/plugins/example/bound
             mount -t tmpfs none /var/lib/kubelet/plugins/example/busy
             echo precious >/var/lib/kubelet/plugins/example/busy/file
             systemd-run --quiet --unit=user-of-the-mount --service-type=exec \
                 --working-directory=/var/lib/kubelet/plugins/example/busy sleep infinity",
        )?;

        set_count(lab, "worker", 0)?;
        let message = wait_for_reason(lab, "staticinstance host-1", "MountBusy")?;
        assert!(message.contains("/var/lib/kubelet/plugins/example/busy"), "{message}");
        wait_for_status_to_show(lab, "example/busy")?;
        assert_eq!(host.run("cat /srv/data/file /var/lib/kubelet/plugins/example/busy/file")?, "precious\nprecious\n");
        assert_eq!(kubectl.get("staticinstance host-1")?["status"]["currentStatus"]["phase"], "Cleaning");

        host.run("systemctl stop user-of-the-mount")?;
        wait_for_phase(lab, "host-1", "Pending")?;
        check_clean(&host)?;
        assert_eq!(host.run("cat /srv/data/file /var/lib/kubelet/unrelated")?, "precious\nprecious\n");
        assert!(!host.has_path("/sys/class/net/cni0")?);
        host.run("mountpoint --quiet /var/lib/kubelet").map(drop)
    })
}

#[test]
fn a_host_is_cleaned_from_wherever_its_join_had_got_to() -> Result<()> {
    test_with_hosts(1, |lab| {
        let (host, kubectl, mirror) = (lab.host(1), lab.kubectl(), lab.mirror());
        start_drover(lab)?;
        let before = files(&host)?;
        mirror.hold(&mirror.kubelet_path())?;
        kubectl.apply_all(&[drover_lab::manifests::static_instance(&host), static_group("worker", 0)])?;

        let moments: [&dyn Fn(&Value) -> bool; 3] =
            [&|_| true, &|host| host["status"]["credentials"].is_object(), &|host| {
                text(&host["status"]["step"]).contains("kubelet")
            }];
        for has_come in moments {
            set_count(lab, "worker", 1)?;
            kubectl.wait_for("host host-1", has_come)?;
            set_count(lab, "worker", 0)?;
            wait_for_phase(lab, "host-1", "Pending")?;
            check_clean(&host)?;
            assert_eq!(files(&host)?, before);
        }

        mirror.mend(&mirror.kubelet_path())?;
        set_count(lab, "worker", 1)?;
        wait_until_serving(lab, &host).map(drop)
    })
}

#[test]
fn a_join_takes_over_nothing_that_clean_up_would_destroy() -> Result<()> {
    test_with_hosts(1, |lab| {
        let (host, kubectl) = (lab.host(1), lab.kubectl());
        start_drover(lab)?;
        let theirs = "root = '/srv/containerd'\n";
        host.run_with_input(
            "mkdir -p /etc/containerd /var/lib/kubelet/pods/theirs /data/checkpoints
             cat >/etc/containerd/config.toml
             echo precious >/data/checkpoints/model
             echo '10.78.0.1 mirror.lab.test' >>/etc/hosts",
            theirs,
        )?;
        kubectl.patch(
            "fleetconfig default",
            &json!({"spec": {"downloads": {"mirror": "http://mirror.lab.test/release"}}}),
        )?;
        let mut worker = static_group("worker", 1);
        worker["spec"]["kubelet"] = json!({"rootDir": "/data"});
        kubectl.apply_all(&[drover_lab::manifests::static_instance(&host), worker])?;

        wait_for_status_to_show(lab, "/var/lib/kubelet/pods is not empty")?;
        host.run("rmdir /var/lib/kubelet/pods/theirs /var/lib/kubelet/pods")?;
        wait_for_status_to_show(lab, "sets root to")?;
        assert_eq!(host.run("cat /etc/containerd/config.toml")?, theirs);
        host.run("echo '# theirs' >/etc/containerd/config.toml")?;
        wait_for_status_to_show(lab, "/data/checkpoints is not empty")?;
        assert!(host.has_path("/opt/drover/bin/kubelet")?);

        set_count(lab, "worker", 0)?;
        wait_for_phase(lab, "host-1", "Pending")?;
        check_clean(&host)?;
        assert_eq!(host.run("cat /data/checkpoints/model /etc/containerd/config.toml")?, "precious\n# theirs\n");
        Ok(())
    })
}

/// The files in the folders that drover configures, but for those that a package installs: packages stay.
fn files(host: &Host) -> Result<String> {
    host.run(
        "{ find /opt /etc/systemd/system /etc/sysctl.d /etc/modules-load.d /etc/apt/apt.conf.d /etc/containerd /etc/kubernetes \
              /usr/local/share/ca-certificates -type f 2>/dev/null || true; } | sort |
         comm -23 - <(sort /var/lib/dpkg/info/*.list)",
    )
}

fn wait_for_outcome(lab: &Lab, node: &str) -> Result<Value> {
    let has_ended =
        |operation: &Value| operation["spec"]["node"] == node && operation["status"]["phase"] == "Succeeded";
    let operations = lab.kubectl().wait_for_list("operations", |operations| operations.iter().any(has_ended))?;
    Ok(operations.into_iter().find(has_ended).unwrap_or_default())
}

fn local_volume(node: &str) -> Value {
    let tie = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
    json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("on-{node}")},
        "spec": {
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/srv"},
            "claimRef": {"namespace": "default", "name": format!("data-{node}")},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [tie]}]}},
        },
    })
}

fn stateful_set(node: &str) -> Value {
    let labels = json!({"app": "db"});
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"},
        "spec": {"selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels},
            "spec": {
                "containers": [{"name": "db", "image": IMAGE}], "terminationGracePeriodSeconds": 1,
                "nodeSelector": {"kubernetes.io/hostname": node},
            },
        }},
    })
}

/// A drain leaves its pods, so clean-up must remove them.
fn daemon_set(name: &str, on_host_network: bool) -> Value {
    let mut set = drover_lab::manifests::deployment(name, 1);
    set["kind"] = "DaemonSet".into();
    set["spec"]["template"]["spec"]["hostNetwork"] = on_host_network.into();
    set["spec"] = json!({"selector": set["spec"]["selector"], "template": set["spec"]["template"]});
    set
}
