//! Noughts and crosses against a model that can only pick a free square.
//!
//! `cargo run --example tic_tac_toe -- [--inspect FILE]`.
//! Set `OPENAI_API_KEY` or `OPENAI_BASE_URL` to use a real model.

use std::error::Error;
use std::io::{BufRead, Write, stdin, stdout};

use agent_core::model::{Model, Scripted, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::{Machine, OpenAi, Prompt, Run, inspect, machine};
use serde_json::json;

#[rustfmt::skip]
const LINES: [[u8; 3]; 8] = [[1, 2, 3], [4, 5, 6], [7, 8, 9], [1, 4, 7], [2, 5, 8], [3, 6, 9], [1, 5, 9], [3, 5, 7]];

machine!(
    /// The person plays X and goes first.
    #[derive(Default)]
    pub struct Game {
        crosses: Vec<u8>,
        noughts: Vec<u8>,
    }

    pub enum Move {
        #[host]
        Cross { square: u8 },
        /// Put your O on a free square.
        Nought { square: u8 },
    }

    #[initial]
    fn PersonsTurn() {
        if has_line(&ctx.noughts) {
            Over {
                result: "O wins.".into(),
            }
        }
        match event {
            #[reason = "{square} is not a free square"]
            Cross { square } if ctx.is_free(square) => {
                ctx.crosses.push(square);
                ModelsTurn
            }
        }
    }

    fn ModelsTurn() {
        if has_line(&ctx.crosses) {
            Over {
                result: "X wins.".into(),
            }
        } else if ctx.crosses.len() == 5 {
            Over {
                result: "A draw.".into(),
            }
        }
        match event {
            #[reason = "{square} is not a free square"]
            Nought { square } if ctx.is_free(square) => {
                ctx.noughts.push(square);
                PersonsTurn
            }
        }
    }

    #[terminal]
    fn Over(result: String);
);

fn has_line(squares: &[u8]) -> bool {
    LINES
        .iter()
        .any(|line| line.iter().all(|square| squares.contains(square)))
}

impl Game {
    fn is_free(&self, square: u8) -> bool {
        (1..=9).contains(&square)
            && !self.crosses.contains(&square)
            && !self.noughts.contains(&square)
    }

    fn board(&self) -> String {
        let mark = |square| match square {
            _ if self.crosses.contains(&square) => "X".into(),
            _ if self.noughts.contains(&square) => "O".into(),
            free => free.to_string(),
        };
        LINES[..3]
            .iter()
            .map(|row| row.map(mark).join(" ") + "\n")
            .collect()
    }
}

fn prompt(game: &Machine<Game>) -> Option<Prompt<Move>> {
    let GameState::ModelsTurn = game.state() else {
        return None;
    };
    let prompt = Prompt::new(format!(
        "You are O. Numbers are free squares.\n{}",
        game.context().board()
    ));
    // All nine are listed; the model is offered only those that the guard accepts.
    Some(prompt.candidates((1..=9).map(|square| Move::Nought { square })))
}

pub async fn play(
    model: impl Model + 'static,
    store: MemoryStore,
    input: impl BufRead,
    out: &mut impl Write,
) -> Result<(), Box<dyn Error>> {
    let run = Run::new(Game::default().start(), ()).decide(model, prompt);
    let mut run = run.durable(store, "game");
    let mut lines = input.lines();
    loop {
        let game = run.await?;
        write!(out, "{}", game.context().board())?;
        if let GameState::Over { result } = game.state() {
            return Ok(writeln!(out, "{result}")?);
        }
        writeln!(out, "Your square?")?;
        let Some(line) = lines.next() else {
            return Ok(());
        };
        run = game.resume();
        let Ok(square) = line?.trim().parse() else {
            writeln!(out, "Type a number from 1 to 9.")?;
            continue;
        };
        if let Err(refusal) = run.send(Move::Cross { square }).await {
            writeln!(out, "{refusal}")?;
        }
    }
}

/// Takes the first square on offer.
pub fn scripted() -> Scripted {
    Scripted::from_fn(|request| {
        let tool = &request.tools[0];
        Ok(Turn::call(
            tool.name(),
            json!({"square": tool.parameters()["properties"]["square"]["enum"][0]}),
        ))
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let model = OpenAi::from_env_or(scripted())?;
    let mut arguments = pico_args::Arguments::from_env();
    let page: Option<String> = arguments.opt_value_from_str("--inspect")?;
    let store = MemoryStore::new();
    let played = play(model, store.clone(), stdin().lock(), &mut stdout()).await;
    if let Some(page) = page {
        inspect::save::<Game>(&store, "game", page).await?;
    }
    played
}
