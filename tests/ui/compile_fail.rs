//! What the compiler says about each mistake. `TRYBUILD=overwrite` writes the messages anew.

use std::fs;

#[test]
fn each_mistake_gives_its_message() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("fail/*.rs");
    cases.compile_fail("proofs/*.rs");
}

#[test]
fn a_module_with_one_mistake_gets_one_error() {
    let folders = ["fail", "proofs"].map(|it| fs::read_dir(it).unwrap());
    let mut checked = 0;
    for path in folders.into_iter().flatten().map(|it| it.unwrap().path()) {
        let source = fs::read_to_string(&path).unwrap();
        if !source.starts_with("//! Each ") {
            continue;
        }
        let lines = source.lines().zip(1..);
        let modules = Vec::from_iter(lines.filter(|it| it.0.starts_with("mod ")));
        let printed = format!(
            "\n{}",
            fs::read_to_string(path.with_extension("stderr")).unwrap()
        );
        let mut blamed = Vec::from_iter(printed.split("\nerror").skip(1).map(|error| {
            let (_, place) = error.split_once(".rs:").unwrap();
            let line: u32 = place.split(':').next().unwrap().parse().unwrap();
            *modules.iter().rfind(|it| it.1 <= line).unwrap()
        }));
        blamed.sort_by_key(|it| it.1);
        assert_eq!(blamed, modules, "{}", path.display());
        checked += modules.len();
    }
    assert!(checked > 90, "{checked}");
}
