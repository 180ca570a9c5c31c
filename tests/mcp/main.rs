//! MCP in both directions. The ignored tests need Node and `npm ci` in this folder; `.ci/mcp` runs them.

#[cfg(unix)]
mod child;
mod client;
mod line;
mod malformed;
mod peers;
mod server;

use agent_core::tool::ToolSet;
use agent_core::{Failure, Invocation};
use agent_tests::server as http;
use serde_json::Value;

fn names(tools: &ToolSet) -> Vec<String> {
    tools
        .current()
        .iter()
        .map(|tool| tool.definition().name().into())
        .collect()
}

fn find(tools: &ToolSet, name: &str) -> agent_core::Tool {
    let found = tools
        .current()
        .iter()
        .find(|tool| tool.definition().name() == name)
        .cloned();
    found.unwrap_or_else(|| panic!("{name} is not among {:?}", names(tools)))
}

async fn call(tools: &ToolSet, name: &str, arguments: Value) -> Result<Value, Failure> {
    find(tools, name).call(&arguments, &Invocation::new()).await
}
