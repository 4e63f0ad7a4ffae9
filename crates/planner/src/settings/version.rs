//! Which kubelet a `kubernetesVersion` field stands for.

use drover_api::settings::Version;

use crate::why::Why;

/// Kubernetes' skew policy.
const MOST_MINORS_BEHIND: u16 = 3;

/// `known` is the default and then the API server's version; they give a bare minor release its patch.
pub(super) fn choose(wanted: Option<&str>, known: [Version; 2]) -> Result<Version, Why> {
    let [default, server] = known;
    let version = match wanted {
        None => default,
        Some("Automatic") => server,
        Some(text) => {
            let minor = Version::parse(&format!("{text}.0")).map(|version| version.minor);
            let completed = known.into_iter().find(|version| Some(version.minor) == minor);
            Version::parse(text).or(completed).ok_or_else(|| Why::VersionIncomplete { wanted: text.into() })?
        }
    };
    match server.minor.checked_sub(version.minor) {
        Some(behind) if behind <= MOST_MINORS_BEHIND => Ok(version),
        _ => Err(Why::VersionSkew { wanted: version.to_string(), server: server.to_string() }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(wanted: Option<&str>) -> Result<String, String> {
        let known = [Version { minor: 33, patch: 4 }, Version { minor: 34, patch: 3 }];
        choose(wanted, known).map(|version| version.to_string()).map_err(|why| why.reason().code)
    }

    #[test]
    fn a_version_is_completed_from_those_known_and_never_guessed() {
        assert_eq!(chosen(None).unwrap(), "v1.33.4");
        assert_eq!(chosen(Some("Automatic")).unwrap(), "v1.34.3");
        assert_eq!(chosen(Some("1.33")).unwrap(), "v1.33.4");
        assert_eq!(chosen(Some("v1.34")).unwrap(), "v1.34.3");
        assert_eq!(chosen(Some("1.31.9")).unwrap(), "v1.31.9");
        assert_eq!(chosen(Some("1.32")).unwrap_err(), "VersionIncomplete");
    }

    #[test]
    fn a_version_outside_the_skew_policy_is_refused() {
        assert_eq!(chosen(Some("1.35.0")).unwrap_err(), "VersionSkew");
        assert_eq!(chosen(Some("1.30.9")).unwrap_err(), "VersionSkew");
    }
}
