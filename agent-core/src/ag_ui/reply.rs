//! Following a run for one client, until it is idle.
//!
//! Updates only say when to look. What is sent comes from the machine as it is then, so a client
//! that falls behind, or whose replica does not do the work, ends with the same conversation.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use super::access::MayAnswer;
use super::client::Client;
use super::problem::Problem;
use super::{AgUi, interrupts};
use crate::machine::agent::speaker::Speaker;
use crate::machine::{Persist, WorkId};
use crate::run::{Error, Observer, Report, RunHandle, Runnable, Update};

pub(super) struct Source<M: Runnable> {
    pub endpoint: Arc<AgUi<M>>,
    pub run: RunHandle<M>,
    pub updates: Observer,
    pub may_answer: MayAnswer,
    /// The keys of the requests that do not end the stream.
    pub awaited: Vec<String>,
}

pub(super) struct Reply<M: Runnable> {
    source: Source<M>,
    client: Client,
    has_looked: bool,
    /// `None` while the run is idle and the client waits for someone else's answer.
    idle: Option<BoxFuture<'static, Result<(), Error>>>,
    has_updates: bool,
    /// Work that streams and is not for this client, such as a private conversation's.
    hidden: Vec<WorkId>,
}

impl<M: Runnable + Persist> Reply<M> {
    pub fn new(source: Source<M>, client: Client) -> Self {
        Reply {
            idle: Some(Box::pin(source.run.idle())),
            source,
            client,
            has_looked: false,
            has_updates: true,
            hidden: Vec::new(),
        }
    }

    /// Dropping the stream does not stop the run.
    pub fn events(self) -> impl Stream<Item = Value> + Send {
        let batches = stream::unfold(self, |mut reply| async move {
            if reply.client.has_ended {
                return None;
            }
            match reply.advance().await {
                Ok(()) => {}
                Err(Error::Cancelled) => reply.client.finish(json!({"type": "cancelled"})),
                Err(error) => {
                    let problem = Problem::of_run(&error, reply.source.endpoint.shown);
                    reply.client.fail(problem);
                }
            }
            Some((stream::iter(reply.client.take_events()), reply))
        });
        batches.flatten()
    }

    async fn advance(&mut self) -> Result<(), Error> {
        if !std::mem::replace(&mut self.has_looked, true) {
            return self.look().await.map(drop);
        }
        let idle = async {
            match &mut self.idle {
                Some(idle) => idle.await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            update = self.source.updates.recv(), if self.has_updates => self.take(update).await,
            ended = idle => self.conclude(ended).await,
        }
    }

    async fn take(&mut self, update: Option<Update>) -> Result<(), Error> {
        match update {
            Some(Update::Progress(report)) => return self.take_piece(report).await,
            Some(Update::Idle) => return Ok(()),
            Some(Update::Transition(_)) => _ = self.look().await?,
            Some(Update::Missed(_)) => {
                let speaker = self.look().await?;
                self.client.join(speaker);
            }
            Some(_) => {}
            None => self.has_updates = false,
        }
        (self.idle).get_or_insert_with(|| Box::pin(self.source.run.idle()));
        Ok(())
    }

    async fn take_piece(&mut self, report: Report) -> Result<(), Error> {
        let is_piece = report.parent_call.is_none() && report.progress.is_piece();
        let work = report.visit.map(WorkId);
        let Some(work) = work.filter(|it| is_piece && !self.hidden.contains(it)) else {
            return Ok(());
        };
        if !self.client.is_drafting(work) {
            self.look().await?;
        }
        match self.client.is_drafting(work) {
            true => self.client.add(&report.progress),
            false => self.hidden.push(work),
        }
        Ok(())
    }

    async fn look(&mut self) -> Result<Speaker, Error> {
        let view = self.source.endpoint.look(&self.source.run).await?;
        let speaker = view.speaker;
        self.client.show(view);
        Ok(speaker)
    }

    /// The run was idle a moment ago. Another input may have moved it on since.
    async fn conclude(&mut self, ended: Result<(), Error>) -> Result<(), Error> {
        self.idle = None;
        let speaker = self.look().await?;
        ended?;
        let (source, requests) = (&self.source, self.source.run.requests());
        if !requests.iter().all(|it| source.awaited.contains(&it.key)) {
            let calls = self.client.open_calls();
            let interrupts = interrupts::interrupts(&requests, calls, &source.may_answer);
            (self.client).finish(json!({"type": "interrupt", "interrupts": interrupts}));
        } else if requests.is_empty() && speaker == Speaker::Silent {
            self.client.finish(json!({"type": "success"}));
        } else if !self.has_updates {
            return Err(Error::NotRunning);
        }
        Ok(())
    }
}
