use agent_core::tool;

#[tool]
async fn bump(count: u32) -> u32 {
    count + 1
}

fn main() {
    let _ = bump();
}
