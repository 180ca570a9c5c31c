//! Writes the machines that are too large to write out.

use std::path::Path;

/// A parallel state in which each region takes every `Flip`.
fn regions(count: usize) -> String {
    let regions: String = (0..count)
        .map(|n| {
            format!(
                "fn Region{n}() {{
                    #[initial] fn Off{n}() {{ match event {{ Flip => On{n} }} }}
                    fn On{n}() {{ match event {{ Flip => {{ ctx.flips += 1; Off{n} }} }} }}
                }}"
            )
        })
        .collect();
    format!(
        "pub mod regions_{count} {{ agent_core::machine!(
            #[derive(Default)] pub struct Panel {{ pub flips: usize }}
            #[derive(Clone, Copy)] pub enum PanelEvent {{ Flip }}
            #[initial] #[parallel] fn Lit() {{ {regions} }}
        ); }}"
    )
}

/// Stages of four states inside a parent, each with a retry, a guard, a timer and a way back.
fn stages(states: usize) -> String {
    let count = states / 5;
    let stages: String = (0..count)
        .map(|n| {
            let initial = if n == 0 { "#[initial]" } else { "" };
            let (back, next) = (n.saturating_sub(1), (n + 1) % count);
            format!(
                "{initial} fn Stage{n}() {{
                    match event {{ Back => Stage{back} }}
                    #[initial] fn Draft{n}() {{ match event {{ Next => Check{n} }} }}
                    fn Check{n}() {{ match event {{ Next if ctx.ready => Sign{n}, Fail => Wait{n} }} }}
                    fn Wait{n}() {{ match event {{ after!(std::time::Duration::from_secs(1)) => Draft{n} }} }}
                    fn Sign{n}() {{ match event {{ Next => Stage{next}, Fail => Draft{n} }} }}
                }}"
            )
        })
        .collect();
    format!(
        "pub mod states_{states} {{ agent_core::machine!(
            #[derive(Default)] pub struct Process {{ ready: bool }}
            pub enum ProcessEvent {{ Next, Back, Fail }}
            {stages}
        ); }}"
    )
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = std::env::var_os("OUT_DIR").expect("cargo sets it");
    let machines = [regions(3), regions(30), stages(30), stages(300)];
    std::fs::write(Path::new(&folder).join("large.rs"), machines.concat())
}
