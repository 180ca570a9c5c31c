//! Reaching out of an actor: requests to the host, and events for the machine.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::{Recalled, digest};
use super::{Halt, Invocation, Record, Spend};
use crate::Failure;
use crate::machine::Event;

/// Something that only the host can answer, such as whether a tool may run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostRequest {
    /// Names the request when it is answered.
    pub key: String,
    /// What kind of answer it needs.
    pub needs: Needs,
    /// The tool's name, or the name that the actor gave.
    pub name: String,
    /// The request in words for a person.
    pub label: String,
    /// What exactly is asked: a tool's arguments.
    pub arguments: Value,
}

/// The kind of answer that a [`HostRequest`] needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Needs {
    /// Permission to run the call. Any [`Answer`] fits.
    Approval,
    /// The result itself: [`Answer::Result`] or [`Answer::Deny`].
    Result,
}

/// The host's answer to a [`HostRequest`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Run the call as it is.
    Approve,
    /// Run it with these arguments instead.
    Edit(Value),
    /// Do not run it. The model reads this reason.
    Deny(String),
    /// Run nothing, and take this as the outcome.
    Result(Result<Value, Failure>),
}

impl HostRequest {
    /// Checks that `answer` is of a kind that fits this request.
    pub fn check(&self, answer: &Answer) -> Result<(), Failure> {
        match (self.needs, answer) {
            (Needs::Result, Answer::Approve | Answer::Edit(_)) => Err(Failure::new(
                "wrong_answer",
                format!(
                    "`{}` has nothing to run, so it cannot be approved; give its result or deny it",
                    self.name
                ),
            )),
            (_, Answer::Edit(edited)) if self.arguments.is_object() && !edited.is_object() => {
                Err(Failure::new(
                    "wrong_answer",
                    format!("the arguments of `{}` must be a JSON object", self.name),
                ))
            }
            _ => Ok(()),
        }
    }

    /// The record that a run keeps for an answer, once it has passed [`check`](Self::check).
    pub(crate) fn record(&self, answer: &Answer) -> Result<Record, Failure> {
        self.check(answer)?;
        Ok(Record {
            key: self.key.clone(),
            digest: self.digest()?,
            output: crate::exact::to_value(answer)?,
            used: Spend::default(),
        })
    }

    pub(crate) fn digest(&self) -> Result<String, serde_json::Error> {
        Ok(format!("{:032x}", digest(&self.subject())?))
    }

    /// An answer holds for exactly this, so an approval never carries over to other arguments.
    pub(crate) fn subject(&self) -> (Needs, &str, &Value) {
        (self.needs, &self.name, &self.arguments)
    }
}

impl Invocation {
    /// Asks the host, and waits for as long as that takes. The request shows on the run's handle.
    ///
    /// A durable run may leave memory meanwhile; the actor then runs again over its recorded sub-steps.
    /// Outside a run there is nobody to ask, and the error is [`Halt::Suspended`].
    pub async fn ask(
        &self,
        needs: Needs,
        name: &str,
        label: &str,
        arguments: Value,
    ) -> Result<Answer, Halt> {
        let backend = self.backend().ok_or(Halt::Suspended)?;
        let scope = self.child(name);
        let request = HostRequest {
            key: scope.key().to_owned(),
            needs,
            name: name.to_owned(),
            label: label.to_owned(),
            arguments,
        };
        if let Recalled::Finished(answer) = scope.recall(&request.subject()).await {
            return Ok(answer);
        }
        if !self.can_suspend() {
            return Err(Halt::Suspended);
        }
        let activity = &self.work.activity;
        let _waiting = activity.enter(self.node.clone(), false);
        let _stopped = self.stop_the_clock();
        let mut answer = backend.ask(request);
        loop {
            // Another request of the same work may be answered first; the driver must hear when that has finished.
            let suspend = async {
                activity.quiet().await;
                if !self.can_suspend() {
                    return Err(Halt::Suspended);
                }
                let next_change = activity.next_change();
                tokio::select! {
                    biased;
                    () = next_change => Ok(()),
                    never = async { backend.halt(Halt::Suspended).await; std::future::pending().await } => never,
                }
            };
            tokio::select! {
                biased;
                answer = &mut answer => return Ok(answer),
                suspended = suspend => suspended?,
            }
        }
    }

    /// The recorded answer that [`ask`](Self::ask) would find under `name`.
    pub(crate) fn answer_to(&self, name: &str) -> Option<Answer> {
        serde_json::from_value(self.backend()?.recall(self.child(name).key())?.output).ok()
    }

    /// Sends the machine an event while the actor runs. Under one `name` it counts once, however often the actor resumes.
    ///
    /// It fails if the machine refuses the event, if it is a `#[host]` event, or outside a run.
    pub async fn send<E: Event + Send>(&self, name: &str, event: E) -> Result<(), Failure> {
        if event.is_host() {
            return Err(Failure::new(
                "host_event",
                format!("only the host may send {}", event.type_name()),
            ));
        }
        let Some(backend) = self.backend() else {
            return Err(Failure::new(
                "no_machine",
                "only an actor in a run has a machine to send events to",
            ));
        };
        let mut scope = self.child(name);
        let receipt = match scope.recall(&()).await {
            Recalled::Finished(()) => return Ok(()),
            Recalled::New(digest) => digest.map(|digest| Record {
                key: scope.key().to_owned(),
                digest,
                output: Value::Null,
                used: Spend::default(),
            }),
        };
        let _in_flight = scope.begin();
        backend.send(Box::new(event), receipt).await
    }
}
