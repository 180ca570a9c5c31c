use agent_core::tool;

/// Pays.
#[tool(needs_approval_if = cent > 100)]
async fn pay(cents: u32) -> u32 {
    cents
}

fn main() {
    let _ = pay();
}
