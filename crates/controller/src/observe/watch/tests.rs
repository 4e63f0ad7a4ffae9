use std::convert::Infallible;

use drover_planner::object::Pod;
use futures::FutureExt;
use futures::io::{BufReader, Cursor};
use kube::client::Body;

use super::*;

const GOOD: &str =
    r#"{"metadata": {"namespace": "shop", "name": "web", "resourceVersion": "5"}, "x": ["}\"]", -1.5e+3]}"#;
const BAD: &str = r#"{"metadata": {"namespace": "shop", "name": "bad", "resourceVersion": "6"}}"#;

fn decode(at: &Position, text: &str) -> serde_json::Result<Option<Object>> {
    let has_all = serde_json::from_str::<serde_json::Value>(text)?["x"][1] == -1500.0;
    let pod = Pod { name: at.name.clone(), ..Pod::default() };
    if has_all { Ok(Some(pod.into())) } else { Err(serde::de::Error::custom("no x")) }
}

fn told(mut receiver: mpsc::Receiver<Event>) -> Vec<String> {
    let events = std::iter::from_fn(|| receiver.try_recv().ok()).map(|event| match event {
        Event::Seen(object) => format!("+{}", object.name()),
        Event::Gone(_, name) => format!("-{name}"),
        Event::Listing(_) => "begun".into(),
        Event::Listed(_) => "whole".into(),
    });
    events.collect()
}

fn code(cause: Break) -> u16 {
    if let Break::Failed(kube::Error::Api(status)) = cause { status.code } else { 0 }
}

/// What the watch makes of `text` when it arrives in pieces of this size: the events, and the version or a status code.
async fn read(text: &str, piece: usize, is_list: bool) -> (Vec<String>, Result<String, u16>) {
    let ((sender, receiver), decode): (_, Decode) = (mpsc::channel(16), Box::new(decode));
    let body = BufReader::with_capacity(piece, Cursor::new(text.to_owned()));
    let (watch, mut answer) =
        (Watch::new(Kind::Pod, sender, Doubt::default()), Answer::new(Box::pin(body), Duration::ZERO));
    let (mut version, (announce, mut next_page)) = (String::new(), oneshot::channel());
    let outcome = match is_list {
        true => watch.read_page(&decode, &mut answer, announce).await,
        false => watch.read_events(&decode, &mut answer, &mut version).await.map(|()| version),
    };
    (told(receiver), outcome.map(|version| version + &next_page.try_recv().unwrap_or_default()).map_err(code))
}

