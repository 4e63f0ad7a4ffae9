use serde_json::json;

use super::*;

fn fault(source: &str) -> (usize, String) {
    let error = render(source, &json!({"name": "a", "map": {}})).unwrap_err();
    (error.line, error.message)
}

#[test]
fn every_kind_of_error_has_its_line() {
    for (source, line, words) in [
        ("a\n{{ if false }}\n{{ .name | uper }}{{ end }}", 3, "did you mean upper?"),
        ("\n{{ now }}", 2, "compute it in the script"),
        ("\n\n{{ .name ", 3, "unclosed"),
        ("{{ range list 1 }}\n\n{{ div 1 0 }}{{ end }}", 3, "div: division by zero"),
        ("\n{{ required \"name a size\" .size }}", 2, "name a size"),
        ("\n{{ .registry.address }}", 2, ".registry does not exist"),
        ("\n{{ upper $.map.a.b.c }}", 2, "$.map.a.b does not exist"),
        ("\n{{ upper 1 }}", 2, "must be a string"),
        ("\n{{ upper }}", 2, "takes 1 arguments"),
        ("\n\n\n{{ tpl \"{{ fail `x` }}\" . }}", 4, "fail: x"),
        ("\n{{ $_ := set .map \"a\" 1 }}", 2, "changes only a variable"),
        ("\n{{ fromYaml \"[\" }}", 2, "not YAML"),
    ] {
        let (found, message) = fault(source);
        assert!(found == line && message.contains(words), "{source}: line {found}: {message}");
    }
}

#[test]
fn a_check_needs_no_context() {
    assert_eq!(check("{{ required \"x\" .a.b }}"), Ok(()));
    assert_eq!(check("\n{{ define \"a\" }}{{ (nope).x }}{{ end }}").unwrap_err().line, 2);
}

#[test]
fn a_template_that_would_never_end_or_fill_the_memory_is_stopped() {
    for (source, words) in [
        ("{{ range 999999999 }}{{ end }}", "too much work"),
        ("{{ $s := \"ab\" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}", "larger than"),
        ("{{ $l := list }}{{ range 99 }}{{ $l = list $l $l }}{{ end }}", "larger than"),
        ("{{ $l := list }}{{ range 999 }}{{ $l = list $l }}{{ end }}", "nests deeper"),
        ("{{ repeat 999999999999 \"a\" }}", "larger than"),
        ("{{ range 9999 }}{{ regexMatch `a` `a` }}{{ end }}", "too much work"),
        ("{{ until 999999999999 }}", "larger than"),
        ("{{ indent 999999999999 \"a\" }}", "larger than"),
        ("{{ range 99 }}{{ repeat 99999 \"a\" }}{{ end }}", "larger than"),
        ("{{ define \"a\" }}{{ include \"a\" . }}{{ end }}{{ include \"a\" . }}", "nest deeper"),
        ("{{ define \"a\" }}{{ template \"a\" . }}{{ end }}{{ template \"a\" . }}", "recursion"),
        ("{{ tpl \"{{ tpl . . }}\" \"{{ tpl . . }}\" }}", "nest deeper"),
    ] {
        assert!(fault(source).1.contains(words), "{source}: {:?}", fault(source));
    }
}

