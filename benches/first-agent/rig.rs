//! The agent of ours.rs, in rig.

use rig_agent::prelude::*;
use rig_agent::rig_tool;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::tool::ToolExecutionError;

/// Reads one page of the report.
#[rig_tool]
async fn read_page(number: u32) -> Result<String, ToolExecutionError> {
    Ok(format!("Page {number}"))
}

#[tokio::main]
async fn main() {
    let url = std::env::args().nth(1).unwrap();
    let model = OpenAIConfig::new("none")
        .with_base_url(url)
        .client()
        .chat("mock");
    let agent = AgentBuilder::new(model)
        .preamble("Read the report.")
        .default_max_turns(8)
        .tool(ReadPage)
        .build();
    println!("{}", agent.prompt("Is it ready?").await.unwrap().output());
}
