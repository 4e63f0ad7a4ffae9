//! A thread for work that must go on while the other threads are busy.

use std::io;

use anyhow::Context;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

/// The thread ends when this is dropped.
pub(crate) struct OwnThread {
    runtime: Handle,
    _stop: oneshot::Sender<()>,
}

impl OwnThread {
    pub(crate) fn start(name: &str) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new().name(name.into()).spawn(move || runtime.block_on(stopped))?;
        Ok(Self { runtime: handle, _stop: stop })
    }

    /// Runs `work`, and all that it spawns, on the thread. Dropping the future aborts `work`.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let mut task = JoinSet::new();
        task.spawn_on(work, &self.runtime);
        Ok(task.join_next().await.context("a task was lost")??)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn work_goes_on_while_the_caller_blocks() {
        let thread = OwnThread::start("test").unwrap();
        let (sender, receiver) = std::sync::mpsc::channel();
        let mut work = Box::pin(thread.run(async move {
            tokio::time::sleep(Duration::from_millis(1)).await;
            sender.send(())
        }));
        let _ = work.as_mut().now_or_never();
        receiver.recv_timeout(Duration::from_secs(30)).unwrap();
    }
}
