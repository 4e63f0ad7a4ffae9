//! Reads a JSON answer value by value as it arrives, so that no page of a list is ever held whole.

use std::io;
use std::time::Duration;

use futures::{AsyncBufRead, AsyncBufReadExt};
use serde::de::{DeserializeOwned, Error, IgnoredAny};
use tokio::time::{sleep, timeout};

/// etcd stores no object of more than 1.5 MiB unless it is told to.
const LARGEST_VALUE: usize = 16 << 20;
const LARGE_VALUE: usize = 64 << 10;
/// With nothing for this long, all that was sent has been read.
const LULL: Duration = Duration::from_millis(1);

pub(super) struct JsonStream<Body> {
    body: Body,
    buffer: Vec<u8>,
    /// How much of the buffer has been used.
    used: usize,
    /// How long to let values gather at each lull. Reading them one by one costs more than decoding them.
    gathering: Duration,
}

impl<Body: AsyncBufRead + Unpin> JsonStream<Body> {
    pub fn new(body: Body, gathering: Duration) -> Self {
        Self { body, buffer: Vec::new(), used: 0, gathering }
    }

    /// False at the end of the body.
    async fn read_more(&mut self) -> kube::Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.used));
        if self.buffer.len() > LARGEST_VALUE {
            return Err(malformed("a value is too large"));
        }
        if !self.gathering.is_zero() {
            match timeout(LULL, self.body.fill_buf()).await {
                Ok(read) => drop(read.map_err(kube::Error::ReadEvents)?),
                Err(_) => sleep(self.gathering).await,
            }
        }
        let more = self.body.fill_buf().await.map_err(kube::Error::ReadEvents)?;
        self.buffer.extend_from_slice(more);
        let length = more.len();
        self.body.consume_unpin(length);
        Ok(length > 0)
    }

    /// The next byte that is not white space, unless the body has ended.
    pub async fn peek(&mut self) -> kube::Result<Option<u8>> {
        loop {
            self.used = self.buffer.len() - self.buffer[self.used..].trim_ascii_start().len();
            if self.used < self.buffer.len() || !self.read_more().await? {
                return Ok(self.buffer.get(self.used).copied());
            }
        }
    }

    /// Takes the next byte if it is this one.
    pub async fn skip(&mut self, mark: u8) -> kube::Result<bool> {
        let is_next = self.peek().await?.ok_or_else(cut_off)? == mark;
        self.used += usize::from(is_next);
        Ok(is_next)
    }

    pub async fn expect(&mut self, mark: u8) -> kube::Result<()> {
        self.skip(mark).await?.then_some(()).ok_or_else(|| malformed("it is not the JSON that was asked for"))
    }

    /// Whether another member follows in the object or array that ends with `closing`.
    pub async fn has_member(&mut self, closing: u8) -> kube::Result<bool> {
        self.skip(b',').await?;
        Ok(!self.skip(closing).await?)
    }

    /// The next key of an object that has been opened. Its value must be read next.
    pub async fn key(&mut self) -> kube::Result<Option<String>> {
        if !self.has_member(b'}').await? {
            return Ok(None);
        }
        let key = self.value().await?.0;
        self.expect(b':').await.map(|()| Some(key))
    }

    /// The next value, and its text.
    pub async fn value<T: DeserializeOwned>(&mut self) -> kube::Result<(T, &str)> {
        loop {
            let mut values = serde_json::Deserializer::from_slice(&self.buffer[self.used..]).into_iter();
            match values.next() {
                Some(Ok(value)) => {
                    let start = self.used;
                    self.used += values.byte_offset();
                    let text = str::from_utf8(&self.buffer[start..self.used]);
                    return Ok((value, text.map_err(|_| malformed("it is not UTF-8"))?));
                }
                // A number that is cut after its sign or its point looks malformed.
                Some(Err(error)) if !error.is_eof() && !self.ends_within_number() => {
                    return Err(kube::Error::SerdeError(error));
                }
                _ => {}
            }
            let tried = self.buffer.len() - self.used;
            if !self.read_more().await? {
                return Err(cut_off());
            }
            // Parsing a large value again for each piece of it would take quadratic time.
            while tried > LARGE_VALUE && self.buffer.len() < 2 * tried {
                if !timeout(LULL, self.read_more()).await.unwrap_or(Ok(false))? {
                    break;
                }
            }
        }
    }

    fn ends_within_number(&self) -> bool {
        self.buffer.last().is_some_and(|last| b"+-.eE".contains(last))
    }

    pub async fn skip_value(&mut self) -> kube::Result<()> {
        self.value::<IgnoredAny>().await.map(drop)
    }
}

fn cut_off() -> kube::Error {
    kube::Error::ReadEvents(io::ErrorKind::UnexpectedEof.into())
}

pub(super) fn malformed(how: &str) -> kube::Error {
    kube::Error::SerdeError(serde_json::Error::custom(how))
}
