use anyhow::Result;

use crate::cluster::Connection;

#[derive(clap::Args)]
pub struct Arguments {}

pub(crate) async fn run(_: Arguments, _: &Connection) -> Result<()> {
    anyhow::bail!("not built yet")
}