#[test]
fn work_or_a_result_that_grows_faster_than_the_input_is_refused_before_it_begins() {
    let large = |count| format!("(repeat {count} `a`)");
    let (long_text, many_numbers) = ("a".repeat(200_000), "1 ".repeat(5000));
    let aliases = format!("[&a {long_text}{}]", ", *a".repeat(9));
    for (action, words) in [
        ("printf (repeat 99999 `%[1]65535d`) 1".into(), "printf: the result is larger"),
        ("printf (repeat 99999 `%[1]*d`) 65535 1".into(), "printf: the result is larger"),
        ("printf (repeat 9999 `%[1].65535f`) 1.5".into(), "printf: the result is larger"),
        (format!("printf (repeat 9999 `%[1]s`) {}", large(999_999)), "printf: the result is larger"),
        ("printf (repeat 99999 `%[`)".into(), "printf: the template does too much"),
        (format!("regexMatch `(a|b|ab){{900}}c` {}", large(999_999)), "regexMatch: the template does too much"),
        (format!("regexFindAll `.*b|a` {} -1", large(999_999)), "regexFindAll: the template does too much"),
        (format!("regexSplit `.*b|` {} -1", large(999_999)), "regexSplit: the template does too much"),
        (format!("regexReplaceAll `.*b|a` {} ``", large(999_999)), "regexReplaceAll: the template does too much"),
        (format!("regexMatch {} ``", large(99_999)), "the pattern is longer than 16384"),
        ("regexMatch `a{999}{999}` ``".into(), "size limit"),
        ("regexMatch (print `(?i)` (repeat 1500 `\\pL`)) ``".into(), "regexMatch: the template does too much"),
        (format!("without (until 9999) {many_numbers}"), "without: the template does too much"),
        ("semverCompare (repeat 99999 `1 `) (print `1-` (repeat 99999 `a.`))".into(), "semverCompare: the template"),
        (format!("quote {0} {0}", large(999_999)), "quote: the result is larger"),
        (format!("toToml (dict {} (fromJson (print `[` (repeat 999 `{{}},`) `{{}}]`)))", large(99_999)), "toToml: the"),
        (format!("toYaml {}(repeat 99999 \"a\\n\"){}", "(list ".repeat(40), ")".repeat(40)), "toYaml: the result"),
        (format!("fromYaml `{aliases}`"), "too large or deep"),
        ("fromYaml (repeat 99999 `[`)".into(), "too large or deep"),
        ("fromJson (repeat 99999 `[`)".into(), "recursion limit"),
        (format!("range 9999 }}}}{{{{ $_ := hasPrefix `b` `{long_text}` }}}}{{{{ end"), "too much work"),
        (format!("range 9999 }}}}{{{{ $_ := or {many_numbers} }}}}{{{{ end"), "too much work"),
        (format!("range 99 }}}}{{{{ $_ := tpl `{long_text}` 0 }}}}{{{{ end"), "too much work"),
        (format!("if 0 {}}}}}{{{{ end", "}}{{- else if 0 ".repeat(2001)), "may have 2000 `else`"),
        (format!("{}1{}", "(".repeat(9999), ")".repeat(9999)), "nesting depth exceeded 100"),
    ] {
        let (_, message) = fault(&format!("{{{{ {action} }}}}"));
        assert!(message.contains(words), "{action:.80}: {message}");
    }
    let holes = format!("{{{{ define `a` }}}}{}{{{{ end }}}}", "<no value>".repeat(99_999));
    assert!(
        fault(&format!("{holes}{{{{ range 999 }}}}{{{{ include `a` 0 }}}}{{{{ end }}}}")).1.contains("too much work")
    );
    assert!(fault(&format!("{{{{ {long_text} }}}}")).1.len() < 200);
}

#[test]
fn large_honest_work_is_done() {
    let words = "(repeat 4000 `some words `)";
    for (action, expected) in [
        (format!("regexReplaceAll `\\s+` {words} `` | len"), "36000"),
        (format!("regexFindAll `(\\w+) (\\w{{1,63}})` {words} -1 | len"), "4000"),
        (format!("printf `%[1]s%[1]s%60000[2]d` {words} 1 | len"), "148000"),
        ("trimAll (print (repeat 200000 `b`) `a`) (print (repeat 200000 `a`) `c`)".into(), "c"),
        (format!("if 0 {}}}}}{{{{ else }}}}z{{{{ end", "}}{{ else if 0 ".repeat(50)), "z"),
        (format!("if 1 }}}}z{{{{ else if 0 {}}}}}{{{{ end", "}}{{ else if 0 ".repeat(1999)), "z"),
    ] {
        assert_eq!(render(&format!("{{{{ {action} }}}}"), &json!({})), Ok(expected.into()), "{action:.80}");
    }
}

#[test]
fn yaml_escapes_what_a_reader_would_drop_refuse_or_take_for_a_line_break() {
    for character in ['\u{7f}', '\u{85}', '\u{2028}', '\u{2029}', '\u{feff}', '\u{ffff}'] {
        for (end, escaped_end) in [("a", "a"), ("\nb", "\\nb")] {
            let written = render("{{ toYaml . }}", &json!(format!("{character}{end}")));
            assert_eq!(written, Ok(format!("\"\\u{:04X}{escaped_end}\"", u32::from(character))));
        }
    }
}

#[test]
fn no_function_panics_on_any_arguments() {
    let samples = ["nil", "-9223372036854775808", "-1", "1", "\"é\"", "\"\"", "(list 1)", "(dict)"];
    for name in functions::names() {
        for (index, first) in samples.iter().enumerate() {
            for rest in [&[][..], &samples[index..=index], &[samples[4]], &[samples[3], samples[4]], &[samples[4]; 2]] {
                let source = format!("{{{{ {name} {first} {} }}}}", rest.join(" "));
                let message = render(&source, &json!({})).err().map(|error| error.message).unwrap_or_default();
                assert!(!message.contains("panicked") && !message.contains("broke off"), "{source}: {message}");
            }
        }
    }
}

#[test]
fn the_manual_lists_every_function_and_the_comparison_with_helm_uses_it() {
    let (manual, cases) = (include_str!("../../../docs/scripts.md"), include_str!("../cases.tpl"));
    let words = |text: &'static str| text.split(|it: char| !it.is_alphanumeric()).collect::<Vec<_>>();
    let (manual, cases) = (words(manual), words(cases));
    // Helm prints nothing after `fail`, and no context holds a function to `call`.
    let is_missing = |name: &&str| !manual.contains(name) || !(cases.contains(name) || ["fail", "call"].contains(name));
    assert_eq!(functions::names().filter(is_missing).collect::<Vec<_>>(), [""; 0]);
}
