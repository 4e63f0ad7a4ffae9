//! One command on a host, and what it has printed so far.

use russh::client::Msg;
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf};

use super::connect::Session;

/// Of each stream, only this much of the end is kept: many times the longest response.
const KEPT_BYTES: usize = 64 * 1024;

pub(super) struct Process {
    pub(super) input: ChannelWriteHalf<Msg>,
    pub(super) reader: Reader,
}

pub(super) struct Reader {
    channel: ChannelReadHalf,
    pub(super) output: Output,
}

#[derive(Default)]
pub(super) struct Output {
    pub(super) stdout: Vec<u8>,
    pub(super) stderr: Vec<u8>,
    /// As a shell reports it. `None` while the command runs, or if the connection broke.
    pub(super) exit_code: Option<u32>,
}

/// What a shell adds to the number of the signal that ended a command.
pub(super) const KILLED: u32 = 128;

impl Process {
    pub(super) async fn start(session: &Session, command: &str) -> Result<Self, russh::Error> {
        let (channel, input) = session.channel_open_session().await?.split();
        input.exec(true, command).await?;
        Ok(Self { input, reader: Reader { channel, output: Output::default() } })
    }
}

impl Reader {
    /// Reads until `is_enough`, or until there is no more.
    pub(super) async fn read_until(&mut self, is_enough: impl Fn(&Output) -> bool) {
        while !is_enough(&self.output) {
            match self.channel.wait().await {
                Some(ChannelMsg::Data { data }) => append(&mut self.output.stdout, &data),
                Some(ChannelMsg::ExtendedData { data, .. }) => append(&mut self.output.stderr, &data),
                Some(ChannelMsg::ExitStatus { exit_status }) => self.output.exit_code = Some(exit_status),
                Some(ChannelMsg::ExitSignal { .. }) => self.output.exit_code = Some(KILLED),
                Some(ChannelMsg::Close | ChannelMsg::Failure) | None => return,
                Some(_) => {}
            }
        }
    }
}

fn append(kept: &mut Vec<u8>, data: &[u8]) {
    kept.extend_from_slice(data);
    kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
}

impl Output {
    /// The rest of the last complete line that holds `marker`. A login script may have printed anything before it.
    pub(super) fn after(&self, marker: &str) -> Option<String> {
        let text = String::from_utf8_lossy(&self.stdout);
        let mut lines = text.split_inclusive('\n').rev().filter(|line| line.ends_with('\n'));
        lines.find_map(|line| Some(line.split_once(marker)?.1.trim().to_owned()))
    }

    pub(super) fn errors(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.stderr)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marked_line_is_found_behind_any_amount_of_noise_once_it_is_complete() {
        let mut output = Output::default();
        append(&mut output.stdout, &vec![0xff; 3 * KEPT_BYTES]);
        append(&mut output.stdout, b"mark: one mark: two");
        assert_eq!(output.after("mark:"), None);
        append(&mut output.stdout, b"\r\nlogout\n");
        assert_eq!(output.after("mark:").as_deref(), Some("one mark: two"));
        assert_eq!(output.stdout.len(), KEPT_BYTES);
    }
}
