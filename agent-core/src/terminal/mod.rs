//! A chat with a run, in the terminal.

mod keys;
mod screen;

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::pin::pin;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use keys::Key;
use screen::Screen;

use crate::Failure;
use crate::invocation::{Answer, HostRequest, Needs};
use crate::machine::{Definition, Machine};
use crate::run::{Observer, Run, RunHandle, Runnable, Update};

type Question<M> = dyn Fn(&Machine<M>) -> Option<(String, <M as Definition>::Event)> + Send + Sync;
type MakeEvent<T, M> = Box<dyn Fn(T) -> <M as Definition>::Event + Send + Sync>;

/// Connects a [`Run`] to the terminal. Needs the feature `terminal`.
///
/// It streams the model's words, shows calls and changes of state, asks for approvals, and sends the machine each
/// other line. A line that is typed while the model works is sent at once, and is never taken as an answer. From a
/// pipe, each line waits until the run is idle. Control characters in what it shows are escaped.
///
/// ```
/// use agent_core::model::{Message, Scripted, Turn};
/// use agent_core::{Conversation, Run, Terminal, machine};
///
/// machine!(
///     #[derive(Default)]
///     struct Chat {
///         chat: Conversation,
///     }
///
///     enum ChatEvent {
///         #[host]
///         Say { text: String },
///     }
///
///     #[initial]
///     #[allow(dead_end)]
///     fn Talking() {
///         model!(ctx.chat, "Be brief.");
///         match event {
///             Say { text } => ctx.chat.push(Message::user(text)),
///         }
///     }
/// );
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::Failure> {
/// let run = Run::new(Chat::default().start(), ()).model(Scripted::new([Turn::text("Hello.")]));
/// // `.run(run)` uses standard input and output.
/// let shown = Terminal::new(|text| ChatEvent::Say { text }).play(run, "Hi").await?;
/// assert_eq!(shown, "> Hi\nHello.\n> \n");
/// # Ok(()) }
/// ```
#[must_use]
pub struct Terminal<M: Runnable> {
    say: MakeEvent<String, M>,
    interrupt: Option<MakeEvent<(), M>>,
    always: Option<MakeEvent<HostRequest, M>>,
    question: Option<Arc<Question<M>>>,
}

/// What the next line answers.
enum Asked<E> {
    Nothing,
    Request(HostRequest),
    /// A yes sends this event.
    Question(E),
}

impl<M: Runnable> Terminal<M> {
    /// A terminal that sends each line as the event that `say` makes of it.
    pub fn new(say: impl Fn(String) -> M::Event + Send + Sync + 'static) -> Self {
        Self {
            say: Box::new(say),
            interrupt: None,
            always: None,
            question: None,
        }
    }

    /// Has Ctrl-C send this event. Without one, or where the machine refuses it, Ctrl-C ends the chat.
    pub fn interrupt(mut self, event: impl Fn() -> M::Event + Send + Sync + 'static) -> Self {
        self.interrupt = Some(Box::new(move |()| event()));
        self
    }

    /// Offers "always" for each approval. It sends this event, by which the machine can remember, and approves.
    pub fn always(
        mut self,
        event: impl Fn(HostRequest) -> M::Event + Send + Sync + 'static,
    ) -> Self {
        self.always = Some(Box::new(event));
        self
    }

    /// Asks a question wherever `ask` gives one for the idle machine. A yes sends the event that came with it, and any
    /// other line is said as usual.
    pub fn question(
        mut self,
        ask: impl Fn(&Machine<M>) -> Option<(String, M::Event)> + Send + Sync + 'static,
    ) -> Self {
        self.question = Some(Arc::new(ask));
        self
    }

    /// Drives `run` until its machine finishes, the input ends, or Ctrl-C ends the chat.
    ///
    /// An error that stops the run is shown, and the next line resumes it. It is returned if there is no such line.
    pub async fn run(self, run: Run<M>) -> Result<(), Failure> {
        let is_live = io::stdin().is_terminal();
        let keys = keys::from_stdin(is_live);
        self.chat(run, keys, is_live, &mut io::stdout()).await
    }

    /// For tests: as [`run`](Self::run) with these `lines` from a pipe. Gives all that was shown.
    pub async fn play(self, run: Run<M>, lines: &str) -> Result<String, Failure> {
        let keys = Vec::from_iter(lines.lines().map(|line| Key::Line(line.into())));
        let (keys, mut shown) = (futures::stream::iter(keys).boxed(), Vec::new());
        self.chat(run, keys, false, &mut shown).await?;
        Ok(String::from_utf8_lossy(&shown).into())
    }

    async fn chat(
        self,
        mut run: Run<M>,
        keys: BoxStream<'static, Key>,
        is_live: bool,
        out: &mut (dyn Write + Send),
    ) -> Result<(), Failure> {
        let mut chat = Chat {
            terminal: self,
            handle: run.handle(),
            keys,
            is_live,
            screen: Screen::new(out, is_live),
        };
        loop {
            let mut updates = chat.handle.observe();
            let ended = tokio::select! {
                biased;
                ended = run.until_finished() => ended,
                left = chat.converse(&mut updates) => return Ok(left.and(chat.screen.end_line())?),
            };
            chat.catch_up(&mut updates)?;
            let Err(stopped) = ended else {
                return Ok(chat.screen.end_line()?);
            };
            chat.screen.note(&stopped)?;
            chat.screen.prompt("Press Enter to try again.\n>")?;
            let Some(Key::Line(line)) = chat.keys.next().await else {
                chat.screen.end_line()?;
                return Err(stopped.into());
            };
            chat.screen.typed(&line)?;
            run = stopped.resume();
            // Before the run is driven, so that the model is not first asked without it.
            if !line.trim().is_empty() {
                let sent = run.send((chat.terminal.say)(line.trim().into())).await;
                sent.or_else(|refusal| chat.screen.note(&refusal))?;
            }
        }
    }
}

impl<M: Runnable> fmt::Debug for Terminal<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Terminal<{}>", M::chart().name)
    }
}

