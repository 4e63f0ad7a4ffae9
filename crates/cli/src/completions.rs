#[derive(clap::Args)]
pub struct Arguments {}

pub(crate) fn run(_: &Arguments, _: clap::Command) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
