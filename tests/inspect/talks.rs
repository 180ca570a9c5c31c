//! One chat, held in each of the ways that a run can ask a model.

use agent_core::invocation::Answer;
use agent_core::model::{Message, Role, Scripted, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::{
    Conversation, Failure, Invocation, Prompt, Run, ToolLoop, generate, machine, tool,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Style {
    /// A state's `model!`.
    #[default]
    Declared,
    /// The same, with summaries.
    Compacted,
    /// A decision on a list of messages.
    Decision,
    /// A decision on one text that grows in the middle, under instructions that change.
    Formatted,
    /// An actor's tool loop for each message, which goes on from the last.
    Actor,
    /// One tool loop, with an approval in each round.
    OneLoop,
    /// The same, with a hook that edits the start, the middle and the end of the history.
    Edited,
    /// A typed `generate` call on the whole chat, after many on other things.
    Generated,
    /// A child machine for each message, with a `model!` of its own.
    Child,
}

machine!(
    #[derive(Default)]
    pub struct Talk {
        style: Style,
        chat: Conversation,
        messages: Vec<Message>,
    }

    pub enum TalkEvent {
        #[host]
        Say { text: String },
        /// Answers the customer.
        Reply { text: String },
    }

    pub trait TalkActors {
        /// Finds a parcel.
        #[tool(read_only)]
        async fn find(&self, parcel: usize) -> String {
            format!("Parcel {parcel:05} is on its way.")
        }

        async fn answer(
            &self,
            style: Style,
            messages: Vec<Message>,
            call: &Invocation,
        ) -> Result<Vec<Message>, Failure>;
    }

    #[initial]
    #[allow(dead_end)]
    fn Listening() {
        match event {
            Say { text } if matches!(ctx.style, Style::Declared | Style::Compacted) => {
                ctx.chat.push(Message::user(text));
                Chatting
            }
            Say { text } if matches!(ctx.style, Style::Decision | Style::Formatted) => {
                ctx.messages.push(Message::user(text));
                Deciding
            }
            Say { text } => {
                ctx.messages.push(Message::user(text));
                Answering
            }
        }
    }

    fn Chatting() {
        match model!(ctx.chat, "Help with parcels.", compact_at = ctx.limit()) {
            find => run!(),
            said!(_) => Listening,
        }
    }

    fn Deciding() {
        match event {
            Reply { text } => {
                ctx.messages.push(Message::assistant(text));
                Listening
            }
        }
    }

    fn Answering() {
        match answer(ctx.style, ctx.messages.clone()).await {
            Ok(new) => {
                ctx.messages.extend(new);
                Listening
            }
            Err(_) => Listening,
        }
    }
);

machine!(
    struct Errand {
        chat: Conversation,
    }

    #[initial]
    fn Running() {
        match model!(ctx.chat, "Run the errand.") {
            said!(_) => Done,
        }
    }

    #[terminal]
    fn Done();
);

impl Talk {
    fn limit(&self) -> u64 {
        match self.style {
            Style::Compacted => 250,
            _ => u64::MAX,
        }
    }

    fn prompt(&self) -> Prompt<TalkEvent> {
        if self.style == Style::Decision {
            return Prompt::new(self.messages.clone()).system("Help with parcels.");
        }
        let (count, texts) = (self.messages.len(), self.messages.iter().map(Message::text));
        let so_far = Vec::from_iter(texts).join(" 🦀\n");
        let text = format!(
            "{}\n{so_far}\nAnswer number {count:05}.",
            "語 Be kind. ".repeat(40)
        );
        Prompt::new(text).system(format!("There are {count:05} messages."))
    }
}

/// Tracks a parcel.
#[tool(needs_approval_if = ask)]
async fn track(parcel: usize, ask: bool) -> String {
    format!("Parcel {parcel:05} is on its way, and leave was asked: {ask}.")
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Verdict {
    text: String,
}

struct Clerk(Scripted);

impl TalkActors for Clerk {
    async fn answer(
        &self,
        style: Style,
        messages: Vec<Message>,
        call: &Invocation,
    ) -> Result<Vec<Message>, Failure> {
        let known = messages.len();
        if style == Style::Child {
            let chat = messages.into_iter().skip(known - 1).collect();
            let child = Run::new(Errand { chat }.start(), ()).model(self.0.clone());
            let ended = child.within(call).await?;
            return Ok(ended.context().chat.messages().skip(1).cloned().collect());
        }
        if style == Style::Generated {
            for other in 0..10 {
                generate::text(&self.0, format!("Aside {other} {known:05}"), call).await?;
            }
            let verdict: Verdict = generate::typed(&self.0, messages, call).await?;
            return Ok(vec![Message::assistant(verdict.text)]);
        }
        let tools = ToolLoop::new().system("Help with parcels.").tools(track());
        let tools = match style {
            Style::Edited => tools.before_turn(|turn| {
                turn.messages.retain(|it| it.role() != Role::System);
                let middle = turn.messages.len() / 2;
                if middle > 0 {
                    turn.messages[middle] = turn.messages[middle].clone().with_text("(old)");
                }
                turn.messages
                    .insert(1, Message::system(format!("Turn {:05}.", turn.number)));
                turn.messages.push(Message::system("Be careful."));
            }),
            _ => tools,
        };
        let mut ended = tools
            .max_rounds(u32::MAX)
            .run(&self.0, messages, call)
            .await?
            .completed()?;
        Ok(ended.messages.split_off(known))
    }
}

impl Style {
    pub const ALL: [Style; 9] = [
        Style::Declared,
        Style::Compacted,
        Style::Decision,
        Style::Formatted,
        Style::Actor,
        Style::OneLoop,
        Style::Edited,
        Style::Generated,
        Style::Child,
    ];

    pub fn model(self) -> Scripted {
        Scripted::from_fn(move |request| {
            let (parcel, last) = (
                request.messages.len(),
                request
                    .messages
                    .iter()
                    .rfind(|it| it.role() != Role::System)
                    .unwrap(),
            );
            let is_endless = matches!(self, Style::OneLoop | Style::Edited);
            let text = format!("This is the reply to line {parcel:05}.");
            let is_new = last.role() == Role::User;
            Ok(match request.tools.first().map(|it| it.name()) {
                Some("send_event_Reply") => Turn::call("send_event_Reply", json!({"text": text})),
                Some("find") if is_new => Turn::call("find", json!({"parcel": parcel})),
                Some("track") if is_new || is_endless && !last.text().contains("enough") => {
                    Turn::call("track", json!({"parcel": parcel, "ask": is_endless}))
                }
                None if request.output.is_some() => Turn::text(json!({"text": text}).to_string()),
                None if self == Style::Compacted => Turn::text("They talked."),
                _ => Turn::text(text),
            })
        })
    }
}

/// Adds `turns` messages or approvals to the run `talk`, which is loaded anew for each.
pub async fn talk(style: Style, turns: usize, store: &MemoryStore, model: &Scripted) {
    for turn in 0..turns {
        let machine = Talk {
            style,
            ..Talk::default()
        }
        .start();
        let run = Run::new(machine, Clerk(model.clone())).model(model.clone());
        let run = run.decide(model.clone(), |machine| {
            matches!(machine.state(), TalkState::Deciding).then(|| machine.context().prompt())
        });
        let waiting = run.durable(store.clone(), "talk").await.unwrap();
        let request = waiting.requests().pop();
        let mut run = waiting.resume();
        if let Some(request) = request {
            let answer = match turn + 1 == turns {
                true => Answer::Result(Ok("That is enough.".into())),
                false => Answer::Approve,
            };
            run.answer(&request.key, answer).await.unwrap();
        } else {
            let text = format!("This is the customer's message number {turn:05}.");
            run.send(TalkEvent::Say { text }).await.unwrap();
        }
        run.await.unwrap();
    }
}
