//! Writes the large machines of `tests/large.rs`, which are too long to keep as source.

use std::fmt::{Error, Write};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(folder.join("ring.rs"), ring(1000)?)?;
    std::fs::write(folder.join("regions.rs"), regions(12)?)?;
    Ok(())
}

/// A ring of states, each with a guarded arm to the next and an arm to the first.
fn ring(count: usize) -> Result<String, Error> {
    let mut states = String::new();
    for at in 0..count {
        let next = (at + 1) % count;
        let arms = format!("Next if ctx.0 < 5000 => {{ ctx.0 += 1; S{next} }} Reset => S0");
        writeln!(states, "fn S{at}() {{ match event {{ {arms} }} }}")?;
    }
    Ok(format!(
        "machines::machine!(struct Ring(u32); enum RingEvent {{ Next, Reset }} #[initial] {states});"
    ))
}

/// Regions of four states that all take one event, before a state that needs a proof.
fn regions(count: usize) -> Result<String, Error> {
    let mut regions = String::new();
    for at in 0..count {
        writeln!(
            regions,
            "fn R{at}() {{
                #[initial] fn A{at}() {{ match event {{ Next => B{at} {{ n: {at} }} }} }}
                fn B{at}(n: u32) {{ match event {{ Next => {{ ctx.0 += n; C{at} }} Reset => A{at} }} }}
                fn C{at}() {{ match event {{ Next => D{at} }} }}
                #[terminal] fn D{at}();
            }}"
        )?;
    }
    Ok(format!(
        "machines::machine!(
            struct Wide(u32);
            enum WideEvent {{ Next, Reset, #[host] SignOff }}
            #[initial] #[parallel] fn All() {{ {regions} match event {{ done!() => Waiting }} }}
            fn Waiting() {{ match event {{ SignOff => Over }} }}
            #[terminal] #[only_after(SignOff)] fn Over();
        );"
    ))
}
