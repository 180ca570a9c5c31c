//! What the compiler says about each mistake. `TRYBUILD=overwrite` writes the messages anew.

#[test]
fn each_mistake_gives_its_message() {
    trybuild::TestCases::new().compile_fail("tests/ui/fail/*.rs");
}
