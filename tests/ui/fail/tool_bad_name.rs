use agent_core::tool;

/// Pays.
#[tool(name = "billing.pay")]
async fn pay(cents: u32) -> u32 {
    cents
}

fn main() {
    let _ = pay();
}
