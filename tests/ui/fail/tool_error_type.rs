use agent_core::tool;

struct Declined;

/// Pays.
#[tool]
async fn pay(cents: u32) -> Result<u32, Declined> {
    if cents > 100 { Err(Declined) } else { Ok(cents) }
}

fn main() {
    let _ = pay();
}
