use drover_planner::object::Pod;
use futures::io::{BufReader, Cursor};

use super::*;

const GOOD: &str =
    r#"{"metadata": {"namespace": "shop", "name": "web", "resourceVersion": "5"}, "x": ["}\"]", -1.5e+3]}"#;
const BAD: &str = r#"{"metadata": {"namespace": "shop", "name": "bad", "resourceVersion": "6"}}"#;

/// What the watch makes of `text` when it arrives in pieces of this size: the events, and the version or a status code.
async fn read(text: &str, piece: usize, is_list: bool) -> (Vec<String>, Result<String, u16>) {
    let (sender, mut receiver) = mpsc::channel(16);
    let decode: Decode = Box::new(|at, text| {
        let has_all = serde_json::from_str::<serde_json::Value>(text)?["x"][1] == -1500.0;
        let pod = Pod { name: at.name.clone(), ..Pod::default() };
        if has_all { Ok(Some(pod.into())) } else { Err(serde::de::Error::custom("no x")) }
    });
    let body = BufReader::with_capacity(piece, Cursor::new(text.to_owned()));
    let (watch, mut answer) = (Watch::new(Kind::Pod, sender), Answer::new(Box::pin(body), Duration::ZERO));
    let (mut version, (announce, mut next_page)) = (String::new(), oneshot::channel());
    let outcome = match is_list {
        true => watch.read_page(&decode, &mut answer, announce).await,
        false => watch.read_events(&decode, &mut answer, &mut version).await.map(|()| version),
    };
    let events = std::iter::from_fn(|| receiver.try_recv().ok()).map(|event| match event {
        Event::Seen(object) => format!("+{}", object.name()),
        Event::Gone(_, name) => format!("-{name}"),
        other => panic!("{other:?}"),
    });
    let code = |cause| if let Break::Failed(kube::Error::Api(status)) = cause { status.code } else { 0 };
    (events.collect(), outcome.map(|version| version + &next_page.try_recv().unwrap_or_default()).map_err(code))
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
