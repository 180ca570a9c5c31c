//! Sub-steps that run once: their records, and replaying them.

use std::hash::Hasher;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use siphasher::sip128::{Hasher128, SipHasher13};

use super::{Backend, Halt, Invocation, Meter, Spend};
use crate::Failure;

/// A finished sub-step, as a run keeps it.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The sub-step's key.
    pub key: String,
    /// A digest of its input. The input itself is not kept, so that storage stays linear.
    pub digest: String,
    /// What it returned.
    pub output: Value,
    /// What this sub-step and those inside it used. A replay counts it against the actor's own budgets again.
    #[serde(default, skip_serializing_if = "is_nothing")]
    pub used: Spend,
}

fn is_nothing(spend: &Spend) -> bool {
    *spend == Spend::default()
}

/// The same for equal JSON, whatever the order of its keys. Stored runs depend on it: it must never change.
pub(crate) fn digest(input: &(impl Serialize + ?Sized)) -> Result<u128, serde_json::Error> {
    let mut value = serde_json::to_value(input)?;
    value.sort_all_objects();
    let mut hasher = SipHasher13::new();
    hasher.write(&serde_json::to_vec(&value)?);
    Ok(hasher.finish128().as_u128())
}

/// What the recorder knows of a sub-step that is about to run.
pub(super) enum Recalled<T> {
    Finished(T),
    /// Not run yet. It holds the input's digest, if anything records.
    New(Option<String>),
}

impl Invocation {
    /// Runs `work` once, however often the actor is resumed: a durable run keeps the result, failure or not.
    ///
    /// `work` gets an invocation with a key of its own, to hand to the service that it calls. Work that was in
    /// flight at a crash runs again with the same key. A replay with other `input` stops the run.
    ///
    /// ```
    /// # use agent_core::{Failure, Invocation};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Failure> {
    /// let call = Invocation::keyed("order-7");
    /// let receipt = call.step("pay", &1200, |pay| async move { Ok(format!("paid under {}", pay.key())) }).await?;
    /// assert_eq!(receipt, "paid under order-7/pay");
    /// # Ok(()) }
    /// ```
    pub async fn step<T, F>(
        &self,
        name: &str,
        input: &(impl Serialize + ?Sized),
        work: impl FnOnce(Invocation) -> F,
    ) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, Failure>>,
    {
        self.child(name)
            .once(input, |step| async move {
                match work(step.clone()).await {
                    // Work that was interrupted has not finished, and must run again.
                    Err(failure) if step.is_cancelled() => Err(failure),
                    outcome => Ok(outcome),
                }
            })
            .await?
    }

    /// Makes this scope a sub-step. Only an `Ok` is kept.
    pub(crate) async fn once<T, E, F>(
        mut self,
        input: &(impl Serialize + ?Sized),
        work: impl FnOnce(Invocation) -> F,
    ) -> Result<T, E>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, E>>,
    {
        let digest = match self.recall(input).await {
            Recalled::Finished(output) => return Ok(output),
            Recalled::New(digest) => digest,
        };
        let _in_flight = self.begin();
        let (Some(backend), Some(digest)) = (self.backend(), digest) else {
            return work(self).await;
        };
        let meter = Meter::default();
        let output = work(self.metered(meter.clone())).await?;
        // A value that does not read back would otherwise fail only at the resume.
        let kept = match crate::exact::round_trip(&output) {
            Ok(json) => {
                backend
                    .record(self.record(digest, json, meter.spent()))
                    .await
            }
            Err(_) if self.skip_record() => Ok(()),
            Err(error) => Err(format!("its result does not read back from JSON: {error}")),
        };
        match kept {
            Ok(()) => Ok(output),
            Err(reason) => abandon(&**backend, self.recording_failed(reason)).await,
        }
    }

    pub(super) async fn recall<T: DeserializeOwned>(
        &self,
        input: &(impl Serialize + ?Sized),
    ) -> Recalled<T> {
        let Some(backend) = self.backend().filter(|backend| backend.records()) else {
            return Recalled::New(None);
        };
        let digest = digest(input).or_else(|error| self.is_nested().then_some(0).ok_or(error));
        let halt = match (
            digest.map(|digest| format!("{digest:032x}")),
            backend.recall(self.key()),
        ) {
            (Err(error), _) => self.recording_failed(format!("its input is not JSON: {error}")),
            (Ok(digest), None) => return Recalled::New(Some(digest)),
            (Ok(digest), Some(record)) if record.digest != digest => {
                Halt::Diverged { key: record.key }
            }
            (Ok(_), Some(record)) => match serde_json::from_value(record.output) {
                Ok(output) => {
                    self.work
                        .budgets
                        .iter()
                        .for_each(|budget| budget.add(record.used));
                    return Recalled::Finished(output);
                }
                Err(error) => self.recording_failed(format!(
                    "its stored result no longer fits its type: {error}"
                )),
            },
        };
        abandon(&**backend, halt).await
    }

    fn record(&self, digest: String, output: Value, used: Spend) -> Record {
        Record {
            key: self.key().to_owned(),
            digest,
            output,
            used,
        }
    }

    fn recording_failed(&self, reason: String) -> Halt {
        Halt::Recording {
            key: self.key().to_owned(),
            reason,
        }
    }
}

/// Never returns, so that neither the actor nor a retry arm can carry on past a broken record.
async fn abandon<T>(backend: &dyn Backend, halt: Halt) -> T {
    backend.halt(halt).await;
    std::future::pending().await
}
