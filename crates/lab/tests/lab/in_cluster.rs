//! drover's controller as pods of the cluster that it manages.

use anyhow::Result;
use drover_lab::test_with_hosts;

#[test]
fn the_controller_runs_from_its_image() -> Result<()> {
    test_with_hosts(1, |lab| {
        let image = lab.publish_drover_image()?;
        lab.host(1).join_plain()?;
        lab.drover(&["install", "--image", &image])?;
        lab.kubectl().wait_for("gate default", |gate| gate["spec"]["leader"]["epoch"] == 1).map(drop)
    })
}
