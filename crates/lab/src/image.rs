//! drover's own image in the lab's registry, and the way from its pods to the API server.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use ring::digest::{Context as Digest, SHA256};

use crate::network::CONTROL_ADDRESS;
use crate::process::Run;
use crate::{Lab, assets};

const CONTAINERFILE: &str = include_str!("../../../Containerfile");
const BUILD_IMAGE: &str = include_str!("../../../packaging/build-image.sh");
const BUILD_DROVER_IMAGE: &str = include_str!("../scripts/build-drover-image.sh");

/// The first address of the Service network, which Kubernetes gives to the Service `kubernetes`.
const API_SERVICE_ADDRESS: &str = "10.96.0.1";

impl Lab {
    /// Puts an image of the lab's `drover` and `drover-agent` in its registry, and returns its name, such as
    /// `lab.local/drover:0a1b2c3d4e5f`. Pods can reach the API server from then on.
    pub fn publish_drover_image(&self) -> Result<String> {
        let program = self.drover_program()?.canonicalize()?;
        let programs = program.parent().context("the program is in no folder")?;
        let tag = digest_of(programs)?;
        let arguments = [BUILD_IMAGE, CONTAINERFILE, &programs.to_string_lossy(), &tag];
        let image = assets::cached("drover-image", BUILD_DROVER_IMAGE, &arguments)?;
        Command::new("cp")
            .args(["--recursive", "--no-target-directory"])
            .arg(image)
            .arg(self.path("www/v2/drover"))
            .run()?;
        self.route_api_service()?;
        Ok(format!("lab.local/drover:{tag}"))
    }

    /// Does kube-proxy's part for one Service, on the hosts' gateway.
    fn route_api_service(&self) -> Result<()> {
        let rule = format!(
            "PREROUTING --table nat --destination {API_SERVICE_ADDRESS} --protocol tcp --dport 443 \
             --jump DNAT --to-destination {CONTROL_ADDRESS}:6443"
        );
        let iptables = |verb| self.command("iptables").arg(verb).args(rule.split(' ')).run();
        iptables("--check").or_else(|_| iptables("--append")).map(drop)
    }
}

fn digest_of(programs: &Path) -> Result<String> {
    let mut digest = Digest::new(&SHA256);
    for path in ["drover", "drover-agent"].map(|name| programs.join(name)) {
        digest.update(&fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?);
    }
    Ok(digest.finish().as_ref().iter().take(6).map(|byte| format!("{byte:02x}")).collect())
}
