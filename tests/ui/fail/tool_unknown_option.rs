use agent_core::tool;

/// Pays.
#[tool(approval)]
async fn pay(cents: u32) -> u32 {
    cents
}

fn main() {
    let _ = pay();
}
