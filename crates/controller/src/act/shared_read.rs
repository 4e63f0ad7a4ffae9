//! One fresh read for all who asked before it began.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::timeout;

/// A read on a dead connection must hold up no other attempt.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct SharedRead<T> {
    begun: AtomicU64,
    /// With how many reads had begun before it.
    last: Mutex<Option<(u64, Arc<T>)>>,
}

impl<T> SharedRead<T> {
    pub(super) fn new() -> Self {
        Self { begun: AtomicU64::new(0), last: Mutex::new(None) }
    }

    /// The answer to `read`, or to another that also began after this call. A failure is not shared.
    pub(super) async fn get<E>(&self, read: impl Future<Output = Result<T, E>>) -> Result<Arc<T>, E> {
        let too_early = self.begun.load(Ordering::SeqCst);
        let Ok(mut last) = timeout(PATIENCE, self.last.lock()).await else { return read.await.map(Arc::new) };
        if let Some((_, answer)) = last.as_ref().filter(|(number, _)| *number >= too_early) {
            return Ok(answer.clone());
        }
        let number = self.begun.fetch_add(1, Ordering::SeqCst);
        let answer = Arc::new(read.await?);
        *last = Some((number, answer.clone()));
        Ok(answer)
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::pin::pin;

    use futures::{join, poll};
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn an_answer_serves_those_who_asked_before_its_read_began_and_no_others() {
        let (shared, (answer, answered)) = (SharedRead::new(), oneshot::channel());
        let ask = |value| shared.get(ready(Ok::<_, ()>(value)));
        let (mut first, mut second, mut third) = (pin!(shared.get(answered)), pin!(ask(2)), pin!(ask(3)));
        assert!(poll!(&mut first).is_pending() && poll!(&mut second).is_pending() && poll!(&mut third).is_pending());
        answer.send(1).unwrap();
        let (first, second, third) = join!(first, second, third);
        assert_eq!(
            [first.unwrap(), second.unwrap(), third.unwrap(), ask(4).await.unwrap()].map(|it| *it),
            [1, 2, 2, 4]
        );
    }

    #[tokio::test]
    async fn a_read_that_fails_or_hangs_leaves_others_to_their_own() {
        let shared = SharedRead::new();
        let ask = |value: Result<u8, ()>| shared.get(ready(value));
        assert_eq!([ask(Ok(1)).await, ask(Err(())).await, ask(Ok(2)).await], [Ok(1.into()), Err(()), Ok(2.into())]);
        let mut hung = pin!(shared.get(pending::<Result<u8, ()>>()));
        assert!(poll!(&mut hung).is_pending());
        assert_eq!(ask(Ok(3)).await, Ok(3.into()));
    }
}
