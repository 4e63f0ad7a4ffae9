//! Renders from manifests alone, with the controller's own code. Stand-ins take the place of what a cluster would tell.

use std::collections::BTreeMap;

use drover_api::settings::Version;
use drover_render::Fault;
use jiff::Timestamp;

use super::Rendered;
use crate::object::{Event, Object, Source, SourceData};
use crate::scope::Scopes;
use crate::snapshot::Snapshot;

/// Each group among `manifests`, as for an API server of version `server` with kubeadm's defaults.
pub fn render_offline(manifests: Vec<Object>, server: Version) -> BTreeMap<String, Result<Rendered, Vec<Fault>>> {
    let corefile = [("Corefile".into(), "kubernetes cluster.local {".into())].into();
    let stand_ins = [
        SourceData::values(Source::ServerVersion, vec![server.to_string()]),
        SourceData::values(Source::ApiEndpoints, vec!["https://api-server.invalid:6443".into()]),
        SourceData::values(Source::KubeDnsService, vec!["10.96.0.10".into()]),
        SourceData { source: Source::Corefile, files: corefile, values: Vec::new() },
    ];
    let (mut snapshot, mut scopes) = (Snapshot::default(), Scopes::default());
    snapshot.is_offline = true;
    for object in stand_ins.map(Object::from).into_iter().chain(manifests) {
        snapshot.observe(Event::Seen(object), Timestamp::UNIX_EPOCH, &mut scopes);
    }
    snapshot.refresh(&mut scopes);
    snapshot.rendered
}
