//! One program for all targets, since each would take seconds to link. `./dev fuzz` builds and runs it.

#![no_main]

use std::sync::LazyLock;

use drover_fuzz::{Property, TARGETS};

static PROPERTY: LazyLock<Property> = LazyLock::new(|| {
    let name = std::env::var("DROVER_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.0 == name).expect("DROVER_FUZZ_TARGET must name a folder in seeds/").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    PROPERTY(input);
});
