//! What must hold for any input to drover's own parsers. `./dev fuzz` searches for inputs, and a test replays `seeds/`.

mod clouds;
mod labels;
mod redfish;
mod server;
mod templates;
mod units;
mod windows;

/// Panics if the property does not hold. Returns whether the input was accepted, and so met the stricter checks.
pub type Property = fn(&[u8]) -> bool;

/// Each has a folder of that name in `seeds/`.
pub const TARGETS: [(&str, Property); 10] = [
    ("duration", units::duration),
    ("ec2", clouds::ec2),
    ("functions", templates::functions),
    ("labels", labels::file),
    ("openstack", clouds::openstack),
    ("plugin", clouds::plugin),
    ("quantity", units::quantity),
    ("redfish", redfish::power),
    ("template", templates::source),
    ("window", windows::around_a_change),
];

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;

    #[test]
    fn every_seed_has_its_targets_properties_and_is_accepted_unless_its_name_says_otherwise() {
        let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds");
        assert_eq!(fs::read_dir(&seeds).unwrap().count(), TARGETS.len());
        for (name, property) in TARGETS {
            let mut accepted = 0;
            for path in fs::read_dir(seeds.join(name)).unwrap().map(|entry| entry.unwrap().path()) {
                println!("{}", path.display());
                let is_good = !path.file_name().unwrap().to_string_lossy().starts_with("refused-");
                assert_eq!(property(&fs::read(&path).unwrap()), is_good, "{}", path.display());
                accepted += usize::from(is_good);
            }
            assert!(accepted > 0, "no seed of {name} gets past the parser");
        }
    }
}
