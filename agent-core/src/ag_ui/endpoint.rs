//! Taking one request: finding its run, and giving that the client's answers and message.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response, Sse, sse};
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use super::client::Client;
use super::input::Input;
use super::problem::Problem;
use super::reply::{Reply, Source};
use super::{Access, AgUi, interrupts};
use crate::Machine;
use crate::machine::Persist;
use crate::machine::agent::speaker::Speaker;
use crate::model::{Message, Role};
use crate::run::{Cursor, Error, RunHandle, Runnable};

/// All that a client may be shown of a machine at one moment.
pub(super) struct View {
    pub messages: Vec<Message>,
    pub state: Option<Value>,
    pub speaker: Speaker,
}

impl<M: Runnable + Persist> AgUi<M> {
    pub(super) async fn respond(
        self: Arc<Self>,
        mut access: Access<M>,
        input: Input,
    ) -> Result<Response, Problem> {
        if access.who.is_empty() {
            let message = "The request does not say who it is from.";
            return Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "unauthorized",
                message,
            ));
        }
        input.check()?;
        let (said, id) = (input.said()?, access.run_id(&input.thread_id));
        let failed = |error| Problem::of_run(&error, self.shown);
        let ids = json!({"threadId": input.thread_id, "runId": input.run_id});
        let mut client = Client::new(ids, self.shown);

        let run = match (self.service.get(&id).await, access.start.take()) {
            // Opening a page stores nothing.
            (Err(Error::NotFound(_)), Some(machine)) if said.is_none() => {
                client.show(self.view(&machine));
                client.finish(json!({"type": "success"}));
                return Ok(event_stream(stream::iter(client.take_events())));
            }
            (Err(Error::NotFound(_)), Some(machine)) => self.service.start(&id, machine).await,
            (found, _) => found,
        };
        let run = run.map_err(failed)?;
        let updates = self
            .service
            .follow(&id, Cursor::END)
            .await
            .map_err(failed)?;
        client.join(self.look(&run).await.map_err(failed)?.speaker);

        let resumed = interrupts::resume(input.resume(), &run.requests(), &access.may_answer)?;
        for (key, answer) in resumed.answers {
            match run.answer_as(&access.who, &key, answer).await {
                // Another request has just answered it.
                Ok(()) | Err(Error::UnknownRequest(_)) => {}
                Err(error) => return Err(failed(error)),
            }
        }
        if let Some(said) = said {
            let key = format!("ag-ui:{}", access.own(said.id));
            let sent = run.send_once(&key, (self.say)(said.text)).await;
            sent.map_err(|error| Problem::of_send(&error, self.shown))?;
        }

        let source = Source {
            endpoint: self,
            run,
            updates,
            may_answer: access.may_answer,
            awaited: resumed.awaited,
        };
        Ok(event_stream(Reply::new(source, client).events()))
    }

    pub(super) async fn look(self: &Arc<Self>, run: &RunHandle<M>) -> Result<View, Error> {
        let endpoint = self.clone();
        run.read(move |machine| endpoint.view(machine)).await
    }

    fn view(&self, machine: &Machine<M>) -> View {
        let conversation = (self.conversation)(machine.context());
        let messages = conversation.messages();
        View {
            messages: Vec::from_iter(messages.filter(|it| it.role() != Role::System).cloned()),
            state: self.state.as_ref().map(|state| state(machine)),
            speaker: machine.speaker_in(conversation),
        }
    }
}

fn event_stream(events: impl Stream<Item = Value> + Send + 'static) -> Response {
    let events = events.map(|event| sse::Event::default().json_data(event));
    let response = Sse::new(events).keep_alive(sse::KeepAlive::default());
    // Or nginx holds the pieces back.
    ([("x-accel-buffering", "no")], response).into_response()
}
