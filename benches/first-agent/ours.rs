//! A small agent with one tool. `agent-build` times its build.

use agent_core::model::Message;
use agent_core::{Conversation, OpenAi, Run, machine};

machine!(
    struct Reader {
        chat: Conversation,
    }

    trait ReaderActors {
        /// Reads one page of the report.
        #[tool(read_only)]
        async fn read_page(&self, number: u32) -> String {
            format!("Page {number}")
        }
    }

    #[initial]
    fn Reading() {
        match model!(ctx.chat, "Read the report.") {
            read_page => run!(),
            said!(text) => Answered { text },
        }
    }

    #[terminal]
    fn Answered(text: String);
);

#[tokio::main]
async fn main() {
    let url = std::env::args().nth(1).unwrap();
    let model = OpenAi::new("mock").base_url(url).api_key("none");
    let chat = Conversation::from_iter([Message::user("Is it ready?")]);
    let run = Run::new(Reader { chat }.start(), ()).model(model);
    if let ReaderState::Answered { text } = run.await.unwrap().state() {
        println!("{text}");
    }
}
