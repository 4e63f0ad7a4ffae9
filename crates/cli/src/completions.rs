//! `drover completions`: a shell's completion script, made from the command line's own definition.

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell that is to read it
    shell: Shell,
}

pub(crate) fn run(arguments: &Arguments, all: Command) -> Result<()> {
    // The generators offer hidden commands too.
    let mut shown = Command::new("drover")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments().cloned())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned());
    // They also panic when their reader leaves.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut shown, "drover", &mut script);
    String::from_utf8(script)?.lines().try_for_each(terminal::file_line)
}
