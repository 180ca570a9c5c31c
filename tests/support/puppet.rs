//! A model that a test answers by hand, so that it can act in the middle of a turn.

use std::sync::Arc;
use std::time::Duration;

use agent_core::Conversation;
use agent_core::invocation::Progress;
use agent_core::model::{Delta, Message, Model, ModelError, Request, Role, ToolChoice, Turn};
use agent_core::run::{Observer, Update};
use futures::FutureExt;
use tokio::sync::{Mutex, mpsc};

enum Act {
    Stream(String),
    End(Result<Turn, ModelError>),
}

/// A turn that is under way.
pub struct Asked {
    pub messages: Vec<Message>,
    pub tools: Vec<String>,
    pub all_tools: Vec<String>,
    pub tool_choice: ToolChoice,
    acts: mpsc::UnboundedSender<Act>,
}

#[derive(Clone)]
pub struct Puppet {
    asks: mpsc::UnboundedSender<Asked>,
    asked: Arc<Mutex<mpsc::UnboundedReceiver<Asked>>>,
}

/// Lets every other task go as far as it can. The clock must be paused.
pub async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

impl Default for Puppet {
    fn default() -> Self {
        let (asks, asked) = mpsc::unbounded_channel();
        let asked = Arc::new(Mutex::new(asked));
        Puppet { asks, asked }
    }
}

impl Puppet {
    /// The turn that the model has been asked for, if there is one.
    pub async fn poll(&self) -> Option<Asked> {
        settle().await;
        self.asked.lock().await.try_recv().ok()
    }

    pub async fn asked(&self) -> Asked {
        self.poll().await.expect("the model is asked")
    }

    /// Answers the next turn, and gives the text of the last message that it was sent.
    pub async fn reply(&self, turn: Turn) -> String {
        let asked = self.asked().await;
        let heard = asked.last().to_owned();
        asked.reply(turn).await;
        heard
    }
}

impl Asked {
    /// The text of the last message, other than instructions.
    pub fn last(&self) -> &str {
        let last = self.messages.iter().rfind(|it| it.role() != Role::System);
        last.map_or("", Message::text)
    }

    pub async fn stream(&self, text: &str) {
        let _ = self.acts.send(Act::Stream(text.into()));
        settle().await;
    }

    pub async fn reply(self, turn: Turn) {
        let _ = self.acts.send(Act::End(Ok(turn)));
        settle().await;
    }

    pub async fn fail(self, error: ModelError) {
        let _ = self.acts.send(Act::End(Err(error)));
        settle().await;
    }

    pub fn is_dropped(&self) -> bool {
        self.acts.is_closed()
    }
}

impl Model for Puppet {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        let names = |tools: &[agent_core::schema::ToolDefinition]| {
            tools.iter().map(|it| it.name().to_owned()).collect()
        };
        let (acts, mut script) = mpsc::unbounded_channel();
        let _ = self.asks.send(Asked {
            messages: request.messages.to_vec(),
            tools: names(request.tools),
            all_tools: names(request.all_tools),
            tool_choice: request.tool_choice,
            acts,
        });
        loop {
            match script.recv().await {
                Some(Act::Stream(text)) => request.emit(Delta::Text(&text)).await,
                Some(Act::End(turn)) => return turn,
                None => std::future::pending().await,
            }
        }
    }
}

/// Each message as `role: text`, with a call as its tool's name and a failure as its code.
pub fn outline<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<String> {
    let line = |message: &Message| {
        let json: serde_json::Value = serde_json::from_str(message.text()).unwrap_or_default();
        let text = json["error"]["code"].as_str().unwrap_or(message.text());
        let calls: String = message
            .calls()
            .iter()
            .map(|it| format!("<{}>", it.name))
            .collect();
        format!("{:?}: {text}{calls}", message.role()).to_lowercase()
    };
    messages.into_iter().map(line).collect()
}

pub fn said(chat: &Conversation) -> Vec<String> {
    outline(chat.messages())
}

/// The updates that have come so far.
pub fn updates(observer: &mut Observer) -> Vec<Update> {
    std::iter::from_fn(|| observer.recv().now_or_never().flatten()).collect()
}

pub fn progress(observer: &mut Observer) -> Vec<Progress> {
    let updates = updates(observer).into_iter();
    let progress = updates.filter_map(|update| match update {
        Update::Progress(report) => Some(report.progress),
        _ => None,
    });
    progress.collect()
}