struct Chat<'a, M: Runnable> {
    terminal: Terminal<M>,
    handle: RunHandle<M>,
    keys: BoxStream<'static, Key>,
    /// Whether a person is typing, and so may speak while the run is busy.
    is_live: bool,
    screen: Screen<'a>,
}

impl<M: Runnable> Chat<'_, M> {
    /// Returns when the user leaves.
    async fn converse(&mut self, updates: &mut Observer) -> io::Result<()> {
        loop {
            match self.next_key(updates).await? {
                (Some(Key::Line(line)), asked) => {
                    self.screen.typed(&line)?;
                    self.take_line(line.trim(), asked).await?;
                }
                (Some(Key::Interrupt), _) if self.interrupt().await => {}
                (Some(Key::Interrupt) | None, _) => return Ok(()),
            }
        }
    }

    /// Shows what happens until there is a key, and gives that with what was on the screen to answer.
    async fn next_key(
        &mut self,
        updates: &mut Observer,
    ) -> io::Result<(Option<Key>, Asked<M::Event>)> {
        loop {
            let mut idle = pin!(self.handle.idle());
            loop {
                tokio::select! {
                    biased;
                    Some(update) = updates.recv() => self.screen.show(&update)?,
                    key = self.keys.next(), if self.is_live => return Ok((key, Asked::Nothing)),
                    _ = &mut idle => break,
                }
            }
            self.catch_up(updates)?;
            let (prompt, asked) = self.ask().await;
            self.screen.prompt(&prompt)?;
            loop {
                tokio::select! {
                    biased;
                    Some(update) = updates.recv() => if !matches!(update, Update::Idle) {
                        break self.screen.show(&update)?;
                    },
                    key = self.keys.next() => return Ok((key, asked)),
                }
            }
        }
    }

    fn catch_up(&mut self, updates: &mut Observer) -> io::Result<()> {
        let mut waiting = std::iter::from_fn(|| updates.recv().now_or_never()?);
        waiting.try_for_each(|update| self.screen.show(&update))
    }

    async fn ask(&mut self) -> (String, Asked<M::Event>) {
        if let Some(request) = self.handle.requests().into_iter().next() {
            let what = screen::describe(&request);
            let prompt = match (request.needs, &self.terminal.always) {
                (Needs::Result, _) => format!("{what}:"),
                (_, Some(_)) => format!("Approve: {what}? [y/n/always]"),
                (_, None) => format!("Approve: {what}? [y/n]"),
            };
            return (prompt, Asked::Request(request));
        }
        let ask = self.terminal.question.clone();
        match self.handle.read(|machine| ask?(machine)).await {
            Ok(Some((text, yes))) => (format!("{text} [y, or say why not]"), Asked::Question(yes)),
            _ => (">".into(), Asked::Nothing),
        }
    }

    async fn interrupt(&mut self) -> bool {
        match &self.terminal.interrupt {
            Some(event) => self.handle.send(event(())).await.is_ok(),
            None => false,
        }
    }

    async fn take_line(&mut self, line: &str, asked: Asked<M::Event>) -> io::Result<()> {
        let word = line.to_lowercase();
        let (request, answer) = match (asked, &*word) {
            (_, "") => return Ok(()),
            (Asked::Question(event), "y" | "yes") => return self.send(event).await,
            (Asked::Question(_) | Asked::Nothing, _) => {
                return self.send((self.terminal.say)(line.into())).await;
            }
            (Asked::Request(request), _) if request.needs == Needs::Result => {
                (request, Answer::Result(Ok(line.into())))
            }
            (Asked::Request(request), "y" | "yes") => (request, Answer::Approve),
            (Asked::Request(request), "a" | "always")
                if let Some(event) = &self.terminal.always =>
            {
                self.send(event(request.clone())).await?;
                // The machine may no longer need the approval.
                let _ = self.handle.answer(&request.key, Answer::Approve).await;
                return Ok(());
            }
            (Asked::Request(request), "n" | "no") => {
                (request, Answer::Deny("the user said no".into()))
            }
            (Asked::Request(request), _) => {
                (request, Answer::Deny(format!("the user said: {line}")))
            }
        };
        let answered = self.handle.answer(&request.key, answer).await;
        answered.or_else(|error| self.screen.note(&error))
    }

    async fn send(&mut self, event: M::Event) -> io::Result<()> {
        let sent = self.handle.send(event).await;
        sent.or_else(|refusal| self.screen.note(&refusal))
    }
}

#[cfg(test)]
mod tests;
