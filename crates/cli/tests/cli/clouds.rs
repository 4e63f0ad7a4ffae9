use crate::{Outcome, drover};

const CLASS: &str =
    "apiVersion: deckhouse.io/v1\nkind: AWSInstanceClass\nmetadata: {name: big}\nspec: {instanceType: a, ami: b}\n";
const PROVIDER: &str = "apiVersion: drover.dev/v1alpha1\nkind: CloudProvider\nmetadata: {name: one}\nspec: {region: r, zones: [r1, r2], aws: {}}\n";
const GROUP: &str = "apiVersion: deckhouse.io/v1\nkind: NodeGroup\nmetadata: {name: web}\nspec:\n  nodeType: CloudEphemeral\n  \
    cloudInstances: {classReference: {kind: AWSInstanceClass, name: big}, zones: [r1], minPerZone: 0, maxPerZone: 3}\n";

fn check(documents: &[&str]) -> Outcome {
    drover(&["check", "-f", "-"], documents.join("---\n"))
}

fn naming(provider: &str) -> String {
    GROUP.replace("name: web", &format!("name: web, annotations: {{drover.dev/provider: {provider}}}"))
}

#[test]
fn a_group_with_its_class_and_provider_passes_without_a_word() {
    assert_eq!(check(&[GROUP, CLASS, PROVIDER]).text, "3 objects valid, 0 warnings\n");
}

#[test]
fn what_is_not_among_the_inputs_is_only_warned_of() {
    check(&[GROUP]).assert(0, &["no valid AWSInstanceClass big is", "no valid CloudProvider for AWSInstanceClass"]);
    check(&[&naming("two"), CLASS, PROVIDER]).assert(0, &["no valid CloudProvider two is"]);
    check(&[&GROUP.replace("AWS", "OpenStack"), CLASS]).assert(0, &["did you mean AWSInstanceClass big?"]);
    check(&[&GROUP.replace("AWS", "GCP")]).assert(0, &["spec.cloudInstances: drover stores it, but does not act"]);
}

#[test]
fn a_group_that_could_get_no_machine_is_an_error() {
    check(&[&GROUP.replace("r1", "r3"), CLASS, PROVIDER])
        .assert(1, &["CloudProvider one has no zone r3", "use r1, r2"]);
    check(&[GROUP, &CLASS.replace(", ami: b", ""), PROVIDER]).assert(1, &["set ami in AWSInstanceClass big or"]);
    check(&[&CLASS.replace("ami: b", "capacity: {cpu: 0, memory: 1Gi}")]).assert(1, &["spec.capacity: give cpu"]);
    check(&[&naming("one").replace("AWS", "External"), PROVIDER]).assert(1, &["one is not for ExternalInstanceClass"]);
}

#[test]
fn one_of_two_providers_must_be_named() {
    let two = PROVIDER.replace("name: one", "name: two");
    check(&[GROUP, CLASS, PROVIDER, &two]).assert(1, &["any of the CloudProviders one, two"]);
    check(&[&naming("two"), CLASS, PROVIDER, &two]).assert(0, &["0 warnings"]);
}

#[test]
fn settings_that_others_override_are_named() {
    let group = GROUP.replace("maxPerZone: 3", "maxPerZone: 3, replicas: 2, standby: 1");
    let provider = PROVIDER.replace("aws: {}", "aws: {subnets: {r9: a}}");
    check(&[&group, CLASS, &provider]).assert(0, &["replicas: it beats", "standby: a group of fixed", "r9 is not in"]);
}

#[test]
fn settings_that_a_cloud_would_not_take_as_meant_are_named() {
    check(&[&PROVIDER.replace("aws: {}", "aws: {subnets: {r1: s}}, tags: {Name: a}")])
        .assert(0, &["r2 has none, so its machines go into the default VPC", "Name is always the Instance's"]);
    let provider = PROVIDER.replace("aws: {}", "secretRef: {name: s}, openStack: {authURL: 'https://a.test'}");
    let class = |more: &str| {
        let spec = format!("flavorName: a, imageName: b, {more}");
        CLASS.replace("AWS", "OpenStack").replace("instanceType: a, ami: b", &spec)
    };
    check(&[&class("additionalTags: {a/b: c}")]).assert(1, &["no key with a slash; rename a/b"]);
    check(&[&GROUP.replace("AWS", "OpenStack"), &class("additionalNetworks: [c]"), &provider])
        .assert(1, &["no main network; set mainNetwork"]);
}

#[test]
fn a_misspelt_class_or_provider_gets_its_line_and_the_name_that_is_there() {
    check(&[&GROUP.replace("big", "bigg"), CLASS, PROVIDER]).assert(0, &["input:6: warning", "did you mean big?"]);
    check(&[&naming("onne"), CLASS, PROVIDER]).assert(0, &["input:3: warning", "did you mean one?"]);
}
