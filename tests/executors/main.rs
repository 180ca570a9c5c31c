//! Decisions, the tool loop, typed output and the invocation that carries them.

mod actor;
mod answered_by;
mod approval;
mod before_turn;
mod budgets;
mod cut_turns;
mod decisions;
mod examples;
mod fallbacks;
mod fixtures;
mod hostile;
mod in_a_run;
mod limits;
mod nested;
mod no_answer;
mod replay;
mod spans;
mod streams;
mod tool_loop;
mod tool_macro;
mod typed;
mod worker;

use agent_tests::server;