/// One pod, and the number of the next page: before the items as for built-in kinds, or after them as for custom ones.
fn page_with(pod: &str, next: &str, is_built_in: bool) -> String {
    let metadata = format!(r#""metadata": {{"resourceVersion": "9", "continue": "{next}"}}"#);
    let items = format!(r#""items": [{}]"#, GOOD.replace("web", pod));
    if is_built_in { format!("{{{metadata}, {items}}}") } else { format!("{{{items}, {metadata}}}") }
}

/// Lists from a server that has these pages, and takes the token of any other for expired.
async fn list(pages: Vec<String>) -> (Vec<String>, Result<String, u16>) {
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let token = request.uri().query().unwrap().split('&').find_map(|pair| pair.strip_prefix("continue="));
        let (code, text) = match pages.get(token.map_or(0, |number| number.parse().unwrap())) {
            Some(page) => (200, page.as_str()),
            None => (410, r#"{"kind": "Status", "status": "Failure", "code": 410}"#),
        };
        let answer = http::Response::builder().status(code).body(Body::from(text.as_bytes().to_vec()));
        std::future::ready(Ok::<_, Infallible>(answer.unwrap()))
    });
    let (client, request) = (Client::new(server, "default"), Request::new("/api/v1/pods"));
    let (sender, receiver) = mpsc::channel(16);
    let feed = Feed { client, request, is_metadata_only: false, decode: Box::new(decode) };
    let outcome = Watch::new(Kind::Pod, sender, Doubt::default()).list(&feed).await;
    (told(receiver), outcome.map_err(code))
}

#[tokio::test]
async fn a_list_is_whole_after_its_last_page() {
    for is_built_in in [true, false] {
        let pages = [("a", "1"), ("b", "2"), ("c", "")].map(|(pod, next)| page_with(pod, next, is_built_in));
        let (events, version) = list(pages.into()).await;
        assert_eq!((events.join(" "), version), ("begun +a +b +c whole".into(), Ok("9".into())));
    }
}

#[tokio::test]
async fn a_list_with_a_page_that_is_cut_or_expired_is_never_whole() {
    for is_built_in in [true, false] {
        let pages = [("a", "1"), ("b", "2"), ("c", "")].map(|(pod, next)| page_with(pod, next, is_built_in));
        for faulty in 0..pages.len() {
            let mut cut = pages.to_vec();
            cut[faulty].pop();
            for (served, code) in [(cut, 0), (pages[..faulty].to_vec(), 410)] {
                let (events, version) = list(served).await;
                assert_eq!(version, Err(code), "page {faulty}");
                assert!(!events.contains(&"whole".into()), "page {faulty}: {events:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_break_raises_doubt_and_so_does_the_first_answer_after_it() {
    // Each request hands the test the means to answer it.
    let (asking, mut requests) = mpsc::unbounded_channel::<oneshot::Sender<(u16, String)>>();
    let server = tower::service_fn(move |_: http::Request<Body>| {
        let (answer, answered) = oneshot::channel();
        asking.send(answer).unwrap();
        answered.map(|it| {
            it.map(|(code, text)| http::Response::builder().status(code).body(Body::from(text.into_bytes())).unwrap())
        })
    });
    let (client, request) = (Client::new(server, "default"), Request::new("/api/v1/pods"));
    let ((sender, _receiver), doubt) = (mpsc::channel(16), Doubt::default());
    let feed = Feed { client, request, is_metadata_only: false, decode: Box::new(decode) };
    let _watch = tokio::spawn(Watch::new(Kind::Pod, sender, doubt.clone()).run(feed));

    let refusal = |code| (code, format!(r#"{{"kind": "Status", "status": "Failure", "code": {code}}}"#));
    let (page, quiet) = (|| (200, page_with("a", "", true)), || (200, String::new()));
    let relisted = [(page(), false), (quiet(), false), (refusal(410), true), (page(), true)];
    let resumed = [(quiet(), false), (refusal(503), true), (quiet(), true), (quiet(), false)];
    let mut request = requests.recv().await.unwrap();
    for (step, (answer, raises)) in relisted.into_iter().chain(resumed).enumerate() {
        request.send(answer).unwrap();
        request = requests.recv().await.unwrap();
        assert_eq!(doubt.until_raised().now_or_never().is_some(), raises, "step {step}");
        doubt.begin_check()();
    }
}

#[tokio::test]
async fn a_page_reads_the_same_wherever_it_is_cut_and_one_bad_object_fails_no_other() {
    let (metadata, items) =
        (r#""metadata": {"resourceVersion": "9", "continue": "c"}"#, format!(r#""items": [{BAD}, {GOOD}]"#));
    for page in [format!(r#"{{"kind": "L", {metadata}, {items}}}"#), format!("{{{items},\n{metadata}}}\n")] {
        for piece in 1..=page.len() {
            assert_eq!(read(&page, piece, true).await, (vec!["-shop/bad".into(), "+web".into()], Ok("9c".into())));
        }
    }
    assert_eq!(read(&format!(r#"{{{metadata}, "items": null}}"#), 1, true).await, (vec![], Ok("9c".into())));
}

#[tokio::test]
async fn no_part_of_a_page_and_no_other_answer_passes_for_a_list() {
    let page = format!(r#"{{"metadata": {{"resourceVersion": "9"}}, "items": [{GOOD}]}}"#);
    let others = ["{}", "<html>", r#"{"items": []}"#, r#"{"metadata": {"resourceVersion": "9"}}"#];
    for text in (0..page.len()).map(|length| &page[..length]).chain(others) {
        assert_eq!(read(text, 7, true).await.1, Err(0), "{text}");
    }
}

#[tokio::test]
async fn a_watch_follows_bookmarks_and_ends_at_an_error() {
    let event = |change: &str, object: &str| format!("{{\"type\":\"{change}\",\"object\":{object}}}\n");
    let news = [("ADDED", GOOD), ("DELETED", GOOD), ("BOOKMARK", r#"{"metadata": {"resourceVersion": "8"}}"#)];
    let news = news.map(|(change, object)| event(change, object)).concat();
    let told = vec!["+web".to_owned(), "-shop/web".into()];
    assert_eq!(read(&news, 3, false).await, (told.clone(), Ok("8".into())));
    let expired = event("ERROR", r#"{"kind": "Status", "metadata": {}, "status": "Failure", "code": 410}"#);
    assert_eq!(read(&(news + &expired), 3, false).await, (told, Err(410)));
}

#[test]
fn an_outage_is_resumed_but_a_lost_definition_or_version_is_listed_again() {
    let refused = |code| kube::Error::Api(Status::failure("", "").with_code(code).boxed());
    assert!(can_resume(&kube::Error::ReadEvents(std::io::ErrorKind::ConnectionReset.into())));
    assert!(can_resume(&refused(429)));
    for code in [403, 404, 410, 504] {
        assert!(!can_resume(&refused(code)), "{code}");
    }
}

#[tokio::test]
async fn a_value_as_large_as_etcd_stores_is_read_and_an_endless_one_is_refused() {
    let page = |bytes| {
        let object = GOOD.replacen('{', &format!(r#"{{"padding": "{}", "#, "x".repeat(bytes)), 1);
        format!(r#"{{"metadata": {{"resourceVersion": "9"}}, "items": [{object}]}}"#)
    };
    assert_eq!(read(&page(3 << 19), 1 << 14, true).await, (vec!["+web".into()], Ok("9".into())));
    assert_eq!(read(&page(17 << 20), 1 << 14, true).await, (vec![], Err(0)));
}
