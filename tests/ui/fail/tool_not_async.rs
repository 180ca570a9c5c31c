use agent_core::tool;

/// Adds one.
#[tool]
fn bump(count: u32) -> u32 {
    count + 1
}

fn main() {
    let _ = bump();
}
