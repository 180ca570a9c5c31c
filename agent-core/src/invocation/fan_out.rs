//! The same work for each item of a list, a few at a time.

use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Invocation;
use crate::Failure;
use crate::machine::Event;

type Report<'a, T> = Box<
    dyn Fn(Invocation, usize, &Result<T, Failure>) -> BoxFuture<'static, ()> + Send + Sync + 'a,
>;

/// Work on a list, made by [`Invocation::fan_out`]. Await it for one result for each item, in their order.
#[must_use = "a fan-out does nothing until it is awaited"]
pub struct FanOut<'a, I, T, W> {
    scope: Invocation,
    items: Vec<I>,
    at_once: usize,
    work: W,
    report: Option<Report<'a, T>>,
}

impl Invocation {
    /// Runs `work` on each item, at most `at_once` (and at least one) at a time.
    ///
    /// Each item is a [`step`](Self::step), so a resume repeats none that finished. One failure stops no other item.
    ///
    /// ```
    /// # use agent_core::Invocation;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let call = Invocation::new();
    /// let lengths = call.fan_out(["a", "bcd"], 4, |page, _call| async move { Ok(page.len()) }).await;
    /// assert_eq!(lengths, [Ok(1), Ok(3)]);
    /// # }
    /// ```
    pub fn fan_out<'a, I, T, W, F>(
        &self,
        items: impl IntoIterator<Item = I>,
        at_once: usize,
        work: W,
    ) -> FanOut<'a, I, T, W>
    where
        W: Fn(I, Invocation) -> F,
        F: Future<Output = Result<T, Failure>>,
    {
        let items = items.into_iter().collect();
        FanOut {
            scope: self.child("each"),
            items,
            at_once: at_once.max(1),
            work,
            report: None,
        }
    }
}

impl<'a, I, T, W> FanOut<'a, I, T, W> {
    /// Sends the machine an event for each result as it arrives, made from the item's index and its result.
    ///
    /// An event that the machine refuses is reported as a [`Progress::Note`](super::Progress::Note), and the work goes on.
    pub fn report<E: Event + Send>(
        mut self,
        event: impl Fn(usize, &Result<T, Failure>) -> E + Send + Sync + 'a,
    ) -> Self {
        self.report = Some(Box::new(move |scope, index, result| {
            let event = event(index, result);
            Box::pin(async move {
                if let Err(failure) = scope.send(&format!("{index}.report"), event).await {
                    scope.note(format!("item {index} was not reported: {failure}"));
                }
            })
        }));
        self
    }
}

impl<'a, I, T, W, F> IntoFuture for FanOut<'a, I, T, W>
where
    I: Serialize + Send + 'a,
    T: Serialize + DeserializeOwned + Send + 'a,
    W: Fn(I, Invocation) -> F + Send + Sync + 'a,
    F: Future<Output = Result<T, Failure>> + Send + 'a,
{
    type Output = Vec<Result<T, Failure>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self {
            scope,
            items,
            at_once,
            work,
            report,
        } = self;
        Box::pin(async move {
            let (scope, work, report) = (&scope, &work, &report);
            let mut results = Vec::with_capacity(items.len());
            let mut waiting = items.into_iter().enumerate();
            let mut running = FuturesUnordered::new();
            loop {
                while running.len() < at_once
                    && let Some((index, item)) = waiting.next()
                {
                    running.push(async move {
                        // The work takes the item, so the recorder needs its own copy.
                        let input = scope
                            .records()
                            .then(|| serde_json::to_value(&item))
                            .filter(|input| input.is_ok() || !scope.is_nested())
                            .transpose();
                        let result = match input {
                            Ok(input) => {
                                scope
                                    .step(&index.to_string(), &input, |step| work(item, step))
                                    .await
                            }
                            Err(error) => Err(error.into()),
                        };
                        if let Some(report) = report {
                            report(scope.clone(), index, &result).await;
                        }
                        (index, result)
                    });
                }
                let Some(result) = running.next().await else {
                    break;
                };
                results.push(result);
            }
            results.sort_unstable_by_key(|(index, _)| *index);
            results.into_iter().map(|(_, result)| result).collect()
        })
    }
}

impl<I, T, W> std::fmt::Debug for FanOut<'_, I, T, W> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FanOut").finish_non_exhaustive()
    }
}
