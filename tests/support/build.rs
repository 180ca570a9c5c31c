//! Writes the source of the tests that are made from other files.

#[path = "../statecharts/source.rs"]
mod charts;
#[path = "../proofs/twins.rs"]
mod twins;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    charts::write()?;
    twins::write()
}
