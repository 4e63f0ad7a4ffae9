//! Reads agent programs, and stores them in the cluster as [`drover_api::agent_store`] lays out.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use drover_api::agent_store::{AgentBuild, AgentIndex, CHUNK_BYTES, CHUNK_KEY, INDEX, read_index};
use drover_api::hash::sha256_hex;
use drover_api::names::HOSTS_NAMESPACE;
use elf::endian::LittleEndian;
use elf::{ElfBytes, abi};
use flate2::Compression;
use flate2::read::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, ResourceExt};

use super::manifests::{Manifest, is_ours};
use crate::cluster::{call_if_present, list_if_served};
use crate::terminal;

const CHUNK_PREFIX: &str = "agent-";
/// Keeps a wrong file from filling etcd. A release build has a few MiB, a debug build some tens.
const SIZE_LIMIT_MIB: u64 = 128;

/// Programs by architecture.
pub type Agents = BTreeMap<&'static str, Vec<u8>>;

/// Reads the programs at `paths`, or the one beside this program if there are none.
pub fn read(paths: &[PathBuf]) -> Result<Agents> {
    // kubectl runs it through a link, which may be in another folder.
    let program = std::env::current_exe().and_then(std::fs::canonicalize).context("cannot find this program")?;
    let beside = [program.with_file_name("drover-agent")];
    let mut agents = Agents::new();
    for path in if paths.is_empty() { &beside } else { paths } {
        let (architecture, program) = read_one(path)
            .with_context(|| format!("--agent must name a Linux build of drover-agent; {}", path.display()))?;
        let is_first = agents.insert(architecture, program).is_none();
        ensure!(is_first, "two agents are for {architecture}; pass one --agent for each architecture");
    }
    Ok(agents)
}

fn read_one(path: &Path) -> Result<(&'static str, Vec<u8>)> {
    let mut program = Vec::new();
    std::fs::File::open(path)?.take((SIZE_LIMIT_MIB << 20) + 1).read_to_end(&mut program)?;
    ensure!(program.len() as u64 <= SIZE_LIMIT_MIB << 20, "it has more than {SIZE_LIMIT_MIB} MiB");
    let elf = ElfBytes::<LittleEndian>::minimal_parse(&program).ok().context("it is not a whole ELF program")?;
    let architecture = match elf.ehdr.e_machine {
        abi::EM_X86_64 => "amd64",
        abi::EM_AARCH64 => "arm64",
        _ => bail!("it is for neither amd64 nor arm64"),
    };
    if elf.segments().is_some_and(|segments| segments.iter().any(|segment| segment.p_type == abi::PT_INTERP)) {
        terminal::warning(format_args!(
            "{} is dynamically linked, so it will not start on hosts with an older C library; \
             pass a static build with --agent",
            path.display()
        ));
    }
    Ok((architecture, program))
}

/// Stores `agents`, and returns whether that changed anything. Other architectures keep the build that they have.
pub async fn store(client: &Client, agents: &Agents) -> Result<bool> {
    let maps = Api::<ConfigMap>::namespaced(client.clone(), HOSTS_NAMESPACE);
    let (previous, stored) = (stored_index(client).await?, stored_chunks(client).await?);

    let mut index = previous.clone();
    let mut changed = false;
    for (&architecture, program) in agents {
        if !previous.get(architecture).is_some_and(|build| holds(build, program, &stored)) {
            let (sha256, chunks) = (sha256_hex(program), upload(client, program).await?);
            index.insert(architecture.into(), AgentBuild { sha256, size: program.len() as u64, chunks });
            changed = true;
        }
    }
    for architecture in previous.keys().filter(|architecture| !agents.contains_key(architecture.as_str())) {
        terminal::warning(format_args!("the {architecture} agent stays as it was; pass --agent to replace it too"));
    }

    let entries = index.iter().map(|(architecture, build)| Ok((architecture.clone(), serde_json::to_string(build)?)));
    let data = Some(entries.collect::<Result<_>>()?);
    changed |= Manifest::new(&ConfigMap { data, ..named(INDEX) })?.apply(client).await?;

    // A host may be halfway through downloading the previous build.
    let needed: BTreeSet<_> = index.values().chain(previous.values()).flat_map(|build| &build.chunks).collect();
    for chunk in stored.iter().filter(|chunk| !needed.contains(chunk)) {
        call_if_present(format!("delete ConfigMap {chunk}"), maps.delete(chunk, &DeleteParams::default())).await?;
    }
    Ok(changed)
}

/// The architectures for which [`store`] would write.
pub async fn outdated(client: &Client, agents: &Agents) -> Result<Vec<&'static str>> {
    let (index, stored) = (stored_index(client).await?, stored_chunks(client).await?);
    let is_stored = |architecture: &str, program| index.get(architecture).is_some_and(|it| holds(it, program, &stored));
    Ok(agents.iter().filter(|(architecture, program)| !is_stored(architecture, program)).map(|it| *it.0).collect())
}

fn holds(build: &AgentBuild, program: &[u8], stored_chunks: &BTreeSet<String>) -> bool {
    build.sha256 == sha256_hex(program) && build.chunks.iter().all(|chunk| stored_chunks.contains(chunk))
}

async fn stored_index(client: &Client) -> Result<AgentIndex> {
    let maps = Api::<ConfigMap>::namespaced(client.clone(), HOSTS_NAMESPACE);
    let index = call_if_present("read the agent's index", maps.get(INDEX)).await?;
    Ok(read_index(&index.and_then(|index| index.data).unwrap_or_default()))
}

async fn stored_chunks(client: &Client) -> Result<BTreeSet<String>> {
    let maps = Api::<PartialObjectMeta<ConfigMap>>::namespaced(client.clone(), HOSTS_NAMESPACE);
    let maps = list_if_served(&maps, ListParams::default()).await?.unwrap_or_default();
    let ours = maps.iter().filter(|map| is_ours(*map)).map(ResourceExt::name_any);
    Ok(ours.filter(|name| name.starts_with(CHUNK_PREFIX)).collect())
}

async fn upload(client: &Client, program: &[u8]) -> Result<Vec<String>> {
    let mut compressed = Vec::new();
    GzEncoder::new(program, Compression::default()).read_to_end(&mut compressed)?;
    let mut names = Vec::new();
    for bytes in compressed.chunks(CHUNK_BYTES) {
        let name = format!("{CHUNK_PREFIX}{:.32}", sha256_hex(bytes));
        let binary_data = Some([(CHUNK_KEY.into(), ByteString(bytes.to_vec()))].into());
        Manifest::new(&ConfigMap { binary_data, immutable: Some(true), ..named(&name) })?.apply(client).await?;
        names.push(name);
    }
    Ok(names)
}

fn named(name: &str) -> ConfigMap {
    let metadata =
        ObjectMeta { name: Some(name.into()), namespace: Some(HOSTS_NAMESPACE.into()), ..Default::default() };
    ConfigMap { metadata, ..ConfigMap::default() }
}
