//! The graph checks and the proof, on charts written as text and on random ones.

mod brute_force;
mod findings;
mod marked;
mod monitor;
mod outline;
mod proofs;
mod properties;
mod random;
mod rules;
mod stays;
