//! What the proofs rely on at run time, and what is built on them. The machines that they refuse are
//! in `tests/ui/proofs`.

mod exploring;
mod inbox;
mod quarantine;
mod review;
mod seen;

/// Each of those, mended. The test is that they compile.
#[allow(unused, clippy::all)]
mod twins {
    include!(concat!(env!("OUT_DIR"), "/twins.rs"));
}
