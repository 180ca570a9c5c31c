//! Operations on a machine alone.

use std::hint::black_box;

use agent_core::chart::Chart;
use agent_core::machine::Definition;
use agent_core::testing::explore;
use agent_core::{Event, Machine, machine};
use serde_json::json;

use crate::time;

include!(concat!(env!("OUT_DIR"), "/large.rs"));

machine!(
    /// A context that grows, as a conversation does.
    #[derive(Default)]
    pub struct Chat {
        pub lines: Vec<String>,
    }

    pub enum ChatEvent {
        Say { line: String },
    }

    #[initial]
    #[allow(dead_end)]
    fn Talking() {
        match event {
            Say { line } => ctx.lines.push(line),
        }
    }
);

machine!(
    #[derive(Clone, Default)]
    struct Grid {
        side: u32,
        across: u32,
        down: u32,
    }

    #[derive(Clone)]
    enum GridEvent {
        Across,
        Down,
        Leave,
    }

    #[initial]
    fn Walking() {
        match event {
            Across if ctx.across + 1 < ctx.side => ctx.across += 1,
            Down if ctx.down + 1 < 100 => ctx.down += 1,
            Leave => Left,
        }
    }

    #[terminal]
    fn Left();
);

machine!(
    #[derive(Clone)]
    struct Till {
        most: u32,
        sum: u32,
    }

    trait TillActors {
        /// Adds to the sum.
        #[tool(read_only)]
        async fn add(&self, cents: u32) -> u32;
    }

    #[initial]
    fn Adding() {
        match model!("Add it up.", max_rounds = ctx.most) {
            add { cents } if ctx.sum + cents <= ctx.most => match run!() {
                added => ctx.sum = ctx.most.min(ctx.sum + added),
            },
            said!(_) => Added,
        }
    }

    #[terminal]
    fn Added();
);

/// A line of 200 bytes.
pub fn line() -> String {
    "word ".repeat(40)
}

/// Sends 1,000 events, each of which every region takes.
pub async fn regions(size: usize) {
    macro_rules! flip {
        ($machine:ident) => {{
            let mut panel = $machine::Panel::default().start();
            for _ in 0..1000 {
                black_box(&mut panel)
                    .send($machine::PanelEvent::Flip)
                    .unwrap();
            }
            panel.context().flips
        }};
    }
    time(|| async {
        let flips = if size == 3 {
            flip!(regions_3)
        } else {
            flip!(regions_30)
        };
        assert_eq!(flips, 500 * size);
    })
    .await;
}

pub async fn offer(size: usize) {
    let small = states_30::Process::default().start();
    let large = states_300::Process::default().start();
    time(|| async {
        let tools = if size == 30 {
            black_box(&small).tools()
        } else {
            black_box(&large).tools()
        };
        assert_eq!(tools.len(), 2);
    })
    .await;
}

pub async fn parse(size: usize) {
    let json = json!({ "type": "Say", "line": "x".repeat(size) }).to_string();
    time(|| async {
        let ChatEvent::Say { line } = ChatEvent::from_json(&json).unwrap();
        assert_eq!(line.len(), size);
    })
    .await;
}

pub async fn snapshot(size: usize) {
    let chat = Chat {
        lines: vec![line(); size],
    }
    .start();
    time(|| async {
        let json = serde_json::to_string(&chat).unwrap();
        let restored: Machine<Chat> = serde_json::from_str(&json).unwrap();
        assert_eq!(restored.context().lines.len(), size);
    })
    .await;
}

pub async fn exploration(size: usize) {
    time(|| async {
        let grid = Grid {
            side: size as u32 / 200,
            ..Grid::default()
        };
        let report = explore(grid).max_decisions(None).run().unwrap();
        assert_eq!(report.states, size);
    })
    .await;
}

pub async fn exploration_of_tools(size: usize) {
    time(|| async {
        let most = size as u32;
        let report = explore(Till { most, sum: 0 })
            .calls("add", [json!({ "cents": 1 })])
            .results("add", [1, 2])
            .max_decisions(None)
            .quiet()
            .run()
            .unwrap();
        assert!(report.complete && report.states > size, "{report:?}");
    })
    .await;
}

fn chart(size: usize) -> &'static Chart {
    if size == 30 {
        states_30::Process::chart()
    } else {
        states_300::Process::chart()
    }
}

fn assert_is_whole(drawing: &str, size: usize) {
    assert!(drawing.contains(&format!("Sign{}", size / 5 - 1)));
}

pub async fn svg(size: usize) {
    time(|| async { assert_is_whole(&chart(size).to_svg(), size) }).await;
}

pub async fn mermaid(size: usize) {
    time(|| async { assert_is_whole(&chart(size).to_mermaid(), size) }).await;
}
