//! Writes the twin of each machine that a proof refuses: the same source, with each line that ends in
//! `// twin: CODE` replaced by that code.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

const FOLDER: &str = "tests/ui/proofs";

pub fn write() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={FOLDER}");
    let mut source = String::new();
    for entry in fs::read_dir(FOLDER)? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "rs") {
            let name = path.file_stem().unwrap_or_default().display();
            let text = fs::read_to_string(&path)?;
            let lines = text
                .lines()
                .filter_map(|line| line.rsplit("// twin:").next());
            source += &format!("mod {name} {{\n{}\n}}\n", Vec::from_iter(lines).join("\n"));
        }
    }
    let output = Path::new(&env::var("OUT_DIR")?).join("twins.rs");
    Ok(fs::write(output, source)?)
}
