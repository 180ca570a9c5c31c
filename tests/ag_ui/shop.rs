//! The machine behind the endpoint, its model, and a replica that serves it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::ag_ui::{Access, AgUi};
use agent_core::model::{
    Delta, ErrorKind, Message, Model, ModelError, Request, Role, Scripted, Turn,
};
use agent_core::run::Service;
use agent_core::run::store::MemoryStore;
use agent_core::{Conversation, Failure, Run, machine};
use axum::Router;
use axum::http::{HeaderMap, StatusCode};

use crate::client::Client;

/// The time between two pieces of a reply.
pub const BEAT: Duration = Duration::from_secs(1);

machine!(
    #[derive(Default)]
    pub struct Shop {
        pub chat: Conversation,
        pub said: u32,
    }

    pub enum ShopEvent {
        #[host]
        Say { text: String },
        #[host]
        Audit,
        #[host]
        Watch,
        #[host]
        Forget,
        #[host]
        Close,
    }

    pub trait ShopActors {
        /// Finds an order.
        #[tool(read_only)]
        async fn find(&self, order: u32) -> Result<String, Failure>;

        /// Cancels an order.
        #[tool(needs_approval, label = "Cancel order {order}")]
        async fn cancel(&self, order: u32);

        /// Refunds an order.
        #[tool(needs_approval, label = "SECRET: refund order {order}")]
        async fn refund(&self, order: u32);
    }

    #[initial]
    fn Open() {
        #[initial]
        fn Serving() {
            match model!(ctx.chat, "SECRET instructions") {
                find | cancel | refund => run!(),
            }
        }

        fn Auditing() {
            match model!("echo SECRET audit") {
                said!(_) => Serving,
            }
        }

        fn Watched() {
            match model!(ctx.chat, "Keep secrets.") {
                #[reason = "that is secret"]
                said!(text) if !text.contains("SECRET") => Serving,
            }
        }

        match event {
            #[reason = "SECRET rule"]
            Say { text } if text != "rude" => {
                ctx.said += 1;
                ctx.chat.push(Message::system("SECRET note"));
                ctx.chat.push(Message::user(text));
            }
            Audit => Auditing,
            Watch => Watched,
            Forget => ctx.chat = Conversation::new(),
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

/// What the tools have done.
#[derive(Clone, Default)]
pub struct Books(Arc<Mutex<Vec<String>>>);

impl ShopActors for Books {
    async fn find(&self, order: u32) -> Result<String, Failure> {
        match order {
            7 => Ok("a lamp, at a SECRET margin".into()),
            _ => Err(Failure::new("no_order", "SECRET table ".repeat(9000))),
        }
    }

    async fn cancel(&self, order: u32) {
        self.0.lock().unwrap().push(format!("cancel {order}"));
    }

    async fn refund(&self, order: u32) {
        self.0.lock().unwrap().push(format!("refund {order}"));
    }
}

/// Does as the last message says, a word each [`BEAT`]: `echo WORDS`, `fail`, `overload`, or `TOOL ORDER..`.
struct Obedient;

impl Model for Obedient {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        let mut messages = request.messages.iter();
        let last = messages.rfind(|it| it.role() != Role::System).unwrap();
        tokio::time::sleep(BEAT).await;
        request.emit(Delta::Reasoning("SECRET thoughts")).await;
        let text = match last.text().split_once(' ').unwrap_or((last.text(), "")) {
            _ if last.role() == Role::Tool => "That is all.",
            ("echo", words) => words,
            ("fail", _) => {
                request.emit(Delta::Text("Half a")).await;
                tokio::time::sleep(BEAT).await;
                return Err(ModelError::new(ErrorKind::Auth, "SECRET key"));
            }
            ("overload", _) => return Err(ModelError::new(ErrorKind::Server, "SECRET host")),
            (tool @ ("find" | "cancel" | "refund"), orders) => {
                let call = |turn: Turn, it| turn.and_call(tool, format!(r#"{{"order":{it}}}"#));
                let turn = orders.split(' ').fold(Turn::text(""), call);
                return Scripted::new([turn]).turn(request).await;
            }
            _ => "I cannot say.",
        };
        for word in text.split_inclusive(' ') {
            request.emit(Delta::Text(word)).await;
            tokio::time::sleep(BEAT).await;
        }
        Ok(Turn::text(text))
    }
}

pub struct Replica {
    pub store: MemoryStore,
    pub service: Service<Shop>,
    books: Books,
}

impl Replica {
    pub fn new() -> Self {
        Self::on(MemoryStore::new(), Books::default())
    }

    /// Another process on the same store.
    pub fn twin(&self) -> Self {
        Self::on(self.store.clone(), self.books.clone())
    }

    fn on(store: MemoryStore, books: Books) -> Self {
        let actors = books.clone();
        let service = Service::new(store.clone(), move |_, shop| {
            Run::new(shop, actors.clone()).model(Obedient)
        });
        Replica {
            store,
            service,
            books,
        }
    }

    pub fn done(&self) -> Vec<String> {
        self.books.0.lock().unwrap().clone()
    }

    pub fn endpoint(&self) -> AgUi<Shop> {
        let say = |text| ShopEvent::Say { text };
        AgUi::new(self.service.clone(), |shop| &shop.chat, say)
    }

    pub fn client(&self, who: &str) -> Client {
        Client::new(routes(self.endpoint()), who)
    }

    pub async fn send(&self, id: &str, event: ShopEvent) {
        let run = self.service.get(id).await.unwrap();
        run.send(event).await.unwrap();
    }
}

/// Who the header `user` names, with a run that starts as needed.
pub fn customer(headers: &HeaderMap) -> Result<Access<Shop>, StatusCode> {
    let who = headers.get("user").ok_or(StatusCode::UNAUTHORIZED)?;
    Ok(Access::new(who.to_str().unwrap()).or_start(Shop::default().start()))
}

/// Customers confirm their own cancellations, and staff approve refunds.
pub fn routes(endpoint: AgUi<Shop>) -> Router {
    endpoint.router(async |headers: HeaderMap, _thread| {
        customer(&headers).map(|it| it.may_answer(|request| request.name == "cancel"))
    })
}
